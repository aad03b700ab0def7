"""Turning a signature into code, by composing its members' kernels."""

import itertools
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial

from sampan.core.dtype import int64
from sampan.core.op import Form, Op
from sampan.kernels.buffers import Buffer, Sink, Source
from sampan.kernels.emitter import PACK_BYTES, Emitter, current
from sampan.kernels.loops import Position, elements, inner_axis, is_one, member, reading_ahead
from sampan.kernels.registry import KERNELS, KernelFunction
from sampan.kernels.signature import Kernel, Sizes
from sampan.kernels.values import Index, Value


def assemble(kernel: Kernel, emitter: Emitter, tuned: Mapping[type[Op], KernelFunction]) -> None:
    """Emit the kernel, with a device's `tuned` kernels in place of the portable ones."""
    token = current.set(emitter)
    try:
        _Assembly(kernel, {**KERNELS, **tuned}).emit()
    finally:
        current.reset(token)


class _Assembly:
    def __init__(self, kernel: Kernel, functions: Mapping[type[Op], KernelFunction]) -> None:
        self.kernel, self.functions = kernel, functions
        self.words = (Value(current.get().word(index), int64) for index in itertools.count())
        self.buffers = []
        for dtype, shape, strides in kernel.operands:
            memory = current.get().memory(next(self.words).handle, next(self.words).handle)
            self.buffers.append(Buffer(memory, dtype, self.sizes(shape), self.sizes(strides)))
        self.members = [(m.op.map_sizes(self.size), self.sizes(m.shape)) for m in kernel.members]
        self.results = self.buffers[-len(kernel.results) :]

    def size(self, size: int | None) -> Index:
        return next(self.words) if size is None else size

    def sizes(self, sizes: Sizes) -> Position:
        return tuple(map(self.size, sizes))

    def emit(self) -> None:
        if len(self.results) == 1:  # Several may overwrite what another has yet to read.
            for buffer in self.buffers[:-1]:
                current.get().unchanging(buffer.memory)
        if (anchor := self.kernel.anchor) is None:
            self.emit_pointwise()
            return
        (op, shape), (_, inputs, dtype, _) = self.members[anchor], self.kernel.members[anchor]
        result: Buffer | Sink = self.results[0]
        if op.form is Form.EPILOGUE:
            number = len(self.buffers) + anchor
            prefetch = self.results[0].prefetch
            result = Sink(dtype, shape, lambda at, x: self.store(at, {number: x}), prefetch)
        member.set(anchor)
        self.functions[type(op)](op, *map(self.source, inputs), result)

    def emit_pointwise(self) -> None:
        if len(self.results) == 1:
            self.results = [self.results[0].streamed(self.buffers[:-1])]
        in_order = all(m.op.form is Form.ELEMENTWISE or not m.inputs for m in self.kernel.members)
        may_be_large = self.results[0].streams is not None
        with reading_ahead() if in_order and may_be_large else nullcontext():
            for position in elements(self.results[0].shape, pack=self.pack_width()):
                self.store(position, {})

    def pack_width(self) -> int:
        """How many elements of the narrowest tensor fill a pack, if rows can be cut into those."""
        result = self.results[0]
        if not (current.get().has_packs and result.shape):
            return 1
        axis = inner_axis(result.shape)
        if not is_one(result.strides[axis]):
            return 1
        sizes = (x.dtype.bytes for x in self.buffers if any(map(is_one, x.strides)))
        width, length = PACK_BYTES // max(min(sizes), 2), result.shape[axis]
        return 1 if isinstance(length, int) and length % width else width

    def source(self, number: int) -> Buffer | Source:
        if (place := number - len(self.buffers)) < 0:
            return self.buffers[number]
        dtype, shape = self.kernel.members[place].dtype, self.members[place][1]
        return Source(dtype, shape, lambda position: self.compute(number, position, {}))

    def store(self, position: Position, known: dict[int, Value]) -> None:
        # Everything is read before anything is stored, so a result may overwrite an operand.
        numbers = (len(self.buffers) + place for place in self.kernel.results)
        values = [self.compute(number, position, known) for number in numbers]
        for buffer, value in zip(self.results, values, strict=True):
            buffer[position] = value

    def compute(self, number: int, position: Position, known: dict[int, Value]) -> Value:
        """An operand's or a member's element. `known` holds those already found at `position`."""
        if number in known:
            return known[number]
        if (place := number - len(self.buffers)) < 0:
            return known.setdefault(number, self.buffers[number][position])
        op, inputs = self.members[place][0], self.kernel.members[place].inputs
        function = partial(self.functions[type(op)], op)
        if op.form is Form.ELEMENTWISE:
            function = partial(function, *(self.compute(x, position, known) for x in inputs))
        else:
            function = partial(function, position, *(self.buffers[x] for x in inputs))
        token = member.set(place)
        known[number] = function()
        member.reset(token)
        return known[number]
