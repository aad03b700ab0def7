"""What an optimizer keeps for each parameter, and how Paddle's `.pdopt` files spell it."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sampan.core.errors import ModelError, caller_location
from sampan.core.mode import changed, no_grad
from sampan.core.tensor import Tensor, shared_tensor, to_tensor
from sampan.ops.elementwise import widen

Options = dict[str, Any]
State = dict[str, Tensor]

MASTER = "fp32_master"  # The float32 weight of which a 16-bit parameter is the rounding.
STEP = "step"  # The number of the coming step, from 1.


@dataclass(frozen=True)
class StateLayout:
    moments: tuple[str, ...] = ()  # Each has the parameter's shape.
    # Paddle saves these options' powers, in float32. Counting steps instead loses nothing.
    betas: tuple[str, ...] = ()

    def start(self, parameter: Tensor, options: Options, multi_precision: bool) -> State:
        dtype, state = parameter.dtype.wide, {}
        for name in self.moments:
            values = np.zeros(parameter.shape, dtype.host)  # Takes memory only where it is used.
            if initial := options.get("initial_accumulator_value"):
                values.fill(initial)
            state[name] = shared_tensor(values)
        if self.betas:
            state[STEP] = shared_tensor(np.ones((), np.float64))
        if multi_precision and dtype is not parameter.dtype:
            with changed("capture", None), no_grad():
                state[MASTER] = widen(parameter)
        return state

    def export(
        self, states: Mapping[Tensor, State], options: Mapping[Tensor, Options]
    ) -> dict[str, Any]:
        saved: dict[str, Any] = {}
        for parameter, state in states.items():
            owner = parameter.name
            if MASTER in state:
                saved.setdefault("master_weights", {})[owner] = state[MASTER].clone()
                owner += f"_{MASTER}_0"
            for name in self.moments:
                saved[f"{owner}_{name}_0"] = state[name].clone()
            for beta in self.betas:
                power = options[parameter][beta] ** state[STEP].item()
                saved[f"{owner}_{beta}_pow_acc_0"] = to_tensor([power], parameter.dtype.wide)
        return saved

    def parse(
        self, saved: Mapping[str, Any], options: Mapping[Tensor, Options]
    ) -> dict[Tensor, State]:
        """Each parameter's state, which is empty if it had taken no step."""
        # Paddle's last number counts the optimizers that the saving process made for a parameter.
        unused = {
            re.sub(rf"_{MASTER}_\d+|_\d+$", "", key): value
            for key, value in saved.items()
            if key != "master_weights"
        }
        names = [*self.moments, *(f"{beta}_pow_acc" for beta in self.betas)]
        states: dict[Tensor, State] = {}
        for parameter, group in options.items():
            keys = {name: f"{parameter.name}_{name}" for name in names}
            state = {n: _tensor(unused.pop(key)) for n, key in keys.items() if key in unused}
            if state and (lacking := [key for name, key in keys.items() if name not in state]):
                raise _misfit(f"has no {lacking[0]}_0", "Was it saved by another kind?")
            if state and self.betas:
                powers = [(group[x], state.pop(f"{x}_pow_acc").item()) for x in self.betas]
                state[STEP] = shared_tensor(np.asarray(_step(*max(powers))))
            if (master := saved.get("master_weights", {}).get(parameter.name)) is not None:
                state[MASTER] = _tensor(master)
            for name, value in state.items():
                if name != STEP and value.shape != parameter.shape:
                    raise _misfit(
                        f"has a {value.shape} {name} for the {parameter.shape} {parameter.name}",
                        "Was it saved for another model?",
                    )
            states[parameter] = state
        missed = [x.name for x, state in states.items() if not state and not x.stop_gradient]
        if unused and missed:
            raise _misfit(
                f"has {next(iter(unused))}_0, but nothing of this optimizer's for {missed[0]}",
                "Layers are numbered as they are made, so make them in the same order, or inside "
                "utils.unique_name.guard().",
            )
        return states


def _step(beta: float, power: float) -> float:
    """The t of power = beta^t. Once the power is zero, any large t will do."""
    return float(round(math.log(power, beta))) if beta and power else math.inf


def _tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else to_tensor(value)


def _misfit(cause: str, remedy: str) -> ModelError:
    return ModelError(f"{caller_location()}: the optimizer's saved state {cause}. {remedy}")
