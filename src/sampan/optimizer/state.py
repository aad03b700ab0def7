"""What an optimizer keeps for each parameter, and how Paddle's `.pdopt` files spell it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sampan.core.errors import ModelError, caller_location
from sampan.core.size import Dim
from sampan.core.tensor import Tensor, shared_tensor, to_tensor
from sampan.optimizer.clocks import Clock, Options

State = dict[str, Tensor]

MASTER = "fp32_master"  # The float32 weight of which a 16-bit parameter is the rounding.
STEP = "step"  # The number of the coming step, from 1.


@dataclass(frozen=True)
class StateLayout:
    moments: tuple[str, ...] = ()  # Each has the parameter's shape, and starts as zeros.
    clock: Clock | None = None
    starts: Mapping[str, Callable[[Options], float]] = field(default_factory=dict)
    stacks: Mapping[str, str] = field(default_factory=dict)  # An option gives one more axis.

    def _shape(self, name: str, parameter: Tensor, options: Options) -> list[Dim]:
        return [*([options[self.stacks[name]]] if name in self.stacks else []), *parameter.shape]

    def start(self, parameter: Tensor, options: Options) -> State:
        dtype, state = parameter.dtype.wide, {}
        for name in self.moments:
            # Zeros take memory only where they are touched, which matters for a sparse table.
            values = np.zeros(self._shape(name, parameter, options), dtype.host)
            if name in self.starts and (initial := self.starts[name](options)):
                values.fill(initial)
            state[name] = shared_tensor(values)
        if self.clock:
            state[STEP] = shared_tensor(np.ones((), np.float64))
        return state

    def export(
        self, states: Mapping[Tensor, State], options: Mapping[Tensor, Options]
    ) -> dict[str, Any]:
        saved: dict[str, Any] = {}
        for parameter, state in states.items():
            owner, entries = parameter.name, {name: state[name].numpy() for name in self.moments}
            if MASTER in state:
                saved.setdefault("master_weights", {})[owner] = state[MASTER].clone()
                owner += f"_{MASTER}_0"
            if self.clock:
                entries |= self.clock.written(state[STEP].item() - 1, parameter, options[parameter])
            for name, values in entries.items():
                tensor = shared_tensor(values)
                tensor.name = f"{owner}_{name}_0"
                saved[tensor.name] = tensor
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
        timed = list(self.clock.entries) if self.clock else []
        states: dict[Tensor, State] = {}
        for parameter, group in options.items():
            keys = {name: f"{parameter.name}_{name}" for name in (*self.moments, *timed)}
            state = {n: _tensor(unused.pop(key)) for n, key in keys.items() if key in unused}
            if state and (lacking := [key for name, key in keys.items() if name not in state]):
                raise _misfit(f"has no {lacking[0]}_0", "Was it saved by another kind?")
            if state and self.clock:
                steps = self.clock.steps({name: state.pop(name).item(0) for name in timed}, group)
                state[STEP] = shared_tensor(np.asarray(steps + 1.0))
            if (master := saved.get("master_weights", {}).get(parameter.name)) is not None:
                state[MASTER] = _tensor(master)
            for name, value in state.items():
                if name != STEP and value.shape != self._shape(name, parameter, group):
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


def _tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else to_tensor(value)


def _misfit(cause: str, remedy: str) -> ModelError:
    return ModelError(f"{caller_location()}: the optimizer's saved state {cause}. {remedy}")
