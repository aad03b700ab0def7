"""The names of a head's outputs, from a user's file."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import dropwhile
from numbers import Integral
from operator import not_
from pathlib import Path
from typing import Any

from sampan.core.errors import DataError
from sampan.tables.source import read_blocks

_SEPARATOR = r"(?P<separator>\s*[\t,;:]\s*|\s+)"
_NUMBER = r'"?(?P<number>\d+)"?'
_BLANK = " \t\xa0,;"  # A spreadsheet ends its rows with the separators of empty cells.
_NUMBERED = (
    re.compile(rf"{_NUMBER}{_SEPARATOR}(?P<label>.+)"),
    re.compile(rf"(?P<label>.+?){_SEPARATOR}{_NUMBER}"),
)


def read_labels(path: Path) -> list[str]:
    """A label a line, with or without its number; or JSON, as a list or a map either way round."""
    text = b"".join(block.data for block in read_blocks(path)).decode()
    if path.suffix.lower() == ".json":
        with _blaming(path):
            return _in_order(json.loads(text))
    lines = [stripped for line in re.split(r"[\r\n]", text) if (stripped := line.strip(_BLANK))]
    for pattern in _NUMBERED:
        # Above numbered lines, those without a number are a title and a header.
        matches = list(dropwhile(not_, map(pattern.fullmatch, lines)))
        numbered = {int(x["number"]): _label(x) for x in matches if x}
        counts_on = sorted(numbered) in (list(range(x, x + len(matches))) for x in (0, 1))
        # A number may be part of a name, as in `class 0`, `class 1` or `other`, `1 day`.
        are_names = all(x and x["separator"] == " " for x in matches)
        if counts_on and not (are_names and len(set(numbered.values())) < len(lines)):
            return [numbered[number] for number in sorted(numbered)]
    return lines


def _label(line: re.Match[str]) -> str:
    """In a table, the first cell apart from the number."""
    delimiter = mark if (mark := line["separator"].strip()) in (",", ";") else "\t"
    return next(csv.reader([line["label"]], delimiter=delimiter))[0]


def _in_order(content: Any) -> list[str]:
    if isinstance(content, Mapping):
        content = content.get("id2label", content)
    if isinstance(content, Mapping):
        if all(isinstance(x, Integral) for x in content.values()):
            content = {number: label for label, number in content.items()}
        numbered = {int(number): label for number, label in content.items()}
        content = [numbered.get(number) for number in range(len(numbered))]
    if not isinstance(content, list) or not all(isinstance(x, str | int) for x in content):
        raise ValueError("a label is missing, or is not text")
    return list(map(str, content))


@contextmanager
def _blaming(source: object) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise DataError(
            f"{source}: this is not a list of labels, or a map between them and their numbers "
            f"from 0 on ({error}). Mend it, or give a text file with a label a line."
        ) from None


def checked_labels(labels: Iterable[str], count: int | None, source: object) -> list[str]:
    with _blaming(source):
        names = _in_order(labels) if isinstance(labels, Mapping) else list(map(str, labels))
    if count is not None and len(names) != count:
        start = f", starting with {names[0]!r}" if names else ""
        raise DataError(
            f"{source}: there are {len(names)} labels{start}, but the head has {count} outputs. "
            "Give one for each, a line each in their order, with no header."
        )
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise DataError(f"{source}: the label {repeated[0]!r} comes twice. Name each output apart.")
    return names
