"""Views of a click model's quality, which all follow one reading of a log, pass by pass."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa

from sampan.ranking.datasets.donors import Donors, Pools
from sampan.ranking.grouped_auc import GroupedAuc
from sampan.ranking.index import KeyIndex, Keys
from sampan.ranking.logs.keys import id_keys
from sampan.ranking.logs.schema import Kind, Schema
from sampan.ranking.metrics import ONE_CLASS_AUC, MetricSums
from sampan.ranking.metrics.curves import Doubles
from sampan.ranking.model import OnRows, Ranker
from sampan.ranking.records import Column, Floats, Records

EXACT_SCORES = 1 << 16
DONORS = 1 << 16

Figures = dict[str, Any]


class Scored(NamedTuple):
    records: Records
    scores: Floats
    """[records, labels], as are the `labels`."""
    labels: Floats
    weights: Doubles

    @classmethod
    def by(cls, model: Ranker, records: Records) -> Self:
        given = records.columns.get("weight")
        weights = np.ones(len(records)) if given is None else given.values[:, 0].astype(np.float64)
        return cls(records, model.predict(records), records.columns["label"].values, weights)


class View(Protocol):
    def add(self, scored: Scored) -> None: ...

    def result(self) -> list[Figures]:
        """For each label."""


def measure(
    model: Ranker, log: Iterable[Records], views: Sequence[View], on_rows: OnRows
) -> list[Figures]:
    """Each label's figures, from all the views."""
    for records in log:
        scored = Scored.by(model, records)
        for view in views:
            view.add(scored)
        on_rows(len(records))
    labels = zip(*(view.result() for view in views), strict=True)
    return [{name: x for figures in own for name, x in figures.items()} for own in labels]


class Overall:
    def __init__(self, labels: int) -> None:
        self._sums = [MetricSums() for _ in range(labels)]

    def add(self, scored: Scored) -> None:
        for sums, p, y in zip(self._sums, scored.scores.T, scored.labels.T, strict=True):
            sums.add(p, y, scored.weights)

    def result(self) -> list[Figures]:
        return [asdict(sums.result()) for sums in self._sums]


class Beside:
    """Another model's AUC, under that name."""

    def __init__(self, model: Ranker, name: str) -> None:
        self._model, self._name, self._overall = model, name, Overall(model.labels)

    def add(self, scored: Scored) -> None:
        self._overall.add(Scored.by(self._model, scored.records))

    def result(self) -> list[Figures]:
        return [{self._name: figures["auc"]} for figures in self._overall.result()]


class PerUser:
    """PaddleBox's means over the users who have both classes. An empty cell is no user."""

    def __init__(self, column: str, labels: int) -> None:
        self._column, self._users = column, KeyIndex()
        self._aucs = [GroupedAuc() for _ in range(labels)]

    def add(self, scored: Scored) -> None:
        keys = _keys(scored.records.kept[self._column])
        own = np.flatnonzero(keys != _keys(pa.array([""])))
        users = self._users.add(keys[own])
        for label, aucs in enumerate(self._aucs):
            scores, labels = scored.scores[own, label], scored.labels[own, label]
            aucs.add(users, scores, labels, scored.weights[own])

    def result(self) -> list[Figures]:
        def means(auc: Doubles, misses: Doubles, clicks: Doubles) -> Figures:
            if not (own := auc != ONE_CLASS_AUC).any():
                return {"users": 0, "uauc": 0.0, "wuauc": 0.0}
            weighted = float(np.average(auc[own], weights=(misses + clicks)[own]))
            return {"users": int(own.sum()), "uauc": float(auc[own].mean()), "wuauc": weighted}

        return [means(*aucs.result()) for aucs in self._aucs]


class PerSegment:
    """Cells that would be one key, such as 7 and 7.0, are one segment. The largest come first."""

    def __init__(self, column: str, labels: int) -> None:
        self._column, self._segments = column, KeyIndex()
        self._values: list[str] = []
        self._aucs = [GroupedAuc(EXACT_SCORES) for _ in range(labels)]
        self._sums = np.zeros((0, 1 + labels))  # The rows, and each label's predicted clicks.

    def add(self, scored: Scored) -> None:
        cells = scored.records.kept[self._column]
        segments = self._segments.add(_keys(cells))
        numbers, firsts = np.unique(segments, return_index=True)
        added = cells.take(firsts[numbers >= len(self._values)]).to_pylist()
        self._values += [value.strip() for value in added]
        self._sums = np.pad(self._sums, ((0, len(added)), (0, 0)))
        self._sums[:, 0] += np.bincount(segments, minlength=len(self._sums))
        for label, aucs in enumerate(self._aucs):
            scores = scored.scores[:, label]
            aucs.add(segments, scores, scored.labels[:, label], scored.weights)
            predicted = np.bincount(segments, scores * scored.weights, len(self._sums))
            self._sums[:, 1 + label] += predicted

    @np.errstate(divide="ignore", invalid="ignore")
    def result(self) -> list[Figures]:
        def segments(aucs: GroupedAuc, predicted: Doubles) -> Iterator[Figures]:
            areas = aucs.result()
            auc, copc = areas.auc.tolist(), (areas.clicks / predicted).tolist()
            for i in order:
                yield {"value": self._values[i], "rows": rows[i], "auc": auc[i], "copc": copc[i]}

        rows = self._sums[:, 0].astype(np.int64).tolist()
        order = sorted(range(len(rows)), key=lambda i: (-rows[i], self._values[i]))
        return [{"segments": list(x)} for x in map(segments, self._aucs, self._sums.T[1:])]


class Importance:
    """Ranks the slots and the dense columns. A row's donor is the same for all of them, and is
    drawn, with a fixed seed, from a uniform sample of the log up to the end of the row's pass."""

    def __init__(self, model: Ranker, schema: Schema) -> None:
        self._model, self._schema = model, schema
        self._names = [*schema.slots, *schema.names(Kind.DENSE)]
        self._pools = Pools(1, DONORS, np.random.default_rng(0))
        inputs = range(1 + len(self._names))  # The first is the log as it is.
        self._aucs = [[GroupedAuc(EXACT_SCORES) for _ in inputs] for _ in schema.labels]

    def add(self, scored: Scored) -> None:
        donors = self._pools.donors(replace(scored.records, kept={}, skipped=None))
        for place, scores in enumerate(self._scores(scored, donors)):
            for label, aucs in enumerate(self._aucs):
                aucs[place].add(0, scores[:, label], scored.labels[:, label], scored.weights)

    def result(self) -> list[Figures]:
        def ranked(aucs: list[GroupedAuc]) -> list[Figures]:
            whole, *others = (each.result().auc.item() for each in aucs)
            order = sorted(zip(self._names, others, strict=True), key=lambda pair: pair[1])
            return [{"slot": name, "auc": auc, "auc_lost": whole - auc} for name, auc in order]

        return [{"importance": ranked(aucs)} for aucs in self._aucs]

    def _scores(self, scored: Scored, donors: Donors) -> Iterator[Floats]:
        own, first = scored.records, 0
        yield scored.scores
        for slot in own.slots:
            # A slot may have the name of one of the other columns, which stay.
            yield self._model.predict(replace(donors.giving([slot]), columns=own.columns))
        for column in self._schema.of(Kind.DENSE):
            dense, part = own.columns["dense"].values.copy(), slice(first, first + column.width)
            dense[:, part] = donors.pooled.columns["dense"].values[donors.chosen, part]
            yield self._model.predict(replace(own, columns={**own.columns, "dense": Column(dense)}))
            first = part.stop


def _keys(cells: pa.Array) -> Keys:
    return id_keys("", cells)
