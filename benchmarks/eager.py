"""Eager mode against Paddle's: a training step of a small MLP, and the time to import."""

import compileall
import itertools
import statistics
import sys
from functools import partial
from types import ModuleType

import numpy as np

from benchmarks.paired import Run, print_table, speedup, take_turns, versions
from benchmarks.startup import run

NETWORKS = [((32, 64, 64, 10), 32), ((784, 128, 10), 64)]  # Widths, and the batch size.
WARM_UP = 100
IMPORTS = [[], ["nn", "optimizer", "io"]]


def main() -> None:
    import paddle

    import sampan

    print("\n## An eager training step of an MLP, median microseconds")
    print(versions("sampan", "paddlepaddle"))
    rows = (
        measure({"sampan": sampan, "Paddle": paddle}, widths, batch, optimizer)
        for widths, batch in NETWORKS
        for optimizer in ("SGD", "Adam")
    )
    print_table(["Widths", "Batch", "Optimizer", "sampan", "Paddle", "Speed"], rows)

    compileall.compile_dir(sampan.__path__[0], quiet=1)  # As pip did for Paddle.
    print("\n## Starting Python and importing, median seconds")
    print_table(["Imported", "sampan", "Paddle", "Speed"], map(time_import, IMPORTS))


def measure(
    frameworks: dict[str, ModuleType], widths: tuple[int, ...], batch: int, optimizer: str
) -> list[str]:
    steps = {name: stepper(each, widths, batch, optimizer) for name, each in frameworks.items()}
    losses = ([float(step()) for _ in range(WARM_UP)] for step in steps.values())
    np.testing.assert_allclose(*losses, rtol=1e-2, atol=1e-3)
    seconds = take_turns(steps)
    medians = [f"{statistics.median(times) * 1e6:.0f}" for times in seconds.values()]
    return ["-".join(map(str, widths)), str(batch), optimizer, *medians, speedup(*seconds.values())]


def stepper(paddle: ModuleType, widths: tuple[int, ...], batch: int, kind: str) -> Run:
    nn, generator = paddle.nn, np.random.default_rng(0)
    layers = []
    for shape in itertools.pairwise(widths):
        layers += [linear := nn.Linear(*shape), nn.ReLU()]
        linear.weight.set_value(generator.normal(0, shape[0] ** -0.5, shape).astype("float32"))
    network, criterion = nn.Sequential(*layers[:-1]), nn.CrossEntropyLoss()
    optimizer = getattr(paddle.optimizer, kind)(1e-3, parameters=network.parameters())
    # So many batches that the loss never falls to where gradients are subnormal, and slow.
    inputs = generator.normal(size=(256, batch, widths[0])).astype("float32")
    labels = generator.integers(widths[-1], size=(256, batch))
    batches = itertools.cycle(
        zip(*(map(paddle.to_tensor, x) for x in (inputs, labels)), strict=True)
    )

    def step() -> object:
        x, label = next(batches)
        loss = criterion(network(x), label)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    return step


def time_import(modules: list[str]) -> list[str]:
    runs = {}
    for package in ("sampan", "paddle"):
        code = f"import {', '.join([package, *(f'{package}.{module}' for module in modules)])}"
        runs[package] = partial(run, [sys.executable, "-c", code], offline=True)
    seconds = take_turns(runs, rounds=7)
    medians = [f"{statistics.median(times):.2f}" for times in seconds.values()]
    return [", ".join(["The package", *modules]), *medians, speedup(*seconds.values())]
