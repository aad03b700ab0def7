"""scikit-learn's `y` and `sample_weight` as the columns of labels and weights that a log has."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from sampan.core.dtype import HostArray
from sampan.core.errors import DataError
from sampan.ranking.job.config import Columns
from sampan.tables.memory import MemoryTable, as_arrow
from sampan.tables.table import fold

WEIGHT = "sample_weight"


@dataclass(frozen=True)
class Labelled:
    table: MemoryTable
    columns: Columns  # They now name the labels and the weight.
    classes: HostArray  # The second is a click.

    def like(self, name: str, features: Any, y: Any) -> MemoryTable:
        """Other rows, whose labels are spelt as these are."""
        table = as_arrow(name, features)
        if y is not None:
            if not self.columns.label:
                raise DataError(f"{name} is a pair, but X holds its own labels. Give both alike.")
            table = _with_labels(name, table, self.columns.label, np.asarray(y), self.classes)
        return MemoryTable(name, table)


def labelled(name: str, features: Any, y: Any, weights: Any, columns: Columns) -> Labelled:
    """A column that has a label's name stays a feature, unless it is that label."""
    table, classes = as_arrow(name, features), np.arange(2)
    if y is not None:
        values = np.asarray(y)
        each = zip(_names(y, values), values.T if values.ndim == 2 else [values], strict=True)
        columns = replace(columns, label=columns.label or tuple(_free(table, *x) for x in each))
        classes = _classes(values)
        table = _with_labels(name, table, columns.label, values, classes)
    if weights is not None:
        if columns.weight:
            raise DataError(f"{WEIGHT} is given, and so is weight={columns.weight!r}. Give one.")
        weight = _free(table, WEIGHT, None)
        columns = replace(columns, weight=weight)
        table = _with(name, table, weight, np.asarray(weights, np.float64))
    return Labelled(MemoryTable(name, table), columns, classes)


def _names(y: Any, values: HostArray) -> tuple[str, ...]:
    if values.ndim != 2:
        return (name if isinstance(name := getattr(y, "name", None), str) and name else "label",)
    own = getattr(y, "column_names", getattr(y, "columns", None))
    return tuple(f"label_{x}" for x in range(values.shape[1])) if own is None else (*map(str, own),)


def _free(table: pa.Table, name: str, values: HostArray | None) -> str:
    """That name or one like it, which no column has unless it holds just those values."""
    named = zip(table.column_names, table.columns, strict=True)
    others = (column for own, column in named if fold(own) == fold(name))
    if all(values is not None and np.array_equal(np.asarray(x), values) for x in others):
        return name
    return _free(table, f"{name}_", values)


def _classes(values: HostArray) -> HostArray:
    try:
        classes = np.unique(values)
    except TypeError:
        raise DataError("y mixes types, or has gaps. Give each row one of two values.") from None
    if len(classes) < 2 and set(classes.tolist()) <= {0, 1}:
        return np.arange(2).astype(values.dtype)
    if len(classes) != 2 or (classes != classes).any():
        raise DataError(
            f"y has {len(classes):,} distinct values ({classes[:5].tolist()}), but a click model "
            "learns two. Give each row one of two values, such as 0 and 1."
        )
    return classes


def _with_labels(
    name: str, table: pa.Table, labels: tuple[str, ...], values: HostArray, classes: HostArray
) -> pa.Table:
    each = values[None] if values.ndim == 1 else values.T
    if values.ndim not in (1, 2) or len(each) != len(labels):
        raise DataError(f"y has shape {values.shape}, but the labels are {labels}. Give each one.")
    if len(strays := values[~np.isin(values, classes)]):
        raise DataError(f"{name}: its y has {strays[0]}, but the classes are {classes.tolist()}.")
    for label, own in zip(labels, each, strict=True):
        table = _with(name, table, label, (own == classes[1]).astype(np.int8))
    return table


def _with(name: str, table: pa.Table, column: str, values: HostArray) -> pa.Table:
    if values.shape != (len(table),):
        raise DataError(
            f"{name} has {len(table):,} rows, but {column!r} has shape {values.shape}. Give one "
            "value for each row."
        )
    others = [place for place, x in enumerate(table.column_names) if fold(x) != fold(column)]
    return table.select(others).append_column(column, pa.array(values))
