"""What all optimizers share: parameter groups, the learning rate, and the course of a step."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from sampan.core.device import ACCELERATORS
from sampan.core.errors import DataError, DeviceError, UnsupportedError, caller_location
from sampan.core.following import relocate
from sampan.core.mode import changed, mode, no_grad
from sampan.core.tensor import Tensor, shared_tensor
from sampan.nn.clip import (
    ClipGradBase,
    ClipGradByGlobalNorm,
    ClipGradByNorm,
    ClipGradByValue,
    Pairs,
)
from sampan.ops.elementwise import cast, where, widen
from sampan.ops.indexing import Gather
from sampan.ops.row_gradient import RowGradient, ZeroGradient, has_rows
from sampan.optimizer.clocks import Options
from sampan.optimizer.plans import Plans
from sampan.optimizer.scheduler import LRScheduler
from sampan.optimizer.state import MASTER, STEP, State, StateLayout
from sampan.regularizer import L2Decay, WeightDecayRegularizer

Rate = float | LRScheduler
Parameters = Iterable[Tensor] | Iterable[Mapping[str, Any]] | None
Decay = float | WeightDecayRegularizer | None
Clip = ClipGradBase | None

_PURE_CLIPS = ClipGradByGlobalNorm, ClipGradByNorm, ClipGradByValue
_UNIT = (lambda x: 0 <= x < 1), "in [0, 1)"
_NOT_NEGATIVE = (lambda x: x >= 0), "at least 0"
_RANGES: dict[str, tuple[Callable[[float], bool], str]] = {
    **dict.fromkeys(["beta1", "beta2"], _UNIT),
    **dict.fromkeys(["epsilon", "momentum", "momentum_decay", "rho"], _NOT_NEGATIVE),
}


class Optimizer:
    """A subclass says what it keeps for each parameter, and gives its rule in `_updated`.

    `parameters` is a list of tensors, or of groups: dictionaries with `params`, and any options
    that differ for them. A group's `learning_rate` multiplies the optimizer's.
    """

    _layout: StateLayout = StateLayout()
    # Whether the rule leaves a row with no gradient as it is. The `lazy_mode` option makes it so.
    _spares_idle_rows: ClassVar[bool] = False

    def __init__(
        self,
        learning_rate: Rate,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
        multi_precision: bool = False,
        **options: Any,
    ) -> None:
        if parameters is None:
            _refuse_static_training()
        if parameters is None or isinstance(parameters, Tensor | Mapping):
            raise DataError(
                f"{caller_location()}: {type(self).__name__} needs a list of parameters. "
                "Pass it parameters=layer.parameters()."
            )
        self._defaults = {"weight_decay": weight_decay, "grad_clip": grad_clip, **options}
        self._param_groups: list[Options] = []
        self._parameter_list: list[Tensor] = []
        if (listed := list(parameters)) and isinstance(listed[0], Mapping):
            for group in listed:
                self._add_param_group({"learning_rate": 1.0, **group})  # type: ignore[dict-item]
        else:
            self._add_param_group({"params": listed})
        self._multi_precision = multi_precision
        self._states: dict[Tensor, State] = {}
        self._plans = Plans()
        self._skip: Tensor | None = None  # If true, a captured step changes nothing.
        self._rate = shared_tensor(np.zeros((), np.float64))  # So a new rate needs no new plan.
        self._schedule: LRScheduler | None = None
        self._learning_rate = learning_rate

    def _add_param_group(self, given: Mapping[str, Any]) -> None:
        group = {**self._defaults, **given}
        listed = [given["params"]] if isinstance(given["params"], Tensor) else given["params"]
        group["params"] = list(dict.fromkeys(listed))
        if not all(isinstance(x, Tensor) for x in group["params"]):
            raise DataError(f"{caller_location()}: parameters must be tensors, and one is not.")
        if not set(self._parameter_list).isdisjoint(group["params"]):
            raise DataError(f"{caller_location()}: a parameter is in two groups. Keep it in one.")
        if not isinstance(group["grad_clip"], Clip):
            raise DataError(f"{caller_location()}: grad_clip must be an nn.ClipGradBy... object.")
        for option in _RANGES.keys() & self._defaults.keys():
            group[option], (holds, allowed) = float(group[option]), _RANGES[option]
            if not holds(group[option]):
                raise DataError(
                    f"{caller_location()}: {option} is {group[option]}, but must be {allowed}."
                )
        self._param_groups.append(group)
        self._parameter_list += group["params"]

    @property
    def _learning_rate(self) -> Rate:
        return self.get_lr() if self._schedule is None else self._schedule

    @_learning_rate.setter
    def _learning_rate(self, rate: Rate) -> None:
        if self._schedule is not None:
            self._schedule.followers.remove(self._rate)
        self._schedule = rate if isinstance(rate, LRScheduler) else None
        if self._schedule is not None:
            self._schedule.followers.add(self._rate)
        self._rate.set_value(np.asarray(float(rate() if callable(rate) else rate)))

    def get_lr(self) -> float:
        return float(self._rate)

    def set_lr(self, value: float) -> None:
        if self._schedule is not None:
            raise DataError(
                f"{caller_location()}: a scheduler sets this optimizer's learning rate. "
                "Step the scheduler, or replace it with set_lr_scheduler."
            )
        self._learning_rate = value

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        self._learning_rate = scheduler

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """A zero gradient still takes part in the next step, and a missing one does not."""
        keeps = set_to_zero and not mode.capture  # A plan would have to write the zeros.
        for parameter in self._parameter_list:
            grad = parameter.grad if keeps else None
            dropped = grad is None or type(grad) is RowGradient
            parameter.grad = None if dropped else ZeroGradient(parameter.spec, parameter._device)

    clear_gradients = clear_grad

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.clear_grad(not set_to_none)

    def step(self) -> None:
        for group in self._param_groups:
            self._step(group, _with_gradients(group["params"]))

    def _step_unless(self, skip: Tensor) -> None:
        if not mode.capture:
            return None if skip else self.step()
        self._skip = skip
        try:
            self.step()
        finally:
            self._skip = None

    def minimize(
        self,
        loss: Tensor,
        startup_program: None = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor] | None = None,
    ) -> tuple[list[Any], Pairs]:
        """A step for some or all of the parameters. Call `loss.backward()` first."""
        _refuse_static_training()
        chosen = set(parameters or self._parameter_list).difference(no_grad_set or ())
        stepped: list[tuple[Tensor, Tensor]] = []
        for group in self._param_groups:
            stepped += (pairs := _with_gradients(x for x in group["params"] if x in chosen))
            self._step(group, pairs)
        return [], stepped

    def state_dict(self) -> dict[str, Any]:
        """A copy of the state, under Paddle's keys."""
        saved = self._layout.export(self._states, self._groups_by_parameter())
        if self._schedule is not None:
            saved["LR_Scheduler"] = self._schedule.state_dict()
        return saved

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        saved, groups = dict(state_dict), self._groups_by_parameter()
        schedule = saved.pop("LR_Scheduler", None)
        for parameter, values in self._layout.parse(saved, groups).items():
            if values or parameter in self._states:  # Written in place, where plans expect it.
                fresh = self._layout.start(parameter, groups[parameter]) | values
                fresh.setdefault(MASTER, parameter.detach())
                for name, tensor in self._state_of(parameter, groups[parameter]).items():
                    tensor.set_value(cast(fresh[name], tensor.dtype))
        if self._schedule is not None and schedule is not None:
            self._schedule.set_state_dict(schedule)

    load_state_dict = set_state_dict

    def _groups_by_parameter(self) -> dict[Tensor, Options]:
        return {x: group for group in self._param_groups for x in group["params"]}

    def _own_options(self, parameter: Tensor, group: Options) -> Options:
        """The options that may differ between the parameters of a group."""
        if "learning_rate" in group:  # A group's settings replace those of its ParamAttrs.
            return {"learning_rate": group["learning_rate"], "regularizer": group["weight_decay"]}
        return {
            "learning_rate": getattr(parameter, "optimize_attr", {}).get("learning_rate", 1.0),
            "regularizer": getattr(parameter, "regularizer", None) or group["weight_decay"],
        }

    def _updated(
        self, weight: Tensor, grad: Tensor, rate: Tensor, state: State, options: Options
    ) -> Tensor:
        """The new weight. The new state replaces the entries of `state`. `rate` is float64."""
        raise NotImplementedError

    def _step(self, group: Options, pairs: Pairs) -> None:
        if not (ACCELERATORS and pairs):
            return self._step_here(group, pairs)
        device = pairs[0][0]._device  # The layer may have moved since its state was made.
        if others := {x._device.name for x, _ in pairs} - {device.name}:
            raise DeviceError(
                f"{caller_location()}: the optimizer has parameters on {device.name} and on "
                f"{min(others)}. Move them to one device, or make an optimizer for each."
            )
        for x in (
            self._rate,
            *(x for each, _ in pairs for x in self._states.get(each, {}).values()),
        ):
            relocate(x, device)
        with changed("device", device):
            self._step_here(group, pairs)

    def _step_here(self, group: Options, pairs: Pairs) -> None:
        own = {x: self._own_options(x, group) for x, _ in pairs}
        clip = group["grad_clip"]
        if clip and type(clip) not in _PURE_CLIPS:  # A user's may keep state in Python.
            with no_grad():
                pairs, clip = clip(pairs), None

        def update(pairs: Pairs) -> None:
            with no_grad(), changed("casts", None):
                for parameter, grad in clip(pairs) if clip else pairs:
                    self._update(parameter, grad, group | own[parameter])

        if mode.capture:
            return update(pairs)
        settings = (
            *[group[option] for option in self._defaults],
            *(vars(clip).values() if clip else ()),
            *[(x.source, getattr(x, "need_clip", True), *own[x].values()) for x, _ in pairs],
        )
        self._plans.run(update, pairs, settings)

    def _goes_by_rows(self, grad: Tensor, options: Options) -> bool:
        spares = self._spares_idle_rows or options.get("lazy_mode", False)
        return has_rows(grad) and spares and not options["regularizer"]

    def _state_of(self, parameter: Tensor, options: Options) -> State:
        if parameter not in self._states:
            with changed("device", parameter._device):
                self._states[parameter] = self._layout.start(parameter, options)
        state = self._states[parameter]
        if self._multi_precision and parameter.dtype.bytes == 2 and MASTER not in state:
            with changed("capture", None):
                state[MASTER] = widen(parameter.detach())
        return state

    def _update(self, parameter: Tensor, grad: Tensor, options: Options) -> None:
        kept = {"weight": parameter, **self._state_of(parameter, options)}
        ids = None
        if isinstance(grad, RowGradient) and self._goes_by_rows(grad, options):
            ids, grad = grad.rows()
        by_rows = {name: ids for name in kept if ids is not None and name != STEP}
        old = {
            name: Gather()(x, by_rows[name]) if name in by_rows else x for name, x in kept.items()
        }

        weight = widen(old.get(MASTER, old["weight"]))
        grad = cast(grad, weight.dtype)
        rate, factor = self._rate, options["learning_rate"]
        new = dict(old)
        grad = self._regularized(grad, weight, options)
        weight = self._updated(weight, grad, rate if factor == 1 else rate * factor, new, options)
        new["weight"], new[MASTER] = cast(weight, parameter.dtype), weight
        if STEP in new:
            new[STEP] = old[STEP] + 1

        for name, tensor in kept.items():
            value = new[name] if self._skip is None else where(self._skip, old[name], new[name])
            if name in by_rows:
                tensor[by_rows[name]] = value  # Repeated ids come with equal values.
            elif value is not tensor:
                tensor.set_value(value)

    def _regularized(self, grad: Tensor, weight: Tensor, options: Options) -> Tensor:
        if not (decay := options["regularizer"]):
            return grad
        penalty = decay if isinstance(decay, WeightDecayRegularizer) else L2Decay(float(decay))
        return grad + penalty.gradient(weight)


def _with_gradients(parameters: Iterable[Tensor]) -> Pairs:
    return [(x, grad) for x in parameters if not x.stop_gradient and (grad := x.grad) is not None]


def _refuse_static_training() -> None:
    if mode.capture and mode.capture.is_lasting:
        raise UnsupportedError(
            f"{caller_location()}: static programs are for inference only. Leave out "
            "enable_static(), and train with loss.backward() and step()."
        )
