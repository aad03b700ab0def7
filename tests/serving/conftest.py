import pytest

from tests.ranking.job import feed
from tests.text.conftest import tiny  # noqa: F401


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    """A job's folder with two days of versions, whose shrinks delete keys."""
    root = tmp_path_factory.mktemp("job")
    feed.deliver_days(root / "logs")
    feed.train(feed.config(root, "delete_threshold = 3\nkeep_days = 3"))
    return root / "model"
