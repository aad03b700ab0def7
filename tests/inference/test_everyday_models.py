"""What `jit.save` writes for everyday models, loaded again and run at other sizes."""

import pytest

from sampan import jit, nn
from sampan.core.errors import ShapeError
from sampan.formats.reading import read_model
from sampan.static import InputSpec
from tests.formats.exports import flattened
from tests.inference.everyday import NAMES, saved


@pytest.mark.parametrize("name", [x for x in NAMES if x not in ("cnn", "encoder", "encoder-again")])
def test_we_run_what_we_save(name, tmp_path):
    case, loaded = saved(name, tmp_path / "model"), jit.load(tmp_path / "model")
    case.check([[x.numpy() for x in flattened(loaded(*feed))] for feed in case.feeds])


def test_a_recurrent_network_is_one_operator(tmp_path):
    jit.save(nn.LSTM(4, 6, 3), tmp_path / "model", [InputSpec([None, 200, 4])])
    types = [x.type for x in read_model(tmp_path / "model").program.block.operators]
    assert types.count("rnn") == 1 and len(types) < 20
    with pytest.raises(ShapeError, match="steps of 4 numbers"):
        jit.save(nn.LSTM(4, 6), tmp_path / "model", [InputSpec([None, None, 5])])
