"""`metrics.jsonl`, TensorBoard's events, `--profile` and `sampan report`."""

import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sampan.core.errors import DataError
from sampan.ranking.history import read_history
from tests.ranking.job import feed

FIXTURES = Path(__file__).parent / "fixtures"
NASTY = "<img src=x onerror=alert(1)>&amp;</style>"
HEADER = f"click,{NASTY},ad,query"
VALID = feed.rows(1, 3000)
SECTIONS = (
    "Log loss by pass|AUC by pass|Table growth|Calibration|ROC|Where the time went|Slot importance"
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train = feed.write(folder / "train.csv", feed.rows(0, 5000), HEADER)
    valid = feed.write(folder / "valid.csv", VALID, HEADER)
    flags = "--epochs", 3, "--pass-rows", 2000, "--tensorboard", folder / "events", "--profile"
    done = feed.run("train", train, "--valid", valid, *flags, "--out", folder / "model")
    return folder, done.stdout


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def report(model, *flags):
    feed.run("report", model, *flags)
    return Page((model / "report.html").read_text())


def test_each_pass_and_epoch_has_a_line_with_scikit_learns_figures(run):
    model = run[0] / "model"
    lines = feed.history(model)
    assert [x["event"] for x in lines] == ["pass", "pass", "pass", "epoch"] * 3 + ["end"]
    assert [x["rows"] for x in lines[:4]] == [2000, 2000, 1000, 5000]
    mean = np.average([x["logloss"] for x in lines[:3]], weights=[2, 2, 1])
    assert mean == pytest.approx(lines[3]["logloss"], abs=1e-5)
    best = [x for x in lines if x.get("is_best")][-1]
    scores, labels = feed.scores(model, run[0] / "valid.csv"), VALID[:, 0]
    want = roc_auc_score(labels, scores), log_loss(labels, scores)
    assert (best["valid_auc"], best["valid_logloss"]) == pytest.approx(want, abs=1e-5)

    misses, clicks, predicted = np.transpose(best["curve"])
    ends, order = (misses + clicks).cumsum().astype(int) - 1, scores.argsort()
    assert len(ends) == 40 and np.ptp(misses + clicks) < 10
    np.testing.assert_array_equal(clicks.cumsum(), labels[order].cumsum()[ends])
    np.testing.assert_allclose(predicted.cumsum(), scores[order].cumsum()[ends], atol=2e-3)
    assert all(x.seconds["train"] > 0 for x in read_history(model) if x.event == "pass")


def test_tensorboard_reads_the_same(run):
    events, lines = (
        EventAccumulator(str(run[0] / "events")).Reload(),
        feed.history(run[0] / "model"),
    )
    for event, name, steps in ("pass", "auc", range(1, 10)), ("epoch", "valid_logloss", (3, 6, 9)):
        want = [pytest.approx(x[name]) for x in lines if x["event"] == event]
        got = events.Scalars(f"{event}/{name}")
        assert ([x.step for x in got], [x.value for x in got]) == (list(steps), want)


def test_the_profile_has_each_step_with_its_calls(run):
    steps = re.findall(r"([\d.]+)% +([\d,]+) x [\d.]+ ms +(\S+)", run[1])
    assert sum(float(share) for share, _, _ in steps) == pytest.approx(100, abs=3)
    batches = 3 * (2 * 32 + 16)  # Of 64 rows at most.
    assert [int(calls) for _, calls, name in steps if "push" in name] == [batches]


def test_the_page_stands_alone_and_names_stay_text(run):
    page = report(run[0] / "model")
    assert set(SECTIONS.split("|")) < set(page.texts)
    names = [tag for tag, _ in page.tags]
    assert not {"script", "img", "link", "iframe"} & set(names) and names.count("polyline") == 7
    assert not any({"src", "href"} & attributes.keys() for _, attributes in page.tags)
    assert [x for x in page.texts if x in (NASTY, "ad", "query")][-1] == "query"
    assert NASTY in page.texts and any("valid.csv (held out)" in x for x in page.texts)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_sees_the_same_page(run, tmp_path):
    ours = report(run[0] / "model")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom" + " --no-sandbox" * (
        not os.geteuid()
    )
    url = (run[0] / "model/report.html").as_uri()
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path}", url]
    seen = Page(subprocess.run(command, capture_output=True, text=True, timeout=120).stdout)
    assert [x for x in seen.texts if x.strip()] == [x for x in ours.texts if x.strip()]
    assert [tag for tag, _ in seen.tags if tag != "tbody"] == [tag for tag, _ in ours.tags]


def test_a_job_has_each_pass_as_it_scored_before_training_and_a_rewind_drops_the_rest(tmp_path):
    feed.deliver_days(tmp_path / "logs", feed.DAYS[:1])
    said = feed.train(config := feed.config(tmp_path))
    lines = feed.history(model := tmp_path / "model")
    assert [f"{x['auc']:.4f}" for x in lines[:-1]] == re.findall(r"auc (\S+),", said)
    feed.train(config, "--resume-from", "20240130/0")
    assert feed.history(model) == lines
    assert any("trained on" in x and "part-0.csv" in x for x in report(model).texts)
    shutil.rmtree(tmp_path / "logs")
    assert any(x.startswith("Not measured") for x in report(model).texts)


def test_a_folder_with_no_history_is_reported_from_a_log(tmp_path):
    model = shutil.copytree(FIXTURES / "model-v1", tmp_path / "model")
    page = report(model, FIXTURES / "log.csv")
    assert [tag for tag, _ in page.tags].count("polyline") == 2 and "AUC lost" in page.texts


def test_a_stored_history_is_read_but_for_a_line_that_was_cut(tmp_path):
    text = (FIXTURES / "metrics-v1.jsonl").read_text()
    (path := tmp_path / "metrics.jsonl").write_text(f"\ufeff{text}\r\n{text[:30]}")
    assert [(x.event, x.rows) for x in read_history(tmp_path)] == [
        ("pass", 4),
        ("epoch", 4),
        ("end", None),
    ]
    path.write_text(f"{text[:30]}\n{text}")
    with pytest.raises(DataError, match=r"metrics\.jsonl:1: .*Mend or delete"):
        read_history(tmp_path)
    path.write_text(text.replace('"version":1', '"version":2'))
    with pytest.raises(DataError, match="Upgrade sampan"):
        read_history(tmp_path)


def test_another_tools_file_of_that_name_is_left_alone(tmp_path, caplog):
    (theirs := tmp_path / "metrics.jsonl").write_text('{"step": 1}\n')
    feed.run("train", feed.write(tmp_path / "log.csv", feed.rows(0)), "--out", tmp_path)
    assert theirs.read_text() == '{"step": 1}\n' and "left alone" in caplog.text
