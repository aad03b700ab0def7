"""`/score` against `sampan predict`, while versions come, go and are pinned."""

import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.ranking.job import feed
from tests.serving.helpers import eventually, metric, ok, refused, serving

TABLE = feed.rows(99, 60, queries=1500)
ROWS = [dict(zip(("click", "User", "ad", "query"), x, strict=True)) for x in TABLE.tolist()]


def predicted(model, folder, version):
    log = feed.write(folder / "requests.csv", TABLE)
    return np.float32(feed.scores(model, log, "--version", version)).tolist()


def scored(server, rows=ROWS):
    answer = ok(server, "/score", {"rows": rows})
    return answer["version"], np.float32(answer["scores"]).tolist()


@pytest.fixture(scope="module")
def server(job):
    with serving(job) as running:
        yield running


def test_each_version_can_be_pinned_and_scores_as_predict_does(server, job, tmp_path):
    listed = [{"version": x["version"], "name": x["name"]} for x in feed.exports(job)]
    assert ok(server, "/version") == {
        **listed[-1],
        "pinned": False,
        "refused": [],
        "versions": listed,
    }
    answers = set()
    for each in listed[::-1] + listed[1::2]:
        assert ok(server, "/version", {"version": each["name"]}, method="PUT")["pinned"]
        want = predicted(job, tmp_path, each["name"])
        assert scored(server) == (each["version"], want)
        answers.add(tuple(want))
    assert len(answers) == len(listed) == 6
    assert "422 " in refused(server, "/version", {"version": "20240130/9"}, method="PUT")
    assert not ok(server, "/version", {"version": "latest"}, method="PUT")["pinned"]
    assert ok(server, "/health") == {"status": "ok", **listed[-1]}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"rows": [ROWS[0], ROWS[1] | {"ad": [1]}]}, "422 rows[1]: 'ad' holds a list"),
        ({"rows": [{"user": 1, "add": 2, "query": 3}]}, "422 rows: none has the column 'ad'. The "),
        ({"rows": [ROWS[0], 7]}, "422 rows[1] is no object"),
        ({"rows": {}}, "422 rows is {}, but it must be a list"),
        ({"rows": [{}] * 2049}, "413 The request has 2,049 rows"),
        (b'{"\\ud800": 1}', "422 The route has no field"),
        (b"\xff", "422 The body is not JSON in UTF-8"),
    ],
)
def test_what_is_wrong_is_named(server, body, message):
    assert refused(server, "/score", body).startswith(message)


def test_bad_rows_harm_no_other_caller(server):
    bodies = [{"rows": ROWS[n:] + [{"ad": {}}] * (n % 3 == 0)} for n in range(len(ROWS) + 1)]
    alone = [server.ask("/score", body) for body in bodies]
    assert {status for status, _ in alone} == {200, 422}
    with ThreadPoolExecutor(16) as callers:
        assert list(callers.map(lambda body: server.ask("/score", body), bodies)) == alone
    assert ok(server, "/score", {"rows": []})["scores"] == []


def test_it_follows_a_running_job_and_each_answer_is_of_one_version(tmp_path):
    feed.deliver(tmp_path / "logs", "20240130/0")
    config, model = feed.config(tmp_path, 'keep_days = 9\nfolders = "0..2"'), tmp_path / "model"
    feed.train(config)
    has_ended, answers = threading.Event(), {}

    def call():
        while not has_ended.is_set():
            version, scores = scored(server)
            assert answers.setdefault(version, scores) == scores

    with serving(model) as server, ThreadPoolExecutor(2) as callers:
        calls = [callers.submit(call) for _ in range(2)]
        try:
            for name in ("20240130/1", "20240130/2", "20240131/0"):
                feed.deliver(tmp_path / "logs", name)
                feed.train(config, "--resume")
                eventually(lambda: feed.exports(model)[-1]["version"] in answers)
        finally:
            has_ended.set()
        assert [each.result() for each in calls] == [None, None]
    assert answers == {
        x["version"]: predicted(model, tmp_path, x["version"]) for x in feed.exports(model)
    }


