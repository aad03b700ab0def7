"""What each family's checkpoints call the layers of `Bert` and of its heads."""

from typing import NamedTuple


class Naming(NamedTuple):
    """The defaults are those of transformers' BERT."""

    model: str = "Bert"  # Its classes start with this.
    prefix: str = "bert."  # Before the encoder's names, where there is a head.
    is_flipped: bool = True  # Whether a Linear's weight is [outputs, inputs].

    embedding_norm: str = "embeddings.LayerNorm"
    block: str = "encoder.layer"
    projections: tuple[str, ...] = (
        "attention.self.query",
        "attention.self.key",
        "attention.self.value",
    )
    attention_output: str = "attention.output.dense"
    attention_norm: str = "attention.output.LayerNorm"
    widen: str = "intermediate.dense"
    narrow: str = "output.dense"
    output_norm: str = "output.LayerNorm"

    summary: str | None = None  # A classifier's own layer over the first token, if not the pooler.
    classifier: str = "classifier"
    tagger: str = "classifier"
    answerer: str = "qa_outputs"


_ROBERTA = Naming(
    "Roberta", "roberta.", summary="classifier.dense", classifier="classifier.out_proj"
)

TRANSFORMERS = {
    "bert": Naming(),
    "ernie": Naming("Ernie", "ernie."),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA._replace(model="XLMRoberta"),
    "camembert": _ROBERTA._replace(model="Camembert"),
    "mpnet": _ROBERTA._replace(
        model="MPNet",
        prefix="mpnet.",
        projections=("attention.attn.q", "attention.attn.k", "attention.attn.v"),
        attention_output="attention.attn.o",
        attention_norm="attention.LayerNorm",
    ),
    "distilbert": Naming(
        "DistilBert",
        "distilbert.",
        block="transformer.layer",
        projections=("attention.q_lin", "attention.k_lin", "attention.v_lin"),
        attention_output="attention.out_lin",
        attention_norm="sa_layer_norm",
        widen="ffn.lin1",
        narrow="ffn.lin2",
        output_norm="output_layer_norm",
        summary="pre_classifier",
    ),
}

PADDLENLP = Naming(
    is_flipped=False,
    embedding_norm="embeddings.layer_norm",
    block="encoder.layers",
    projections=("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    attention_output="self_attn.out_proj",
    attention_norm="norm1",
    widen="linear1",
    narrow="linear2",
    output_norm="norm2",
    answerer="classifier",
)
