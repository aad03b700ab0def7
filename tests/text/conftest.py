import shutil

import pytest

from tests.text.checkpoints import save_model


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A BERT's folder that no test changes."""
    return save_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def folder(tiny, tmp_path):
    """A copy to change."""
    return shutil.copytree(tiny, tmp_path / "model")
