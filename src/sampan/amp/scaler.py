"""Loss scaling, which keeps small gradients within float16's range."""

import operator
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from sampan.core.errors import DataError, GradientError, ModelError, caller_location
from sampan.core.following import relocate
from sampan.core.mode import Edits, changed, mode, no_grad
from sampan.core.tensor import Tensor, shared_tensor
from sampan.nn.clip import Pairs
from sampan.ops.elementwise import cast, where, widen
from sampan.ops.row_gradient import entries, map_entries
from sampan.optimizer.optimizer import Optimizer


def _accessors(setting: str) -> tuple[Any, Any]:
    def change(scaler: "GradScaler", value: float) -> None:
        scaler._configure(**{setting: value})

    return lambda scaler: scaler._settings[setting], change


class GradScaler:
    """Use it as `scale(loss).backward()`, `step(optimizer)`, `update()`.

    A step with a gradient that is not finite is skipped. The scale shrinks by `decr_ratio` after so
    many of those in a row, and grows by `incr_ratio` after so many sound ones. It and the counts
    are tensors, so all of this can be captured.
    """

    def __init__(
        self,
        enable: bool = True,
        init_loss_scaling: float = 2.0**16,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.5,
        incr_every_n_steps: int = 2000,
        decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:
        self._enable = enable
        self._settings: dict[str, Any] = {}
        self._configure(
            incr_ratio=incr_ratio,
            decr_ratio=decr_ratio,
            incr_every_n_steps=incr_every_n_steps,
            decr_every_n_nan_or_inf=decr_every_n_nan_or_inf,
            use_dynamic_loss_scaling=use_dynamic_loss_scaling,
        )
        self._scale = shared_tensor(np.ones((), np.float32))
        self._sound_steps = shared_tensor(np.zeros((), np.int64))
        self._failed_steps = shared_tensor(np.zeros((), np.int64))
        self._failed = shared_tensor(np.zeros((), np.bool_))  # By any optimizer, since `update`.
        # Keyed by the capture too, so that one which was given up leaves nothing behind.
        self._overflows: dict[tuple[object, Optimizer], Tensor] = {}
        self.set_init_loss_scaling(init_loss_scaling)

    def _configure(self, **changes: Any) -> None:
        settings = self._settings | changes
        if self._enable and not 0 < settings["decr_ratio"] < 1 < settings["incr_ratio"]:
            raise DataError(f"{caller_location()}: GradScaler needs decr_ratio < 1 < incr_ratio.")
        self._settings = settings
        Edits.note()

    def scale(self, var: Tensor) -> Tensor:
        if not self._enable:
            return var
        for state in (self._scale, self._sound_steps, self._failed_steps, self._failed):
            relocate(state, var._device)
        with changed("casts", None):
            return widen(var) * cast(self._scale, var.dtype.wide)

    @no_grad()
    @changed("casts", None)
    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the gradients by the scale, to look at them or clip them before `step`."""
        if not self._enable:
            return
        if (mode.capture, optimizer) in self._overflows:
            raise GradientError(
                f"{caller_location()}: these gradients are unscaled already. Call update() first."
            )
        zero = self._scale * 0
        probes = [zero]  # x * 0 is NaN unless x is finite, and a sum of those cannot overflow.
        for parameter in optimizer._parameter_list:
            if (grad := parameter.grad) is not None:
                with changed("device", grad._device):
                    probes.append(cast((entries(grad) * 0).sum(), zero.dtype))
                    parameter.grad = map_entries(grad, lambda x: x / cast(self._scale, x.dtype))
        overflowed = self._overflows[mode.capture, optimizer] = reduce(operator.add, probes) != 0
        self._failed.set_value(self._failed | overflowed)

    def step(self, optimizer: Optimizer) -> None:
        if not self._enable:
            return optimizer.step()
        if (mode.capture, optimizer) not in self._overflows:
            self.unscale_(optimizer)
        optimizer._step_unless(self._overflows[mode.capture, optimizer])
        if not self._settings["use_dynamic_loss_scaling"]:  # `update` need not be called.
            del self._overflows[mode.capture, optimizer]

    def update(self) -> None:
        with changed("casts", None), changed("device", self._scale._device):
            self._update()

    def _update(self) -> None:
        self._overflows.clear()
        if mode.capture:
            mode.capture.depend_on(self, "_settings")
        settings, failed = self._settings, self._failed
        if not (self._enable and settings["use_dynamic_loss_scaling"]):
            return
        sound_steps = where(failed, 0, self._sound_steps + 1)
        failed_steps = where(failed, self._failed_steps + 1, 0)
        grows = sound_steps >= settings["incr_every_n_steps"]
        shrinks = failed_steps >= settings["decr_every_n_nan_or_inf"]
        larger, smaller = (self._scale * settings[x] for x in ("incr_ratio", "decr_ratio"))
        scale = where(grows, larger, where(shrinks, smaller, self._scale))
        self._scale.set_value(where((scale > 0) & (scale < np.inf), scale, self._scale))
        self._sound_steps.set_value(where(grows, 0, sound_steps))
        self._failed_steps.set_value(where(shrinks, 0, failed_steps))
        self._failed.set_value(failed.new_full([], False))

    def minimize(self, optimizer: Optimizer, loss: Tensor | None = None) -> tuple[list[Any], Pairs]:
        """`step` and `update`. Call `backward()` on the scaled loss first."""
        self.step(optimizer)
        self.update()
        return [], [(x, x.grad) for x in optimizer._parameter_list if x.grad is not None]

    def is_enable(self) -> bool:
        return self._enable

    def get_init_loss_scaling(self) -> float:
        return self._initial_scale

    def set_init_loss_scaling(self, new_init_loss_scaling: float) -> None:
        self._initial_scale = new_init_loss_scaling
        self._scale.set_value(np.asarray(new_init_loss_scaling, np.float32))

    get_incr_ratio, set_incr_ratio = _accessors("incr_ratio")
    get_decr_ratio, set_decr_ratio = _accessors("decr_ratio")
    get_incr_every_n_steps, set_incr_every_n_steps = _accessors("incr_every_n_steps")
    get_decr_every_n_nan_or_inf, set_decr_every_n_nan_or_inf = _accessors("decr_every_n_nan_or_inf")
    is_use_dynamic_loss_scaling, _ = _accessors("use_dynamic_loss_scaling")

    def state_dict(self) -> dict[str, Any]:
        counts = {"incr_count": self._sound_steps.item(), "decr_count": self._failed_steps.item()}
        state = {"scale": self._scale.numpy().reshape(1), **self._settings, **counts}
        return state if self._enable else {}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if not self._enable:
            return
        if lacking := {"scale", "incr_count", "decr_count", *self._settings} - state_dict.keys():
            raise ModelError(
                f"{caller_location()}: the saved state has no {min(lacking)!r}. "
                "Was it saved by a scaler that was not enabled?"
            )
        self._configure(**{name: state_dict[name] for name in self._settings})
        self.set_init_loss_scaling(np.asarray(state_dict["scale"]).item())
        self._sound_steps.set_value(np.asarray(state_dict["incr_count"], np.int64))
        self._failed_steps.set_value(np.asarray(state_dict["decr_count"], np.int64))
