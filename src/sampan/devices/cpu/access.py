"""Loads and stores in LLVM IR: of one element, of a run of them, or of scattered ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from sampan.core.dtype import DType, int64, uint16, uint32
from sampan.devices.cpu.vectors import (
    BIT,
    BYTE,
    INT,
    POINTER,
    WORD,
    Ramp,
    VectorArithmetic,
    call,
    mangled,
    scalar_type,
    varies,
)
from sampan.kernels.emitter import Handle
from sampan.kernels.values import Value

# 100 ns of latency at 20 GB/s. The hardware prefetcher stops at the end of each page.
BYTES_AHEAD = 2048
SHORT = ir.IntType(16)


class VectorMemory(VectorArithmetic):
    entry: Any  # The builder of the function's first block, where the stack is laid out.

    def __init__(self, register_bytes: int) -> None:
        self.register_bytes = register_bytes
        self.module = ir.Module()
        self.mask: Any = None  # The lanes that are in range, in a loop's last, partial round.
        self.rest: Any = None  # How many they are, which is at least 1.
        # Loads that are not valid read this instead. It is as wide as the widest vector.
        self.zeros = ir.GlobalVariable(self.module, ir.ArrayType(WORD, 64), "zeros")
        self.zeros.linkage, self.zeros.global_constant = "private", True
        self.zeros.initializer = ir.Constant(self.zeros.value_type, None)
        self.constants: list[Handle] = []
        self.reads_ahead = self.has_streamed = False

    def unchanging(self, memory: Handle) -> None:
        self.constants.append(memory)

    def beyond(self, memory: Handle, byte_offset: Handle) -> Handle:
        return self._address(memory, BYTE, byte_offset)

    def local(self, dtype: DType, count: int) -> Handle:
        memory = self.entry.alloca(scalar_type(dtype), count)
        memory.align, memory.type = 64, POINTER
        return memory

    def load(self, memory: Handle, dtype: DType, offset: Handle, valid: Handle | None) -> Handle:
        builder, element, mask = self.builder, scalar_type(dtype), self.mask
        if valid is not None and varies(valid):
            offset = offset if varies(offset) else self.spread(offset)
            mask, valid = valid if mask is None else builder.and_(mask, valid), None
            if dtype.bytes >= 4 and self.width * dtype.bytes > self.register_bytes:
                mask = self._opaque(mask)
        if varies(offset) and not isinstance(offset, Ramp):
            mask = self.spread(BIT(1)) if mask is None else mask
            mask = mask if valid is None else builder.and_(mask, self.spread(valid))
            return self._masked("gather", self._scattered(memory, dtype, offset), dtype, mask)
        address = self._address(memory, element, offset.start if varies(offset) else offset)
        if valid is not None:
            address = builder.select(valid, address, builder.bitcast(self.zeros, POINTER))
        if varies(offset) and mask is self.mask and self._lacks_masks(dtype):
            return self._load_last_halves(address)
        if varies(offset) and mask is not None:
            return self._masked("load", address, dtype, mask)
        kind = ir.VectorType(element, self.width) if varies(offset) else element
        if varies(offset) and self.reads_ahead:
            self.prefetch(address, WORD(BYTES_AHEAD))
        value = builder.load(address, typ=kind, align=dtype.bytes)
        if not varies(offset) and any(memory is each for each in self.constants):
            value.set_metadata("invariant.load", self.module.add_metadata([]))  # It leaves loops.
        return value

    def store(
        self, memory: Handle, dtype: DType, offset: Handle, value: Handle, streams: Handle | None
    ) -> None:
        if varies(offset) and not isinstance(offset, Ramp):
            mask = self.spread(BIT(1)) if self.mask is None else self.mask
            addresses = self._scattered(memory, dtype, offset)
            self._masked("scatter", addresses, dtype, mask, self.spread(value))
            return
        address = self._address(
            memory, scalar_type(dtype), offset.start if varies(offset) else offset
        )
        if not varies(offset):  # An axis of one element, which only the first lane is in.
            value = (
                self.builder.extract_element(self.spread(value), INT(0)) if varies(value) else value
            )
            self.builder.store(value, address, align=dtype.bytes)
        elif self._lacks_masks(dtype):
            self._store_last_halves(address, self.spread(value))
        elif self.mask is not None:
            may_narrow = self.register_bytes == 64 and dtype.bytes < 8
            mask = self._opaque(self.mask) if may_narrow else self.mask
            self._masked("store", address, dtype, mask, self.spread(value))
        elif streams is None:
            self.builder.store(self.spread(value), address, align=dtype.bytes)
        else:
            self._stream(address, dtype, self.spread(value), streams)

    def increment(self, memory: Handle, dtype: DType, offset: Handle, valid: Handle) -> None:
        builder, element = self.builder, scalar_type(dtype)
        pairs = [(offset, valid)]
        if self.width:
            valid = self.spread(valid)
            vectors = (
                self.spread(offset),
                valid if self.mask is None else builder.and_(valid, self.mask),
            )
            pairs = [
                tuple(builder.extract_element(x, INT(lane)) for x in vectors)
                for lane in range(self.width)
            ]
        for place, wanted in pairs:
            with builder.if_then(wanted):
                address = self._address(memory, element, place)
                builder.atomic_rmw("add", address, element(1), "monotonic")

    def _stream(self, address: Any, dtype: DType, vector: Any, wanted: Any) -> None:
        """A store that does not first fetch its line, which only an aligned one can be."""
        builder, size = self.builder, min(self.width * dtype.bytes, 64)
        aligned = Value(builder.ptrtoint(address, WORD), int64) & size - 1 == 0
        with builder.if_else(builder.and_(wanted, aligned.handle)) as (direct, cached):
            with direct:
                store = builder.store(vector, address, align=size)
                store.set_metadata("nontemporal", self.module.add_metadata([INT(1)]))
            with cached:
                builder.store(vector, address, align=dtype.bytes)
        self.has_streamed = True

    @contextmanager
    def reading_ahead(self) -> Iterator[None]:
        self.reads_ahead = True
        yield
        self.reads_ahead = False

    def prefetch(self, memory: Handle, byte_offset: Handle) -> None:
        if varies(byte_offset):  # The first lane stands for all.
            byte_offset = self.builder.extract_element(self.spread(byte_offset), INT(0))
        arguments = [self._address(memory, BYTE, byte_offset), INT(0), INT(2), INT(1)]  # To L2.
        call(self.builder, "llvm.prefetch.p0", ir.VoidType(), arguments)

    def first_lanes(self, count: Any, width: int) -> Any:
        """A mask of `width` lanes, true in the first `count`."""
        with self._width(width):
            limit = self.spread(self.builder.trunc(count, INT))
        return self.builder.icmp_signed("<", ir.Constant(limit.type, list(range(width))), limit)

    def _lacks_masks(self, dtype: DType) -> bool:
        """Only AVX-512 masks 16-bit elements. Elsewhere LLVM would branch on each lane."""
        return self.rest is not None and dtype.bytes == 2 and self.register_bytes < 64

    def _load_last_halves(self, address: Any) -> Any:
        """Whole pairs under a mask, and then the last element by itself."""
        builder, pairs = self.builder, self.width // 2
        last = builder.sub(self.rest, WORD(1))
        whole = self.first_lanes(builder.lshr(self.rest, WORD(1)), pairs)
        with self._width(pairs):
            loaded = self._masked("load", address, uint32, whole)
        odd = self.spread(builder.load(self._address(address, SHORT, last), typ=SHORT, align=2))
        is_last = builder.xor(self.mask, self.first_lanes(last, self.width))
        return builder.select(is_last, odd, builder.bitcast(loaded, odd.type))

    def _store_last_halves(self, address: Any, vector: Any) -> None:
        """By way of the stack: the first and the last 2^n elements, which between them are all."""
        builder, spilled = self.builder, self.local(uint16, self.width)
        builder.store(vector, spilled)
        for size in (1 << n for n in range(self.width.bit_length() - 1)):
            fits = Value(self.rest, int64) & -size == size
            with builder.if_then(fits.handle):
                for start in (WORD(0), builder.sub(self.rest, WORD(size))):
                    source, target = (self._address(x, SHORT, start) for x in (spilled, address))
                    run = builder.load(source, typ=ir.VectorType(SHORT, size), align=2)
                    builder.store(run, target, align=2)

    @contextmanager
    def _width(self, width: int) -> Iterator[None]:
        self.width, before = width, self.width
        yield
        self.width = before

    def _opaque(self, mask: Any) -> Any:
        """The mask, with what LLVM knows of its lanes hidden.

        LLVM 22 splits a masked load that is wider than a register. If only then does one half's
        mask turn out to be all false, its x86 back end loads that half with no mask at all.
        And if a store of AVX-512's that narrows is known to have one lane, it stores that wide.
        """
        builder, bits = self.builder, ir.IntType(self.width)
        number = builder.zext(builder.bitcast(mask, bits), WORD)
        hidden = builder.asm(ir.FunctionType(WORD, [WORD]), "", "=r,0", [number], side_effect=False)
        hidden.attributes.add("readnone")
        return builder.bitcast(builder.trunc(hidden, bits), mask.type)

    def _address(self, memory: Any, element: Any, offset: Any) -> Any:
        return self.builder.gep(memory, [offset], source_etype=element)

    def _scattered(self, memory: Any, dtype: DType, offsets: Any) -> Any:
        builder = self.builder
        start = self.spread(builder.ptrtoint(memory, WORD))
        addresses = builder.add(start, builder.mul(offsets, self.spread(WORD(dtype.bytes))))
        return builder.inttoptr(addresses, ir.VectorType(POINTER, self.width))

    def _masked(self, name: str, address: Any, dtype: DType, mask: Any, value: Any = None) -> Any:
        kind = ir.VectorType(scalar_type(dtype), self.width)
        name = f"llvm.masked.{name}.{mangled(kind)}.{mangled(address.type)}"
        if value is None:
            arguments = [address, INT(dtype.bytes), mask, ir.Constant(kind, None)]
            return call(self.builder, name, kind, arguments)
        return call(self.builder, name, ir.VoidType(), [value, address, INT(dtype.bytes), mask])
