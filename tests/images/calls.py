"""Seeded calls of the image functions. Run where Paddle is, this records its answers."""

import pickle
import random
import sys

import numpy as np

FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


class Draw(random.Random):
    def some(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def flip(self):
        return self.random() < 0.5

    def image(self, rank, channels, options=None, least=5):
        pixels = self.some(rank, least, 9)
        if options is not None:
            options["data_format"] = self.choice(FORMATS[rank])
        last = options and options["data_format"].endswith("C")
        return [2, *pixels, channels] if last else [2, channels, *pixels]

    def padding(self, rank, most):
        return self.choice(["SAME", *(self.some(n, 0, most) for n in (rank, rank, 2 * rank))])


def convolution(draw, rank):
    groups, inputs, outputs = draw.some(3, 1, 3)
    options = {
        "stride": draw.some(rank, 1, 3),
        "padding": draw.padding(rank, 2),
        "dilation": draw.some(rank, 1, 2),
        "groups": groups,
    }
    x, taps = draw.image(rank, groups * inputs, options), draw.some(rank, 1, 3)
    if draw.flip():
        return f"conv{rank}d", [x, [groups * outputs, inputs, *taps], [groups * outputs]], options
    if draw.flip():
        options["output_padding"] = [draw.randrange(step) for step in options["stride"]]
    shapes = [x, [groups * inputs, outputs, *taps], [groups * outputs]]
    return f"conv{rank}d_transpose", shapes, options


def pooling(draw, rank):
    options = {
        "kernel_size": draw.some(rank, 2, 4),
        "stride": draw.some(rank, 1, 3),
        "padding": draw.padding(rank, 1),
        "ceil_mode": draw.flip(),
    }
    kind = draw.choice(["avg", "max"])
    if kind == "avg":
        options["exclusive"] = draw.flip()
    elif draw.flip() and options["padding"] != "SAME":
        options |= {"return_mask": True, "padding": draw.some(rank, 0, 1)}
    has_format = rank > 1 and "return_mask" not in options
    return f"{kind}_pool{rank}d", [draw.image(rank, 3, options if has_format else None)], options


def adaptive_pooling(draw, rank):
    sizes = draw.some(rank, 1, 11)
    options = {"output_size": sizes if rank > 1 else sizes[0]}
    if (kind := draw.choice(["avg", "max"])) == "max":
        options["return_mask"] = draw.flip()
    return f"adaptive_{kind}_pool{rank}d", [draw.image(rank, 3)], options


def interpolation(draw, rank):
    modes = [["linear"], ["nearest", "bilinear", "bicubic"], ["nearest", "trilinear"]][rank - 1]
    options = {"mode": draw.choice(modes), "align_mode": draw.randint(0, 1)}
    options["align_corners"] = options["mode"] != "nearest" and draw.flip()
    if draw.flip():
        options["size"] = draw.some(rank, 1, 14)
    else:
        options["scale_factor"] = draw.choices([0.4, 0.5, 0.7, 1, 1.1, 1.5, 2, 3], k=rank)
    return "interpolate", [draw.image(rank, 3, options if rank > 1 else None)], options


def padding(draw, rank):
    options = {"mode": draw.choice(["constant", "reflect", "replicate", "circular"]), "value": 1.5}
    pairs = draw.randint(1, rank + 2) if options["mode"] == "constant" else rank
    options |= {"pad": draw.some(2 * pairs, 0, 4), "pad_from_left_axis": draw.flip()}
    return "pad", [draw.image(rank, 3, options)], options


def rearranging(draw, rank):
    if rank == 1:
        name, options = draw.choice(["pixel_shuffle", "channel_shuffle"]), {}
        options["upscale_factor" if name == "pixel_shuffle" else "groups"] = 2
        return name, [draw.image(2, 12, options)], options
    if rank == 2 and draw.flip():
        options = {"downscale_factor": 2, "data_format": draw.choice(FORMATS[2])}
        return "pixel_unshuffle", [[2, 4, 6, 8]], options
    taps, strides, pads = draw.some(2, 1, 3), draw.some(2, 1, 3), draw.some(2, 0, 2)
    options = {"kernel_sizes": taps, "strides": strides, "paddings": pads, "dilations": 2}
    x = draw.image(2, 3)
    if draw.flip():
        return "unfold", [x], options | {"paddings": draw.some(4, 0, 2)}
    counts = (np.add(x[2:], np.multiply(pads, 2)) - np.multiply(taps, 2) + 1) // strides + 1
    shape = [2, 3 * taps[0] * taps[1], int(counts.prod())]
    return "fold", [shape], options | {"output_sizes": x[2:]}


FAMILIES = (convolution, pooling, adaptive_pooling, interpolation, padding, rearranging)


def calls(family, count):
    draw = Draw(family.__name__)
    return [family(draw, 1 + number % 3) for number in range(count)]


def answer(paddle, name, shapes, options, wrap=lambda function: function):
    """The results, and then each input's gradient."""
    generator = np.random.default_rng(0)

    def normal(shape, **more):
        return paddle.to_tensor(generator.normal(size=shape).astype("float32"), **more)

    inputs = [normal(shape, stop_gradient=False) for shape in shapes]
    results = wrap(lambda *x: getattr(paddle.nn.functional, name)(*x, **options))(*inputs)
    results = results if isinstance(results, tuple | list) else [results]
    results[0].backward(normal(results[0].shape))
    return [x.numpy() for x in (*results, *(x.grad for x in inputs))]


if __name__ == "__main__":
    import paddle

    def recorded(call):
        return [(x.shape, x.ravel().tolist()) for x in answer(paddle, *call)]

    count = int(sys.argv[1])
    with open(sys.argv[2], "wb") as file:  # noqa: PTH123
        pickle.dump({f.__name__: [*map(recorded, calls(f, count))] for f in FAMILIES}, file)
