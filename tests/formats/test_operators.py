"""Operators, one at a time and in small programs. tests/interop checks Paddle's own exports."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import sampan
from sampan.core.errors import DataError, ModelError, ShapeError, UnsupportedError
from sampan.formats.interpreter import offsets_key, reads, run_block, unsupported, writes
from sampan.formats.program import Block, Operator, Program, Reference

generator = np.random.default_rng(0)


def normal(*shape):
    return generator.normal(size=shape)


def operator(kind, output="y", slot="Out", **given):
    """Capitals start the names of inputs, each a variable's name or a list of them."""
    slots = {key: given.pop(key) for key in list(given) if key[0].isupper()}
    inputs = {key: [names] if isinstance(names, str) else names for key, names in slots.items()}
    return Operator(kind, inputs, {slot: [output]}, given)


def pir(kind, operands, results, blocks=(), **attributes):
    inputs, outputs = ({str(i): [x] for i, x in enumerate(s.split())} for s in (operands, results))
    return Operator(
        kind if "." in kind else f"pd_op.{kind}", inputs, outputs, attributes, [*blocks]
    )


def run(operators, **values):
    values = {name: sampan.to_tensor(x) for name, x in values.items()}
    run_block(Block(operators), values)
    return values


def call(kind, slot="Out", **given):
    """One operator on arrays, or lists of them."""
    values = {}
    for key in [key for key in given if key[0].isupper()]:
        arrays = given[key] if isinstance(given[key], list) else [given[key]]
        given[key] = [f"{key}{place}" for place in range(len(arrays))]
        values |= dict(zip(given[key], arrays, strict=True))
    return run([operator(kind, slot=slot, **given)], **values)["y"].numpy()


def test_one_declaration_serves_each_spelling():
    x, y = normal(2, 3), normal(4, 3)
    for spelling in (
        operator("matmul", X="x", Y="w", alpha=1.0),
        operator("matmul_v2", X="x", Y="w", trans_y=True),
        pir("matmul", "x w", "y", transpose_x=False, transpose_y=True),
    ):
        if spelling.type == "matmul":
            spelling.attributes["transpose_Y"] = True
        np.testing.assert_allclose(run([spelling], x=x, w=y)["y"].numpy(), x @ y.T)


def test_a_tensor_overrides_the_attribute_of_the_same_meaning():
    x, sizes = normal(2, 6), [np.array(3), np.array([4])]
    assert call("reshape2", X=x, shape=[1, 12], ShapeTensor=sizes).shape == (3, 4)
    assert call("reshape2", X=x, shape=[1, 12], Shape=np.array([6, 2])).shape == (6, 2)
    referring = operator("reshape2", X="x", shape=[Reference("rows"), -1])
    assert run([referring], x=x, rows=4)["y"].shape == [4, 3]
    assert reads(referring) == ["x", "rows"]


def test_large_integers_never_pass_through_a_float():
    large = 2**62 + 1
    assert call("scale", X=np.array([large]), scale=1.0, bias=1.0) == large + 1
    assert call("fill_constant", shape=[1], dtype=3, value=4.6e18, str_value=str(large)) == large


@given(st.integers(0, 3), st.integers(1, 4), st.booleans())
def test_an_axis_lines_the_shorter_operand_up(axis, count, swapped):
    x = normal(2, 3, 4, 5)
    y = normal(*x.shape[axis : axis + count])
    wanted = x - y.reshape(y.shape + (1,) * (4 - axis - y.ndim))
    got = call("elementwise_sub", X=y if swapped else x, Y=x if swapped else y, axis=axis)
    np.testing.assert_array_equal(got, -wanted if swapped else wanted)


BOUNDS = st.integers(-7, 7) | st.sampled_from([2**31 - 1, -(2**31)])


@given(BOUNDS, BOUNDS, st.sampled_from([-2, -1, 1, 3]))
def test_pirs_slices_are_pythons(start, end, step):
    x, bounds = normal(2, 5), {"start": [start], "end": [end], "step": [step]}
    read = pir("strided_slice", "x start end step", "y", axes=[1])
    write = pir("set_value_", "x start end step", "z", axes=[1], shape=[1], values=[9.0])
    values = run([read, write], x=x, **bounds)
    np.testing.assert_array_equal(values["y"].numpy(), x[:, start:end:step])
    x[:, start:end:step] = 9
    np.testing.assert_array_equal(values["z"].numpy(), x)
    assert values["x"] is values["z"]
    assert writes(write) == ["z", "x"]


