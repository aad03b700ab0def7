"""A check that this machine can compile and run kernels."""

import numpy as np

from sampan.core.device import current_device
from sampan.core.errors import UnsupportedError
from sampan.core.op import SMALL_ELEMENTS
from sampan.core.tensor import to_tensor


def run_check() -> None:
    """Compare a product and its gradient, too large to be left to NumPy, with NumPy's."""
    generator = np.random.default_rng(0)
    rows, weight = (generator.random((n, 16), np.float32) for n in (SMALL_ELEMENTS // 8, 16))
    x = to_tensor(rows, stop_gradient=False)
    product = x @ to_tensor(weight)
    product.backward()
    if not (np.allclose(product, rows @ weight) and np.allclose(np.asarray(x.grad), weight.sum(1))):
        raise UnsupportedError(
            "the generated kernels give wrong numbers here. Try SAMPAN_ISA=portable, and report it."
        )
    print(f"sampan works on {current_device().name}.")
