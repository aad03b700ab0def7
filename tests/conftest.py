import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("sampan", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("sampan")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real click logs and texts, which may not be redistributed."""
    root = os.environ.get("SAMPAN_TEST_DATA")
    if not root or not (Path(root) / "data").is_dir():
        pytest.skip("set SAMPAN_TEST_DATA to the folder that holds data/")
    return Path(root) / "data"


@pytest.fixture(scope="session")
def conformance(real_data):
    """The folder of calls, models and programs with the results that real Paddle gives."""
    return real_data.parent / "conformance"
