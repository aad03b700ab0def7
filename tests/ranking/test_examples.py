"""The programs in examples/ that use the library, on shorter logs."""

from pathlib import Path

import numpy as np
import pytest

import sampan as paddle
from examples import click_history, life_cycle
from sampan import ranking
from sampan.ranking.datasets.boxes import PadBoxSlotDataset

PAGE_VIEWS, LAST_DAY = 1000, life_cycle.DAYS[-1]


@pytest.fixture(scope="module")
def two_days(tmp_path_factory):
    folder = tmp_path_factory.mktemp("days")
    return folder, life_cycle.main(folder, PAGE_VIEWS)


def restored(folder, day):
    box = life_cycle.new_table()
    box.initialize_gpu_and_load_model(model_path=folder / "checkpoints" / day)
    return dict(zip(box.table.keys.tolist(), box.table.rows, strict=True))


def lines_of(folder, name):
    return [
        x.split() for path in folder.glob(f"logs/{name}*") for x in path.read_text().split("\n")
    ]


def counts_by_ad(lines):
    ads, clicks = np.array([(x[9], x[3]) for x in lines], int).T
    return np.stack([np.bincount(ads, x, 201)[1:] for x in (None, clicks)], 1)


def test_both_phases_and_both_heads_learn(two_days):
    _, aucs = two_days
    assert aucs.keys() == {"join", "top ad", "cvr", "update"} and min(aucs.values()) > 0.6
    assert aucs["join"] > aucs["update"] + 0.02  # Only it sees the rest of the page.


def test_only_the_update_phase_counts_and_each_day_decays_the_counts(two_days):
    folder, _ = two_days
    first, second = (counts_by_ad(lines_of(folder, day)) for day in life_cycle.DAYS)
    rows = restored(folder, LAST_DAY)
    found = [rows[ad][:2] for ad in range(1, 201)]
    np.testing.assert_allclose(found, 0.98 * (0.98 * first + second), 1e-5)
    users = {int(x[7]) for x in lines_of(folder, "")}
    assert 0 < len(users & rows.keys()) < 0.8 * len(users)  # The rare ones have been deleted.


def test_a_server_follows_the_first_base_by_deltas(two_days):
    folder, _ = two_days
    names = f"base-{life_cycle.DAYS[0]}", f"delta-{LAST_DAY}-0", f"delta-{LAST_DAY}-1"
    server = ranking.ServingTable(*(folder / "serving" / name for name in names))
    first = counts_by_ad(lines_of(folder, life_cycle.DAYS[0]))
    since = counts_by_ad(lines_of(folder, f"{LAST_DAY}-[01]"))
    served = server.pull(np.arange(1, 201, dtype=np.uint64))
    np.testing.assert_allclose(served[:, :2], 0.98 * first + since, 1e-5)


def test_preloading_changes_no_bit_of_either_network_or_the_table(two_days, tmp_path, monkeypatch):
    folder, aucs = two_days
    monkeypatch.setattr(PadBoxSlotDataset, "preload_into_memory", lambda _: None)
    monkeypatch.setattr(PadBoxSlotDataset, "wait_preload_done", PadBoxSlotDataset.load_into_memory)
    assert life_cycle.main(tmp_path, PAGE_VIEWS) == aucs
    np.testing.assert_equal(restored(tmp_path, LAST_DAY), restored(folder, LAST_DAY))
    for name in ("join.pdparams", "update.pdparams"):
        paths = (x / "checkpoints" / LAST_DAY / name for x in (folder, tmp_path))
        np.testing.assert_equal(*([*paddle.load(x, return_numpy=True).values()] for x in paths))


def test_attention_finds_the_candidates_topic_in_the_history(tmp_path):
    # No item is clicked more than another, so a model without the history scores 0.5.
    assert click_history.main(tmp_path) > 0.85


def test_the_manuals_first_program(tmp_path, monkeypatch, capsys):
    page = Path(__file__).parents[2] / "docs" / "paddlebox.md"
    (tmp_path / "log.txt").write_text("1 0 1 4021 2 77 78\n1 1 1 4022 2 77 79\n" * 2000)
    monkeypatch.chdir(tmp_path)
    exec(page.read_text().split("```python")[1].split("```")[0], {})
    assert float(capsys.readouterr().out) > 0.9
    served = ranking.ServingTable("serving").pull(np.uint64([77, 4022]))
    assert served[:, :2].tolist() == [[4000, 2000], [2000, 2000]]
