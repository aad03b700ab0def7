"""The declaration of an op, and what happens when one is called."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from sampan.core.autograd import Origin
from sampan.core.device import ACCELERATORS, Array, current_device, require_on
from sampan.core.dtype import EVERY, DType, HostArray, as_dtype
from sampan.core.errors import DTypeError, SampanError, caller_location
from sampan.core.mode import changed, mode
from sampan.core.size import example, product
from sampan.core.spec import Layout, Spec
from sampan.core.tensor import Tensor

if TYPE_CHECKING:
    from sampan.ops.samples import Draw, Sample

Gradients = Sequence[Tensor | None]

# Up to here NumPy takes well under a millisecond, and a script should not wait for a compiler.
SMALL_ELEMENTS = 1 << 18
REMEMBERED_CALLS = 512

# `os.environ.get` takes as long as NumPy does for a small op, so its dictionary is read directly.
_ENVIRONMENT = vars(os.environ)["_data"]
_EAGER, _COMPILED = os.environ.encodekey("SAMPAN_EAGER"), os.environ.encodevalue("compiled")


class Form(Enum):
    """How an op's kernel is written, which decides what it can be fused with."""

    ELEMENTWISE = auto()  # A function of its inputs' elements at the result's index.
    INDEXED = auto()  # A function of the result's index, which reads its inputs where it likes.
    PROLOGUE = auto()  # Loops whose inputs may be computed as they are read.
    EPILOGUE = auto()  # Loops that store each element once, so more may be computed on the way.
    ALONE = auto()  # Loops over memory.
    VIEW = auto()  # No kernel, and no work.
    HOST = auto()  # No kernel: a plan runs the reference between two native segments.


class Call:
    """What an op and its inputs' specs decide of an eager call. A loop works it out once."""

    def __init__(self, op: Op, inputs: Sequence[Spec]) -> None:
        self.spec = op.check(*inputs)
        self.layout = Layout.dense(self.spec.shape)
        elements = max(example(product(x.shape)) for x in (self.spec, *inputs))
        self.is_small = elements * op.effort <= SMALL_ELEMENTS and op.form is not Form.HOST
        self.is_view = op.form is Form.VIEW
        self.evaluate = op.evaluate if any(x.dtype.bytes == 2 for x in inputs) else op._quietly


