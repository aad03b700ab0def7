"""Layers and losses against Paddle itself: names, outputs and gradients, in float64."""

import pickle
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

import sampan

pytestmark = pytest.mark.interop

SCRIPT = Path(__file__).with_name("layer_cases.py")
CASES = runpy.run_path(str(SCRIPT))["CASES"]


@pytest.fixture(scope="module")
def recorded(paddle_3, tmp_path_factory):
    path = tmp_path_factory.mktemp("layers") / "recorded.pickle"
    subprocess.run([paddle_3, SCRIPT, path], check=True, capture_output=True, timeout=120)
    return dict(zip(CASES, pickle.loads(path.read_bytes()), strict=True))


@pytest.fixture(autouse=True)
def in_float64():
    sampan.set_default_dtype("float64")
    yield
    sampan.set_default_dtype("float32")


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case_gives_what_paddle_does(case, recorded):
    got, want = case(sampan), recorded[case]
    assert got.get("names") == want.get("names")
    for kind in ("outputs", "gradients"):
        for ours, theirs in zip(got[kind], want[kind], strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-7, strict=True)
