"""The other ways in which Paddle 3 lets a call be spelt."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from sampan.core.size import Size
from sampan.core.tensor import Tensor

Function = TypeVar("Function", bound=Callable[..., Tensor])


def takes_dim(function: Function) -> Function:
    """`dim=` stands for `axis=`."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Tensor:
        if "dim" in kwargs and "axis" not in kwargs:
            kwargs["axis"] = kwargs.pop("dim")
        return function(*args, **kwargs)

    return call  # type: ignore[return-value]


def takes_sizes(function: Function) -> Function:
    """`zeros(2, 3)` stands for `zeros([2, 3])`."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Tensor:
        if len(args) > 1 and isinstance(args[1], int | np.integer | Size):
            args = (args,)
        return function(*args, **kwargs)

    return call  # type: ignore[return-value]
