"""`sampan embed`, run as a user runs it."""

import csv
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

from sampan.text import Encoder
from tests.text.checkpoints import TEXTS, edit_json, relative_error

COMMAND = [sys.executable, "-c", "from sampan.cli.main import main; main()", "embed"]
EARLIER = b"an earlier result"


@pytest.fixture(autouse=True)
def workplace(folder, monkeypatch):
    """The current folder holds model/, lines.txt, table.csv and an earlier out.npy."""
    monkeypatch.chdir(folder.parent)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    (folder.parent / "lines.txt").write_text("the card\n\nwhere is the card\n")
    (folder.parent / "out.npy").write_bytes(EARLIER)
    with (folder.parent / "table.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(TEXTS * 200)])
    return folder.parent


def embed(*arguments):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, check=False)


def assert_untouched(workplace):
    assert (workplace / "out.npy").read_bytes() == EARLIER
    assert sorted(os.listdir()) == ["lines.txt", "model", "out.npy", "table.csv"]  # noqa: PTH208


def test_lines_become_rows():
    done = embed("model", "lines.txt", "--out", "out.npy")
    assert (done.returncode, done.stdout) == (0, "")
    want = SentenceTransformer("model").encode(["the card", "", "where is the card"])
    assert relative_error(np.load("out.npy"), want) < 1e-5
    for choice in ("mean pooling, not normalised", "max length: 40", "truncated: 0 of 3"):
        assert choice in done.stderr


def test_a_column_with_every_option():
    options = "--column text --pooling cls --normalize --max-length 7 --threads 1 --prefix the:"
    done = embed("model", "table.csv", "--out", "out.npy", *options.split())
    encoder = Encoder.from_pretrained(
        "model", pooling="cls", normalize=True, max_length=7, prefix="the:"
    )
    np.testing.assert_array_equal(np.load("out.npy"), np.tile(encoder.embed(TEXTS), (200, 1)))
    for choice in ("cls pooling, normalised", "'the:'", "threads: 1", "truncated: 600 of 1,400"):
        assert choice in done.stderr


def test_an_empty_file_gives_no_rows(workplace):
    (workplace / "lines.txt").write_text("")
    assert embed("model", "lines.txt", "--out", "out.npy").returncode == 0
    assert np.load("out.npy").shape == (0, 39)


def cut_weights(workplace):
    os.truncate(workplace / "model/model.safetensors", 9999)


def other_model_type(workplace):
    edit_json(workplace / "model/config.json", model_type="t5")


def late_bad_byte(workplace):
    (workplace / "lines.txt").write_bytes(b"a\n" * 5000 + b"\xff\n")


@pytest.mark.parametrize(
    ("arguments", "damage", "message"),
    [
        ("model lost.txt", None, "lost.txt"),
        ("model table.csv --column txet", None, "nearest is 'text'"),
        ("model table.csv", None, "--column"),
        ("./lost lines.txt", None, "./lost: there is no such folder"),
        ("model/config.json lines.txt", None, "Give the folder"),
        ("model lines.txt --max-length 41", None, "only 40 positions"),
        ("model lines.txt --out lost/out.npy", None, "there is no folder lost"),
        ("model lines.txt --out model", None, "this is a folder"),
        ("model lines.txt --out lines.txt", None, "this is the input"),
        ("model lines.txt", cut_weights, "model.safetensors: the file is cut short"),
        ("model lines.txt", other_model_type, "model_type is 't5'"),
        ("model lines.txt", late_bad_byte, "lines.txt:5001"),
    ],
)
def test_bad_input_gets_one_message_and_spares_earlier_output(
    workplace, arguments, damage, message
):
    if damage:
        damage(workplace)
    done = embed("--out", "out.npy", *arguments.split())
    assert done.returncode == 1
    assert message in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    assert_untouched(workplace)


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_stops_the_work_and_spares_earlier_output(workplace):
    (workplace / "lines.txt").write_text("where is the card\n" * 3_000_000)
    with subprocess.Popen(
        [*COMMAND, "model", "lines.txt", "--out", "out.npy"],
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background jobs ignore SIGINT, and their children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert any(line.startswith("embedding: ") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode not in (0, None)
    assert_untouched(workplace)


def test_the_column_is_named_so_that_a_missing_header_shows(workplace):
    (workplace / "table.csv").write_text("the card\nwhere is the card\n")
    assert "input: 1 texts, column 'the card'" in embed("model", "table.csv", "--out", "o").stderr


def test_a_late_bad_line_is_met_before_any_work(workplace):
    (workplace / "lines.txt").write_bytes(b"a" * 99 * 30_000 + b"\n\xff\n")
    assert embed("model", "lines.txt", "--out", "o").stderr.startswith("error: lines.txt:2")


@pytest.mark.skipif(os.name != "posix", reason="reads /dev/stdin")
def test_a_pipe_is_read_once():
    subprocess.run([*COMMAND, "model", "/dev/stdin", "--out", "o"], input=b"a\nb\n", check=True)
    assert len(np.load("o")) == 2


def test_profile_times_each_step_once_a_batch_and_changes_no_vector():
    done = embed("model", "table.csv", "--column", "text", "--out", "out.npy", "--profile")
    encoder, texts = Encoder.from_pretrained("model"), TEXTS * 200
    np.testing.assert_array_equal(np.load("out.npy"), encoder.embed(texts))
    steps = [line.split() for line in done.stdout.splitlines() if "%" in line]
    assert {int(step[4]) for step in steps} == {len(list(encoder.stream(texts)))}
    assert sum("attention" in step[-1] for step in steps) == 2
    assert sum(float(step[3][:-1]) for step in steps) == pytest.approx(100, abs=2)
