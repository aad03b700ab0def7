"""Results recorded from real Paddle, replayed by the runner that comes with them."""

import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize("section", ["ops", "models", "scripts"])
@pytest.mark.parametrize("eager", ["", pytest.param("compiled", marks=pytest.mark.slow)])
def test_replay(conformance, section, eager):
    command = [
        conformance / "replay.py",
        "--module",
        "sampan",
        "--only",
        section,
        "--skip",
        "quirk",
    ]
    environment = os.environ | {"SAMPAN_EAGER": eager}
    done = subprocess.run(
        [sys.executable, *command], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
