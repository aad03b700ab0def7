"""Finding, reading and writing model files, sound and damaged."""

import gzip
import io
import json
import math
import random
import tarfile
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest

from sampan.core.errors import DataError, ModelError, UnsupportedError
from sampan.formats.checkpoints import load
from sampan.formats.limits import MAX_BLOCK_DEPTH
from sampan.formats.program import Operator, Reference
from sampan.formats.reading import read_model, read_model_bytes, read_named_model
from sampan.formats.writing import write_model
from tests.formats.samples import (
    WEIGHTS,
    attribute,
    block,
    field,
    operator,
    pir,
    program_desc,
    record,
    region,
    running,
    stream,
    variable,
)

PDMODEL = {"m.pdmodel": program_desc(), "m.pdiparams": stream()}
PIR = {"m.json": pir(), "m.pdiparams": stream()}
SEPARATE = {"__model__": program_desc()} | {name: stream({name: x}) for name, x in WEIGHTS.items()}
RENAMED = {"model": program_desc(), "weights": stream(), "notes.txt": b"\n"}
POINTER = b"version https://git-lfs.github.com/spec/v1\n"


def place(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def within(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def packed(files, compressed=True):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, member in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(member)
            archive.addfile(entry, io.BytesIO(member))
    return gzip.compress(content.getvalue(), mtime=0) if compressed else content.getvalue()


def assert_weights(model, want=WEIGHTS):
    assert model.program.parameters == sorted(want)
    for name, array in model.weights.items():
        np.testing.assert_array_equal(array, want[name], strict=True)
        assert array.flags.aligned and array.flags.writeable


def test_program_desc_orders_inputs_by_column():
    program = read_model_bytes(program_desc(), stream()).program
    assert (program.inputs, program.outputs) == (["z", "x"], {"y": "y"})
    assert program.block.operators == [
        Operator("elementwise_add", {"X": ["x"], "Y": ["z"]}, {"Out": ["y"]})
    ]


def test_pir_leaves_out_absent_operands():
    program = read_model_bytes(pir(), stream()).program
    assert (program.inputs, program.outputs) == (["x"], {"fetch_name_0": "%4"})
    assert program.block.operators == [
        Operator("pd_op.scale", {"1": ["x"]}, {"0": ["%4"]}, {"bias": -math.inf, "axes": [4]})
    ]


def test_pir_flags_say_what_is_stored_and_what_is_trained():
    def parameter(name, number, flags):
        described = {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, [1], "NCHW"]}
        return {"#": "p", "A": [0, 1, 1, name], "O": {"%": number, "TT": described}, "OA": flags}

    content = pir([parameter("state", 8, [0, 1, 0]), parameter("x_mean", 9, [1, 1, 0])])
    program = read_model_bytes(content, stream() + record([1], bytes(4))).program
    trainable = {name: program.variables[name].trainable for name in program.parameters}
    assert trainable == {"b": True, "w": True, "x_mean": False}
    assert program.block.operators[-1].outputs == {"0": ["state"]}


def test_statistics_are_not_trainable_where_the_file_does_not_say():
    content = program_desc(operators=[operator("batch_norm", {"Mean": "b", "Scale": "w"}, {})])
    variables = read_model_bytes(content, stream()).program.variables
    assert (variables["b"].trainable, variables["w"].trainable) == (False, True)


def test_attributes_and_blocks_survive_rewriting(tmp_path):
    attributes = [
        attribute("packed", 3, field(6, b"\x01\x02")),
        attribute("wide", 9, field(13, -(2**40))),
        attribute("empty", 4, b""),
        attribute("named", 13, field(17, "x")),
        attribute("scalars", 17, field(21, field(1, 2) + field(3, 7), field(1, 1) + field(2, 1))),
        attribute("op_callstack", 5, field(8, "secret.py")),
    ]
    content = program_desc(operators=[operator("any", {}, {}, *attributes), running(1)])
    content += block(1, 0, [variable("y", [1])], [operator("assign", {"X": "x"}, {"Out": "y"})])
    model = read_model_bytes(content + field(3, b"retired"), stream())
    _, held, loop = model.program.block.operators
    assert held.attributes == {
        "packed": [1, 2],
        "wide": -(2**40),
        "empty": [],
        "named": Reference("x"),
        "scalars": [7, True],
    }
    assert loop.blocks[0].operators[0].outputs["Out"] != ["y"]  # The block's own y.
    write_model(model, tmp_path / "new" / "m")
    assert read_model(tmp_path / "new").program == model.program
    assert (tmp_path / "new" / "m.pdiparams").read_bytes() == stream()
    assert b"secret" not in (tmp_path / "new" / "m.pdmodel").read_bytes()


@pytest.mark.parametrize(
    ("files", "name"),
    [
        *(
            (files, name)
            for files in (PDMODEL, PIR, PDMODEL | PIR)
            for name in ("", "m", "m.json", "m.pdmodel", "m.pdiparams")
        ),
        (PDMODEL | {"m.json": b'{"config": 1}', "._m.pdmodel": b"Mac"}, "m"),
        (PDMODEL | {"config.json": b"{}", "._m.pdmodel": b"Mac"}, ""),
        ({"m.pdmodel": pir(), "m.pdiparams": stream()}, "m"),
        ({"m.json": b"\xef\xbb\xbf\r\n" + pir(), "m.pdiparams": stream()}, ""),
        ({"v1.2.pdmodel": program_desc(), "v1.2.pdiparams": stream()}, "v1.2"),
        (within("unpacked", PIR), ""),
        (within("a/b/c", PIR) | within(".old", PIR) | {"a/notes.json": b"{}"}, ""),
        (SEPARATE, ""),
        (SEPARATE, "__model__"),
        ({"__model__": program_desc(), "__params__": stream()}, ""),
        *((RENAMED, name) for name in ("", "model", "weights")),
        ({"a.tar": packed(PIR, False)}, "a.tar"),
        ({"a.tar": packed(within("./a", PDMODEL | {"._m.pdmodel": b"Mac"}))}, "a.tar"),
        ({"download": packed(within("a/b", SEPARATE))}, "download"),
        ({"a.tgz": packed(within("../out", RENAMED))}, "a.tgz"),
    ],
)
def test_model_is_found_and_nothing_is_written(tmp_path, files, name):
    folder = place(tmp_path / "here", files)
    before = set(tmp_path.rglob("*"))
    assert_weights(read_model(folder / name))
    assert set(tmp_path.rglob("*")) == before


def test_weights_can_be_named(tmp_path):
    place(tmp_path, {"m.pdmodel": program_desc(), "all": stream()} | within("each", SEPARATE))
    assert_weights(read_model(tmp_path / "m.json", tmp_path / "all"))
    assert_weights(read_model(tmp_path / "m", tmp_path / "each"))


@pytest.mark.parametrize("names", [("m", "w"), ("m.pdmodel", "w.pdiparams"), (None, "w")])
@pytest.mark.parametrize("path", ["", "m"])
def test_file_names_are_within_a_folder_or_beside_a_prefix(tmp_path, path, names):
    place(tmp_path, {"m.pdmodel": program_desc(), "w.pdiparams": stream()})
    assert_weights(read_named_model(tmp_path / path, *names))


@pytest.mark.parametrize("name", ["m", "m.pdmodel", "m.pdiparams", "a.tar"])
def test_load_gives_the_weights_of_an_export(tmp_path, name):
    place(tmp_path, PDMODEL | {"a.tar": packed(PIR)})
    np.testing.assert_equal(load(tmp_path / name, return_numpy=True), WEIGHTS)
    with pytest.raises(ModelError, match=r"m\.pdparams: cannot be read: No such file"):
        load(tmp_path / "m.pdparams")


def test_a_folder_is_no_prefix_to_write_at(tmp_path):
    with pytest.raises(DataError, match="FOLDER/model"):
        write_model(read_model_bytes(program_desc(), stream()), f"{tmp_path}/")


def test_model_without_parameters_needs_no_weights_file(tmp_path):
    place(tmp_path, {"m.pdmodel": program_desc({})})
    assert read_model(tmp_path, tmp_path / "m.pdiparams").weights == {}


def test_row_offsets_in_a_record_are_skipped():
    weights = b"".join(record(x.shape, x.tobytes(), offsets=(0, 2)) for x in WEIGHTS.values())
    assert_weights(read_model_bytes(program_desc(), weights))


def nested(depth):
    inner = (block(index, index - 1, [], [running(index + 1)]) for index in range(1, depth))
    return program_desc(operators=[running(1)]) + b"".join(inner) + block(depth, depth - 1)


def nested_pir(depth):
    inner = []
    for _ in range(depth):
        inner = [{"#": "1.if", "A": [], "I": [], "O": [], "regions": [region(inner)]}]
    return pir(inner)


HUGE = {"b": np.broadcast_to(np.float32(0), (2**20, 2**20))}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"m.pdiparams": stream()[:-1]}, r"m.pdiparams: the tensor w, at byte 36, needs 24 bytes"),
        ({"m.pdiparams": b""}, "m.pdiparams: the tensor b, at byte 0"),
        ({"m.pdiparams": stream() + b"\0"}, "m.pdiparams: 1 extra bytes at byte 86.* tensor, w"),
        ({"m.pdiparams": record([4], bytes(16))}, r"b, .* float32 \[4\], but .* float32 \[3\]"),
        ({"m.pdiparams": record([3], bytes(12), element=2)}, "b, .* int32 .* another model's"),
        ({"m.pdiparams": record([3], bytes(24), element=23)}, "b, .* has element type 23"),
        ({"m.pdiparams": record([2**62, 0], b"")}, "b, .* impossible shape"),
        ({"m.pdiparams": record([-3], b"")}, "b, .* impossible shape"),
        (
            {"m.pdmodel": program_desc(HUGE), "m.pdiparams": record(HUGE["b"].shape, b"")},
            "b, .* needs 4,398,046,511,104 bytes",
        ),
        ({"m.pdmodel": program_desc()[:-1]}, "m.pdmodel: .* cut short"),
        ({"m.pdmodel": b""}, "m.pdmodel: its 0 bytes"),
        ({"m.pdmodel": b"\x80\x04"}, "m.pdmodel: this is a checkpoint"),
        ({"m.pdmodel": block(0, -1)}, "no outputs"),
        ({"m.pdmodel": program_desc(operators=[running(0)])}, "block 0 is run by itself"),
        ({"m.pdmodel": program_desc(operators=[running(1)])}, "block 1, which is not there"),
        ({"m.pdmodel": nested(MAX_BLOCK_DEPTH + 1)}, "m.pdmodel: its blocks nest deeper"),
        ({"m.json": nested_pir(MAX_BLOCK_DEPTH + 1)}, "m.json: its blocks nest deeper"),
        ({"m.json": pir()[:-1]}, "m.json: not valid JSON"),
        ({"m.json": b'{"base_code":' + b"[" * 100_000}, "m.json: not valid JSON"),
        ({"m.json": pir().replace(b'{"%": 3}]', b'{"%": 9}]')}, "a value defined earlier"),
        ({"n.pdmodel": program_desc()}, "2 models here: m.pdmodel, n.pdmodel"),
    ],
)
def test_damage_is_named(tmp_path, changes, message):
    with pytest.raises(ModelError, match=message):
        read_model(place(tmp_path, PDMODEL | changes))


