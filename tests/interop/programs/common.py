"""What the programs share. Paddle's generator is not ours, so they draw from NumPy's."""

import numpy as np
import paddle

rng = np.random.default_rng(0)


def floats(*shape):
    return rng.normal(size=shape).astype("float32")


def ids(limit, *shape):
    return rng.integers(limit, size=shape)


def seeded(layer):
    for parameter in layer.parameters():
        if parameter.trainable:
            parameter.set_value(0.2 * floats(*parameter.shape))
    return layer


def show(label, *values):
    """A line that the test compares: words exactly, and numbers closely."""
    words = []
    for value in values:
        if isinstance(value, paddle.Tensor):
            words += [str(value.dtype), str(list(value.shape))]
            value = value.astype("float64").numpy()
        words += [value] if isinstance(value, str) else np.ravel(value).tolist()[:40]
    print(">", label, *words)
