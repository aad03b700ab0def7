"""What a saved network's file holds. docs/formats.md gives the format."""

import json
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError, model_validator

from sampan.core.dtype import EVERY, HostArray, as_dtype
from sampan.core.errors import ModelError
from sampan.core.spec import Spec
from sampan.formats.stored_graph import StoredGraph
from sampan.ops.row_layout import RowLayout
from sampan.ranking.manifests import REMEDY
from sampan.ranking.recording import Of, Reading

FORMAT, VERSION = "sampan-graph", 1


class Shaped(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    dtype: str = Field(pattern=f"^({'|'.join(dtype.name for dtype in EVERY)})$")
    shape: list[NonNegativeInt]

    @classmethod
    def of(cls, spec: Spec, **fields: object) -> Self:
        return cls.model_validate({"dtype": spec.dtype.name, "shape": spec.shape, **fields})


class Weight(Shaped):
    names: list[str]  # In the `state_dict`, where a shared one has several.
    is_parameter: bool


class Constant(Shaped):
    data: bytes

    def array(self) -> HostArray:
        return np.frombuffer(self.data, as_dtype(self.dtype).host).reshape(self.shape).copy()

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        self.array()
        return self


class Input(Shaped):
    """Its shape is that of one row."""

    reading: Reading

    def fits(self, spec: Spec) -> bool:
        return (spec.dtype.name, list(spec.shape[1:])) == (self.dtype, self.shape)


class GraphFile(BaseModel):
    """The graph is given the batch's size and `counts`; and then inputs, weights and constants."""

    format: str = FORMAT
    version: int = VERSION
    row: tuple[int, int, int]
    counts: list[Of]
    inputs: list[Input]
    weights: list[Weight]
    constants: list[Constant]
    graph: StoredGraph

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        given = len(self.inputs) + len(self.weights) + len(self.constants)
        if (given, 1 + len(self.counts)) != (self.graph.given, len(self.graph.sizes)):
            raise ValueError("the graph takes other values than those listed")
        return self

    @classmethod
    def parse(cls, text: bytes) -> Self:
        try:
            match json.loads(text):
                case {"format": str(name), "version": version} if name == FORMAT:
                    if version == VERSION:
                        return cls.model_validate_json(text)
                case _:
                    raise ValueError(f"its format is not {FORMAT}")
        except ValidationError as error:
            first = error.errors()[0]
            raise unreadable(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
        except (ValueError, RecursionError) as error:
            raise unreadable(str(error)) from None
        raise ModelError(
            f"the network's graph has format version {version}, but this sampan reads version "
            f"{VERSION}. Upgrade sampan."
        )


def row_of(layout: RowLayout) -> tuple[int, int, int]:
    return layout.counters, layout.embedx_dim, layout.expand_dim


def unreadable(cause: str) -> ModelError:
    return ModelError(f"the network's graph cannot be read ({cause}). {REMEDY}")
