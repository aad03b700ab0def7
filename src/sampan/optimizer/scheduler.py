"""The base of learning-rate schedules."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from sampan.core.errors import DataError, ModelError, caller_location
from sampan.core.mode import CannotCapture, mode
from sampan.core.tensor import Tensor


def require(holds: bool, rule: str) -> None:
    if not holds:
        raise DataError(f"{caller_location()}: a learning-rate schedule needs {rule}.")


class LRScheduler:
    """A subclass sets its own attributes, then calls `__init__`, and defines `get_lr`."""

    def __init__(
        self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        require(learning_rate >= 0, f"a learning_rate of at least 0, not {learning_rate}")
        self.base_lr = self.last_lr = float(learning_rate)
        self.last_epoch, self.verbose = last_epoch, verbose
        self.step()

    def get_lr(self) -> float:
        """The rate for `last_epoch`."""
        raise NotImplementedError

    @cached_property
    def followers(self) -> set[Tensor]:
        """Optimizers' rates. A captured step runs no Python, so each change is written to them."""
        return set()

    @property
    def last_lr(self) -> float:
        return self._last_lr

    @last_lr.setter
    def last_lr(self, rate: float) -> None:
        self._last_lr = rate
        for follower in self.followers:
            follower.set_value(np.asarray(float(rate)))

    def __call__(self) -> float:
        return self.last_lr

    def step(self, epoch: int | None = None) -> None:
        """Move on by one, or to `epoch`."""
        self._advance(epoch)
        self._set(self.get_lr())

    def _advance(self, epoch: int | None) -> None:
        if mode.capture:
            raise CannotCapture(f"{caller_location()} steps a scheduler, which counts in Python")
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch

    def _set(self, rate: float) -> None:
        self.last_lr = rate
        if self.verbose:
            print(f"Epoch {self.last_epoch}: {type(self).__name__} set learning rate to {rate}.")

    def state_keys(self) -> None:
        """Set `keys` to the names of the attributes that are saved."""
        self.keys = ["last_epoch", "last_lr"]

    def state_dict(self) -> dict[str, Any]:
        self.state_keys()
        return {key: getattr(self, key) for key in self.keys}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.state_keys()
        if lacking := [key for key in self.keys if key not in state_dict]:
            raise ModelError(
                f"{caller_location()}: the saved state has no {lacking[0]!r}, which "
                f"{type(self).__name__} needs. Was it saved by another kind of scheduler?"
            )
        for key in self.keys:
            setattr(self, key, state_dict[key])

    def set_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.set_state_dict(state_dict)


class Formula(LRScheduler):
    """A schedule that is declared as a dataclass, and is a function of `last_epoch` alone."""

    def __post_init__(self) -> None:
        super().__init__(self._base(), self.last_epoch, self.verbose)

    def _base(self) -> float:
        """Check the fields, and give `base_lr`."""
        return float(vars(self)["learning_rate"])
