"""Optimizers. An update is tensor arithmetic, which a captured step fuses into one kernel."""

from sampan.optimizer.adam import Adam

__all__ = ["Adam"]
