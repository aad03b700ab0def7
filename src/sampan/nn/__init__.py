"""Layers."""

from sampan.core.public import publish
from sampan.nn import functional as functional
from sampan.nn import initializer as initializer
from sampan.nn.activations import *
from sampan.nn.attention import *
from sampan.nn.cells import *
from sampan.nn.clip import *
from sampan.nn.containers import *
from sampan.nn.convolution import *
from sampan.nn.dense import *
from sampan.nn.dropout import *
from sampan.nn.layer import Layer as Layer
from sampan.nn.losses import *
from sampan.nn.normalisation import *
from sampan.nn.parameters import PublicParameter as Parameter
from sampan.nn.pooling import *
from sampan.nn.recurrent import *
from sampan.nn.resampling import *
from sampan.nn.transformer import *

# Paddle 3 also has PyTorch's names for some of them.
_LOWERCASE = (
    "Adaptive",
    "Conv",
    "Upsampling",
    "Circular",
    "Constant",
    "Reflection",
    "Replic",
    "Zero",
)
_NAMES = {"Module": "Layer", "ModuleList": "LayerList", "ModuleDict": "LayerDict", "SiLU": "Silu"}
_NAMES |= {f"{x[:-1]}d": x for x in list(globals()) if x.startswith(_LOWERCASE) and x.endswith("D")}
globals().update({alias: globals()[name] for alias, name in _NAMES.items()})

publish(
    globals(),
    {name: f"sampan.nn.{name}" for name in ("functional", "init", "initializer", "utils")},
)
