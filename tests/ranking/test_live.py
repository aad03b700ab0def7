"""The mapped table against a dictionary, the follower's refusals, and requests against logs."""

import json
import logging
import shutil
from pathlib import Path

import numpy as np
import pytest

from sampan.core.errors import DataError, ModelError
from sampan.ranking import manifests, versions
from sampan.ranking.folder import load_model
from sampan.ranking.live import files as live_files
from sampan.ranking.live.following import Follower
from sampan.ranking.live.table import MappedTable
from sampan.ranking.retention import Retention
from sampan.ranking.table import files
from sampan.ranking.table.blocks import Block
from sampan.ranking.table.exports import Export, ServedShape
from sampan.ranking.table.shards import owners
from sampan.tables.json_lines import decode
from tests.ranking import made_up
from tests.ranking.job import feed
from tests.ranking.table.helpers import LAYOUT, no_space, random_rows

FIXTURES = Path(__file__).parent / "fixtures"
SCHEMA = made_up.schema_of("a b x")
ROWS = [{"a": str(n), "b": str(19 - n), "x": "0.5"} for n in range(20)]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(files, "BATCH_BYTES", 200)


def export_of(folder, rows, deleted=(), shards=1):
    def written(entries, width, shard):
        keys = np.array(sorted(entries), np.uint64)
        keys = keys[owners(keys, shards) == shard]
        values = np.float32([entries[key] for key in keys.tolist()]).reshape(len(keys), width)
        return files.write_rows(folder, "delta", [Block(keys, values)], width)

    gone = dict.fromkeys(deleted, ())
    each = [
        files.Shard(rows=written(rows, LAYOUT.pulled, x), deleted=written(gone, 0, x))
        for x in range(shards)
    ]
    shape = ServedShape.model_validate(LAYOUT, from_attributes=True)
    return Export(kind="delta", version="", follows=None, date="", shape=shape, shards=each)


@pytest.mark.parametrize("seed", range(4))
def test_a_base_under_deltas_reads_as_a_dictionary_does(tmp_path, seed):
    draw = np.random.default_rng(seed)
    keys = np.append(draw.integers(1 << 64, size=200, dtype=np.uint64), np.uint64([0, 2**64 - 1]))

    def some(most):
        chosen = draw.choice(keys, draw.integers(most)).tolist()
        return {key: draw.random(LAYOUT.pulled, np.float32) for key in chosen}

    want = some(300)
    table = MappedTable.of_base(tmp_path, export_of(tmp_path, want, shards=1 + seed), LAYOUT)
    for _ in range(25):
        rows, deleted, earlier = some(30), some(20), (table, dict(want))
        table = table.after(tmp_path, export_of(tmp_path, rows, deleted, draw.integers(1, 4)))
        table, want = table.compacted(), {x: y for x, y in want.items() if x not in deleted} | rows
        for own, entries in (earlier, (table, want)):
            asked = draw.permutation(keys)[: draw.choice([3, 202])]
            expected = [entries.get(key, np.zeros(LAYOUT.pulled)) for key in asked.tolist()]
            np.testing.assert_array_equal(own.read(asked)[:, : LAYOUT.pulled], expected)
    assert len(table.deltas) < 15


def test_opening_reads_few_blocks_and_no_damaged_one_is_ever_used(tmp_path, monkeypatch):
    rows = {key: np.full(LAYOUT.pulled, key) for key in range(7000)}
    [entry] = (base := export_of(tmp_path, rows)).shards
    data = bytearray((path := tmp_path / entry.rows.name).read_bytes())
    data[sum(x.bytes for x in entry.rows.blocks[:701]) - 9] ^= 1
    path.write_bytes(data)
    read, real = [], live_files.read_block
    monkeypatch.setattr(live_files, "read_block", lambda *x: read.append(x[2]) or real(*x))
    table = MappedTable.of_base(tmp_path, base, LAYOUT)
    assert sorted(read) == [0, 999, 1000]
    assert table.read(np.uint64([1234]))[0, 0] == 1234 and len(read) < 15
    for use in (lambda: table.read(np.uint64([700 * 7 + 3])), lambda: list(table.check())):
        with pytest.raises(ModelError, match=path.name):
            use()


