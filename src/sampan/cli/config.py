"""The options of `sampan train`, from flags and from a TOML file, by one schema."""

import inspect
import tomllib
from collections.abc import Mapping
from dataclasses import Field
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from typer import Argument, Option

from sampan.core.errors import DataError, suggest
from sampan.ranking.job.config import Config
from sampan.ranking.job.values import OPTIONS, PARTS, checked, config_of, is_choice, kind_of
from sampan.ranking.options import flag

PATHS = {"files", "out", "valid", "init_from", "table_folder", "logs", "network", "tensorboard"}


def parameters() -> list[inspect.Parameter]:
    """For Typer. Each is None unless it is given."""
    kind = inspect.Parameter.KEYWORD_ONLY
    return [
        inspect.Parameter(name, kind, default=None, annotation=_annotation(PARTS[part], x))
        for name, (part, x) in OPTIONS.items()
    ]


def config_from(file: Path | None, flags: Mapping[str, Any]) -> Config:
    """A flag overrides the file."""
    given = _in_file(file) if file else {}
    given |= {n: checked(n, x, flag(n)) for n, x in flags.items() if x not in (None, [])}
    # A file is the whole truth, so that a setting goes back to its default when its line goes.
    return config_of(given)._replace(given=frozenset(OPTIONS if file else given))


def _in_file(path: Path) -> dict[str, Any]:
    try:
        keys = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise DataError(f"{path}: this is not TOML in UTF-8 ({error}). Correct it.") from None
    given: dict[str, Any] = {}
    for key, value in keys.items():
        if (name := key.replace("-", "_").lower()) not in OPTIONS:
            flat = " All keys stand at the top, in no section." * isinstance(value, dict)
            raise DataError(f"{path}: there is no setting {key!r}.{suggest(name, OPTIONS)}{flat}")
        if name in given:
            raise DataError(f"{path}: {name} is given twice. Keep one.")
        value = checked(name, value, f"{path}: {key}")
        given[name] = _beside(path.parent, name, value) if name in PATHS else value
    return given


def _beside(folder: Path, name: str, value: Any) -> Any:
    """A relative path is from the config's folder, wherever the command is run."""
    if isinstance(value, tuple):
        return tuple(_beside(folder, name, each) for each in value)
    if isinstance(value, Path):
        return folder / value
    is_path = ".py:" in value if name == "network" else "://" not in value
    return str(folder / value) if is_path else value


def _annotation(panel: str, x: Field[Any]) -> Any:
    kind, (help, metavar, shown) = kind_of(x.name), x.metadata.values()
    default: Any = x.default
    if x.name == "files":
        return Annotated[list[str] | None, Argument(metavar=metavar, help=help)]
    if get_origin(kind) is tuple and get_args(kind)[0] is not str:
        kind, shown = str, ",".join(map("{:g}".format, default))
    elif get_origin(kind) in (tuple, dict):
        kind = list[str]
    elif kind is Path or x.name == "table_memory":
        kind = str
    elif default is not None and kind is not bool:
        shown = str(default)
    if is_choice(kind):
        help, metavar = f"{help} One of {', '.join(kind)}.", "NAME"
    described = {"help": help, "metavar": metavar, "show_default": shown or False}
    option = Option(**described, case_sensitive=False, rich_help_panel=panel)
    return Annotated[kind | None, option]
