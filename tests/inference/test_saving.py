"""`jit.save`, `jit.load` and static programs."""

import warnings

import numpy as np
import pytest

import sampan as paddle
from sampan import jit, nn, static
from sampan.core.errors import DataError, ShapeError, UnsupportedError
from sampan.static import InputSpec


def through_file(function, specs, path):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        jit.save(function, path / "model", specs)
    return jit.load(path / "model")


def test_a_layer_is_saved_in_eval_mode_and_left_as_it_was(tmp_path):
    layer = nn.Sequential(nn.Linear(3, 4), nn.Dropout(0.5))
    loaded = through_file(layer, [InputSpec([None, None])], tmp_path)
    assert layer[1].training
    x = np.ones((5, 3), np.float32)
    want = x @ layer[0].weight.numpy() + layer[0].bias.numpy()
    np.testing.assert_allclose(loaded(x).numpy(), want, atol=1e-6)


def test_a_short_table_of_positions_serves_every_length_within_it(tmp_path):
    positions = paddle.arange(12.0)
    loaded = through_file(
        lambda x: x + positions[: x.shape[1]], [InputSpec([None, None])], tmp_path
    )
    for length in (1, 5, 12):
        assert loaded(paddle.zeros([2, length])).tolist() == [list(range(length))] * 2


@pytest.mark.parametrize("shape", [[3, 1, 4, 4], [2, 1, 4, 5]])
def test_sizes_that_were_saved_as_numbers_are_required(tmp_path, shape):
    loaded = through_file(lambda x: x.mean(), [InputSpec([2, 1, 4, 4])], tmp_path)
    assert loaded(paddle.ones([2, 1, 4, 4])).item() == 1
    with pytest.raises(ShapeError, match=r"input x must be \[2, 1, 4, 4\]"):
        loaded(paddle.ones(shape))


def test_a_loop_over_a_varying_size_is_refused(tmp_path):
    with pytest.raises(UnsupportedError, match="axis 0 of x as a Python number"):
        jit.save(lambda x: sum(row for row in x), tmp_path / "model", [InputSpec([None, 2])])
    assert not list(tmp_path.iterdir())


def test_a_branch_on_a_varying_size_is_warned_of(tmp_path):
    with pytest.warns(UserWarning, match="another branch"):
        jit.save(lambda x: x * 2 if x.shape[0] > 4 else -x, tmp_path / "m", [InputSpec([None])])


def test_a_branch_on_a_value_is_refused(tmp_path):
    with pytest.raises(UnsupportedError, match=r"test_saving\.py:\d+ needs a tensor's value"):
        jit.save(lambda x: x if x.sum() > 0 else -x, tmp_path / "model", [InputSpec([2])])


def test_a_cond_is_saved_with_both_branches_unless_one_edits(tmp_path):
    def signed(x):
        return static.nn.cond(x.sum() > 0, lambda: [x.sqrt(), x], lambda: [-x, x * 2])

    def editing(x):
        y = x + 1
        return static.nn.cond(x.sum() > 0, lambda: y.scale_(2), lambda: y)

    loaded = through_file(signed, [InputSpec([None])], tmp_path)
    assert [x.tolist() for x in loaded([4.0, 9.0])] == [[2, 3], [4, 9]]
    assert [x.tolist() for x in loaded([-4.0])] == [[4], [-8]]
    with pytest.raises(UnsupportedError, match="edit no other tensor"):
        jit.save(editing, tmp_path / "model", [InputSpec([None])])


def test_an_image_smaller_than_a_window_is_not_taken_for_a_branch(tmp_path):
    loaded = through_file(nn.MaxPool2D(2), [InputSpec([None, 1, None, None])], tmp_path)
    assert loaded(paddle.arange(6.0).reshape([1, 1, 2, 3])).flatten().tolist() == [4]


def test_without_specs_the_latest_call_gives_them(tmp_path):
    function = jit.to_static(lambda x, factor: x * factor)
    with pytest.raises(DataError, match="needs an input_spec"):
        jit.save(function, tmp_path / "model")
    function(paddle.ones([2]), factor=3)
    assert through_file(function, None, tmp_path)(paddle.ones([2])).tolist() == [3, 3]


def test_a_loaded_model_is_fine_tuned_and_saved_again(scorer, tmp_path):
    loaded, feed = jit.load(scorer.prefix), scorer.feed(4, 3)
    inputs = [*map(paddle.to_tensor, feed.values())]
    assert loaded(*inputs).stop_gradient
    loaded.train()(*inputs).sum().backward()
    by_bias = (1 - scorer.expected(feed) ** 2).sum(0)
    bias = loaded.state_dict()[scorer.head.bias.name]
    np.testing.assert_allclose(bias.grad.numpy(), by_bias, atol=1e-5)
    paddle.optimizer.SGD(0.1, loaded.parameters()).step()
    tuned = loaded.eval()(*inputs).numpy()
    assert tuned.sum() < scorer.expected(feed).sum()
    np.testing.assert_allclose(through_file(loaded, None, tmp_path)(*inputs), tuned, atol=1e-6)


def test_an_export_keeps_its_keys_and_what_does_not_train(tmp_path):
    def network():
        return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1D(4))

    layer, fresh = network(), network()
    layer[0].bias.trainable = False
    loaded = through_file(layer, [InputSpec([None, 3])], tmp_path)
    frozen = {x.name for x in loaded.parameters() if not x.trainable}
    assert frozen == {layer[0].bias.name, layer[1]._mean.name, layer[1]._variance.name}
    assert fresh.set_state_dict(paddle.load(tmp_path / "model")) == ([], [])
    assert fresh[0].weight.tolist() == layer[0].weight.tolist()


