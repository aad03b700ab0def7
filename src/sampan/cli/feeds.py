"""A model's inputs and outputs as .npz files."""

import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sampan.core.dtype import DType, HostArray, bfloat16
from sampan.core.errors import DataError, DTypeError, SampanError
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
    if list(arrays) == [f"arr_{place}" for place in range(len(inputs))]:  # Saved without names.
        arrays = dict(zip(inputs, arrays.values(), strict=True))
    feed: dict[str, Tensor] = {}
    try:
        for key, values in arrays.items():
            kind, _, name = key.partition(":")
            if key in inputs or kind not in ("in", "lod", "out"):
                kind, name = "in", key
            if kind == "out":
                continue
            variable = runner.feeds.require_input(name)
            if kind == "lod":
                feed[offsets_key(name)] = offsets_tensor(name, np.atleast_2d(values).tolist())
            else:
                feed[name] = _tensor(values, variable.dtype, name)
        runner.feeds.check(feed)
    except SampanError as error:
        raise type(error)(f"{path}: {str(error).removeprefix(f'{runner.path}: ')}") from None
    return feed


def _arrays(path: Path) -> dict[str, HostArray]:
    """Those of a .npz, or the one of a .npy."""
    with path.open("rb") as file:
        try:
            if isinstance(loaded := np.load(file), np.ndarray):
                return {"arr_0": loaded}
            return {key: np.asarray(loaded[key]) for key in loaded}
        except Exception as error:  # Damage raises nearly anything, a MemoryError included.
            cause = str(error).partition(". ")[0]  # NumPy goes on to suggest unpickling it.
            raise DataError(
                f"{path}: this is not a whole .npz of plain arrays ({cause}). Write it with "
                "numpy.savez(path, NAME=array)."
            ) from None


def _tensor(values: HostArray, dtype: DType | None, name: str) -> Tensor:
    """Floats and integers may be of any width. Between the two kinds, a step is likely missing."""
    if dtype is None:
        return to_tensor(values)
    kinds = {"float": "f", "signed": "iu", "unsigned": "iu"}.get(dtype.kind, "b")
    if values.dtype.kind not in kinds:
        raise DTypeError(
            f"the input {name} must be {dtype}, but is {values.dtype}. Cast it with astype."
        )
    with np.errstate(over="ignore"):
        cast = values.astype(dtype.host)
    lost = np.isfinite(values) & ~np.isfinite(cast) if dtype.is_float else values != cast
    if lost.any():
        raise DTypeError(
            f"the input {name} must be {dtype}, which cannot hold its {values[lost][0]}. "
            "Scale or clip it."
        )
    return to_tensor(cast, dtype)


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
