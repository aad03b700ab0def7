"""The modules that Paddle's programs import, and what a name that we lack says."""

import subprocess
import sys

import pytest

import sampan as paddle
from sampan.core.errors import UnsupportedError

IMPORTS = """
import paddle, paddle.version, paddle.distributed as dist
from paddle import base, tensor
from paddle.base import core, framework
from paddle.base.framework import in_dygraph_mode
from paddle.device.cuda import device_count
from paddle.io.dataloader.collate import default_collate_fn
from paddle.nn.functional.loss import mse_loss
from paddle.nn.layer import Conv2D, Layer
from paddle.nn.layer.norm import LayerNorm
from paddle.optimizer.adamw import AdamW
from paddle.tensor.math import add
from paddle.tensor.linalg import matmul

assert LayerNorm is paddle.nn.LayerNorm and add is paddle.add is paddle.tensor.math.add
assert paddle.nn.layer.conv.Conv2D is Conv2D and matmul is tensor.matmul
assert (dist.get_rank(), dist.get_world_size(), device_count()) == (0, 1, 0)
assert in_dygraph_mode() and not core.is_compiled_with_cuda()
print(paddle.version.full_version)
"""


def test_everyday_imports(tmp_path):
    (script := tmp_path / "script.py").write_text(IMPORTS)
    assert subprocess.check_output([sys.executable, "-m", "sampan", script], text=True) == "3.3.1\n"


@pytest.mark.parametrize(
    "line",
    [
        "paddle.fft",
        "paddle.ones([1]).cholesky()",
        "paddle.tensor.math.gcd",
        "paddle.nn.layer.RNNTLoss",
        "import sampan.vision.transforms",
        "import sampan.nn.functional.flash_attention",
        "from sampan.distributed import fleet",
        "from sampan.linalg import svd",
    ],
)
def test_what_we_lack_says_so(line):
    with pytest.raises((AttributeError, ImportError), match="names that sampan lacks"):
        exec(line)


def test_a_launcher_is_refused(monkeypatch):
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "2")
    with pytest.raises(UnsupportedError, match="one process"):
        paddle.distributed.init_parallel_env()
