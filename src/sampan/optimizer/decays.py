"""Schedules that warm up or decay. In the formulas, t is `last_epoch`: the steps taken."""

import bisect
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sampan.optimizer.scheduler import Formula, LRScheduler, require

__all__ = [
    "ExponentialDecay",
    "InverseTimeDecay",
    "LambdaDecay",
    "LinearLR",
    "LinearWarmup",
    "MultiStepDecay",
    "MultiplicativeDecay",
    "NaturalExpDecay",
    "NoamDecay",
    "PiecewiseDecay",
    "PolynomialDecay",
    "StepDecay",
]


@dataclass(eq=False)
class _ByGamma(Formula):
    learning_rate: float
    gamma: float
    last_epoch: int = -1
    verbose: bool = False

    def _base(self) -> float:
        require(self.gamma >= 0, f"a gamma of at least 0, not {self.gamma}")
        return self.learning_rate


class ExponentialDecay(_ByGamma):
    """learning_rate * gamma^t"""

    def get_lr(self) -> float:
        return self.base_lr * self.gamma**self.last_epoch


class NaturalExpDecay(_ByGamma):
    """learning_rate * exp(-gamma * t)"""

    def get_lr(self) -> float:
        return self.base_lr * math.exp(-self.gamma * self.last_epoch)


class InverseTimeDecay(_ByGamma):
    """learning_rate / (1 + gamma * t)"""

    def get_lr(self) -> float:
        return self.base_lr / (1 + self.gamma * self.last_epoch)


@dataclass(eq=False)
class StepDecay(Formula):
    """The rate is multiplied by gamma every `step_size` steps."""

    learning_rate: float
    step_size: int
    gamma: float = 0.1
    last_epoch: int = -1
    verbose: bool = False

    def _base(self) -> float:
        require(self.step_size > 0, f"a step_size above 0, not {self.step_size}")
        return self.learning_rate

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** (self.last_epoch // self.step_size)


@dataclass(eq=False)
class MultiStepDecay(Formula):
    """The rate is multiplied by gamma at each milestone."""

    learning_rate: float
    milestones: Sequence[int]
    gamma: float = 0.1
    last_epoch: int = -1
    verbose: bool = False

    def _base(self) -> float:
        rising = all(a < b for a, b in itertools.pairwise(self.milestones))
        require(rising, f"rising milestones, not {self.milestones}")
        return self.learning_rate

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** bisect.bisect(self.milestones, self.last_epoch)


@dataclass(eq=False)
class PiecewiseDecay(Formula):
    """`values[i]` until `boundaries[i]`, and the last value after the last boundary."""

    boundaries: Sequence[int]
    values: Sequence[float]
    last_epoch: int = -1
    verbose: bool = False

    def _base(self) -> float:
        require(len(self.values) > len(self.boundaries), "one more value than boundaries")
        return self.values[0]

    def get_lr(self) -> float:
        ahead = (i for i, boundary in enumerate(self.boundaries) if self.last_epoch < boundary)
        return self.values[next(ahead, -1)]


@dataclass(eq=False)
class PolynomialDecay(Formula):
    """end_lr + (learning_rate - end_lr) * (1 - t / decay_steps)^power, and then end_lr.

    With `cycle`, decay_steps becomes its next multiple whenever t passes it.
    """

    learning_rate: float
    decay_steps: int
    end_lr: float = 0.0001
    power: float = 1.0
    cycle: bool = False
    last_epoch: int = -1
    verbose: bool = False

    def _base(self) -> float:
        require(self.decay_steps > 0 and self.power > 0, "decay_steps and a power above 0")
        return self.learning_rate

    def get_lr(self) -> float:
        cycles = max(math.ceil(self.last_epoch / self.decay_steps), 1) if self.cycle else 1
        left = max(1 - self.last_epoch / (self.decay_steps * cycles), 0)
        return (self.base_lr - self.end_lr) * math.pow(left, self.power) + self.end_lr


@dataclass(eq=False)
class LinearLR(Formula):
    """learning_rate times a factor that goes from one value to another in `total_steps`."""

    learning_rate: float
    total_steps: int
    start_factor: float = 1 / 3
    end_factor: float = 1.0
    last_epoch: int = -1
    verbose: bool = False

    def _base(self) -> float:
        require(self.total_steps > 0, f"total_steps above 0, not {self.total_steps}")
        require(0 < self.start_factor <= 1, f"a start_factor in (0, 1], not {self.start_factor}")
        require(0 <= self.end_factor <= 1, f"an end_factor in [0, 1], not {self.end_factor}")
        return self.learning_rate

    def get_lr(self) -> float:
        done = min(self.last_epoch / self.total_steps, 1)
        return self.base_lr * (self.start_factor + (self.end_factor - self.start_factor) * done)


@dataclass(eq=False)
class NoamDecay(Formula):
    """learning_rate * min(t^-0.5, t * warmup_steps^-1.5) / sqrt(d_model)"""

    d_model: int
    warmup_steps: int
    learning_rate: float = 1.0
    last_epoch: int = -1
    verbose: bool = False

    def _base(self) -> float:
        require(self.d_model > 0 and self.warmup_steps > 0, "d_model and warmup_steps above 0")
        return self.learning_rate

    def get_lr(self) -> float:
        falling = 1 / math.sqrt(max(self.last_epoch, 1))
        rising = self.last_epoch * math.pow(self.warmup_steps, -1.5)
        return self.base_lr * min(falling, rising) / math.sqrt(self.d_model)


@dataclass(eq=False)
class LinearWarmup(Formula):
    """A line from `start_lr` to `end_lr`, and then `learning_rate`, which may be a schedule."""

    learning_rate: float | LRScheduler
    warmup_steps: int
    start_lr: float
    end_lr: float
    last_epoch: int = -1
    verbose: bool = False

    def _base(self) -> float:
        require(self.warmup_steps >= 0, f"warmup_steps of at least 0, not {self.warmup_steps}")
        require(self.end_lr > self.start_lr, "an end_lr above start_lr")
        return self.start_lr

    def get_lr(self) -> float:
        if self.last_epoch < self.warmup_steps:
            rise = self.end_lr - self.start_lr
            return rise * self.last_epoch / self.warmup_steps + self.start_lr
        if not isinstance(self.learning_rate, LRScheduler):
            return self.learning_rate
        self.learning_rate.step(self.last_epoch - self.warmup_steps)
        return self.learning_rate()

    def state_dict(self) -> dict[str, Any]:
        saved = super().state_dict()
        if isinstance(self.learning_rate, LRScheduler):
            saved["LinearWarmup_LR"] = self.learning_rate.state_dict()
        return saved

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().set_state_dict(state_dict)
        if isinstance(self.learning_rate, LRScheduler):
            self.learning_rate.set_state_dict(state_dict.get("LinearWarmup_LR", {}))


@dataclass(eq=False)
class _ByFunction(Formula):
    learning_rate: float
    lr_lambda: Callable[[int], float]
    last_epoch: int = -1
    verbose: bool = False


class LambdaDecay(_ByFunction):
    """learning_rate * lr_lambda(t)"""

    def get_lr(self) -> float:
        return self.base_lr * self.lr_lambda(self.last_epoch)


class MultiplicativeDecay(_ByFunction):
    """learning_rate * lr_lambda(1) * ... * lr_lambda(t)"""

    def get_lr(self) -> float:
        return math.prod(map(self.lr_lambda, range(1, self.last_epoch + 1)), start=self.base_lr)
