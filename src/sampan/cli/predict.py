"""`sampan predict`: a click model on a log, or an encoder's head on texts."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from sampan.cli import scores
from sampan.cli.kinds import AnyModel, is_click_model, refuse_for_clicks, refuse_for_encoder
from sampan.cli.log_options import Encoding, FileFormat, Keep, SkipBadLines, TableMemory, kept_names
from sampan.cli.options import DeviceName, PrecisionName, Threads
from sampan.cli.ordering import Write, in_order
from sampan.cli.output import check_output, is_parquet_name, is_table_output, require_text_name
from sampan.cli.progress import say
from sampan.cli.texts import (
    AnswerTokens,
    LabelsFile,
    MaxLength,
    Revision,
    TaskName,
    TokenizerFolder,
    beside_results,
    count_texts,
    own_progress,
    totals,
)
from sampan.core.precision import EncoderPrecision
from sampan.core.system import atomic_write
from sampan.distributed.world import start
from sampan.tables import Format, Reading, Texts
from sampan.tables.table import Kept

# JSON allows these in a string, but many readers end a line at them.
_LINE_ENDS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}

Results = list[tuple[dict[str, Any], bool]]  # Each with whether its line was skipped.


def predict(
    model: AnyModel,
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="Logs; or texts, a line each or in tables.")
    ],
    out: Annotated[
        Path, Option(help="The file to write, a line a row: probabilities, or an encoder's JSON.")
    ],
    keep: Keep = None,
    version: Annotated[
        str | None,
        Option(metavar="V", help="Score as a server does at this version of a click model."),
    ] = None,
    column: Annotated[str | None, Option(help="The column of texts, or of questions.")] = None,
    pair_column: Annotated[
        str | None, Option(help="The column of second texts, or of passages.")
    ] = None,
    labels: LabelsFile = None,
    task: TaskName = None,
    tokenizer: TokenizerFolder = None,
    max_length: MaxLength = None,
    answer_tokens: AnswerTokens = None,
    format: FileFormat = Format.AUTO,
    encoding: Encoding = Reading.encoding,
    skip_bad_lines: SkipBadLines = Reading.skip_bad_lines,
    table_memory: TableMemory = None,
    threads: Threads = None,
    device: DeviceName = None,
    precision: PrecisionName = EncoderPrecision.FLOAT32,
    revision: Revision = None,
) -> None:
    """Score a log with a click model, or run an encoder's head on texts, in input order."""
    start()
    kept, reading = kept_names(keep), Reading(format, encoding, skip_bad_lines)
    require_text_name(out)
    if is_click_model(Path(model)):
        texts_own = {"column": column, "pair_column": pair_column, "tokenizer": tokenizer}
        head_own = {"labels": labels, "task": task, "answer_tokens": answer_tokens}
        refuse_for_clicks(
            model, precision, **texts_own, **head_own, max_length=max_length, revision=revision
        )
        return scores.predict(
            Path(model), files, out, kept, reading, table_memory, threads, version
        )
    refuse_for_encoder(model, table_memory=table_memory, version=version)

    from sampan.text import Encoder

    writing = _table(out, kept) if is_table_output(out, kept) else _json_lines(out)
    texts = Texts(files, column, reading, pair=pair_column, keep=kept, typed=is_parquet_name(out))
    check_output(out, *texts.paths, *filter(None, [labels]))
    encoder = Encoder.from_pretrained(
        model,
        precision.value,
        threads=threads,
        tokenizer=tokenizer,
        task=task,
        labels=labels,
        max_length=max_length,
        revision=revision,
    )
    say(encoder.describe(vectors=False))
    total, started, rows, truncated = count_texts(texts), time.perf_counter(), 0, 0
    run = partial(encoder.predictions, answer_tokens=answer_tokens)
    with in_order(out, writing) as write, own_progress("predicting", total) as advance:
        for part, predicted in beside_results(texts, run):
            write(
                part.kept, [(x.result, not y) for x, y in zip(predicted, part.items, strict=True)]
            )
            rows, truncated = rows + len(predicted), truncated + sum(x.truncated for x in predicted)
            advance(len(predicted))
    rows, truncated = totals(rows, truncated)
    say(f"truncated: {truncated:,} of {rows:,} texts")
    say(f"wrote {out}: {rows:,} results, in {time.perf_counter() - started:.1f} s")


@contextmanager
def _json_lines(out: Path) -> Iterator[Write[Results]]:
    def write(_: Kept, results: Results) -> None:
        for result, is_skipped in results:
            file.write(f"{_as_json(None if is_skipped else result)}\n".encode())

    with atomic_write(out) as file:
        yield write


@contextmanager
def _table(out: Path, keep: Sequence[str]) -> Iterator[Write[Results]]:
    import pyarrow as pa

    from sampan.cli.results import result_table

    def write(kept: Kept, results: Results) -> None:
        skipped = np.array([is_skipped for _, is_skipped in results])
        columns = {key: [_as_cell(result[key]) for result, _ in results] for key in results[0][0]}
        table.add(kept, {key: pa.array(x, mask=skipped) for key, x in columns.items()})

    with result_table(out, keep, {}) as table:
        yield write


def _as_cell(value: object) -> object:
    return _as_json(value) if isinstance(value, list | dict) else value


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).translate(_LINE_ENDS)
