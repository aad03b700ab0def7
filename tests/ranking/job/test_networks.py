"""Weights, thinned logs and users' own networks."""

import json
import re
import shutil

import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss, roc_auc_score

from sampan.core.errors import DataError, ShapeError
from sampan.ranking.fitting import Fitter
from sampan.ranking.model import Ranker
from sampan.ranking.records import Records
from sampan.ranking.settings import Architecture, RuleName, Settings
from tests.ranking.job import feed
from tests.ranking.job.feed import DAYS, contents, run, scores, train

HEADER = "click,user,ad,query,w"
TOWERS = """
import sampan as paddle
from sampan import nn, ranking


class Towers(nn.Layer):
    def __init__(self, slots, embed_dim, width=4, loss=False, name="probability"):
        super().__init__()
        self.slots, self.size, self.loss, self.name = slots, 3 + embed_dim, loss, name
        self.hidden = nn.Linear(len(slots) * (1 + embed_dim), width)
        self.output = nn.Linear(width, 1)

    def forward(self, inputs):
        label = inputs["label"]
        rows = ranking.pull_box_sparse([inputs[name] for name in self.slots], self.size)
        counts = paddle.concat([paddle.ones_like(label), label], 1)
        pooled = paddle.concat(ranking.fused_seqpool_cvm(rows, "sum", counts, use_cvm=False), 1)
        hidden = nn.functional.dropout(self.hidden(pooled), 0.1, training=self.training)
        p = nn.functional.sigmoid(self.output(hidden))
        loss = {"loss": nn.functional.binary_cross_entropy(p, label)} if self.loss else {}
        return {self.name: p[:, 0], **loss}
"""


def thinned(table, rate):
    return table[(table[:, 0] == 1) | (np.random.default_rng(0).random(len(table)) < rate)]


def evaluated(model, log, *flags):
    return json.loads(run("evaluate", model, log, "--json", *flags).stdout)


@pytest.fixture
def towers(tmp_path):
    (tmp_path / "towers.py").write_text(TOWERS)
    return f"{tmp_path}/towers.py:Towers"


def test_a_weighted_step_is_pytorchs():
    draw = np.random.default_rng(0)
    keys, label, weight = draw.integers(5, size=(40, 1)), draw.integers(2, size=40), draw.random(40)
    columns = {"label": label[:, None], "weight": 7 * weight[:, None], "dense": np.zeros((40, 0))}
    records = Records.from_arrays(keys, **columns)
    sgd = {"sparse_rule": RuleName.SGD, "sparse_learning_rate": 0.1, "learning_rate": 0}
    model = Ranker(Settings(Architecture.LR, batch_size=40, l2=0.5, **sgd), 1, 0)
    fitter, own = Fitter(model), torch.zeros(5, dtype=torch.float64, requires_grad=True)
    for _ in range(2):
        fitter.train_pass(records)
        logit = own[keys[:, 0]] + model.network.bias.item()
        losses = torch.nn.BCEWithLogitsLoss(reduction="none")(logit, torch.tensor(label).double())
        losses = (losses + 0.25 * own[keys[:, 0]] ** 2) * torch.tensor(weight / weight.mean())
        own.data -= 0.1 * torch.autograd.grad(losses.sum(), own)[0]
    np.testing.assert_allclose(model.table.rows[:, 2], own.data, atol=1e-6)


def test_weights_undo_thinning_and_weight_the_metrics(tmp_path):
    kept, whole = thinned(feed.rows(1, 20000), 0.2), feed.rows(2, 5000)
    weights = np.where(kept[:, 0], 1, 5)
    log = feed.write(tmp_path / "log.csv", np.column_stack([kept, weights]), HEADER)
    said = run(
        "train", log, "--weight", "w", "--valid", log, "--epochs", 2, "--out", tmp_path
    ).stderr
    assert evaluated(tmp_path, feed.write(tmp_path / "whole.csv", whole))["copc"] == pytest.approx(
        1, abs=0.07
    )
    p, y = scores(tmp_path, log), kept[:, 0]
    want = {
        "auc": roc_auc_score(y, p, sample_weight=weights),
        "logloss": log_loss(y, p, sample_weight=weights),
        "copc": y.sum() / (p * weights).sum(),
        "rows": len(y),
    }
    assert evaluated(tmp_path, log) == pytest.approx(want, abs=1e-4)
    assert f"valid logloss {want['logloss']:.4f}" in said