class Trainer:
    def __init__(self, folder, schema=SCHEMA):
        self.folder, self.schema, self.model, self.made = folder, schema, made_up.fresh(schema), []
        self.manifest = folder / "serving/exports.json"

    def publish(self, base=False):
        draw, layout = np.random.default_rng(len(self.made)), self.model.table.layout
        for column in self.schema.keyed:
            rows = random_rows(draw, 12, layout, with_vectors=1)
            rows[:, [0, layout.delta_score, layout.unseen_days]] = 50, 9, 0
            self.model.table.write(made_up.keys_of(column, draw.permutation(20)[:12]), rows)
        weights = {n: x + np.float32(0.01) for n, x in self.model.weights().items()}
        self.model.restore(weights, self.model.table)
        state = self.folder, self.model, self.schema, Retention(), f"20240101/{len(self.made)}"
        self.made.append(versions.publish(*state, base=base))
        return self.made[-1]

    def path(self, version):
        return self.manifest.with_name(version.shards[0].rows.name)

    def list_only(self, *kept):
        served = manifests.read_manifest(self.manifest, "", versions.Served)
        manifests.write_manifests({self.manifest: served.model_copy(update={"exports": kept})})


def flip(path, place=0.5):
    data = bytearray(path.read_bytes())
    data[int(len(data) * place)] ^= 1
    path.write_bytes(data)


def served(follower):
    follower.look()
    return follower.current.version, follower.current.score(ROWS).tolist()


@pytest.fixture
def trainer(tmp_path):
    (own := Trainer(tmp_path)).publish()
    own.publish()
    return own


@pytest.mark.parametrize("harm", ["flip", "cut", "lose", "weights", "order", "manifest", "base"])
def test_a_bad_version_is_refused_once_and_the_last_good_one_stays(trainer, harm, caplog):
    before = served(follower := Follower(trainer.folder))
    path = trainer.path(bad := trainer.publish(base=harm == "base"))
    later = trainer.publish()
    match harm:
        case "flip" | "base":
            flip(path)
        case "cut":
            path.write_bytes(path.read_bytes()[:-1])
        case "lose":
            path.unlink()
        case "weights":
            flip(path := path.with_name(bad.network.name))
        case "order":
            trainer.list_only(*trainer.made[:2], later, bad)
        case "manifest":
            flip(path := trainer.manifest)
    with caplog.at_level(logging.INFO):
        assert served(follower) == served(follower) == before
    [message] = caplog.messages
    assert "still serving 20240101/1" in message
    assert ("out of order" if harm == "order" else path.name) in message
    if harm != "manifest":
        with pytest.raises(ModelError):
            follower.pin(later.version)
        assert served(follower) == before and not follower.pinned
        assert trainer.publish(base=True).version == served(follower)[0]


def test_a_gap_in_the_list_does_not_send_a_server_back(trainer):
    trainer.publish()
    before = served(follower := Follower(trainer.folder))
    trainer.publish()
    trainer.list_only(*trainer.made[:2], trainer.made[3])
    assert served(follower) == before and "out of order" in follower.refused[0]


def test_damage_that_is_found_after_the_start_sends_it_back(trainer):
    before = served(Follower(trainer.folder))
    flip(trainer.path(trainer.publish()))
    assert (follower := Follower(trainer.folder)).current.version == trainer.made[-1].version
    assert served(follower) == before and follower.is_sound


def test_a_file_that_is_written_over_is_not_read_until_it_is_whole(trainer):
    before = served(follower := Follower(trainer.folder))
    whole = (path := trainer.path(trainer.made[0])).read_bytes()
    path.write_bytes(b"")
    with pytest.raises(ModelError, match=path.name):
        served(follower)
    assert not follower.is_sound
    path.write_bytes(whole)
    follower.pin("latest")
    assert served(follower) == before and follower.is_sound


