"""Whole encoders in bfloat16 and int8, and on many threads."""

import ctypes
import struct

import numpy as np
import pytest
from scipy.stats import spearmanr
from transformers import AutoTokenizer
from typer.testing import CliRunner

import sampan as paddle
from benchmarks import TASK_MODELS, paddle_bert
from sampan.cli.main import app
from sampan.core.errors import UnsupportedError
from sampan.devices.cpu.pool import ThreadPool
from sampan.inference import Config, create_predictor
from sampan.text import Encoder
from tests.text import checkpoints
from tests.text.checkpoints import MINILM, TEXTS, padded_inputs, relative_error, require_download
from tests.text.plans import predictor_plan
from tests.text.test_pretrained import real_texts

# Of a tiny model against float32. The least shows that the precision was not ignored.
ERRORS = {"bfloat16": (5e-4, 2e-2), "int8": (3e-3, 5e-2)}
COSINES = {"bfloat16": 0.999, "int8": 0.99}
SHARE_OF_FLOAT32 = {"bfloat16": 0.52, "int8": 0.28}
BOTH = pytest.mark.parametrize("precision", ERRORS)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Its widths are whole panels, and multiples of 128."""
    sizes = {"hidden_size": 128, "num_attention_heads": 4, "intermediate_size": 256}
    return checkpoints.save_model(tmp_path_factory.mktemp("wide"), spread=0.08, **sizes)


@pytest.fixture(scope="module")
def exported(wide):
    network = paddle_bert.build(paddle, *checkpoints.read_model(wide), ["hidden"])
    paddle_bert.export(paddle, network, wide / "exported" / "model")
    return wide / "exported" / "model"


@BOTH
@pytest.mark.parametrize("model", ["tiny", "wide"])
def test_hidden_states_are_near_pytorchs(request, model, precision):
    folder, inputs = request.getfixturevalue(model), padded_inputs((37, 4, 1, 6))
    want = checkpoints.torch_hidden_states(checkpoints.torch_model(folder), *inputs)
    got = Encoder.from_pretrained(folder, precision).hidden_states(*inputs)
    assert ERRORS[precision][0] < relative_error(got, want) < ERRORS[precision][1]


@pytest.mark.parametrize("precision", ["float32", *ERRORS])
def test_a_text_depends_on_no_neighbour_and_on_no_number_of_threads(wide, precision):
    whole = Encoder.from_pretrained(wide, precision, threads=1).embed(TEXTS * 9)
    for threads in (3, 7, 64):
        encoder = Encoder.from_pretrained(wide, precision, threads)
        np.testing.assert_array_equal(encoder.embed(TEXTS * 9), whole)
        np.testing.assert_array_equal([encoder.embed([x])[0] for x in TEXTS], whole[: len(TEXTS)])


@BOTH
def test_the_predictor_and_its_clones_hold_one_narrow_copy_of_the_weights(
    wide, exported, precision
):
    ids, mask, segments = padded_inputs()
    want = checkpoints.torch_hidden_states(checkpoints.torch_model(wide), ids, mask, segments)
    getattr(config := Config(exported), f"enable_mkldnn_{precision}")()
    first, held = create_predictor(config), []
    for predictor in (first, first.clone(), first):
        [got] = predictor.run([paddle.to_tensor(ids), paddle.to_tensor(segments)])
        error = relative_error(got.numpy() * mask[:, :, None].astype("f4"), want)
        assert ERRORS[precision][0] < error < ERRORS[precision][1]
        held.append([weight._panels for weight in predictor_plan(predictor).weights])
    assert held[0] == held[1] == held[2]
    matrices = [x for name, x in first._runner.weights.items() if min(x.shape[1:] or [0]) >= 128]
    layers = [x.array.storage for x in matrices if x.shape[0] >= 128]
    assert len(layers) >= 12 and all(storage.held is None for storage in layers)
    narrow = sum(x._panels.storage.size for x in {storage.packed for storage in layers})
    assert narrow < SHARE_OF_FLOAT32[precision] * sum(storage.size for storage in layers)


def test_int8_for_other_operators_leaves_products_alone(exported):
    with pytest.warns(UserWarning, match="only matrix products run in int8"):
        (config := Config(exported)).enable_mkldnn_int8({"conv2d"})
    assert not config.mkldnn_int8_enabled()
    config.enable_mkldnn_int8({"conv2d", "fc"})
    assert config.mkldnn_int8_enabled()
    config.disable_mkldnn()
    assert not config.mkldnn_int8_enabled()


def test_another_device_refuses_int8_or_warns_of_it(wide, exported):
    pytest.importorskip("pyopencl")
    with pytest.raises(UnsupportedError, match="'int8' is for the CPU, not for opencl"):
        Encoder.from_pretrained(wide, "int8", device="opencl")
    with pytest.warns(UserWarning, match="dtypes that it was exported in"):
        (config := Config(exported)).enable_custom_device("opencl", 0, Config.Half)
    config.enable_mkldnn_int8()
    with pytest.warns(UserWarning, match="int8 is for the CPU, so on opencl:0"):
        create_predictor(config)


def test_masks_of_one_shape_are_told_apart_however_often_they_come(tiny):
    encoder, oracle = Encoder.from_pretrained(tiny), checkpoints.torch_model(tiny)
    ids = padded_inputs((6,))[0]
    for mask in [[[1, 1, 1, 0, 0, 0]], [[1, 0, 1, 1, 0, 0]], [[1] * 6]] * 2:
        want = checkpoints.torch_hidden_states(oracle, ids, mask).astype(np.float32)
        assert relative_error(encoder.hidden_states(ids, mask), want) < 1e-5


@BOTH
def test_weights_that_were_read_are_packed_again_to_the_same_answers(wide, tmp_path, precision):
    encoder, exact = Encoder.from_pretrained(wide, precision), Encoder.from_pretrained(wide)
    before = encoder.embed(TEXTS)
    for got, want in zip(encoder.parameters(), exact.parameters(), strict=True):
        np.testing.assert_allclose(got.numpy(), want.numpy(), atol=want.abs().max().item() / 250)
    # A column's scale may move by its last bit, and then an activation by one code.
    again = encoder.embed(TEXTS)
    assert relative_error(again, before) <= (ERRORS[precision][0] if precision == "int8" else 0)
    with pytest.raises(UnsupportedError, match="Load the model in float32 to train it"):
        encoder(**encoder.tokenize(TEXTS))
    with pytest.raises(UnsupportedError, match="Load the model in float32 to save it"):
        encoder.save_pretrained(tmp_path)


@BOTH
def test_the_commands_take_a_precision(wide, exported, tmp_path, precision):
    def sampan(*arguments):
        given = [*map(str, arguments), "--precision", precision.upper()]
        assert not CliRunner().invoke(app, given, catch_exceptions=False).exit_code

    (tmp_path / "lines.txt").write_text("the card\nwhere is it\n")
    sampan("embed", wide, tmp_path / "lines.txt", "--out", tmp_path / "out.npy")
    want = Encoder.from_pretrained(wide, precision).embed(["the card", "where is it"])
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), want)

    ids, mask, segments = padded_inputs((7, 7))
    np.savez(tmp_path / "feed.npz", input_ids=ids, token_type_ids=segments)
    sampan("run", exported, "--input", tmp_path / "feed.npz", "--out", tmp_path / "out.npz")
    [got] = np.load(tmp_path / "out.npz").values()
    want = checkpoints.torch_hidden_states(checkpoints.torch_model(wide), ids, mask, segments)
    assert ERRORS[precision][0] < relative_error(got, want) < ERRORS[precision][1]


@pytest.mark.parametrize(("length", "products", "attention"), [(16, 18, 12), (128, 64, 48)])
def test_one_text_makes_tasks_for_many_cores(monkeypatch, length, products, attention):
    encoder = Encoder.from_pretrained(require_download(MINILM), threads=64)
    ids, counts, pointer = np.ones((1, length), int), [], ctypes.c_void_p
    kernel = ctypes.CFUNCTYPE(ctypes.c_int64, *[pointer] * 3, ctypes.c_int64, ctypes.c_int64)

    def count(pool, steps, words, arrays, error, threads):
        for address, first in struct.iter_unpack("2q", steps):
            counts.append(kernel(address)(words[8 * first :], arrays, error, threads, -1))
        return -1

    monkeypatch.setattr(ThreadPool, "run", count)
    encoder.hidden_states(ids, ids)
    [[trace]] = encoder._hidden_states._traces._by_call.values()
    tasks = list(zip(trace.plan.parts[-1].step_names(), counts, strict=True))
    print(dict(tasks))
    assert min(n for name, n in tasks if "matmul" in name) >= products
    assert min(n for name, n in tasks if name == "attention") >= attention


def shared_texts(real_data, step):
    items = (x for path in sorted((real_data / "text").iterdir()) for x in real_texts(path)[::step])
    return [text for x in items for text in (x if isinstance(x, tuple) else [x])]


@pytest.mark.parametrize("step", [40, pytest.param(1, marks=pytest.mark.slow)])
def test_minilms_vectors_keep_their_direction_on_real_texts(real_data, step):
    texts = shared_texts(real_data, step)
    want = Encoder.from_pretrained(require_download(MINILM)).embed(texts)
    for precision, least in COSINES.items():
        cosines = (Encoder.from_pretrained(MINILM, precision).embed(texts) * want).sum(1)
        print(f"{precision}: the least cosine of {len(texts)} texts is {cosines.min():.5f}")
        assert cosines.min() >= least


@pytest.mark.slow
@pytest.mark.parametrize("file", ["stsb_open_dev.tsv", "stsb_open_test.tsv"])
def test_similarities_keep_their_order(real_data, file):
    lines = [x.split("\t") for x in (real_data / "text" / file).read_text("utf-8").splitlines()]
    found = {}
    for precision in ("float32", *COSINES):
        encoder = Encoder.from_pretrained(require_download(MINILM), precision)
        first, second = (encoder.embed(x[column] for x in lines) for column in (5, 6))
        found[precision] = spearmanr((first * second).sum(1), [float(x[4]) for x in lines])[0]
    print(found)
    assert all(abs(x - found["float32"]) < 0.005 for x in found.values())


@pytest.mark.slow
def test_named_entities_keep_their_tags(real_data):
    name = require_download(TASK_MODELS["tag"])
    passages = real_texts(real_data / "text" / "xquad.en.json.gz")[:240:4]
    batch = AutoTokenizer.from_pretrained(name)(passages, padding=True, return_tensors="np")
    arrays, tags = (batch.input_ids, batch.attention_mask == 1, batch.token_type_ids), {}
    for precision in ("float32", *COSINES):
        encoder = Encoder.from_pretrained(name, precision)
        tags[precision] = encoder._run(encoder._logits, *arrays).argmax(-1)[arrays[1]]
    agreement = {name: np.mean(x == tags["float32"]) for name, x in tags.items()}
    print(agreement, f"of {arrays[1].sum()} tokens, {np.mean(tags['float32'] > 0):.0%} in names")
    assert min(agreement.values()) >= 0.99
