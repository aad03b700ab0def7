import gc
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sampan as paddle
from sampan.core.errors import (
    DataError,
    DTypeError,
    IndexRangeError,
    SampanError,
    ShapeError,
)
from sampan.devices.cpu.program import kernel_address
from sampan.formats.reading import read_model
from sampan.formats.writing import write_model
from sampan.inference import Config, PredictorPool, create_predictor


@pytest.fixture
def predictor(scorer):
    return create_predictor(Config(scorer.prefix))


def fill(predictor, feed):
    for name, values in feed.items():
        predictor.get_input_handle(name).copy_from_cpu(values)


def result(predictor):
    return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()


def predict(predictor, feed):
    fill(predictor, feed)
    predictor.run()
    return result(predictor)


@pytest.mark.parametrize("cloned", [False, True])
def test_eight_threads_each_get_their_own_answer(scorer, predictor, cloned):
    together = threading.Barrier(8, timeout=60)

    def serve(number):
        own, pairs = predictor.clone() if cloned else predictor, []
        for turn in range(10):
            feed = scorer.feed(number + 1, turn + 1, seed=number)
            fill(own, feed)
            together.wait()  # All have fed before any runs, and all have run before any reads.
            own.run()
            together.wait()
            pairs.append((result(own), feed))
        return pairs

    with ThreadPoolExecutor(8) as pool:
        for got, feed in (pair for pairs in pool.map(serve, range(8)) for pair in pairs):
            np.testing.assert_allclose(got, scorer.expected(feed), atol=1e-5)


def test_shapes_that_come_again_bring_new_values(scorer, predictor):
    for seed, batch in enumerate([1, 2, 1, 1, 200, 2, 200]):
        feed = scorer.feed(batch, 3, seed)
        np.testing.assert_allclose(predict(predictor, feed), scorer.expected(feed), atol=1e-5)


def test_an_output_that_is_an_input_outlasts_the_next_feed(scorer, tmp_path):
    model = read_model(scorer.prefix)
    model.program.outputs = {"dense": "dense"}
    write_model(model, tmp_path / "echo")
    predictor, first = create_predictor(Config(tmp_path / "echo")), scorer.feed(2, 2)
    predict(predictor, first)
    fill(predictor, scorer.feed(2, 2, seed=1))
    np.testing.assert_array_equal(result(predictor), first["dense"])


def test_one_thread_may_feed_and_read_while_another_runs(scorer, predictor):
    with ThreadPoolExecutor(1) as pool:
        for batch in (2, 3):
            fill(predictor, feed := scorer.feed(batch, 4))
            pool.submit(predictor.run).result()
            np.testing.assert_allclose(result(predictor), scorer.expected(feed), atol=1e-5)


@pytest.mark.slow
def test_memory_levels_off_over_5000_calls_of_varying_shape(scorer, predictor):
    def calls(numbers):
        for number in numbers:
            predict(predictor, scorer.feed(number % 71 + 1, number % 73 + 1))
            if number % 100 == 0:
                gc.collect(0)
                yield tracemalloc.get_traced_memory()[0]

    list(calls(range(100)))
    compiled = kernel_address.cache_info().currsize
    tracemalloc.start()
    try:
        early, late = max(calls(range(100, 2500))), max(calls(range(2500, 5000)))
    finally:
        tracemalloc.stop()
    assert late < early * 1.1 + 100_000
    assert kernel_address.cache_info().currsize == compiled


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (
            {"dence": np.ones((2, 3), "float32")},
            DataError,
            r"\['ids', 'dense'\].*nearest is 'dense'",
        ),
        ({"dense": None}, DataError, "input dense was never fed"),
        ({"dense": np.ones((2, 3))}, DTypeError, "input dense must be float32, but is float64"),
        ({"dense": np.ones((2, 4), "float32")}, ShapeError, r"input dense must be \[-1, 3\]"),
        ({"dense": np.ones((5, 3), "float32")}, ShapeError, r"ids is \[2, 4\].*dense is \[5, 3\]"),
        ({"ids": np.full((2, 4), 10)}, IndexRangeError, r"model\.pdmodel.*ids runs from 10"),
        ({"ids": np.full((2, 4), -1)}, IndexRangeError, r"-1.*ids"),
    ],
)
def test_a_bad_feed_names_the_input_and_the_next_run_is_right(
    scorer, predictor, change, error, message
):
    feed = scorer.feed(2, 4)
    with pytest.raises(error, match=message):
        predict(predictor, {name: x for name, x in (feed | change).items() if x is not None})
    np.testing.assert_allclose(predict(predictor, feed), scorer.expected(feed), atol=1e-5)


def test_a_model_from_memory_run_on_tensors(scorer):
    config, feed = Config(), scorer.feed(3, 2)
    program, weights = (
        scorer.prefix.with_suffix(x).read_bytes() for x in (".pdmodel", ".pdiparams")
    )
    config.set_model_buffer(program, len(program), weights, len(weights))
    config.set_cpu_math_library_num_threads(1)
    [got] = create_predictor(config).run([*map(paddle.to_tensor, feed.values())])
    np.testing.assert_allclose(got.numpy(), scorer.expected(feed), atol=1e-5)


@pytest.mark.parametrize("offsets", [[0, 2, 1, 3], [1, 3], [0, 2, 9], [0, 2]])
def test_offsets_that_do_not_cover_the_rows_are_refused(conformance, offsets):
    predictor = create_predictor(Config(conformance / "models" / "slot_ranker" / "pdmodel"))
    handles = [predictor.get_input_handle(name) for name in predictor.get_input_names()]
    with pytest.raises((DataError, ShapeError), match=f"input {predictor.get_input_names()[0]}"):
        for handle in handles:
            handle.copy_from_cpu(np.zeros([3, *handle.shape()[1:]], handle.type().value))
        handles[0].set_lod([offsets])
        predictor.run()


def test_a_failure_leaves_no_earlier_values_behind(scorer, predictor):
    predict(predictor, scorer.feed(2, 4))
    with pytest.raises(DTypeError, match="input dense takes a NumPy array"):
        fill(predictor, {"dense": [[1.0, 2.0, 3.0]] * 2})
    with pytest.raises(DataError, match="input dense was never fed"):
        predictor.run()
    with pytest.raises(DataError, match="has no values yet"):
        result(predictor)


def test_a_pool_hands_out_clones(scorer):
    config, feed = Config(scorer.prefix), scorer.feed(2, 3)
    pool = PredictorPool(config, 2)
    np.testing.assert_allclose(predict(pool.retrieve(1), feed), scorer.expected(feed), atol=1e-5)
    with pytest.raises(DataError, match="has 2 predictors"):
        pool.retrieve(2)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda operators: operators.pop(), "gives fetch_name_0 no value"),
        (lambda operators: operators[0].attributes.update(odd=1), "cannot be run with odd=1"),
    ],
)
def test_a_program_that_fails_as_it_runs_is_named(scorer, tmp_path, damage, message):
    model = read_model(scorer.prefix)
    damage(model.program.block.operators)
    write_model(model, tmp_path / "odd")
    with pytest.raises(SampanError, match=rf"odd\.pdmodel: .*{message}"):
        predict(create_predictor(Config(tmp_path / "odd")), scorer.feed(2, 2))
