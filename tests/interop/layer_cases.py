"""Calls of layers and losses that run under either framework. As a script, it records Paddle's."""

import pickle
import sys
from itertools import product
from pathlib import Path

import numpy as np


class Call:
    """`path(*inputs, **options)`; or, for a layer, `path(**made_with)(*inputs, **options)`.

    A tuple among the inputs is the shape of random float64 values, and a list is a nest.
    Those values take gradients, and so does the first input.
    """

    def __init__(self, path, *inputs, made_with=None, **options):
        self.path, self.inputs, self.made_with, self.options = path, inputs, made_with, options

    def __str__(self):
        options = (self.made_with or {}) | self.options
        shown = [k if isinstance(v, np.ndarray | list) else f"{k}={v}" for k, v in options.items()]
        return "-".join([self.path, *shown])

    def __call__(self, paddle, wrap=lambda function: function):
        """The outputs, the inputs' and parameters' gradients, and the parameters' names."""
        generator, leaves, results = np.random.default_rng(0), [], {}

        def tensor(x, learns=False):
            if isinstance(x, list):
                return [tensor(each) for each in x]
            if isinstance(x, tuple):
                x, learns = generator.normal(size=x), True
            if not isinstance(x, np.ndarray):
                return x
            made = paddle.to_tensor(x, stop_gradient=not learns or x.dtype.kind != "f")
            leaves.append(made)
            return made

        function = getattr(paddle.nn.functional if self.made_with is None else paddle.nn, self.path)
        parameters = {}
        if self.made_with is not None:
            with paddle.utils.unique_name.guard():
                function = function(**{k: _made(paddle, v) for k, v in self.made_with.items()})
            state = function.state_dict()
            results["names"] = [(key, x.name, list(x.shape)) for key, x in state.items()]
            parameters = dict(function.named_parameters())
            for x in parameters.values():
                x.set_value(generator.normal(0, 0.5, tuple(x.shape)))
            function.eval() if "Transformer" in self.path else function.train()
        inputs = [tensor(x, learns=place == 0) for place, x in enumerate(self.inputs)]
        options = {key: tensor(x) for key, x in self.options.items()}
        outputs = flat(wrap(function)(*inputs, **options))
        results["outputs"] = [x.numpy() for x in outputs]
        upstream = [paddle.to_tensor(np.asarray(generator.normal(size=x.shape))) for x in outputs]
        if not outputs[0].stop_gradient:
            sum((x * y).sum() for x, y in zip(outputs, upstream, strict=True)).backward()
        results["gradients"] = [
            np.zeros(x.shape) if x.grad is None else x.grad.numpy()
            for x in [*leaves, *parameters.values()]
        ]
        return results


def _made(paddle, argument):
    if isinstance(argument, np.ndarray):
        return paddle.to_tensor(argument)
    return argument(paddle.nn) if callable(argument) else argument


def flat(nest):
    return [x for part in nest for x in flat(part)] if isinstance(nest, list | tuple) else [nest]


def layer(path, made_with, *inputs, **options):
    return Call(path, *inputs, made_with=made_with, **options)


_draw = np.random.default_rng(1)
CLASSES, IGNORING = np.array([3, 0, 1, 1, 2]), np.array([3, -100, 1, -100, 2])
GRID, SIGNS = _draw.integers(0, 4, (2, 3, 5)), np.array([1.0, -1, -1, 1, -1])
SHARES, OTHER_SHARES = _draw.dirichlet(np.ones(4), (2, 5))
WEIGHT, BITS = np.array([0.5, 2, 1, 3]), (SHARES > 0.25) * 1.0
LENGTHS = np.array([4, 1, 3])
KEEP = np.array([[True] * 4, [True, False, True, False]])[:, None, None]
ROWS = (5, 4)


