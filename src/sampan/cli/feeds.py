"""A model's inputs and outputs as .npz files."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sampan.core.dtype import DType, HostArray, bfloat16
from sampan.core.errors import DataError, DTypeError
from sampan.core.system import atomic_write
from sampan.core.tensor import Tensor, to_tensor
from sampan.formats.interpreter import offsets_key
from sampan.formats.program import Program
from sampan.jit.feeds import offsets_tensor
from sampan.jit.runner import Runner

EXAMPLE_SIZES = (64, 8, 224, 1)


def read_feed(path: Path, runner: Runner) -> dict[str, Tensor]:
    """Keys are `NAME` or `in:NAME`, and `lod:NAME`. Any `out:NAME` is passed over."""
    arrays, inputs = _arrays(path), runner.program.inputs
    if len(inputs) == 1 and list(arrays) == ["arr_0"]:  # What `np.savez(path, array)` calls it.
        arrays = {inputs[0]: arrays["arr_0"]}
    feed = {}
    for key, values in arrays.items():
        kind, _, name = ("in", "", key) if key in inputs or ":" not in key else key.partition(":")
        if kind == "out":
            continue
        variable = runner.feeds.require_input(name if kind in ("in", "lod") else key)
        if kind == "lod":
            feed[offsets_key(name)] = offsets_tensor(name, np.atleast_2d(values).tolist())
        else:
            feed[name] = _tensor(values, variable.dtype, f"{path}: the input {name}")
    return feed


def _arrays(path: Path) -> dict[str, HostArray]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            return {key: np.asarray(archive[key]) for key in archive}
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise DataError(
            f"{path}: this is not a whole .npz of plain arrays ({error}). Write it with "
            "numpy.savez(path, NAME=array)."
        ) from None


def _tensor(values: HostArray, dtype: DType | None, subject: str) -> Tensor:
    """A .npz cannot hold bfloat16, so that comes as float32."""
    if dtype is bfloat16 and values.dtype == np.float32:
        return to_tensor(values, dtype)
    if dtype is not None and values.dtype.newbyteorder("=") != dtype.host:
        raise DTypeError(f"{subject} must be {dtype}, but is {values.dtype}. Cast it with astype.")
    return to_tensor(values, dtype)


def write_results(path: Path, outputs: Mapping[str, str], values: Mapping[str, Any]) -> None:
    arrays = {}
    for name, variable in outputs.items():
        x = values[variable]
        arrays[name] = (x.astype("float32") if x.dtype is bfloat16 else x).numpy()
        if offsets_key(variable) in values:
            arrays[f"lod:{name}"] = values[offsets_key(variable)].numpy()
    # Not `np.savez`, whose own parameters would take an output named "file".
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)


def example_feeds(program: Program) -> Iterator[dict[str, Tensor]]:
    """Zeros, in a batch of two and with one size after another for the rest that vary."""
    for size in EXAMPLE_SIZES:
        feed = {}
        for name in program.inputs:
            variable = program.variables[name]
            declared = enumerate(variable.shape or ())
            shape = [dim if dim >= 0 else size if axis else 2 for axis, dim in declared]
            feed[name] = to_tensor(np.zeros(shape), variable.dtype or "float32")
            if variable.lod_level and shape:
                feed[offsets_key(name)] = to_tensor(np.arange(shape[0] + 1))
        yield feed
