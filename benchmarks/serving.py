"""`sampan serve` on loopback. The clients share the cores with the server."""

import json
import statistics
import sys
import threading
import time
import timeit
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import MINILM, THREADS
from benchmarks.paired import print_table, speedup, versions
from benchmarks.published import Published
from benchmarks.servers import SERVE, Load, Server, load, started
from benchmarks.texts import corpora
from sampan.text import Encoder

CLIENTS, ROUNDS, TURN_SECONDS, DELTA_SECONDS = 32, 7, 3, 6
PEERS = [(engine, x) for engine in ("sentence-transformers", "ONNX Runtime") for x in (THREADS, 1)]


def main() -> None:
    print(versions("sampan", "fastapi", "uvicorn", "sentence-transformers", "onnxruntime"))
    texts = np.random.default_rng(0).permutation(corpora()["BANKING77"]).tolist()
    with started(*SERVE, MINILM, "--threads", THREADS) as ours:
        one_client(ours, texts[:200])
        many_clients(ours, texts)
    with TemporaryDirectory() as folder:
        deltas(Published(Path(folder), deltas=ROUNDS * DELTA_SECONDS))


def one_client(server: Server, texts: list[str]) -> None:
    print("\n## One client, one text a request, median milliseconds")
    encoder, bodies = Encoder.from_pretrained(MINILM, threads=THREADS), _bodies(texts)
    got = [server.ask("/embed", body)[1][0] for body in bodies]
    np.testing.assert_allclose(got, encoder.embed(texts), atol=1e-6)

    def in_process() -> Load:
        return Load(0, [timeit.timeit(partial(encoder.embed, [x]), number=1) for x in texts], 0)

    turns = _in_turns({"own": in_process, "served": partial(load, server, "/embed", bodies, 1)})
    own, served = ([1e3 * statistics.median(x.latencies) for x in each] for each in turns.values())
    low, added, high = statistics.quantiles(np.subtract(served, own), n=4, method="inclusive")
    medians = (f"{statistics.median(x):.2f}" for x in (own, served))
    row = [*medians, f"{added:.2f} (quartiles {low:.2f}-{high:.2f})"]
    print_table(["In process", "Served", "Added"], [row])


def many_clients(ours: Server, texts: list[str]) -> None:
    print(f"\n## {CLIENTS} clients, one text of BANKING77 a request, medians of {ROUNDS} turns")
    bodies, servers = _bodies(texts), {"sampan": ours}
    with ExitStack() as running:
        for engine, threads in PEERS:
            command = sys.executable, "-m", "benchmarks.serving_peers", engine, threads
            name = f"{engine}, {THREADS // threads} x {threads} threads"
            servers[name] = peer = running.enter_context(started(*command))
            for body in bodies[:20]:
                asked = "/embed", body, "POST", {"Content-Type": "application/json"}
                np.testing.assert_allclose(peer.ask(*asked)[1], ours.ask(*asked)[1], atol=1e-4)
        work = "/embed", bodies, CLIENTS, TURN_SECONDS
        turns = _in_turns({name: partial(load, x, *work) for name, x in servers.items()})
    each = {name: [x.seconds / len(x.latencies) for x in own] for name, own in turns.items()}
    rows = (
        [
            name,
            f"{1 / statistics.median(each[name]):.0f}",
            f"{statistics.median(map(_slowest, own)):.0f}",
            speedup(each["sampan"], each[name]),
        ]
        for name, own in turns.items()
    )
    print_table(["Server", "Requests a second", "99th percentile, ms", "sampan over it"], rows)


def deltas(model: Published) -> None:
    print(f"\n## One client scoring 100 rows a request; {model}")
    bodies = [model.body(100) for _ in range(200)]
    with started(*SERVE, model.folder, "--threads", THREADS) as server:
        still = partial(load, server, "/score", bodies, 1, DELTA_SECONDS)

        def landing() -> Load:
            with _every_second(model.land):
                return still()

        turns = _in_turns({"No deltas": still, "A delta a second": landing})
        model.require_served(server, bodies[0])
    slowest = {name: list(map(_slowest, own)) for name, own in turns.items()}
    rows = (
        [
            name,
            f"{sum(len(x.latencies) for x in own):,}",
            f"{1e3 * statistics.median(y for x in own for y in x.latencies):.2f}",
            f"{statistics.median(slowest[name]):.2f}",
            speedup(slowest["No deltas"], slowest[name]),
        ]
        for name, own in turns.items()
    )
    print_table(["", "Requests", "Median, ms", "99th percentile", "Over that with none"], rows)


@contextmanager
def _every_second(act: Callable[[], None]) -> Iterator[None]:
    timers = [threading.Timer(second + 0.3, act) for second in range(DELTA_SECONDS)]
    for timer in timers:
        timer.start()
    yield
    for timer in timers:
        timer.join()


def _in_turns(runs: Mapping[str, Callable[[], Load]]) -> dict[str, list[Load]]:
    turns: dict[str, list[Load]] = {name: [] for name in runs}
    for turn in range(ROUNDS):
        for name in list(runs)[:: -1 if turn % 2 else 1]:
            time.sleep(0.5)  # The last one's threads may still spin.
            turns[name].append(done := runs[name]())
            if done.failures:
                raise RuntimeError(f"{name}: {done.failures} requests failed")
    return turns


def _slowest(turn: Load) -> float:
    return 1e3 * float(np.quantile(turn.latencies, 0.99))


def _bodies(texts: list[str]) -> list[bytes]:
    return [json.dumps({"inputs": text}).encode() for text in texts]
