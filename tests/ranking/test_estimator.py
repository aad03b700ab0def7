"""`ClickModel` against the commands, and within scikit-learn's own tools."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone, is_classifier
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from sampan.core.errors import DataError
from sampan.ranking import ClickModel
from tests.ranking.job import feed

OPTIONS = {"hidden": [8], "embed_dim": 4, "epochs": 3, "embed_threshold": 0}
FLAGS = ["--hidden", 8, "--embed-dim", 4, "--epochs", 3, "--embed-threshold", 0]


def frame_of(seed, count=1500):
    frame = pd.DataFrame(feed.rows(seed, count), columns=["click", "user", "ad", "query"])
    frame["user"] = ("u" + frame["user"].astype(str)).astype("category")
    frame["ad"] = frame["ad"].where(frame.index % 9 != 0)  # With gaps, pandas holds ids as floats.
    frame["price"] = np.random.default_rng(seed).random(count).round(3)
    frame["Query, raw"] = frame.pop("query").astype(str)
    return frame.set_axis(pd.Index(range(5, 5 + count), name="row number"))


TRAIN, VALID = frame_of(0), frame_of(1, 500)
X, Y = TRAIN.drop(columns="click"), TRAIN["click"]


@pytest.fixture(scope="module")
def by_command(tmp_path_factory):
    folder = tmp_path_factory.mktemp("command")
    TRAIN.to_csv(train := folder / "train.csv", index=False)
    VALID.to_csv(valid := folder / "valid.csv", index=False)
    feed.run("train", train, "--valid", valid, *FLAGS, "--out", folder / "model")
    return folder, np.float32(feed.scores(folder / "model", valid))


@pytest.fixture(scope="module")
def fitted():
    return ClickModel(**OPTIONS).fit(X, Y, valid=(VALID.drop(columns="click"), VALID["click"]))


def as_arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


@pytest.mark.parametrize("convert", [lambda x: x, pl.from_pandas, as_arrow])
def test_any_table_gives_the_commands_model(by_command, convert):
    model = ClickModel(**OPTIONS).fit(convert(TRAIN), valid=convert(VALID))
    scores = model.predict_proba(convert(VALID[VALID.columns[:0:-1]]))
    np.testing.assert_array_equal(scores[:, 1], by_command[1])
    np.testing.assert_array_equal(scores.sum(1), 1)
    assert roc_auc_score(VALID["click"], scores[:, 1]) > 0.7
    assert model.feature_names_in_.tolist() == list(X)


def test_folders_go_both_ways(by_command, fitted, tmp_path):
    folder, want = by_command
    fitted.save(tmp_path / "model")
    np.testing.assert_array_equal(
        np.float32(feed.scores(tmp_path / "model", folder / "valid.csv")), want
    )
    with pytest.raises(DataError, match="a model is there already"):
        fitted.save(tmp_path / "model")
    loaded = ClickModel.load(folder / "model", threads=1)
    np.testing.assert_array_equal(loaded.predict_proba(VALID)[:, 1], want)
    assert (loaded.hidden, loaded.epochs) == ((8,), 3)
    losses = ([x.get("valid_logloss") for x in own.history_] for own in (loaded, fitted))
    assert (
        next(losses)
        == next(losses)
        == [x.get("valid_logloss") for x in feed.history(tmp_path / "model")]
    )


def test_it_is_pickled_and_cloned(fitted):
    again = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(again.predict_proba(VALID), fitted.predict_proba(VALID))
    fresh = clone(fitted)
    assert is_classifier(fresh) and fresh.get_params() == fitted.get_params()
    with pytest.raises(ValueError, match="not fitted"):
        fresh.predict(VALID)


def test_a_search_over_a_pipeline_with_named_classes():
    names = Y.map({0: "ignored", 1: "opened"})
    pipeline = make_pipeline(FunctionTransformer(np.asarray), ClickModel(**OPTIONS, model="lr"))
    grid = {"clickmodel__sparse_learning_rate": np.array([0, 0.25])}
    search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=2, error_score="raise").fit(
        X, names
    )
    assert search.best_params_ == {"clickmodel__sparse_learning_rate": 0.25}
    best = search.best_estimator_
    assert search.best_score_ > 0.7 and best.classes_.tolist() == ["ignored", "opened"]
    assert best.score(X, names) == accuracy_score(names, best.predict(X)) > (Y == 0).mean()


def test_weights_lists_and_several_labels_are_the_commands(tmp_path):
    frame = X.assign(tags=[[f"t{n % 3}"] * (n % 4) for n in range(len(X))])
    labels, weights = pd.DataFrame({"click": Y, "buy": Y & (X["price"] > 0.5)}), X["price"] + 0.5
    frame.assign(**labels, w=weights).to_parquet(log := tmp_path / "log.parquet", index=False)
    flags = "--model", "mmoe", "--label", "click,buy", "--weight", "w", "--ignore", "ad"
    feed.run("train", log, *FLAGS, *flags, "--out", tmp_path / "model")
    model = ClickModel(**OPTIONS, model="mmoe", ignore=["ad"]).fit(frame, labels, weights)
    want = np.float32(feed.scores(tmp_path / "model", log))
    np.testing.assert_array_equal(model.predict_proba(pl.read_parquet(log)), want)


def test_odd_tables_are_read_as_their_text_would_be(fitted):
    rows = VALID.astype({"user": object, "ad": object}).head(20)
    mixed = rows.assign(
        ad=[x if n % 2 or x != x else str(int(x)) for n, x in enumerate(rows["ad"])]
    )
    for table in (mixed, rows.rename(columns=str.upper), rows.to_dict("records")):
        np.testing.assert_array_equal(fitted.predict_proba(table), fitted.predict_proba(rows))
    assert fitted.predict_proba(VALID.head(0)).shape == (0, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda x: ClickModel(embed_dimm=3),
            "no parameter 'embed_dimm'. The nearest is 'embed_dim'",
        ),
        (lambda x: ClickModel(dropout=2).fit(X, Y), "dropout is 2.0, but it must be"),
        (lambda x: ClickModel(model="tree").fit(X, Y), "model is 'tree'"),
        (lambda x: ClickModel().fit(X, Y[1:]), "X has 1,500 rows, but 'click' has shape"),
        (lambda x: ClickModel().fit(X, X["ad"]), "y has 31 distinct values"),
        (lambda x: ClickModel().fit(X), "not clear which of .* is the label"),
        (lambda x: ClickModel().fit(OneHotEncoder().fit_transform(X), Y), "no one-hot encoding"),
        (lambda x: x.predict_proba(pl.Series([1])), "X is a Series, but it must be a table"),
        (lambda x: x.predict_proba({"user": "u1"}), r"X\['user'\] is the one value 'u1'"),
        (lambda x: ClickModel().fit("log.csv"), "X is a str, but it must be a table"),
        (lambda x: ClickModel().fit(X, Y, valid=(X, Y + 1)), "valid: its y has 2"),
        (lambda x: x.predict_proba(X.drop(columns="ad")), "X: there is no column 'ad'"),
        (
            lambda x: x.predict_proba(X.assign(price="free")),
            "X: row 1: column 'price' holds 'free'",
        ),
    ],
)
def test_what_is_wrong_is_named(fitted, call, message):
    with pytest.raises(DataError, match=message):
        call(fitted)


def test_a_saved_model_keeps_its_columns_and_classes_whatever_its_history_holds(tmp_path):
    names = Y.map({0: "no", 1: "yes"})
    model = ClickModel(model="lr", ignore=["leak"]).fit(frame := X.assign(leak=Y), names)
    model.save(tmp_path)
    (tmp_path / "metrics.jsonl").write_text('oops {"format":"sampan-metrics"}\n')
    loaded = ClickModel.load(tmp_path)
    assert repr(loaded) == repr(model) == "ClickModel(ignore=['leak'], model='lr')"
    assert loaded.score(frame, names) == clone(loaded).fit(frame, names).score(frame, names) < 0.9


@pytest.mark.parametrize(
    ("y", "is_feature"),
    [
        (Y.to_numpy(), True),
        (X["price"].rename("label") > 0.5, True),
        (X["ad"].isna().rename("click"), False),
    ],
)
def test_a_column_with_a_labels_name_stays_unless_it_is_the_label(y, is_feature):
    frame = X.assign(label=X["price"], sample_weight=X["price"], click=y)
    model = ClickModel(model="lr", epochs=1).fit(frame, y, sample_weight=X["price"])
    assert model.feature_names_in_.tolist() == list(frame)[: None if is_feature else -1]


def test_bins_and_long_integers_are_ids():
    bins = pd.cut(X["price"], 4)
    wide = pl.Series([2**100 + int(x) for x in bins.cat.codes], dtype=pl.Int128)
    for table in (pd.DataFrame({"id": bins}), pl.DataFrame({"id": wide})):
        model = ClickModel(model="lr").fit(table, y := X["price"] > 0.5, valid=[table, y])
        assert model.history_[-1]["keys"] == 4 and model.score(table, y) > 0.99
