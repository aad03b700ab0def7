"""Schedules that fall and rise again. In the formulas, t is `last_epoch`: the steps taken."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

from sampan.optimizer.scheduler import Formula, require

__all__ = ["CosineAnnealingDecay", "CosineAnnealingWarmRestarts", "CyclicLR", "OneCycleLR"]


def _cosine(start: float, end: float, done: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * done)) / 2


def _linear(start: float, end: float, done: float) -> float:
    return start + (end - start) * done


_CURVES = {"cos": _cosine, "linear": _linear}


@dataclass(eq=False)
class CosineAnnealingDecay(Formula):
    """A cosine that falls to `eta_min` in `T_max` steps, and rises in as many."""

    learning_rate: float
    T_max: int
    eta_min: float = 0
    last_epoch: int = -1
    verbose: bool = False

    def _base(self) -> float:
        require(self.T_max > 0, f"a T_max above 0, not {self.T_max}")
        return self.learning_rate

    def get_lr(self) -> float:
        return _cosine(self.base_lr, self.eta_min, self.last_epoch / self.T_max)


@dataclass(eq=False)
class CosineAnnealingWarmRestarts(Formula):
    """Falls to `eta_min` along cosines: in `T_0` steps, and then each `T_mult` times as long.

    `step(epoch)` takes fractions of an epoch too.
    """

    learning_rate: float
    T_0: int
    T_mult: int = 1
    eta_min: float = 0
    last_epoch: int = -1
    verbose: bool = False

    def _base(self) -> float:
        require(self.T_0 > 0 and self.T_mult >= 1, "a T_0 above 0 and a T_mult of at least 1")
        return self.learning_rate

    def get_lr(self) -> float:
        period = self.T_0
        into = self.last_epoch % period if self.T_mult == 1 else self.last_epoch
        while into >= period:
            into, period = into - period, period * self.T_mult
        return _cosine(self.base_lr, self.eta_min, into / period)


@dataclass(eq=False)
class OneCycleLR(Formula):
    """Up from the peak over `divide_factor`, for `phase_pct` of the steps, and down to the end.

    With `three_phase`, the way down first mirrors the way up.
    """

    max_learning_rate: float
    total_steps: int
    divide_factor: float = 25.0
    end_learning_rate: float = 0.0001
    phase_pct: float = 0.3
    anneal_strategy: str = "cos"
    three_phase: bool = False
    last_epoch: int = -1
    verbose: bool = False

    def _base(self) -> float:
        require(self.total_steps > 0, f"total_steps above 0, not {self.total_steps}")
        require(self.end_learning_rate >= 0, "an end_learning_rate of at least 0")
        require(0 <= self.phase_pct <= 1, f"a phase_pct in [0, 1], not {self.phase_pct}")
        require(not self.three_phase or self.phase_pct < 0.5, "a phase_pct below 0.5 for 3 phases")
        require(self.anneal_strategy in _CURVES, f"an anneal_strategy among {list(_CURVES)}")
        return self.max_learning_rate / self.divide_factor

    def get_lr(self) -> float:
        now, peak = self.last_epoch, self.phase_pct * self.total_steps - 1
        require(now <= self.total_steps, f"total_steps of at least the {now} that were taken")
        corners = [(0.0, self.base_lr), (peak, self.max_learning_rate)]
        corners += [(2 * peak, self.base_lr)] * self.three_phase
        phases = [*itertools.pairwise([*corners, (self.total_steps - 1, self.end_learning_rate)])]
        (begin, start), (finish, end) = next((x for x in phases if now <= x[1][0]), phases[-1])
        done = (now - begin) / (finish - begin) if finish != begin else 1
        return _CURVES[self.anneal_strategy](start, end, done)


@dataclass(eq=False)
class CyclicLR(Formula):
    """Triangles between two rates, whose height `mode` keeps, halves or fades by `exp_gamma`^t.

    A `scale_fn` scales the height instead. It is given the cycle's number, from 1, or else t.
    """

    base_learning_rate: float
    max_learning_rate: float
    step_size_up: int
    step_size_down: int | None = None
    mode: str = "triangular"
    exp_gamma: float = 1.0
    scale_fn: Callable[[float], float] | None = None
    scale_mode: str = "cycle"
    last_epoch: int = -1
    verbose: bool = False

    def _base(self) -> float:
        down = self.step_size_down
        require(self.step_size_up > 0 and (down is None or down > 0), "step sizes above 0")
        require(self.max_learning_rate >= 0, "a max_learning_rate of at least 0")
        modes = ["triangular", "triangular2", "exp_range"]
        require(self.mode in modes or bool(self.scale_fn), f"a scale_fn, or a mode among {modes}")
        require(self.scale_mode in ("cycle", "iterations"), "scale_mode 'cycle' or 'iterations'")
        return self.base_learning_rate

    def get_lr(self) -> float:
        up, down = self.step_size_up, self.step_size_down or self.step_size_up
        cycles, into = divmod(self.last_epoch, up + down)
        height = min(into / up, (up + down - into) / down)
        if self.scale_fn:
            height *= self.scale_fn(cycles + 1 if self.scale_mode == "cycle" else self.last_epoch)
        elif self.mode == "triangular2":
            height *= 0.5**cycles
        elif self.mode == "exp_range":
            height *= self.exp_gamma**self.last_epoch
        return _linear(self.base_lr, self.max_learning_rate, height)
