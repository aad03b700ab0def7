"""One thread runs the model, on what has come in while it was busy. It never waits for more."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from sampan.serving.limits import Limits, overloaded
from sampan.serving.meters import Meters

Item = TypeVar("Item")
Result = TypeVar("Result")
Setting = Callable[[], AbstractContextManager[object]]  # A thread's device and number of threads.


@dataclass(eq=False)
class _Job(Generic[Item]):
    prepare: Callable[[], Sequence[Item]]
    run: Callable[[Sequence[Item]], Sequence[Any]]
    future: asyncio.Future[list[Any]]
    left: deque[Item] | None = None
    results: list[Any] = field(default_factory=list)
    error: Exception | None = None


class Batching(Generic[Item]):
    """A batch takes items from the jobs in turn, until their `cost` reaches the `budget`.

    A job with more goes to the back of the queue, so it holds others up for one batch at most.
    """

    def __init__(
        self,
        cost: Callable[[Item], int],
        budget: int,
        limits: Limits,
        meters: Meters,
        setting: Setting,
    ) -> None:
        self._cost, self._budget, self._limits, self._meters = cost, budget, limits, meters
        self._jobs: deque[_Job[Item]] = deque()
        self._waiting, self._held = threading.Semaphore(0), 0
        threading.Thread(target=self._work, args=[setting], name="model", daemon=True).start()

    async def results(
        self,
        count: int,
        prepare: Callable[[], Sequence[Item]],
        run: Callable[[Sequence[Item]], Sequence[Result]],
    ) -> list[Result]:
        """Of a request with `count` texts or rows. Both functions are called on the model's thread.

        `run` gives a result for each item, and only jobs with the same one share a batch.
        """
        if self._held + count > self._limits.held_items:
            raise overloaded(f"it would have over {self._limits.held_items:,} texts or rows")
        self._held += count
        self._jobs.append(job := _Job(prepare, run, asyncio.get_running_loop().create_future()))
        self._waiting.release()
        try:
            return await job.future
        finally:
            self._held -= count

    def _work(self, setting: Setting) -> None:
        with setting():
            while self._waiting.acquire():
                if self._jobs:
                    self._turn()

    def _turn(self) -> None:
        shares = self._next_batch()
        self._run({job: items for job, items in shares.items() if items})
        ended = []
        for job in shares:
            if job.left and not job.error:
                self._jobs.append(job)
                self._waiting.release()
            else:
                ended.append(job)
        if ended:
            ended[0].future.get_loop().call_soon_threadsafe(_settle, ended)

    def _next_batch(self) -> dict[_Job[Item], list[Item]]:
        shares: dict[_Job[Item], list[Item]] = {}
        run, spent = self._jobs[0].run, 0
        while self._jobs and (job := self._jobs[0]).run == run:
            left, taken = self._prepared(job), []
            while left and (not spent or spent + self._cost(left[0]) <= self._budget):
                spent += self._cost(left[0])
                taken.append(left.popleft())
            if taken or not left:
                shares[self._jobs.popleft()] = taken
            if left:
                break
        if spent:
            self._meters.batches.observe(spent)
        return shares

    def _prepared(self, job: _Job[Item]) -> deque[Item]:
        if job.future.cancelled():
            job.left = deque()
        elif job.left is None:
            job.left = deque()
            try:
                job.left += job.prepare()
            except Exception as error:
                job.error = error
        return job.left

    def _run(self, shares: dict[_Job[Item], list[Item]]) -> None:
        """A batch that fails is halved, until the job to blame stands alone."""
        if not (jobs := list(shares)):
            return
        try:
            results = iter(jobs[0].run([item for items in shares.values() for item in items]))
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].error = error
                return
        else:
            for job, items in shares.items():
                job.results += [next(results) for _ in items]
            return
        for half in (jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]):
            self._run({job: shares[job] for job in half})


def _settle(jobs: Sequence[_Job[Any]]) -> None:
    for job in jobs:
        if job.future.cancelled():
            continue
        if job.error:
            job.future.set_exception(job.error)
        else:
            job.future.set_result(job.results)
