"""Everyday models, saved with sizes that vary, each with feeds of several sizes."""

import warnings

import numpy as np

import sampan as paddle
from sampan import jit, nn, static
from sampan.nn import functional as F
from sampan.static import InputSpec
from tests.formats.exports import Case, Expected, flattened

SIZES = ((1, 1), (3, 5), (2, 23))  # A batch and a length.
STEPS, IDS = InputSpec([None, None, 4]), InputSpec([None, None], "int64")
LENGTHS, STATES = InputSpec([None], "int64"), InputSpec([4, None, 6])
IMAGES = InputSpec([None, 3, None, None])


class Network(nn.Layer):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.LayerList(layers)

    def forward(self, *inputs):
        return self.function(*self.layers, *inputs)


def drawn(spec, batch, length, generator):
    if spec is LENGTHS:
        return np.maximum(length - 2 * np.arange(batch), 1)
    varying = iter([batch, length, length + 2] if spec is not IMAGES else [batch, 8, length + 8])
    shape = [next(varying) if dim == -1 else dim for dim in spec.shape]
    if spec.dtype.is_float:
        return generator.normal(size=shape).astype(spec.dtype.host)
    return generator.integers(20, size=shape)


def cnn():
    stem = nn.Conv2D(3, 6, 3, padding=1), nn.BatchNorm2D(6), nn.ReLU(), nn.MaxPool2D(2)
    head = nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Dropout(), nn.Linear(6, 4), nn.Softmax()
    return nn.Sequential(*stem, nn.Conv2D(6, 6, 3, 2, groups=6), nn.Hardswish(), *head), [IMAGES]


def encoder():
    def forward(words, positions, stack, ids):
        x = words(ids) + positions(paddle.arange(ids.shape[1]))
        x = stack(x, ((ids == 0).astype("float32") * -1e4).unsqueeze([1, 2]))
        return x, x[:, 0]

    stack = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, activation="gelu"), 2)
    return Network(forward, nn.Embedding(20, 8, 0), nn.Embedding(40, 8), stack), [IDS]


def ranker():
    def forward(table, head, ids, dense):
        vectors = table(ids)
        pairs = (vectors.sum(1).square() - vectors.square().sum(1)).sum(1, keepdim=True)
        score = F.sigmoid(head(paddle.concat([vectors.mean(1), dense], 1)) + pairs)
        return {"score": score, "best": vectors.sum(-1).argmax(1)}

    network = Network(forward, nn.Embedding(20, 4, sparse=True), nn.Linear(7, 1))
    return network, [IDS, InputSpec([None, 3])]


def tagger():
    def forward(table, lstm, head, ids, lengths):
        outputs, (hidden, _) = lstm(table(ids), sequence_length=lengths)
        return head(outputs), paddle.concat([hidden[-2], hidden[-1]], 1)

    lstm = nn.LSTM(4, 6, 2, "bidirect", dropout=0.3)
    return Network(forward, nn.Embedding(20, 4), lstm, nn.Linear(12, 3)), [IDS, LENGTHS]


def captured():
    return jit.to_static(nn.GRU(4, 6), [STEPS]), [STEPS]


MODELS = {each.__name__: each for each in (cnn, encoder, ranker, tagger, captured)} | {
    "cond": lambda: (
        Network(lambda x: static.nn.cond(x.mean() > 0, x.exp, lambda: -x)),
        [STEPS],
    ),
    "lstm": lambda: (nn.LSTM(4, 6), [STEPS]),
    "lstm_states": lambda: (
        Network(lambda lstm, x, h, c: lstm(x, (h, c)), nn.LSTM(4, 6, 2, "bidirect")),
        [STEPS, STATES, STATES],
    ),
    "lstm_last_step": lambda: (Network(lambda lstm, x: lstm(x)[0][:, -1], nn.LSTM(4, 6)), [STEPS]),
    "gru_lengths": lambda: (
        Network(lambda gru, x, lengths: gru(x, None, lengths), nn.GRU(4, 6, 2, "bidirect")),
        [STEPS, LENGTHS],
    ),
    "gru_time_major": lambda: (nn.GRU(4, 6, time_major=True, bias_hh_attr=False), [STEPS]),
    "simple": lambda: (nn.SimpleRNN(4, 6, 2, activation="relu"), [STEPS]),
    "two_cells": lambda: (nn.BiRNN(nn.LSTMCell(4, 6), nn.SimpleRNNCell(4, 5)), [STEPS]),
    "float64": lambda: (nn.LSTM(4, 6).astype("float64"), [InputSpec(STEPS.shape, "float64")]),
}
NAMES = [*MODELS, "tagger-again", "encoder-again"]


def saved(name, prefix):
    """The model is saved, and run eagerly for the outputs that its files must give."""
    paddle.seed(0)
    layer, specs = MODELS[name.removesuffix("-again")]()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        jit.save(layer, prefix, specs)
        if name.endswith("-again"):
            jit.save(jit.load(prefix), prefix)
    generator = np.random.default_rng(0)
    feeds = [[drawn(spec, *sizes, generator) for spec in specs] for sizes in SIZES]
    outputs = [layer.eval()(*map(paddle.to_tensor, feed)) for feed in feeds]
    outputs = [flattened(list(x.values()) if isinstance(x, dict) else x) for x in outputs]
    return Case(feeds, [[Expected(x.numpy(), 2e-5, name) for x in each] for each in outputs])
