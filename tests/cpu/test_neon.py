"""ARM's code, linked and run under qemu-user."""

import re
import shutil

import numpy as np
import pytest

import sampan as paddle
from sampan.core.system import arm_features
from sampan.devices.cpu.isa import choose
from sampan.text import Encoder
from tests.cpu.conftest import running_on
from tests.cpu.guarded import normal
from tests.cpu.qemu import LINKER, QEMU, Arm
from tests.cpu.test_precisions import quantised_product
from tests.text import checkpoints

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, (QEMU, LINKER))), reason="needs qemu-user and binutils for AArch64"
)


@pytest.fixture
def arm(request, tmp_path):
    device = Arm(getattr(request, "param", "+neon"), tmp_path)
    with running_on(device):
        yield device


@pytest.mark.parametrize("transposes", [(False, False), (True, True)])
def test_matmul_around_the_tile_and_its_blocks(arm, transposes):
    for rows, depth, columns in [(2, 3, 5), (5, 17, 16), (13, 385, 33), (149, 20, 259)]:
        x, y = normal(rows, depth), normal(depth, columns, seed=1)
        operands = (
            paddle.to_tensor(z.T if t else z) for z, t in zip((x, y), transposes, strict=True)
        )
        got = paddle.matmul(*operands, *transposes).numpy()
        np.testing.assert_allclose(got, x.astype(float) @ y, atol=1e-5 * depth**0.5)
    sums = set(re.findall(r"fmla\t(v\d+)\.4s", "".join(arm.assembly)))
    assert len(sums) >= arm.isa.tile_rows * arm.isa.tile_vectors


@pytest.mark.parametrize("arm", ["+neon", "+neon,+dotprod", "+neon,+i8mm"], indirect=True)
def test_extreme_int8_sums_are_exact(arm):
    random = np.random.default_rng(0)
    x, y = random.choice([0, 255, 255, 255], (13, 1541)), random.choice([-127, 127], (1541, 19))
    y[:, 0], y[:, -1] = 127, -127
    got = quantised_product(arm.isa, x.astype(np.float32), y.astype(np.float32))
    np.testing.assert_array_equal(got, (x @ y).astype(np.float32))
    for instruction, feature in (("\tusdot", "i8mm"), ("\tsdot", "dotprod")):
        assert (instruction in "".join(arm.assembly)) == arm.isa.has(feature)


def test_dot_products_are_found_among_linuxs_features(tmp_path, monkeypatch):
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/cpuinfo").write_text("processor\t: 0\nFeatures\t: fp asimd asimddp bf16\n")
    monkeypatch.setattr("sampan.devices.cpu.isa.arm_features", lambda: arm_features(tmp_path))
    monkeypatch.setattr("llvmlite.binding.get_host_cpu_features", lambda: {"neon": True})
    monkeypatch.delenv("SAMPAN_ISA", raising=False)
    isa = choose.__wrapped__()
    assert (isa.name, isa.features, isa.multiplies_pairs) == ("neon", "+bf16,+dotprod,+neon", True)


@pytest.mark.parametrize(
    ("arm", "precision", "tolerance"),
    [("+neon", "float32", 1e-5), ("+neon,+bf16", "bfloat16", 2e-2)],
    indirect=["arm"],
)
def test_a_whole_encoder(arm, tmp_path, precision, tolerance):
    folder, inputs = checkpoints.save_model(tmp_path / "model"), checkpoints.padded_inputs((35, 4))
    want = checkpoints.torch_hidden_states(checkpoints.torch_model(folder), *inputs)
    got = Encoder.from_pretrained(folder, precision).hidden_states(*inputs)
    assert checkpoints.relative_error(got, want) < tolerance
    assert ("bfdot" in "".join(arm.assembly)) == (precision == "bfloat16")
