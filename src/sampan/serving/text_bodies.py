"""The requests and answers of OpenAI's embeddings and of Text Embeddings Inference."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from sampan.serving.wire import Body
from sampan.text.service import Cutting

Texts = Annotated[list[str], Field(min_length=1, fail_fast=True)]
Item = Annotated[list[str], Field(min_length=1, max_length=2, fail_fast=True)]
Switch = Annotated[bool | None, Field(description="true, false or null.")]
Dimensions = Annotated[
    Annotated[int, Field(ge=1)] | None,
    Field(description="how many of a vector's first values to keep, 1 or more."),
]

TEXTS = "a text, or a list of one or more."


class Named(Body):
    model: str | None = Field(None, description="a name. Any will do, since there is one model.")


class EmbeddingsRequest(Named):
    input: str | Texts = Field(description=TEXTS)
    encoding_format: Literal["float", "base64"] | None = Field(None, description="float or base64.")
    dimensions: Dimensions = None
    user: str | None = Field(None, description="a text. It changes nothing.")


class Embeddings(BaseModel):
    class Embedding(BaseModel):
        object: Literal["embedding"]
        index: int
        embedding: list[float] | str

    class Usage(BaseModel):
        prompt_tokens: int
        total_tokens: int

    object: Literal["list"]
    data: list[Embedding]
    model: str
    usage: Usage


class Truncated(Named):
    truncate: bool | None = Field(None, description="true, null, or false to refuse a long text.")
    truncation_direction: Literal["left", "right", "Left", "Right"] | None = Field(
        None, description="left or right."
    )

    def cutting(self, prompt: str | None = None) -> Cutting:
        side = self.truncation_direction
        return Cutting(self.truncate is not False, side and side.lower() == "left", prompt)


class EmbedRequest(Truncated):
    inputs: str | Texts = Field(description=TEXTS)
    normalize: Switch = None
    prompt_name: str | None = Field(None, description="the name of one of the model's prompts.")
    dimensions: Dimensions = None


class RerankRequest(Truncated):
    query: str = Field(description="a text.")
    texts: Texts = Field(description="a list of one or more texts.")
    raw_scores: Switch = None
    return_text: Switch = None


class Rank(BaseModel):
    index: int
    score: float
    text: str | None = None


class PredictRequest(Truncated):
    inputs: str | Item | Annotated[list[Item], Field(min_length=1)] = Field(
        description="a text; a pair, [text, text]; or a batch, [[text], [text, text], ...]."
    )
    raw_scores: Switch = None


class Label(BaseModel):
    label: str
    score: float


Prediction = list[Label] | dict[str, Any]
