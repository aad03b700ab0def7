"""A table of a network's layers."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sampan.core.dtype import DTypeName
from sampan.core.errors import DataError, caller_location
from sampan.core.following import beside
from sampan.core.mode import no_grad
from sampan.core.tensor import Tensor
from sampan.nn.layer import Layer
from sampan.nn.recurrent import GRU, LSTM, SimpleRNN
from sampan.ops import zeros

DTypes = DTypeName | Sequence[DTypeName] | None
HEADINGS = ("Layer (type)", "Input Shape", "Output Shape", "Param #")


def summary(
    net: Layer, input_size: Any = None, dtypes: DTypes = None, input: Any = None
) -> dict[str, int]:
    """Print each layer's shapes and parameters, from one call in evaluation mode.

    `input_size` is a shape or an InputSpec, or a list of them; an unknown size is taken as 1.
    """
    if input is None and input_size is None:
        raise DataError(f"{caller_location()}: summary needs an input_size or an input.")
    with beside(net.parameters()):
        inputs = _blank_inputs(input_size, dtypes) if input is None else input
    rows, made = [], 0

    def note(layer: Layer, given: Any, result: Any) -> None:
        nonlocal made
        made += _bytes(result)
        number = layer.full_name().rpartition("_")[2]
        title = type(layer).__name__ + (f"-{int(number) + 1}" if number.isdigit() else "")
        count = sum(int(x.size) for x in layer.parameters(_is_one_row(layer)))
        rows.append((title, str(_shapes(given)), str(_shapes(result)), f"{count:,}"))

    modes = {layer: layer.training for layer in net.sublayers(include_self=True)}
    hooks = [layer.register_forward_post_hook(note) for layer in dict.fromkeys(_listed(net))]
    try:
        net.eval()
        with no_grad():
            net(*inputs) if input is None else net(input)
    finally:
        for hook in hooks:
            hook.remove()
        for layer, training in modes.items():
            layer.training = training

    total = sum(int(x.size) for x in net.parameters())
    trainable = sum(int(x.size) for x in net.parameters() if x.trainable)
    counts = {"Total": total, "Trainable": trainable, "Non-trainable": total - trainable}
    sizes = {
        "Input size": _bytes(inputs),
        "Forward/backward pass size": 2 * made,
        "Params size": _bytes(net.parameters()),
    }
    sizes["Estimated Total Size"] = sum(sizes.values())
    _print_table(
        rows,
        [f"{kind} params: {count:,}" for kind, count in counts.items()],
        [f"{kind} (MB): {size / 2**20:.2f}" for kind, size in sizes.items()],
    )
    return {"total_params": total, "trainable_params": trainable}


def _blank_inputs(sizes: Any, dtypes: DTypes) -> list[Tensor]:
    is_one = hasattr(sizes, "shape") or all(size is None or isinstance(size, int) for size in sizes)
    specs = [sizes] if is_one else sizes
    kinds: Sequence[Any] = dtypes if isinstance(dtypes, list | tuple) else [dtypes] * len(specs)
    return [
        zeros(
            [1 if size in (None, -1) else size for size in getattr(spec, "shape", spec)],
            kind or getattr(spec, "dtype", None),
        )
        for spec, kind in zip(specs, kinds, strict=True)
    ]


def _is_one_row(layer: Layer) -> bool:
    return isinstance(layer, SimpleRNN | GRU | LSTM) or not layer.sublayers()


def _listed(layer: Layer) -> Iterator[Layer]:
    """The innermost layers, and the others that have parameters of their own."""
    if _is_one_row(layer) or layer.parameters(include_sublayers=False):
        yield layer
    for child in () if _is_one_row(layer) else layer.children():
        yield from _listed(child)


def _parts(nest: Any) -> Sequence[Any]:
    if isinstance(nest, Mapping):
        return list(nest.values())
    return nest if isinstance(nest, list | tuple) else ()


def _shapes(nest: Any) -> list[Any]:
    return nest.shape if isinstance(nest, Tensor) else [*map(_shapes, _parts(nest))]


def _bytes(nest: Any) -> int:
    if isinstance(nest, Tensor):
        return int(nest.size) * nest.dtype.host.itemsize
    return sum(map(_bytes, _parts(nest)))


def _print_table(rows: Sequence[Sequence[str]], counts: list[str], sizes: list[str]) -> None:
    widths = [max(map(len, column)) + 4 for column in zip(HEADINGS, *rows, strict=True)]
    heading, *lines = ("".join(map(str.center, row, widths)).rstrip() for row in (HEADINGS, *rows))
    thin, thick = "-" * sum(widths), "=" * sum(widths)
    print(thin, heading, thick, *lines, thick, *counts, thin, *sizes, thin, sep="\n")
