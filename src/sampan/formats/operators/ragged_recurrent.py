"""The recurrent operators of Paddle 1.x, whose inputs are already multiplied by their weights."""

from collections.abc import Callable

from sampan import ops
from sampan.core.tensor import Tensor
from sampan.formats.operators.declaration import declare, unhonoured
from sampan.formats.operators.sequences import pad, reverse, unpad
from sampan.formats.operators.values import Ragged
from sampan.ops import activations

States = list[Tensor]

# In the order in which `gru_unit` numbers them.
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda x: x,
    "sigmoid": ops.sigmoid,
    "tanh": ops.tanh,
    "relu": activations.relu,
}


def _activation(name: str | int) -> Callable[[Tensor], Tensor]:
    known = list(_ACTIVATIONS)[name] if isinstance(name, int) else name
    if known not in _ACTIVATIONS:
        raise unhonoured(f"the activation {name!r}")
    return _ACTIVATIONS[known]


def _scan(
    step: Callable[[Tensor, States], States],
    x: Ragged,
    initial: list[Tensor | None],
    width: int,
    is_backward: bool,
) -> list[Ragged]:
    """Each state after each row. All sequences advance together, padded to one length."""
    dtype = x.rows.dtype
    ordered = Ragged(reverse(x), x.offsets) if is_backward else x
    (padded, _), (lengths, _) = pad(ordered, ops.zeros([1], dtype))
    zeros = ops.zeros([padded.shape[0], width], dtype)
    history = [[zeros if state is None else state for state in initial]]
    for time in range(padded.shape[1]):
        history.append(step(padded[:, time], history[-1]))
    results = [unpad(ops.stack(each, 1)[:, 1:], lengths) for each in zip(*history, strict=True)]
    return [Ragged(reverse(each), x.offsets) if is_backward else each for each in results]


@declare(
    "gru_unit",
    "Input, HiddenPrev, Weight, Bias; activation, gate_activation, origin_mode -> Hidden",
)
def gru_step(
    x: Tensor,
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    activation: str | int = "tanh",
    gating: str | int = "sigmoid",
    gate_keeps: bool = False,
) -> Tensor:
    """The weight's numbers are those of two matrices in turn: the gates', and the candidate's."""
    width, numbers = weight.shape[0], weight.flatten()
    for_gates, for_candidate = numbers[: 2 * width * width], numbers[2 * width * width :]
    x = x if bias is None else x + bias
    gates = _activation(gating)(x[:, : 2 * width] + hidden @ for_gates.reshape([width, -1]))
    update, reset = gates.split(2, -1)
    recurred = (reset * hidden) @ for_candidate.reshape([width, width])
    candidate = _activation(activation)(x[:, 2 * width :] + recurred)
    return (
        ops.lerp(candidate, hidden, update) if gate_keeps else ops.lerp(hidden, candidate, update)
    )


@declare(
    "gru",
    "Input:ragged, H0, Weight, Bias; activation, gate_activation, origin_mode, is_reverse "
    "-> Hidden",
)
def gru(
    x: Ragged,
    hidden: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    activation: str = "tanh",
    gating: str = "sigmoid",
    gate_keeps: bool = False,
    is_backward: bool = False,
) -> Ragged:
    def step(given: Tensor, states: States) -> States:
        return [gru_step(given, states[0], weight, bias, activation, gating, gate_keeps)]

    return _scan(step, x, [hidden], int(weight.shape[0]), is_backward)[0]


@declare(
    "lstm",
    "Input:ragged, H0, C0, Weight, Bias; use_peepholes, is_reverse, gate_activation, "
    "cell_activation, candidate_activation -> Hidden, Cell",
)
def lstm(
    x: Ragged,
    hidden: Tensor | None,
    memory: Tensor | None,
    weight: Tensor,
    bias: Tensor,
    has_peepholes: bool = True,
    is_backward: bool = False,
    gating: str = "sigmoid",
    showing: str = "tanh",
    proposing: str = "tanh",
) -> tuple[Ragged, ...]:
    """After the four biases come the peepholes: weights by which the gates see the memory."""
    width, gate, numbers = int(weight.shape[0]), _activation(gating), bias.flatten()
    peepholes = numbers[4 * width :] if has_peepholes else ops.zeros([3 * width], bias.dtype)
    to_admit, to_keep, to_show = peepholes.split(3)

    def step(given: Tensor, states: States) -> States:
        hidden, memory = states
        candidate, admit, keep, show = (given + numbers[: 4 * width] + hidden @ weight).split(4, -1)
        admitted = gate(admit + memory * to_admit) * _activation(proposing)(candidate)
        memory = admitted + gate(keep + memory * to_keep) * memory
        return [gate(show + memory * to_show) * _activation(showing)(memory), memory]

    return tuple(_scan(step, x, [hidden, memory], width, is_backward))
