"""The functions that layers are made of."""

from sampan.core.public import publish
from sampan.ops import exposure
from sampan.ops.activations import *
from sampan.ops.binary_losses import *
from sampan.ops.borders import *
from sampan.ops.channel_norms import *
from sampan.ops.class_losses import *
from sampan.ops.convolution import *
from sampan.ops.ctc import *
from sampan.ops.dense import *
from sampan.ops.dot_product_attention import *
from sampan.ops.dropout import *
from sampan.ops.labels import *
from sampan.ops.lengths import pdist as pdist
from sampan.ops.losses import *
from sampan.ops.normalisation import *
from sampan.ops.one_hot import *
from sampan.ops.pooling import *
from sampan.ops.rearranging import diag_embed as diag_embed
from sampan.ops.rectifiers import *
from sampan.ops.resampling import *
from sampan.ops.unpooling import *

publish(globals())
exposure.expose(globals())