def test_a_damaged_delta_is_logged_and_taken_up_once_it_is_mended(job, tmp_path):
    serving_folder = shutil.copytree(job / "serving", tmp_path / "alone")
    *_, good, bad, last = feed.exports(job)
    file = serving_folder / bad["shards"][0]["rows"]["name"]
    (serving_folder / last["network"]["name"]).rename(tmp_path / "aside")
    whole = file.read_bytes()
    file.write_bytes(whole[:600] + bytes([whole[600] ^ 1]) + whole[601:])
    with serving(serving_folder) as server:
        assert scored(server) == (
            good["version"],
            predicted(serving_folder, tmp_path, good["version"]),
        )
        assert f"still serving {good['name']}: {file}" in "".join(server.said)
        assert metric(server, "sampan_versions_refused_total") == 2
        file.write_bytes(whole)
        (tmp_path / "aside").rename(serving_folder / last["network"]["name"])
        eventually(lambda: scored(server)[0] == last["version"])
        assert ok(server, "/version")["refused"] == []


def test_it_serves_pinned_with_no_home_and_writes_only_to_its_cache(job, tmp_path):
    before = feed.contents(job)
    (home := tmp_path / "home").mkdir()
    kept = {name: x for name, x in os.environ.items() if not name.endswith(("_CACHE_DIR", "_HOME"))}
    environment = kept | {"HOME": str(home), "SAMPAN_CACHE_DIR": str(cache := tmp_path / "cache")}
    with serving(job, "--version", "20240130", env=environment) as server:
        compiled = set(cache.rglob("*"))
        assert ok(server, "/score", {"rows": ROWS[:1]})["name"] == "20240130/2"
        assert scored(server)[1] == predicted(job, tmp_path, "20240130")
    assert {x.name for x in cache.iterdir()} == {"code-1", "numba"}
    assert (set(cache.rglob("*")), list(home.iterdir())) == (compiled, [])
    assert feed.contents(job) == before


def test_a_model_of_files_has_one_version_and_reads_cells_as_they_are_written(tmp_path):
    draw = np.random.default_rng(0)
    big = 2**63 + 1
    rows = [
        {
            "click": int(n % 3 == 0),
            "buy": n % 2,
            "id": big + n % 3,
            "price": draw.random(),
            "views": n,
        }
        | {"tags": [f"t{x}" for x in draw.integers(5, size=n % 4)], "city": ["Oslo", None][n % 2]}
        for n in range(200)
    ]
    (log := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    options = ["--model", "mmoe", "--label", "click,buy", "--ids", "id", "--embed-threshold", "0"]
    feed.run("train", log, *options, "--out", model := tmp_path / "model")
    with serving(model) as server:
        version, scores = scored(server, rows)
        assert scores == np.float32(feed.scores(model, log, "--version", version)).tolist()
        respelt = [row | {"id": str(row["id"]), "price": str(row["price"])} for row in rows]
        assert scored(server, respelt)[1] == scores
        bad = {"rows": [rows[0] | {"price": "cheap"}]}
        assert "rows[0]: column 'price' holds 'cheap'" in refused(server, "/score", bad)


CENTRED = """
import sampan as paddle

class Centred(paddle.nn.Layer):
    def __init__(self, slots):
        super().__init__()
        self.linear = paddle.nn.Linear(len(slots), 1)

    def forward(self, inputs):
        x = paddle.ranking.pull_sums(inputs, inputs["label"]).embed_w.flatten(1)
        return {"probability": self.linear(x - x.mean(0, keepdim=True)).sigmoid()}
"""


def test_a_network_that_reads_across_rows_never_sees_another_callers(tmp_path):
    (tmp_path / "own.py").write_text(CENTRED)
    log = feed.write(tmp_path / "log.csv", feed.rows(0))
    feed.run("train", log, "--network", f"{tmp_path}/own.py:Centred", "--out", tmp_path / "m")
    requests = [ROWS[n : n + 2] for n in range(50)] * 4
    with serving(tmp_path / "m") as server, ThreadPoolExecutor(16) as callers:
        alone = [scored(server, rows) for rows in requests]
        assert list(callers.map(lambda rows: scored(server, rows), requests)) == alone
    assert alone[0][1][1] != alone[1][1][0]
