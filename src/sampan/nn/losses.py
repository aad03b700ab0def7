"""Losses as layers. Each keeps the options of the function that it is named after."""

from collections.abc import Callable
from typing import Any

from sampan.core.tensor import Name, Tensor
from sampan.nn import functional as F
from sampan.nn.layer import Layer
from sampan.ops.losses import Distance, check_reduction

__all__ = [
    "BCELoss",
    "BCEWithLogitsLoss",
    "CTCLoss",
    "CosineEmbeddingLoss",
    "CrossEntropyLoss",
    "GaussianNLLLoss",
    "HingeEmbeddingLoss",
    "HuberLoss",
    "KLDivLoss",
    "L1Loss",
    "MSELoss",
    "MarginRankingLoss",
    "MultiLabelSoftMarginLoss",
    "MultiMarginLoss",
    "NLLLoss",
    "PoissonNLLLoss",
    "SmoothL1Loss",
    "SoftMarginLoss",
    "TripletMarginLoss",
    "TripletMarginWithDistanceLoss",
]


class _Loss(Layer):
    _other_reductions: tuple[str, ...] = ()

    def __init__(self, function: Callable[..., Tensor], arguments: dict[str, Any]) -> None:
        """`arguments` are the `locals()` of a subclass's `__init__`. They become attributes."""
        super().__init__()
        check_reduction(arguments["reduction"], *self._other_reductions)
        self._function = function
        self._options = [name for name in arguments if name not in ("self", "__class__", "name")]
        for name in self._options:
            setattr(self, name, arguments[name])

    def forward(self, *inputs: Tensor, **named: Tensor) -> Tensor:
        options = {name: getattr(self, name) for name in self._options}
        return self._function(*inputs, **named, **options)


class BCELoss(_Loss):
    def __init__(
        self, weight: Tensor | None = None, reduction: str = "mean", name: Name = None
    ) -> None:
        super().__init__(F.binary_cross_entropy, locals())


class BCEWithLogitsLoss(_Loss):
    def __init__(
        self,
        weight: Tensor | None = None,
        reduction: str = "mean",
        pos_weight: Tensor | None = None,
        name: Name = None,
    ) -> None:
        super().__init__(F.binary_cross_entropy_with_logits, locals())


class CrossEntropyLoss(_Loss):
    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        soft_label: bool = False,
        axis: int = -1,
        use_softmax: bool = True,
        label_smoothing: float = 0.0,
        name: Name = None,
    ) -> None:
        super().__init__(F.cross_entropy, locals())


class NLLLoss(_Loss):
    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        name: Name = None,
    ) -> None:
        super().__init__(F.nll_loss, locals())


class CTCLoss(_Loss):
    def __init__(
        self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False
    ) -> None:
        super().__init__(F.ctc_loss, locals())

    def forward(  # type: ignore[override]
        self,
        log_probs: Tensor,
        labels: Tensor,
        input_lengths: Tensor,
        label_lengths: Tensor,
        norm_by_times: bool = False,
    ) -> Tensor:
        inputs = log_probs, labels, input_lengths, label_lengths
        return F.ctc_loss(*inputs, self.blank, self.reduction, norm_by_times, self.zero_infinity)


class KLDivLoss(_Loss):
    _other_reductions = ("batchmean",)

    def __init__(self, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(F.kl_div, locals())


class MSELoss(_Loss):
    def __init__(self, reduction: str = "mean") -> None:
        super().__init__(F.mse_loss, locals())


class L1Loss(_Loss):
    def __init__(self, reduction: str = "mean", name: Name = None) -> None:
        super().__init__(F.l1_loss, locals())


class SmoothL1Loss(_Loss):
    def __init__(
        self, reduction: str = "mean", delta: float = 1.0, is_huber: bool = True, name: Name = None
    ) -> None:
        super().__init__(F.smooth_l1_loss, locals())


HuberLoss = SmoothL1Loss


class PoissonNLLLoss(_Loss):
    def __init__(
        self,
        log_input: bool = True,
        full: bool = False,
        epsilon: float = 1e-8,
        reduction: str = "mean",
        name: Name = None,
    ) -> None:
        super().__init__(F.poisson_nll_loss, locals())


class GaussianNLLLoss(_Loss):
    def __init__(
        self, full: bool = False, epsilon: float = 1e-6, reduction: str = "mean", name: Name = None
    ) -> None:
        super().__init__(F.gaussian_nll_loss, locals())


class MarginRankingLoss(_Loss):
    def __init__(self, margin: float = 0.0, reduction: str = "mean", name: Name = None) -> None:
        super().__init__(F.margin_ranking_loss, locals())


class HingeEmbeddingLoss(_Loss):
    def __init__(self, margin: float = 1.0, reduction: str = "mean", name: Name = None) -> None:
        super().__init__(F.hinge_embedding_loss, locals())


class CosineEmbeddingLoss(_Loss):
    def __init__(self, margin: float = 0.0, reduction: str = "mean", name: Name = None) -> None:
        super().__init__(F.cosine_embedding_loss, locals())


class SoftMarginLoss(_Loss):
    def __init__(self, reduction: str = "mean", name: Name = None) -> None:
        super().__init__(F.soft_margin_loss, locals())


class MultiLabelSoftMarginLoss(_Loss):
    def __init__(
        self, weight: Tensor | None = None, reduction: str = "mean", name: Name = None
    ) -> None:
        super().__init__(F.multi_label_soft_margin_loss, locals())


class MultiMarginLoss(_Loss):
    def __init__(
        self,
        p: int = 1,
        margin: float = 1.0,
        weight: Tensor | None = None,
        reduction: str = "mean",
        name: Name = None,
    ) -> None:
        super().__init__(F.multi_margin_loss, locals())


class TripletMarginLoss(_Loss):
    def __init__(
        self,
        margin: float = 1.0,
        p: float = 2.0,
        epsilon: float = 1e-6,
        swap: bool = False,
        reduction: str = "mean",
        name: Name = None,
    ) -> None:
        super().__init__(F.triplet_margin_loss, locals())


class TripletMarginWithDistanceLoss(_Loss):
    def __init__(
        self,
        distance_function: Distance | None = None,
        margin: float = 1.0,
        swap: bool = False,
        reduction: str = "mean",
        name: Name = None,
    ) -> None:
        super().__init__(F.triplet_margin_with_distance_loss, locals())
