"""A recurrent network as one op, for a graph that is saved. Step by step it serves one length."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from sampan.core.dtype import FLOATS
from sampan.core.errors import DTypeError, ShapeError, UnsupportedError
from sampan.core.op import Op
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor


@dataclass(frozen=True)
class Recurrence(Op):
    """It is written to a file and never run, so it is not among the declared ops.

    Its inputs are x [time, batch, size]; the states, each [sweeps, batch, width]; a pair of weights
    for each sweep; a pair of biases for each; and perhaps the sequences' lengths.
    """

    kind: str  # LSTM, GRU, RNN_TANH or RNN_RELU.
    layers: int
    directions: int
    result: int  # 0 is the outputs, and the last states follow.
    name = "recurrence"
    dtypes = FLOATS

    @property
    def state_count(self) -> int:
        return 2 if self.kind == "LSTM" else 1

    def infer(self, x: Spec, *others: Spec) -> Spec:
        states, (by_input, by_state, *_) = others[: self.state_count], others[self.state_count :]
        if wrong := [each for each in (*states, by_input) if each.dtype is not x.dtype]:
            raise DTypeError(f"has a {wrong[0].dtype} state or weight for {x}. Cast the input.")
        if len(x.shape) != 3 or x.shape[2] != by_input.shape[1]:
            raise ShapeError(f"takes steps of {by_input.shape[1]} numbers, not {x}. Reshape it.")
        (steps, batch, _), width = x.shape, by_state.shape[1]
        shape = (self.layers * self.directions, batch, width)
        if wrong := [each for each in states if each.shape != shape]:
            raise ShapeError(f"takes states of {list(shape)}, not {wrong[0]}. Reshape them.")
        return Spec(shape if self.result else (steps, batch, self.directions * width), x.dtype)

    def gradient(self, *tensors: Tensor) -> NoReturn:
        raise UnsupportedError("a recurrent layer's gradient cannot be saved. Leave it out.")


def recurrence(
    kind: str,
    directions: int,
    x: Tensor,
    states: Sequence[Tensor],
    weights: Sequence[Tensor],
    lengths: Tensor | None,
) -> tuple[Tensor, list[Tensor]]:
    """The outputs, which are zeros past each length, and the last states."""
    layers = len(weights) // (4 * directions)
    inputs = [x, *states, *weights, *([] if lengths is None else [lengths])]
    outputs, *last = (
        Recurrence(kind, layers, directions, result)(*inputs) for result in range(1 + len(states))
    )
    return outputs, last