class Op:
    """One operation. Its attributes are the fields, and calling it with tensors applies it."""

    name: ClassVar[str]
    form: ClassVar[Form] = Form.ALONE
    dtypes: ClassVar[tuple[DType, ...]] = EVERY  # Those of the input at `typed_input`.
    typed_input: ClassVar[int] = 0
    sizes: ClassVar[tuple[str, ...]] = ()  # Fields that hold dimensions, which may be symbolic.
    # What `gradient` reads the values of. Of the rest it gets only the shape and dtype.
    retains_inputs: ClassVar[bool] = False
    retains_result: ClassVar[bool] = False
    is_final: ClassVar[bool] = False  # Made after gradients have been taken, so it declares none.
    updates: ClassVar[int | None] = None  # The input that the kernel edits into the result.
    effort: ClassVar[int] = 1  # How many times longer than most its reference takes for an element.
    run_compiled: ClassVar[Callable[[Op, Sequence[Array], Spec], Array]]  # Set by the runtime.
    _calls: ClassVar[dict[tuple[object, ...], Call]]

    def __init_subclass__(cls) -> None:
        cls._calls = {}

    def infer(self, *inputs: Any, **_: Any) -> Spec:
        """The result's spec from the inputs' specs. Raises if they do not fit."""
        raise NotImplementedError

    def reference(self, *inputs: Any, **_: Any) -> HostArray:
        """The result from NumPy arrays, which are never of a 16-bit float type."""
        raise NotImplementedError

    def gradient(self, *tensors: Any, **_: Any) -> Gradients:
        """Each input's gradient, given the result's gradient, the result and the inputs.

        One for an input that was broadcast may have the result's shape.
        """
        raise NotImplementedError(f"{self.name} has no gradient")

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        """Calls for the table-driven test."""
        raise NotImplementedError

    def fault(self, value: int, limit: int) -> SampanError:
        """The error for a check in the op's kernel that failed."""
        raise NotImplementedError

    @property
    def can_fault(self) -> bool:
        return type(self).fault is not Op.fault

    def check(self, *inputs: Spec) -> Spec:
        if inputs and (dtype := inputs[self.typed_input].dtype) not in self.dtypes:
            raise DTypeError(f"takes {self.dtypes}, not {dtype}. Cast the input with `astype`.")
        return self.infer(*inputs)

    def evaluate(self, inputs: Sequence[HostArray], dtype: DType) -> HostArray:
        """The reference, with 16-bit floats widened before and rounded once after."""
        wide = [x.astype(as_dtype(x.dtype).wide.host) if x.itemsize == 2 else x for x in inputs]
        return self._quietly(wide, dtype)

    @np.errstate(all="ignore")
    def _quietly(self, inputs: Sequence[HostArray], dtype: DType) -> HostArray:
        return np.asarray(self.reference(*inputs), dtype.host, order="C")

    def map_sizes(self, convert: Callable[[Any], Any]) -> Self:
        if not self.sizes:
            return self
        old = {name: getattr(self, name) for name in self.sizes}
        new = {
            name: tuple(map(convert, value)) if isinstance(value, tuple) else convert(value)
            for name, value in old.items()
        }
        return dataclasses.replace(self, **new)  # type: ignore[type-var]

    def __call__(self, *inputs: Tensor) -> Tensor:
        # A small op spends most of its time here, which is why so little is left to helpers.
        if mode.casts or mode.capture:
            return self._intercepted(inputs)
        arrays, key, takes_gradient = [], [self], False
        for x in inputs:
            arrays.append(array := source if type(source := x.source) is Array else x.array)
            key.append(array.spec)  # type: ignore[arg-type]
            takes_gradient = takes_gradient or not x._stop_gradient
        device = arrays[0].storage.device if arrays else current_device()
        try:
            if ACCELERATORS:
                require_on(device, arrays)
            call = self._calls.get(tuple(key)) or self._prepare([x.spec for x in arrays])
            by_numpy = call.is_small and device.is_host and _ENVIRONMENT.get(_EAGER) != _COMPILED
            if not by_numpy or call.is_view:
                result = Tensor(self.run(arrays, call.spec))
            else:
                given = list(map(device.read, arrays))
                values = call.evaluate(given, call.spec.dtype)
                if values.base is not None or id(values) in map(id, given):
                    values = values.copy()  # A reference may hand back its input's memory.
                result = Tensor(Array.described(values, device, call.spec, call.layout))
        except SampanError as error:
            raise self.blame(error, caller_location()) from None
        if takes_gradient and mode.records_gradients and call.spec.dtype.is_float:
            result._made_by(Origin(self, inputs, result, call if by_numpy else None))
        return result

    def _intercepted(self, inputs: Sequence[Tensor]) -> Tensor:
        if casts := mode.casts:
            with changed("casts", None):
                return self(*casts(self, inputs))
        assert mode.capture
        try:
            spec = self.check(*[x.spec for x in inputs])
            result = Tensor(mode.capture.record(self, inputs, spec))
        except SampanError as error:
            raise self.blame(error, caller_location()) from None
        recorded = mode.records_gradients and spec.dtype.is_float
        if recorded and not all(x.stop_gradient for x in inputs):
            result._made_by(Origin(self, inputs, result))
        return result

    def _prepare(self, inputs: Sequence[Spec]) -> Call:
        if len(self._calls) >= REMEMBERED_CALLS:
            self._calls.clear()
        call = self._calls[self, *inputs] = Call(self, inputs)
        return call

    def run(self, inputs: Sequence[Array], spec: Spec) -> Array:
        """The result, by the means that serve any size and device."""
        if self.form is not Form.HOST:
            return Op.run_compiled(self, inputs, spec)
        device = inputs[0].storage.device if inputs else current_device()
        return Array.adopt(self.evaluate([x.read() for x in inputs], spec.dtype), device)

    def blame(self, error: SampanError, location: str) -> SampanError:
        return type(error)(f"{location}: {self.name} {error}")


class View(Op):
    """An op that moves no data: its result is its input's memory, read in another way."""

    form = Form.VIEW

    def layout(self, source: Layout) -> Layout | None:
        """Where the result's elements lie, or None if the input must first be made dense."""
        raise NotImplementedError

    def run(self, inputs: Sequence[Array], spec: Spec) -> Array:
        [source] = inputs
        if (layout := _layout(self, source.layout)) is None:
            return self.run([Tensor(source).clone().array], spec)
        return Array(source.storage, spec.dtype, layout)


@lru_cache(maxsize=4096)
def _layout(view: View, source: Layout) -> Layout | None:
    return view.layout(source)
