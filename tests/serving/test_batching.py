import asyncio
import threading
from contextlib import nullcontext

from sampan.serving.batching import Batching
from sampan.serving.limits import Limits, Refusal
from sampan.serving.meters import Meters


def answered(requests, budget, counts=None):
    """Each request's results or error, and the batches. All come while a first one runs."""
    batches, has_begun, may_end = [], threading.Event(), threading.Event()

    def negated(items):
        has_begun.set()
        may_end.wait()
        batches.append(list(items))
        return [-x for x in items]

    async def run():
        batching = Batching(lambda x: 1, budget, Limits(), Meters("rows"), nullcontext)
        first = asyncio.create_task(batching.results(1, lambda: [0], negated))
        await asyncio.to_thread(has_begun.wait)
        asked = zip(counts or map(len, requests), requests, strict=True)
        rest = asyncio.gather(
            *(batching.results(count, own.copy, negated) for count, own in asked),
            return_exceptions=True,
        )
        await asyncio.sleep(0)
        may_end.set()
        assert await first == [0]
        return await rest

    return asyncio.run(run()), batches[1:]


def test_what_waits_is_batched_within_the_budget_and_a_long_request_takes_turns():
    results, batches = answered([[1], [2, 3, 4, 5, 6, 7], [], [8], [9]], budget=4)
    assert results == [[-1], [-2, -3, -4, -5, -6, -7], [], [-8], [-9]]
    assert batches == [[1, 2, 3, 4], [8, 9, 5, 6], [7]]


def test_only_the_caller_to_blame_fails():
    results, _ = answered([[1], [2], [3, "x"], [4], [5]], budget=100)
    assert isinstance(results.pop(2), TypeError)
    assert results == [[-1], [-2], [-4], [-5]]


def test_the_texts_that_wait_are_bounded():
    half = Limits().held_items // 2
    (first, second, third), _ = answered([[1], [2], [3]], 4, counts=[half, half, 5])
    assert (first, third) == ([-1], [-3])
    assert isinstance(second, Refusal) and second.status == 429
