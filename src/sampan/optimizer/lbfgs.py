"""L-BFGS. It branches on the loss, so it works on the host, in float64, and is never captured."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from sampan.core.dtype import HostArray
from sampan.core.errors import DataError, ModelError, UnsupportedError, caller_location
from sampan.core.mode import changed
from sampan.core.tensor import Name, Tensor
from sampan.optimizer.line_search import Probe, strong_wolfe
from sampan.optimizer.optimizer import Optimizer, Parameters

Closure = Callable[[], Tensor]


class LBFGS(Optimizer):
    """Quasi-Newton steps, from the last `history_size` changes of the weights and the gradient.

    `step(closure)` takes up to `max_iter`. The closure clears the gradients, computes the loss,
    calls `backward()` and returns the loss.
    """

    def __init__(
        self,
        learning_rate: float = 1.0,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        parameters: Parameters = None,
        weight_decay: None = None,
        grad_clip: None = None,
        name: Name = None,
    ) -> None:
        if weight_decay or grad_clip:
            raise UnsupportedError(
                f"{caller_location()}: LBFGS needs the loss's own gradient, so it takes no "
                "weight_decay or grad_clip. Add a penalty to the loss instead."
            )
        if line_search_fn not in (None, "strong_wolfe"):
            raise DataError(f"{caller_location()}: line_search_fn must be None or 'strong_wolfe'.")
        super().__init__(learning_rate, parameters)
        self.max_iter, self.max_eval = max_iter, max_eval or max_iter * 5 // 4
        self.tolerance_grad, self.tolerance_change = tolerance_grad, tolerance_change
        self.history_size, self.line_search_fn = history_size, line_search_fn
        # `d` and `alpha` are the last direction and length, and the lists have the past changes.
        self.state: dict[str, Any] = {"func_evals": 0, "n_iter": 0, "old_sk": [], "old_yk": []}

    def step(self, closure: Closure) -> Tensor:  # type: ignore[override]
        """Returns the loss before the first of its steps."""
        state, allowed = self.state, self.state["func_evals"] + self.max_eval
        first, grad = self._evaluate(closure)
        loss = float(first)
        for iteration in range(self.max_iter):
            if np.abs(grad).max() <= self.tolerance_grad:
                break
            direction = self._direction(grad)
            length = self.get_lr() * (1 if state["n_iter"] else min(1, 1 / np.abs(grad).sum()))
            state.update(n_iter=state["n_iter"] + 1, d=direction, alpha=length, prev_flat_grad=grad)
            here, reach = Probe(0, loss, float(grad @ direction), grad), np.abs(direction).max()
            if here.slope > -self.tolerance_change:
                break
            weights = _flat(self._parameter_list)
            probe = partial(self._probe, closure, weights, direction)
            if self.line_search_fn:
                there = strong_wolfe(probe, here, length, self.tolerance_change / reach)
            elif iteration + 1 < self.max_iter:
                there = probe(length)
            else:  # The next call starts by evaluating there.
                there = here._replace(length=length)
            self._move_to(weights + there.length * direction)
            state["alpha"], loss, grad = there.length, there.loss, there.grad
            progress = min(there.length * reach, abs(loss - here.loss))
            if state["func_evals"] >= allowed or progress < self.tolerance_change:
                break
        return first

    def state_dict(self) -> dict[str, Any]:
        return {"state": copy.deepcopy(self.state)}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if "state" not in state_dict:
            raise ModelError(f"{caller_location()}: this state was not saved by LBFGS.")
        self.state = {name: _restored(value) for name, value in state_dict["state"].items()}

    load_state_dict = set_state_dict

    def _direction(self, grad: HostArray) -> HostArray:
        """The two-loop recursion, after the last step has joined the history."""
        state, direction = self.state, -grad
        moves, turns = state["old_sk"], state["old_yk"]
        if state["n_iter"]:
            move, turn = state["alpha"] * state["d"], grad - state["prev_flat_grad"]
            if move @ turn > 1e-10:
                moves[:] = [*moves, move][-self.history_size :]
                turns[:] = [*turns, turn][-self.history_size :]
        shares = []
        for move, turn in zip(moves[::-1], turns[::-1], strict=True):
            shares.append(move @ direction / (move @ turn))
            direction = direction - shares[-1] * turn
        if moves:
            direction = direction * (moves[-1] @ turns[-1] / (turns[-1] @ turns[-1]))
        for move, turn, share in zip(moves, turns, shares[::-1], strict=True):
            direction = direction + (share - turn @ direction / (move @ turn)) * move
        return direction

    def _evaluate(self, closure: Closure) -> tuple[Tensor, HostArray]:
        self.state["func_evals"] += 1
        with changed("records_gradients", True):
            loss = closure()
        grads = [np.zeros(x.shape) if x.grad is None else x.grad for x in self._parameter_list]
        return loss, _flat(grads)

    def _probe(
        self, closure: Closure, weights: HostArray, direction: HostArray, length: float
    ) -> Probe:
        self._move_to(weights + length * direction)
        loss, grad = self._evaluate(closure)
        return Probe(length, float(loss), float(grad @ direction), grad)

    def _move_to(self, weights: HostArray) -> None:
        parts = np.split(weights, np.cumsum([x.size for x in self._parameter_list])[:-1])
        for x, part in zip(self._parameter_list, parts, strict=True):
            x.set_value(part.reshape(x.shape).astype(x.dtype.host))


def _flat(tensors: list[Any]) -> HostArray:
    return np.concatenate([np.asarray(x, np.float64).ravel() for x in tensors])


def _restored(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_restored, value)]
    return np.asarray(value, np.float64) if isinstance(value, Tensor) else value
