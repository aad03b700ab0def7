"""What the commands that run an encoder share."""

from collections.abc import Iterable, Sized
from pathlib import Path
from typing import Annotated

from typer import Option

from sampan.cli.progress import progress

AS_SAVED = "the model's own"

TokenizerFolder = Annotated[
    str | None,
    Option(metavar="DIR", help="The tokeniser's folder, for an export.", show_default=AS_SAVED),
]
MaxLength = Annotated[
    int | None, Option(help="Give the model at most this many tokens.", show_default=AS_SAVED)
]


def count_texts(source: Path, chunks: Iterable[Sized]) -> int | None:
    """Reading costs little beside a model, and meets a bad line before hours of work are lost."""
    if source.is_fifo() or source.parent in (Path("/dev"), Path("/dev/fd")):
        return None  # A stream can be read only once.
    total = 0
    with progress("checking", "texts") as advance:
        for chunk in chunks:
            total += len(chunk)
            advance(len(chunk))
    return total
