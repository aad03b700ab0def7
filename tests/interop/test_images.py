"""Hundreds of seeded calls of the image functions, with gradients, against Paddle's answers."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import sampan
from tests.images import calls

pytestmark = pytest.mark.interop
COUNT = 150


@pytest.fixture(scope="module")
def recorded(paddle_3, tmp_path_factory):
    path = tmp_path_factory.mktemp("images") / "answers.pickle"
    subprocess.run([paddle_3, calls.__file__, str(COUNT), path], check=True, stdout=sys.stderr)
    return pickle.loads(path.read_bytes())


@pytest.mark.parametrize("family", calls.FAMILIES)
def test_answers_are_paddles(family, recorded):
    for call, wanted in zip(calls.calls(family, COUNT), recorded[family.__name__], strict=True):
        for got, (shape, values) in zip(calls.answer(sampan, *call), wanted, strict=True):
            assert got.shape == shape, call
            np.testing.assert_allclose(got.ravel(), values, 1e-4, 1e-4, err_msg=str(call))