@pytest.mark.parametrize("is_own", [False, True])
def test_the_negative_rate_corrects_probabilities(tmp_path, towers, is_own):
    log = feed.write(tmp_path / "log.csv", thinned(feed.rows(1, 20000), 0.2))
    whole, flags = feed.write(tmp_path / "whole.csv", feed.rows(2, 5000)), ["--network", towers]
    for name, rate in (("plain", 1), ("corrected", 0.2)):
        run("train", log, "--negative-rate", rate, "--out", tmp_path / name, *flags * is_own)
    p = scores(tmp_path / "plain", whole)
    want = p / (p + (1 - p) / 0.2)
    np.testing.assert_allclose(scores(tmp_path / "corrected", whole), want, atol=1e-5)
    assert evaluated(tmp_path / "corrected", whole)["copc"] == pytest.approx(1, abs=0.08)


def test_a_job_judges_and_publishes_a_thinned_feed_as_the_whole_one(tmp_path):
    for n in range(4):
        feed.deliver(tmp_path / "logs", f"{DAYS[0]}/{n}", thinned(feed.rows(n, 8000), 0.2))
    said = train(feed.config(tmp_path, "negative_rate = 0.2"))
    assert float(re.findall(r"copc ([\d.]+)", said)[-1]) == pytest.approx(1, abs=0.08)
    whole = feed.rows(9, 5000)
    p = scores(tmp_path / "model", feed.write(tmp_path / "new.csv", whole), "--version", "latest")
    assert whole[:, 0].sum() / p.sum() == pytest.approx(1, abs=0.08)


def test_an_own_network_resumes_and_then_scores_without_its_code(tmp_path, towers):
    feed.deliver_days(tmp_path / "logs")
    text = 'logs = "logs"\nnetwork = "towers.py:Towers"\nlearning_rate = 0.01\nembed_dim = 4\n'
    text += "base_threshold = 0\nembed_threshold = 1\n[network_options]\nwidth = 6\nloss = true"
    (config := tmp_path / "job.toml").write_text(text)
    train(config, "--out", tmp_path / "whole")
    train(config, "--out", model := tmp_path / "model", "--last-day", DAYS[0])
    early = shutil.copytree(model, tmp_path / "early")
    said = train(config, "--out", model, "--resume")
    assert contents(model) == contents(tmp_path / "whole")
    (tmp_path / "towers.py").unlink()
    log = shutil.copy(tmp_path / "logs" / DAYS[1] / "0/part-0.csv", tmp_path / "next.csv")
    got = evaluated(early, log)
    assert got["auc"] > 0.7
    assert f"auc {got['auc']:.4f}, copc {got['copc']:.4f}, logloss {got['logloss']:.4f}" in said
    np.testing.assert_array_equal(scores(model, log, "--version", DAYS[0]), scores(early, log))


@pytest.mark.parametrize(
    ("name", "flags", "error", "message"),
    [
        ("Tower", [], DataError, "no nn.Layer named 'Tower'. The nearest is 'Towers'"),
        ("Towers", ["--network-options", "depth=2"], DataError, "cannot be made.*'depth'"),
        ("Towers", ["--network-options", "name=p"], ShapeError, "must give a `probability`"),
        ("Towers", ["--network-options", "loss=true", "--weight", "w"], DataError, "does not read"),
        ("Towers", ["--network", "absent.py:A"], DataError, "Give a file that exists"),
        ("Towers", ["--network", "absent_module:A"], DataError, "No module named"),
    ],
)
def test_a_network_that_does_not_fit_says_why(tmp_path, towers, name, flags, error, message):
    log = feed.write(tmp_path / "log.csv", np.column_stack([feed.rows(1), np.ones(400)]), HEADER)
    network = towers.replace(":Towers", f":{name}")
    with pytest.raises(error, match=message):
        run("train", log, "--out", tmp_path / "m", "--network", network, *flags)
