"""Functions that do one thing in training and another in testing."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

from sampan.core.mode import mode
from sampan.core.tensor import Tensor

Arguments = ParamSpec("Arguments")


def phased(function: Callable[Arguments, Tensor]) -> Callable[Arguments, Tensor]:
    """For one that takes `training`. A static program is built once and serves both phases."""

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Tensor:
        if not (mode.capture and mode.capture.is_lasting):
            return function(*args, **kwargs)
        testing = inspect.signature(function).bind(*args, **kwargs)
        testing.arguments["training"] = False
        tested = function(*testing.args, **testing.kwargs)
        return mode.capture.record_phases(lambda: function(*args, **kwargs), tested)

    return call
