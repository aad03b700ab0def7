"""Public namespaces: what they list, what they import late, and what they say of a missing name."""

import importlib
import sys
from collections.abc import Iterable, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from sampan.core.errors import suggest
from sampan.core.paths import FORWARDED


def lacking(name: str, known: Iterable[str] = ()) -> str:
    return (
        f"{name} does not exist. If Paddle has it, it is one of the names that sampan lacks; "
        f"docs/paddle.md says what is covered.{suggest(name.rpartition('.')[2], known, 0.8)}"
    )


class LastResort:
    """What `import` tries last: a module of Paddle's that forwards, or a word on its absence."""

    @classmethod
    def find_spec(cls, name: str, *_: object) -> ModuleSpec | None:
        if name in FORWARDED:
            return ModuleSpec(name, cls, is_package=True)  # type: ignore[arg-type]
        if name.startswith("sampan."):
            raise ModuleNotFoundError(lacking(name, dir(sys.modules[name.rpartition(".")[0]])))
        return None

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None  # An ordinary one.

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        home = importlib.import_module(source := FORWARDED[module.__name__])
        forward(vars(module), source)
        vars(module)["__all__"] = [name for name in home.__all__ if name in vars(home)]


sys.meta_path.append(LastResort)


def forward(namespace: dict[str, Any], source: str) -> None:
    """Let a module, given its `globals()`, also have the names of `source`."""

    def find(name: str) -> Any:
        if (path := f"{namespace['__name__']}.{name}") in FORWARDED:
            return importlib.import_module(path)
        if name.startswith("__"):
            raise AttributeError(lacking(path))
        return getattr(importlib.import_module(source), name)

    namespace["__getattr__"] = find
    namespace.setdefault("__path__", [])


def publish(namespace: dict[str, Any], late: Mapping[str, str] = {}) -> None:
    """Finish a public module, given its `globals()`.

    Without an `__all__`, all that it imported is public. `late` maps more names to the modules that
    are, or have, them. Those are imported on first use, so that a program pays for what it needs.
    """
    module = namespace["__name__"]
    own = [
        name
        for name, value in namespace.items()
        if not (name.startswith("_") or name == "TYPE_CHECKING" or value is publish)
        and not isinstance(value, ModuleType)
    ]
    public = namespace["__all__"] = sorted({*namespace.get("__all__", own), *late})

    def find(name: str) -> Any:
        if f"{module}.{name}" in FORWARDED:
            return importlib.import_module(f"{module}.{name}")
        if name not in late:
            raise AttributeError(lacking(f"{module}.{name}", public))
        found = importlib.import_module(late[name])
        namespace[name] = found if late[name].endswith(f".{name}") else getattr(found, name)
        return namespace[name]

    namespace["__getattr__"], namespace["__dir__"] = find, lambda: public
    namespace.setdefault("__path__", [])  # Or `import` would not ask `LastResort` for submodules.


def import_all(package: str) -> None:
    """Import each module of a package, so that what it declares is registered."""
    import pkgutil

    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{module.name}")
