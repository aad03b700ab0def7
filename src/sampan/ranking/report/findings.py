"""What a report shows: a folder's history and census, and what scoring a log adds to them."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sampan.core.errors import DataError
from sampan.ranking import evaluation
from sampan.ranking.census import Census, take_census
from sampan.ranking.folder import load_model
from sampan.ranking.history import Line, is_foreign, read_history
from sampan.ranking.logs.opening import open_like
from sampan.ranking.logs.passes import Log
from sampan.tables import Location, Reading

SHUFFLED_ROWS = 1 << 15  # They are scored once for each slot.

Curve = Sequence[Sequence[float]]  # Bins of misses, clicks and predicted clicks.

_log = logging.getLogger(__name__)


class Shuffled(NamedTuple):
    source: str
    importance: dict[str, float]  # The AUC that is lost, the greatest first.
    curve: Curve


class Findings(NamedTuple):
    folder: Path
    census: Census
    history: list[Line]
    shuffled: Shuffled | None

    @property
    def kept(self) -> Line | None:
        """The latest line that has a curve, and is not of an epoch that was given up."""
        return next((x for x in self.history[::-1] if x.curve and x.is_best is not False), None)


def gather(
    folder: Path, files: Sequence[Location], reading: Reading, table_memory: int | None
) -> Findings:
    history = [] if is_foreign(folder) else read_history(folder)
    found = Findings(folder, take_census(folder), history, None)
    if files:
        return found._replace(shuffled=_shuffled(folder, files, reading, table_memory, ""))
    if not (sample := found.kept and found.kept.sample):
        return found
    try:
        reading = Reading(sample.format, sample.encoding, sample.skip_bad_lines)
        kind = "held out" if sample.is_held_out else "trained on, which flatters rare ids"
        paths = [path for path in map(Path, sample.files) if path.is_file()]
        if not paths:
            raise DataError(f"{sample.files[0]} is gone.")
        return found._replace(shuffled=_shuffled(folder, paths, reading, table_memory, kind))
    except DataError as error:
        _log.warning("warning: the slots' importance is left out: %s Name a log for it.", error)
        return found


def _shuffled(
    folder: Path, files: Sequence[Location], reading: Reading, memory: int | None, kind: str
) -> Shuffled:
    model, schema = load_model(folder, memory)
    log = Log([open_like(x, schema, reading) for x in files], schema, pass_rows=SHUFFLED_ROWS)
    records, view = log.first(), evaluation.Importance(model, schema)
    [figures, *_] = evaluation.measure(model, [records], [view], lambda rows: None)
    importance = {each["slot"]: each["auc_lost"] for each in figures["importance"]}
    name = Path(str(files[0]).partition("?")[0]).name + ", and more" * (len(files) > 1)
    source = f"{len(records):,} rows of {name}" + f" ({kind})" * bool(kind)
    return Shuffled(source, importance, model.histograms([records])[0].curve())
