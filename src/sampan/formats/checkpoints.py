"""`save` and `load`: `.pdparams`, `.pdopt`, and any other plain data with tensors in it."""

import os
import pickle
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from sampan.core.dtype import HostArray, bfloat16
from sampan.core.errors import DataError, DTypeError, ModelError, suggest
from sampan.core.extents import Count
from sampan.core.system import atomic_write
from sampan.core.tensor import Tensor, shared_tensor
from sampan.formats.pickles import Refused, read_pickle, write_pickle

NAME_TABLE = "StructuredToParameterName@@"
PIECES = "UnpackBigParamInfor@@"
_MODEL_ENDINGS = (".pdmodel", ".json", ".pdiparams", "__model__", "__params__", ".tar", ".tar.gz")

Place = str | os.PathLike[str] | BinaryIO


def save(obj: Any, path: Place, protocol: int = 4, *, use_binary_format: bool = False) -> None:
    """Write a state dict, a tensor, or dicts and lists of those. A file is replaced only whole."""
    if protocol not in (2, 3, 4):
        raise DataError(f"{path}: the protocol is {protocol}, but Paddle reads only 2, 3 and 4.")
    if use_binary_format and not isinstance(obj, Tensor):
        raise DataError(f"{path}: the binary format holds one tensor. Leave out use_binary_format.")

    def write(file: BinaryIO) -> None:
        if not use_binary_format:
            return write_pickle(_stored(obj), file, protocol)
        from sampan.formats.tensor_stream import write_tensor

        write_tensor(file, obj.numpy())

    try:
        if not isinstance(path, str | os.PathLike):
            return write(path)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(Path(path)) as file:
            write(file)
    except Refused as cause:
        raise DataError(
            f"{path}: the object {cause}, which could not be loaded safely. Save tensors, arrays, "
            "numbers and text in dicts and lists; for a layer or an optimizer, its state_dict()."
        ) from None
    except OSError as error:
        raise ModelError(f"{path}: cannot be written: {error.strerror}.") from None


def load(
    path: Place,
    *,
    return_numpy: bool = False,
    keep_name_table: bool = False,
    model_filename: str | None = None,
    params_filename: str | None = None,
) -> Any:
    """What `save` wrote, or the weights of an exported model. Nothing in the file is ever run."""

    def tensor(name: str | None, values: HostArray) -> Tensor | HostArray:
        return values if return_numpy else _tensor(name, values, path)

    if not isinstance(path, str | os.PathLike):
        content = path.read()
    elif _names_model(Path(path)):
        from sampan.formats.reading import read_named_model

        model = read_named_model(path, model_filename, params_filename)
        keys = _state_keys(model.path.with_suffix(".pdiparams.info"))
        return {
            keys.get(name, name): tensor(name, values) for name, values in model.weights.items()
        }
    else:
        content = _content(Path(path))
    if content.startswith(bytes(4)):
        return tensor(None, _binary_tensor(content, path))
    try:
        stored = read_pickle(content)
        if isinstance(stored, dict) and NAME_TABLE in stored:
            return _state(stored, tensor, keep_name_table)
    except Refused as cause:
        raise ModelError(
            f"{path}: the file {cause}. Only tensors, arrays, numbers and text in dicts and lists "
            "are read; save those again with paddle.save, or download the file again."
        ) from None
    if _holds(stored, _is_named):
        return _mapped(stored, _is_named, lambda pair: tensor(*pair))
    return _mapped(stored, _is_numbers, lambda values: tensor(None, values))


def _names_model(path: Path) -> bool:
    if not path.is_file():
        return path.suffix not in (".pdparams", ".pdopt") or path.is_dir()
    is_named = path.name.endswith(_MODEL_ENDINGS)
    with suppress(OSError), path.open("rb") as file:
        return is_named and file.read(1) != pickle.PROTO  # A checkpoint may have any name.
    return False


def _state_keys(notes: Path) -> dict[str, str]:
    """The key that each parameter had in the exported layer's `state_dict`, where that is noted."""
    if not notes.is_file():
        return {}
    try:
        entries = read_pickle(_content(notes)).items()
        return {name: str(entry.get("structured_name", name)) for name, entry in entries}
    except (Refused, AttributeError):
        raise ModelError(f"{notes}: it is damaged. Delete it, or export the model again.") from None


