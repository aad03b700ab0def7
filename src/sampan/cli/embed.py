"""`sampan embed`: texts to vectors, in a .npy file or a table."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.lib.format import write_array_header_1_0
from typer import Argument, Option

from sampan.cli.log_options import Encoding, FileFormat, Keep, SkipBadLines, kept_names
from sampan.cli.options import DeviceName, PrecisionName, Threads
from sampan.cli.ordering import Write, in_order
from sampan.cli.output import check_output, is_parquet_name, is_table_output
from sampan.cli.profiles import Profile, profiled
from sampan.cli.progress import say
from sampan.cli.texts import (
    MaxLength,
    Normalize,
    PoolingName,
    Prefix,
    Revision,
    TokenizerFolder,
    beside_results,
    count_texts,
    own_progress,
    totals,
)
from sampan.core.dtype import HostArray
from sampan.core.precision import EncoderPrecision
from sampan.core.system import atomic_write
from sampan.distributed.world import start
from sampan.tables import Format, Reading, Texts
from sampan.tables.table import Kept
from sampan.tables.texts import Item


def embed(
    model: Annotated[
        str, Argument(metavar="MODEL", help="A folder, a Hugging Face name or a Paddle export.")
    ],
    sources: Annotated[
        list[str],
        Argument(
            metavar="INPUT...", help="A text per line, or CSV, TSV, JSON Lines or Parquet files."
        ),
    ],
    out: Annotated[
        Path, Option(help="The file to write, a row per text: float32 .npy, or a table.")
    ],
    column: Annotated[str | None, Option(help="The column that holds the texts.")] = None,
    keep: Keep = None,
    format: FileFormat = Format.AUTO,
    encoding: Encoding = Reading.encoding,
    skip_bad_lines: SkipBadLines = Reading.skip_bad_lines,
    tokenizer: TokenizerFolder = None,
    threads: Threads = None,
    device: DeviceName = None,
    precision: PrecisionName = EncoderPrecision.FLOAT32,
    pooling: PoolingName = None,
    normalize: Normalize = None,
    max_length: MaxLength = None,
    prefix: Prefix = None,
    revision: Revision = None,
    profile: Profile = False,
) -> None:
    """Turn texts into vectors with a pretrained encoder."""
    from sampan.text import Encoder

    start()
    kept, reading = kept_names(keep), Reading(format, encoding, skip_bad_lines)
    is_table = is_table_output(out, kept)
    texts = Texts(sources, column, reading, keep=kept, typed=is_parquet_name(out))
    total = count_texts(texts)
    check_output(out, *texts.paths)

    encoder = Encoder.from_pretrained(
        model,
        precision.value,
        threads=threads,
        tokenizer=tokenizer,
        pooling=pooling and pooling.value,
        normalize=normalize,
        max_length=max_length,
        prefix=prefix,
        revision=revision,
    )
    say(encoder.describe(vectors=True))
    if profile:
        encoder.embed([""])  # Making the plan runs steps that are not the model's.
    started, rows, truncated = time.perf_counter(), 0, 0
    width = encoder.dimension

    def run(items: Iterable[Item]) -> Iterator[HostArray]:
        nonlocal truncated
        for batch in encoder.stream(text for (text,) in items):
            truncated += batch.truncated
            advance(len(batch.vectors))
            yield from batch.vectors

    with (
        profiled(profile),
        in_order(out, _table(out, kept, width) if is_table else _array(out, width)) as write,
        own_progress("embedding", total) as advance,
    ):
        for part, results in beside_results(texts, run):
            vectors = np.stack(results)
            vectors[[item is None for item in part.items]] = np.nan
            write(part.kept, vectors)
            rows += len(vectors)
    rows, truncated = totals(rows, truncated)
    say(f"truncated: {truncated:,} of {rows:,} texts")
    say(f"wrote {out}: {rows:,} x {width}, in {time.perf_counter() - started:.1f} s")


@contextmanager
def _table(out: Path, keep: Sequence[str], width: int) -> Iterator[Write[HostArray]]:
    import pyarrow as pa

    from sampan.cli.results import result_table

    def column(vectors: HostArray) -> Kept:
        return {"vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), width)}

    with result_table(out, keep, column(np.zeros(0, np.float32))) as table:
        yield lambda kept, vectors: table.add(kept, column(vectors))


@contextmanager
def _array(out: Path, width: int) -> Iterator[Write[HostArray]]:
    """NumPy leaves room for the row count to grow, so a later header fits over the first."""
    header = {"descr": np.dtype("float32").str, "fortran_order": False}
    with atomic_write(out) as file:
        write_array_header_1_0(file, header | {"shape": (0, width)})
        first = file.tell()
        yield lambda _, vectors: file.write(vectors.tobytes())
        rows = (file.tell() - first) // (4 * width)
        file.seek(0)
        write_array_header_1_0(file, header | {"shape": (rows, width)})
