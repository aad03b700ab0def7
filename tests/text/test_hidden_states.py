import cProfile
import multiprocessing
import pstats
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sampan import no_grad, to_tensor
from sampan.core.errors import DataError, DTypeError, IndexRangeError, ShapeError, UnsupportedError
from sampan.text import Encoder
from tests.text.checkpoints import (
    POSITIONS,
    TEXTS,
    VOCABULARY,
    relative_error,
    save_model,
    torch_hidden_states,
    torch_model,
)
from tests.text.plans import assert_fused, computes_one_token_last

MASKS = {
    "none": ["1111111", "1111111"],
    "right": ["1111111", "1110000", "1000000"],
    "left": ["0001111", "1111111", "0000001"],
    "holes": ["1011001", "0101010"],
    "one empty row": ["1111000", "0000000", "1111111"],
    "all empty": ["0000000", "0000000"],
    "one token": ["1"],
    "every position": ["1" * POSITIONS],
}


@pytest.fixture(scope="module")
def encoder(tiny):
    return Encoder.from_pretrained(tiny)


@pytest.fixture(scope="module")
def oracle(tiny):
    return torch_model(tiny)


def inputs(rows, seed=0):
    mask = np.array([[int(bit) for bit in row] for row in rows])
    random = np.random.default_rng(seed)
    return (
        random.integers(len(VOCABULARY), size=mask.shape),
        mask,
        random.integers(2, size=mask.shape),
    )


@pytest.mark.parametrize("rows", MASKS.values(), ids=MASKS)
def test_any_mask_matches_pytorch_and_zeroes_padding(encoder, oracle, rows):
    ids, mask, segments = inputs(rows)
    got = encoder.hidden_states(ids, mask, segments)
    assert relative_error(got, torch_hidden_states(oracle, ids, mask, segments)) < 1e-5
    assert not got[mask == 0].any()


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        ("ErnieModel", {"use_task_id": True, "hidden_act": "relu", "type_vocab_size": 4}),
        ("ErnieForSequenceClassification", {"layer_norm_eps": 1e-2}),
        ("BertForMaskedLM", {"hidden_act": "gelu_new"}),
        (
            "BertModel",
            {"hidden_act": "gelu_pytorch_tanh", "hidden_size": 26, "num_attention_heads": 1},
        ),
    ],
)
def test_the_family_matches_pytorch(tmp_path, architecture, changes):
    save_model(tmp_path, architecture, **changes)
    ids, mask, segments = inputs(MASKS["right"])
    got = Encoder.from_pretrained(tmp_path).hidden_states(ids, mask, segments)
    want = torch_hidden_states(torch_model(tmp_path), ids, mask, segments)
    assert relative_error(got, want) < 1e-5


@given(
    rows=st.integers(1, POSITIONS).flatmap(
        lambda n: st.lists(st.text("01", min_size=n, max_size=n), min_size=2, max_size=6)
    ),
    seed=st.integers(0, 99),
)
def test_a_row_is_right_and_does_not_depend_on_its_neighbours(encoder, oracle, rows, seed):
    arrays = inputs(rows, seed)
    together = encoder.hidden_states(*arrays)
    assert relative_error(together, torch_hidden_states(oracle, *arrays)) < 1e-5
    for row, want in enumerate(together):
        length = len(rows[row].rstrip("0"))
        alone = encoder.hidden_states(*(array[row : row + 1, :length] for array in arrays))
        np.testing.assert_array_equal(alone[0], want[:length])


@pytest.mark.parametrize("pooling", ["mean", "cls", "max", "pooler"])
def test_plans_are_fused_and_packed(tmp_path, pooling):
    encoder = Encoder.from_pretrained(
        save_model(tmp_path, "ErnieModel", use_task_id=True), pooling=pooling
    )
    ids, mask, segments = map(to_tensor, inputs(MASKS["right"]))
    arguments = ids, mask.astype("bool"), segments
    with no_grad():
        plans = (
            encoder._hidden_states.plan(*arguments),
            encoder._vectors.plan(*arguments, arguments[1]),
        )
    for plan in plans:
        names = plan.op_names()
        assert_fused(plan, layers=2)
        assert any("nonzero" in name for name in names), "the real tokens are never picked out"
    assert computes_one_token_last(plans[1]) == (pooling in ("cls", "pooler"))


