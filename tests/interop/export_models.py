"""Run by real Paddle: exports everyday networks and single operators, with what they give.

python export_models.py OUTPUT_FOLDER
"""

import pickle
import sys
from functools import partial
from pathlib import Path

import numpy as np
import paddle
from paddle import nn
from paddle.nn import functional as F

output = Path(sys.argv[1])
generator = np.random.default_rng(0)
B, T, H, W = "BTHW"  # The sizes that vary.
SIZES = [{B: 3, T: 5, H: 8, W: 12}, {B: 2, T: 7, H: 16, W: 20}]
NETWORKS = {}


def network(*inputs, **layers):
    """Each input is a shape of floats, or (shape, limit) of integers from 1 up to the limit."""

    def register(function):
        NETWORKS[function.__name__] = (function, inputs, layers)

    return register


class Network(nn.Layer):
    def __init__(self, function, layers):
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            self.add_sublayer(name, layer)

    def forward(self, inputs):
        return self.function(self, *inputs)


paddle.seed(0)


@network([B, T, 4], ([B], 5), rnn=nn.LSTM(4, 6, 2, "bidirect", dropout=0.5))
def lstm(m, x, lengths):
    out, (hidden, memory) = m.rnn(x, sequence_length=lengths)
    return out, hidden, memory


@network([4, B, 3], gru=nn.GRU(3, 5, time_major=True), plain=nn.SimpleRNN(5, 2, time_major=True))
def gru(m, x):
    return m.plain(m.gru(x)[0])


@network([B, T, 4], rnn=nn.RNN(nn.GRUCell(4, 3)))
def cell_loop(m, x):
    return m.rnn(x)


@network(
    ([B, T], 20),
    words=nn.Embedding(20, 16, padding_idx=0),
    places=nn.Embedding(9, 16),
    norm=nn.LayerNorm(16),
    encoder=nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, activation="gelu"), 2),
)
def bert(m, ids):
    places = paddle.arange(paddle.shape(ids)[1]).unsqueeze(0).expand_as(ids)
    mask = (ids == 3).astype("float32").unsqueeze([1, 2]) * -1e4
    hidden = m.encoder(m.norm(m.words(ids) + m.places(places)), mask)
    return hidden, paddle.tanh(hidden[:, 0])


@network([B, T, 8], layer=nn.TransformerDecoderLayer(8, 2, 16))
def decoder(m, x):
    length = paddle.shape(x)[1]
    return m.layer(x, x[:, 1:], paddle.triu(paddle.full([length, length], -1e9), 1))


def assignments(m, x):
    y = x * 2
    y[:, 0] = 1.5
    y[:, -1, 1:3] = x[:, 1, :2]
    y[0, None, ::2] = x[1, 0]
    y[y > 2] = 0
    return y, y[:, paddle.shape(x)[1] - 2], y[::-1, 1::2], y[..., None, -2:]


def growing_list(m, x):
    state, steps = x[:, 0], []
    for time in range(paddle.shape(x)[1]):
        state = paddle.tanh(m.dense(state) + x[:, time])
        steps.append(state)
    return paddle.stack(steps, 1), paddle.concat(steps, 1), steps[1]


def branch_in_loop(m, x):
    turns = paddle.zeros([1], "int64")
    while x.abs().sum() < 200:
        if turns % 2 == 0:  # noqa: SIM108 The statement is what becomes a branch.
            x = x * 3
        else:
            x = x + 1
        turns += 1
    return x, turns


# Paddle turns a function's statements into operators only if it has no decorator.
network([B, T, 4], dense=nn.Linear(4, 4))(growing_list)
network([B, 4])(branch_in_loop)
network([B, T, 4])(assignments)


@network([B, 4, H, W], conv=nn.Conv2D(4, 8, 3, 2, 1), up=nn.Conv2DTranspose(8, 4, 3, 2))
def segmentation(m, x):
    size = [paddle.shape(x)[2], paddle.shape(x)[3]]
    small = F.hardswish(m.conv(x))
    context = F.interpolate(F.adaptive_avg_pool2d(small, 1), size, mode="bilinear")
    detail = F.interpolate(small, size, mode="bilinear", align_corners=True)
    return paddle.argmax(context + detail, 1), m.up(small), F.pad(x, [1, 0, 2, 1], "reflect")


