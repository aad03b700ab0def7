"""The limits that keep one of Paddle's exports from taking the machine down."""

import subprocess
import sys
from pathlib import Path

TASKS = """
import itertools, os
from confinement import run_confined

leaked = []

def leak():
    leaked.append(bytes(60 << 20))

def hang():
    sum(itertools.repeat(0))

def task(number):
    [hang, lambda: bytes(200 << 20), os.abort, leak, leak][number]()
    print("ran", number, flush=True)

print("failed", *run_confined(task, 5, seconds=1, memory=100 << 20))
"""


def test_a_task_that_hangs_crashes_or_takes_too_much_fails_alone():
    command, folder = [sys.executable, "-c", TASKS], Path(__file__).parent
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)
    assert done.stdout.splitlines() == ["ran 3", "ran 4", "failed 0 1 2"], done.stderr
