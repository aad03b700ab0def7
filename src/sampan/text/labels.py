"""The names of a head's outputs, from a user's file."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sampan.core.errors import DataError
from sampan.tables.source import read_blocks

_SEPARATOR = r"\s*[\t,;:]\s*|\s+"
_NUMBERED = (
    re.compile(rf"(?P<number>\d+)(?:{_SEPARATOR})(?P<label>.+)"),
    re.compile(rf"(?P<label>.+?)(?:{_SEPARATOR})(?P<number>\d+)"),
)


def read_labels(path: Path) -> list[str]:
    """A label a line, with or without its number; or JSON, as a list or a map either way round."""
    text = b"".join(block.data for block in read_blocks(path)).decode()
    if path.suffix.lower() == ".json":
        try:
            return _from_json(json.loads(text))
        except (ValueError, TypeError) as error:
            raise DataError(
                f"{path}: this is not a list of labels, or a map between them and their numbers "
                f"from 0 on ({error}). Mend it, or give a text file with a label a line."
            ) from None
    lines = [stripped for line in re.split(r"[\r\n]", text) if (stripped := line.strip())]
    for pattern in _NUMBERED:
        # Among numbered lines, a header is the one without a number.
        matches = [pattern.fullmatch(line) for line in lines]
        matches = matches[1:] if len(matches) > 2 and not matches[0] else matches
        numbered = {int(x["number"]): x["label"].strip('"') for x in matches if x}
        if sorted(numbered) == list(range(len(matches))):
            return [numbered[number] for number in range(len(matches))]
    return lines


def _from_json(content: Any) -> list[str]:
    if isinstance(content, dict):
        content = content.get("id2label", content)
        if all(type(x) is int for x in content.values()):
            content = {number: label for label, number in content.items()}
        numbered = {int(number): label for number, label in content.items()}
        content = [numbered.get(number) for number in range(len(numbered))]
    if not isinstance(content, list) or not all(isinstance(x, str | int) for x in content):
        raise ValueError("a label is missing, or is not text")
    return list(map(str, content))


def checked_labels(labels: Iterable[str], count: int | None, source: object) -> list[str]:
    names = list(map(str, labels))
    if count is not None and len(names) != count:
        start = f", starting with {names[0]!r}" if names else ""
        raise DataError(
            f"{source}: there are {len(names)} labels{start}, but the head has {count} outputs. "
            "Give one for each, a line each in their order, with no header."
        )
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise DataError(f"{source}: the label {repeated[0]!r} comes twice. Name each output apart.")
    return names
