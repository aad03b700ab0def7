import ctypes
import errno
import itertools
import os
import re
import shutil
import signal
import sys
import threading
import traceback
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest

from benchmarks.processes import afresh
from sampan.core.errors import DataError, ModelError, StorageError
from sampan.ranking import manifests
from sampan.ranking.claims import claim
from sampan.ranking.folder import load_model
from sampan.ranking.job.days import Days
from sampan.ranking.versions import list_versions
from tests.ranking.job import feed
from tests.ranking.job.feed import DAYS, checkpoints, contents, train

FIXTURES = Path(__file__).parents[1] / "fixtures"
PR_SET_THP_DISABLE = 41
RUNS = {
    "days": 'logs = "logs"\nkeep_days = 1\nkeep_checkpoints = 1\nmin_auc = 0.6',
    "seldom": 'logs = "logs"\ncheckpoint_every = 2\nsparse_rule = "adam"',
    "epochs": 'files = "logs/*/0/*.csv"\nepochs = 3',
    "best": 'files = "logs/*/0/*.csv"\nvalid = "logs/20240130/1/*.csv"\npass_rows = 300\n'
    "checkpoint_every = 2\nlearning_rate = 0.05\npatience = 2",
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A folder with the logs, and for each kind of run its config and its unbroken end."""
    folder = tmp_path_factory.mktemp("runs")
    feed.deliver_days(folder / "logs")
    for name, text in RUNS.items():
        (folder / f"{name}.toml").write_text(f"{feed.SMALL}{text}")
        train(folder / f"{name}.toml", "--out", folder / name)
    return folder


def is_killed(config, out, moment):
    """Train in a child, which gets SIGKILL at a change to `out` or a little after one."""
    changes, delay = moment

    def child():
        counter = itertools.count()

        def audit(event, arguments):
            is_change = event in ("os.rename", "os.remove", "open")
            if is_change and str(out) in str(arguments[0]) and next(counter) == changes:
                kill = os.getpid(), signal.SIGKILL
                threading.Timer(delay, os.kill, kill).start() if delay else os.kill(*kill)

        sys.addaudithook(audit)
        try:
            train(config, "--out", out, "--resume")
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)

    (process := get_context("fork").Process(target=child)).start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.slow] * (n >= 4)) for n in range(50)]
)
def test_a_killed_trainer_resumes_to_the_same_bits(runs, tmp_path, seed):
    draw, name, out = np.random.default_rng(seed), list(RUNS)[seed % 4], tmp_path / "model"
    moment = int(draw.integers(250 if "logs =" in RUNS[name] else 60)), draw.choice([0, 0.003])
    while not is_killed(runs / f"{name}.toml", out, moment):
        shutil.rmtree(out)
        moment = moment[0] * 2 // 3, moment[1]
    if has_checkpoint := (out / "manifest.json").exists():
        assert len(load_model(out)[0].table)
        where = checkpoints(out)[-1]
    for version in list_versions(out):
        load_model(out, version=version.version)
    said = train(runs / f"{name}.toml", "--out", out, "--resume")
    assert (f"resumed from {where}\n" if has_checkpoint else "starts afresh") in said
    assert contents(out) == contents(runs / name)
    passes = ([x for x in feed.history(y) if x["event"] == "pass"] for y in (out, runs / name))
    assert next(passes) == next(passes)


@pytest.mark.parametrize("valid", [False, True])
def test_more_epochs_end_where_a_longer_run_does(runs, tmp_path, valid):
    log = runs / "logs" / DAYS[0]
    command = ["train", log / "0/part-0.csv", *["--valid", log / "1/part-0.csv"] * valid, "--out"]
    fast = "--learning-rate", 0.1, "--hidden", 8
    feed.run(*command, tmp_path / "long", *fast, "--epochs", 4)
    feed.run(*command, tmp_path / "m", *fast, "--epochs", 3)
    said = feed.run(*command, tmp_path / "m", "--resume", "--epochs", 4).stderr
    assert "--epochs was 3, and is now 4\nresumed from epoch 3\n" in said
    assert contents(tmp_path / "m") == contents(tmp_path / "long")


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("epochs", [], "Give --resume to go on with it, --overwrite to replace it"),
        ("days", [], "a model is there already"),
        ("days", ["--resume", "--hidden", 9], r"--hidden was \(8,\) .* --init-from"),
        ("days", ["--resume", "--overwrite"], "--overwrite starts afresh"),
        ("days", ["--resume-from", "20240130/2", "--overwrite"], "--overwrite starts afresh"),
        ("days", ["--resume", "--ignore", "ad"], "--ignore was not given"),
        ("epochs", ["--resume", "--pass-rows", 100], "other files"),
        ("best", ["--resume", "--patience", 9], "it stopped early"),
    ],
)
def test_what_would_spoil_a_model_is_refused(runs, name, flags, message):
    before = contents(runs / name)
    with pytest.raises(DataError, match=message):
        train(runs / f"{name}.toml", "--out", runs / name, *flags)
    assert contents(runs / name) == before


def test_a_model_that_is_no_checkpoint_of_this_run_is_not_resumed_over(runs, tmp_path):
    old = shutil.copytree(FIXTURES / "model-v1", tmp_path / "old")
    with pytest.raises(ModelError, match="no checkpoint to resume"):
        train(runs / "days.toml", "--out", old, "--resume")
    with pytest.raises(DataError, match="it was trained on files"):
        train(runs / "days.toml", "--out", runs / "epochs", "--resume")
    lost = shutil.copytree(runs / "seldom", tmp_path / "lost")
    (lost / "manifest.json").unlink()
    with pytest.raises(DataError, match=r"manifest\.json: it is missing"):
        train(runs / "seldom.toml", "--out", lost, "--resume")


@pytest.mark.parametrize(("old", "new"), [("days", "epochs"), ("seldom", "days"), ("best", "days")])
def test_overwrite_leaves_nothing_of_the_earlier_model(runs, tmp_path, old, new):
    out = shutil.copytree(runs / old, tmp_path / "model")
    train(runs / f"{new}.toml", "--out", out, "--overwrite")
    assert contents(out) == contents(runs / new)


def test_a_second_trainer_is_refused(runs, tmp_path):
    with claim(tmp_path), pytest.raises(DataError, match="another process is writing"):
        train(runs / "days.toml", "--out", tmp_path, "--resume")


@pytest.mark.parametrize("writes", range(10))
def test_a_full_disk_leaves_the_last_checkpoint_whole(runs, tmp_path, monkeypatch, writes):
    config, out = runs / "days.toml", tmp_path / "model"
    train(config, "--out", out, "--last-day", DAYS[0])
    before, real, room = feed.manifest(out), manifests.atomic_write, iter(range(1 + writes))

    @contextmanager
    def filling(path):
        with real(path) as file:
            yield file
            if next(room, None) is None:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(manifests, "atomic_write", filling)
        with pytest.raises(StorageError, match=r"No space left.*the last one is as it was"):
            train(config, "--out", out, "--resume")
    assert feed.manifest(out) == before or checkpoints(out)[-1] == f"{DAYS[1]}/0"
    assert not [name for name in contents(out) if "/." in f"/{name}"]
    train(config, "--out", out, "--resume")
    assert contents(out) == contents(runs / "days")


@pytest.mark.parametrize("name", ["days", "best"])
def test_any_flipped_byte_or_missing_file_is_caught_by_name(runs, tmp_path, name):
    out, draw = shutil.copytree(runs / name, tmp_path / "model"), np.random.default_rng(0)
    for file, data in contents(out).items():
        version = "latest" if file.startswith("serving") else None
        for place in [*draw.integers(len(data), size=40 if "json" in file else 3), None]:
            (out / file).unlink()
            if place is not None:
                flipped = bytes([data[place] ^ 1])
                (out / file).write_bytes(data[:place] + flipped + data[place + 1 :])
            with pytest.raises(ModelError, match=re.escape(Path(file).name)):
                load_model(out, version=version)
            (out / file).write_bytes(data)


def test_a_version_2_job_still_scores_and_resumes(tmp_path):
    out = shutil.copytree(FIXTURES / "model-v2", tmp_path / "model")
    log = shutil.copy(FIXTURES / "log-v2.csv", tmp_path / "log.csv")
    got = [feed.scores(out, log, *flags) for flags in ([], ["--version", "latest"])]
    np.testing.assert_allclose(got, np.loadtxt(FIXTURES / "scores-v2.txt").T, atol=1e-6)
    feed.deliver_days(tmp_path / "logs", folders=2)
    said = feed.run("train", "--logs", tmp_path / "logs", "--out", out, "--resume").stderr
    assert f"resumed from {DAYS[1]}/0" in said
    assert checkpoints(out)[-1] == f"{DAYS[1]}/1"


def usage_over_500_passes(tmp_path):
    # With huge pages, one byte that Arrow or a loading pass happens to touch counts as 2 MB.
    assert ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    for n in range(500):
        day = np.datetime64("2024-01-01") + n // 10
        table = feed.rows(n, 2000)
        table[:, 3] = np.random.default_rng(n).integers(200 * n, 200 * n + 1000, 2000)
        feed.deliver(tmp_path / "logs", f"{day.item():%Y%m%d}/{n % 10}", table)
    measured, real = [], Days._save

    def save(self):
        real(self)
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        disk = sum(x.stat().st_size for x in (tmp_path / "model").rglob("*-*"))
        files = len(os.listdir("/proc/self/fd")) + threading.active_count()  # noqa: PTH208
        measured.append((resident, files, disk, len(self._keeper.model.table)))

    Days._save = save
    train(feed.config(tmp_path, "delete_after_unseen_days = 3\ntable_memory = '200kB'"))
    return measured


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_open_files_and_disk_level_off_over_500_passes(tmp_path):
    # In a process of its own, so that what earlier tests have left does not count.
    measured = afresh(usage_over_500_passes, tmp_path)
    (memory, _, disk, keys), late = np.max(measured[100:200], 0), np.max(measured[400:], 0)
    assert late[0] < memory + (8 << 20)
    # The disk tier's files pile up and are merged every 20 passes or so, so a peak is chance.
    assert np.mean(measured[400:], 0)[1] < np.mean(measured[100:200], 0)[1] + 2
    assert (late[2:] < 1.05 * np.array([disk, keys])).all()
