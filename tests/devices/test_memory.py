"""The allocator, the reuse of intermediate values, and running out."""

import gc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import sampan as paddle
from sampan import device as memory
from sampan.core.device import device_named
from sampan.core.errors import DataError, DeviceError, OutOfMemoryError
from sampan.ranking.fitting import Fitter
from sampan.ranking.model import Ranker
from tests.devices import on
from tests.ranking.test_training import DENSE, SLOTS, SMALL, fit, records, state
from tests.text.checkpoints import save_model

MEBIBYTE = 1 << 20


@pytest.fixture
def start(device):
    """The bytes that earlier tests hold on the device, which is now the default."""
    paddle.set_device(device)
    gc.collect()
    memory.empty_cache()
    memory.reset_max_memory_allocated()
    return memory.memory_allocated()


def limit(size):
    paddle.set_flags({"FLAGS_gpu_memory_limit_mb": size / MEBIBYTE})


def block(size):
    return paddle.to_tensor(np.zeros(size, np.uint8))


def peak_of(action):
    gc.collect()
    memory.reset_max_memory_allocated()
    before, result = memory.memory_allocated(), action()
    return memory.max_memory_allocated() - before, result


@on("opencl", "simulated", "gpu")
def test_freed_memory_is_cached_until_the_cache_is_emptied(start):
    def figures():
        now = memory.memory_allocated(), memory.max_memory_allocated(), memory.memory_reserved()
        return [(each - start) / MEBIBYTE for each in now]

    x, y = block(MEBIBYTE), block(2 * MEBIBYTE)
    del y
    assert figures() == [1, 3, 3]
    y = block(2 * MEBIBYTE - 5)
    assert figures() == [3, 3, 3]
    del x, y
    memory.empty_cache()
    assert figures() == [0, 3, 0]


@on("xpu")
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 5000))))
def test_live_tensors_never_share_memory_and_are_all_counted(start, actions):
    live = {}
    for number, (name, size) in enumerate(actions):
        live[name] = number % 256, block(size)
        live[name][1].set_value(np.full(size, number % 256, np.uint8))
    assert all((x.numpy() == value).all() for value, x in live.values())
    sizes = [max(int(x.size), 512) for _, x in live.values()]
    assert sum(sizes) <= memory.memory_allocated() - start <= sum(sizes) * 9 / 8


def test_the_cpu_has_no_allocator_to_ask_and_a_limit_is_a_number():
    with pytest.raises(DeviceError, match="not the CPU's"):
        memory.memory_allocated()
    with pytest.raises(DataError, match="FLAGS_gpu_memory_limit_mb is '2 GB'"):
        paddle.set_flags({"FLAGS_gpu_memory_limit_mb": "2 GB"})


@on("opencl", "simulated", "gpu")
def test_running_out_empties_the_cache_and_then_raises_and_leaves_the_device_usable(start):
    limit(start + 4 * MEBIBYTE)
    block(3 * MEBIBYTE)
    kept = block(2 * MEBIBYTE)  # It fits only without the cached one.
    held = start + 2 * MEBIBYTE
    message = f"3,145,728 bytes were asked for, {held:,} are held and 2,097,152 are free. Use"
    with pytest.raises(OutOfMemoryError, match=message):
        block(3 * MEBIBYTE)
    assert (kept[:9] + 1).sum().item() == 9


@on("opencl", "simulated", "gpu")
def test_more_than_the_device_has_is_out_of_memory(start):
    with pytest.raises(OutOfMemoryError, match="use a larger device"):
        paddle.ones([1 << 40])


@on("xpu", "gpu")
def test_reuse_cuts_an_encoders_activations_to_under_a_quarter(start, tmp_path):
    folder = save_model(tmp_path, num_hidden_layers=12)
    ids, peaks, results = np.full((8, 40), 7), [], []
    for collects in (True, False):
        paddle.set_flags({"FLAGS_padbox_enable_gc": collects})
        encoder = paddle.text.Encoder.from_pretrained(folder)
        encoder.hidden_states(ids, ids > 0)
        peak, result = peak_of(lambda encoder=encoder: encoder.hidden_states(ids, ids > 0))
        peaks.append(peak), results.append(result)
    assert peaks[0] < peaks[1] / 4
    np.testing.assert_array_equal(*results)


@on("xpu", "gpu")
def test_reuse_lowers_a_training_steps_peak_and_changes_no_result(start):
    data, peaks, states = records(2000), [], []
    for garbage in (0, -1):
        paddle.set_flags({"FLAGS_eager_delete_tensor_gb": garbage})
        trainer = Fitter(Ranker(replace(SMALL, batch_size=1000), SLOTS, DENSE))
        trainer.train_pass(data)
        peaks.append(peak_of(lambda trainer=trainer: trainer.train_pass(data))[0])
        states.append(state(trainer.model))
    assert peaks[0] < 0.8 * peaks[1] and states[0] == states[1]