@network([B, 4, H, W], patches=nn.Conv2D(4, 6, 4, 4), norm=nn.InstanceNorm2D(6))
def shape_arithmetic(m, x):
    batch, height, width = paddle.shape(x)[0], paddle.shape(x)[2], paddle.shape(x)[3]
    tokens = m.norm(m.patches(x)).flatten(2).transpose([0, 2, 1])
    tokens = paddle.concat([paddle.ones([1, 1, 6]).expand([batch, -1, -1]), tokens], 1)
    image = tokens[:, 1:].reshape([batch, height // 4, width // 4, 6])
    return (
        paddle.roll(image, [1, -1], [1, 2]),
        tokens.tile([1, 1, 2]),
        x.reshape([0, -1, width * 2]),
    )


@network(
    ([B, T], 30),
    ([B, 1], 30),
    ([B], 5),
    table=nn.Embedding(30, 4, sparse=True),
    score=nn.Sequential(nn.Linear(16, 8), nn.PReLU(), nn.Linear(8, 1)),
    tower=nn.Sequential(nn.BatchNorm1D(8), nn.Dropout(0.5), nn.Linear(8, 1)),
)
def interest(m, history, item, lengths):
    seen, target = m.table(history), m.table(item)
    tiled = paddle.tile(target, [1, paddle.shape(history)[1], 1])
    scores = m.score(paddle.concat([seen, tiled, seen - tiled, seen * tiled], 2))
    mask = F.sequence_mask(lengths, paddle.shape(history)[1], "float32").unsqueeze(2)
    weights = F.softmax(paddle.where(mask > 0, scores, paddle.full_like(scores, -1e9)), 1)
    pooled = paddle.matmul(weights, seen, transpose_x=True).squeeze(1)
    click = F.sigmoid(m.tower(paddle.concat([pooled, target[:, 0]], 1)))
    return paddle.concat([1 - click, click], 1), F.cosine_similarity(pooled, target[:, 0])


@network([B, 5, 4], gate=nn.Linear(20, 3), mix=nn.Conv1D(25, 3, 1), pair=nn.Bilinear(4, 4, 2))
def interactions(m, x):
    products = paddle.bmm(x, x.transpose([0, 2, 1]))
    above = paddle.triu(paddle.ones_like(products), 1).astype("bool")
    crossed = m.mix(paddle.einsum("bid,bjd->bijd", x, x).reshape([-1, 25, 4]))
    experts = (crossed * F.softmax(m.gate(x.flatten(1))).unsqueeze(2)).sum(1)
    best, where = paddle.topk(F.normalize(experts), 2)
    return paddle.masked_select(products, above), best, where, m.pair(x[:, 0], x[:, 1])


@network([3, 4], ([3, 4], 4), [2, 4, 4, 4])
def rarities(m, x, ids, image):
    picks = (ids[:, :1] % 2).astype("int32")
    return (
        *(paddle.median(x, 1), paddle.nanmedian(x, 1), paddle.kthvalue(x, 2), paddle.mode(ids)),
        *(paddle.cummax(x, 1), paddle.cummin(x, 0), paddle.histogram(x, 4), paddle.dist(x, x * x)),
        *(paddle.unique_consecutive(ids.flatten(), True, True), paddle.crop(x, [2, 2], [1, 1])),
        *(paddle.shard_index(ids[:, :1], 4, 2, 1), paddle.multiplex([x, -x], picks)),
        *(paddle.tril_indices(3, 4), paddle.triu_indices(3, 4), paddle.logspace(0, 1, 3)),
        *(paddle.linalg.multi_dot([x, x.t(), x]), paddle.linalg.norm(x, 3), paddle.var(x, 1)),
        *(F.rrelu(x, training=False), F.fold(F.unfold(image, 2), [4, 4], 2), paddle.nansum(x, 1)),
        *(paddle.logcumsumexp(x, 1), paddle.cross(x[:, 1:], x[:, :3], 1), paddle.kron(x, x)),
    )


@network([B, 2, H, W], [B, 5, 5])
def rectifier(m, image, points):
    """The steps by which a text recogniser straightens its input."""
    square = points + 5 * paddle.eye(5)
    theta = paddle.inverse(square)[:, :2, :3] * 6
    grid = F.affine_grid(theta, paddle.shape(image))
    return F.grid_sample(image, grid), paddle.linalg.matrix_power(square[0] / 5, -3)


@network([B, T, 6], ([B], 6), [6, 6], ([T, B, 4], 4))
def tagger(m, scores, lengths, moves, beams):
    return (
        *(paddle.text.viterbi_decode(scores, moves, lengths, ends) for ends in (True, False)),
        F.gather_tree(beams * 7, 3 - beams.flip(0)),
    )


@network(
    [B, 4, H, W],
    shifts=nn.Conv2D(4, 36, (3, 2), (2, 1), 1, (1, 2)),
    convolve=paddle.vision.ops.DeformConv2D(4, 6, (3, 2), (2, 1), 1, (1, 2), 2, 2),
)
def deformable(m, x):
    shifts, mask = m.shifts(x).split([24, 12], 1)
    return m.convolve(x, shifts, F.sigmoid(mask)), m.convolve(x, shifts * 3)


@network([2, 3, H, W], [9, 4])
def box_features(m, x, corners):
    starts = corners[:, :2] * 9 + 5
    boxes = paddle.concat([starts, starts + corners[:, 2:].abs() * 15], 1)
    counts, pool = paddle.to_tensor([6, 3], "int32"), paddle.vision.ops.roi_align
    return pool(x, boxes, counts, (2, 3), 0.5), pool(x, boxes, counts, 2, 0.3, 2, False)


def save(name, runs):
    """Arrays are stored as lists, which any NumPy reads."""

    def plain(values, offsets=None):
        return values.dtype.name, values.shape, values.tolist(), offsets

    listed = [({k: plain(*v) for k, v in feed.items()}, [*map(plain, out)]) for feed, out in runs]
    (output / name / "runs.pickle").write_bytes(pickle.dumps(listed))


def draw(described, sizes):
    shape, limit = described if isinstance(described, tuple) else (described, None)
    shape = [sizes.get(size, size) for size in shape]
    if limit:
        return generator.integers(1, limit, shape)
    return generator.normal(size=shape).astype("float32")


def export_network(name, function, inputs, layers):
    layer = Network(function, layers)
    layer.eval()
    feeds = [{f"x{i}": (draw(x, sizes),) for i, x in enumerate(inputs)} for sizes in SIZES]
    runs = []
    for feed in feeds:
        results = paddle.utils.flatten(layer([paddle.to_tensor(x) for [x] in feed.values()]))
        runs.append((feed, [x.numpy() for x in results]))
    specs = []
    for (key, [values]), described in zip(feeds[0].items(), inputs, strict=True):
        shape = described[0] if isinstance(described, tuple) else described
        shape = [None if size in SIZES[0] else size for size in shape]
        specs.append(paddle.static.InputSpec(shape, values.dtype.name, key))
    static = paddle.jit.to_static(layer, input_spec=[specs], full_graph=True)
    paddle.jit.save(static, str(output / name / "model"))
    save(name, runs)


def floats(*shape):
    return generator.uniform(0.1, 1, shape).astype("float32")


def ragged(*shape):
    return floats(6, *shape), [0, 2, 5, 6]


IMAGE, IDS = floats(2, 3, 5, 7), np.array([[1], [0], [2], [1]])
OPERATORS = []


def operator(kind, results="Out", **given):
    """One that Paddle 1.x or an optimiser writes. Capitals start the names of inputs.

    A result that starts with an underscore must be there, but is not compared.
    """
    inputs = {key: given.pop(key) for key in list(given) if key[0].isupper()}
    OPERATORS.append((kind, inputs, results, given))


operator("mul", X=floats(2, 3, 2, 2), Y=floats(4, 5), x_num_col_dims=2)
operator("elementwise_sub", X=IMAGE, Y=floats(3, 5), axis=1)
operator("elementwise_div", X=IDS * 7 - 9, Y=IDS + 2)
operator("flatten2", "Out _XShape", X=IMAGE, axis=2)
operator("expand", X=floats(2, 3), expand_times=[2, 3])
operator("top_k", "Out Indices", X=floats(2, 5), k=2)
operator("cumsum", X=floats(3, 4), axis=1, exclusive=True, reverse=True)
operator("unique", "Out Index", X=IDS[:, 0], dtype=3)
operator("norm", "Out _Norm", X=IMAGE, axis=1, epsilon=0.01)
operator("lrn", "Out _MidOut", X=IMAGE * 9, n=3, alpha=0.1)
operator("affine_channel", X=IMAGE, Scale=floats(3), Bias=floats(3), data_layout="NCHW")
operator("prelu", X=IMAGE - 0.5, Alpha=floats(1, 3, 5, 7), mode="element")
operator("pool2d", X=IMAGE, ksize=[2, 2], pooling_type="avg", global_pooling=True)
for mode in ("nearest", "bilinear"):
    for aligns in (True, False):
        common = {"X": IMAGE, "interp_method": mode, "align_corners": aligns, "align_mode": 0}
        operator(f"{mode}_interp", scale=1.5, **common)
        operator(f"{mode}_interp", out_h=8, out_w=4, **common)
        operator(f"{mode}_interp_v2", scale=[1.5, 1.5], **common)
operator("cross_entropy", "Y", X=floats(4, 3), Label=IDS, ignore_index=2)
clicks = {"X": floats(4, 1), "Label": IDS.astype("float32")}
operator("sigmoid_cross_entropy_with_logits", ignore_index=2, normalize=True, **clicks)
dense = {"Input": floats(2, 3, 4), "W": floats(4, 5) - 0.7, "Bias": floats(5)}
operator("fc", in_num_col_dims=2, activation_type="relu", **dense)
operator("partial_concat", X=[floats(2, 5), floats(2, 5)], start_index=1, length=2)
operator("partial_sum", X=[floats(2, 5), floats(2, 5)], start_index=2)
for axis, count in ((-1, 1), (1, 3)):
    ranges = {"Scale": floats(count), "ZeroPoint": 9 * floats(count), "quant_axis": axis}
    operator("quantize_linear", "Y", X=IMAGE - 0.6, **ranges)
    operator("dequantize_linear", "Y", X=np.round(IMAGE * 99), **ranges)
operator("sequence_softmax", X=ragged(1))
operator("sequence_reverse", "Y", X=ragged(2))
operator("sequence_expand_as", X=floats(3, 2), Y=ragged(1))
operator("sequence_expand", X=floats(3, 2), Y=ragged(1))
operator("sequence_expand", X=ragged(2), Y=ragged(1))
operator("sequence_pad", "Out Length", X=ragged(2), PadValue=floats(1))
operator("sequence_unpad", X=floats(4, 3, 2), Length=IDS[:, 0] + 1)
operator("sequence_conv", X=ragged(2), Filter=floats(6, 4), contextLength=3, contextStart=-1)
operator("quantize_linear", "Y", X=IMAGE - 0.6, round_type=1, **ranges)
for rounding in (0, 1):
    signed = {"X": np.round(IMAGE * 40 - 24) / 4, "round_type": rounding, "bit_length": 4}
    stored = {"InScale": np.float32([3.5]), "is_test": True, **signed}
    operator("fake_quantize_range_abs_max", "Out _OutScale", **stored)
    for name in ("quantize", "quantize_dequantize"):
        operator(f"fake_{name}_moving_average_abs_max", "Out _OutScale", **stored)
        drawn = signed | {"X": IMAGE - 0.6}
        operator(f"fake_{name}_abs_max", "Out OutScale", **drawn)
        operator(f"fake_channel_wise_{name}_abs_max", "Out OutScale", quant_axis=rounding, **drawn)
operator("moving_average_abs_max_scale", "Out _OutScale", X=IMAGE, is_test=True)
operator("fake_dequantize_max_abs", X=IMAGE, Scale=floats(1), max_range=127.0)
restore = partial(operator, "fake_channel_wise_dequantize_max_abs", X=IMAGE)
restore(Scales=floats(3), quant_axis=1)
restore(Scales=[floats(3), floats(1)], quant_bits=[8, 4])
restore(X=floats(2, 3, 5), Scales=[floats(5), floats(1)], quant_bits=[8, 8], x_num_col_dims=2)
for other in (False, True):
    cell = {"Input": ragged(6), "Weight": floats(2, 6) - 0.5, "Bias": floats(1, 6)}
    cell |= {"origin_mode": other}
    starts = {"H0": floats(3, 2), "is_reverse": True} if other else {}
    steps = "Hidden _BatchGate _BatchResetHiddenPrev _BatchHidden"
    operator("gru", steps, activation="relu" if other else "tanh", **cell, **starts)
    cell |= {"Input": floats(3, 6), "HiddenPrev": floats(3, 2)}
    operator("gru_unit", "Hidden _Gate _ResetHiddenPrev", activation=2 + other, **cell)
    cell = {"Input": ragged(8), "Weight": floats(2, 8) - 0.5, "Bias": floats(1, 8 + 6 * other)}
    starts |= {"C0": floats(3, 2), "cell_activation": "relu"} if other else {}
    operator(
        "lstm", "Hidden Cell _BatchGate _BatchCellPreAct", use_peepholes=other, **cell, **starts
    )
tags = partial(operator, "crf_decoding", "ViterbiPath", Transition=floats(6, 4))
tags(Emission=ragged(4))
tags(Emission=floats(4, 5, 4), Length=IDS * 2 + 1)
TOKENS = np.array([[0, 1, 1, 0, 1, 2], [2, 2, 2, 0, 3, 3]])
operator("ctc_align", "Output", Input=(TOKENS.reshape(-1, 1), [0, 6, 8, 12]))
lengths = {"InputLength": np.array([[6], [4]]), "padding_value": 9}
operator("ctc_align", "Output OutputLength", Input=TOKENS, merge_repeated=False, **lengths)
operator("im2sequence", X=IMAGE, kernels=[5, 2], strides=[1, 2], paddings=[0, 1, 1, 0])
CORNERS = floats(2, 30, 2) * 5
detect = partial(operator, "multiclass_nms3", "Out Index NmsRoisNum", Scores=floats(2, 3, 30))
detect = partial(detect, BBoxes=np.concatenate([CORNERS, CORNERS + floats(2, 30, 2) * 5], 2))
detect(score_threshold=0.3, nms_top_k=15, keep_top_k=12)
unlimited = {"nms_top_k": -1, "keep_top_k": -1, "background_label": -1}
detect(score_threshold=0.2, nms_threshold=0.7, nms_eta=0.9, normalized=False, **unlimited)
detect(score_threshold=2.0, **unlimited)


def export_operator(name, kind, inputs, slots, attributes):
    program, feed, given = paddle.static.Program(), {}, {}
    with paddle.static.program_guard(program):
        block = program.global_block()
        for slot, listed in inputs.items():
            for item in listed if isinstance(listed, list) else [listed]:
                key = f"x{len(feed)}"
                values, offsets = feed[key] = item if isinstance(item, tuple) else (item, None)
                variable = paddle.static.data(key, values.shape, values.dtype, int(bool(offsets)))
                given.setdefault(slot, []).append(variable)
        results = {slot: block.create_var(name=slot, dtype="float32") for slot in slots.split()}
        outputs = {slot.lstrip("_"): x for slot, x in results.items()}
        block.append_op(type=kind, inputs=given, outputs=outputs, attrs=attributes)
    wanted = [x for slot, x in results.items() if not slot.startswith("_")]
    executor, place = paddle.static.Executor(), paddle.CPUPlace()
    fed = {
        key: paddle.base.create_lod_tensor(x, [np.diff(offsets).tolist()], place) if offsets else x
        for key, (x, offsets) in feed.items()
    }
    fetched = executor.run(program, fed, wanted, return_numpy=False)
    prefix, variables = str(output / name / "model"), [block.var(key) for key in feed]
    paddle.static.save_inference_model(
        prefix, variables, wanted, executor, program=program, clip_extra=False
    )
    save(name, [(feed, [np.array(x) for x in fetched])])


for name, described in NETWORKS.items():
    export_network(name, *described)
if paddle.__version__.startswith("2."):
    paddle.enable_static()
    for number, described in enumerate(OPERATORS):
        export_operator(f"{described[0]}-{number}", *described)
