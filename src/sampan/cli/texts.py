"""What the commands that run an encoder share."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from enum import StrEnum
from itertools import islice, tee
from pathlib import Path
from typing import Annotated, TypeVar

import numpy as np
from typer import Option

from sampan.cli.progress import progress, say
from sampan.distributed.world import current
from sampan.tables import Texts
from sampan.tables.locations import is_own
from sampan.tables.texts import Item, Items

AS_SAVED = "the model's own"
PART_ROWS = 64

Result = TypeVar("Result")


class Pooling(StrEnum):
    MEAN = "mean"
    CLS = "cls"
    POOLER = "pooler"


TokenizerFolder = Annotated[
    str | None,
    Option(metavar="DIR", help="The tokeniser's folder, for an export.", show_default=AS_SAVED),
]
Revision = Annotated[
    str | None,
    Option(
        metavar="REV", help="A Hugging Face model's commit, tag or branch.", show_default="main"
    ),
]
PoolingName = Annotated[
    Pooling | None,
    Option(help="How tokens become one vector.", case_sensitive=False, show_default=AS_SAVED),
]
Normalize = Annotated[
    bool | None, Option(help="Scale each vector to length 1.", show_default=AS_SAVED)
]
Prefix = Annotated[str | None, Option(help="Put this before each text.", show_default=AS_SAVED)]
TaskName = Annotated[
    str | None,
    Option(help="classify, multi-label, regress, rerank, tag or answer.", show_default=AS_SAVED),
]
LabelsFile = Annotated[
    Path | None, Option(metavar="FILE", help="A label a line.", show_default=AS_SAVED)
]
AnswerTokens = Annotated[
    int | None, Option(min=1, help="The most tokens in an answer.", show_default="15")
]
MaxLength = Annotated[
    int | None, Option(help="Give the model at most this many tokens.", show_default=AS_SAVED)
]


def count_texts(texts: Texts) -> int | None:
    """This worker's. Reading costs little beside a model, and meets a bad line before hours of
    work are lost."""
    if any(map(is_own, texts.paths)):
        return None  # A stream can be read only once.
    total = 0
    with progress("checking", "texts") as advance:
        for chunk in texts:
            total += len(chunk.items)
            advance(len(chunk.items))
    texts.bad_lines.add_up(current())
    (every,) = totals(total)
    where = " and ".join(f"column {name!r}" for name in texts.columns) or "one a line"
    say(f"input: {every:,} {'pairs' if texts.columns[1:] else 'texts'}, {where}")
    return total


def totals(*counts: int) -> list[int]:
    """Over all workers."""
    return list(map(int, current().sum(np.array(counts, np.int64))))


def own_progress(title: str, total: int | None) -> AbstractContextManager[Callable[[int], None]]:
    """Workers do not wait for each other until the end, so the one that speaks shows its own."""
    workers = current().size
    return progress(
        title if workers == 1 else f"{title}, on 1 of {workers} workers", "texts", total
    )


def beside_results(
    texts: Texts, run: Callable[[Iterable[Item]], Iterator[Result]]
) -> Iterator[tuple[Items, list[Result]]]:
    """Each part of the input, and what `run` made of it. A skipped line is run as empty text."""
    ahead, behind = tee(part for chunk in texts for part in chunk.parts(PART_ROWS))
    empty = ("",) * max(1, len(texts.columns))
    results = run(item or empty for part in ahead for item in part.items)
    for part in behind:
        yield part, list(islice(results, len(part.items)))
    next(results, None)  # Even with no texts, `run` checks its options.
