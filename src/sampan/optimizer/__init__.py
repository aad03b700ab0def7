"""Optimizers. An update is tensor arithmetic, which a captured step fuses into one kernel."""

from sampan.core.public import publish
from sampan.optimizer.adam import Adam, Adamax, AdamW, Lamb
from sampan.optimizer.adam_variants import NAdam, RAdam
from sampan.optimizer.descent import SGD, Adadelta, Adagrad, Momentum, RMSProp
from sampan.optimizer.lbfgs import LBFGS
from sampan.optimizer.optimizer import Optimizer
from sampan.optimizer.whole_data import ASGD, Rprop

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Lamb",
    "Momentum",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSProp",
    "Rprop",
]

publish(globals(), {"lr": "sampan.optimizer.lr"})
