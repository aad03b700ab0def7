"""Files of named weights, read one tensor at a time so that loading holds no second copy."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from sampan.core.dtype import HostArray, bfloat16
from sampan.core.errors import ModelError
from sampan.formats.checkpoints import PIECES
from sampan.formats.hollow_pickles import read_hollow
from sampan.formats.pickles import Refused, Unread, refusing_damage
from sampan.formats.sources import refuse_stand_in
from sampan.formats.torch_files import is_legacy, read_archive, read_legacy

_SAFETENSORS_DTYPES = {"BF16": bfloat16.host, "BOOL": np.dtype(bool)} | {
    f"{letter}{8 * size}": np.dtype(f"{letter.lower()}{size}")
    for letter, sizes in (("F", (2, 4, 8)), ("I", (1, 2, 4, 8)), ("U", (1, 2, 4, 8)))
    for size in sizes
}


def open_weights(path: Path) -> dict[str, Unread]:
    """The tensors of a safetensors file, of `paddle.save` or of `torch.save`."""
    with path.open("rb") as file:
        start = file.read(512)
    if not start.startswith(b"PK"):
        refuse_stand_in(path, start)
    with _naming(path):
        if path.suffix == ".safetensors":
            tensors = _safetensors(path)
        elif start.startswith(b"PK"):
            tensors = _tensors_in(read_archive(zipfile.ZipFile(path)))
        elif is_legacy(start):
            tensors = _tensors_in(read_legacy(path))
        else:
            tensors = _paddle(path)
    return {
        name: Unread(tuple(x.shape), x.dtype, partial(_read, x, path))
        for name, x in tensors.items()
    }


def _read(tensor: Unread, path: Path) -> HostArray:
    with _naming(path):
        return tensor.read()


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        with refusing_damage():
            try:
                yield
            except SafetensorError as error:
                raise Refused(f"is cut short or damaged ({error})") from None
    except Refused as cause:
        raise ModelError(
            f"{path}: the file {cause}. Copy or download the model again, or save its "
            "state_dict() alone."
        ) from None


def _safetensors(path: Path) -> dict[str, Unread]:
    def read(name: str) -> HostArray:
        # Pages of a mapped file count as resident until it is closed, so open it for each tensor.
        with safe_open(path, "numpy") as file:
            return np.asarray(file.get_tensor(name))

    tensors = {}
    with safe_open(path, "numpy") as file:
        for name in file.keys():  # noqa: SIM118 - Not a dict.
            header = file.get_slice(name)
            if (dtype := _SAFETENSORS_DTYPES.get(header.get_dtype())) is None:
                raise Refused(f"holds {name!r} as {header.get_dtype()}, which is not read")
            tensors[name] = Unread(tuple(header.get_shape()), dtype, partial(read, name))
    return tensors


def _paddle(path: Path) -> dict[str, Unread]:
    with path.open("rb") as file:
        stored = read_hollow(file, path)
        if file.read(1):
            raise Refused("has extra bytes after its end")
    tensors = _tensors_in(stored)
    for name, whole in stored.get(PIECES, {}).items():
        pieces, shape = [tensors.pop(x) for x in whole["slices"]], tuple(whole["OriginShape"])
        tensors[name] = Unread(shape, pieces[0].dtype, partial(_joined, pieces, shape))
    return tensors


def _joined(pieces: list[Unread], shape: tuple[int, ...]) -> HostArray:
    return np.concatenate([piece.read() for piece in pieces]).reshape(shape)


def _tensors_in(stored: Any) -> dict[str, Unread]:
    tensors = {}
    for name, x in stored.items() if isinstance(stored, dict) else ():
        if isinstance(x, np.ndarray):
            tensors[str(name)] = Unread(x.shape, x.dtype, x.copy)
        elif isinstance(x, Unread):
            tensors[str(name)] = x
    if not tensors:
        raise Refused("is not a dictionary of tensors")
    return tensors
