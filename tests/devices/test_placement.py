"""Choosing devices, moving between them, and what goes wrong."""

import copy
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sampan as paddle
from sampan import inference, nn
from sampan.core.errors import DeviceError, IndexRangeError, UnsupportedError
from sampan.nn import functional as F
from sampan.static import InputSpec
from tests.devices import on, slow

VALUES = np.random.default_rng(0).normal(size=(4, 6)).astype(np.float32)


def python(code, **environment):
    command = [sys.executable, "-c", f"import sys, sampan as paddle; {code}"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@on("opencl", "xpu", "gpu")
def test_set_device_decides_where_new_tensors_go(device):
    place = paddle.set_device(device.partition(":")[0].upper())
    assert (place.device, paddle.get_device()) == (device, device)
    made = [paddle.ones([2]), paddle.to_tensor(VALUES), nn.Linear(2, 3).weight, paddle.rand([3])]
    assert {x.place for x in made} == {place}
    assert paddle.ones([2], device="cpu").place == paddle.CPUPlace()
    with paddle.device.device_guard("cpu"):
        assert paddle.arange(3).place.is_cpu_place()


def test_the_variable_sets_the_default(opencl):
    assert (
        python("print(paddle.to_tensor(1).place)", SAMPAN_DEVICE="opencl").stdout
        == "Place(opencl:0)\n"
    )
    assert (
        "SAMPAN_DEVICE: no device 'opncl'"
        in python("paddle.ones([1])", SAMPAN_DEVICE="opncl").stderr
    )


@pytest.mark.parametrize(
    ("before", "name", "remedy"),
    [
        ("sys.modules['cupy'] = None", "gpu", "pip install 'sampan[cuda]'"),
        ("sys.modules['pyopencl'] = None", "opencl", "pip install 'sampan[opencl]'"),
        ("pass", "xpu", "install the vendor's plug-in"),
        ("pass", "gpu:x", "write it as"),
    ],
)
def test_an_absent_device_says_what_to_install(before, name, remedy):
    done = python(f"{before}; paddle.set_device({name!r})")
    assert f"no device {name!r}" in done.stderr and remedy in done.stderr


def test_a_plug_in_is_found_by_its_entry_point(plugin):
    code = (
        "print(paddle.is_compiled_with_xpu(), paddle.device.device_count('xpu'));"
        "print(paddle.set_device('xpu:1')); paddle.set_device('xpu:2')"
    )
    done = python(code, PYTHONPATH=os.pathsep.join([str(plugin), *sys.path]))
    assert done.stdout == "True 2\nPlace(xpu:1)\n" and "there are 2" in done.stderr


@on("opencl", "xpu", "gpu")
def test_mixing_devices_is_an_error_that_names_both(device):
    here, there = paddle.to_tensor(VALUES), paddle.to_tensor(VALUES, place=device)
    layer = nn.Linear(6, 2)
    add = paddle.jit.to_static(lambda x, y: x + y)
    add(here, here)
    for mixed in (
        lambda: here + there,
        lambda: paddle.concat([there, here]),
        lambda: layer(there),
        lambda: paddle.jit.to_static(layer.forward)(there),
        lambda: add(here, there),
    ):
        with pytest.raises(DeviceError, match=r"test_placement.py:\d+: .*Move them") as caught:
            mixed()
        assert "cpu" in str(caught.value) and device in str(caught.value)


@on("xpu", "gpu")
def test_a_call_runs_where_its_tensors_are_and_gradients_come_back(device):
    def loss(x):
        y = F.dropout(2 - x.T * 3, 0.0) + paddle.zeros_like(x).T
        y[1:3] = 0.5
        return F.cross_entropy(y, y.argmax(1)) + paddle.clip(y, 0, 1).mean()

    leaves = [paddle.to_tensor(VALUES, stop_gradient=False) for _ in range(2)]
    wanted, got = loss(leaves[0]), loss(leaves[1].to(device))
    assert got.place.device == device and got.item() == pytest.approx(wanted.item())
    for each in (wanted, got):
        each.backward()
    assert leaves[1].grad.place.is_cpu_place()
    np.testing.assert_allclose(leaves[1].grad.numpy(), leaves[0].grad.numpy(), atol=1e-6)


@on("xpu", "gpu")
@pytest.mark.parametrize("captured", [False, True])
def test_a_layer_moves_in_the_midst_of_training(device, captured):
    def losses(places):
        paddle.seed(1)
        layer = nn.Sequential(nn.Linear(6, 5), nn.BatchNorm1D(5), nn.Tanh(), nn.Linear(5, 1))
        optimizer = paddle.optimizer.Adam(0.01, parameters=layer.parameters())
        scaler = paddle.amp.GradScaler()

        def step(x):
            loss = (layer(x) - 1).square().mean()
            scaler.scale(loss).backward()
            scaler.minimize(optimizer)
            optimizer.clear_grad()
            return loss

        step = paddle.jit.to_static(step, full_graph=True) if captured else step
        for place in places:
            layer.to(place)
            yield step(paddle.to_tensor(VALUES, place=place)).item()

    moved = list(losses(["cpu", device, device, "cpu"]))
    np.testing.assert_allclose(moved, list(losses(["cpu"] * 4)), rtol=1e-4)


@on("opencl", "xpu", "gpu")
def test_views_share_memory_and_copies_do_not(device):
    x, wanted = paddle.to_tensor(VALUES, place=device), VALUES.copy()
    twin, column = copy.deepcopy(x), x[:, 1]
    column.set_value(np.arange(4, dtype=np.float32))
    x[1:].set_value(x[:-1])
    wanted[:, 1] = np.arange(4)
    wanted[1:] = wanted[:-1].copy()
    np.testing.assert_array_equal(x.numpy(), wanted)
    np.testing.assert_array_equal(x.flip(1)[::2].cpu().numpy(), wanted[::2, ::-1])
    np.testing.assert_array_equal(twin.numpy(), VALUES)
    assert twin.place == x.place == x.to(x).place


@on("opencl", "xpu", "simulated", "gpu")
def test_a_bad_index_raises_as_on_the_cpu_and_changes_nothing(device):
    messages = []
    for place in ("cpu", device):
        paddle.set_device(place)
        table, total = paddle.to_tensor(VALUES), paddle.zeros([6, 6])

        @paddle.jit.to_static
        def step(ids, table=table, total=total):
            rows = F.embedding(ids, table)
            total.set_value(rows.T @ rows)

        for _ in range(3):  # The last is a replay.
            with pytest.raises(IndexRangeError) as caught:
                step(paddle.to_tensor([1, 4, 0]))
        messages.append(str(caught.value))
        assert not total.numpy().any()
        step(paddle.to_tensor([1, 3, 0]))
        np.testing.assert_allclose(total, VALUES[[1, 3, 0]].T @ VALUES[[1, 3, 0]], atol=1e-5)
    assert messages[0] == messages[1] and "index 4" in messages[0]


@on("xpu", slow("opencl"), "gpu")
def test_a_kernel_may_have_more_inputs_than_a_device_has_arguments(device):
    parts = [paddle.to_tensor([float(n)], place=device) for n in range(140)]
    assert paddle.concat(parts).tolist() == list(range(140))
    assert paddle.add_n(parts).item() == sum(range(140))
    chain = paddle.jit.to_static(lambda parts: sum(parts[1:], parts[0]))
    assert chain(parts).item() == sum(range(140))
    kernels = chain.plan(parts).parts[0].kernels
    assert max(len(kernel.operands) for kernel, _ in kernels) < 100


@on("xpu", "gpu")
def test_random_numbers_are_those_of_the_cpu(device):
    drawn = []
    for place in ("cpu", device):
        paddle.set_device(place)
        paddle.seed(3)
        drawn.append([paddle.rand([5]).tolist() for _ in range(2)])
    assert drawn[0] == drawn[1] and drawn[0][0] != drawn[0][1]


@on("xpu", "opencl", "gpu")
def test_a_predictor_on_a_device_serves_several_threads(device, tmp_path):
    layer = nn.Sequential(nn.Linear(6, 3), nn.Softmax())
    paddle.jit.save(
        copy.deepcopy(layer).to(device), tmp_path / "m", [InputSpec([None, 6], name="x")]
    )
    config = inference.Config(tmp_path / "m")
    enable = {"xpu:0": config.enable_xpu, "gpu:0": lambda: config.enable_use_gpu(100, 0)}
    enable.get(device, lambda: config.enable_custom_device("opencl"))()
    predictor = inference.create_predictor(config)

    def serve(rows):
        predictor.get_input_handle("x").copy_from_cpu(VALUES[:rows])
        predictor.run()
        return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()

    with ThreadPoolExecutor(4) as pool:
        for got in pool.map(serve, [1, 2, 3, 4] * 10):
            np.testing.assert_allclose(got, layer(paddle.to_tensor(VALUES))[: len(got)], atol=1e-6)
    assert predictor.run([paddle.to_tensor(VALUES)])[0].place.device == device
    assert config.use_xpu() == (device == "xpu:0")


@on("opencl")
def test_forked_workers_keep_to_the_cpu(device):
    paddle.set_device(device)
    large = paddle.arange(100_000, dtype="float32")
    loader = paddle.io.DataLoader(
        paddle.io.TensorDataset([large]), batch_size=60_000, num_workers=2
    )
    assert [(x.place.device, x[0].item()) for [x] in loader] == [(device, 0), (device, 60_000)]

    def child():
        with pytest.raises(DeviceError, match="forked"):
            large.numpy()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(30)
    assert process.exitcode == 0


@on("xpu")
def test_a_pylayers_backward_runs_on_its_gradients_device(device):
    class Halves(paddle.autograd.PyLayer):
        @staticmethod
        def forward(context, x):
            return x * 0.5, x * 0.25

        @staticmethod
        def backward(context, first, unused):
            return first * 0.5 + unused * 0.25

    x = paddle.to_tensor([2.0], place=device, stop_gradient=False)
    Halves.apply(x)[0].backward()
    assert (x.grad.tolist(), x.grad.place) == ([0.5], x.place)


@on("xpu")
def test_helpers_follow_a_layer_that_was_moved(device):
    def results(place):
        paddle.seed(1)
        layer = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 2)).to(place)
        nn.utils.weight_norm(layer[0])
        nn.utils.spectral_norm(layer[1])
        x = paddle.to_tensor([[1.0, 2.0, 3.0]], place=place)
        layer(x).sum().backward()
        norm = nn.utils.clip_grad_norm_(iter(layer.parameters()), 0.5)
        nn.utils.clip_grad_value_(layer.parameters(), 0.1)
        made = [nn.GRUCell(3, 2).get_initial_states(x), nn.MultiHeadAttention(2, 1).gen_cache(x).k]
        assert all(each.place == x.place for each in (*layer.parameters(), *made))
        assert paddle.summary(layer, (1, 3))["total_params"] == 23
        [predicted] = paddle.Model(layer).predict_batch([x.numpy()])
        return np.concatenate([[norm.item()], layer[0].weight_g.grad.numpy(), predicted[0]])

    np.testing.assert_allclose(results(device), results("cpu"), rtol=1e-4)


