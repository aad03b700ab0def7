"""What `Model.fit`, `evaluate` and `predict` call as they work."""

from sampan.core.public import publish
from sampan.hapi.callback import Callback, LRScheduler, ModelCheckpoint, ProgBarLogger
from sampan.hapi.monitors import EarlyStopping, ReduceLROnPlateau

__all__ = [
    "Callback",
    "EarlyStopping",
    "LRScheduler",
    "ModelCheckpoint",
    "ProgBarLogger",
    "ReduceLROnPlateau",
]

publish(globals())
