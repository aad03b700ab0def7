"""`train`, `predict` and `evaluate` on slot text, lists and several labels."""

import csv
import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

from sampan.core.errors import DataError, SampanError
from sampan.ranking.folder import load_model
from sampan.ranking.job.values import size
from sampan.ranking.logs.passes import Log
from tests.ranking.test_commands import contents, run, scores
from tests.ranking.test_keys import documented_key

LINES = {
    "libsvm": "{click} {item}:1 {noise}:0.5",
    "slots": "click:{click} 1:1{item} 2:{noise} 2:{noise}7",
    "multislot": "1 1 1 {click} 1 1{item} 2 {noise} {noise}7",
    "jsonl": '{{"click": {click}, "items": [{item}, {noise}]}}',
}


def write(path, line, header="", rows=600):
    """A click follows from item 0, a purchase from the noise being odd."""
    items, noises = np.random.default_rng(0).integers([0, 10], [2, 20], (rows, 2)).T
    lines = [
        line.format(click=1 - item, buy=noise % 2, item=item, noise=noise)
        for item, noise in zip(items, noises, strict=True)
    ]
    path.write_text(header + "\n".join(lines))
    return np.stack([1 - items, noises % 2], axis=1)


@pytest.mark.parametrize("format", LINES)
def test_a_model_learns_from_each_format_and_scores_it_with_no_options(tmp_path, format):
    labels = write(log := tmp_path / "log", LINES[format])
    run("train", log, "--format", format, "--valid", log, "--model", "lr", "--out", tmp_path / "m")
    assert roc_auc_score(labels[:, 0], scores(tmp_path / "m", log, tmp_path)) == 1
    assert json.loads(run("evaluate", tmp_path / "m", log, "--json").stdout)["auc"] == 1


def test_index_0_of_libsvm_is_a_feature(tmp_path):
    (log := tmp_path / "log").write_text("1 0:1\n-1\n" * 100)
    run("train", log, "--model", "lr", "--out", tmp_path / "m")
    with_it, without = scores(tmp_path / "m", log, tmp_path).reshape(100, 2).T
    assert with_it.min() > without.max()


def holds_only(folder, keys):
    table = load_model(folder)[0].table
    return len(table) == len(keys) and table.has(np.array(keys, np.uint64)).all()


@pytest.mark.parametrize(
    ("format", "line", "slot"),
    [
        ("libsvm", "{click} {key}:1", "features"),
        ("libsvm", "{click} 3:{key}:1", "3"),
        ("slots", "click:{click} 3:{key}", "3"),
        ("multislot", "1 {click} 1 {key}", "1"),
    ],
)
def test_feasigns_reach_the_table_whole_and_a_bad_one_is_named(tmp_path, format, line, slot):
    keys = [2**64 - 1, 2**64 - 2, 2**63, 2**53 + 1]
    lines = [line.format(click=i % 2, key=key) + "\n" for i, key in enumerate(keys * 5)]
    (log := tmp_path / "log").write_text("".join(lines))
    train = "train", log, "--format", format, "--model", "lr", "--out"
    run(*train, tmp_path / "m")
    assert holds_only(tmp_path / "m", keys)
    log.write_text("".join(lines) + line.format(click=1, key=2**64))
    with pytest.raises(DataError, match=f"log:21: slot '{slot}' has '.*{2**64}"):
        run(*train, tmp_path / "other")


def test_lists_in_parquet_and_in_csv_train_one_model_with_a_shared_key_space(tmp_path):
    rows = [(i % 2, i % 2, [9, 5, i % 3], [i / 100, 0.5]) for i in range(100)]
    names = "click", "item", "seen", "vector"
    pq.write_table(pa.table(list(zip(*rows, strict=True)), names), tmp_path / "log.parquet")
    lines = ["{},{},{}|{}|{},{} {}\n".format(click, item, *x, *y) for click, item, x, y in rows]
    (tmp_path / "log.csv").write_text(",".join(names) + "\n" + "".join(lines))
    options = "--max-length", "seen=2", "--key-space", "seen=item", "--model", "lr", "--out"
    run("train", tmp_path / "log.parquet", *options, tmp_path / "a")
    split = "--split", "seen=|", "--split", "vector= "
    said = run("train", tmp_path / "log.csv", *split, *options, tmp_path / "b").stderr
    assert "vector (2)" in said
    assert holds_only(tmp_path / "a", [documented_key("item", x) for x in "0125"])
    expected = scores(tmp_path / "a", tmp_path / "log.parquet", tmp_path)
    for log in ("log.csv", "log.parquet"):
        np.testing.assert_array_equal(scores(tmp_path / "b", tmp_path / log, tmp_path), expected)


