"""A BERT as ERNIE 1.x spells it: `mul`, `matmul` with `alpha`, and a mask times itself."""

import itertools

import numpy as np

from sampan.core.dtype import float32, int8, int64
from sampan.formats.program import Block, Operator, Program, Variable
from sampan.formats.program_desc import serialise_program
from sampan.formats.tensor_stream import write_tensor

INPUTS = [f"placeholder_{number}" for number in range(4)]  # Ids, segments, positions and the mask.


def write(folder, config, state, outputs, length=-1, input_range=None):
    """`outputs` are among hidden and logits. With an `input_range`, each product is quantised."""
    state = quantised(state, input_range) if input_range else state
    variables = {name: Variable(name, int64, (-1, length, 1)) for name in INPUTS}
    variables[INPUTS[3]].dtype = float32
    variables |= {name: Variable(name, dtype_of(x), x.shape, True) for name, x in state.items()}
    operators, numbers = [], itertools.count()
    heads, width = config["num_attention_heads"], config["hidden_size"]

    def op(kind, inputs, result="Out", spare=(), **attributes):
        slots = {slot: [f"tmp_{next(numbers)}"] for slot in (result, *spare)}
        variables.update((name, Variable(name, float32)) for [name] in slots.values())
        listed = {slot: x if isinstance(x, list) else [x] for slot, x in inputs.items()}
        operators.append(Operator(kind, listed, slots, attributes))
        return slots[result][0]

    def add(x, y, axis=-1):
        return op("elementwise_add", {"X": x, "Y": y}, axis=axis)

    def linear(kind, x, limit, axis):
        inputs = {"X": x, "Scale": limit, "ZeroPoint": "zero"}
        return op(f"{kind}_linear", inputs, "Y", quant_axis=axis, bit_length=8, round_type=0)

    def dense(x, name, axis=2):
        weight = f"{name}.weight"
        if input_range:
            x = linear("dequantize", linear("quantize", x, "range", -1), "range", -1)
            weight = linear("dequantize", weight, f"{weight}.range", 1)
        product = op("mul", {"X": x, "Y": weight}, x_num_col_dims=axis, y_num_col_dims=1)
        return add(product, f"{name}.bias", axis)

    def norm(x, name):
        inputs = {"X": x, "Scale": f"{name}.weight", "Bias": f"{name}.bias"}
        return op("layer_norm", inputs, "Y", ("Mean", "Variance"), begin_norm_axis=2, epsilon=1e-12)

    def drop(x):
        way = {"dropout_implementation": "upscale_in_train"}
        return op("dropout", {"X": x}, spare=["Mask"], dropout_prob=0.1, is_test=True, **way)

    def reshape(x, shape):
        return op("reshape2", {"X": x}, spare=["XShape"], shape=shape)

    def swap(x):
        return op("transpose2", {"X": x}, spare=["XShape"], axis=[0, 2, 1, 3])

    def matmul(x, y, flips=False, alpha=1.0):
        return op("matmul", {"X": x, "Y": y}, transpose_X=False, transpose_Y=flips, alpha=alpha)

    word, segment, position = (
        op(
            "lookup_table",
            {"Ids": ids, "W": f"embeddings.{kind}_embeddings.weight"},
            padding_idx=-1,
        )
        for ids, kind in zip(INPUTS, ("word", "token_type", "position"), strict=False)
    )
    x = drop(norm(add(add(word, position), segment), "embeddings.layer_norm"))
    square = matmul(INPUTS[3], INPUTS[3], flips=True)
    square = op("scale", {"X": square}, scale=10000.0, bias=-1.0, bias_after_scale=False)
    mask = op("stack", {"X": [square] * heads}, "Y", axis=1)
    for layer in (f"encoder.layers.{number}" for number in range(config["num_hidden_layers"])):
        query, key, value = (
            swap(reshape(dense(x, f"{layer}.self_attn.{part}_proj"), [0, 0, heads, width // heads]))
            for part in "qkv"
        )
        scores = add(matmul(query, key, flips=True, alpha=(width // heads) ** -0.5), mask)
        mixed = matmul(drop(op("softmax", {"X": scores}, axis=-1)), value)
        attended = dense(reshape(swap(mixed), [0, 0, width]), f"{layer}.self_attn.out_proj")
        x = norm(add(drop(attended), x), f"{layer}.norm1")
        fed = dense(
            op(config["hidden_act"], {"X": dense(x, f"{layer}.linear1")}), f"{layer}.linear2"
        )
        x = norm(add(drop(fed), x), f"{layer}.norm2")
    results = {"hidden": x}
    if "logits" in outputs:
        first = op("slice", {"Input": x}, axes=[1], starts=[0], ends=[1])
        pooled = op("tanh", {"X": dense(first, "pooler.dense", 1)})
        results["logits"] = dense(pooled, "classifier", 1)

    fetched = {results[name]: results[name] for name in outputs}
    block = Block(operators, declared=list(variables))
    program = Program(block, variables, INPUTS, fetched, sorted(state))
    folder.mkdir()
    (folder / "__model__").write_bytes(serialise_program(program))
    for name, values in state.items():
        with (folder / name).open("wb") as file:
            write_tensor(file, values)
    return folder


def dtype_of(values):
    return int8 if values.dtype == np.int8 else float32


def quantised(state, input_range):
    """As PaddleSlim stores them: int8, with a range for each column."""
    result = state | {"range": np.float32([input_range]), "zero": np.float32([0])}
    for name, values in state.items():
        if values.ndim == 2 and "embeddings" not in name:
            result[f"{name}.range"] = limits = abs(values).max(0)
            result[name] = np.round(values / limits * 127).astype(np.int8)
    return result


def feed(ids, mask, segments):
    positions = np.broadcast_to(np.arange(ids.shape[1]), ids.shape)
    return [np.array(x[..., None]) for x in (ids, segments, positions, mask.astype(np.float32))]
