"""What a manifest says of a click model besides its numbers. It is all data, and never code."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.numpy

from sampan import nn
from sampan.core.dtype import HostArray
from sampan.nn.initializer import skipped
from sampan.ranking.logs.schema import Schema
from sampan.ranking.manifests import Manifest, Part, misdescribed
from sampan.ranking.model import Ranker
from sampan.ranking.settings import Settings


class Description(Manifest):
    log: Schema
    settings: Settings
    graph: Part | None = None  # Of a network that is not built in.

    @staticmethod
    def written(folder: Path, model: Ranker, schema: Schema) -> dict[str, Any]:
        """The fields, with the graph now in the folder."""
        graph = model.graph and Part.written(folder, "network", "graph", model.graph)
        return {"log": schema, "settings": model.settings, "graph": graph}

    def is_like(self, other: "Description") -> bool:
        """Whether one compiled network serves both."""
        return (self.log, self.settings, self.graph) == (other.log, other.settings, other.graph)

    def read_graph(self, folder: Path) -> bytes | None:
        return self.graph.verified(folder).read_bytes() if self.graph else None

    def empty_model(self, folder: Path, table_memory: int | None) -> Ranker:
        graph = self.read_graph(folder)
        with skipped():
            network = None if graph is None else _graph_network(graph)
            model = Ranker(self.settings, *self.log.sizes, table_memory, network=network)
        model.graph = graph
        return model


def write_tensors(folder: Path, stem: str, tensors: Mapping[str, HostArray]) -> Part:
    return Part.written(folder, stem, "safetensors", safetensors.numpy.save(dict(tensors)))


def read_tensors(part: Part, folder: Path, like: Mapping[str, HostArray]) -> dict[str, HostArray]:
    tensors = safetensors.numpy.load_file(path := part.verified(folder))
    if {n: x.shape for n, x in tensors.items()} != {n: x.shape for n, x in like.items()}:
        raise misdescribed(path)
    return tensors


def _graph_network(graph: bytes) -> nn.Layer:
    from sampan.ranking.graphs import GraphNetwork

    return GraphNetwork(graph)