def test_a_merge_with_no_room_is_not_tried_again_at_every_look(trainer, monkeypatch, caplog):
    for _ in range(5):
        trainer.publish()
    before = served(Follower(trainer.folder))
    monkeypatch.setattr(live_files.tempfile, "TemporaryFile", lambda **_: no_space())
    follower = Follower(trainer.folder)
    assert [served(follower) for _ in range(3)] == [before] * 3
    assert caplog.text.count("deltas cannot be merged") == 1


def test_a_pin_outlasts_new_versions_and_its_files(trainer):
    before = served(follower := Follower(trainer.folder, "20240101/0"))
    latest = trainer.publish(base=True)
    versions.prune(trainer.folder, 1, None)
    assert served(follower) == before
    follower.pin("latest")
    assert served(follower)[0] == latest.version


def test_it_follows_a_rewind_and_a_model_of_other_columns(trainer):
    first = served(Follower(trainer.folder, "20240101/0"))
    follower = Follower(trainer.folder)
    versions.withdraw(trainer.folder, after=first[0])
    assert served(follower) == first
    versions.withdraw(trainer.folder)
    other = Trainer(trainer.folder, schema := made_up.schema_of("b")).publish()
    want = load_model(trainer.folder, version="latest")[0].predict(made_up.records_of(schema))
    rows = [{"b": str(x)} for x in made_up.values_of("b", 50)]
    assert served(follower)[0] == other.version
    np.testing.assert_array_equal(follower.current.score(rows), want)


def scores_of(folder, rows):
    edition = Follower(folder).current
    return edition.score(edition.scorer.reader.named(decode(json.dumps(rows))))[:, 0]


def test_a_folder_of_the_first_format_is_served():
    header, *lines = (x.split(",") for x in (FIXTURES / "log.csv").read_text().splitlines())
    got = scores_of(FIXTURES / "model-v1", [dict(zip(header, x, strict=True)) for x in lines])
    np.testing.assert_allclose(got, np.loadtxt(FIXTURES / "scores-v1.txt"), atol=1e-6)


SLOT_TEXT = {
    "libsvm": ("{y} {a}:{x} {b}:1", lambda a, b, x: {"features": {a: x, b: 1}}),
    "libffm": ("{y} u:{a}:{x} v:{b}:1", lambda a, b, x: {"u": f"{a}:{x}", "V": [b], "w": {}}),
    "slots": ("click:{y} u:{a} u:{b} p:{x}", lambda a, b, x: {"u": [a, b], "p": x, "click": 1}),
    "multislot": ("1 {y} 2 {a} {b} 1 {x}", lambda a, b, x: {"1": f"{a} {b}", "2": [x]}),
}


@pytest.mark.parametrize("format", SLOT_TEXT)
def test_rows_score_as_lines_of_slot_text_do(tmp_path, format):
    line, row = SLOT_TEXT[format]
    values = [(2**63 + n % 5, 7 + n % 3, n % 8 / 4 + 0.5) for n in range(100)]
    lines = (line.format(y=int(b == 7), a=a, b=b, x=x) for a, b, x in values)
    (log := tmp_path / "log.txt").write_text("\n".join(lines))
    feed.run("train", log, "--embed-threshold", 0, "--out", model := tmp_path / "model")
    rows = [row(*each) for each in values]
    np.testing.assert_array_equal(scores_of(model, rows), np.float32(feed.scores(model, log)))
    assert len(scores_of(model, [{}])) == 1
    slot = next(iter(rows[0]))
    for cell in ("7\n#x", [[1]], ":", True, "-3"):
        with pytest.raises(DataError, match=rf"rows\[1\]: slot '{slot}' has"):
            scores_of(model, [rows[0], {slot: cell}])


def test_a_job_that_has_published_nothing_is_not_served(tmp_path):
    folder = shutil.copytree(FIXTURES / "model-v2", tmp_path / "model")
    shutil.rmtree(folder / "serving")
    with pytest.raises(ModelError, match="no version published"):
        Follower(folder)
