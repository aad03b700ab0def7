"""Kernels of the reductions other than sums, and of scans."""

import math

import numpy as np

from sampan.kernels.buffers import Buffer, Source
from sampan.kernels.loops import (
    Variable,
    parallel,
    serial,
)
from sampan.kernels.registry import kernel
from sampan.kernels.summation import reduce_axes
from sampan.kernels.values import maximum
from sampan.ops.reductions import Max, RunningSum


@kernel(Max)
def max_axes(op: Max, x: Source, result: Buffer) -> None:
    lowest = -math.inf if x.dtype.is_float else np.iinfo(x.dtype.host).min
    reduce_axes(op.axes, x, result, lowest, maximum)


@kernel(RunningSum)
def running_sum(op: RunningSum, x: Source, result: Buffer) -> None:
    *rows, width = x.shape
    for row in parallel(*rows, cost=width):
        total = Variable(0, x.dtype.wide)
        for column in serial(0, width):
            total.value += x[(*row, column)]
            result[(*row, column)] = total.value