@pytest.mark.parametrize(
    ("files", "name", "message"),
    [
        ({"m.pdmodel": program_desc(), "n.pdiparams": stream()}, "m", "m.pdiparams: there is no"),
        ({"__model__": program_desc(), "b": SEPARATE["b"]}, "", "needs the tensor w"),
        (RENAMED | {"older": stream()}, "", "may be any of older, weights"),
        (PDMODEL, "n.pdmodel", "no model is here.* nearest is 'm.pdmodel'"),
        ({"m.pdparams": b"\x80\x04"}, "", "no Paddle program"),
        ({"a.tar": packed(within("a", PIR) | within("b", PIR))}, "a.tar", "a/m.json, b/m.json"),
        (PIR | {"m.json": b""}, "", "m.json: .* cut short"),
        (PIR | {"m.pdiparams": POINTER}, "", "m.pdiparams: .* git lfs pull"),
        (PIR | {"m.json": POINTER}, "", "m.json: .* git lfs pull"),
        ({"a.tar": POINTER}, "a.tar", "a.tar: .* git lfs pull"),
        ({"a.zip": b"PK\x03\x04"}, "a.zip", "a.zip: .* unzip it"),
        ({"a.tar": b"<html>"}, "a.tar", "a.tar: the archive is cut short or damaged"),
    ],
)
def test_what_is_missing_is_named(tmp_path, files, name, message):
    with pytest.raises(ModelError, match=message):
        read_model(place(tmp_path, files) / name)


