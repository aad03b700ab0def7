"""The rule for recurrent networks."""

from sampan.core.dtype import int32, uint8
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.formats.export.calls import Further, call
from sampan.formats.export.lowering import rule
from sampan.ops.recurrence import Recurrence


@rule(Recurrence)
def recurrence(op: Recurrence, result: Spec, x: Tensor, *others: Tensor) -> Tensor:
    """The nodes of one network make the same call, so it is written once."""
    end = op.state_count + 4 * op.layers * op.directions
    states, weights = others[: op.state_count], others[op.state_count : end]
    lengths = {"SequenceLength": others[end].astype(int32)} if others[end:] else {}
    width = int(states[0].shape[2])
    results: dict[str, Spec | list[Spec]] = {
        "Out": Spec((*x.shape[:2], op.directions * width), x.dtype),
        "State": [state.spec for state in states],
        **dict.fromkeys(["Reserve", "DropoutState"], Spec((), uint8)),
    }
    outputs = call(
        "rnn",
        results,
        Input=x,
        PreState=states,
        WeightList=weights,
        **lengths,
        mode=op.kind,
        num_layers=op.layers,
        is_bidirec=op.directions == 2,
        input_size=int(x.shape[2]),
        hidden_size=width,
        dropout_prob=0.0,
        seed=0,
        is_test=True,
    )
    return Further(op.result, result)(outputs) if op.result else outputs
