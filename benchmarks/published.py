"""A job's output for a server to follow. Its deltas are made beforehand, and land one by one."""

import json
import os
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.click_log import DENSE, SLOTS
from benchmarks.processes import command
from benchmarks.servers import Server
from sampan.ranking import versions
from sampan.ranking.logs.keys import id_keys
from sampan.ranking.logs.schema import Column, Kind, Schema
from sampan.ranking.model import Ranker
from sampan.ranking.retention import Retention
from sampan.ranking.settings import Architecture, Settings

CHANGED = 20_000  # Rows in a delta.
SCHEMA = Schema(
    "click",
    (
        *(Column(f"C{x}", Kind.IDS) for x in range(SLOTS)),
        *(Column(f"I{x}", Kind.DENSE) for x in range(DENSE)),
    ),
)


class Published:
    """`dnn` 128,64 on Criteo's layout, with random rows. Each slot has `values` keys."""

    def __init__(self, root: Path, deltas: int, values: int = 40_000) -> None:
        self.folder, self._values, self._random = root / "model", values, np.random.default_rng(0)
        self._made = root / "made" / versions.FOLDER
        model = Ranker(Settings(Architecture.DNN, (128, 64)), *SCHEMA.sizes)
        cells = pa.array(np.arange(values)).cast(pa.string())
        keys = np.concatenate([id_keys(slot, cells) for slot in SCHEMA.slots])
        self._manifests: list[bytes] = []
        for number in range(1 + deltas):
            own = self._random.choice(keys, CHANGED, replace=False) if number else keys
            layout, weights = model.table.layout, model.weights()
            rows = np.tile(layout.new_row(), (len(own), 1))
            rows[:, : layout.pulled] = self._random.normal(0, 0.1, (len(own), layout.pulled))
            rows[:, [0, 1, layout.delta_score, layout.parts[1].flag]] = 100, 10, 10, 1
            model.table.write(own, rows)
            model.restore({name: x * np.float32(0.99) for name, x in weights.items()}, model.table)
            state = self._made.parent, model, SCHEMA, Retention(), f"20240101/{number}"
            versions.publish(*state, base=not number)
            self._manifests.append((self._made / "exports.json").read_bytes())
        (self.folder / versions.FOLDER).mkdir(parents=True)
        for file in self._made.glob("*-*"):
            os.link(file, self.folder / versions.FOLDER / file.name)
        self.land()

    def __str__(self) -> str:
        return f"a base of {self._values * SLOTS:,} rows, and deltas of {CHANGED:,}"

    def land(self) -> None:
        (coming := self.folder / "coming").write_bytes(self._manifests.pop(0))
        coming.replace(self.folder / versions.FOLDER / "exports.json")

    def body(self, rows: int) -> bytes:
        """Keys follow Zipf 1.15."""
        ids = self._random.zipf(1.15, (rows, SLOTS)) % self._values
        numbers = self._random.normal(size=(rows, DENSE)).round(3)
        cells = (x + y for x, y in zip(ids.tolist(), numbers.tolist(), strict=True))
        names = [*SCHEMA.slots, *SCHEMA.dense]
        return json.dumps({"rows": [dict(zip(names, x, strict=True)) for x in cells]}).encode()

    def require_served(self, server: Server, body: bytes) -> None:
        """The server has the last version that landed, and scores as `sampan predict` does."""
        log, out = self.folder.with_name("rows.jsonl"), self.folder.with_name("scores.txt")
        log.write_text("\n".join(map(json.dumps, json.loads(body)["rows"])))
        command("predict", self.folder, log, "--out", out, "--version", "latest")
        got = server.ask("/score", body)[1]["scores"]
        np.testing.assert_array_equal(np.float32(got), np.loadtxt(out, np.float32))
