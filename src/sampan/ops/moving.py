"""Copying a tensor to another device, and its gradient back."""

from collections.abc import Sequence
from dataclasses import dataclass

from sampan.core.device import Array, Device
from sampan.core.errors import caller_location
from sampan.core.mode import CannotCapture, changed, mode
from sampan.core.op import Form, Gradients, Op
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor


@dataclass(frozen=True)
class Move(Op):
    """A copy on another device. A plan has one device, so this is never in a graph."""

    source: Device
    target: Device
    name = "to"
    form = Form.HOST

    def infer(self, x: Spec) -> Spec:
        return x

    def run(self, inputs: Sequence[Array], spec: Spec) -> Array:
        return inputs[0].on(self.target)

    def gradient(self, grad: Tensor, *_: Tensor) -> Gradients:
        return [moved(grad, self.source)]


def moved(x: Tensor, device: Device) -> Tensor:
    if x._device is device:
        return x
    if mode.capture:
        raise CannotCapture(f"{caller_location()} moves a tensor to another device")
    with changed("casts", None):
        return Move(x._device, device)(x)
