"""Matmul against the machine's limits and PyTorch, its cliffs, and layer norm's use of threads."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from unittest.mock import patch

import numpy as np
import torch

import sampan as paddle
from benchmarks import THREADS, limits
from benchmarks.paired import Run, print_table, speedup, take_turns, versions
from sampan.core.device import current_device
from sampan.runtime import threads

SHAPES = [(768, 2304), (768, 768), (768, 3072), (3072, 768)]  # Of BERT-base's weights.
WEIGHT_BYTES = 1 << 28  # Eight times a large L3.
CLIFFS, CLIFF_ROWS = (128, 256, 512, 768, 1024, 4096), 512
NEARBY, PANEL = 16, 64
NORMS = 24  # In one call, as in BERT-base.
ROUNDS = 11


def main() -> None:
    torch.set_num_threads(THREADS)
    print(f"\n## Matmul in float32, by {WEIGHT_BYTES >> 20} MB of frozen weights in turn")
    print(versions("sampan", "torch"))
    with threads.limit(THREADS), paddle.no_grad():
        figures = ["GFLOP/s", "Share of the limit", "Speed over PyTorch"]
        print_table(["Rows", "Weights", *figures], forward())
        print("\n## Both of its gradients, packing included")
        print_table(["Rows", "Weights", *figures], backward())
        print(f"\n## Square layers on {CLIFF_ROWS} rows, over the fastest nearby width")
        print_table(["Width", "GFLOP/s", "Strides padded", "Not padded"], map(cliff, CLIFFS))
        print(f"\n## {NORMS} layer norms in a row")
        header = ["Input", "Microseconds each", "Speed over one thread", "Speed over PyTorch"]
        print_table(header, map(layer_norm, [(1, 384), (16, 384), (128, 768), (512, 768)]))


def normal(*shape: int) -> torch.Tensor:
    return torch.randn(shape) / shape[0] ** 0.5


def captured(function: Callable[..., object], *inputs: torch.Tensor) -> Run:
    static = paddle.jit.to_static(function, [paddle.static.InputSpec(x.shape) for x in inputs])
    run = partial(static, *(paddle.to_tensor(x.numpy()) for x in inputs))
    run()
    return run


def linears(weights: Sequence[torch.Tensor]) -> list[paddle.nn.Linear]:
    layers = [paddle.nn.Linear(*x.shape, bias_attr=False) for x in weights]
    for layer, x in zip(layers, weights, strict=True):
        layer.weight.set_value(x.numpy())
    return layers


def compared(
    ours: Run, theirs: Run, operations: int, limit: limits.Limit, amount: int
) -> tuple[str, str, str]:
    for got, want in zip(ours(), theirs(), strict=True):
        np.testing.assert_allclose(got.numpy(), want, atol=1e-4 * want.abs().max().item())
    seconds = take_turns({"ours": ours, "theirs": theirs, "limit": limit.run}, ROUNDS)
    share = statistics.median(limit.shares(seconds["limit"], amount, seconds["ours"]))
    rate = operations / statistics.median(seconds["ours"]) / 1e9
    return f"{rate:.0f}", f"{share:.0%}", speedup(seconds["ours"], seconds["theirs"])


def forward() -> Iterator[list[str]]:
    """One row is held against the memory's bandwidth, and more against the FMA peak."""
    peak, bandwidth = limits.arithmetic(), limits.bandwidth()
    for depth, columns in SHAPES:
        weights = [normal(depth, columns) for _ in range(WEIGHT_BYTES // (4 * depth * columns))]
        layers = linears(weights)
        for rows in (1, 128, 512):
            inputs = normal(len(weights), rows, depth)

            def ours(x: paddle.Tensor, layers: Sequence[paddle.nn.Linear] = layers) -> object:
                return [reduce(paddle.add, (f(x[i]) for i, f in enumerate(layers)))]

            def theirs(x: torch.Tensor = inputs, own: Sequence[torch.Tensor] = weights) -> object:
                total = x[0] @ own[0]
                for each, weight in zip(x[1:], own[1:], strict=True):
                    total.addmm_(each, weight)
                return [total]

            operations = 2 * rows * depth * columns * len(weights)
            limit = (bandwidth, 2 * operations) if rows == 1 else (peak, operations)
            figures = compared(captured(ours, inputs), theirs, operations, *limit)
            yield [str(rows), f"{depth}x{columns}", *figures]


def backward() -> Iterator[list[str]]:
    peak = limits.arithmetic()
    for depth, columns in SHAPES:
        for rows in (128, 1024):
            inputs = normal(rows, depth), normal(depth, columns), normal(rows, columns)

            def gradients(x: torch.Tensor, weight: torch.Tensor, grad: torch.Tensor) -> object:
                return grad @ weight.T, x.T @ grad

            runs = captured(gradients, *inputs), partial(gradients, *inputs)
            operations = 4 * rows * depth * columns
            yield [str(rows), f"{depth}x{columns}", *compared(*runs, operations, peak, operations)]


def cliff(width: int) -> list[str]:
    count = max(min((1 << 24) // width**2, 32), 2)

    def chain(size: int, *, pads: bool) -> Run:
        weights, x = [normal(size, size) for _ in range(count)], normal(CLIFF_ROWS, size)
        with patch.object(current_device(), "pads_rows", pads):
            run = captured(paddle.nn.Sequential(*linears(weights)).forward, x)
        np.testing.assert_allclose(run().numpy(), reduce(torch.matmul, weights, x), atol=1e-4)
        return run

    sizes = {"on": width, "off": width, "less": width - NEARBY, "more": width + NEARBY}
    if width >= 8 * PANEL:  # Those two end in a narrow panel, which could hide a cliff.
        sizes["whole"] = width + PANEL
    seconds = take_turns({x: chain(n, pads=x != "off") for x, n in sizes.items()}, 2 * ROUNDS)
    each = {name: np.array(seconds[name]) / size**2 for name, size in sizes.items()}
    nearby = min((each[name] for name in sizes if sizes[name] != width), key=np.median)
    rate = 2 * CLIFF_ROWS * count / np.median(each["on"]) / 1e9
    return [str(width), f"{rate:.0f}", *(speedup(each[name], nearby) for name in ("on", "off"))]


def layer_norm(shape: tuple[int, int]) -> list[str]:
    x, width = normal(*shape), shape[1]
    ours = captured(paddle.nn.Sequential(*(paddle.nn.LayerNorm(width) for _ in range(NORMS))), x)
    layers = torch.nn.Sequential(*(torch.nn.LayerNorm(width) for _ in range(NORMS)))
    theirs = torch.inference_mode()(partial(layers, x))
    np.testing.assert_allclose(ours().numpy(), theirs(), atol=1e-4)

    def alone() -> None:
        with threads.limit(1):
            ours()

    seconds = take_turns({"ours": ours, "alone": alone, "theirs": theirs}, 2 * ROUNDS)
    ratios = (speedup(seconds["ours"], seconds[name]) for name in ("alone", "theirs"))
    return [
        f"{shape[0]}x{width}",
        f"{statistics.median(seconds['ours']) / NORMS * 1e6:.1f}",
        *ratios,
    ]
