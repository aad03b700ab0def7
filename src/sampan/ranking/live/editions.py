"""One whole version of a click model, ready to score, and how it is opened from its files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from sampan.core.dtype import HostArray
from sampan.core.errors import ModelError
from sampan.ranking.description import Description, read_tensors
from sampan.ranking.folder import FirstManifest, Manifest
from sampan.ranking.live.files import Listed, Mapped
from sampan.ranking.live.rows import RowReader
from sampan.ranking.live.table import MappedTable
from sampan.ranking.manifests import REMEDY
from sampan.ranking.records import Floats
from sampan.ranking.streaming import stream_model
from sampan.ranking.versions import Version
from sampan.tables.json_lines import Record

Weights = Mapping[str, HostArray]

UNPUBLISHED = "checkpoint"  # The name of the one version of a model that was trained on files.
FIRST_FORMAT_MEMORY = 256 << 20  # Its rows are in no order, and are sorted within this.


class Scorer:
    """A compiled network, which the versions that differ only in their numbers share."""

    def __init__(self, description: Description, folder: Path) -> None:
        self.description, self.reader = description, RowReader(description.log)
        self.ranker = description.empty_model(folder, None)
        self.like, self.is_compiled = self.ranker.weights(), False
        self._loaded: Weights = self.like

    def score(self, rows: Sequence[Record], weights: Weights, table: MappedTable) -> Floats:
        """From one thread at a time."""
        if weights is not self._loaded:
            self.ranker.restore(weights, self.ranker.table)
            self._loaded = weights
        return self.ranker.predict(self.reader.records(rows), table)


@dataclass(frozen=True)
class Edition:
    name: str
    chain: tuple[str, ...]  # The versions that lead to it, from a base to its own.
    scorer: Scorer
    weights: Weights
    table: MappedTable

    @property
    def version(self) -> str:
        return self.chain[-1]

    @classmethod
    def of_base(cls, folder: Path, base: Version, scorer: Scorer) -> Self:
        table = MappedTable.of_base(folder, base, scorer.ranker.table.layout)
        weights = read_tensors(base.network, folder, scorer.like)
        return cls(base.name, (base.version,), scorer, weights, table)

    @classmethod
    def of_model(cls, folder: Path, manifest: Manifest | FirstManifest, scorer: Scorer) -> Self:
        layout = scorer.ranker.table.layout
        if isinstance(manifest, FirstManifest):
            ranker, _, blocks = stream_model(folder, FIRST_FORMAT_MEMORY)
            pulled = (block._replace(rows=block.rows[:, : layout.pulled]) for block in blocks)
            weights, files = ranker.weights(), [Mapped.written(pulled, layout.pulled)]
        else:
            weights = read_tensors(manifest.model.network, folder, scorer.like)
            sizes, shards = (layout.width, layout.pulled), manifest.model.table.shards
            files = [Listed(folder, x.rows, *sizes, is_packed=True) for x in shards]
        return cls(UNPUBLISHED, (manifest.checksum,), scorer, weights, MappedTable(layout, files))

    def after(self, folder: Path, delta: Version) -> Self:
        if delta.follows != self.version:
            raise ModelError(
                f"{folder}: the delta is out of order: it follows {delta.follows}, but comes after "
                f"{self.version}. {REMEDY}"
            )
        return replace(
            self,
            name=delta.name,
            chain=(*self.chain, delta.version),
            weights=read_tensors(delta.network, folder, self.scorer.like),
            table=self.table.after(folder, delta),
        )

    def score(self, rows: Sequence[Record]) -> Floats:
        return self.scorer.score(rows, self.weights, self.table)