def test_several_labels_each_get_a_probability_and_metrics(tmp_path):
    labels = write(log := tmp_path / "log.csv", "{buy},{item}|{noise},{click}", "buy,seen,click\n")
    options = "--label", "click,buy", "--split", "seen=|", "--max-length", "seen=2"
    with pytest.raises(DataError, match="give --model mmoe"):
        run("train", log, *options, "--out", tmp_path / "m")
    said = run("train", log, *options, "--model", "mmoe", "--valid", log, "--out", tmp_path / "m")
    assert "valid buy auc" in said.stderr
    aucs = roc_auc_score(labels, scores(tmp_path / "m", log, tmp_path), average=None)
    printed = json.loads(run("evaluate", tmp_path / "m", log, "--json").stdout)
    each = printed.pop("labels")
    assert (list(each), printed) == (["click", "buy"], each["click"])
    assert [x["auc"] for x in each.values()] == pytest.approx(aucs, abs=1e-3)
    assert aucs.min() > 0.9
    assert run("evaluate", tmp_path / "m", log).stdout.split()[:4] == ["label", *each, "auc"]


def test_passes_are_stored_but_preloading_and_the_tables_memory_change_no_bit(
    tmp_path, monkeypatch
):
    write(log := tmp_path / "log", LINES["slots"])
    train = "train", log, "--model", "lr", "--pass-rows", 128
    run(*train, "--out", tmp_path / "a")
    monkeypatch.setattr(Log, "__iter__", Log.read)
    run(*train, "--table-memory", "64MB", "--out", tmp_path / "b")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert json.loads(contents(tmp_path / "a")["manifest.json"])["settings"]["pass_rows"] == 128
    capped = run("evaluate", tmp_path / "a", log, "--table-memory", "64MB").stdout
    assert capped == run("evaluate", tmp_path / "a", log).stdout


def test_sizes():
    assert list(map(size, ["512MB", "2GiB", "1.5 gb"])) == [512_000_000, 2 << 30, 1_500_000_000]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--table-memory", "lots"], "--table-memory is 'lots'"),
        (["--table-memory", "2,5GB"], "--table-memory is '2,5GB'"),
        (["--pass-rows", 0], "--pass-rows is 0"),
        (["--split", "a"], "--split is 'a'"),
        (["--split", "a=|", "--split", "b,a=;"], "gives 'a' two values"),
        (["--max-length", "a=few"], "--max-length is .*few.* valid integer"),
    ],
)
def test_impossible_options_are_refused(tmp_path, options, message):
    with pytest.raises(DataError, match=message):
        run("train", tmp_path / "log", *options, "--out", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "format", "rows"),
    [
        ("criteo_slot_feasign", "slots", 80),
        ("criteo_feat_idx_value", "slots", 100),
        ("slot_dnn_feasign_slot", "slots", 10),
        ("criteo_multislot", "multislot", 80),
        ("slot_dnn_multislot", "multislot", 10),
    ],
)
def test_paddles_samples_train(real_data, tmp_path, name, format, rows):
    log = real_data / f"paddle-slots/{name}.txt"
    run("train", log, "--format", format, "--epochs", 20, "--out", tmp_path / "m")
    metrics = json.loads(run("evaluate", tmp_path / "m", log, "--json").stdout)
    assert metrics["rows"] == len(scores(tmp_path / "m", log, tmp_path)) == rows
    assert metrics["auc"] > 0.9


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    write(folder / "log.csv", "{click},{item},0.{noise}", "click,item,bid\n")
    run("train", folder / "log.csv", "--model", "lr", "--out", folder / "m")
    return folder / "m"


def test_a_log_in_parts_at_a_url_in_another_encoding_trains_the_same_model(trained, tmp_path):
    header, *lines = (trained.parent / "log.csv").read_text().splitlines()
    for name, part in [("b", lines[250:]), ("a", [*lines[:250], "maybe,1,0.1", "1"])]:
        text = "\r\n".join(["点击日志", header.upper(), *part]).replace(",", ";").replace(".", ",")
        (tmp_path / f"{name}.csv.zst").write_bytes(pa.compress(text.encode("gbk"), "zstd"))
    logs = f"file://{tmp_path}/*.zst", "--encoding", "gbk", "--skip-bad-lines", 2
    run("train", *logs, "--model", "lr", "--out", tmp_path / "m")
    clean = run("evaluate", trained, trained.parent / "log.csv").stdout
    assert run("evaluate", tmp_path / "m", *logs).stdout == clean
    run("predict", tmp_path / "m", *logs, "--out", tmp_path / "out.txt")
    got = np.loadtxt(tmp_path / "out.txt")
    assert np.flatnonzero(np.isnan(got)).tolist() == [251]  # Scoring needs no label.
    expected = scores(trained, trained.parent / "log.csv", tmp_path)
    np.testing.assert_array_equal(np.delete(got, [250, 251]), expected)


