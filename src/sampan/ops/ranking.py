"""Ops of click-through-rate models."""

from sampan.core.autograd import Origin
from sampan.core.errors import ShapeError, caller_location
from sampan.core.mode import mode, no_grad
from sampan.core.op import Gradients, Op
from sampan.core.tensor import Tensor
from sampan.ops.elementwise import cast, where, widen
from sampan.ops.indexing import Gather
from sampan.ops.sequences import owners
from sampan.ops.slicing import concat

_NO_SHOWS = 1e-7


class _Counted(Op):
    """Stands for `continuous_value_model` in the record of gradients."""

    name = "continuous_value_model"
    retains_inputs = True

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor, cvm: Tensor) -> Gradients:
        weights = grad[:, grad.shape[1] - x.shape[1] + 2 :]
        return concat([cast(cvm, grad.dtype), weights], 1), None


def continuous_value_model(
    x: Tensor, cvm: Tensor, use_cvm: bool = True, offsets: Tensor | None = None
) -> Tensor:
    """Rows [show, click, ...] as [L(show), L(click) - L(show), ...], where L(v) = log(v + 1).

    Without `use_cvm` the two counters are dropped. Their gradient is no derivative, but the row of
    `cvm` for their instance, which a table adds to its counts. `offsets` gives instances' rows.
    """
    if x.ndim != 2 or x.shape[1] < 2 or cvm.ndim != 2 or cvm.shape[1] != 2:
        raise ShapeError(
            f"{caller_location()}: continuous_value_model takes rows that start with show and "
            f"click, and a [batch, 2] cvm, not {x.shape} and {cvm.shape}."
        )
    with no_grad():
        result = x[:, 2:].clone()
        if use_cvm:
            show, click = ((widen(x[:, i : i + 1]) + 1).log() for i in (0, 1))
            result = concat([cast(show, x.dtype), cast(click - show, x.dtype), x[:, 2:]], 1)
    if mode.records_gradients and not x.stop_gradient:
        own = cvm if offsets is None else Gather()(cvm, owners(offsets, x.shape[0]))
        result._made_by(Origin(_Counted(), (x, own.detach()), result))
    return result


def data_norm(
    x: Tensor,
    batch_size: Tensor,
    batch_sum: Tensor,
    batch_square_sum: Tensor,
    slot_dim: int = -1,
    scale_w: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """(x - sum / size) * sqrt(size / square_sum) * scale_w + bias, for each column of [B, C].

    The statistics take no gradient. With `slot_dim`, the columns are slots of that width, and a
    slot whose first value, its shows, is zero gives zeros.
    """
    if x.ndim != 2 or (slot_dim > 0 and x.shape[1] % slot_dim):
        raise ShapeError(
            f"{caller_location()}: data_norm takes [batch, columns] in whole slots, not {x.shape} "
            f"with slot_dim={slot_dim}."
        )
    size, total, squares = (widen(s.detach()) for s in (batch_size, batch_sum, batch_square_sum))
    wide = widen(x)
    result = (wide - cast(total / size, wide.dtype)) * cast((size / squares).sqrt(), wide.dtype)
    if scale_w is not None:
        result = result * scale_w
    if bias is not None:
        result = result + bias
    if slot_dim > 0:
        slots = [x.shape[0], x.shape[1] // slot_dim, slot_dim]
        is_unseen = wide.reshape(slots)[..., :1].abs() < _NO_SHOWS
        result = where(is_unseen, 0, result.reshape(slots)).reshape(x.shape)
    return cast(result, x.dtype)
