import math
import re

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sampan.ranking import compiled
from sampan.ranking.logs.keys import count_keys, id_keys


def documented_key(column, text):
    """The rule of docs/formats.md, in plain Python."""
    text = re.sub(r"\A(-?[0-9]+)\.0+\Z", r"\1", text.strip(" \t"))
    text = text.lower() if text.lower() in ("true", "false") else text
    key = 0xCBF29CE484222325
    for byte in f"{column.strip().casefold()}\0{text}".encode():
        key = (key ^ byte) * 0x100000001B3 % 2**64
    for factor in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
        key = (key ^ key >> 33) * factor % 2**64
    return key ^ key >> 33


def keys_of(column, *texts):
    return id_keys(column, pa.array(texts, pa.string())).tolist()


@given(st.text(max_size=5), st.lists(st.text("-.007 \teé", max_size=6) | st.text(), min_size=1))
def test_keys_follow_the_documented_rule(column, texts):
    sliced = pa.array(["skipped", *texts])[1:]
    assert id_keys(column, sliced).tolist() == [documented_key(column, text) for text in texts]


def test_the_key_in_the_manual():
    assert keys_of("userId", "7") == [0x00D1B368B7B6F454]


def test_spellings_of_one_id_share_a_key():
    assert len({*keys_of("user", "7", "7.0", " 7.00 "), *keys_of(" USER ", "7")}) == 1
    assert len(set(keys_of("flag", "true", "True", "TRUE"))) == 1


def test_different_ids_have_different_keys():
    texts = ["", "0", "7", "07", "70", "7.5", "7e0", "a", "A", "a.0", "1.2", "1.2.0", ".0", "-.0"]
    texts += [str(2**64 - 1), str(2**64 - 2)]
    assert len({*keys_of("user", *texts), *keys_of("item", *texts)}) == 2 * len(texts)


def test_counts_are_keyed_by_their_bucket():
    buckets = {0: "0", 0.5: "0", 2: "2", 3: "3", 4: "3", 5: "4", 100: "23", -1: "-1", -100: "-23"}
    buckets |= {math.nan: "", float(np.finfo(np.float32).max): "7873"}
    expected = [documented_key("I1", bucket) for bucket in buckets.values()]
    assert count_keys("I1", np.array(list(buckets))).tolist() == expected


@pytest.mark.parametrize("fault", [RuntimeError("no locator available"), EOFError()], ids=repr)
def test_loops_run_when_the_cache_is_read_only_or_damaged(monkeypatch, fault):
    def fail(*_):
        raise fault

    monkeypatch.setattr("numba.core.dispatcher.Dispatcher.enable_caching", fail)
    assert compiled.compiled(lambda x: x + 1)(1) == 2
