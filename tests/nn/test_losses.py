"""Losses, lookups and dropouts. The interop tests compare every option with Paddle's."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import sampan as paddle
from sampan import nn
from sampan.core.errors import DataError, IndexRangeError, ShapeError
from sampan.nn import functional as F
from sampan.ops.row_gradient import has_rows

TF = torch.nn.functional
_draw = np.random.default_rng(0)
X, Y, Z = _draw.normal(size=(3, 5, 4))
SHARES, SIGNS = _draw.dirichlet(np.ones(4), 5), np.sign(Y)
CLASSES = np.array([3, 0, 1, 1, 2])


def assert_like_pytorch(ours, theirs, first, *others):
    x, want_x = paddle.to_tensor(first, stop_gradient=False), torch.tensor(first).requires_grad_()
    got, want = ours(x, *map(paddle.to_tensor, others)), theirs(want_x, *map(torch.tensor, others))
    got.sum().backward()
    want.sum().backward()
    np.testing.assert_allclose(got.numpy(), want.detach().numpy(), atol=1e-10, strict=True)
    np.testing.assert_allclose(x.grad.numpy(), want_x.grad, atol=1e-10)


@given(
    st.sampled_from(["cross_entropy", "nll_loss"]),
    st.lists(st.integers(0, 3), min_size=4, max_size=4),
    st.sampled_from(["mean", "sum", "none"]),
    st.booleans(),
)
def test_class_losses_with_weights_and_ignored_labels(name, labels, reduction, weighted):
    def loss(functions):
        options = {"ignore_index": 1, "reduction": reduction}
        return lambda x, y, w: getattr(functions, name)(x, y, w if weighted else None, **options)

    assert_like_pytorch(loss(F), loss(TF), X, np.array([*labels, 0]), SHARES[0])


@pytest.mark.parametrize(
    ("name", "others"),
    [
        *((name, [Y]) for name in ("MSELoss", "L1Loss", "HuberLoss", "CosineSimilarity")),
        *((name, [SIGNS]) for name in ("SoftMarginLoss", "HingeEmbeddingLoss")),
        *((name, [SHARES]) for name in ("BCEWithLogitsLoss", "MultiLabelSoftMarginLoss")),
        *((name, [CLASSES]) for name in ("CrossEntropyLoss", "NLLLoss", "MultiMarginLoss")),
        ("PoissonNLLLoss", [SHARES]),
        ("GaussianNLLLoss", [Y, SHARES]),
        ("MarginRankingLoss", [Z, SIGNS]),
        ("CosineEmbeddingLoss", [Z, SIGNS[:, 0]]),
        ("TripletMarginLoss", [Y, Z]),
    ],
)
def test_layer_with_its_defaults(name, others):
    assert_like_pytorch(getattr(nn, name)(), getattr(torch.nn, name)(), X, *others)


@given(st.integers(0, 2**16), st.sampled_from(["mean", "none"]), st.sampled_from([0, 2]))
def test_ctc_with_repeats_and_alignments_that_cannot_fit(seed, reduction, blank):
    draw, options = np.random.default_rng(seed), {"blank": blank, "reduction": reduction}
    labels = (blank + draw.integers(1, 3, (3, 3))) % 3
    inputs = draw.normal(size=(6, 3, 3)), labels, draw.integers(1, 7, 3), draw.integers(0, 4, 3)
    theirs = torch.nn.CTCLoss(**options, zero_infinity=True)
    ours = nn.CTCLoss(**options, zero_infinity=True)
    assert_like_pytorch(ours, lambda x, *rest: theirs(x.log_softmax(-1), *rest), *inputs)


def test_smoothing_passes_over_ignored_labels():
    options = {"ignore_index": 1, "label_smoothing": 0.2}
    ours, theirs = nn.CrossEntropyLoss(**options), torch.nn.CrossEntropyLoss(**options)
    assert_like_pytorch(ours, theirs, X, CLASSES)


def test_an_impossible_class_that_is_not_the_label_adds_nothing():
    logits = paddle.to_tensor([[0, -np.inf, 0]])
    for label, soft in (([0], False), ([[1.0, 0, 0]], True)):
        loss = F.cross_entropy(logits, paddle.to_tensor(label), soft_label=soft)
        assert loss.item() == pytest.approx(np.log(2))


@pytest.mark.parametrize("eager", ["", "compiled"])
@pytest.mark.parametrize("pos_weight", [None, paddle.ones([1])])
def test_an_infinite_logit_gives_the_limit(eager, pos_weight, monkeypatch):
    monkeypatch.setenv("SAMPAN_EAGER", eager)
    logit = paddle.to_tensor([np.inf, -np.inf, np.inf, -np.inf, np.nan, np.nan])
    label = paddle.to_tensor([1.0, 0, 0, 1, 0, 1])
    loss = F.binary_cross_entropy_with_logits(logit, label, None, "none", pos_weight)
    np.testing.assert_allclose(loss.numpy(), [0, 0, np.inf, np.inf, np.nan, np.nan], atol=1e-37)


def test_a_distance_of_zero_has_a_finite_gradient():
    x = paddle.ones([2, 3])
    x.stop_gradient = False
    F.pairwise_distance(x, x.detach(), epsilon=0).sum().backward()
    assert not x.grad.numpy().any()


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_sixteen_bit_losses_round_once(dtype):
    x, label = paddle.to_tensor(X * 9).astype(dtype), paddle.to_tensor(CLASSES)
    for loss in (lambda x: F.cross_entropy(x, label), lambda x: F.mse_loss(x, -x)):
        assert loss(x).dtype is x.dtype
        assert loss(x).item() == loss(x.astype("float32")).astype(dtype).item()


def test_one_graph_serves_every_batch_and_refuses_a_bad_label():
    static = paddle.jit.to_static(lambda x, label: F.cross_entropy(x, label))
    plans = set()
    for rows in (5, 3):
        inputs = paddle.to_tensor(X[:rows]), paddle.to_tensor(CLASSES[:rows, None])
        want = TF.cross_entropy(torch.tensor(X[:rows]), torch.tensor(CLASSES[:rows]))
        assert static(*inputs).item() == pytest.approx(want.item())
        plans.add(id(static.plan(*inputs)))
    assert len(plans) == 1
    for function in (static, F.cross_entropy):
        with pytest.raises(IndexRangeError, match="label 6, but there are 4 classes"):
            function(inputs[0], inputs[1] * 2)


def test_labels_may_be_of_any_integer_type():
    x, label = paddle.to_tensor(X), paddle.to_tensor(CLASSES)
    assert F.cross_entropy(x, label.astype("uint8")).item() == F.cross_entropy(x, label).item()


def test_bad_arguments_are_named():
    with pytest.raises(ShapeError, match="soft_label=True"):
        F.cross_entropy(paddle.to_tensor(X), paddle.to_tensor(SHARES))
    with pytest.raises(DataError, match="'avg'"):
        nn.MSELoss("avg")


def test_a_sparse_lookup_gives_the_dense_gradient_as_rows():
    table = nn.Embedding(1000, 2, padding_idx=0, sparse=True)
    table(paddle.to_tensor([[7, 0], [7, 9]])).sum().backward()
    assert has_rows(table.weight.grad)
    np.testing.assert_array_equal(
        table.weight.grad.numpy()[:, 0], np.bincount([7, 7, 9], None, 1000)
    )


def test_seeding_repeats_a_dropout_whether_or_not_it_is_captured():
    layer, x, masks = nn.Dropout(0.5), paddle.ones([200]), []
    for function in (layer, paddle.jit.to_static(layer.forward)):
        paddle.seed(3)
        masks.append([function(x).tolist(), function(x).tolist()])
    assert masks[0] == masks[1] and masks[0][0] != masks[0][1] and set(masks[0][0]) == {0, 2}


def test_dropout_of_channels_and_in_place():
    paddle.seed(0)
    channels = nn.Dropout2D(0.5, "NHWC")(paddle.ones([4, 3, 3, 8])).numpy()
    assert (channels == channels[:, :1, :1]).all() and 0 < channels.mean() < 2
    x = paddle.ones([100])
    assert F.dropout(x, 0.5, inplace=True, mode="downscale_in_infer") is x
    assert set(x.tolist()) == {0, 1}


def test_alpha_dropout_keeps_the_mean_and_variance():
    paddle.seed(0)
    dropped = nn.AlphaDropout(0.3)(paddle.randn([50_000])).numpy()
    assert [dropped.mean(), dropped.std()] == pytest.approx([0, 1], abs=0.02)
