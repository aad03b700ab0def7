"""Descriptions of a captured function's inputs."""

from collections.abc import Sequence

from sampan.core.dtype import DTypeName, as_dtype


class InputSpec:
    """An argument's shape, with None or -1 for each size that varies, and its dtype."""

    def __init__(
        self, shape: Sequence[int | None], dtype: DTypeName = "float32", name: str | None = None
    ) -> None:
        self.shape = tuple(-1 if dim is None else dim for dim in shape)
        self.dtype = as_dtype(dtype)
        self.name = name

    def __repr__(self) -> str:
        return f"InputSpec({list(self.shape)}, {self.dtype.name!r}, {self.name!r})"