def test_inputs_may_have_any_integer_dtype_or_layout(encoder):
    ids, mask, _ = inputs(MASKS["right"])
    want = encoder.hidden_states(ids, mask, np.zeros_like(ids))
    for arrays in [
        (ids.astype(np.int32), mask.astype(bool)),
        (ids.astype(np.uint8), mask.astype(np.float32)),
        (np.asfortranarray(ids), np.repeat(mask, 2, axis=1)[:, ::2]),
        (ids.tolist(), mask.tolist()),
    ]:
        np.testing.assert_array_equal(encoder.hidden_states(*arrays), want)


def test_a_result_outlives_the_next_call(encoder):
    first = encoder.hidden_states(*inputs(MASKS["none"]))
    kept = first.copy()
    encoder.hidden_states(*inputs(MASKS["none"], seed=1))
    np.testing.assert_array_equal(first, kept)
    assert first.flags.writeable


@pytest.mark.parametrize("shape", [(0, 5), (2, 0)])
def test_nothing_in_gives_nothing_out(encoder, shape):
    empty = np.zeros(shape, int)
    assert encoder.hidden_states(empty, empty).shape == (*shape, 39)


def test_threads_share_an_encoder_from_its_first_call(tiny, encoder):
    fresh = Encoder.from_pretrained(tiny, threads=1)

    def answer(encoder, job):
        if job % 2:
            return encoder.embed(TEXTS[job % 5 :])
        return encoder.hidden_states(*inputs(MASKS["holes"] * (job + 1), job))

    with ThreadPoolExecutor(4) as pool:
        for job, got in enumerate(pool.map(answer, [fresh] * 40, range(40))):
            np.testing.assert_array_equal(got, answer(encoder, job))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_goes_on_embedding(encoder):
    want = encoder.embed(TEXTS)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(encoder.embed(TEXTS), want), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (
            ([[1, 67]], [[1, 1]]),
            IndexRangeError,
            r"input_ids\[0, 1\] is 67.*vocabulary \(0 to 66\)",
        ),
        (([[-1, 1]], [[1, 1]]), IndexRangeError, r"input_ids\[0, 0\] is -1"),
        (([[1, 1]], [[1, 1]], [[0, 2]]), IndexRangeError, r"token_type_ids\[0, 1\] is 2"),
        (([[1] * 41], [[1] * 41]), ShapeError, "length 41.*40 positions"),
        (([1, 2], [1, 1]), ShapeError, r"shape \[2\].*\[batch, length\]"),
        (([[1, 2]], [[1]]), ShapeError, r"attention_mask has shape \[1, 1\]"),
        (([[1, 2], [1]], [[1, 1], [1]]), ShapeError, "differ in length"),
        (([[1.5]], [[1]]), DTypeError, "float64"),
        (([[1, 2]], [[0, -10000]]), DataError, r"attention_mask\[0, 1\] is -10000"),
    ],
)
def test_bad_arrays_are_named_at_the_callers_line(encoder, arguments, error, message):
    with pytest.raises(error, match=rf"test_hidden_states.py:\d+: .*{message}"):
        encoder.hidden_states(*arguments)


@pytest.mark.parametrize(
    ("option", "error"),
    [
        ({"precision": "int4"}, UnsupportedError),
        ({"device": "cuda"}, UnsupportedError),
        ({"threads": 0}, DataError),
        ({"pooling": "average"}, DataError),
    ],
)
def test_an_option_that_cannot_work_is_refused(tiny, option, error):
    with pytest.raises(error, match=next(iter(option))):
        Encoder.from_pretrained(tiny, **option)


def test_a_deeper_model_runs_no_more_python(tmp_path):
    def python_calls(layers):
        save_model(folder := tmp_path / str(layers), num_hidden_layers=layers)
        encoder, arrays = Encoder.from_pretrained(folder), inputs(MASKS["right"])
        for _ in range(2):
            encoder.hidden_states(*arrays)
        with cProfile.Profile() as profile:
            encoder.hidden_states(*arrays)
        return pstats.Stats(profile).total_calls

    assert python_calls(8) < python_calls(1) + 20
