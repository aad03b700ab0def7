"""The public names, flags and routes, against a list in which a change shows in review.

To accept a change: python -m tests.test_surface
"""

import importlib
import inspect
import re
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from types import ModuleType
from unittest.mock import Mock

from typer.main import get_command

ROOT = Path(__file__).parent.parent
LIST = ROOT / "tests/surface.txt"


def parameters(function):
    """Without annotations, which no call depends on."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return ""
    bare = [x.replace(annotation=x.empty) for x in signature.parameters.values()]
    text = str(signature.replace(parameters=bare, return_annotation=signature.empty))
    return re.sub(r" at 0x\w+", "", text)


def names(module, seen):
    for name in sorted(module.__all__):
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        if isinstance(value, ModuleType):
            yield path
            if value not in seen and hasattr(value, "__all__"):
                yield from names(seen.setdefault(value, value), seen)
        elif not callable(value):
            yield path
        elif (first := seen.setdefault(id(value), path)) != path:
            yield f"{path} = {first}"
        else:
            yield f"{path}{parameters(value)}"
            yield from members(value, path, seen) if isinstance(value, type) else ()


def members(kind, path, seen):
    """Those of a base class are listed once, under the first class that has them."""
    for base in kind.__mro__:
        if base.__module__.startswith("sampan") and seen.setdefault(base, path) == path:
            for name in sorted(x for x in vars(base) if not x.startswith("_")):
                member = getattr(base, name, None)
                yield f"{path}.{name}{parameters(member) if callable(member) else ''}"


def flags():
    from sampan.cli.main import app

    for name, command in sorted(get_command(app).commands.items()):
        for each in command.params:
            default = "" if each.default in (None, False) else f" = {each.default}"
            yield f"sampan {name} {' '.join([*each.opts, *each.secondary_opts])}{default}"


def routes():
    from sampan.serving.clicks import click_app
    from sampan.serving.limits import Limits
    from sampan.serving.meters import Meters
    from sampan.serving.texts import text_app

    follower = Mock(**{"look.return_value": False})
    apps = {
        "encoder": text_app(Mock(), "", True, Limits(), Meters("tokens"), nullcontext),
        "click model": click_app(follower, Limits(), Meters("rows"), nullcontext),
    }
    for kind, app in apps.items():
        for path, methods in app.openapi()["paths"].items():
            for method, route in methods.items():
                body = route.get("requestBody", {}).get("content", {}).get("application/json")
                fields = f" {{{', '.join(body['schema']['properties'])}}}" if body else ""
                yield f"{kind}: {method.upper()} {path}{fields}"


def surface():
    seen, roots = {}, map(importlib.import_module, ["sampan", "sampan.devices"])
    listed = (line for root in roots for line in names(root, seen))
    return list(dict.fromkeys([*flags(), *routes(), *listed]))


def test_the_surface_is_as_listed():
    # In a new process, since other tests add to what they import.
    script = "from tests.test_surface import surface; print(*surface(), sep='\\n')"
    found = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    listed, found = set(LIST.read_text().splitlines()), set(found.splitlines())
    assert not listed - found, "programs may use these, so they must keep working"
    assert not found - listed, "if these are meant to be public, run: python -m tests.test_surface"


if __name__ == "__main__":
    LIST.write_text("".join(f"{line}\n" for line in surface()))
