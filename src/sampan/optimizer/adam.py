"""Adam and its relatives, which keep moving averages of the gradient and of its size."""

from collections.abc import Callable

from sampan.core.errors import DataError, UnsupportedError, caller_location
from sampan.core.tensor import Name, Tensor
from sampan.ops.bounds import maximum
from sampan.ops.elementwise import cast, where
from sampan.optimizer.clocks import Options, powers
from sampan.optimizer.descent import average, average_square
from sampan.optimizer.optimizer import Clip, Decay, Optimizer, Parameters, Rate
from sampan.optimizer.state import STEP, State, StateLayout

BETAS = ("beta1", "beta2")


def moments(grad: Tensor, state: State, options: Options) -> tuple[Tensor, Tensor]:
    state["moment1"] = average(state["moment1"], grad, options["beta1"])
    state["moment2"] = average_square(state["moment2"], grad, options["beta2"])
    return state["moment1"], state["moment2"]


def bias(beta: float, state: State) -> Tensor:
    """The factor by which an average that started at zero falls short, in float64."""
    return 1 - beta ** state[STEP]


class Adam(Optimizer):
    """w -= rate * m / (sqrt(v) + epsilon), with both moments corrected for their start at zero.

    With `amsgrad`, v is its greatest value so far. With `lazy_mode`, the rows of a sparse embedding
    that a step did not read keep their weights and moments.
    """

    _layout = StateLayout(("moment1", "moment2"), powers(*BETAS))

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
        name: Name = None,
    ) -> None:
        common = learning_rate, parameters, weight_decay, grad_clip, name, multi_precision
        super().__init__(*common, beta1=beta1, beta2=beta2, epsilon=epsilon, lazy_mode=lazy_mode)
        if amsgrad:
            self._layout = StateLayout(("moment1", "moment2", "moment2_max"), powers(*BETAS))

    def _updated(
        self, weight: Tensor, grad: Tensor, rate: Tensor, state: State, options: Options
    ) -> Tensor:
        # The corrections go into two scalars, to keep them out of the work for each element.
        root = bias(options["beta2"], state).sqrt()
        rate = cast(rate * root / bias(options["beta1"], state), grad.dtype)
        epsilon = cast(options["epsilon"] * root, grad.dtype)
        first, second = moments(grad, state, options)
        if "moment2_max" in state:
            second = state["moment2_max"] = maximum(state["moment2_max"], second)
        return weight - rate * first / (second.sqrt() + epsilon)


class AdamW(Adam):
    """w *= 1 - rate * weight_decay, and then Adam's step.

    `apply_decay_param_fun(name)` says which parameters decay, and `lr_ratio(parameter)` multiplies
    a parameter's rate.
    """

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: float = 0.01,
        use_lowprecision_moment: bool = False,
        lr_ratio: Callable[[Tensor], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: Clip = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: Name = None,
    ) -> None:
        if use_lowprecision_moment:
            raise UnsupportedError(
                f"{caller_location()}: moments are never 16-bit. Leave use_lowprecision_moment out."
            )
        if not hasattr(weight_decay, "__float__"):
            raise DataError(
                f"{caller_location()}: AdamW's weight_decay is a number, not {weight_decay!r}."
            )
        shared = learning_rate, beta1, beta2, epsilon, parameters, float(weight_decay), grad_clip
        super().__init__(*shared, lazy_mode, multi_precision, amsgrad=amsgrad)
        self._lr_ratio, self._decays = lr_ratio, apply_decay_param_fun

    def _own_options(self, parameter: Tensor, group: Options) -> Options:
        options = super()._own_options(parameter, group)
        options["regularizer"] = getattr(parameter, "regularizer", None)
        if self._lr_ratio:
            options["learning_rate"] *= self._lr_ratio(parameter)
        if self._decays and not self._decays(parameter.name):
            options["weight_decay"] = 0.0
        return options

    def _updated(
        self, weight: Tensor, grad: Tensor, rate: Tensor, state: State, options: Options
    ) -> Tensor:
        if decay := options["weight_decay"]:
            weight = weight * cast(1 - rate * decay, weight.dtype)
        return super()._updated(weight, grad, rate, state, options)


class Adamax(Optimizer):
    """u = max(beta2 * u + epsilon, |g|), and w -= rate * m / u, with m corrected as in Adam."""

    _layout = StateLayout(("moment", "inf_norm"), powers("beta1"))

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
        mean = state["moment"] = average(state["moment"], grad, options["beta1"])
        faded = options["beta2"] * state["inf_norm"] + options["epsilon"]
        largest = state["inf_norm"] = maximum(faded, abs(grad))
        return weight - cast(rate / bias(options["beta1"], state), grad.dtype) * mean / largest


class Lamb(Optimizer):
    """d = Adam's direction + decay * w, and w -= rate * d * |w| / |d|.

    A parameter that does not decay is not scaled by that ratio of norms, unless `always_adapt`.
    """

    _layout = StateLayout(("moment1", "moment2"), powers(*BETAS))

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        parameters: Parameters = None,
        grad_clip: Clip = None,
        exclude_from_weight_decay_fn: Callable[[Tensor], bool] | None = None,
        multi_precision: bool = False,
        always_adapt: bool = False,
        name: Name = None,
    ) -> None:
        super().__init__(
            *(learning_rate, parameters, None, grad_clip, name, multi_precision),
            beta1=beta1,
            beta2=beta2,
            epsilon=epsilon,
            lamb_weight_decay=lamb_weight_decay,
            exclude_from_weight_decay_fn=exclude_from_weight_decay_fn,
            always_adapt=always_adapt,
        )

    def _own_options(self, parameter: Tensor, group: Options) -> Options:
        options = super()._own_options(parameter, group)
        if (excludes := group["exclude_from_weight_decay_fn"]) and excludes(parameter):
            options["lamb_weight_decay"] = 0.0
        return options

    def _updated(
        self, weight: Tensor, grad: Tensor, rate: Tensor, state: State, options: Options
    ) -> Tensor:
        first, second = (
            moment / cast(bias(options[beta], state), grad.dtype)
            for moment, beta in zip(moments(grad, state, options), BETAS, strict=True)
        )
        decay, rate = options["lamb_weight_decay"], cast(rate, grad.dtype)
        direction: Tensor = first / (second.sqrt() + options["epsilon"]) + decay * weight
        if decay or options["always_adapt"]:
            size, length = ((x * x).sum().sqrt() for x in (weight, direction))
            rate = rate * where((size > 0) & (length > 0), size / length, 1.0)
        return weight - rate * direction
