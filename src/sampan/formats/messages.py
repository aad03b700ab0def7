"""Paddle's protobuf messages, as far as inference needs them, and its numbers for dtypes."""

from functools import cache
from typing import Any

from sampan.core import dtype
from sampan.core.dtype import DType

DTYPES: dict[int, DType] = {
    0: dtype.boolean,
    1: dtype.int16,
    2: dtype.int32,
    3: dtype.int64,
    4: dtype.float16,
    5: dtype.float32,
    6: dtype.float64,
    20: dtype.uint8,
    21: dtype.int8,
    22: dtype.bfloat16,
    36: dtype.uint16,
    37: dtype.uint32,
    38: dtype.uint64,
}
DTYPE_NUMBERS = {element: number for number, element in DTYPES.items()}

# Each field is "number name type", with ! if it is required and * if it repeats. An enum is an
# int32 on the wire. Text is bytes, because nothing makes Paddle's valid UTF-8.
_SCHEMA = {
    "ProgramDesc": "1 blocks BlockDesc*, 4 version Version",
    "Version": "1 version int64",
    "BlockDesc": "1 idx int32!, 2 parent_idx int32!, 3 vars VarDesc*, 4 ops OpDesc*",
    "OpDesc": "1 inputs Slot*, 2 outputs Slot*, 3 type bytes!, 4 attrs Attr*",
    "Slot": "1 parameter bytes!, 2 arguments bytes*",
    "Attr": """1 name bytes!, 2 type int32!, 3 i int32, 4 f float, 5 s bytes, 6 ints int32*,
        7 floats float*, 8 strings bytes*, 10 b bool, 11 bools bool*, 12 block int32, 13 l int64,
        14 blocks int32*, 15 longs int64*, 16 float64s double*, 17 var bytes, 18 vars bytes*,
        19 float64 double, 20 scalar Scalar, 21 scalars Scalar*""",
    "Scalar": "1 type int32!, 2 b bool, 3 i int64, 4 r double",
    "VarDesc": """1 name bytes!, 2 type VarType!, 3 persistable bool, 4 need_check_feed bool,
        5 is_parameter bool, 6 stop_gradient bool""",
    "VarType": "1 type int32!, 3 dense_tensor DenseTensorDesc, 4 tensor_array DenseTensorDesc",
    "DenseTensorDesc": "1 tensor TensorDesc!, 2 lod_level int32",
    "TensorDesc": "1 data_type int32!, 2 dims int64*",
}


def new_message(name: str) -> Any:
    return _classes()[name]()


def parse_message(name: str, content: bytes) -> Any:
    """The message, or None if `content` is not a whole one."""
    from google.protobuf.message import DecodeError

    message = new_message(name)
    try:
        message.ParseFromString(content)
    except DecodeError:
        return None
    return message if message.IsInitialized() else None


@cache
def _classes() -> dict[str, Any]:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    Field = descriptor_pb2.FieldDescriptorProto
    labels = {"!": Field.LABEL_REQUIRED, "*": Field.LABEL_REPEATED}
    file = descriptor_pb2.FileDescriptorProto(name="program.proto", syntax="proto2")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for number, field_name, marked in map(str.split, fields.split(",")):
            field = message.field.add(name=field_name, number=int(number))
            field.label = labels.get(marked[-1], Field.LABEL_OPTIONAL)
            if (kind := marked.rstrip("!*")) in _SCHEMA:
                field.type, field.type_name = Field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(Field, f"TYPE_{kind.upper()}")
    # A pool of our own, so that Paddle's messages can be loaded in the same process.
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
