"""Adam, with Paddle's placing of epsilon."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sampan.core.dtype import float64
from sampan.core.errors import DataError, caller_location
from sampan.core.mode import no_grad
from sampan.core.tensor import Tensor, shared_tensor, to_tensor
from sampan.ops.elementwise import cast, widen


class Moments(NamedTuple):
    first: Tensor
    second: Tensor
    powers: Tensor  # beta1 and beta2 to the number of the next step.


class Adam:
    """p -= rate * m / (sqrt(v) + epsilon), with both moments corrected for their start at zero.

    `weight_decay` adds that multiple of each parameter to its gradient.
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Iterable[Tensor] | None = None,
        weight_decay: float | None = None,
    ) -> None:
        if parameters is None:
            raise DataError(f"{caller_location()}: Adam needs parameters=layer.parameters().")
        if not (0 <= beta1 < 1 and 0 <= beta2 < 1 and epsilon >= 0):
            raise DataError(f"{caller_location()}: Adam needs betas in [0, 1) and epsilon >= 0.")
        self._parameters = list(dict.fromkeys(parameters))
        self._betas, self._epsilon, self._weight_decay = (beta1, beta2), epsilon, weight_decay
        self._rate = to_tensor(learning_rate, float64)  # State, so a new rate needs no new plan.
        self._moments: dict[Tensor, Moments] = {}

    def get_lr(self) -> float:
        return float(self._rate)

    def set_lr(self, value: float) -> None:
        self._rate.set_value(np.asarray(value, np.float64))

    def clear_grad(self) -> None:
        for parameter in self._parameters:
            parameter.clear_grad()

    @no_grad()
    def step(self) -> None:
        for parameter in self._parameters:
            if not parameter.stop_gradient and (grad := parameter.grad) is not None:
                self._update(parameter, widen(grad))

    def _update(self, parameter: Tensor, grad: Tensor) -> None:
        if parameter not in self._moments:
            zeros = np.zeros(parameter.shape, grad.dtype.host)
            state = zeros, zeros.copy(), np.array(self._betas, np.float64)
            self._moments[parameter] = Moments(*map(shared_tensor, state))
        (beta1, beta2), moments = self._betas, self._moments[parameter]
        if self._weight_decay:
            grad = grad + self._weight_decay * widen(parameter)

        root = (1 - moments.powers[1]).sqrt()
        rate = cast(self._rate * root / (1 - moments.powers[0]), grad.dtype)
        first = beta1 * moments.first + (1 - beta1) * grad
        second = beta2 * moments.second + (1 - beta2) * grad * grad
        change = rate * first / (second.sqrt() + cast(self._epsilon * root, grad.dtype))
        parameter.set_value(cast(widen(parameter) - change, parameter.dtype))
        moments.first.set_value(first)
        moments.second.set_value(second)
        moments.powers.set_value(moments.powers * to_tensor(self._betas, float64))
