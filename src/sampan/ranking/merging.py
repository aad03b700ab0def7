"""Several click models of one kind as one: their tables key by key, and their dense weights."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from sampan.core.dtype import HostArray
from sampan.core.errors import ModelError
from sampan.ops.row_layout import SHOW
from sampan.ranking import features
from sampan.ranking.logs.schema import Schema
from sampan.ranking.merge_rules import MergeRule
from sampan.ranking.model import Ranker
from sampan.ranking.networks import ClickNetwork
from sampan.ranking.settings import FIXED, Architecture
from sampan.ranking.streaming import Streamed, stream_model
from sampan.ranking.table import SparseTable
from sampan.ranking.table.merging import fold_in
from sampan.ranking.terms import Wide
from sampan.tables.table import fold

READING = "separator", "max_length", "scales"

_log = logging.getLogger(__name__)


def merge_models(
    folders: Sequence[Path], rule: MergeRule, table_memory: int | None = None
) -> tuple[Ranker, Schema]:
    """Each is folded into those before it. The settings and the schema are the first one's."""
    sources = [stream_model(folder, table_memory) for folder in folders]
    model, schema, _ = first = sources[0]
    for folder, source in zip(folders[1:], sources[1:], strict=True):
        if differences := "; ".join(_differences(first, source)):
            raise ModelError(
                f"{folder}: it does not fit {folders[0]} ({differences}). Train them with the same "
                "options, or one from the other with --init-from."
            )
    is_mixed = rule in (MergeRule.WEIGHTED, MergeRule.AVERAGE)
    seeds = {source.model.settings.seed for source in sources}
    if is_mixed and len(seeds) > 1 and model.settings.model != Architecture.LR:
        _log.warning(
            "warning: the models have different seeds. Unless they started from one model, their "
            "vectors and hidden units are unrelated, and a mean of them scores badly."
        )
    table, shows = SparseTable(model.table.layout, table_memory), np.zeros(len(sources))
    for number, source in enumerate(sources):
        for block in source.rows:
            shows[number] += block.rows[:, SHOW].sum(dtype=np.float64)
            fold_in(table, block, rule, number)
    weights = sources[-1 if rule == MergeRule.OVERWRITE else 0].model.weights()
    if is_mixed:
        shares = shows if rule == MergeRule.WEIGHTED and shows.any() else np.ones(len(sources))
        weights |= _means([source.model for source in sources], shares / shares.sum())
    model.restore(weights, table)
    return model, schema


def _means(models: Sequence[Ranker], shares: HostArray) -> dict[str, HostArray]:
    """Of the weights that are floats."""

    def mean(values: Iterable[HostArray]) -> HostArray:
        return np.asarray(sum(x * y for x, y in zip(shares, values, strict=True)))

    each, network = [model.weights() for model in models], models[0].network
    means = {
        name: mean(x[name] for x in each) for name in each[0] if each[0][name].dtype.kind == "f"
    }
    for place, term in enumerate(network.terms if isinstance(network, ClickNetwork) else ()):
        if isinstance(term, Wide):  # What counts is a weight times its gain, which a log decides.
            weight, gain = f"terms.{place}.weight", f"terms.{place}.gain"
            means[weight] = mean(x[weight].astype(np.float64) * x[gain] for x in each) / means[gain]
    return {name: np.asarray(x, each[0][name].dtype) for name, x in means.items()}


def _differences(first: Streamed, other: Streamed) -> Iterator[str]:
    graphs = first.model.graph, other.model.graph
    # Users' networks are told apart by what they compute, and not by where their code lay.
    free = {"seed", "network", "network_options"} if all(graphs) else {"seed"}
    for name in FIXED:
        ours, theirs = (getattr(source.model.settings, name) for source in (first, other))
        if ours != theirs and name not in free:
            yield f"--{name.replace('_', '-')} is {theirs}, not {ours}"
    yield from (changes := list(features.changes(first.schema, other.schema)))
    if not changes:
        yield from _other_readings(first.schema, other.schema)
        if all(graphs) and graphs[0] != graphs[1]:
            yield "its --network has other code or --network-options"


def _other_readings(first: Schema, other: Schema) -> Iterator[str]:
    """Of schemas that have the same inputs."""
    for title in ("slots", "dense", "labels"):
        ours, theirs = getattr(first, title), getattr(other, title)
        if list(map(fold, ours)) != list(map(fold, theirs)):
            yield f"the order of {title} is {theirs}, not {ours}"
    columns = {fold(column.name): column for column in first.columns}
    for column in other.keyed:
        for name in READING:
            ours, theirs = (
                getattr(columns.get(fold(column.name), column), name),
                getattr(column, name),
            )
            if ours != theirs:
                yield f"the {name} of {column.name!r} is {theirs!r}, not {ours!r}"