def _content(path: Path) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        near = suggest(path.name, (x.name for x in path.parent.glob("*")), 0.6)
        hint = near if isinstance(error, FileNotFoundError) else ""
        raise ModelError(f"{path}: cannot be read: {error.strerror}.{hint}") from None
    if not content.startswith(pickle.PROTO):
        from sampan.formats.sources import refuse_stand_in

        refuse_stand_in(path, content)
    return content


def _stored(obj: Any) -> Any:
    def is_tensor(item: object) -> bool:
        return isinstance(item, Tensor)

    obj = _mapped(obj, lambda item: type(item) is Count, int)  # Shapes become lists on the way.
    is_state = isinstance(obj, dict) and all(
        is_tensor(x) or (isinstance(x, dict) and not _holds(x, is_tensor)) for x in obj.values()
    )
    if not is_state:
        return _mapped(obj, is_tensor, lambda x: (x.name, _bits(x)))
    names = {key: x.name for key, x in obj.items() if is_tensor(x)}
    return {key: _bits(x) if key in names else x for key, x in obj.items()} | {NAME_TABLE: names}


def _state(stored: dict[Any, Any], tensor: Callable[..., Any], keep_table: bool) -> dict[Any, Any]:
    try:
        for key, whole in stored.pop(PIECES, {}).items():
            pieces = [stored.pop(piece) for piece in whole["slices"]]
            stored[key] = np.concatenate(pieces).reshape(whole["OriginShape"])
        names = dict(stored[NAME_TABLE] if keep_table else stored.pop(NAME_TABLE))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise Refused(f"has a damaged table of its tensors ({error!r})") from None
    for key, name in names.items():
        if _is_numbers(stored.get(key)):
            stored[key] = tensor(name, stored[key])
    return stored


def _bits(x: Tensor) -> HostArray:
    return x.numpy().view(np.uint16) if x.dtype is bfloat16 else x.numpy()


def _tensor(name: str | None, values: HostArray, path: Place) -> Tensor:
    try:
        x = shared_tensor(values.view(bfloat16.host) if values.dtype == np.uint16 else values)
    except DTypeError:
        raise ModelError(
            f"{path}: the tensor {name} is {values.dtype}, which sampan lacks. "
            "Load it with return_numpy=True."
        ) from None
    if name:
        x.name = str(name)
    return x


def _binary_tensor(content: bytes, path: Place) -> HostArray:
    from sampan.formats.program import Variable
    from sampan.formats.tensor_stream import read_tensors

    only = Variable("that it starts with")
    return read_tensors(BytesIO(content), len(content), Path(str(path)), [only])[only.name]


def _is_numbers(item: object) -> bool:
    return isinstance(item, np.ndarray) and item.dtype.kind not in "SU"


def _is_named(item: Any) -> bool:
    is_pair = type(item) is tuple and len(item) == 2
    return is_pair and isinstance(item[0], str) and _is_numbers(item[1])


def _holds(tree: Any, is_leaf: Callable[[Any], bool]) -> bool:
    leaves: list[Any] = []
    _mapped(tree, is_leaf, leaves.append)
    return bool(leaves)


def _mapped(tree: Any, is_leaf: Callable[[Any], bool], convert: Callable[[Any], Any]) -> Any:
    """Shared parts stay shared, so a small file cannot ask for a huge walk."""
    seen: dict[int, Any] = {}

    def visit(item: Any) -> Any:
        if id(item) not in seen:
            if is_leaf(item):
                seen[id(item)] = convert(item)
            elif isinstance(item, dict):
                kind = OrderedDict if isinstance(item, OrderedDict) else dict
                seen[id(item)] = kind(zip(item, map(visit, item.values()), strict=True))
            elif isinstance(item, list | tuple):
                seen[id(item)] = (list if isinstance(item, list) else tuple)(map(visit, item))
        return seen.get(id(item), item)

    return visit(tree)
