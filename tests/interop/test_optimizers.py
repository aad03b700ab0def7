"""Optimizers, schedules and their checkpoints, against real Paddle."""

import pickle
import subprocess

import numpy as np
import pytest

import sampan as paddle
from tests.interop import trajectories
from tests.interop.trajectories import OPTIMIZERS, SCHEDULES, rates, trained

pytestmark = pytest.mark.interop


@pytest.fixture(scope="module")
def recorded(paddle_3, tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    for number, source in enumerate(OPTIMIZERS):
        trained(paddle, source, save_as=folder / f"ours{number}")
    subprocess.run([paddle_3, trajectories.__file__, folder], check=True)
    return folder, pickle.loads((folder / "results").read_bytes())


@pytest.mark.parametrize("source", SCHEDULES)
def test_schedule_gives_paddles_rates(source, recorded):
    np.testing.assert_allclose(rates(paddle, source), recorded[1][source], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("source", OPTIMIZERS)
def test_optimizer_takes_paddles_steps_and_checkpoints_pass_both_ways(source, recorded):
    folder, results = recorded
    want, theirs = results[source], folder / f"theirs{OPTIMIZERS.index(source)}"
    np.testing.assert_allclose(trained(paddle, source), want["start"], atol=2e-5)
    resumed = trained(paddle, source, resume_from=theirs)
    np.testing.assert_allclose(resumed, want["from theirs"], atol=5e-5)
    np.testing.assert_allclose(want["from ours"], want["from theirs"], atol=5e-5)
