"""The table at one version: a base, under its deltas. It never changes, so readers need no lock."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from sampan.core.errors import StorageError
from sampan.ops.row_layout import RowLayout
from sampan.ranking.index import Keys
from sampan.ranking.live.files import Listed, Mapped
from sampan.ranking.table.blocks import Block, Rows, merged
from sampan.ranking.table.exports import Export
from sampan.ranking.table.shards import owners

# A key is sought in each layer in turn. Merging so many of like size keeps them few.
MERGED_AT_ONCE = 4

Layer = Sequence[Mapped]  # A file for each shard.

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MappedTable:
    layout: RowLayout
    base: Layer
    deltas: tuple[Layer, ...] = ()  # The oldest first.

    @classmethod
    def of_base(cls, folder: Path, export: Export, layout: RowLayout) -> Self:
        return cls(layout, [Listed(folder, x.rows, *[layout.pulled] * 2) for x in export.shards])

    def after(self, folder: Path, delta: Export) -> Self:
        """Deletions lie beneath rows: a key that was deleted and made again may be in both."""
        deleted = [Listed(folder, shard.deleted, 0, 0) for shard in delta.shards]
        layers = deleted, self.of_base(folder, delta, self.layout).base
        return replace(self, deltas=(*self.deltas, *filter(_count, layers)))

    def read(self, keys: Keys) -> Rows:
        """Whole rows, of which only the columns that a pull reads are set."""
        rows, wanted = (
            np.zeros((len(keys), self.layout.width), np.float32),
            np.ones(len(keys), bool),
        )
        for layer in (*reversed(self.deltas), self.base):
            if len(layer) == 1:
                layer[0].fill(keys, wanted, rows)
                continue
            shards = owners(keys, len(layer))
            for shard, file in enumerate(layer):
                own = shards == shard
                file.fill(keys, left := wanted & own, rows)
                wanted &= left | ~own
        return rows

    @property
    def files(self) -> list[Mapped]:
        return [file for layer in (*self.deltas, self.base) for file in layer]

    def check(self, but: "MappedTable | None" = None) -> Iterator[None]:
        """Check the blocks that have not been, yielding after each. Those of `but` are left out."""
        others = set(but.files if but else ())
        for file in self.files:
            yield from () if file in others else file.check()

    def compacted(self) -> Self:
        """The same rows, with the newest deltas merged if they are many."""
        sizes, first = list(map(_count, self.deltas)), len(self.deltas) - 1
        while first > 0 and sizes[first - 1] <= sum(sizes[first:]):
            first -= 1
        if len(sizes) > 8 * MERGED_AT_ONCE:
            first = 0
        if len(sizes[first:]) < MERGED_AT_ONCE:
            return self
        try:
            layer = Mapped.written(self._newest(self.deltas[first:]), self.layout.pulled)
        except StorageError as error:
            _log.warning("warning: deltas cannot be merged, so lookups are slower. %s", error)
            return self
        return replace(self, deltas=(*self.deltas[:first], [layer]))

    def _newest(self, layers: Sequence[Layer]) -> Iterator[Block]:
        """Each key's last row. A deleted key's is zeros, which is how an unknown one reads."""

        def widened(file: Mapped) -> Iterator[Block]:
            for keys, rows in file.blocks():
                yield Block(keys, rows if file.width else np.zeros((len(keys), width), np.float32))

        width = self.layout.pulled
        for block in merged(widened(file) for layer in layers for file in layer):
            yield block.take(np.flatnonzero(np.append(block.keys[1:] != block.keys[:-1], True)))


def _count(layer: Layer) -> int:
    return sum(file.count for file in layer)