def losses():
    for reduction, weight in product(["mean", "sum", "none"], [None, WEIGHT]):
        both = {"reduction": reduction, "weight": weight}
        yield Call("cross_entropy", ROWS, IGNORING, **both)
        yield Call("cross_entropy", ROWS, CLASSES, ignore_index=1, **both)
        yield Call("nll_loss", (2, 4, 3, 5), GRID, **both)
        yield Call("cross_entropy", ROWS, CLASSES[:, None], **both)
        yield Call("cross_entropy", (2, 4, 3, 5), GRID, axis=1, ignore_index=2, **both)
        yield Call("cross_entropy", ROWS, SHARES, soft_label=True, **both)
        yield Call("cross_entropy", ROWS, SHARES, label_smoothing=0.25, **both)
        yield Call("cross_entropy", ROWS, CLASSES, label_smoothing=0.25, **both)
        yield Call("cross_entropy", SHARES, CLASSES, ignore_index=1, use_softmax=False, **both)
        yield Call("cross_entropy", SHARES, BITS, soft_label=True, use_softmax=False, **both)
        yield Call("multi_margin_loss", ROWS, CLASSES, p=2, margin=0.5, **both)
        yield Call("multi_label_soft_margin_loss", ROWS, BITS, **both)
    for reduction in ("mean", "none"):
        for name in ("mse_loss", "l1_loss"):
            yield Call(name, ROWS, (5, 1), reduction)
        yield Call("smooth_l1_loss", ROWS, ROWS, reduction, delta=0.5)
        yield Call("smooth_l1_loss", ROWS, ROWS, reduction, delta=0.5, is_huber=False)
        yield Call("kl_div", ROWS, SHARES * BITS, reduction)
        yield Call("kl_div", ROWS, ROWS, reduction, log_target=True)
        yield Call("margin_ranking_loss", (5,), (5,), SIGNS, 0.25, reduction)
        yield Call("hinge_embedding_loss", (5,), SIGNS, 0.5, reduction)
        yield Call("cosine_embedding_loss", ROWS, ROWS, SIGNS, -0.25, reduction)
        yield Call("soft_margin_loss", (5,), SIGNS, reduction)
        yield Call("triplet_margin_loss", ROWS, ROWS, ROWS, 2.0, 3, swap=True, reduction=reduction)
        yield Call("triplet_margin_with_distance_loss", ROWS, ROWS, ROWS, reduction=reduction)
        yield Call("poisson_nll_loss", ROWS, SHARES * 8, full=True, reduction=reduction)
        yield Call("poisson_nll_loss", SHARES, SHARES * 8, log_input=False, reduction=reduction)
        yield Call("gaussian_nll_loss", ROWS, ROWS, SHARES[:, 0], True, 0.2, reduction)
        yield Call("sigmoid_focal_loss", ROWS, BITS, np.array([3.0]), 0.5, 1.5, reduction)
    yield Call("kl_div", ROWS, SHARES, "batchmean")
    yield Call("softmax_with_cross_entropy", ROWS, CLASSES[:, None], ignore_index=1)
    yield Call("softmax_with_cross_entropy", (4, 5), SHARES.T, soft_label=True, axis=0)
    spelt = np.int32([[1, 1], [3, 0], [2, 1]]), LENGTHS, np.array([2, 1, 2])
    yield Call("ctc_loss", (4, 3, 4), *spelt)
    yield Call("ctc_loss", (4, 3, 4), *spelt, reduction="none", norm_by_times=True)
    yield Call("square_error_cost", ROWS, ROWS)
    yield Call("dice_loss", SHARES, CLASSES[:, None])
    yield Call("label_smooth", SHARES, prior_dist=SHARES[:1], epsilon=0.25)
    yield Call("sequence_mask", GRID, 6, "int32")
    yield layer("CrossEntropyLoss", {"weight": WEIGHT, "ignore_index": 1}, ROWS, label=CLASSES)
    yield layer("BCEWithLogitsLoss", {"pos_weight": WEIGHT, "reduction": "sum"}, ROWS, BITS)
    yield layer("KLDivLoss", {"reduction": "batchmean"}, ROWS, OTHER_SHARES)
    yield layer("SmoothL1Loss", {"delta": 2.0}, ROWS, ROWS)
    yield layer("TripletMarginLoss", {}, ROWS, ROWS, ROWS)


