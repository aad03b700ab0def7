"""The options of `sampan train`, from flags and from a TOML file, by one schema."""

import inspect
import json
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import Field, fields
from datetime import date
from enum import Enum
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from typer import Argument, Option

from sampan.cli.log_options import assigned, listed, size
from sampan.core.errors import DataError, suggest
from sampan.ranking.job.config import Columns, Config, Run, Schedule
from sampan.ranking.options import flag
from sampan.ranking.retention import Retention
from sampan.ranking.settings import Settings

PARTS: dict[type, str] = {
    Run: "Files and machine",
    Columns: "Columns",
    Settings: "Model and table",
    Schedule: "A job over days and passes",
    Retention: "A job's shrinks and exports",
}
OPTIONS = {x.name: (part, x) for part in PARTS for x in fields(part)}
KINDS: dict[str, Any] = {name: x for part in PARTS for name, x in get_type_hints(part).items()}
PATHS = {"files", "out", "valid", "init_from", "table_folder", "logs", "network"}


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
    given |= {n: _checked(n, x, flag(n)) for n, x in flags.items() if x not in (None, [])}
    parts = (part(**{n: x for n, x in given.items() if OPTIONS[n][0] is part}) for part in PARTS)
    # A file is the whole truth, so that a setting goes back to its default when its line goes.
    config = Config._make([*parts, frozenset(OPTIONS if file else given)])
    config.check()
    return config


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
        value = _checked(name, value, f"{path}: {key}")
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


def _checked(name: str, given: Any, place: str) -> Any:
    from pydantic import ConfigDict, TypeAdapter, ValidationError

    kind, value = _plain(KINDS[name]), str(given) if isinstance(given, date) else given
    several = value if isinstance(value, list) else [value]
    if name == "table_memory":
        value = size(str(value))
    elif get_origin(kind) is tuple:
        value = several if name == "files" else listed([str(each) for each in several])
    elif get_origin(kind) is dict and not isinstance(value, dict):
        value = assigned([str(each) for each in several], flag(name))
        value = {n: _literal(x) for n, x in value.items()} if get_args(kind)[1] is Any else value
    elif _is_choice(kind):
        value = str(value).lower()
    try:
        if isinstance(value, bool) and kind is not bool:
            raise DataError(f"{place} is {given!r}, but it is not a switch. Give it a value.")
        checked = TypeAdapter(kind, config=ConfigDict(coerce_numbers_to_str=True))
        value = checked.validate_python(value)
    except ValidationError as error:
        remedy = error.errors()[0]["msg"].replace("Input", "It")
        raise DataError(f"{place} is {given!r}. {remedy}.") from None
    if kind is Path and "://" in str(given):
        raise DataError(f"{place} is {given!r}, but only logs may be URLs. Give a mounted folder.")
    return value


def _literal(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text)
    return text


def _annotation(panel: str, x: Field[Any]) -> Any:
    kind, (help, metavar, shown) = _plain(KINDS[x.name]), x.metadata.values()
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
    if _is_choice(kind):
        help, metavar = f"{help} One of {', '.join(kind)}.", "NAME"
    described = {"help": help, "metavar": metavar, "show_default": shown or False}
    option = Option(**described, case_sensitive=False, rich_help_panel=panel)
    return Annotated[kind | None, option]


def _plain(kind: Any) -> Any:
    return get_args(kind)[0] if NoneType in get_args(kind) else kind


def _is_choice(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Enum)
