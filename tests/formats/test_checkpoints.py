"""`save` and `load`. Files that Paddle wrote are among the conformance cases."""

import argparse
import os
import pickle
import struct
from io import BytesIO

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import sampan as paddle
from sampan.core.errors import DataError, ModelError

SCALARS = st.none() | st.booleans() | st.integers() | st.text(max_size=5) | st.binary(max_size=5)
TREES = st.recursive(
    SCALARS, lambda x: st.lists(x) | st.tuples(x, x) | st.dictionaries(st.text(max_size=3), x)
)


def loaded(content, **options):
    return paddle.load(BytesIO(content), **options)


def saved(item, protocol=4):
    paddle.save(item, file := BytesIO(), protocol)
    return file.getvalue()


@given(TREES, st.sampled_from([2, 3, 4]))
def test_plain_data_comes_back(tree, protocol):
    assert loaded(saved([tree], protocol)) == [tree]


@given(
    arrays.arrays(
        arrays.floating_dtypes(sizes=[16, 32, 64]) | arrays.integer_dtypes() | st.just(bool),
        arrays.array_shapes(min_dims=0, min_side=0),
    ),
    st.sampled_from([2, 3, 4, 5]),
)
def test_arrays_of_any_order_are_read_as_numpy_wrote_them(values, protocol):
    got = loaded(pickle.dumps({"w": values.T}, protocol), return_numpy=True)["w"]
    np.testing.assert_array_equal(got, values.T.astype(values.dtype.newbyteorder("=")), strict=True)


def test_names_and_bfloat16_survive(tmp_path):
    layer = paddle.nn.Linear(2, 3).astype("bfloat16")
    paddle.save(layer.state_dict(), path := tmp_path / "new" / "model.pdparams")
    assert pickle.loads(path.read_bytes())["weight"].dtype == np.uint16
    weight = paddle.load(path)["weight"]
    assert (weight.name, weight.dtype) == (layer.weight.name, paddle.bfloat16)
    assert weight.tolist() == layer.weight.tolist()


def test_a_tensor_cut_in_pieces_is_joined():
    stored = {"w@@.0": np.arange(4.0), "w@@.1": np.arange(4.0, 6.0)}
    stored["UnpackBigParamInfor@@"] = {"w": {"OriginShape": (2, 3), "slices": list(stored)}}
    stored["StructuredToParameterName@@"] = {"w": "linear_0.w_0"}
    state = loaded(pickle.dumps(stored, 2))
    assert {key: x.tolist() for key, x in state.items()} == {"w": [[0, 1, 2], [3, 4, 5]]}


def test_the_binary_format(tmp_path):
    paddle.save(paddle.to_tensor([[1, 2]]), tmp_path / "t", use_binary_format=True)
    assert paddle.load(tmp_path / "t").tolist() == [[1, 2]]


class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def test_only_the_one_harmless_eval_is_understood():
    assert loaded(pickle.dumps(Call(eval, ("data", {"data": np.ones(1)})))).tolist() == [1]


@pytest.mark.parametrize("code", ["mkdir", "eval", "objects"])
def test_nothing_in_a_file_is_run(tmp_path, code):
    mark = str(tmp_path / "ran")
    item = {
        "mkdir": Call(os.mkdir, (mark,)),
        "eval": Call(eval, (f"__import__('os').mkdir({mark!r})", {})),
        "objects": np.array([None, 1], object),
    }[code]
    (path := tmp_path / "model.pdparams").write_bytes(pickle.dumps({"w": item}))
    with pytest.raises(ModelError, match=r"model\.pdparams: the file"):
        paddle.load(path)
    assert not (tmp_path / "ran").exists()


SOUND = pickle.dumps({"w": np.ones((2, 3), np.float32), "more": [np.int64(1), ("a", 2.0)]}, 2)
RECONSTRUCT, ARGUMENTS, STATE = np.ones(1).__reduce__()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "cut short"),
        (SOUND[:-9], "cut short"),
        (SOUND + b"xy", "2 extra bytes"),
        (b"\x80\x04\x8e" + struct.pack("<Q", 1 << 50) + b".", "cut short"),
        (b"\x80\x04Nr" + struct.pack("<I", 1 << 31) + b".", "impossible number"),
        (b"\x80\x04})" + b"\x85" * 200_000 + b"Ns.", "nests more than"),
        (b"\x80\x04]q\x00h\x00a.", "nests more than"),
        (pickle.dumps(Call(RECONSTRUCT, ARGUMENTS, (1, (1 << 40,), *STATE[2:]))), "in 8 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(content, cause):
    with pytest.raises(ModelError, match=cause):
        loaded(content)


def test_fuzzed_files_load_or_are_refused():
    generator, refused = np.random.default_rng(0), 0
    for _ in range(2000):
        content = np.frombuffer(SOUND, np.uint8).copy()
        content[generator.integers(len(content), size=2)] = generator.integers(256, size=2)
        try:
            loaded(content.tobytes())
        except ModelError:
            refused += 1
    assert 0 < refused < 2000


@pytest.mark.parametrize("item", [paddle.nn.Linear(1, 1), {"options": argparse.Namespace()}])
def test_what_could_not_be_loaded_is_not_saved_and_the_old_file_stays(tmp_path, item):
    paddle.save([1], path := tmp_path / "state")
    with pytest.raises(DataError, match="state_dict"):
        paddle.save(item, path)
    assert paddle.load(path) == [1] and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("protocol", [2, 4])
def test_shapes_and_sizes_are_saved_as_lists_and_numbers(tmp_path, protocol):
    x = paddle.zeros([2, 3])
    paddle.save({"shape": x.shape, "sizes": [x.size]}, tmp_path / "facts", protocol)
    assert paddle.load(tmp_path / "facts") == {"shape": [2, 3], "sizes": [6]}
