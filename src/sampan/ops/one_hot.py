"""Class numbers as rows of zeros with a single one."""

from sampan.core.dtype import float32
from sampan.core.tensor import Name, Tensor
from sampan.ops.arguments import DimLike, as_dim
from sampan.ops.creation import arange
from sampan.ops.elementwise import cast
from sampan.ops.indexing import Gather

__all__ = ["one_hot"]


def one_hot(x: Tensor, num_classes: DimLike = -1, name: Name = None) -> Tensor:
    """float32, with a new last axis. By default the classes end at the greatest in x."""
    count = as_dim(num_classes)
    classes = arange(int(x.max()) + 1 if count == -1 else count)
    checked = Gather()(classes, x)  # It refuses a class that does not exist.
    return cast(checked.unsqueeze(-1) == classes, float32)
