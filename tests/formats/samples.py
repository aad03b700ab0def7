"""Small model files, spelt out from the formats' description without the package's writers."""

import json
import struct

import numpy as np

WEIGHTS = {"b": np.float32([1, 2, 3]), "w": np.arange(6, dtype=np.float32).reshape(2, 3)}


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, *values):
    """A protobuf field, once for each value."""
    encoded = b""
    for value in values:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        else:
            content = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(content)) + content
    return encoded


def variable(name, shape, persistable=False):
    tensor = field(1, field(1, 5) + field(2, *shape))
    return field(1, name) + field(2, field(1, 7) + field(3, tensor)) + field(3, int(persistable))


def attribute(name, kind, stored):
    return field(1, name) + field(2, kind) + stored


def operator(kind, inputs, outputs, *attributes):
    slots = (
        field(number, *(field(1, slot) + field(2, name) for slot, name in named.items()))
        for number, named in ((1, inputs), (2, outputs))
    )
    return b"".join(slots) + field(3, kind) + field(4, *attributes)


def running(index):
    """An operator that runs a block."""
    return operator("while", {"Condition": "x"}, {}, attribute("sub_block", 8, field(12, index)))


def block(index, parent, variables=(), operators=()):
    return field(
        1, field(1, index) + field(2, parent) + field(3, *variables) + field(4, *operators)
    )


def program_desc(weights=WEIGHTS, operators=()):
    """y = x + z, with parameters that nothing reads."""
    columns = [attribute("col", 0, field(3, column)) for column in range(2)]
    variables = [variable(name, (-1, 2)) for name in "xyz"]
    variables += [variable(name, x.shape, True) for name, x in reversed(weights.items())]
    listed = [
        operator("feed", {"X": "feed"}, {"Out": "x"}, columns[1]),
        operator("feed", {"X": "feed"}, {"Out": "z"}, columns[0]),
        operator("elementwise_add", {"X": "x", "Y": "z"}, {"Out": "y"}),
        *operators,
        operator("fetch", {"X": "y"}, {"Out": "fetch"}, columns[0]),
    ]
    return block(0, -1, variables, listed)


def record(shape, content, element=5, offsets=()):
    description = field(1, element) + field(2, *shape)
    levels = struct.pack(f"<QQ{len(offsets)}Q", 1, 8 * len(offsets), *offsets) if offsets else None
    start = bytes(4) + (levels or bytes(8)) + struct.pack("<Ii", 0, len(description))
    return start + description + content


def stream(weights=WEIGHTS):
    return b"".join(record(x.shape, x.tobytes()) for x in weights.values())


def pir(operators=()):
    """y = scale(x), with parameters that nothing reads."""

    def value(number, shape):
        return {"%": number, "TT": {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, shape, "NCHW"]}}

    def named(name, kind, content):
        return {"N": name, "AT": {"#": kind, "D": content}}

    settings = [
        {"N": "bias", "AT": {"#": "0.a_f32", "VD": "-INF"}},
        named("axes", "0.a_array", [{"#": "0.a_i64", "D": 4}]),
    ]
    fetched = [named("name", "0.a_str", "fetch_name_0"), named("col", "0.a_i32", 0)]
    listed = [
        {"#": "p", "A": [0, 1, 1, "w"], "O": value(1, [2, 3])},
        {"#": "p", "A": [0, 1, 1, "b"], "O": value(2, [3])},
        {"#": "1.data", "A": [named("name", "0.a_str", "x")], "I": [], "O": [value(3, [-1, 2])]},
        {"#": "1.scale", "A": settings, "I": [{"%": 0}, {"%": 3}], "O": [value(4, [-1, 2])]},
        *operators,
        {"#": "1.fetch", "A": fetched, "I": [{"%": 4}], "O": [value(5, [-1, 2])]},
    ]
    document = {
        "base_code": {"magic": "pir", "version": 4},
        "program": {"regions": [region(listed)]},
    }
    return json.dumps(document).encode()


def region(operators):
    return {"blocks": [{"args": [], "ops": list(operators)}]}