@on("xpu", "gpu")
def test_memory_is_level_over_fifty_passes_and_can_go_back_to_the_driver(start):
    trainer, ends = Fitter(Ranker(SMALL, SLOTS, DENSE)), []
    for seed in range(50):
        trainer.train_pass(records(300 + seed % 7, seed, vocabulary=10_000))
        ends.append((memory.memory_allocated(), memory.memory_reserved()))
    allocated, reserved = zip(*ends, strict=True)
    assert len(set(allocated[1:])) == 1 and reserved[-1] == reserved[25] > allocated[-1]
    paddle.set_flags({"FLAGS_enable_force_hbm_recyle": True})
    trainer.train_pass(records(300))
    assert memory.memory_reserved() == allocated[-1]


@on("xpu", "gpu")
def test_training_holds_one_copy_of_the_parameters(start):
    trainer = Fitter(Ranker(replace(SMALL, hidden=(512, 512)), SLOTS, DENSE))
    parameters = trainer.model.network.parameters()
    buffers, before = [x.array.storage.buffer for x in parameters], trainer.model.weights()
    trainer.train_pass(records(130))
    weights, counters = sum(4 * int(x.size) for x in parameters), 8 * MEBIBYTE
    # Adam's two moments make three times the weights.
    assert 3 * weights <= memory.memory_allocated() - start - counters < 3.2 * weights
    assert memory.device_info()["memory"]["persistent"] == pytest.approx(
        3 * weights / MEBIBYTE, 0.01
    )
    assert [x.array.storage.buffer for x in parameters] == buffers
    assert all(
        (x != before[name]).any() for name, x in trainer.model.weights().items() if "layers" in name
    )


@on("xpu", "gpu")
def test_a_pass_that_does_not_fit_is_split_with_the_same_result(start):
    data, chosen = (
        records(5000, vocabulary=1 << 40),
        replace(SMALL, embed_dim=64, batch_size=250, epochs=1),
    )
    whole, [epoch] = fit(chosen, [data])
    wanted, scores = (state(whole), epoch), whole.predict(data)
    table = memory.device_info()["memory"]["table"]
    gc.collect()
    limit(memory.memory_allocated() + 11.5 * MEBIBYTE)  # The AUC's counters take 8.
    parted, [epoch] = fit(chosen, [data])
    assert memory.device_info()["memory"]["table"] <= table / 2
    assert (state(parted), epoch) == wanted
    gc.collect()
    limit(memory.memory_allocated() + 8 * MEBIBYTE)  # A batch takes 5, and the whole table 4.
    np.testing.assert_array_equal(parted.predict(data), scores)
    limit(memory.memory_allocated() + 0.1 * MEBIBYTE)
    with pytest.raises(OutOfMemoryError):
        parted.predict(data)


@on("xpu")
def test_the_report_prints_what_it_returns_and_resets_its_timers(start, capsys):
    memory.device_info()
    Fitter(Ranker(SMALL, SLOTS, DENSE)).train_pass(records(200))
    info = memory.print_device_info(2.5)[0]
    assert capsys.readouterr().out.startswith(
        "device xpu:0, phase 0: trained 2.500 s; pull s: total"
    )
    assert info["pull"]["total"] > info["pull"]["table"] > 0 and info["push"]["copy"] > 0
    assert info["memory"]["table"] * MEBIBYTE == 20 * 4 * Ranker(SMALL, 1, 1).table.layout.width
    assert info["memory"]["cache"] == info["memory"]["used"] + info["memory"]["free"]
    assert memory.device_info()["pull"]["total"] == 0


@on("xpu")
def test_loading_kernels_also_empties_the_cache_and_tries_again(device, monkeypatch):
    target = device_named(device)
    compile_kernels = target.driver.compile

    def needs_room(*arguments):
        if paddle.device.memory_reserved(device) > paddle.device.memory_allocated(device) + 2**20:
            raise MemoryError
        return compile_kernels(*arguments)

    monkeypatch.setattr(target.driver, "compile", needs_room)
    monkeypatch.setattr(target, "_compiled", {})
    paddle.to_tensor(np.zeros(2**21, np.float32), place=device)
    function = paddle.jit.to_static(lambda x: x * 3 + 1)
    assert function(paddle.to_tensor([2.0], place=device)).tolist() == [7]
