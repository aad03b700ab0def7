"""The report's sections. The page has no script, and its policy lets it load nothing."""

from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.resources import files
from itertools import accumulate
from xml.etree.ElementTree import Element, tostring

import numpy as np

from sampan.ranking.history import HISTORY, Line
from sampan.ranking.report.charts import Points, bar_table, line_chart, tag
from sampan.ranking.report.findings import Curve, Findings

POLICY = "default-src 'none'; style-src 'unsafe-inline'"
PARTS = {
    "train": "Training steps, with compiling",
    "load": "Waiting for rows",
    "score": "Scoring",
    "table": "The table: pulls, pushes and shrinks",
    "save": "Saving and publishing",
    "other": "Other",
}


def page(found: Findings) -> str:
    title = f"Training report: {found.folder.resolve().name}"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=POLICY),
        tag("meta", name="viewport", content="width=device-width"),
        tag("title", title),
        tag("style", (files(__package__) / "page.css").read_text()),
    )
    sections = [*_by_pass(found.history), *_curves(found), _time(found.history), _slots(found)]
    body = tag("body", tag("h1", title), _summary(found), tag("main", *sections))
    return f"<!doctype html>\n{tostring(tag('html', head, body, lang='en'), 'unicode', 'html')}\n"


def _section(title: str, note: str, content: Element, **attributes: str) -> Element:
    return tag("section", tag("h2", title), tag("p", note, class_="note"), content, **attributes)


def _summary(found: Findings) -> Element:
    census, passes = found.census, [x for x in found.history if x.event == "pass"]
    facts = {"Model": str(census.model), "Label": census.labels[0], "Keys": f"{census.keys:,}"}
    facts |= {"Dense weights": f"{census.parameters:,}"}
    if passes:
        facts |= {"Passes": f"{len(passes):,}", "Rows": f"{sum(x.rows or 0 for x in passes):,}"}
    if kept := found.kept:
        held = "Held-out " if kept.valid_rows else ""
        figures = (kept.valid_auc, kept.valid_logloss) if held else (kept.auc, kept.logloss)
        named = zip(("AUC", "log loss"), figures, strict=True)
        facts |= {f"{held}{name}, {kept.name}": f"{x:.4f}" for name, x in named if x is not None}
    return tag("dl", *(tag("div", tag("dt", name), tag("dd", x)) for name, x in facts.items()))


def _by_pass(history: Sequence[Line]) -> Iterator[Element]:
    steps = list(accumulate(int(line.event == "pass") for line in history))

    def points(event: str, field: str) -> Points:
        each = (
            (step, getattr(x, field))
            for step, x in zip(steps, history, strict=True)
            if x.event == event
        )
        return [(step, value) for step, value in each if value is not None]

    is_job = any(line.event == "pass" and line.curve for line in history)
    how = "before it was trained on" if is_job else "as its batches were met, with dropout on"
    note = f"Of each pass, {how}." if history else f"The folder has no {HISTORY}."
    for title, field in ("Log loss", "logloss"), ("AUC", "auc"):
        series = {"training": points("pass", field), "held out": points("epoch", f"valid_{field}")}
        yield _section(f"{title} by pass", note, line_chart(series, "pass", title))
    sizes = points("pass", "table_bytes")
    note = f"It took {sizes[-1][1] / 1e6:,.1f} MB after the last pass." if sizes else note
    yield _section("Table growth", note, line_chart({"": points("pass", "keys")}, "pass", "keys"))


def _curves(found: Findings) -> Iterator[Element]:
    curve: Curve = []
    source = "no rows"
    if (kept := found.kept) and kept.curve:
        curve, source = kept.curve, f"the {'held-out ' * bool(kept.valid_rows)}rows of {kept.name}"
    elif found.shuffled:
        curve, source = found.shuffled.curve, found.shuffled.source
    bins = np.reshape(curve, (-1, 3))
    misses, clicks, predicted = bins[bins[:, :2].sum(1) > 0].T
    rates = [*zip(predicted / (misses + clicks), clicks / (misses + clicks), strict=True)]
    note = f"Of {source}, in bins of equal size. On the diagonal, predictions are true rates."
    yield _section(
        "Calibration", note, line_chart({"": rates}, "predicted", "clicked", diagonal=True)
    )
    shares = (np.append(0, x[::-1].cumsum()) / x.sum() for x in (misses, clicks))
    roc = [*zip(*shares, strict=True)] if misses.sum() and clicks.sum() else []
    chart = line_chart({"": roc}, "false positive rate", "true positive rate", diagonal=True)
    yield _section("ROC", f"Of {source}. The diagonal is chance.", chart)


def _time(history: Sequence[Line]) -> Element:
    seconds = Counter[str]()
    for line in history:
        seconds.update(line.seconds)
    whole = sum(seconds.values())
    rows = [
        ((PARTS.get(part, part), f"{x:,.2f}", f"{x / (whole or 1):.0%}"), x)
        for part, x in seconds.most_common()
    ]
    note = f"{whole:,.1f} s in all, on the first worker."
    return _section("Where the time went", note, bar_table(["Part", "Seconds", "Share"], rows))


def _slots(found: Findings) -> Element:
    counts = {x.slot: (f"{x.keys:,}", f"{x.vectors:,}") for x in found.census.slots if x.slot}
    header = ["Slot or column", "Keys", "With a vector"]
    if shuffled := found.shuffled:
        note = f"The AUC that is lost when each is shuffled, on {shuffled.source}."
        lost = shuffled.importance.items()
        rows = [((name, *counts.get(name, ("", "")), f"{x:.4f}"), x) for name, x in lost]
        table = bar_table([*header, "AUC lost"], rows)
    else:
        note = "Not measured, for want of a log. Name one: sampan report DIR FILE"
        table = bar_table(header, [((name, *own), 0.0) for name, own in counts.items()])
    return _section("Slot importance", note, table, class_="wide")