def test_offsets_follow_the_rows_until_they_are_pooled():
    program = [
        operator("lookup_table", "rows", W="table", Ids="ids"),
        operator("elementwise_add", "shifted", X="rows", Y="bias"),
        operator("sequence_pool", X="shifted", pooltype="SUM"),
    ]
    table, feed = normal(4, 2), {"ids": [[3], [0], [1]], "bias": np.ones(2)}
    values = run(program, table=table, **feed, **{offsets_key("ids"): [0, 0, 1, 3]})
    np.testing.assert_allclose(values["y"].numpy(), [[0, 0], table[3] + 1, table[:2].sum(0) + 2])
    assert offsets_key("y") not in values
    with pytest.raises(DataError, match=r"sequence_pool that makes y.*set_lod"):
        run(program, table=table, **feed)


def test_a_loop_carries_its_values_and_names_what_it_needs():
    body = [
        pir("multiply", "carried factor", "next"),
        pir("less_than", "next limit", "again"),
        pir("cf.yield", "again next", ""),
    ]
    loop = pir("while", "go x", "y", [Block(body, ["carried"])])
    assert (reads(loop), writes(loop)) == (["go", "x", "factor", "limit"], ["y"])
    assert run([loop], go=True, x=1, factor=3, limit=50)["y"].item() == 81
    assert run([loop], go=False, x=1)["y"].item() == 1


def test_shapes_worked_out_by_a_program_stay_symbolic():
    program = [
        operator("shape", "shape", Input="x"),
        operator("slice", "rows", Input="shape", axes=[0], starts=[0], ends=[1], decrease_axis=[0]),
        operator("scale", "twice", X="rows", scale=2.0),
        operator("fill_constant", "rest", shape=[1], dtype=2, value=-1.0),
        operator("reshape2", "halves", X="x", ShapeTensor=["twice", "rest"]),
        operator("slice", Input="halves", axes=[0], starts=[1], ends=[2**31 - 1]),
    ]
    captures = []

    @sampan.jit.to_static(full_graph=True)
    def forward(x):
        captures.append(values := {"x": x})
        run_block(Block(program), values)
        return values["y"]

    for rows in (3, 5, 8):
        x = normal(rows, 4)
        np.testing.assert_array_equal(forward(sampan.to_tensor(x)).numpy(), x.reshape(-1, 2)[1:])
    assert len(captures) == 1


