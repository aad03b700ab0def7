"""Losses and metrics, which models keep when they are exported with their labels."""

from sampan import ops
from sampan.core.dtype import DType, float32, int32
from sampan.core.size import Dim
from sampan.core.tensor import Tensor
from sampan.formats.operators.declaration import declare, direct, unhonoured
from sampan.ops import binary_losses, class_losses, ctc, labels, losses, normalisation, one_hot

direct(losses.log_loss, "log_loss", "Predicted, Labels; epsilon -> Loss")
direct(labels.label_smooth, "label_smooth", "X, PriorDist; epsilon")
direct(losses.kl_div, "kldiv_loss", "X, Target; reduction, log_target -> Loss")
direct(class_losses.nll_loss, "nll_loss", "X, Label, Weight; ignore_index, reduction")


@declare("pd_op.one_hot one_hot_v2", "X, depth_tensor|depth:size; dtype:dtype")
def encode(ids: Tensor, classes: Dim, dtype: DType = float32) -> Tensor:
    return one_hot.one_hot(ids, classes).astype(dtype)


@declare("one_hot", "X, depth_tensor|depth:size; dtype:dtype")
def encode_column(ids: Tensor, classes: Dim, dtype: DType = float32) -> Tensor:
    return encode(ids.squeeze(-1), classes, dtype)


@declare("bce_loss", "X, Label")
def binary_cross_entropy(x: Tensor, label: Tensor) -> Tensor:
    return binary_losses.binary_cross_entropy(x, label, reduction="none")


@declare("sigmoid_cross_entropy_with_logits", "X, Label, pos_weight; normalize, ignore_index")
def logit_loss(
    logit: Tensor, label: Tensor, weight: Tensor | None, averages: bool = False, ignored: int = -100
) -> Tensor:
    loss = binary_losses.binary_cross_entropy_with_logits(logit, label, None, "none", weight)
    counts = label != ignored
    loss = ops.where(counts, loss, 0)
    return loss / counts.astype(loss.dtype).sum().clip(min=1e-5) if averages else loss


@declare("huber_loss", "X, Y; delta -> Out, Residual")
def huber_loss(x: Tensor, label: Tensor, delta: float) -> tuple[Tensor, Tensor]:
    error = label - x
    far = delta * (error.abs() - delta / 2)
    return ops.where(error.abs() <= delta, error.square() / 2, far), error


def _entropy(logs: Tensor, label: Tensor, is_soft: bool, ignored: int, axis: int) -> Tensor:
    if is_soft:
        return -(label * logs).sum(axis, keepdim=True)
    label = label if label.ndim == logs.ndim else label.unsqueeze(axis)
    counts = label != ignored
    return ops.where(counts, -ops.take_along_axis(logs, ops.where(counts, label, 0), axis), 0)


@declare("cross_entropy cross_entropy2", "X, Label; soft_label, ignore_index -> Y")
def cross_entropy(x: Tensor, label: Tensor, is_soft: bool = False, ignored: int = -100) -> Tensor:
    return _entropy(x.log().clip(min=-1e20), label, is_soft, ignored, -1)


@declare(
    "cross_entropy_with_softmax softmax_with_cross_entropy",
    "Logits, Label; soft_label, use_softmax, ignore_index, axis -> Softmax, Loss",
)
def softmax_cross_entropy(
    x: Tensor,
    label: Tensor,
    is_soft: bool = False,
    takes_logits: bool = True,
    ignored: int = -100,
    axis: int = -1,
) -> tuple[Tensor, Tensor]:
    logs = normalisation.log_softmax(x, axis) if takes_logits else x.log().clip(min=-1e20)
    return logs.exp() if takes_logits else x, _entropy(logs, label, is_soft, ignored, axis)


@declare("warpctc", "Logits, Label, LogitsLength, LabelLength; blank, norm_by_times -> Loss")
def ctc_loss(
    logits: Tensor,
    label: Tensor,
    steps: Tensor | None,
    lengths: Tensor | None,
    blank: int = 0,
    is_per_step: bool = False,
) -> Tensor:
    if steps is None or lengths is None:
        raise unhonoured("ragged inputs")
    return ctc.ctc_loss(logits, label, steps, lengths, blank, "none", is_per_step).unsqueeze(1)


@declare("accuracy", "Out, Indices, Label -> Accuracy, Correct, Total")
def accuracy(scores: Tensor, guesses: Tensor, label: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    correct = (guesses == label.reshape([-1, 1])).any(1).sum().astype(int32)
    total = ops.full([], guesses.shape[0], int32)
    return correct.astype(float32) / total.clip(min=1).astype(float32), correct, total
