"""Checks that a library makes of what it runs on, and of how it is called."""

import functools
import importlib
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

from sampan.core.errors import UnsupportedError, caller_location
from sampan.core.paths import PADDLE_VERSION


def try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise ImportError(err_msg or f"{module_name} is needed. Install it with pip.") from error


def require_version(min_version: str, max_version: str | None = None) -> None:
    least, own, most = map(_numbers, (min_version, PADDLE_VERSION, max_version or PADDLE_VERSION))
    if not least <= own <= most:
        raise UnsupportedError(
            f"{caller_location()}: this needs Paddle from {min_version} to "
            f"{max_version or 'the latest'}, and sampan has the API of {PADDLE_VERSION}."
        )


def _numbers(version: str) -> list[int]:
    return [*map(int, version.split(".")), 0, 0, 0][:4]


def deprecated(
    update_to: str = "", since: str = "", reason: str = "", level: int = 0
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A call passes in silence at level 0, warns at level 1 and fails at level 2."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        message = f"{function.__name__} is deprecated{since and f' since {since}'}."
        message += f"{update_to and f' Use {update_to}.'} {reason}".rstrip()

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if level == 2:
                raise RuntimeError(message)
            warnings.warn(message, DeprecationWarning, stacklevel=2)
            return function(*args, **kwargs)

        return call if level else function

    return decorate
