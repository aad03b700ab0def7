"""The sizes and choices that define an encoder, as config.json spells them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

Probability = Annotated[float, Field(ge=0, le=1)]

_DISTILBERT_KEYS = {
    "dim": "hidden_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "hidden_dim": "intermediate_size",
    "activation": "hidden_act",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
    "seq_classif_dropout": "classifier_dropout",
}
_COUNT_POSITIONS = ("roberta", "xlm-roberta", "camembert", "mpnet")


class EncoderConfig(BaseModel, frozen=True, extra="allow", protected_namespaces=()):
    """The defaults are BERT-base's, since a saved file may leave out a key that has its default."""

    model_type: Literal[
        "bert", "ernie", "roberta", "xlm-roberta", "camembert", "distilbert", "mpnet"
    ]
    vocab_size: PositiveInt = 30522
    hidden_size: PositiveInt = 768
    num_hidden_layers: PositiveInt = 12
    num_attention_heads: PositiveInt = 12
    head_dim: PositiveInt | None = None
    pruned_heads: dict[int, list[int]] | None = None
    intermediate_size: PositiveInt = 3072
    hidden_act: Literal[
        "gelu", "gelu_python", "gelu_new", "gelu_fast", "gelu_pytorch_tanh", "relu"
    ] = "gelu"
    max_position_embeddings: PositiveInt = 512
    type_vocab_size: NonNegativeInt = 2
    layer_norm_eps: PositiveFloat = 1e-12
    pad_token_id: NonNegativeInt | None = None
    use_task_id: bool = False
    task_id: NonNegativeInt = 0
    task_type_vocab_size: PositiveInt = 3
    pool_act: str | None = "tanh"

    hidden_dropout_prob: Probability = 0.1
    attention_probs_dropout_prob: Probability = 0.1
    classifier_dropout: Probability | None = None

    architectures: list[str] | None = None
    problem_type: str | None = None
    id2label: dict[int, str | int] | None = None
    label2id: dict[str, Any] | None = None

    # Any other value of these means another network, so it is refused by name.
    position_embedding_type: Literal["absolute"] | None = "absolute"
    relative_attention_num_buckets: Literal[32] = 32
    is_decoder: Literal[False] = False
    add_cross_attention: Literal[False] = False
    quantization_config: None = None
    auto_map: dict[str, object] | None = Field(None, max_length=0)

    @model_validator(mode="before")
    @classmethod
    def _in_berts_words(cls, fields: Any) -> Any:
        kind = fields.get("model_type") if isinstance(fields, dict) else None
        if kind == "distilbert":
            spelt = {ours: fields[key] for key, ours in _DISTILBERT_KEYS.items() if key in fields}
            fields = {"num_hidden_layers": 6, **fields, **spelt}
        return {**fields, "type_vocab_size": 0} if kind in ("distilbert", "mpnet") else fields

    @property
    def has_task_embeddings(self) -> bool:
        return self.model_type == "ernie" and self.use_task_id

    @property
    def counts_positions(self) -> bool:
        """Whether a position is a count of real tokens, on from the padding's id, or a column."""
        return self.model_type in _COUNT_POSITIONS

    @property
    def padding_id(self) -> int:
        return int(self.counts_positions) if self.pad_token_id is None else self.pad_token_id

    @property
    def longest(self) -> int:
        return self.max_position_embeddings - (self.padding_id + 1 if self.counts_positions else 0)
