"""`predict` for a click model, and the passes that it and `evaluate` score."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sampan.cli.clicks import overflow
from sampan.cli.ordering import Write, in_order
from sampan.cli.output import check_output, is_parquet_name, is_table_output
from sampan.cli.progress import progress, say
from sampan.cli.texts import totals
from sampan.core.dtype import HostArray
from sampan.core.system import atomic_write
from sampan.distributed.world import current
from sampan.ranking.job.values import size
from sampan.ranking.logs.schema import Schema
from sampan.tables import Location, Reading, expand
from sampan.tables.table import Kept

if TYPE_CHECKING:
    from sampan.ranking.model import OnRows, Ranker
    from sampan.ranking.records import Records

ROWS_TO_JUDGE_SPELLING = 50  # In fewer, a column of only new values is no surprise.


def predict(
    folder: Path,
    files: Sequence[Location],
    out: Path,
    keep: Sequence[str],
    reading: Reading,
    memory: str | None,
    threads: int | None,
    version: str | None,
) -> None:
    """Score each row of a log. It needs no label column."""
    from sampan.ranking.folder import model_files

    check_output(out, *expand(files), *model_files(folder))
    is_table, typed, rows = is_table_output(out, keep), is_parquet_name(out), 0
    with (
        scoring_log(
            folder,
            files,
            reading,
            memory,
            threads,
            labelled=False,
            keep=keep,
            typed=typed,
            version=version,
        ) as scoring,
        in_order(
            out, _table(out, keep, scoring.schema.labels) if is_table else _lines(out)
        ) as write,
    ):
        for records in scoring.passes:
            scores = scoring.model.predict(records)
            scores[records.skipped] = np.nan
            if records:
                write(dict(records.kept), scores)
            rows += len(records)
            scoring.advance(len(records))
    say(f"wrote {out}: {totals(rows)[0] * len(scoring.schema.labels):,} probabilities")


@contextmanager
def _lines(out: Path) -> Iterator[Write[HostArray]]:
    def write(_: Kept, scores: HostArray) -> None:
        # Nine digits tell every float32 from its neighbours.
        line = b"\t".join([b"%.9g"] * scores.shape[1]) + b"\n"
        file.write(line * len(scores) % tuple(scores.ravel().tolist()))

    with atomic_write(out) as file:
        yield write


@contextmanager
def _table(out: Path, keep: Sequence[str], labels: Sequence[str]) -> Iterator[Write[HostArray]]:
    import pyarrow as pa

    from sampan.cli.results import result_table

    names = [f"probability_{label}" for label in labels] if labels[1:] else ["probability"]

    def columns(scores: HostArray) -> Kept:
        return {
            name: pa.array(x, mask=np.isnan(x)) for name, x in zip(names, scores.T, strict=True)
        }

    with result_table(out, keep, columns(np.zeros((0, len(names)), np.float32))) as table:
        yield lambda kept, scores: table.add(kept, columns(scores))


class Scoring(NamedTuple):
    model: "Ranker"
    schema: Schema
    passes: Iterator["Records"]
    advance: "OnRows"
    """Every worker calls it after each pass."""


@contextmanager
def scoring_log(
    folder: Path,
    file: Location | Sequence[Location],
    reading: Reading,
    memory: str | None,
    threads: int | None,
    *,
    labelled: bool,
    keep: Sequence[str] = (),
    typed: bool = False,
    version: str | None = None,
) -> Iterator[Scoring]:
    from sampan.ranking.folder import load_model
    from sampan.ranking.logs.opening import open_like
    from sampan.ranking.logs.passes import SCORING_PASS_ROWS, Log
    from sampan.runtime.threads import limit

    model, schema = load_model(folder, size(memory), version)
    rows = min(SCORING_PASS_ROWS, model.settings.pass_rows)
    paths = expand(file)
    files = [open_like(path, schema, reading) for path in paths]
    log = Log(files, schema, labelled=labelled, pass_rows=rows, keep=keep, typed=typed)

    def passes() -> Iterator["Records"]:
        for number, records in enumerate(log):
            judged = (
                number == 0
                and current().broadcast(np.array([len(records)]))[0] >= ROWS_TO_JUDGE_SPELLING
            )
            if judged and (slots := model.unseen_slots(records)):
                names = ", ".join(repr(schema.slots[slot]) for slot in slots)
                say(
                    f"warning: {paths[0]}: no value of {names} in the first {len(records):,} rows "
                    "was met in training, so each reads as zeros. Check how the logs spell them."
                )
            yield records

    with limit(threads), overflow(paths), progress("scoring", "rows") as advance:
        yield Scoring(model, schema, passes(), lambda rows: advance(*totals(rows)))