def test_parameter_names_stay_in_the_folder(tmp_path):
    place(tmp_path, {"b": SEPARATE["b"]})
    for name in ("../b", "a/../../b", "..\\b", str(tmp_path / "b")):
        folder = place(tmp_path / "model", {"__model__": program_desc({name: WEIGHTS["b"]})})
        with pytest.raises(ModelError, match="outside the model's folder"):
            read_model(folder)


def test_blocks_may_nest_up_to_the_limit():
    for content in (nested(MAX_BLOCK_DEPTH), nested_pir(MAX_BLOCK_DEPTH)):
        program = read_model_bytes(content, stream()).program
        assert sum(len(x.blocks) for x in program.block.walk()) == MAX_BLOCK_DEPTH


def test_every_cut_of_the_weights_is_an_error():
    for length in range(len(stream())):
        with pytest.raises(ModelError, match=r"the tensor [bw], at byte"):
            read_model_bytes(program_desc(), stream()[:length])


@pytest.mark.parametrize("compressed", [False, True])
def test_cut_archive_is_an_error(tmp_path, compressed):
    content = packed(PDMODEL | {"notes.txt": b"last"}, compressed)
    end_marker = 8 * 512
    lengths = (
        [*range(0, end_marker, 256), len(content) - 1] if not compressed else range(len(content))
    )
    for length in lengths:
        with pytest.raises(ModelError, match=r"a\.tar: the archive is cut short"):
            read_model(place(tmp_path, {"a.tar": content[:length]}) / "a.tar")


