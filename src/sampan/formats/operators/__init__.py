"""The operators of Paddle's model files, a file per family, written with sampan's functions."""

from sampan.core.public import import_all

import_all(__name__)
