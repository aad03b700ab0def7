"""Which model a predictor runs, and where."""

import os
import warnings
from collections.abc import Collection
from enum import Enum, auto
from pathlib import Path
from typing import Any, NoReturn

from sampan.core import precision
from sampan.core.errors import DataError, UnsupportedError
from sampan.core.place import device_at
from sampan.core.public import lacking
from sampan.core.system import usable_cpus
from sampan.formats.program import Model
from sampan.formats.reading import PathName, read_model, read_model_bytes

PRODUCTS = frozenset({"fc", "mul", "matmul", "matmul_v2", "fused_matmul"})


class PrecisionType(Enum):
    Float32 = auto()
    Int8 = auto()
    Half = auto()
    Bfloat16 = auto()


class PlaceType(Enum):
    UNK = auto()
    CPU = auto()
    GPU = auto()


class PassBuilder:
    """Paddle's graph passes, of which none is run here."""

    def all_passes(self) -> list[str]:
        return []

    def delete_pass(self, name: str) -> None:
        pass


class Config:
    Precision = PrecisionType
    Float32, Int8, Half, Bfloat16 = PrecisionType

    def __init__(self, model: "PathName | Config" = "", params_file: PathName = "") -> None:
        """`model` is a program's file, a prefix, a folder or an archive."""
        self._program = self._weights = ""
        self._buffers: tuple[bytes, bytes] | None = None
        self._threads: int | None = None
        self._place: str | None = None  # None for the current device.
        self._removes_padding = False
        self._precision = precision.Precision.FLOAT32  # On the CPU.
        if isinstance(model, Config):
            vars(self).update(vars(model))
        else:
            self.set_model(model, params_file)

    def set_model(self, model: PathName, params_file: PathName = "") -> None:
        self._program, self._weights = os.fspath(model), os.fspath(params_file)
        self._buffers = None
        if model and params_file and Path(model).is_dir() and not Path(params_file).exists():
            self.set_model(Path(model, params_file))  # A folder and a prefix.

    def set_prog_file(self, path: PathName) -> None:
        self.set_model(path, self._weights)

    def set_params_file(self, path: PathName) -> None:
        self.set_model(self._program, path)

    def set_model_buffer(
        self, program: bytes, program_size: int, weights: bytes, weights_size: int
    ) -> None:
        self._buffers = program[:program_size], weights[:weights_size]

    def prog_file(self) -> str:
        return self._program

    def params_file(self) -> str:
        return self._weights

    def model_dir(self) -> str:
        return "" if self._weights else self._program

    def model_from_memory(self) -> bool:
        return self._buffers is not None

    def set_cpu_math_library_num_threads(self, count: int) -> None:
        """Without this, a run uses every usable CPU."""
        if count < 1:
            raise DataError(f"the number of threads is {count}, but must be 1 or more.")
        self._threads = count

    def cpu_math_library_num_threads(self) -> int:
        return self._threads or usable_cpus()

    def enable_custom_device(
        self, device_type: str, device_id: int = 0, precision_mode: PrecisionType = Float32
    ) -> None:
        self._place = device_at(f"{device_type}:{device_id}").name
        if precision_mode is not PrecisionType.Float32:
            message = (
                "the model still runs in the dtypes that it was exported in. Export it in others."
            )
            warnings.warn(message, stacklevel=2)

    def enable_use_gpu(
        self,
        memory_pool_init_size_mb: int = 0,
        device_id: int = 0,
        precision_mode: PrecisionType = Float32,
    ) -> None:
        """Memory is taken as it is needed, so the pool's first size changes nothing."""
        self.enable_custom_device("gpu", device_id, precision_mode)

    def enable_xpu(self, *tuning: Any, **named: Any) -> None:
        """Reaches the plug-in called `xpu`. The arguments tune Paddle's own Kunlun kernels."""
        if not (self._place or "").startswith("xpu:"):
            self.enable_custom_device("xpu")

    def set_xpu_device_id(self, device_id: int = 0) -> None:
        self.enable_custom_device("xpu", device_id)

    def disable_gpu(self) -> None:
        self._place = "cpu" if self.use_gpu() or self._place is None else self._place

    def use_gpu(self) -> bool:
        return device_at(self._place).name.startswith("gpu:")

    def use_xpu(self) -> bool:
        return device_at(self._place).name.startswith("xpu:")

    def gpu_device_id(self) -> int:
        return int(device_at(self._place).name[4:]) if self.use_gpu() else 0

    def enable_padding_removal(self, enable: bool = True) -> None:
        """Skip an encoder's padding even where its rows are read. They then read as zeros."""
        self._removes_padding = enable

    def padding_removal_enabled(self) -> bool:
        return self._removes_padding

    def pass_builder(self) -> PassBuilder:
        return PassBuilder()

    def summary(self) -> str:
        device, threads = device_at(self._place), self.cpu_math_library_num_threads()
        where = f"{threads} CPU threads" if device.is_host else device.name
        return f"{self._program or 'a buffer'} on {where}"

    def _read(self) -> Model:
        if self._buffers:
            return read_model_bytes(*self._buffers)
        if not self._program:
            raise DataError("the Config names no model. Pass it a path, or call set_model.")
        return read_model(self._program, self._weights or None)

    def _tune(self, *settings: Any, **named: Any) -> None:
        """Steers Paddle's own passes, libraries, memory or logs, and changes no result."""

    disable_glog_info = enable_memory_optim = delete_pass = _tune
    switch_ir_optim = switch_ir_debug = switch_specify_input_names = _tune
    switch_use_feed_fetch_ops = enable_new_ir = enable_new_executor = _tune
    enable_mkldnn = set_mkldnn_cache_capacity = set_mkldnn_op = _tune
    enable_onednn = set_onednn_cache_capacity = set_onednn_op = _tune
    disable_mkldnn_fc_passes = disable_onednn_fc_passes = disable_onnxruntime = _tune
    set_optimization_level = set_optim_cache_dir = _tune
    enable_onnxruntime = enable_ort_optimization = enable_openvino_engine = enable_cinn = _tune

    def _is_off(self) -> bool:
        """Asks after a library of Paddle's, none of which is used."""
        return False

    tensorrt_engine_enabled = onnxruntime_enabled = _is_off
    mkldnn_enabled = onednn_enabled = openvino_engine_enabled = _is_off

    def enable_mkldnn_bfloat16(self) -> None:
        """On the CPU, round the operands of matrix products to bfloat16."""
        self._precision = precision.Precision.BFLOAT16

    def enable_mkldnn_int8(self, mkldnn_int8_enabled_op_types: Collection[str] = ()) -> None:
        """On the CPU, multiply by weights in int8, unless operators are listed and none is one of
        the matrix products. The model need not have been calibrated."""
        if not (listed := mkldnn_int8_enabled_op_types) or not PRODUCTS.isdisjoint(listed):
            self._precision = precision.Precision.INT8
        else:
            message = f"only matrix products run in int8, and {sorted(listed)} has none. Add 'fc'."
            warnings.warn(message, stacklevel=2)

    def disable_mkldnn(self) -> None:
        """It also ends the narrower precisions, which are named after it."""
        self._precision = precision.Precision.FLOAT32

    def mkldnn_int8_enabled(self) -> bool:
        return self._precision is precision.Precision.INT8

    enable_onednn_bfloat16, enable_onednn_int8 = enable_mkldnn_bfloat16, enable_mkldnn_int8
    disable_onednn, onednn_int8_enabled = disable_mkldnn, mkldnn_int8_enabled

    def enable_tensorrt_engine(self, *settings: Any, **named: Any) -> NoReturn:
        raise UnsupportedError("sampan has kernels of its own, not TensorRT. Call enable_use_gpu.")

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(lacking(f"Config.{name}", dir(self)))
