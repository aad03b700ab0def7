"""Paired timings. Machines drift, but two timings taken back to back drift together."""

import platform
import re
import statistics
import time
import timeit
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from benchmarks import THREADS
from sampan.core.system import usable_cpus

Run = Callable[[], object]
Average = Callable[[list[float]], float]


def take_turns(
    runs: Mapping[str, Run],
    rounds: int = 30,
    turn_seconds: float = 0.15,
    average: Average = statistics.median_low,
) -> dict[str, list[float]]:
    """Seconds a call, for each run in each round. A turn repeats a call for `turn_seconds`."""
    for warm_up in runs.values():
        warm_up()
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for index in range(rounds):
        # Swap the order each time, so that nobody always inherits the same state.
        for name in reversed(list(runs)) if index % 2 else runs:
            _wait_for_idle_threads()
            seconds[name].append(_turn(runs[name], turn_seconds, average))
    return seconds


def against_fastest(
    ours: Mapping[str, Run],
    peers: Mapping[str, Run],
    rounds: int = 21,
    trials: int = 3,
    average: Average = statistics.median_low,
) -> tuple[dict[str, list[float]], str]:
    """All peers take some trials. The fastest, and any within a quarter of it, go on against ours:
    for as many rounds as take some fifteen seconds, but at least seven. Also gives the fastest."""
    found = take_turns(peers, trials, average=average)
    best = {name: min(times) for name, times in found.items()}
    close = {name: peers[name] for name in peers if best[name] < 1.25 * min(best.values())}
    fitting = int(15 / (sum(best[name] for name in close) + min(best.values())))
    found |= take_turns({**ours, **close}, max(min(fitting, rounds), 7), average=average)
    return found, min(close, key=lambda name: statistics.median(found[name]))


def speedup(ours: Sequence[float], baseline: Sequence[float]) -> str:
    """Baseline time over ours, pair by pair: above 1 means that we are faster."""
    ratios = [theirs / mine for mine, theirs in zip(ours, baseline, strict=True)]
    low, median, high = statistics.quantiles(ratios, n=4, method="inclusive")
    return f"{median:.2f}x (quartiles {low:.2f}-{high:.2f}, {len(ratios)} pairs)"


def _turn(run: Run, seconds: float, average: Average) -> float:
    """The average call. A median leaves out the first one's cold cache and sleeping threads."""
    times = [timeit.timeit(run, number=1)]
    while sum(times) < seconds:
        times.append(timeit.timeit(run, number=1))
    return average(times)


def _wait_for_idle_threads(step: float = 0.02, patience: int = 100) -> None:
    """Thread pools spin for a while after their work, on cores that the next turn needs."""
    for _ in range(patience):
        before = time.process_time()
        time.sleep(step)
        if time.process_time() - before < step / 10:
            return
    raise RuntimeError("an engine's threads never go idle, which would slow the others' turns")


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    fields = dict(re.findall(r"^(model name|cpu family|model|flags)\s*: (.*)$", text, re.MULTILINE))
    name = fields.get("model name", platform.machine())
    if "cpu family" in fields:
        name += f" (family {fields['cpu family']}, model {fields['model']})"
    features = [f for f in ("avx2", "avx512f", "amx_tile") if f in fields.get("flags", "").split()]
    system = f"{platform.system()}, Python {platform.python_version()}"
    return ", ".join([name, *features, f"{usable_cpus()} CPUs, {THREADS} threads", system])


def versions(*packages: str) -> str:
    return ", ".join(f"{package} {version(package)}" for package in packages)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Markdown, a row at a time as each is measured."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