@pytest.mark.parametrize("is_packed", [False, True])
def test_weights_are_held_once(tmp_path, is_packed):
    weights = {"w": np.zeros(2**24, np.float32)}
    files = {"m.pdmodel": program_desc(weights), "m.pdiparams": stream(weights)}
    place(tmp_path, {"m": packed(files, False)} if is_packed else files)
    tracemalloc.start()
    read_model(tmp_path / "m")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.25 * weights["w"].nbytes


def mutations(content, count):
    generator = random.Random(0)
    pieces = [b"", b"\xff" * 9, b"-1", b"[]", b"{}", b"null", b'""', b"1e999", b"9" * 30]
    for _ in range(count):
        changed = bytearray(content)
        for _ in range(generator.randint(1, 3)):
            start = generator.randrange(len(changed))
            piece = generator.choice(pieces) if generator.random() < 0.3 else generator.randbytes(1)
            changed[start : start + generator.choice([1, len(piece)])] = piece
        yield bytes(changed)


def replacements(value):
    """Each document that has one part, at any depth, swapped for a value of another kind."""
    yield from (None, -1, 1.5, "", [], {}, [[]])
    if isinstance(value, dict):
        yield from (value | {key: x} for key in value for x in replacements(value[key]))
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from ([*value[:index], x, *value[index + 1 :]] for x in replacements(item))


def test_fuzzed_files_raise_only_model_errors():
    texts = (json.dumps(x).encode() for x in replacements(json.loads(nested_pir(1))))
    programs = [*mutations(nested(2), 3000), *mutations(nested_pir(2), 1000), *texts]
    pairs = [(x, stream()) for x in programs] + [(pir(), x) for x in mutations(stream(), 2000)]
    refused = 0
    for program, weights in pairs:
        try:
            read_model_bytes(program, weights)
        except ModelError:
            refused += 1
    assert len(pairs) / 2 < refused < len(pairs)


def test_fuzzed_archives_and_folders_raise_only_model_errors(tmp_path):
    damaged = [
        *(
            {"m": x}
            for zipped in (False, True)
            for x in mutations(packed(SEPARATE, zipped)[:4608], 300)
        ),
        *(SEPARATE | {"m": x} for x in mutations(program_desc(), 500)),
    ]
    read = []
    for files in damaged:
        with suppress(ModelError):
            read.append(read_model(place(tmp_path, files) / "m"))
    assert 0 < len(read) < len(damaged)


def test_writing_removes_what_described_the_old_weights(tmp_path):
    place(tmp_path, PIR | {"m.pdiparams.info": b"old", "n.json": b'{"config": 1}'})
    with pytest.raises(UnsupportedError, match="PIR"):
        write_model(read_model(tmp_path / "m"), tmp_path / "n")
    for prefix in "mn":
        write_model(read_model_bytes(program_desc(), stream()), tmp_path / prefix)
    left = sorted(path.name for path in tmp_path.iterdir())
    assert left == ["m.pdiparams", "m.pdmodel", "n.json", "n.pdiparams", "n.pdmodel"]


def test_failed_write_keeps_the_old_model(tmp_path):
    model = read_model(place(tmp_path, PDMODEL))
    del model.weights["w"]
    with pytest.raises(KeyError):
        write_model(model, tmp_path / "m")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == PDMODEL


def test_published_models_are_rewritten_unchanged(real_data, tmp_path):
    for name, weights in {"ppocr_v2_cls": "inference.pdiparams", "gesture_rec": "params"}.items():
        folder = real_data / "paddle-models" / name
        model = read_model(folder)
        write_model(model, tmp_path / name)
        assert read_model(tmp_path / name).program == model.program
        assert (tmp_path / f"{name}.pdiparams").read_bytes() == (folder / weights).read_bytes()
