"""What a program is fed, checked against what it declares, so that an error names the input."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sampan.core.device import Array, Device
from sampan.core.errors import (
    DataError,
    DTypeError,
    IndexRangeError,
    SampanError,
    ShapeError,
    suggest,
)
from sampan.core.mode import mode
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor, to_tensor
from sampan.formats.interpreter import offsets_key
from sampan.formats.program import Program, Variable
from sampan.jit.input_spec import InputSpec

REMEMBERED = 256  # Of the specs that each input has accepted.


class Offsets(Tensor):
    """One level of Paddle's LoD: where each sequence starts, and where the last one ends."""

    __slots__ = ("rows",)
    rows: tuple[int]  # The end, as the start of a shape.


def offsets_tensor(
    name: str, lod: Sequence[Sequence[int]], device: Device | None = None
) -> Offsets:
    if len(lod) != 1:
        raise DataError(f"the input {name} has {len(lod)} levels of offsets. Give it one.")
    offsets = np.array(lod[0])
    listed = offsets.tolist()  # For a batch of offsets, sorting a list is quicker than NumPy.
    is_whole = offsets.ndim == 1 and offsets.dtype.kind in "iu"
    if not is_whole or not listed or listed[0] or listed != sorted(listed):
        raise DataError(
            f"the input {name} has the offsets {offsets}, which must be integers that start at 0 "
            "and never fall. Give the running total of its sequences' lengths."
        )
    result = Offsets(Array.adopt(offsets.astype(np.int64, copy=False), device))
    result.rows = (listed[-1],)
    return result


class Feeds:
    def __init__(self, program: Program, path: Path) -> None:
        self._path, self._is_exact = path, program.has_exact_sizes
        self._inputs = {name: program.variables[name] for name in program.inputs}
        self._keys = {name: offsets_key(name) for name in program.inputs}
        self._checks = [(name, key, set[Spec]()) for name, key in self._keys.items()]

    def require_input(self, name: str) -> Variable:
        if name not in self._inputs:
            raise DataError(
                f"{self._path}: there is no input {name!r}. The inputs are {list(self._inputs)}."
                f"{suggest(name, self._inputs, 0.6)}"
            )
        return self._inputs[name]

    def spec(self, name: str) -> InputSpec:
        variable = self.require_input(name)
        return InputSpec(variable.shape or (), variable.dtype or "float32", name)

    def ordered(self, inputs: Sequence[Any]) -> dict[str, Tensor]:
        """The feed, from a tensor or an array for each input."""
        if isinstance(inputs, Tensor | np.ndarray) or len(inputs) != len(self._inputs):
            given = len(inputs) if isinstance(inputs, Sequence) else "no list"
            raise DataError(
                f"{self._path}: the model takes the inputs {list(self._inputs)}, but got {given}. "
                "Pass one tensor for each, in that order."
            )
        tensors = (x if isinstance(x, Tensor) else to_tensor(x) for x in inputs)
        return dict(zip(self._inputs, tensors, strict=True))

    def check(self, feed: Mapping[str, Tensor]) -> None:
        count, capturing = len(self._inputs), mode.capture
        for name, key, accepted in self._checks:
            if (x := feed.get(name)) is None:
                self._refuse_unknown(feed)
                raise DataError(f"{self._path}: the input {name} was never fed. Set every input.")
            if capturing:
                self._check_spec(self._inputs[name], x)
            elif (spec := x.source.spec) not in accepted:
                self._check_spec(self._inputs[name], x)
                if len(accepted) < REMEMBERED:
                    accepted.add(spec)
            if type(offsets := feed.get(key)) is Offsets:
                count += 1
                if not capturing and offsets.rows != spec.shape[:1]:
                    raise ShapeError(
                        f"{self._path}: the input {name} is {x.spec}, but its offsets end at "
                        f"{offsets.tolist()[-1]}. They must end at its number of rows."
                    )
        if len(feed) != count:
            self._refuse_unknown(feed)

    def explain(self, error: SampanError, feed: Mapping[str, Tensor]) -> SampanError:
        """A failure inside the program, with the inputs that led to it."""
        given = []
        if isinstance(error, IndexRangeError) and not mode.capture:
            arrays = {name: feed[name].numpy() for name in self._inputs}
            indices = {name: x for name, x in arrays.items() if x.size and x.dtype.kind in "iu"}
            given = [f"{name} runs from {x.min()} to {x.max()}" for name, x in indices.items()]
        given = given or [
            f"{name} is {feed[name].shape}"
            + ("" if variable.shape is None else f" (declared {list(variable.shape)})")
            for name, variable in self._inputs.items()
        ]
        return type(error)(f"{self._path}: {error} Of the inputs, {', '.join(given)}.")

    def _refuse_unknown(self, feed: Mapping[str, Tensor]) -> None:
        for name in feed.keys() - self._keys.values():
            self.require_input(name)

    def _check_spec(self, variable: Variable, x: Tensor) -> None:
        if variable.dtype not in (None, x.dtype):
            raise DTypeError(
                f"{self._path}: the input {variable.name} must be {variable.dtype}, but is "
                f"{x.dtype}. Cast it with `astype`."
            )
        if variable.shape is not None and not _fits(x, variable.shape, self._is_exact):
            raise ShapeError(
                f"{self._path}: the input {variable.name} must be {list(variable.shape)}, where -1 "
                f"is any size, but is {x.shape}. Reshape it, or export the model with None for "
                "each size that varies."
            )


def _fits(x: Tensor, declared: tuple[int, ...], is_exact: bool) -> bool:
    """Published models often declare one batch and image size, and are run with any."""
    if len(declared) != x.ndim:
        return {declared, x.spec.shape} == {(), (1,)}  # Paddle once had no 0-d tensors.
    if is_exact:
        return all(wanted in (-1, size) for wanted, size in zip(declared, x.shape, strict=True))
    fixed = range(1, 2 if x.ndim >= 4 else x.ndim)
    return all(declared[axis] in (-1, x.shape[axis]) for axis in fixed) or (
        x.ndim >= 4 and declared[-1] == x.shape[-1] <= 4  # Channels last.
    )
