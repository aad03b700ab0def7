"""What `Encoder` asks of a model, whether it comes from a checkpoint or from an export."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from sampan import nn
from sampan.core.tensor import Tensor
from sampan.text.tasks import Task


class Limits(NamedTuple):
    vocabulary: int
    positions: int
    segments: int  # 0 if the model reads none.
    length: int | None = None  # An export may take inputs of one length only,
    rows: int | None = None  # or batches of one size.


class Model(nn.Layer):
    """Each method takes ids, a Boolean mask and segments [batch, length], and gives float32."""

    path: Path
    limits: Limits
    padding_id: int
    width: int | None  # Of the hidden states, if it gives them.
    pooled_width: int | None
    unused_weights: Sequence[str] = ()

    task: Task | None = None
    labels: list[str]  # One for each of the head's outputs.
    why_no_task: str  # With a remedy.

    @property
    def first_weight(self) -> Tensor:
        layers = self.named_sublayers(include_self=True)
        held: Iterator[Tensor | None] = (x for _, y in layers for x in y._parameters.values())
        return next(x for x in held if x is not None)

    def hidden_states(self, ids: Tensor, mask: Tensor, segments: Tensor) -> Tensor:
        """[batch, length, width], with zeros in the padded rows."""
        raise NotImplementedError

    def pooled(self, ids: Tensor, mask: Tensor, segments: Tensor) -> Tensor:
        """The model's own vector for each text."""
        raise NotImplementedError

    def logits(self, ids: Tensor, mask: Tensor, segments: Tensor) -> Tensor:
        """[batch, outputs]; or [batch, length, outputs], with zeros in the padded rows."""
        raise NotImplementedError
