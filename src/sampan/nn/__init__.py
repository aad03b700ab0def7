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
from sampan.nn.pooling import *
from sampan.nn.recurrent import *
from sampan.nn.resampling import *
from sampan.nn.transformer import *

publish(globals(), {name: f"sampan.nn.{name}" for name in ("functional", "initializer", "utils")})
