"""Optimizers for data that is small enough to go through again and again in the same batches."""

import numpy as np

from sampan.core.dtype import int64
from sampan.core.errors import DataError, caller_location
from sampan.core.tensor import Name, Tensor
from sampan.ops import maximum, minimum
from sampan.ops.elementwise import cast, where
from sampan.ops.indexing import Gather
from sampan.optimizer.clocks import Clock, Options
from sampan.optimizer.optimizer import Clip, Decay, Optimizer, Parameters, Rate
from sampan.optimizer.state import STEP, State, StateLayout


class ASGD(Optimizer):
    """w -= rate * the mean of the last `batch_num` gradients."""

    _layout = StateLayout(
        ("d", "y"),  # The sum of those gradients, and each of them.
        Clock({"m": lambda t, options: t}, lambda saved, options: saved["m"], dtype=np.int64),
        stacks={"y": "batch_num"},
    )

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        batch_num: int = 1,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        name: Name = None,
    ) -> None:
        if batch_num < 1:
            raise DataError(f"{caller_location()}: batch_num is {batch_num}, but must be above 0.")
        common = learning_rate, parameters, weight_decay, grad_clip, name, multi_precision
        super().__init__(*common, batch_num=batch_num)

    def _updated(
        self, weight: Tensor, grad: Tensor, rate: Tensor, state: State, options: Options
    ) -> Tensor:
        oldest = (cast(state[STEP], int64) - 1) % options["batch_num"]
        total = state["d"] = state["d"] - Gather()(state["y"], oldest) + grad
        state["y"] = state["y"].scatter(oldest, grad)
        return weight - cast(rate / minimum(state[STEP], options["batch_num"]), grad.dtype) * total


class Rprop(Optimizer):
    """Each element moves against its gradient's sign, by a step of its own.

    The step starts at `learning_rate`. It grows by `etas[1]` while the sign holds, and shrinks by
    `etas[0]` when it turns, within `learning_rate_range`.
    """

    _layout = StateLayout(
        ("prevs", "learning_rates"), starts={"learning_rates": lambda options: options["first"]}
    )

    def __init__(
        self,
        learning_rate: float = 0.001,
        learning_rate_range: tuple[float, float] = (1e-5, 50),
        parameters: Parameters = None,
        etas: tuple[float, float] = (0.5, 1.2),
        grad_clip: Clip = None,
        multi_precision: bool = False,
        name: Name = None,
    ) -> None:
        low, high = learning_rate_range
        if not (0 < low <= learning_rate <= high and 0 < etas[0] < 1 < etas[1]):
            raise DataError(
                f"{caller_location()}: Rprop needs a learning_rate within a positive "
                "learning_rate_range, and 0 < etas[0] < 1 < etas[1]."
            )
        common = learning_rate, parameters, None, grad_clip, name, multi_precision
        super().__init__(*common, first=learning_rate, bounds=(low, high), etas=tuple(etas))

    def _updated(
        self, weight: Tensor, grad: Tensor, rate: Tensor, state: State, options: Options
    ) -> Tensor:
        (shrink, grow), (low, high) = options["etas"], options["bounds"]
        trend, steps = grad * state["prevs"], state["learning_rates"]
        steps = where(trend > 0, steps * grow, where(trend < 0, steps * shrink, steps))
        steps = state["learning_rates"] = minimum(maximum(steps, low), high)
        kept = state["prevs"] = where(trend < 0, 0, grad)
        return weight - kept.sign() * steps
