"""A click model: one of our networks and its sparse table, and how they score records."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from sampan import nn
from sampan.core.device import current_device
from sampan.core.dtype import HostArray
from sampan.core.mode import changed
from sampan.core.random import seeded
from sampan.ranking.inputs import Inputs
from sampan.ranking.metrics import Histogram, Metrics, MetricSums, count
from sampan.ranking.networks import ClickNetwork, Tensors
from sampan.ranking.placement import PassTable, Readable
from sampan.ranking.records import Batches, Floats, Records
from sampan.ranking.rules import layout_of
from sampan.ranking.settings import Settings
from sampan.ranking.table import SparseTable
from sampan.ranking.training import OnBatch, Trainer
from sampan.ranking.workers.routes import known, pass_table

SCORING_BATCH = 2048

OnRows = Callable[[int], None]


class Counting(nn.Layer):
    """A network that also adds each batch to each label's metrics, on the device.

    Records with weights are left to `add`.
    """

    def __init__(self, model: "Ranker") -> None:
        super().__init__()
        self.network = model.network
        with changed("device", model.device):
            self._sums = tuple(MetricSums() for _ in range(model.labels))

    def forward(self, inputs: Inputs) -> Tensors:
        outputs: Tensors = self.network(inputs)
        if "weight" not in inputs.records.columns:
            for label, sums in enumerate(self._sums):
                count(*sums.tensors, outputs["probability"][:, label], inputs["label"][:, label])
        return outputs

    def add(self, probabilities: HostArray, labels: HostArray, weights: HostArray) -> None:
        for sums, p, y in zip(self._sums, probabilities.T, labels.T, strict=True):
            sums.add(p, y, weights[:, 0])

    def expect(self, rows: int) -> None:
        for sums in self._sums:
            sums.expect(rows)

    def histograms(self) -> list[Histogram]:
        return [sums.histogram() for sums in self._sums]

    def clear(self) -> None:
        for sums in self._sums:
            sums.clear()


class Ranker:
    """`network`, if given, stands for the built-in one. In `eval` its probabilities are final."""

    def __init__(
        self,
        settings: Settings,
        slots: int,
        dense: int,
        labels: int = 1,
        table_memory: int | None = None,
        table_folder: Path | None = None,
        network: nn.Layer | None = None,
    ) -> None:
        self.settings, self.labels, self.device = settings, labels, current_device()
        self.table = SparseTable(layout_of(settings, slots), table_memory, table_folder)
        with seeded(settings.seed):
            own = ClickNetwork(settings, slots, dense, labels) if network is None else network
        self.network: nn.Layer = own
        self.graph: bytes | None = None  # How a network that is not built in is saved.
        self._scorer = Trainer(self.network)

    def predict(self, records: Records, table: Readable | None = None) -> Floats:
        """Each record's probability of each label. An unknown key reads as zeros.

        `table` stands for the model's own.
        """
        parts = [np.empty((0, self.labels), np.float32)]
        self._score(
            self._scorer,
            records,
            ["probability"],
            lambda _, x: parts.append(x["probability"].values),
            None
            if table is None
            else PassTable(table, records.keys, self.settings.seed, self.device),
        )
        return np.concatenate(parts)

    def evaluate(self, log: Iterable[Records]) -> list[Metrics]:
        return [histogram.metrics() for histogram in self.histograms(log)]

    def histograms(self, log: Iterable[Records], *, is_thinned: bool = False) -> list[Histogram]:
        """In a log that `is_thinned` as training's were, an unclicked row stands for several."""
        counting, trainer = self._measuring
        counting.clear()
        rate = self.settings.negative_rate if is_thinned else 1
        for records in log:
            labels, given = records.columns["label"].values, records.columns.get("weight")
            if given is None and rate == 1:
                counting.expect(len(records))
                self._score(trainer, records, [], lambda *_: None)
            else:
                weights = np.where(labels[:, :1], 1, 1 / rate)
                weights *= 1 if given is None else given.values
                counting.add(self.predict(records), labels, weights)
        return counting.histograms()

    @cached_property
    def _measuring(self) -> tuple[Counting, Trainer]:
        return (counting := Counting(self)), Trainer(counting)

    def _score(
        self,
        trainer: Trainer,
        records: Records,
        names: Sequence[str],
        on_batch: OnBatch,
        table: PassTable | None = None,
    ) -> None:
        bounds = [*range(0, len(records), SCORING_BATCH), len(records)]
        batches = Batches(records, np.arange(len(records), dtype=np.int32), bounds)
        trainer.run(batches, table or self.pass_table(records), names, on_batch, trains=False)

    def pass_table(self, records: Records) -> PassTable:
        return pass_table(self.table, records.keys, self.settings.seed, self.device)

    def unseen_slots(self, records: Records) -> list[int]:
        """The slots that have keys, but none that training met."""
        rows, slots = records.rows, len(records.slots)
        owners = np.arange(len(rows)) % max(slots, 1)
        owners = owners if rows.offsets is None else owners.repeat(np.diff(rows.offsets))
        seen = np.bincount(owners, known(self.table, records.keys)[rows.values])
        return [int(slot) for slot in np.flatnonzero((seen == 0) & (np.bincount(owners) > 0))]

    def weights(self) -> dict[str, HostArray]:
        """A copy of the network's weights."""
        return {name: weight.numpy() for name, weight in self.network.state_dict().items()}

    def restore(self, weights: Mapping[str, HostArray], table: SparseTable) -> None:
        self.network.set_state_dict(dict(weights))
        self.table = table