def test_other_captured_methods_are_saved_and_share_the_weights(tmp_path):
    class Tower(nn.Linear):
        @jit.to_static(input_spec=[InputSpec([None, 2])])
        def project(self, x):
            return x @ self.weight

    loaded = through_file(Tower(2, 1), [InputSpec([None, 2])], tmp_path)
    [_, weight] = loaded.parameters()
    weight.set_value(np.float32([[2], [3]]))
    assert loaded.project(paddle.ones([1, 2])).tolist() == [[5]]


@pytest.fixture
def program():
    paddle.enable_static()
    try:
        with static.program_guard(built := static.Program(), static.Program()):
            yield built
    finally:
        paddle.disable_static()


def test_a_built_program_is_run_saved_and_loaded(program, tmp_path):
    x, executor = static.data("x", [None, 3]), static.Executor(paddle.CPUPlace())
    y = static.nn.fc(x, 2, weight_attr=nn.initializer.Constant(-1), activation="relu") + x.shape[0]
    feed = {"x": np.float32([[1, 2, -4], [1, 1, 1]])}
    assert executor.run(feed=feed, fetch_list=[y])[0].tolist() == [[3, 3], [2, 2]]
    with pytest.raises(ShapeError, match=r"x is float32\[2, 2\]"):
        executor.run(feed={"x": feed["x"][:, :2]}, fetch_list=[y])

    static.save_inference_model(tmp_path / "model", [x], [y], executor)
    loaded, names, fetches = static.load_inference_model(tmp_path / "model", executor)
    assert names == ["x"]
    assert executor.run(loaded, {"x": feed["x"][:1]}, fetches)[0].tolist() == [[2, 2]]


def test_a_built_program_is_cloned_and_saved_as_it_runs_in_testing(program, tmp_path):
    x, executor, norm = static.data("x", [None, 2]), static.Executor(), nn.BatchNorm1D(2, 0.5, 0.0)
    y = nn.RReLU(0.25, 0.75)(nn.Dropout(0.5, mode="downscale_in_infer")(norm(norm(x))))
    feed = {"x": np.float32([[1, -5], [7, 1]])}
    executor.run(program, feed, [y])
    # The second call's batch has a mean of 0 and a variance of 1.
    mean, deviation = np.array([1, -0.5]), np.sqrt(3)
    want = ((feed["x"] - mean) / deviation - mean) / deviation / 2
    want = np.where(want < 0, want / 2, want)

    tested = program.clone(for_test=True)
    for _ in range(2):
        np.testing.assert_allclose(executor.run(tested, feed, [y])[0], want, atol=1e-6)
    static.save_inference_model(tmp_path / "model", [x], [y], executor)
    loaded, _, fetches = static.load_inference_model(tmp_path / "model", executor)
    np.testing.assert_allclose(executor.run(loaded, feed, fetches)[0], want, atol=1e-6)


def test_a_built_program_neither_trains_nor_saves_a_loop(program, tmp_path):
    x, gru = static.data("x", [None, None, 2]), nn.GRU(2, 2)
    y, _ = gru(x)
    with pytest.raises(UnsupportedError, match="axis 1 of x as a Python number"):
        static.save_inference_model(tmp_path / "model", [x], [y], static.Executor())
    with pytest.raises(UnsupportedError, match="has none until it runs"):
        bool(y.sum())
    for parameters in (None, gru.parameters()):
        with pytest.raises(UnsupportedError, match="for inference only"):
            paddle.optimizer.SGD(0.1, parameters).minimize(y.mean())


@pytest.mark.parametrize("form", ["pdmodel", "pir"])
def test_a_loaded_program_is_saved_again(conformance, tmp_path, form):
    executor, feed = static.Executor(), {"x": np.linspace(-1, 1, 24, dtype="float32").reshape(3, 8)}
    first, names, fetches = static.load_inference_model(conformance / "models/mlp" / form, executor)
    inputs = [first.global_block().var(name) for name in names]
    static.save_inference_model(tmp_path / "model", inputs, fetches, executor, program=first)
    second, _, again = static.load_inference_model(tmp_path / "model", executor)
    want = executor.run(first, feed, fetches)
    np.testing.assert_allclose(executor.run(second, feed, again), want, atol=1e-6)


def test_auc_adds_up_over_runs_and_its_window_slides(program):
    roc_auc_score = pytest.importorskip("sklearn.metrics").roc_auc_score
    scores, labels = static.data("scores", [None, 1]), static.data("labels", [None, 1], "int64")
    whole, recent, _ = static.auc(scores, labels, num_thresholds=16, slide_steps=2)
    generator = np.random.default_rng(0)
    given = generator.integers(17, size=(3, 20, 1)).astype("float32") / 16
    clicks = generator.integers(2, size=(3, 20, 1))
    for batch in range(3):
        feed = {"scores": given[batch], "labels": clicks[batch]}
        got = static.Executor().run(program, feed, [whole, recent])
    want = [roc_auc_score(clicks[first:].ravel(), given[first:].ravel()) for first in (0, 1)]
    np.testing.assert_allclose(got, want)