def test_kept_cells_stay_as_they_were_but_never_become_formulas(trained, tmp_path):
    notes = ["007", ' a,"b"\n', "-1.50", "", "=1+1", "@x", "-2+3", "18446744073709551615"]
    bids = ["0.10"] * 7 + ["many"]
    with (log := tmp_path / "log.csv").open("w", newline="") as file:
        rows = zip(notes, ["1.0"] * 8, bids, strict=True)
        csv.writer(file).writerows([("probability", "Item", "bid"), *rows])
    predict = "predict", trained, log, "--keep", "item,probability", "--skip-bad-lines", 1, "--out"
    run(*predict[:3], *predict[5:], tmp_path / "plain.txt")
    expected = np.loadtxt(tmp_path / "plain.txt", np.float32).tolist()[:7]

    assert "3 cells begin as formulas" in run(*predict, tmp_path / "out.csv").stderr
    with (tmp_path / "out.csv").open(newline="") as file:
        items, cells, got = zip(*csv.reader(file), strict=True)
    assert items == ("item", *["1.0"] * 8)
    assert cells == ("probability", *notes[:4], "'=1+1", "'@x", "'-2+3", notes[7])
    assert (got[0], np.float32(got[1:8]).tolist(), got[8]) == (
        "predicted_probability",
        expected,
        "",
    )

    run(*predict, tmp_path / "out.parquet")
    columns = pq.read_table(tmp_path / "out.parquet").to_pydict().values()
    assert list(columns) == [["1.0"] * 8, notes, [*expected, None]]


def test_parquet_keeps_its_types_and_a_file_of_no_rows_its_header(trained, tmp_path):
    table = pa.table({"item": [1.0, None], "bid": [0.1, 0.2], "seen": [[1, 2], None]})
    pq.write_table(table, log := tmp_path / "log.parquet")
    run("predict", trained, log, "--keep", "item,seen", "--out", out := tmp_path / "out.parquet")
    assert pq.read_table(out).drop_columns("probability") == table.select(["item", "seen"])
    (log := tmp_path / "log.csv").write_text("item,bid\n")
    run("predict", trained, log, "--keep", "bid", "--out", out := tmp_path / "out.csv")
    assert out.read_text() == '"bid","probability"\n'


@pytest.mark.parametrize(
    ("keep", "out", "message"),
    [
        ("itme", "a.csv", "no column 'itme'. The nearest is 'item'"),
        ("item,ITEM", "a.csv", "Name each column to keep, once"),
        ("item", "a.json", "--keep writes a table"),
    ],
)
def test_impossible_kept_columns_are_refused(trained, tmp_path, keep, out, message):
    with pytest.raises(DataError, match=message):
        run("predict", trained, trained.parent / "log.csv", "--keep", keep, "--out", tmp_path / out)
    assert not list(tmp_path.iterdir())


def test_the_input_is_not_written_over_when_it_is_given_as_a_url(trained):
    log = trained.parent / "log.csv"
    with pytest.raises(DataError, match="this is the input"):
        run("predict", trained, f"file://{log}", "--out", log)


def test_the_model_is_not_written_over(trained, tmp_path):
    model, log = shutil.copytree(trained, tmp_path / "m"), trained.parent / "log.csv"
    for out in (model / "manifest.json", *model.glob("network-*")):
        with pytest.raises(DataError, match="this is the input"):
            run("predict", model, log, "--out", out)
    for _ in range(2):
        run("predict", model, log, "--out", model / "scores.txt")


@pytest.mark.parametrize("out", ["a.npy", "a.txt.GZ", "a.xlsx"])
def test_text_is_not_written_under_another_formats_name(trained, tmp_path, out):
    with pytest.raises(DataError, match="the results are text or Parquet"):
        run("predict", trained, trained.parent / "log.csv", "--out", tmp_path / out)


def test_a_folder_that_has_lost_its_manifest_is_still_known_as_a_click_model(trained, tmp_path):
    shutil.copytree(trained, tmp_path / "m", ignore=shutil.ignore_patterns("manifest.json"))
    with pytest.raises(SampanError, match=r"manifest\.json.*sampan train"):
        scores(tmp_path / "m", trained.parent / "log.csv", tmp_path)
