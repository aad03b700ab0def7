"""Single ops and their gradients in 16-bit floats, called eagerly, against PyTorch."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional as torch_functional

import sampan
from benchmarks import THREADS
from benchmarks.paired import Run, print_table, speedup, take_turns, versions
from sampan.incubate.nn.functional import variable_length_memory_efficient_attention
from sampan.nn import functional
from sampan.runtime import threads

# Relative L2 distance from PyTorch in float64. Rounding once gives about a quarter of this.
TOLERANCE = {"bfloat16": 2.0**-7, "float16": 2.0**-10}
MATRIX = (4096, 2048)  # 16 MB.
LENGTHS = [256, 131, 200, 77] * 16


@dataclass
class Case:
    """Two spellings of a function of tensors of these shapes, with elements in [low, 0.99]."""

    title: str
    shapes: Sequence[tuple[int, ...]]
    ours: Callable[..., Any]
    theirs: Callable[..., Any]
    low: float = -0.99
    constants: int = 0  # How many of the last inputs take no gradient.


def cases() -> Iterator[Case]:
    # With a Python number as the factor, PyTorch's bfloat16 gradient is four times slower.
    yield Case("scale", [MATRIX], lambda x: sampan.scale(x, 1.5), lambda x: x * x.new_tensor(1.5))
    for rows, width in (MATRIX, (131072, 64)):
        picked = np.random.default_rng(0).integers(rows, size=rows)
        yield Case(
            f"gather, {rows} rows of {width}",
            [(rows, width)],
            partial(sampan.gather, index=sampan.to_tensor(picked)),
            partial(torch.index_select, dim=0, index=torch.tensor(picked)),
        )
    for title, axis in (("all", None), ("each row", 1), ("each column", 0)):
        sums = partial(sampan.sum, axis=axis), partial(torch.sum, dim=axis)
        yield Case(f"sum of {title}", [MATRIX], *sums)
    yield Case("add_n of 3", [MATRIX] * 3, lambda *x: sampan.add_n(x), lambda x, y, z: x + y + z)
    yield Case(
        "group_norm, NCHW",
        [(8, 320, 64, 64), (320,), (320,)],
        lambda x, w, b: functional.group_norm(x, 32, 1e-5, w, b),
        lambda x, w, b: torch_functional.group_norm(x, 32, w, b),
    )
    yield Case(
        "group_norm, NHWC",
        [(8, 64, 64, 320), (320,), (320,)],
        lambda x, w, b: functional.group_norm(x, 32, 1e-5, w, b, "NHWC"),
        lambda x, w, b: torch_functional.group_norm(x.movedim(3, 1), 32, w, b).movedim(1, 3),
    )
    for reduction in ("none", "mean"):
        yield Case(
            f"binary_cross_entropy, {reduction}",
            [MATRIX] * 2,
            lambda x, y, how=reduction: functional.binary_cross_entropy(x, y, reduction=how),
            lambda x, y, how=reduction: torch_functional.binary_cross_entropy(x, y, reduction=how),
            low=0.01,
            constants=1,
        )
    lengths = sampan.to_tensor(LENGTHS, "int32")
    yield Case(
        "variable-length attention",
        [(len(LENGTHS), 8, max(LENGTHS), 64)] * 3,
        lambda *x: variable_length_memory_efficient_attention(*x, lengths, lengths),
        attention_by_sequence,
    )


def attention_by_sequence(*vectors: torch.Tensor) -> torch.Tensor:
    """A call for each sequence, which is quicker than one with a mask: it skips the padding."""
    results = []
    for length, *entry in zip(LENGTHS, *(x.split(1) for x in vectors), strict=True):
        real = torch_functional.scaled_dot_product_attention(*(x[:, :, :length] for x in entry))
        results.append(torch_functional.pad(real, (0, 0, 0, max(LENGTHS) - length)))
    return torch.cat(results)


def main(only: str = "") -> None:
    print("\n## Eager ops on tensors of 16 MB and more, median ms a call")
    print(versions("sampan", "torch"))
    torch.set_num_threads(THREADS)
    chosen = [case for case in cases() if only in case.title]
    with threads.limit(THREADS):
        rows = (row for case in chosen for dtype in TOLERANCE for row in measured(case, dtype))
        print_table(["Op", "Dtype", "Pass", "sampan", "PyTorch", "Speed over PyTorch"], rows)


def measured(case: Case, dtype: str) -> Iterator[list[str]]:
    ours, theirs, exact = (
        passes(case, dtype, library, wide)
        for library, wide in ((sampan, False), (torch, False), (torch, True))
    )
    for name in ours:
        check_answers(f"{case.title}, {name}", ours[name](), exact[name](), dtype)
        seconds = take_turns({"ours": ours[name], "theirs": theirs[name]}, rounds=5)
        medians = (f"{1000 * statistics.median(times):.2f}" for times in seconds.values())
        yield [case.title, dtype, name, *medians, speedup(*seconds.values())]


def passes(case: Case, dtype: str, library: Any, wide: bool) -> dict[str, Run]:
    """The forward call, and `backward` into fresh `grad`s, on the same numbers for everyone."""
    generator = torch.Generator().manual_seed(0)

    def draw(shape: Sequence[int], low: float, learns: bool) -> Any:
        values = torch.empty(tuple(shape)).uniform_(low, 0.99, generator=generator)
        values = values.to(getattr(torch, dtype))
        if library is sampan:
            return sampan.to_tensor(values.float().numpy(), dtype, stop_gradient=not learns)
        return (values.double() if wide else values).requires_grad_(learns)

    count = len(case.shapes) - case.constants
    inputs = [draw(shape, case.low, place < count) for place, shape in enumerate(case.shapes)]
    function = case.ours if library is sampan else case.theirs
    result = function(*inputs)
    # A loss scale, as float16 training has, keeps the gradient of a mean from underflowing.
    upstream = draw(result.shape, -0.99, False) * (1 if result.ndim else 1024)

    def gradient() -> list[Any]:
        for x in inputs:
            x.grad = None
        result.backward(upstream, retain_graph=True)
        return [x.grad for x in inputs[:count]]

    return {"forward": lambda: [function(*inputs)], "gradient": gradient}


def check_answers(title: str, ours: Any, exact: Any, dtype: str) -> None:
    for got, want in zip(ours, exact, strict=True):
        got, want = got.numpy().astype(np.float64), want.detach().numpy()
        error = np.linalg.norm(got - want) / np.linalg.norm(want)
        if not error < TOLERANCE[dtype]:
            raise RuntimeError(f"{title} differs from float64 by {error:.1e} (relative L2)")
