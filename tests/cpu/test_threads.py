"""The pool: shared between callers, asleep when idle, alive after a fork, and free of the GIL."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import sampan as paddle
from sampan.core.errors import DataError
from sampan.core.system import cgroup_quotas
from sampan.runtime import threads

WEIGHT = np.random.default_rng(0).normal(size=(96, 200)).astype(np.float32)


@pytest.fixture(scope="module")
def product():
    weight = paddle.to_tensor(WEIGHT)
    return paddle.jit.to_static(lambda x: (x @ weight).tanh().sum(1))


def is_right(product, rows, count):
    x = np.random.default_rng(rows).normal(size=(rows, 96)).astype(np.float32)
    with threads.limit(count):
        got = product(paddle.to_tensor(x)).numpy()
    return np.allclose(got, np.tanh(x.astype(float) @ WEIGHT).sum(1), atol=1e-3)


def test_callers_share_the_pool_and_get_their_own_answers(product):
    with ThreadPoolExecutor(8) as callers:
        assert all(callers.map(lambda n: is_right(product, 1 + 7 * n % 500, 1 + n % 5), range(400)))


def test_more_threads_than_cpus(product):
    assert is_right(product, 2000, 64)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_idle_workers_go_to_sleep_and_wake_again(product):
    def states():
        workers = (t for t in threading.enumerate() if t.name.startswith("sampan-"))
        stats = (Path(f"/proc/self/task/{t.native_id}/stat").read_text() for t in workers)
        return {stat.rpartition(")")[2].split()[0] for stat in stats}

    for _ in range(3):
        assert is_right(product, 900, 3)
        for _ in range(1000):
            if states() == {"S"}:
                break
            time.sleep(0.01)
        assert states() == {"S"}


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_gets_workers_of_its_own(product):
    assert is_right(product, 900, 3)
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if is_right(product, 900, 3) and threading.active_count() == 3 else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert is_right(product, 900, 3)


def test_python_runs_while_a_plan_does():
    x, started, seen = paddle.ones([1500, 1500]), threading.Event(), []
    square = paddle.jit.to_static(lambda x: x @ x)
    square(x)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # So the other thread runs only if the GIL is given up.
    try:
        other = threading.Thread(target=lambda: (started.wait(), seen.append(True)))
        other.start()
        started.set()
        square(x)
        assert seen
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_default_follows_affinity():
    script = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "from sampan.runtime import threads; print(threads.count())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1\n"


@pytest.mark.parametrize(
    ("membership", "files", "quotas"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, [2.5]),
        ("0::/elsewhere", {"cpu.max": "50000 100000\n"}, [0.5]),
        (
            "4:memory:/m\n3:cpu,cpuacct:/job",
            {
                "cpu,cpuacct/job/cpu.cfs_quota_us": "300000\n",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000\n",
                "cpu,cpuacct/cpu.cfs_quota_us": "-1\n",
                "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
            },
            [3],
        ),
        ("0::/", {}, []),
    ],
)
def test_cgroup_quotas(tmp_path, membership, files, quotas):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**files, "proc/self/cgroup": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(cgroup_quotas(tmp_path)) == quotas


def test_a_quota_caps_the_default(monkeypatch):
    monkeypatch.setattr(paddle.core.system, "cgroup_quotas", lambda: [0.5])
    assert paddle.core.system.usable_cpus() == 1


def test_zero_threads_are_refused():
    with pytest.raises(DataError, match="1 or more"):
        threads.limit(0)


FORK_DURING_CAPTURE = """
import os, threading, time
import sampan as paddle

x, capturing = paddle.ones([2]), threading.Event()
paddle.jit.to_static(lambda x: x + 1)(x)

def slow(x):
    capturing.set()
    time.sleep(0.3)
    return x * 3

threading.Thread(target=paddle.jit.to_static(slow), args=[x]).start()
capturing.wait()
if os.fork() == 0:
    os._exit(int(paddle.jit.to_static(lambda x: x - 1)(x).sum()))
assert os.wait()[1] == 0
"""


def test_a_fork_while_another_thread_captures_does_not_deadlock():
    subprocess.run([sys.executable, "-c", FORK_DURING_CAPTURE], check=True, timeout=30)
