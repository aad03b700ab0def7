"""The one pool of worker threads, which every caller in the process shares."""

import ctypes
import platform
import struct
import threading
from functools import cache

import numpy as np

from sampan.core.system import after_fork
from sampan.devices.cpu import compiler, isa
from sampan.devices.cpu.scheduler import SEAT_WORDS, STEP_FORMAT, Pool, Seat, scheduler_source

MOST_THREADS = 1024

_word = ctypes.c_int64
_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)


class ThreadPool:
    """Workers are Python threads that make one native call, without the GIL, and never return."""

    def __init__(self) -> None:
        pause = "llvm.x86.sse2.pause" if platform.machine() in ("x86_64", "AMD64") else None
        source, target = scheduler_source(pause), isa.choose("portable")
        work, run = (compiler.load(source, target, suffix) for suffix in ("_work", "_run"))
        self._work = ctypes.CFUNCTYPE(_word, _word, _word)(work)
        pointer = ctypes.c_void_p
        self._run = ctypes.CFUNCTYPE(_word, _word, pointer, _word, *[pointer] * 3, _word)(run)

        memory = np.zeros(Pool.SEATS + SEAT_WORDS * (MOST_THREADS + 1), np.int64)
        self._words = memory[-memory.ctypes.data % 128 // 8 :]
        self._address = self._words.ctypes.data
        for place, name in ((Pool.ACQUIRE, "acquire"), (Pool.RELEASE, "release")):
            function = ctypes.pythonapi[f"PyThread_{name}_lock"]
            self._words[place] = ctypes.cast(function, ctypes.c_void_p).value or 0
        self._seats = 0
        self._growing = threading.Lock()

    def run(self, steps: bytes, words: bytes, arrays: bytes, error: object, threads: int) -> int:
        count = len(steps) // struct.calcsize(STEP_FORMAT)
        threads = min(threads, MOST_THREADS)
        if self._seats < threads:
            self._grow(threads)
        return int(self._run(self._address, steps, count, words, arrays, error, threads))

    def _grow(self, threads: int) -> None:
        with self._growing:
            for seat in range(self._seats, threads):
                _acquire(semaphore := _new_lock(), 1)
                self._words[Pool.SEATS + SEAT_WORDS * seat + Seat.SEMAPHORE] = semaphore
                if seat:
                    threading.Thread(
                        target=self._serve, args=(seat,), name=f"sampan-{seat}", daemon=True
                    ).start()
                self._seats = seat + 1

    def _serve(self, seat: int) -> None:
        self._work(self._address, seat)


@cache
def shared_pool() -> ThreadPool:
    return ThreadPool()


after_fork(shared_pool.cache_clear)
