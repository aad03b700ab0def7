"""Pull and push: reading a pass table's rows, and updating them from their gradients."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sampan.core.dtype import FLOATS, HostArray, float32, int32, uint64
from sampan.core.errors import ShapeError
from sampan.core.mode import mode, no_grad
from sampan.core.registry import op
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.ops.creation import random_fraction, scalar, zeros_like
from sampan.ops.indexing import Gather, GroupOrder, Indexed
from sampan.ops.samples import Draw, Sample
from sampan.ops.sparse_row import AdaGrad, Field, UpdateRule


@op
class Push(Indexed):
    """The table after one update of each distinct row in `rows` [batch, slots].

    `order` is the `GroupOrder` of the flattened rows. The gradients, [batch, slots] and
    [batch, slots, size], are those of a mean loss. Each occurrence is one show.
    """

    rule: UpdateRule
    dtypes = FLOATS
    typed_input = 6  # The gradients'. The table is float32, since it also counts shows.
    updates = 0
    is_final = True

    def infer(self, table: Spec, *others: Spec) -> Spec:
        rows = others[2]
        if len(table.shape) != 2 or len(rows.shape) != 2 or table.shape[1] < Field.EMBEDX:
            raise ShapeError(
                f"takes a table of whole rows and [batch, slots], not {table}, {rows}."
            )
        (batch, slots), dtype = rows.shape, others[5].dtype
        expected = (
            Spec(table.shape[:1], uint64),
            Spec((), uint64),
            Spec(rows.shape, int32),
            Spec((batch * slots,), int32),
            Spec((batch,), float32),
            Spec(rows.shape, dtype),
            Spec((batch, slots, table.shape[1] - int(Field.EMBEDX)), dtype),
        )
        if others != expected or table.dtype is not float32:
            raise ShapeError(f"needs a float32 table and {list(expected)}, not {[table, *others]}.")
        return table

    def reference(self, table: HostArray, *others: HostArray) -> HostArray:
        keys, seed, rows, _, clicks, embed_w_grad, embedx_grad = others
        self.require_inside(rows, len(table))
        rule, (batch, slots), size = self.rule, rows.shape, embedx_grad.shape[2]
        touched, groups = np.unique(rows.ravel(), return_inverse=True)

        def per_row(values: HostArray) -> HostArray:
            sums = np.zeros((len(touched), values.shape[1]), table.dtype)
            np.add.at(sums, groups, values)
            return sums

        def score(show: HostArray, click: HostArray) -> HostArray:
            return rule.nonclk_coeff * (show - click) + rule.click_coeff * click

        show = per_row(np.ones((rows.size, 1)))[:, 0]
        click = per_row(np.repeat(clicks, slots)[:, None])[:, 0]
        scale = (batch / (show if rule.show_scale else np.ones_like(show)))[:, None]
        row = table[touched]
        row[:, Field.SHOW] += show
        row[:, Field.CLICK] += click
        row[:, Field.DELTA_SCORE] += score(show, click)
        row[:, Field.UNSEEN_DAYS] = 0
        row[groups, Field.SLOT] = np.tile(np.arange(slots), batch)
        weight, vector = row[:, Field.EMBED_W, None], row[:, Field.EMBEDX :]
        grad = scale * per_row(embed_w_grad.reshape(-1, 1))
        _adagrad(rule.embed_w, weight, row[:, Field.EMBED_W_G2SUM], grad)

        present = row[:, Field.HAS_EMBEDX] != 0
        grad = np.where(present[:, None], scale * per_row(embedx_grad.reshape(rows.size, size)), 0)
        _adagrad(rule.embedx, vector, row[:, Field.EMBEDX_G2SUM], grad)
        vector[~present] = table[touched[~present], Field.EMBEDX :]
        new = ~present & (score(row[:, Field.SHOW], row[:, Field.CLICK]) >= rule.embedx_threshold)
        fractions = random_fraction(seed, keys[touched[new], None], np.arange(size))
        vector[new] = (2 * fractions - 1) * rule.initial_range
        row[new, Field.HAS_EMBEDX] = 1

        result = table.copy()
        result[touched] = row
        return result

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        other = UpdateRule(AdaGrad(0.5, 1, (-1, 1)), AdaGrad(0.1), 1.05, 0.5, show_scale=False)
        for rule, size in [(UpdateRule(embedx_threshold=2), 17), (other, 4), (other, 0)]:
            table = draw(40, Field.EMBEDX + size, low=0, high=1).astype(np.float32)
            table[:, Field.HAS_EMBEDX] = draw.mask(40)
            keys = draw.indices(1 << 62, 41).astype(np.uint64) * np.uint64(4)
            rows = draw.indices(40, 30, 3).astype(np.int32)
            order = GroupOrder().reference(rows.ravel())[0].astype(np.int32)
            clicks = draw.mask(30).astype(np.float32)
            grads = draw(30, 3) / 30, draw(30, 3, size) / 30
            yield cls(rule), table, keys[1:], np.asarray(keys[0]), rows, order, clicks, *grads


def _adagrad(settings: AdaGrad, weights: HostArray, g2sum: HostArray, grad: HostArray) -> None:
    rate = settings.learning_rate * np.sqrt(
        settings.initial_g2sum / (settings.initial_g2sum + g2sum)
    )
    weights[:] = np.clip(weights - rate[:, None] * grad, *settings.weight_bounds)
    g2sum += (grad * grad).sum(axis=1) / max(1, grad.shape[1])


class Pulled(NamedTuple):
    """What a batch reads from the table. The weights are leaves, and their `grad` is row-sparse."""

    rows: Tensor
    embed_w: Tensor
    embedx: Tensor


def pull(table: Tensor, rows: Tensor) -> Pulled:
    """The scalar weights [batch, slots] and the vectors [batch, slots, size] of `rows`."""
    with no_grad():
        embed_w = Gather()(table[:, int(Field.EMBED_W)], rows)
        embedx = Gather()(table[:, int(Field.EMBEDX) :], rows)
    embed_w.stop_gradient = embedx.stop_gradient = not mode.records_gradients
    return Pulled(rows, embed_w, embedx)


def push(
    table: Tensor, keys: Tensor, pulled: Pulled, clicks: Tensor, rule: UpdateRule, seed: int
) -> None:
    """Update, in place, the rows that were pulled. A new vector depends on its key and `seed`."""
    rows = pulled.rows
    with no_grad():
        grads = (zeros_like(x) if x.grad is None else x.grad for x in pulled[1:])
        stream, order = scalar(seed % (1 << 64), uint64), GroupOrder()(rows.flatten())[0]
        table.set_value(Push(rule)(table, keys, stream, rows, order, clicks, *grads))
