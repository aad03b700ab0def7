"""Processes that make batches ahead of their use."""

import itertools
import multiprocessing
import os
import pickle
import random
import signal
import traceback
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

import numpy as np

from sampan.core.device import device_named
from sampan.core.errors import DataError
from sampan.core.mode import mode
from sampan.core.random import seed
from sampan.io.collate import as_arrays
from sampan.io.fetcher import Fetcher, Request

Prepare = Callable[[int], None] | None


@dataclass(frozen=True)
class WorkerInfo:
    id: int
    num_workers: int
    dataset: Any
    seed: int


_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Which of a DataLoader's workers this process is, if any."""
    return _info


class Workers:
    """They are asked in turn, so the order of batches does not depend on their speeds."""

    def __init__(self, count: int, fetcher: Fetcher, prepare: Prepare) -> None:
        # A forked worker inherits the dataset, so closures and scripts without a main guard work.
        can_fork = "fork" in multiprocessing.get_all_start_methods()
        context: Any = multiprocessing.get_context("fork" if can_fork else None)
        self._lines: list[Connection] = []
        self._processes: list[BaseProcess] = []
        self.stop = weakref.finalize(self, _stop, os.getpid(), self._processes, self._lines)
        first_seed = int(np.random.randint(2**31))
        for number in range(count):
            ours, theirs = context.Pipe()
            info = WorkerInfo(number, count, fetcher.dataset, first_seed + number)
            task = (theirs, info, fetcher, prepare)
            process = context.Process(target=_serve, args=task, daemon=True)
            process.start()
            theirs.close()  # So that the worker's death reads as the end of the line.
            self._lines.append(ours)
            self._processes.append(process)

    def batches(self, requests: Iterable[Request], ahead: int, timeout: float) -> Iterator[Any]:
        remaining, asked = iter(requests), deque[int]()

        def ask(worker: int) -> None:
            for request in itertools.islice(remaining, 1):
                with suppress(OSError):  # A death is reported when the answer is due.
                    self._lines[worker].send(request)
                asked.append(worker)

        for worker in [*range(len(self._lines))] * ahead:
            ask(worker)
        while asked:
            for batch in self._answer(worker := asked.popleft(), timeout):
                ask(worker)
                yield batch

    def _answer(self, worker: int, timeout: float) -> list[Any]:
        line, process = self._lines[worker], self._processes[worker]
        if not line.poll(timeout or None):
            raise DataError(
                f"DataLoader worker {worker} made no batch in {timeout} seconds. "
                "Raise `timeout`, or look for what the dataset waits on."
            )
        try:
            answer: list[Any] | Exception = line.recv()
        except (EOFError, OSError):
            process.join()
            raise DataError(
                f"DataLoader worker {worker} died with status {process.exitcode}. "
                "It may have run out of memory. Use num_workers=0 to see the cause."
            ) from None
        if isinstance(answer, Exception):
            raise answer
        return answer


def _stop(owner: int, processes: Sequence[BaseProcess], lines: Sequence[Connection]) -> None:
    if os.getpid() != owner:  # A forked child is collecting its copy of the loader.
        return
    for process, line in zip(processes, lines, strict=True):
        process.kill()
        process.join()
        line.close()


def _serve(line: Connection, info: WorkerInfo, fetcher: Fetcher, prepare: Prepare) -> None:
    global _info
    _info, mode.threads, mode.device = info, 1, device_named("cpu")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent reports it, and ends its workers.
    for reseed in (random.seed, np.random.seed, seed):
        reseed(info.seed)
    parent = multiprocessing.parent_process()
    assert parent is not None
    sender = ThreadPoolExecutor(1)  # A large batch fills the pipe, and the next should not wait.
    with suppress(EOFError, OSError):
        while parent.sentinel not in wait([line, parent.sentinel]):
            request = line.recv()
            try:
                if prepare:
                    prepare(info.id)
                    prepare = None
                answer = pickle.dumps(as_arrays(fetcher.fetch(request)), pickle.HIGHEST_PROTOCOL)
            except Exception as error:
                answer = _pickled(error, info.id)
            sender.submit(line.send_bytes, answer)
    os._exit(0)  # An ordinary exit would wait for sends that nobody is left to read.


def _pickled(error: Exception, worker: int) -> bytes:
    """The error itself, if it survives the journey."""
    error.add_note(note := f"In DataLoader worker {worker}:\n{traceback.format_exc()}")
    try:
        pickle.loads(pickled := pickle.dumps(error))
    except Exception:
        return pickle.dumps(RuntimeError(note))
    return pickled
