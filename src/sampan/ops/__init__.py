"""Declarations of ops, a file per family, and the functions that Paddle spells them with."""

from sampan.core.public import publish
from sampan.ops import methods
from sampan.ops.arithmetic import *
from sampan.ops.bitwise import *
from sampan.ops.bounds import *
from sampan.ops.contraction import *
from sampan.ops.creation import *
from sampan.ops.elementwise import *
from sampan.ops.exponentials import *
from sampan.ops.extreme_places import *
from sampan.ops.grids import *
from sampan.ops.indexing import *
from sampan.ops.inspection import *
from sampan.ops.lengths import *
from sampan.ops.logic import *
from sampan.ops.products import *
from sampan.ops.quadrature import *
from sampan.ops.quantiles import *
from sampan.ops.random import *
from sampan.ops.rearranging import *
from sampan.ops.reductions import *
from sampan.ops.reshaping import *
from sampan.ops.rounding import *
from sampan.ops.scaling import *
from sampan.ops.scans import *
from sampan.ops.scattering import *
from sampan.ops.searching import *
from sampan.ops.selecting import *
from sampan.ops.slicing import *
from sampan.ops.sorting import *
from sampan.ops.special import *
from sampan.ops.statistics import *
from sampan.ops.trigonometry import *
from sampan.ops.vector_products import *
from sampan.ops.views import *

publish(globals())
methods.attach(globals())
