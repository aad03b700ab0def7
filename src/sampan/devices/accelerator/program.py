"""A segment's kernels, launched in order or replayed from a recording.

Kernels read their sizes from words in the device's memory, and stride over their tasks, so a launch
is right with any number of groups. One recording therefore serves a whole bucket of sizes.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from sampan.core.device import Fault
from sampan.core.dtype import HostArray
from sampan.devices.accelerator.allocator import Block
from sampan.devices.accelerator.device import Accelerator, DeviceTable
from sampan.devices.accelerator.products import is_product, loose_rows, product_of
from sampan.devices.c.dialect import FAULT_WORDS, HEADER_WORDS, SCRATCH_WORD
from sampan.devices.c.source import Function
from sampan.devices.driver import Buffer, Compiled, Matrix, Product
from sampan.kernels.signature import Kernel

WAVES = 8  # Tasks for groups may be uneven, so there are more groups than run at once.
SCRATCH_BYTES = 64 << 20
REMEMBERED = 64


class Step(NamedTuple):
    kernel: Kernel
    first_word: int
    function: Function
    by_library: bool  # If its layout turns out to be one that the library takes.

    def exact_words(self, numbers: HostArray) -> list[int]:
        """Those that a recording holds, and that cannot be rounded up."""
        if not self.by_library:
            return []
        left, *_, result = (numbers[self.first_word + place] for place in self.function.operands)
        # Only the arena, which is array 0, has room for a bucket's rows.
        loose = loose_rows(self.kernel) if left == result == 0 else []
        return [self.first_word + x for x in range(self.function.words) if x not in loose]


class Launch(NamedTuple):
    function: Function
    groups: int
    numbers: tuple[int, int]  # Its first word, and its step.
    arrays: list[int]


class Work(NamedTuple):
    calls: list[Launch | Product]
    kernels: Mapping[str, Compiled]
    scratch_bytes: int
    multiplied: list[int]  # The arrays whose addresses a recording holds.


class DeviceProgram:
    def __init__(self, steps: Sequence[tuple[Kernel, int]], device: Accelerator) -> None:
        self._device = device
        self._steps = [
            Step(kernel, first, device.function(kernel), device.has_library and is_product(kernel))
            for kernel, first in steps
        ]
        places = [x.first_word + place for x in self._steps for place in x.function.operands]
        self._arrays = np.array(places, np.intp)
        self._can_fault = any(x.op.can_fault for kernel, _ in steps for x in kernel.members)
        self._work = lru_cache(REMEMBERED)(self._arrange)
        self._recordings: OrderedDict[Hashable, Callable[[], None] | None] = OrderedDict()
        self._exact: list[int] | None = None
        self._records = device.buckets_sizes and len(steps) > 1
        self._words: Block | None = None  # Kept if recordings hold its address.

    def __call__(self, tables: Sequence[DeviceTable], words: bytes, threads: int) -> Fault | None:
        if not self._steps:
            return None
        device, driver = self._device, self._device.driver
        blocks = list(chain.from_iterable(table.blocks for table in tables))
        starts = np.fromiter(chain.from_iterable(table.starts for table in tables), np.int64)
        numbers = np.frombuffer(words, np.int64)
        if device.buckets_sizes:
            numbers, rounded = numbers.reshape(2, -1)
            words = self._bucketed(numbers, rounded)
        sent = np.concatenate([np.zeros(HEADER_WORDS, np.int64), numbers])
        sent[HEADER_WORDS + 1 + self._arrays] += starts[numbers[self._arrays]]
        with device.lock:
            work = self._work(words, blocks[0].size)
            held = self._words or device.allocate(sent.nbytes)
            scratch = device.allocate(work.scratch_bytes) if work.scratch_bytes else held
            if driver.dialect.takes_addresses:
                sent[SCRATCH_WORD] = driver.address(scratch.buffer)
            driver.copy_in(held.buffer, 0, sent.view(np.uint8))
            run: Callable[[], None]
            run = partial(self._launch, work, held.buffer, scratch.buffer, blocks, starts)
            if self._records:
                self._words = held
                run = self._recorded((words, starts[work.multiplied].tobytes()), run)
            run()
            if not self._can_fault:
                return None
            with device.timer("wait"):
                driver.copy_out(held.buffer, 0, sent[:FAULT_WORDS].view(np.uint8))
        step, *details = sent[:FAULT_WORDS].tolist()
        return Fault(step - 1, *details) if step else None

    def _bucketed(self, numbers: HostArray, rounded: HostArray) -> bytes:
        """The words that launches are arranged for: a bucket's, but for what a library needs."""
        if self._exact is None:
            self._exact = [place for step in self._steps for place in step.exact_words(numbers)]
        words = np.maximum(numbers, rounded)
        words[self._exact] = numbers[self._exact]
        return bytes(words)

    def _arrange(self, words: bytes, arena_bytes: int) -> Work:
        numbers = np.frombuffer(words, np.int64).tolist()
        calls: list[Launch | Product] = []
        for number, (kernel, first, function, by_library) in enumerate(self._steps):
            own = numbers[first : first + function.words]
            arrays = [own[place] for place in function.operands]
            launch = Launch(
                function, self._groups(function, own), (HEADER_WORDS + first, number), arrays
            )
            calls.append((by_library and product_of(kernel, own, arena_bytes)) or launch)
        launches = [call for call in calls if isinstance(call, Launch)]
        products = [call for call in calls if isinstance(call, Product)]
        return Work(
            calls,
            self._device.compiled(launch.function for launch in launches),
            max((x.groups * x.function.scratch_bytes for x in launches), default=0),
            sorted({x.buffer for each in products for x in (each.left, each.right, each.result)}),
        )

    def _groups(self, function: Function, words: Sequence[int]) -> int:
        most = self._device.driver.threads // function.lanes
        most *= WAVES if function.tasks_in_group == 1 else 1
        if function.scratch_bytes:
            most = min(most, SCRATCH_BYTES // function.scratch_bytes)
        return max(min(-(-function.tasks(words) // function.tasks_in_group), most), 1)

    def _launch(
        self, work: Work, words: Buffer, scratch: Buffer, blocks: list[Block], starts: HostArray
    ) -> None:
        driver = self._device.driver
        by_address = driver.dialect.takes_addresses

        def located(x: Matrix) -> Matrix:
            buffer = blocks[x.buffer].buffer
            start = int(starts[x.buffer]) - (driver.address(buffer) if by_address else 0)
            return x._replace(buffer=buffer, byte_offset=start + x.byte_offset)

        for call in work.calls:
            if isinstance(call, Product):
                left, right, result = map(located, (call.left, call.right, call.result))
                driver.multiply(call._replace(left=left, right=right, result=result))
                continue
            function, groups, numbers, arrays = call
            buffers = [] if by_address else [scratch, *[blocks[x].buffer for x in arrays]]
            kernel = work.kernels[function.name]
            driver.launch(kernel, groups, function.lanes, [words, *numbers, *buffers])

    def _recorded(self, key: Hashable, run: Callable[[], None]) -> Callable[[], None]:
        """Recording costs several runs, so it waits until the same work comes a second time."""
        recordings = self._recordings
        if key not in recordings:
            recordings[key] = None
            if len(recordings) > REMEMBERED:
                recordings.popitem(last=False)
            return run
        recordings.move_to_end(key)
        try:
            replay = recordings[key] = recordings[key] or self._device.driver.record(run)
        except MemoryError:
            return run  # Nothing has run, and launching one by one takes no more memory.
        return replay
