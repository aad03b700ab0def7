"""How finely a float32 model is run. Sums and norms are float32 in every precision."""

from enum import StrEnum


class Precision(StrEnum):
    """A plan's. Below float32, frozen embeddings and attention's operands may be bfloat16."""

    FLOAT32 = "float32"
    BFLOAT16 = "bfloat16"  # The operands of matrix products are rounded to it.
    INT8 = "int8"  # Frozen weights are scaled for each column, and activations for each row.


class TrainingPrecision(StrEnum):
    FLOAT32 = "float32"
    BFLOAT16 = "bfloat16"


class EncoderPrecision(StrEnum):
    FLOAT32 = "float32"
    BFLOAT16 = "bfloat16"
    INT8 = "int8"
    FLOAT16 = "float16"  # The whole model is cast to it.
