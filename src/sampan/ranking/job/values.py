"""The options of training as users spell them: in flags, in a config file or in Python."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from datetime import date
from enum import Enum
from pathlib import Path
from types import NoneType
from typing import Any, get_args, get_origin, get_type_hints

from sampan.core.errors import DataError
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


def config_of(given: Mapping[str, Any]) -> Config:
    """From values that have been checked."""
    parts = (part(**{n: x for n, x in given.items() if OPTIONS[n][0] is part}) for part in PARTS)
    config = Config._make([*parts, frozenset(given)])
    config.check()
    return config


def kind_of(name: str) -> Any:
    """An option's type, when it has a value."""
    kind = KINDS[name]
    return get_args(kind)[0] if NoneType in get_args(kind) else kind


def is_choice(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Enum)


def checked(name: str, given: Any, place: str) -> Any:
    """The value as the option's field has it. `place` is where the user gave it."""
    from pydantic import ConfigDict, TypeAdapter, ValidationError

    kind, value = kind_of(name), str(given) if isinstance(given, date) else given
    several = value if isinstance(value, list) else [value]
    if name == "table_memory":
        value = size(str(value))
    elif get_origin(kind) is tuple:
        value = several if name == "files" else listed([str(each) for each in several])
    elif get_origin(kind) is dict and not isinstance(value, dict):
        value = assigned([str(each) for each in several], flag(name))
        value = {n: _literal(x) for n, x in value.items()} if get_args(kind)[1] is Any else value
    elif is_choice(kind):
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


def listed(given: list[str] | None) -> list[str]:
    """From an option that is repeated, or has commas."""
    return [name for names in given or () for name in names.split(",") if name.strip()]


def assigned(given: list[str] | None, option: str) -> dict[str, str]:
    """Each column's value, from `A,B=VALUE`. The value may hold commas and equals signs."""
    values: dict[str, str] = {}
    for text in given or ():
        names, _, value = text.partition("=")
        if not listed([names]) or not value:
            raise DataError(f"{option} is {text!r}. Give a column, '=' and its value.")
        for name in listed([names]):
            if values.setdefault(name, value) != value:
                raise DataError(f"{option} gives {name!r} two values. Choose one.")
    return values


def size(given: str | None) -> int | None:
    """In bytes."""
    if given is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", given.lower())):
        raise DataError(f"--table-memory is {given!r}. Give a size such as 512MB or 2GiB.")
    number, prefix, binary = match.groups(" ")
    return int(float(number) * (1024 if binary == "i" else 1000) ** " kmgt".index(prefix))
