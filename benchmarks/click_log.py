"""The click log that the training benchmarks share, and our model for it."""

import numpy as np

from sampan.ranking.fitting import Fitter
from sampan.ranking.model import Ranker
from sampan.ranking.records import Records
from sampan.ranking.settings import Architecture, Settings

SLOTS, WIDTH, DENSE = 26, 16, 13


class Log:
    """Zipf keys, and clicks that depend on one slot and one dense column."""

    def __init__(self, records: int, largest: int = 1_000_000, skew: float = 1.15) -> None:
        random = np.random.default_rng(0)
        self.vocabularies = np.geomspace(10, largest, SLOTS).round().astype(int)
        self.first_keys = np.cumsum(self.vocabularies) - self.vocabularies
        self.ids = (random.zipf(skew, (records, SLOTS)) - 1) % self.vocabularies
        self.dense = random.normal(size=(records, DENSE)).astype(np.float32)
        logit = self.dense[:, 0] + 2 * (self.ids[:, 3] % 2) - 2
        self.labels = random.binomial(1, 1 / (1 + np.exp(-logit))).astype(np.float32)
        # A model that missed the slot, and so had no working table, could not get below this.
        blind = np.mean([1 / (1 + np.exp(shift - self.dense[:, 0])) for shift in (0, 2)], axis=0)
        self.blind_loss = -np.log(np.where(self.labels, blind, 1 - blind)).mean()
        keys = self.ids + self.first_keys
        self.records = Records.from_arrays(keys, dense=self.dense, label=self.labels[:, None])

    def require_learning(self, name: str, loss: float) -> None:
        if not loss < self.blind_loss:
            raise RuntimeError(f"{name} did not learn: log loss {loss:.3f}")


def dnn_trainer(hidden: tuple[int, ...], batch: int, precision: str = "float32") -> Fitter:
    """On the current device."""
    settings = Settings(
        Architecture.DNN, hidden, WIDTH, embed_threshold=0, dropout=0, l2=0, batch_size=batch
    )
    return Fitter(Ranker(settings, SLOTS, DENSE), precision=precision)
