"""The sizes and choices that define a BERT or ERNIE network, as config.json spells them."""

from typing import Literal

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationInfo, field_validator


class EncoderConfig(BaseModel, frozen=True, protected_namespaces=()):
    """The defaults are BERT-base's, since a saved file may leave out a key that has its default."""

    model_type: Literal["bert", "ernie"]
    vocab_size: PositiveInt = 30522
    hidden_size: PositiveInt = 768
    num_hidden_layers: PositiveInt = 12
    num_attention_heads: PositiveInt = Field(12, validate_default=True)
    intermediate_size: PositiveInt = 3072
    hidden_act: Literal[
        "gelu", "gelu_python", "gelu_new", "gelu_fast", "gelu_pytorch_tanh", "relu"
    ] = "gelu"
    max_position_embeddings: PositiveInt = 512
    type_vocab_size: PositiveInt = 2
    layer_norm_eps: PositiveFloat = 1e-12
    use_task_id: bool = False
    task_type_vocab_size: PositiveInt = 3

    # Any other value of these means another network, so it is refused by name.
    position_embedding_type: Literal["absolute"] | None = "absolute"
    is_decoder: Literal[False] = False
    add_cross_attention: Literal[False] = False
    quantization_config: None = None
    pruned_heads: dict[str, list[int]] | None = Field(None, max_length=0)
    auto_map: dict[str, object] | None = Field(None, max_length=0)

    @field_validator("num_attention_heads")
    @classmethod
    def _heads_divide_width(cls, heads: int, info: ValidationInfo) -> int:
        if info.data.get("hidden_size", 0) % heads:
            raise ValueError("it must divide hidden_size")
        return heads

    @property
    def has_task_embeddings(self) -> bool:
        return self.model_type == "ernie" and self.use_task_id
