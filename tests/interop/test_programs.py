"""Ordinary programs print the same under Paddle and under `python -m sampan`."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.interop

PROGRAMS = sorted(
    x for x in Path(__file__).with_name("programs").glob("*.py") if x.stem != "common"
)
TOLERANCE = {"mixed_precision": 1e-2}


def number_or_word(text):
    try:
        return float(text)
    except ValueError:
        return text


def shown(folder, *command):
    folder.mkdir()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    lines = [line.split() for line in done.stdout.splitlines() if line.startswith("> ")]
    return [list(map(number_or_word, line)) for line in lines]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_program_prints_what_it_does_in_paddle(program, paddle_3, tmp_path):
    want = shown(tmp_path / "paddle", paddle_3, program)
    got = shown(tmp_path / "sampan", sys.executable, "-m", "sampan", program)
    assert want
    tolerance = {"rel": TOLERANCE.get(program.stem, 1e-3), "abs": 2e-5}
    for ours, theirs in zip(got, want, strict=True):
        assert ours == [x if isinstance(x, str) else pytest.approx(x, **tolerance) for x in theirs]