def dense():
    table = {"num_embeddings": 6, "embedding_dim": 3}
    yield layer("Embedding", table | {"padding_idx": -5}, GRID)
    yield layer("Embedding", table | {"max_norm": 0.7, "norm_type": 1.0}, GRID)
    yield layer("Embedding", table | {"scale_grad_by_freq": True}, GRID)
    yield layer("Linear", {"in_features": 4, "out_features": 2, "bias_attr": False}, (2, 3, 4))
    yield layer("Bilinear", {"in1_features": 4, "in2_features": 3, "out_features": 2}, ROWS, (5, 3))
    yield layer("CosineSimilarity", {}, (2, 1, 4), (2, 3, 4))
    yield layer("Flatten", {"start_axis": 0, "stop_axis": 1}, (2, 3, 4))
    yield layer("Unflatten", {"axis": 1, "shape": [2, -1]}, (5, 6))
    for p in (1.0, 2.0, float("inf")):
        yield layer("PairwiseDistance", {"p": p, "keepdim": p == 1}, ROWS, (4,))


def recurrent():
    sizes, x = {"input_size": 2, "hidden_size": 5}, (3, 4, 2)
    for name in ("SimpleRNN", "GRU", "LSTM"):
        deep, start = sizes | {"num_layers": 2}, [(4, 3, 5)] * 2 if name == "LSTM" else (4, 3, 5)
        yield layer(name, sizes, x)
        yield layer(name, deep | {"direction": "bidirect"}, x, start)
        yield layer(name, deep | {"direction": "bidirect"}, x, sequence_length=LENGTHS)
        yield layer(name, deep | {"time_major": True}, (4, 3, 2), sequence_length=LENGTHS)
        yield layer(f"{name}Cell", sizes | {"bias_ih_attr": False}, (3, 2))
    yield layer("SimpleRNN", sizes | {"activation": "relu"}, x)
    yield layer("LSTM", sizes | {"proj_size": 3}, x)
    cell = lambda nn: nn.LSTMCell(2, 5)  # noqa: E731
    yield layer("RNN", {"cell": cell, "is_reverse": True}, x, sequence_length=LENGTHS)
    yield layer("BiRNN", {"cell_fw": cell, "cell_bw": cell}, x, sequence_length=LENGTHS)


def transformers():
    x, heads = (2, 4, 6), {"embed_dim": 6, "num_heads": 2}
    yield layer("MultiHeadAttention", heads | {"need_weights": True}, x, attn_mask=KEEP)
    yield layer("MultiHeadAttention", heads | {"kdim": 3, "vdim": 5}, x, (2, 7, 3), (2, 7, 5))
    sizes = {"d_model": 6, "nhead": 3, "dim_feedforward": 5}
    yield layer("TransformerEncoderLayer", sizes | {"activation": "gelu"}, x, KEEP.astype("int64"))
    yield layer("TransformerDecoderLayer", sizes | {"bias_attr": [False, None, None]}, x, x)
    for before in (False, True):
        depth = {"num_encoder_layers": 2, "num_decoder_layers": 2, "normalize_before": before}
        masks = {"src_mask": KEEP, "tgt_mask": np.triu(np.full((3, 3), -np.inf), 1)}
        yield layer("Transformer", sizes | depth, x, (2, 3, 6), **masks, memory_mask=KEEP)


CASES = [*losses(), *dense(), *recurrent(), *transformers()]

if __name__ == "__main__":
    import paddle

    paddle.set_default_dtype("float64")
    Path(sys.argv[1]).write_bytes(pickle.dumps([case(paddle) for case in CASES]))
