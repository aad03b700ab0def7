"""BERT and ERNIE encoders: from a checkpoint and texts to hidden states and vectors."""

from sampan.text.encoder import Encoder

__all__ = ["Encoder"]
