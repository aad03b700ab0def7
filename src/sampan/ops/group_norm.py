"""Normalising channels in groups."""

from sampan.core.tensor import Tensor
from sampan.ops.elementwise import cast, widen
from sampan.ops.views import Reshape


def normalise_groups(
    x: Tensor, weight: Tensor, bias: Tensor, groups: int, epsilon: float, last: bool
) -> Tensor:
    wide = widen(x).moveaxis(2, 1) if last else widen(x)
    batch, channels, places = wide.shape
    rows = Reshape((batch, groups, channels // groups * places))(wide)
    centred = rows - rows.mean(2, keepdim=True)
    normal = centred * ((centred * centred).mean(2, keepdim=True) + epsilon).rsqrt()
    result = Reshape(wide.spec.shape)(normal) * weight.unsqueeze(1) + bias.unsqueeze(1)
    return cast(result.moveaxis(1, 2) if last else result, x.dtype)
