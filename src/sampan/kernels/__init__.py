"""The kernel language, and each op's kernel, written once in it."""

from sampan.kernels import (  # noqa: F401 - importing them registers their kernels.
    attention,
    elementwise,
    movement,
    products,
    rows,
    sparse,
)
