"""Published Paddle models through the predictor, against Paddle Inference at its best."""

import itertools
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks import THREADS, real_data
from benchmarks.paired import Run, print_table, speedup, take_turns, versions

# Each input's values, and its rows' offsets if it is ragged.
Feed = Mapping[str, tuple[NDArray[np.float32], list[int] | None]]
Engine = Callable[[Feed], NDArray[np.float32]]

# PaddleOCR classifies lines six at a time, and detects in images of up to 960 pixels a side.
WORKLOADS = {
    "ppocr_v3_det": [(1, 3, 320, 320), (1, 3, 640, 640), (1, 3, 960, 736)],
    "ppocr_v2_cls": [(1, 3, 48, 192), (6, 3, 48, 192), (32, 3, 32, 100)],
    "pplcnet_textline_ori_pir": [(1, 3, 80, 160), (6, 3, 80, 160), (32, 3, 80, 160)],
    "criteo_ctr_dnn": [(1,), (32,), (256,)],
}
# No two real requests have the same lengths, so there are more than any cache of shapes holds.
RAGGED_FEEDS = 1100
PEERS = {"Paddle": False, "Paddle, oneDNN": True}


def main() -> None:
    folder = real_data("paddle-models")
    print("\n## Paddle's models, from arrays to arrays, float32, median ms a call")
    print(versions("sampan", "paddlepaddle"))
    header = ["Model", "Input", "sampan", *PEERS, "Speed over the faster"]
    print_table(header, (row for name in WORKLOADS for row in rows(folder / name)))


def rows(model: Path) -> Iterator[list[str]]:
    import paddle.inference

    import sampan.inference

    engines = {"sampan": load(sampan.inference, model, False)}
    engines |= {name: load(paddle.inference, model, onednn) for name, onednn in PEERS.items()}
    for shape in WORKLOADS[model.name]:
        feeds = random_feeds(model, shape)
        sound = agreeing(engines, feeds[0])
        seconds = take_turns({name: in_turn(run, feeds) for name, run in sound.items()}, rounds=15)
        medians = {name: statistics.median(times) for name, times in seconds.items()}
        faster = min(PEERS.keys() & medians, key=medians.__getitem__)
        times = [f"{1000 * medians[name]:.3f}" if name in sound else "fails" for name in engines]
        ratio = speedup(seconds["sampan"], seconds[faster])
        yield [model.name, "x".join(map(str, shape)), *times, ratio]


def load(inference: Any, model: Path, onednn: bool) -> Engine:
    return engine(inference, configure(inference, model, onednn))


def configure(inference: Any, model: Path, onednn: bool) -> Any:
    """Both packages have one API, so both are driven by this code."""
    if weights := next(model.glob("*.pdiparams"), None):
        program = next(path for path in model.iterdir() if path.suffix in (".pdmodel", ".json"))
        config = inference.Config(str(program), str(weights))
    else:
        config = inference.Config(str(model))
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(THREADS)
    config.enable_mkldnn() if onednn else config.disable_mkldnn()
    return config


def engine(inference: Any, config: Any) -> Engine:
    predictor = inference.create_predictor(config)
    inputs = {name: predictor.get_input_handle(name) for name in predictor.get_input_names()}
    output = predictor.get_output_names()[0]

    def run(feed: Feed) -> NDArray[np.float32]:
        for name, (values, offsets) in feed.items():
            inputs[name].copy_from_cpu(values)
            if offsets:
                inputs[name].set_lod([offsets])
        predictor.run()
        return predictor.get_output_handle(output).copy_to_cpu()

    return run


def in_turn(run: Engine, feeds: Sequence[Feed]) -> Run:
    coming = itertools.cycle(feeds)
    return lambda: run(next(coming))


def random_feeds(model: Path, shape: tuple[int, ...]) -> list[Feed]:
    """An image; or, given only a batch size, requests whose ragged inputs have 1 to 3 rows each."""
    generator, recorded = np.random.default_rng(0), dict(np.load(model / "expected.npz"))

    def values(name: str) -> tuple[NDArray[np.float32], list[int] | None]:
        offsets, size = None, shape
        if len(shape) == 1:
            if f"lod:{name}" in recorded:
                offsets = [0, *np.cumsum(generator.integers(1, 4, shape)).tolist()]
            size = (offsets[-1] if offsets else shape[0], recorded[f"in:{name}"].shape[1])
        return generator.uniform(-1, 1, size).astype(np.float32), offsets

    names = [key.removeprefix("in:") for key in recorded if key.startswith("in:")]
    count = RAGGED_FEEDS if len(shape) == 1 else 1
    return [{name: values(name) for name in names} for _ in range(count)]


def agreeing(engines: Mapping[str, Engine], feed: Feed) -> dict[str, Engine]:
    """The engines that give plain Paddle's answer. With oneDNN it fails on some models."""
    want = engines["Paddle"](feed)
    np.testing.assert_allclose(engines["sampan"](feed), want, rtol=1e-3, atol=1e-4)

    def agrees(run: Engine) -> bool:
        try:
            return np.allclose(run(feed), want, rtol=1e-2, atol=1e-3)
        except (RuntimeError, ValueError):
            return False

    return {name: run for name, run in engines.items() if agrees(run)}
