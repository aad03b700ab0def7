"""The engines that people run BERT on today, each set up for its lowest latency at a precision.

Each takes ids and a right-padded mask, and gives the last hidden states.
"""

import json
import sys
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import load_file
from transformers import AutoModel

from benchmarks import BUILD, THREADS, paddle_bert
from benchmarks.batches import mixed_lengths, padded_batch
from sampan.text.files import locate

Ids = NDArray[np.int64]
Engine = Callable[[Ids, Ids], NDArray[np.float32]]

# Importing openvino or nncf reports to their makers, unless this package seems not to be installed.
sys.modules["openvino_telemetry"] = None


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


def pytorch(model: str, precision: str) -> Engine:
    torch.set_num_threads(THREADS)
    network = HiddenStates(model).to(torch.bfloat16 if precision == "bfloat16" else torch.float32)
    if precision == "int8":
        with warnings.catch_warnings(action="ignore"):
            scheme = {torch.nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
            torch.ao.quantization.quantize_dynamic(network, scheme, inplace=True)

    @torch.inference_mode()
    def run(ids: Ids, mask: Ids) -> NDArray[np.float32]:
        return network(torch.from_numpy(ids), torch.from_numpy(mask)).float().numpy()

    return run


def onnx_runtime(model: str, precision: str, threads: int = THREADS) -> Engine:
    import onnxruntime

    path = exact = _converted(model, "onnxruntime", _export_onnx) / "model.onnx"

    def quantise(model: str, folder: Path) -> None:
        from onnxruntime.quantization import quantize_dynamic

        extra = {
            "DefaultTensorType": 1
        }  # float32, for the fused operators that ONNX does not know.
        quantize_dynamic(exact, folder / "model.onnx", per_channel=True, extra_options=extra)

    if precision == "int8":
        path = _converted(model, "onnxruntime", quantise, precision) / "model.onnx"
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda ids, mask: session.run(None, {"input_ids": ids, "attention_mask": mask})[0]


def openvino(model: str, precision: str) -> Engine:
    """Its int8 is calibrated, and it picks the type of what lies between the products itself."""
    import openvino

    def convert(model: str, folder: Path) -> None:
        graph = openvino.convert_model(HiddenStates(model), example_input=_example())
        openvino.save_model(graph, folder / "model.xml", compress_to_fp16=False)

    path = exact = _converted(model, "openvino", convert) / "model.xml"

    def quantise(model: str, folder: Path) -> None:
        import nncf

        batches = [list(padded_batch([length])) for length in mixed_lengths(16)]
        graph = nncf.quantize(
            openvino.Core().read_model(exact),
            nncf.Dataset(batches),
            model_type=nncf.ModelType.TRANSFORMER,
            subset_size=len(batches),
        )
        openvino.save_model(graph, folder / "model.xml", compress_to_fp16=False)

    settings: dict[str, Any] = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": THREADS,
        "ENABLE_HYPER_THREADING": True,  # Or two virtual CPUs on one core would get one thread.
    }
    if precision == "int8":
        path = _converted(model, "openvino", quantise, precision) / "model.xml"
    else:
        settings["INFERENCE_PRECISION_HINT"] = "f32" if precision == "float32" else "bf16"
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda ids, mask: request.infer([ids, mask], share_inputs=True, share_outputs=True)[0]


def ctranslate2(model: str, precision: str) -> Engine:
    import ctranslate2

    def convert(model: str, folder: Path) -> None:
        ctranslate2.converters.TransformersConverter(model).convert(str(folder), force=True)

    folder = _converted(model, "ctranslate2", convert)
    encoder = ctranslate2.Encoder(str(folder), compute_type=precision, intra_threads=THREADS)

    def run(ids: Ids, mask: Ids) -> NDArray[np.float32]:
        arrays = ids.astype(np.int32), mask.sum(axis=1, dtype=np.int32)
        output = encoder.forward_batch(*map(ctranslate2.StorageView.from_array, arrays))
        return np.asarray(output.last_hidden_state)

    return run


def paddle_inference(model: str, precision: str) -> Engine:
    """With oneDNN, which `exports` shows to be the faster. It masks the ids that are 0."""
    import paddle.inference

    from benchmarks.models import configure, engine

    def convert(model: str, folder: Path) -> None:
        files = locate(model)
        settings = json.loads(files.require("config.json").read_text())
        weights = load_file(files.require("model.safetensors"))
        names = (x.replace(".gamma", ".weight").replace(".beta", ".bias") for x in weights)
        state = paddle_bert.paddle_state(dict(zip(names, weights.values(), strict=True)))
        network = paddle_bert.build(paddle, settings, state, ["hidden"])
        paddle_bert.export(paddle, network, folder / "m")

    config = configure(paddle.inference, _converted(model, "paddlepaddle", convert), True)
    if precision == "bfloat16":
        config.enable_onednn_bfloat16()
    run = engine(paddle.inference, config)
    return lambda ids, mask: run(
        {"input_ids": (ids * mask, None), "token_type_ids": (np.zeros_like(ids), None)}
    )


# ONNX Runtime and CTranslate2 have no bfloat16 on an x86 CPU. Paddle's int8 needs a model that
# has been calibrated with PaddleSlim, which is not among the peers.
PEERS: dict[str, tuple[Callable[[str, str], Engine], tuple[str, ...]]] = {
    "ONNX Runtime": (onnx_runtime, ("float32", "int8")),
    "OpenVINO": (openvino, ("float32", "bfloat16", "int8")),
    "CTranslate2": (ctranslate2, ("float32", "int8")),
    "PyTorch": (pytorch, ("float32", "bfloat16", "int8")),
    "Paddle": (paddle_inference, ("float32", "bfloat16")),
}


def load_peers(model: str, precision: str) -> dict[str, Engine]:
    return {name: load(model, precision) for name, (load, has) in PEERS.items() if precision in has}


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


def _converted(
    model: str, package: str, convert: Callable[[str, Path], None], precision: str = "float32"
) -> Path:
    """The folder of the model in a peer's own format, made on first use."""
    folder = (
        BUILD / model.strip("/").replace("/", "--") / f"{package}-{version(package)}-{precision}"
    )
    if not folder.exists():
        partial = folder.with_name(f"{folder.name}.partial")
        partial.mkdir(parents=True, exist_ok=True)
        with warnings.catch_warnings(action="ignore"):
            convert(model, partial)
        partial.rename(folder)
    return folder
