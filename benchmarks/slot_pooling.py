"""A user's own layer over `pull_box_sparse` and `fused_seqpool_cvm`, against the built-in `dnn`."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import sampan
from benchmarks import THREADS
from benchmarks.click_log import DENSE, WIDTH
from benchmarks.paired import print_table, speedup, take_turns
from sampan import nn, ranking
from sampan.ranking.index import KeyIndex
from sampan.ranking.inputs import Inputs
from sampan.ranking.model import Ranker
from sampan.ranking.records import Batches, Column, Records, offsets_of
from sampan.ranking.settings import Architecture, Settings
from sampan.runtime import threads

HIDDEN, BATCHES, ROUNDS = (256, 128), 4, 7
SETTINGS = Settings(Architecture.DNN, HIDDEN, WIDTH, embed_threshold=0, dropout=0, l2=0)
# Slots, the batch, and how often a slot has 0, 1, 2, ... keys.
LOGS = {
    "26 slots of one key, batch 1,024": (26, 1024, [0, 1]),
    "26 slots of one key, batch 8,192": (26, 8192, [0, 1]),
    "26 slots of 0 to 5 keys, batch 1,024": (26, 1024, [0.2, 0.65, 0.03, 0.02, 0.02, 0.08]),
    "300 slots of one key, batch 1,024": (300, 1024, [0, 1]),
}


class Network(nn.Layer):
    """It is `dnn`, unless it `counts`: then the MLP also reads the counters and embed_w."""

    def __init__(self, slots: int, counts: bool) -> None:
        super().__init__()
        first, second = HIDDEN
        self.counts = counts
        self.mlp = nn.Sequential(
            *(nn.Linear(slots * (WIDTH + 3 * counts) + DENSE, first), nn.ReLU(safe=True)),
            *(nn.Linear(first, second), nn.ReLU(safe=True)),
            nn.Linear(second, 1),
        )

    def forward(self, inputs: Inputs) -> dict[str, sampan.Tensor]:
        label, rows = inputs["label"], ranking.pull_box_sparse(inputs.table_slots, 3 + WIDTH)
        # As a third counter that never grows, embed_w is left out.
        counters = [sampan.ones_like(label), label, *[sampan.zeros_like(label)] * (not self.counts)]
        pooled = ranking.fused_seqpool_cvm(
            rows, "sum", sampan.concat(counters, 1), use_cvm=self.counts, cvm_offset=len(counters)
        )
        logit = self.mlp(sampan.concat([*pooled, inputs["dense"]], axis=1))
        return {"loss": nn.functional.binary_cross_entropy_with_logits(logit, label)}


def batches_of(slots: int, batch: int, odds: list[float]) -> Batches:
    random, count, index = np.random.default_rng(0), BATCHES * batch, KeyIndex()
    lengths = random.choice(len(odds), count * slots, p=odds)
    owners = np.repeat(np.arange(count * slots) % slots, lengths)
    rows = index.add((random.zipf(1.2, len(owners)) % 100_000 * slots + owners).astype(np.uint64))
    columns = {
        "dense": Column(random.standard_normal((count, DENSE), np.float32)),
        "label": Column(random.binomial(1, 0.2, (count, 1)).astype(np.float32)),
    }
    keyed = Column(rows, None if (lengths == 1).all() else offsets_of(lengths))
    records = Records(count, tuple(map(str, range(slots))), index.keys, keyed, columns)
    return Batches(records, np.arange(count, dtype=np.int32), range(0, count + 1, batch))


def training(network: nn.Layer, model: Ranker, batches: Batches) -> Callable[[], list[float]]:
    """Each call trains on, with a copy of the table's rows of its own, and gives the losses."""
    # The same rows come again and again. Once learnt by heart, they would give subnormal gradients.
    trainer = ranking.Trainer(network, sampan.optimizer.Adam(1e-9, parameters=network.parameters()))
    run = partial(trainer.run, batches, model.pass_table(batches.records), ["loss"], trains=True)

    def losses() -> list[float]:
        found: list[float] = []
        run(lambda _, results: found.append(results["loss"].values.item()))
        return found

    return losses


def runs(slots: int, batch: int, odds: list[float]) -> dict[str, Callable[[], list[float]]]:
    batches, model = batches_of(slots, batch, odds), Ranker(SETTINGS, slots, DENSE)
    networks = {"built in": model.network, "own": Network(slots, counts=False)}
    networks["counting"] = Network(slots, counts=True)
    theirs = model.network.terms.parameters()
    theirs[-1].set_value(np.random.default_rng(0).normal(0, 0.1, theirs[-1].shape).astype("f4"))
    for own, built_in in zip(networks["own"].parameters(), theirs, strict=False):
        own.set_value(built_in)
    found = {name: training(network, model, batches) for name, network in networks.items()}
    for _ in range(2):  # The second time, the keys' vectors have learnt.
        np.testing.assert_allclose(found["own"](), found["built in"](), rtol=1e-4)
    return found


def measure() -> Iterator[list[str]]:
    for title, (slots, batch, odds) in LOGS.items():
        seconds = take_turns(runs(slots, batch, odds), ROUNDS)
        baseline = seconds.pop("built in")
        rate = f"{BATCHES * batch / np.median(baseline):,.0f}"
        yield [title, rate, *(speedup(own, baseline) for own in seconds.values())]


def main() -> None:
    print(f"\n## A user's layer over pulled rows: its speed over `dnn` {HIDDEN[0]},{HIDDEN[1]}")
    header = ["Log", "`dnn`, rows a second", "The same network", "With counters: 19/16 as wide"]
    with threads.limit(THREADS):
        print_table(header, measure())
