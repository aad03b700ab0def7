"""Adam with Nesterov's look ahead, and Adam with its early variance rectified."""

from collections.abc import Mapping
from typing import Any

from sampan.core.tensor import Name, Tensor
from sampan.ops.elementwise import cast, where
from sampan.optimizer.adam import bias, moments
from sampan.optimizer.clocks import Clock, Options, exponent
from sampan.optimizer.optimizer import Clip, Decay, Optimizer, Parameters, Rate
from sampan.optimizer.state import STEP, State, StateLayout

FADING = 0.96


def _steps(saved: Mapping[str, float], options: Options) -> float:
    return exponent(options["beta2"], saved["beta2_pow"])


def _shortfall(t: Any, options: Options) -> Any:
    """Half of what the simple moving average that v resembles still lacks of its full length."""
    power = options["beta2"] ** t
    return t * power / (1 - power)


class NAdam(Optimizer):
    """Adam, where m looks a step ahead with momentum beta1 * (1 - 0.96^(t * decay) / 2)."""

    _layout = StateLayout(
        ("mu_product", "moment1", "moment2"),
        Clock(
            {
                "momentum_decay_pow": lambda t, options: FADING**t,
                "beta2_pow": lambda t, options: options["beta2"] ** t,
            },
            _steps,
            per_element=True,
        ),
        starts={"mu_product": lambda options: 1.0},
    )

    def __init__(
        self,
        learning_rate: Rate = 0.002,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        momentum_decay: float = 0.004,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: Name = None,
    ) -> None:
        common = learning_rate, parameters, weight_decay, grad_clip, name, False
        super().__init__(
            *common, beta1=beta1, beta2=beta2, epsilon=epsilon, momentum_decay=momentum_decay
        )

    def _updated(
        self, weight: Tensor, grad: Tensor, rate: Tensor, state: State, options: Options
    ) -> Tensor:
        fading = FADING ** options["momentum_decay"]
        now, ahead = (
            cast(options["beta1"] * (1 - fading**t / 2), grad.dtype)
            for t in (state[STEP], state[STEP] + 1)
        )
        first, second = moments(grad, state, options)
        product = state["mu_product"] = state["mu_product"] * now
        direction = ahead * first / (1 - product * ahead) + (1 - now) * grad / (1 - product)
        spread = (second / cast(bias(options["beta2"], state), grad.dtype)).sqrt()
        change: Tensor = cast(rate, grad.dtype) * direction / (spread + options["epsilon"])
        return weight - change


class RAdam(Optimizer):
    """Momentum alone while v rests on few gradients; then Adam, scaled by v's reliability."""

    _layout = StateLayout(
        ("moment1", "moment2"),
        Clock(
            {
                "beta1_pow": lambda t, options: options["beta1"] ** t,
                "beta2_pow": lambda t, options: options["beta2"] ** t,
                "rho": lambda t, options: _shortfall(t, options) if t else 1.0,
            },
            _steps,
            per_element=True,
        ),
    )

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: Name = None,
    ) -> None:
        common = learning_rate, parameters, weight_decay, grad_clip, name, False
        super().__init__(*common, beta1=beta1, beta2=beta2, epsilon=epsilon)

    def _updated(
        self, weight: Tensor, grad: Tensor, rate: Tensor, state: State, options: Options
    ) -> Tensor:
        full = 2 / (1 - options["beta2"]) - 1
        length = full - 2 * _shortfall(state[STEP], options)
        trust = (length - 4) * (length - 2) * full / ((full - 4) * (full - 2) * length)
        scale = cast((trust * bias(options["beta2"], state)).sqrt(), grad.dtype)
        first, second = moments(grad, state, options)
        adapted = where(length > 5, scale / (second.sqrt() + options["epsilon"]), 1.0)
        return weight - cast(rate / bias(options["beta1"], state), grad.dtype) * first * adapted
