"""`python -m sampan script.py ARGS`: run a Paddle program with `paddle` resolved to sampan."""

import importlib
import runpy
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

USAGE = """\
usage: python -m sampan script.py [ARGS]
       python -m sampan -m module [ARGS]

Runs a Paddle program, unedited, on sampan. For sampan's commands, run `sampan --help`."""


class PaddleAlias(MetaPathFinder, Loader):
    """Makes `paddle.x` the very module `sampan.x`, so that no class exists twice."""

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if name.partition(".")[0] != "paddle":
            return None
        return ModuleSpec(name, self, loader_state=importlib.import_module(f"sampan{name[6:]}"))

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        sys.modules[module.__name__] = module.__spec__.loader_state


def main(arguments: list[str]) -> None:
    if arguments[:1] in (["-h"], ["--help"]):
        return print(USAGE)
    if not arguments or arguments == ["-m"]:
        sys.exit(USAGE)
    sys.meta_path.insert(0, PaddleAlias())
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
        return None
    script = Path(arguments[0])
    if not script.exists():
        sys.exit(f"error: there is no script {script}.\n\n{USAGE}")
    sys.argv, sys.path[0] = arguments, str(script.resolve().parent)
    runpy.run_path(str(script), run_name="__main__")
    return None


if __name__ == "__main__":
    main(sys.argv[1:])
