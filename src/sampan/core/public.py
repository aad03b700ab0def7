"""Public namespaces: what they list, what they import late, and what they say of a missing name."""

import importlib
import sys
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any

from sampan.core.errors import suggest


def lacking(name: str, known: Iterable[str] = ()) -> str:
    return (
        f"{name} does not exist. If Paddle has it, it is one of the names that sampan lacks; "
        f"docs/paddle.md says what is covered.{suggest(name.rpartition('.')[2], known, 0.8)}"
    )


class MissingModules:
    """The last resort of `import`: it says of a missing module of ours what `publish` would."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name.startswith("sampan."):
            raise ModuleNotFoundError(lacking(name, dir(sys.modules[name.rpartition(".")[0]])))


sys.meta_path.append(MissingModules)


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
        if name not in late:
            raise AttributeError(lacking(f"{module}.{name}", public))
        found = importlib.import_module(late[name])
        namespace[name] = found if late[name].endswith(f".{name}") else getattr(found, name)
        return namespace[name]

    namespace["__getattr__"], namespace["__dir__"] = find, lambda: public


def import_all(package: str) -> None:
    """Import each module of a package, so that what it declares is registered."""
    import pkgutil

    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{module.name}")