@pytest.mark.parametrize(
    ("faulty", "error", "message"),
    [
        (
            operator("relu", X="x", fuse_activation="gelu"),
            UnsupportedError,
            "fuse_activation='gelu'",
        ),
        (operator("relu", X="x", Residual="x"), UnsupportedError, "the input Residual"),
        (operator("cast", X="x", out_dtype=23), UnsupportedError, "dtype number 23"),
        (operator("svd", X="x"), UnsupportedError, "lacks the operator svd"),
        (operator("relu", X="absent"), ModelError, "reads absent, which has no value"),
        (operator("relu"), ModelError, "relu that makes y has inputs or attributes"),
        (
            operator("matmul_v2", X="x", Y="x"),
            ShapeError,
            "operator matmul_v2 that makes y: matmul",
        ),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_what_cannot_be_run_is_named(faulty, error, message):
    with pytest.raises(error, match=message):
        run([faulty], x=normal(2, 3))


def test_all_that_is_lacking_is_counted_in_nested_blocks_too():
    branch = pir("if", "x", "", [Block([pir("svd", "x", "u"), pir("relu", "x", "v")]), Block()])
    program = Program(Block([pir("svd", "x", "w"), branch, pir("qr", "x", "q")]), {}, [], {}, [])
    assert unsupported(program) == {"pd_op.svd": 2, "pd_op.qr": 1}


def encoder_layer(normalises_first):
    """PyTorch's, its weights, an input and a mask, and what it makes of them."""
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(
        8, 2, 16, 0, batch_first=True, norm_first=normalises_first, dtype=torch.float64
    )
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    weights = {name: x.detach().numpy() for name, x in layer.named_parameters()}
    x, mask = normal(3, 5, 8), normal(5, 5)
    return weights, x, mask[None, None], layer(torch.tensor(x), torch.tensor(mask)).detach().numpy()


def test_an_encoder_layer_as_the_predictors_passes_fuse_it():
    w, x, mask, wanted = encoder_layer(False)
    mixed = call(
        "multihead_matmul",
        Input=x,
        W=w["self_attn.in_proj_weight"].T.reshape(8, 3, 8),
        Bias=w["self_attn.in_proj_bias"].reshape(3, 8),
        BiasQK=mask,
        alpha=0.5,
        head_number=2,
    )
    middle = call(
        "fused_fc_elementwise_layernorm",
        **{"X": mixed, "Y": x, "Scale": w["norm1.weight"], "Bias1": w["norm1.bias"]},
        **{"W": w["self_attn.out_proj.weight"].T, "Bias0": w["self_attn.out_proj.bias"]},
        x_num_col_dims=2,
        begin_norm_axis=2,
    )
    hidden = middle
    for name, activation in (("linear1", "relu"), ("linear2", "")):
        dense = {"W": w[f"{name}.weight"].T, "Bias": w[f"{name}.bias"]}
        hidden = call("fc", Input=hidden, **dense, in_num_col_dims=2, activation_type=activation)
    norm = {"Scale": w["norm2.weight"], "Bias": w["norm2.bias"], "epsilon": 1e-5}
    got = call("skip_layernorm", X=hidden, Y=middle, **norm, begin_norm_axis=2)
    np.testing.assert_allclose(got, wanted, atol=1e-10)


@pytest.mark.parametrize("first", [False, True])
def test_an_encoder_layer_as_two_operators(first):
    w, x, mask, wanted = encoder_layer(first)
    common = {"pre_layer_norm": first, "is_test": True, "ring_id": -1}
    norm = "Ln" if first else "Ln2"
    middle = call(
        "fused_attention",
        "Y",
        X=x,
        QKVW=w["self_attn.in_proj_weight"].reshape(3, 2, 4, 8),
        QKVBias=w["self_attn.in_proj_bias"].reshape(3, 2, 4),
        SrcMask=mask,
        OutLinearW=w["self_attn.out_proj.weight"].T,
        OutLinearBias=w["self_attn.out_proj.bias"],
        dropout_implementation="upscale_in_train",
        **{f"{norm}Scale": w["norm1.weight"], f"{norm}Bias": w["norm1.bias"]},
        **common,
    )
    norm = "Ln1" if first else "Ln2"
    for n in (1, 2):
        common |= {f"Linear{n}Weight": w[f"linear{n}.weight"].T, f"dropout{n}_rate": 0.0}
        common |= {f"Linear{n}Bias": w[f"linear{n}.bias"]}
    common |= {f"{norm}Scale": w["norm2.weight"], f"{norm}Bias": w["norm2.bias"]}
    got = call("fused_feedforward", X=middle, act_method="relu", **common)
    np.testing.assert_allclose(got, wanted, atol=1e-10)


def test_fused_embeddings_are_summed_and_normalised():
    ids, tables = [generator.integers(0, 6, (2, 3, 1)) for _ in "ab"], [normal(6, 4) for _ in "ab"]
    norm = {"Scale": normal(4), "Bias": normal(4)}
    total = sum(table[x[..., 0]] for x, table in zip(ids, tables, strict=True))
    wanted = torch.layer_norm(torch.tensor(total), [4], *map(torch.tensor, norm.values()))
    got = call("fused_embedding_eltwise_layernorm", Ids=ids, Embs=tables, **norm)
    np.testing.assert_allclose(got, wanted.numpy(), atol=1e-10)


@pytest.mark.parametrize(
    ("mode", "kind"), [("LSTM", torch.nn.LSTM), ("GRU", torch.nn.GRU), ("RNN_TANH", torch.nn.RNN)]
)
def test_recurrent_networks_match_pytorchs(mode, kind):
    network = kind(3, 4, 2, bidirectional=True, dtype=torch.float64)
    named = [(name, x.detach().numpy()) for name, x in network.named_parameters()]
    weights = [x for start in ("weight", "bias") for name, x in named if name.startswith(start)]
    x, states = normal(5, 2, 3), [np.zeros((4, 2, 4))] * (1 + (mode == "LSTM"))
    settings = {"mode": mode, "is_bidirec": True, "num_layers": 2}
    got = call("rnn", Input=x, PreState=states, WeightList=weights, **settings)
    np.testing.assert_allclose(got, network(torch.tensor(x))[0].detach().numpy(), atol=1e-10)


def test_the_decoded_tags_are_the_best_of_all_paths():
    scores, table, lengths = normal(3, 4, 3), normal(5, 3), np.array([4, 1, 2])
    got = call("crf_decoding", "ViterbiPath", Emission=scores, Transition=table, Length=lengths)
    for row, length in enumerate(lengths):
        paths = np.array([*itertools.product(range(3), repeat=length)])
        totals = scores[row, range(length), paths].sum(1) + table[0, paths[:, 0]]
        totals += table[2 + paths[:, :-1], paths[:, 1:]].sum(1) + table[1, paths[:, -1]]
        assert got[row].tolist() == [*paths[totals.argmax()], *[0] * (4 - length)]
    with pytest.raises(DataError, match=r"crf_decoding that makes y: got the lengths \[5 2 3\]"):
        call("crf_decoding", "ViterbiPath", Emission=scores, Transition=table, Length=lengths + 1)


def test_a_deformable_convolution_moves_its_taps():
    x, weight, shifts = normal(2, 4, 6, 5), normal(6, 2, 2, 3), np.zeros((2, 6, 2, 5, 3))
    shifts[:, :, 0] = 1  # Down a row, and so for the last beyond the image.
    window = {"strides": [1, 1], "paddings": [0, 0], "dilations": [1, 1], "groups": 2}
    slots = {"Input": x, "Offset": shifts.reshape(2, 12, 5, 3), "Filter": weight}
    moved = torch.nn.functional.pad(torch.tensor(x[:, :, 1:]), [0, 0, 0, 1])
    wanted = torch.conv2d(moved, torch.tensor(weight), groups=2).numpy()
    got = call("deformable_conv", "Output", **slots, **window)
    np.testing.assert_allclose(got, wanted, atol=1e-12)


def test_a_box_hides_worse_ones_of_its_own_class_only():
    boxes = np.array([[[0.0, 0, 4, 4], [0, 1, 4, 4], [5, 5, 6, 6]]])
    scores = np.array([[[0.5, 0.75, 0.25], [0.5, 0.125, 0]]])
    limits = {"score_threshold": 0.1, "nms_top_k": -1, "keep_top_k": -1, "background_label": -1}
    got = call("multiclass_nms3", BBoxes=boxes, Scores=scores, **limits)
    assert got.tolist() == [[0, 0.75, 0, 1, 4, 4], [0, 0.25, 5, 5, 6, 6], [1, 0.5, 0, 0, 4, 4]]


@pytest.mark.parametrize(("ties_away", "steps"), [(0, [-8, -2, 0, 2, 7]), (1, [-7, -3, 1, 2, 7])])
def test_quantising_rounds_as_the_file_says(ties_away, steps):
    settings = {"InScale": np.array([7.0]), "bit_length": 4, "round_type": ties_away}
    x = np.array([-9, -2.5, 0.5, 1.5, 9])
    assert call("fake_quantize_range_abs_max", X=x, is_test=True, **settings).tolist() == steps
    with pytest.raises(UnsupportedError, match="is_test=False"):
        call("fake_quantize_range_abs_max", X=x, is_test=False, **settings)


def test_an_inverse_has_its_gradient_and_a_singular_matrix_has_none():
    theirs = torch.tensor(normal(2, 3, 3), requires_grad=True)
    values = {"x": sampan.to_tensor(theirs.detach().numpy(), stop_gradient=False)}
    run_block(Block([pir("inverse", "x", "y")]), values)
    values["y"].square().sum().backward()
    theirs.inverse().square().sum().backward()
    np.testing.assert_allclose(values["x"].grad.numpy(), theirs.grad.numpy(), 1e-8)
    with pytest.raises(DataError, match="cannot invert"):
        call("inverse", "Output", Input=np.ones((2, 2)))
