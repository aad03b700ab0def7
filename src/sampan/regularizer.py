"""Weight decay: a penalty on a parameter's size, whose gradient an optimizer adds to the loss's."""

from dataclasses import dataclass

from sampan.core.public import publish
from sampan.core.tensor import Tensor

__all__ = ["L1Decay", "L2Decay", "WeightDecayRegularizer"]


@dataclass(frozen=True)
class WeightDecayRegularizer:
    coeff: float = 0.0

    @property
    def _coeff(self) -> float:  # Paddle's name, which its model suites read.
        return self.coeff

    def gradient(self, weight: Tensor) -> Tensor:
        raise NotImplementedError


class L1Decay(WeightDecayRegularizer):
    """The penalty is coeff * sum(|weight|)."""

    def gradient(self, weight: Tensor) -> Tensor:
        return self.coeff * weight.sign()


class L2Decay(WeightDecayRegularizer):
    """The penalty is coeff * sum(weight^2) / 2."""

    def gradient(self, weight: Tensor) -> Tensor:
        return self.coeff * weight


publish(globals())
