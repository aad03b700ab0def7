"""`sampan evaluate`: a click model's metrics on a labelled log."""

import json
import math
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sampan.cli.listing import show_records
from sampan.cli.log_options import Encoding, FileFormat, SkipBadLines, TableMemory
from sampan.cli.options import DeviceName, Threads
from sampan.cli.progress import say
from sampan.cli.scores import scoring_log
from sampan.distributed.world import alone, start
from sampan.ranking.job.values import size
from sampan.tables import Format, Reading


def evaluate(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder that `train` wrote.")],
    files: Annotated[list[str], Argument(metavar="FILE...", help="Logs with the model's columns.")],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    group: Annotated[
        str | None, Option(metavar="COL", help="Add the mean AUC of the users in this column.")
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COL", help="Add AUC and COPC for each value of this column.")
    ] = None,
    importance: Annotated[
        bool, Option("--importance", help="Rank the slots by the AUC lost when each is shuffled.")
    ] = False,
    version: Annotated[
        str | None, Option(metavar="V", help="Measure this version, beside the checkpoint.")
    ] = None,
    format: FileFormat = Format.AUTO,
    encoding: Encoding = Reading.encoding,
    skip_bad_lines: SkipBadLines = Reading.skip_bad_lines,
    table_memory: TableMemory = None,
    threads: Threads = None,
    device: DeviceName = None,
) -> None:
    """Measure a click model on a labelled log: auc, logloss, copc and rows."""
    from sampan.ranking import evaluation
    from sampan.ranking.folder import load_model
    from sampan.ranking.metrics import ONE_CLASS_AUC

    reading, memory = Reading(format, encoding, skip_bad_lines), size(table_memory)
    if version is not None and memory:
        table_memory = str(memory := memory // 2)
    keep = [name for name in dict.fromkeys((group, by)) if name is not None]
    world, is_shared = start(), not (keep or importance)  # Those views follow the whole log.
    if world.rank and not is_shared:
        return None
    with (
        nullcontext() if is_shared else alone(),
        scoring_log(
            folder, files, reading, table_memory, threads, labelled=True, keep=keep, version=version
        ) as scoring,
    ):
        model, schema = scoring.model, scoring.schema
        views: list[evaluation.View] = [evaluation.Overall(model.labels)]
        if version is not None:
            views.append(evaluation.Beside(load_model(folder, memory)[0], "checkpoint_auc"))
        if group is not None:
            views.append(evaluation.PerUser(group, model.labels))
        if by is not None:
            views.append(evaluation.PerSegment(by, model.labels))
        if importance:
            views.append(evaluation.Importance(model, schema))
        measured = evaluation.measure(model, scoring.passes, views, scoring.advance)
    if world.rank:
        return None
    each = dict(zip(schema.labels, measured, strict=True))
    (first, *others), file = each.values(), ", ".join(files)
    for label, figures in each.items():
        name = repr(label) if others else "label"
        if figures["auc"] == ONE_CLASS_AUC:
            say(
                f"{file}: every {name} is the same, so there is no AUC; {ONE_CLASS_AUC} marks that."
            )
        elif figures.get("users") == 0:
            say(f"{file}: no {group!r} has both values of {name}, so there is no per-user AUC.")
    if as_json:
        return print(json.dumps(_finite(first | {"labels": each} if others else first)))
    _show_numbers(each)
    for key, title in (("segments", f"By {by}"), ("importance", "Importance")):
        for label, figures in each.items():
            if key in figures:
                print()
                show_records(f"{title}, for {label}" if others else title, figures[key], end="")


def _show_numbers(each: dict[str, dict[str, Any]]) -> None:
    first, *others = each.values()
    rows = [["label", *each]] if others else []
    for name, value in first.items():
        if not isinstance(value, list):
            style = "d" if isinstance(value, int) else ".6f"
            rows.append([name, *(f"{figures[name]:{style}}" for figures in each.values())])
    indent = max(len(name) for name, *_ in rows) + 1
    width = max(len(cell) for _, *cells in rows for cell in cells) + 2
    for name, *cells in rows:
        print(f"{name:{indent}}{''.join(cell.ljust(width) for cell in cells)}".rstrip())


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {name: _finite(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
