"""A server's resident memory over many requests, and its start on tables of two sizes."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import MINILM, THREADS
from benchmarks.paired import print_table
from benchmarks.processes import megabytes
from benchmarks.published import Published
from benchmarks.servers import SERVE, Server, load, started
from benchmarks.texts import corpora

REQUESTS, EARLY, CLIENTS = 100_000, 10_000, 16


def main() -> None:
    random, texts = np.random.default_rng(0), corpora()["BANKING77"]
    with TemporaryDirectory() as root:
        models = [Published(Path(root, str(x)), 0, values=x) for x in (4_000, 400_000)]
        print("\n## From the command to the first answer, median of 5")
        print_table(["Table", "Seconds", "Resident MB"], map(start, models))

        print(f"\n## Resident MB over {REQUESTS:,} requests of Zipf sizes, from {CLIENTS} clients")
        with started(*SERVE, models[0].folder, "--threads", THREADS) as server:
            bodies = list(map(models[0].body, random.zipf(1.7, EARLY).clip(max=500)))
            rows = [["A click model, 1 to 500 rows", *grown(server, "/score", bodies)]]
    with started(*SERVE, MINILM, "--threads", THREADS, "--precision", "int8") as server:
        chosen = (random.choice(len(texts), x) for x in random.zipf(2.5, REQUESTS).clip(max=64))
        bodies = [json.dumps({"inputs": [texts[n] for n in own]}).encode() for own in chosen]
        rows.append(["MiniLM in int8, 1 to 64 texts", *grown(server, "/embed", bodies)])
    print_table(["Server", f"After {EARLY:,}", "At the end", "Growth"], rows)


def start(model: Published) -> list[str]:
    runs, body = [], model.body(1)
    for _ in range(5):
        begun = time.perf_counter()
        with started(*SERVE, model.folder) as server:
            assert server.ask("/score", body)[0] == 200
            runs.append((time.perf_counter() - begun, server.resident()))
    seconds, resident = np.median(runs, axis=0)
    return [str(model).partition(", and")[0], f"{seconds:.2f}", *megabytes(resident)]


def grown(server: Server, path: str, bodies: Sequence[bytes]) -> list[str]:
    order, sizes = np.random.default_rng(0).integers(len(bodies), size=REQUESTS), []
    for part in np.split(order, [EARLY]):
        if failures := load(server, path, [bodies[n] for n in part], CLIENTS).failures:
            raise RuntimeError(f"{failures} requests failed")
        sizes.append(server.resident())
    return [*megabytes(*sizes), f"{sizes[1] / sizes[0] - 1:.1%}"]
