"""A click model: a network and its sparse table, and how they score records."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from sampan import jit
from sampan.core.dtype import HostArray
from sampan.core.mode import no_grad
from sampan.core.random import seeded
from sampan.core.tensor import Tensor, shared_tensor
from sampan.ops.checks import require_finite
from sampan.ops.sparse import pull
from sampan.ranking.metrics import Metrics, MetricSums
from sampan.ranking.networks import build_network
from sampan.ranking.passes import Floats, Pass
from sampan.ranking.settings import Architecture, Settings
from sampan.ranking.table import SparseTable
from sampan.static import InputSpec

SCORING_BATCH = 2048

OnRows = Callable[[int], None]


class ClickModel:
    def __init__(self, settings: Settings, slots: int, dense: int) -> None:
        self.settings, self.slots, self.dense = settings, slots, dense
        self.table = SparseTable(0 if settings.model == Architecture.LR else settings.embed_dim)
        with seeded(settings.seed):
            self.network = build_network(settings, slots, dense)
        self.input_spec = [
            InputSpec([None, self.table.rows.shape[1]], "float32"),
            InputSpec([None, slots], "int32"),
            InputSpec([None, dense], "float32"),
        ]
        self._score = jit.to_static(self._probabilities, self.input_spec, full_graph=True)

    def predict(self, records: Pass) -> Floats:
        """Each record's probability of a click. An unknown key reads as zeros."""
        table = shared_tensor(self.table.read(records.keys))
        probabilities = np.empty(len(records), np.float32)
        self.network.eval()
        with no_grad():
            for start in range(0, len(records), SCORING_BATCH):
                batch = slice(start, start + SCORING_BATCH)
                rows, dense = map(shared_tensor, (records.rows[batch], records.dense[batch]))
                probabilities[batch] = self._score(table, rows, dense).numpy()
        return probabilities

    def evaluate(self, log: Iterable[Pass], on_rows: OnRows | None = None) -> Metrics:
        sums = MetricSums()
        for records in log:
            sums.add(self.predict(records), records.labels)
            if on_rows:
                on_rows(len(records))
        return sums.result()

    def unseen_slots(self, records: Pass) -> list[int]:
        """The slots in which no record has a key that training met."""
        seen = self.table.has(records.keys)[records.rows].any(axis=0)
        return [int(slot) for slot in np.flatnonzero(~seen)]

    def weights(self) -> dict[str, HostArray]:
        """A copy of the network's weights."""
        return {name: weight.numpy() for name, weight in self.network.state_dict().items()}

    def restore(self, weights: Mapping[str, HostArray], table: SparseTable) -> None:
        self.network.set_state_dict(dict(weights))
        self.table = table

    def _probabilities(self, table: Tensor, rows: Tensor, dense: Tensor) -> Tensor:
        pulled = pull(table, rows)
        outputs = self.network({"embed_w": pulled.embed_w, "embedx": pulled.embedx, "dense": dense})
        return require_finite(outputs["probability"], "a probability")
