"""`decorate`: 16-bit weights, of which the optimizer keeps float32 masters."""

from collections.abc import Iterator
from typing import Any

from sampan.amp.casting import checked_dtype, checked_level
from sampan.core.dtype import DType, DTypeName, as_dtype, float16, float32
from sampan.core.errors import DataError, caller_location
from sampan.core.lists import as_list
from sampan.nn import normalisation as norms
from sampan.nn.layer import Layer
from sampan.ops.elementwise import widen

_BATCH_NORMS = (
    norms.BatchNorm,
    norms.BatchNorm1D,
    norms.BatchNorm2D,
    norms.BatchNorm3D,
    norms.SyncBatchNorm,
)
_OTHER_NORMS = norms.LayerNorm, norms.InstanceNorm1D, norms.InstanceNorm2D, norms.InstanceNorm3D


def decorate(
    models: Any,
    optimizers: Any = None,
    level: str = "O1",
    dtype: DTypeName = "float16",
    master_weight: bool | None = None,
    save_dtype: DTypeName | None = None,
    master_grad: bool = False,
    excluded_layers: Any = None,
) -> Any:
    """At level O2, cast layers' parameters to `dtype`, in place. Other levels change nothing.

    Batch norms stay float32, as do layer and instance norms with float16, and `excluded_layers`:
    layers or their classes. `save_dtype` is that of `state_dict`, and with `master_grad` gradients
    add up in float32. Returns `models`, with `optimizers` if they were given.
    """
    low = checked_dtype(dtype)
    if checked_level(level) == "O2":
        if not all(isinstance(x, Layer) for x in as_list(models)):
            raise DataError(f"{caller_location()}: models must be a Layer or a list of them.")
        kept = [*as_list(excluded_layers), *_BATCH_NORMS, *(_OTHER_NORMS if low is float16 else ())]
        for model in as_list(models):
            for layer in _layers_outside(model, kept):
                _narrow(layer, low, master_grad)
            model._save_dtype = None if save_dtype is None else as_dtype(save_dtype)
        for optimizer in as_list(optimizers):
            optimizer._multi_precision = master_weight is not False
    return models if optimizers is None else (models, optimizers)


def _layers_outside(layer: Layer, kept: list[Any]) -> Iterator[Layer]:
    if not any(isinstance(layer, x) if isinstance(x, type) else layer is x for x in kept):
        yield layer
        for child in layer.children():
            yield from _layers_outside(child, kept)


def _narrow(layer: Layer, dtype: DType, master_grad: bool) -> None:
    for x in layer.parameters(include_sublayers=False):
        if x.dtype is float32:
            x.source, x.grad = x.detach().astype(dtype).source, None
            if master_grad and not x.stop_gradient:
                x.register_hook(widen)
    layer._dtype = dtype.name  # An edit, which also outdates the graphs that hold the old weights.
