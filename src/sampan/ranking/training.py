"""The training loop: epochs of passes, each pass a run of one captured step."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sampan import jit, ops
from sampan.core.dtype import HostArray
from sampan.core.tensor import Tensor, shared_tensor
from sampan.ops.checks import require_finite
from sampan.ops.sparse import pull, push
from sampan.ops.sparse_row import AdaGrad, UpdateRule
from sampan.optimizer import Adam
from sampan.ranking.metrics import Metrics
from sampan.ranking.model import ClickModel, OnRows
from sampan.ranking.passes import Pass
from sampan.ranking.settings import Settings
from sampan.static import InputSpec

EPOCHS_WITH_VALID = 30
EPOCHS_WITHOUT_VALID = 2

Watch = Callable[[int, int | None], AbstractContextManager[OnRows | None]]
"""Given an epoch's number and, once known, its rows: a context whose value is told of progress."""


@dataclass(frozen=True)
class Epoch:
    number: int
    rows: int
    train_logloss: float
    valid: Metrics | None
    is_best: bool


class Trainer:
    def __init__(self, model: ClickModel) -> None:
        self.model, settings = model, model.settings
        self.rule = update_rule(settings, model.slots)
        self._optimizer = Adam(settings.learning_rate, parameters=model.network.parameters())
        self._shuffler = np.random.default_rng([settings.seed, 1])
        self._batch_size: int | None = None
        others = [InputSpec([None], dtype) for dtype in ("float32", "uint64", "int32")]
        self.step = jit.to_static(self._step, [*model.input_spec, *others], full_graph=True)

    def fit(
        self,
        log: Iterable[Pass],
        valid: Iterable[Pass] | None = None,
        watch: Watch = lambda number, rows: nullcontext(),
    ) -> Iterator[Epoch]:
        """Train, yielding each epoch. With `valid`, end on the model of least log loss there."""
        model, settings = self.model, self.model.settings
        epochs = settings.epochs or (EPOCHS_WITHOUT_VALID if valid is None else EPOCHS_WITH_VALID)
        best, best_loss, best_number, rows = None, math.inf, 0, 0
        for number in range(1, epochs + 1):
            with watch(number, rows or None) as on_rows:
                sums = [(len(records), self.train_pass(records, on_rows)) for records in log]
                metrics = None if valid is None else model.evaluate(valid)
            rows = sum(count for count, _ in sums)
            if metrics is None:
                best_number = number
            elif metrics.logloss < best_loss:
                best, best_loss, best_number = None, metrics.logloss, number
                if number < epochs:
                    best = model.weights(), copy.deepcopy(model.table)
            logloss = sum(count * loss for count, loss in sums) / rows
            yield Epoch(number, rows, logloss, metrics, is_best=number == best_number)
            # With nothing to check it against, a second epoch of a long log is not worth the risk.
            once = valid is None and settings.epochs is None and len(sums) > 1
            if once or number - best_number >= settings.patience:
                break
        if best:
            model.restore(*best)

    def train_pass(self, records: Pass, on_rows: OnRows | None = None) -> float:
        """Train on each record once, in a shuffled order. Returns the mean log loss."""
        if self._batch_size is None:
            self._batch_size = self.model.settings.batch_size or default_batch_size(len(records))
            self.model.network.start_from(records)
        table = shared_tensor(self.model.table.read(records.keys))
        arrays: list[HostArray] = [records.rows, records.dense, records.labels, records.keys]
        held = [shared_tensor(array) for array in arrays]
        order = self._shuffler.permutation(len(records)).astype(np.int32)
        self.model.network.train()
        loss = 0.0
        for start, end in pairwise(batch_bounds(len(records), self._batch_size)):
            loss += (end - start) * self.step(table, *held, shared_tensor(order[start:end])).item()
            if on_rows:
                on_rows(end - start)
        self.model.table.write(records.keys, table.array.read())
        return loss / len(records)

    def _step(
        self,
        table: Tensor,
        rows: Tensor,
        dense: Tensor,
        labels: Tensor,
        keys: Tensor,
        batch: Tensor,
    ) -> Tensor:
        """The pass's tensors are arguments, so that one plan serves passes of every size."""
        pulled, label = pull(table, ops.gather(rows, batch)), ops.gather(labels, batch)
        sparse = {"embed_w": pulled.embed_w, "embedx": pulled.embedx}
        outputs = self.model.network({**sparse, "dense": ops.gather(dense, batch), "label": label})
        require_finite(outputs["loss"], "the training loss").backward()
        self._optimizer.step()
        self._optimizer.clear_grad()
        push(table, keys, pulled, label, self.rule, self.model.settings.seed)
        logloss: Tensor = outputs["logloss"]
        return logloss.detach()


def update_rule(settings: Settings, slots: int) -> UpdateRule:
    rate = settings.sparse_learning_rate
    return UpdateRule(
        # Every slot's scalar weight gets the same gradient, so their steps add up in the logit.
        embed_w=AdaGrad(rate * 5 / max(5, slots), initial_g2sum=0.3),
        embedx=AdaGrad(rate, initial_g2sum=0.01),
        embedx_threshold=settings.embed_threshold,
        initial_range=0.01,
    )


def default_batch_size(rows: int) -> int:
    """A key moves once a step however often it occurs, so a small log needs small batches."""
    return min(1024, max(32, 1 << math.isqrt(rows - 1).bit_length()))


def batch_bounds(rows: int, batch_size: int) -> list[int]:
    """Even batches of at most `batch_size`: a last one of a few rows is a full step on noise."""
    count = -(-rows // batch_size)
    return [rows * batch // count for batch in range(count + 1)]
