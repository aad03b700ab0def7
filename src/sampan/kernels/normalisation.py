"""Kernels that rescale by statistics."""

from sampan.kernels.buffers import Buffer, Source
from sampan.kernels.functions import decay, log
from sampan.kernels.loops import (
    lanes,
    parallel,
    row_max,
    row_sum,
)
from sampan.kernels.registry import kernel
from sampan.kernels.values import Value, as_value, fma, sqrt
from sampan.ops.normalisation import LayerNorm, LogSoftmax, Softmax


@kernel(Softmax)
def softmax(op: Softmax, x: Source, result: Buffer) -> None:
    *rows, width = x.shape
    for row in parallel(*rows, cost=4 * width):
        top = row_max(width, x.dtype.wide, lambda j: x[(*row, j)])
        scale = 1 / row_sum(width, x.dtype.wide, lambda j: decay(x[(*row, j)] - top))
        for j in lanes(width):
            result[(*row, j)] = decay(x[(*row, j)] - top) * scale


@kernel(LogSoftmax)
def log_softmax(op: LogSoftmax, x: Source, result: Buffer) -> None:
    *rows, width = x.shape
    for row in parallel(*rows, cost=3 * width):
        top = row_max(width, x.dtype.wide, lambda j: x[(*row, j)])
        excess = log(row_sum(width, x.dtype.wide, lambda j: decay(x[(*row, j)] - top)))
        for j in lanes(width):
            result[(*row, j)] = x[(*row, j)] - top - excess


@kernel(LayerNorm)
def layer_norm(op: LayerNorm, x: Source, weight: Source, bias: Source, result: Buffer) -> None:
    *rows, width = x.shape
    dtype = x.dtype.wide
    for row in parallel(*rows, cost=2 * width):
        count = as_value(width).to(dtype)
        mean = row_sum(width, dtype, lambda j: x[(*row, j)]) / count
        # Centring first costs a second read, from L1. E[x^2] - mean^2 would cancel.
        variance = row_sum(width, dtype, lambda j: _square(x[(*row, j)] - mean)) / count
        scale = 1 / sqrt(variance + op.epsilon)
        for j in lanes(width):
            result[(*row, j)] = fma(
                (x[(*row, j)] - mean) * scale, weight[j].to(dtype), bias[j].to(dtype)
            )


def _square(x: Value) -> Value:
    return x * x
