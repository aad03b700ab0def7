"""Plans and their runner. Nothing here names a device."""

from sampan.core.op import Op
from sampan.runtime.eager import run_compiled

Op.run_compiled = staticmethod(run_compiled)
