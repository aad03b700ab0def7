"""Transformer layers: against PyTorch, step by step with caches, and fused."""

import numpy as np
import pytest
import torch

import sampan as paddle
from sampan import nn

WIDTH, HEADS = 12, 2


def pytorch_state(layer):
    state = {name: torch.tensor(x.numpy().T) for name, x in layer.state_dict().items()}
    for ours, theirs in (("self_attn", "self_attn"), ("cross_attn", "multihead_attn")):
        for kind in ("weight", "bias"):
            parts = [state.pop(f"{ours}.{each}_proj.{kind}") for each in "qkv"]
            state[f"{theirs}.in_proj_{kind}"] = torch.cat(parts)
            state[f"{theirs}.out_proj.{kind}"] = state.pop(f"{ours}.out_proj.{kind}")
    return state


@pytest.mark.parametrize("before", [False, True])
def test_decoder_layer_matches_pytorch(before):
    ours = nn.TransformerDecoderLayer(WIDTH, HEADS, 7, 0, normalize_before=before)
    theirs = torch.nn.TransformerDecoderLayer(
        WIDTH, HEADS, 7, 0, batch_first=True, norm_first=before
    )
    theirs.load_state_dict(pytorch_state(ours))
    target, memory = paddle.randn([2, 3, WIDTH]), paddle.randn([2, 5, WIDTH])
    seen = np.tri(3, dtype=bool)
    want = theirs(torch.tensor(target.numpy()), torch.tensor(memory.numpy()), torch.tensor(~seen))
    np.testing.assert_allclose(
        ours(target, memory, paddle.to_tensor(seen)), want.detach(), atol=1e-5
    )


@pytest.mark.parametrize("captured", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_decoding_with_caches_gives_the_masked_result(captured):
    model = nn.Transformer(WIDTH, HEADS, 1, 2, 7).eval()
    source, target = paddle.randn([2, 5, WIDTH]), paddle.randn([2, 4, WIDTH])
    whole = model(source, target, tgt_mask=model.generate_square_subsequent_mask(4))
    decode = paddle.jit.to_static(model.decoder.forward) if captured else model.decoder
    with paddle.no_grad():
        memory = model.encoder(source)
        cache = model.decoder.gen_cache(memory)
        for time in range(4):
            step, cache = decode(target[:, time : time + 1], memory, cache=cache)
            np.testing.assert_allclose(step[:, 0], whole[:, time], atol=1e-5)


def test_stacked_layers_start_with_weights_of_their_own():
    first, second = nn.TransformerEncoder(nn.TransformerEncoderLayer(WIDTH, HEADS, 7), 2).layers
    assert (first.linear1.weight != second.linear1.weight).all()


@pytest.mark.parametrize("mask_dtype", ["bool", pytest.param("float32", marks=pytest.mark.slow)])
def test_a_captured_encoder_runs_the_fused_kernels(mask_dtype):
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(WIDTH, HEADS, 20), 2).eval()
    x, real = paddle.randn([2, 3, WIDTH]), paddle.to_tensor([[1, 1, 1], [1, 1, 0]])[:, None, None]
    mask = (real if mask_dtype == "bool" else (real - 1) * 10000).astype(mask_dtype)
    static = paddle.jit.to_static(model.forward)
    with paddle.no_grad():
        np.testing.assert_allclose(static(x, mask), model(x, mask), atol=1e-5)
        names = static.plan(x, mask).op_names()
    products = ["packed_matmul+add+add", "packed_matmul+add+relu", "packed_matmul+add+add"]
    costly = [name for name in names if "matmul" in name or "attention" in name]
    assert costly == ["packed_matmul+add", "attention", *products] * 2
