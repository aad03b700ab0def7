"""cuBLAS, called directly: CuPy's wrappers refuse to run while a stream is being captured."""

import ctypes
from ctypes import byref, c_double, c_float, c_int, c_longlong, c_size_t, c_void_p
from typing import Any

from sampan.core.dtype import bfloat16, float16, float32, float64
from sampan.core.errors import DeviceError
from sampan.devices.driver import Matrix, Product

DATA_TYPES = {float32: 0, float64: 1, float16: 2, bfloat16: 14}
# With float32 sums, 16-bit products run on tensor cores, and float32 ones do not drop to TF32.
COMPUTE_32F, COMPUTE_64F = 68, 70
NO_16_BIT_SUMS = 16  # CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION
DEFAULT_ALGORITHM = -1
# What cuBLAS asks for on Hopper. Without one it would allocate, which a graph would then repeat.
WORKSPACE_BYTES = 32 << 20


def load_library() -> Any:
    from cuda import pathfinder

    try:
        return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("cublas").abs_path)
    except pathfinder.DynamicLibNotFoundError:
        raise DeviceError(
            "cuBLAS is missing. Install it with: pip install 'sampan[cuda]'"
        ) from None


class Cublas:
    def __init__(self, stream: int, workspace: int) -> None:
        self._library, self._handle = load_library(), c_void_p()
        self._call("cublasCreate_v2", byref(self._handle))
        self._call("cublasSetStream_v2", self._handle, c_void_p(stream))  # It resets the workspace.
        room = c_void_p(workspace), c_size_t(WORKSPACE_BYTES)
        self._call("cublasSetWorkspace_v2", self._handle, *room)
        self._call("cublasSetMathMode", self._handle, c_int(NO_16_BIT_SUMS))

    def multiply(self, product: Product) -> None:
        """cuBLAS is column-major, so it is asked for the transpose: right^T @ left^T."""
        dtype, batches, rows, depth, columns, left, right, result = product
        number, compute = (c_double, COMPUTE_64F) if dtype is float64 else (c_float, COMPUTE_32F)

        def described(x: Matrix) -> tuple[object, ...]:
            start = c_void_p(x.buffer + x.byte_offset)
            return start, c_int(DATA_TYPES[dtype]), c_int(x.leading), c_longlong(x.batch_stride)

        self._call(
            "cublasGemmStridedBatchedEx",
            self._handle,
            *map(c_int, (right.is_transposed, left.is_transposed, columns, rows, depth)),
            *(byref(number(1)), *described(right), *described(left)),
            *(byref(number(0)), *described(result)),
            *map(c_int, (batches, compute, DEFAULT_ALGORITHM)),
        )

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise DeviceError(
                f"{name} failed with status {status}. Check that the GPU has memory free, and a "
                "driver for CUDA 13."
            )
