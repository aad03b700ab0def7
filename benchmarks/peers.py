"""The engines that people run BERT on today, each set up for its lowest float32 latency.

Each takes ids and a right-padded mask, and gives the last hidden states.
"""

import sys
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModel

from benchmarks import BUILD, THREADS

Engine = Callable[[NDArray[np.int64], NDArray[np.int64]], NDArray[np.float32]]


class HiddenStates(torch.nn.Module):
    """The model without its pooler, which nobody is asked to compute."""

    def __init__(self, model: str, attention: str = "sdpa") -> None:
        super().__init__()
        self.bert = AutoModel.from_pretrained(
            model, attn_implementation=attention, add_pooling_layer=False, dtype=torch.float32
        )
        self.eval()

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.bert(input_ids, attention_mask).last_hidden_state


def pytorch(model: str) -> Engine:
    torch.set_num_threads(THREADS)
    network = HiddenStates(model)

    @torch.inference_mode()
    def run(ids: NDArray[np.int64], mask: NDArray[np.int64]) -> NDArray[np.float32]:
        return network(torch.from_numpy(ids), torch.from_numpy(mask)).numpy()

    return run


def onnx_runtime(model: str) -> Engine:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = THREADS, 1
    path = _converted(model, "onnxruntime", _export_onnx) / "model.onnx"
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda ids, mask: session.run(None, {"input_ids": ids, "attention_mask": mask})[0]


def openvino(model: str) -> Engine:
    # Importing openvino reports to its makers, unless this package seems not to be installed.
    sys.modules["openvino_telemetry"] = None
    import openvino

    def convert(model: str, folder: Path) -> None:
        graph = openvino.convert_model(HiddenStates(model), example_input=_example())
        openvino.save_model(graph, folder / "model.xml", compress_to_fp16=False)

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": THREADS,
        "ENABLE_HYPER_THREADING": True,  # Or two virtual CPUs on one core would get one thread.
    }
    path = _converted(model, "openvino", convert) / "model.xml"
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda ids, mask: request.infer([ids, mask], share_inputs=True, share_outputs=True)[0]


def ctranslate2(model: str) -> Engine:
    import ctranslate2

    def convert(model: str, folder: Path) -> None:
        ctranslate2.converters.TransformersConverter(model).convert(str(folder), force=True)

    folder = _converted(model, "ctranslate2", convert)
    encoder = ctranslate2.Encoder(str(folder), compute_type="float32", intra_threads=THREADS)

    def run(ids: NDArray[np.int64], mask: NDArray[np.int64]) -> NDArray[np.float32]:
        arrays = ids.astype(np.int32), mask.sum(axis=1, dtype=np.int32)
        output = encoder.forward_batch(*map(ctranslate2.StorageView.from_array, arrays))
        return np.asarray(output.last_hidden_state)

    return run


PEERS: dict[str, Callable[[str], Engine]] = {
    "ONNX Runtime": onnx_runtime,
    "OpenVINO": openvino,
    "CTranslate2": ctranslate2,
    "PyTorch": pytorch,
}


def _export_onnx(model: str, folder: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    # The optimiser recognises attention only when it is exported op by op.
    network, path = HiddenStates(model, attention="eager"), str(folder / "model.onnx")
    names = ["input_ids", "attention_mask"]
    axes = {name: {0: "batch", 1: "length"} for name in names}
    torch.onnx.export(network, _example(), path, input_names=names, dynamic_axes=axes, dynamo=False)
    config = network.bert.config
    optimised = optimize_model(path, "bert", config.num_attention_heads, config.hidden_size)
    if optimised.get_fused_operator_statistics()["Attention"] != config.num_hidden_layers:
        raise RuntimeError("ONNX Runtime did not fuse attention, so it would not be at its best")
    optimised.save_model_to_file(path)


def _example() -> tuple[torch.Tensor, torch.Tensor]:
    """Padded, so that the trace keeps the mask."""
    return torch.ones(2, 3, dtype=torch.int64), torch.tensor([[1, 1, 1], [1, 1, 0]])


def _converted(model: str, package: str, convert: Callable[[str, Path], None]) -> Path:
    """The folder of the model in a peer's own format, made on first use."""
    folder = BUILD / model.replace("/", "--") / f"{package}-{version(package)}"
    if not folder.exists():
        partial = folder.with_name(f"{folder.name}.partial")
        partial.mkdir(parents=True, exist_ok=True)
        with warnings.catch_warnings(action="ignore"):
            convert(model, partial)
        partial.rename(folder)
    return folder