@on("xpu")
def test_a_place_that_is_named_is_never_passed_over(device):
    [batch] = paddle.io.DataLoader([np.ones(2, np.float32)], places=[device])
    assert str(batch.place) == str(paddle.to_tensor(0, place=device).place)
    with pytest.raises(UnsupportedError, match="to another device"):
        move = paddle.jit.to_static(lambda x: paddle.to_tensor(x, place=device), full_graph=True)
        move(paddle.ones([2]))
    layers = nn.LayerList([nn.Linear(2, 2), nn.Linear(2, 2).to(device)])
    layers[1](layers[0](paddle.ones([1, 2])).to(device)).sum().backward()
    with pytest.raises(paddle.devices.DeviceError, match="an optimizer for each"):
        paddle.optimizer.SGD(0.1, layers.parameters()).step()


@on("xpu")
def test_a_program_built_on_one_device_runs_at_its_executors_place(device):
    main = paddle.static.Program()
    paddle.set_device(device)
    paddle.enable_static()
    try:
        with paddle.static.program_guard(main):
            norm = nn.BatchNorm1D(6, momentum=0.5, epsilon=0.0)
            y = norm(paddle.static.data("x", [None, 6]))
    finally:
        paddle.disable_static()
    for runs, place in enumerate([paddle.CPUPlace(), None, paddle.CPUPlace()], 1):
        [got] = paddle.static.Executor(place).run(main, {"x": VALUES}, [y])
        np.testing.assert_allclose(got, (VALUES - VALUES.mean(0)) / VALUES.std(0), atol=1e-4)
        np.testing.assert_allclose(norm._mean.numpy(), VALUES.mean(0) * (1 - 0.5**runs), 1e-5)
