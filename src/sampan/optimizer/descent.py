"""Gradient descent: plain, with momentum, or scaled by the size of past gradients."""

from sampan.core.tensor import Name, Tensor
from sampan.ops.elementwise import cast
from sampan.optimizer.clocks import Options
from sampan.optimizer.optimizer import Clip, Decay, Optimizer, Parameters, Rate
from sampan.optimizer.state import State, StateLayout


def average(mean: Tensor, value: Tensor, kept: float) -> Tensor:
    """The next term of an exponential moving average."""
    return kept * mean + (1 - kept) * value


def average_square(mean: Tensor, value: Tensor, kept: float) -> Tensor:
    return kept * mean + (1 - kept) * value * value


class SGD(Optimizer):
    """w -= rate * g"""

    _spares_idle_rows = True

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        name: Name = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, multi_precision)

    def _updated(
        self, weight: Tensor, grad: Tensor, rate: Tensor, state: State, options: Options
    ) -> Tensor:
        return weight - cast(rate, grad.dtype) * grad


class Momentum(Optimizer):
    """v = momentum * v + g, and w -= rate * v; or with Nesterov, rate * (g + momentum * v)."""

    _layout = StateLayout(("velocity",))

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        momentum: float = 0.9,
        parameters: Parameters = None,
        use_nesterov: bool = False,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
        use_multi_tensor: bool = False,
        name: Name = None,
    ) -> None:
        common = learning_rate, parameters, weight_decay, grad_clip, name, multi_precision
        super().__init__(
            *common, momentum=momentum, use_nesterov=use_nesterov, rescale_grad=rescale_grad
        )

    def _regularized(self, grad: Tensor, weight: Tensor, options: Options) -> Tensor:
        return super()._regularized(grad * options["rescale_grad"], weight, options)

    def _updated(
        self, weight: Tensor, grad: Tensor, rate: Tensor, state: State, options: Options
    ) -> Tensor:
        momentum: float = options["momentum"]
        velocity = state["velocity"] = momentum * state["velocity"] + grad
        direction = grad + momentum * velocity if options["use_nesterov"] else velocity
        return weight - cast(rate, grad.dtype) * direction


class Adagrad(Optimizer):
    """w -= rate * g / (sqrt(the sum of g^2 so far) + epsilon)"""

    _layout = StateLayout(
        ("moment",), starts={"moment": lambda options: options["initial_accumulator_value"]}
    )
    _spares_idle_rows = True

    def __init__(
        self,
        learning_rate: Rate,
        epsilon: float = 1e-6,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: Name = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        common = learning_rate, parameters, weight_decay, grad_clip, name, False
        super().__init__(
            *common, epsilon=epsilon, initial_accumulator_value=initial_accumulator_value
        )

    def _updated(
        self, weight: Tensor, grad: Tensor, rate: Tensor, state: State, options: Options
    ) -> Tensor:
        squares = state["moment"] = state["moment"] + grad * grad
        epsilon: float = options["epsilon"]
        return weight - cast(rate, grad.dtype) * grad / (squares.sqrt() + epsilon)


class RMSProp(Optimizer):
    """v = momentum * v + rate * g / sqrt(s + epsilon), and w -= v.

    s is the moving average of g^2, or if `centered` the moving variance of g.
    """

    _layout = StateLayout(("momentum", "mean_square", "mean_grad"))

    def __init__(
        self,
        learning_rate: Rate,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: Name = None,
    ) -> None:
        common = learning_rate, parameters, weight_decay, grad_clip, name, False
        super().__init__(*common, rho=rho, epsilon=epsilon, momentum=momentum, centered=centered)

    def _updated(
        self, weight: Tensor, grad: Tensor, rate: Tensor, state: State, options: Options
    ) -> Tensor:
        spread = state["mean_square"] = average_square(state["mean_square"], grad, options["rho"])
        if options["centered"]:
            mean = state["mean_grad"] = average(state["mean_grad"], grad, options["rho"])
            spread = spread - mean * mean
        change = cast(rate, grad.dtype) * grad / (spread + options["epsilon"]).sqrt()
        state["momentum"] = options["momentum"] * state["momentum"] + change
        return weight - state["momentum"]


class Adadelta(Optimizer):
    """d = g * sqrt((mean past d^2 + epsilon) / (mean g^2 + epsilon)), and w -= rate * d."""

    _layout = StateLayout(("_avg_squared_grad", "_avg_squared_update"))

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: Name = None,
    ) -> None:
        common = learning_rate, parameters, weight_decay, grad_clip, name, False
        super().__init__(*common, epsilon=epsilon, rho=rho)

    def _updated(
        self, weight: Tensor, grad: Tensor, rate: Tensor, state: State, options: Options
    ) -> Tensor:
        rho, epsilon, changes = options["rho"], options["epsilon"], state["_avg_squared_update"]
        grads = state["_avg_squared_grad"] = average_square(state["_avg_squared_grad"], grad, rho)
        change: Tensor = grad * ((changes + epsilon) / (grads + epsilon)).sqrt()
        state["_avg_squared_update"] = average_square(changes, change, rho)
        return weight - cast(rate, grad.dtype) * change
