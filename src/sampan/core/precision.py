"""How finely a plan multiplies float32 matrices. All else stays float32, sums included."""

from enum import StrEnum


class Precision(StrEnum):
    FLOAT32 = "float32"
    BFLOAT16 = "bfloat16"  # Operands are rounded to it.
    INT8 = "int8"  # Frozen weights are scaled for each column, and activations for each row.


TRAINING_PRECISIONS = (Precision.FLOAT32, Precision.BFLOAT16)
