"""Click models with random weights and rows, which spare a test the training."""

import zlib

import numpy as np
import pyarrow as pa

from sampan.ranking.folder import save_model
from sampan.ranking.logs.keys import id_keys
from sampan.ranking.logs.schema import Column, Kind, Schema
from sampan.ranking.model import Ranker
from sampan.ranking.records import Records
from sampan.ranking.settings import Settings
from tests.ranking.table.helpers import random_rows

VALUES = 20  # A slot's are 0 to 19.


def schema_of(columns, labels="label", **options):
    """x, y and z are dense. `h=a` has the keys of a, and `d:counts` is of that kind."""

    def column(word):
        word, _, kind = word.partition(":")
        name, _, space = word.partition("=")
        return Column(
            name, Kind(kind or ("dense" if name in "xyz" else "ids")), key_space=space or None
        )

    first, *others = labels.split()
    return Schema(first, tuple(map(column, columns.split())), tuple(others), **options)


def keys_of(column, values):
    return id_keys(column.key_space or column.name, pa.array(list(map(str, values))))


def fresh(schema, memory=None, **options):
    return Ranker(Settings(**{"hidden": (8, 4), "embed_dim": 4} | options), *schema.sizes, memory)


def saved(folder, schema, *, embed_w=0.3, share=1.0, **options):
    """It knows `share` of each slot's values."""
    model = fresh(schema, **options)
    random, layout = np.random.default_rng(model.settings.seed), model.table.layout
    for place, column in enumerate(schema.keyed):
        is_shared = column.key_space in schema.slots
        values = random.permutation(VALUES)[: round(VALUES * share / (1 + is_shared))]
        rows = random_rows(random, len(values), layout, with_vectors=0.8 * bool(layout.embedx_dim))
        rows[:, layout.slot] = place
        rows[:, layout.counters] = random.normal(0, embed_w, len(values))
        model.table.write(keys_of(column, values), rows)
    weights = {
        name: (x + random.normal(0, 0.03 if x.shape[1:] == x.shape[:1] else 0.3, x.shape))
        for name, x in model.weights().items()
    }
    model.restore({name: x.astype(np.float32) for name, x in weights.items()}, model.table)
    save_model(folder, model, schema)
    return model


def values_of(name, rows):
    """A column's cells depend on its name alone."""
    random = np.random.default_rng(zlib.crc32(name.lower().encode()))
    return random.normal(size=rows) if name in "xyz" else random.integers(VALUES, size=rows)


def records_of(schema, rows=50, unknown=()):
    """The `unknown` columns hold values that no model knows, or zeros."""
    keys = [
        keys_of(x, values_of(x.name, rows) + VALUES * (x.name in unknown)) for x in schema.keyed
    ]
    dense = [values_of(name, rows) * (name not in unknown) for name in schema.dense]
    return Records.from_arrays(
        np.transpose(keys),
        schema.slots,
        dense=np.reshape(dense, (len(dense), rows)).T,
        label=np.zeros((rows, len(schema.labels))),
    )
