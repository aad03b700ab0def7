"""What `jit.save` writes for everyday models, run by real Paddle."""

import pytest

from tests.inference.everyday import NAMES, saved
from tests.interop.test_exports import LOADERS, run_in_paddle

pytestmark = pytest.mark.interop


@pytest.fixture(scope="module")
def check(paddle_3, tmp_path_factory):
    folder = tmp_path_factory.mktemp("everyday")
    return run_in_paddle(paddle_3, folder, {name: saved(name, folder / name) for name in NAMES})


@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize("name", NAMES)
def test_paddle_runs_what_we_save(check, name, loader):
    check(name, loader)
