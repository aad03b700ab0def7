import os

import pytest


def python_with_paddle(variable):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to a Python that has Paddle, or run `make test-interop`")
    return os.path.abspath(os.environ[variable])  # noqa: PTH100 Resolving would leave its venv.


@pytest.fixture(scope="session")
def paddle_3():
    """The path of a Python with Paddle 3.3.1."""
    return python_with_paddle("SAMPAN_PADDLE_3")


@pytest.fixture(scope="session")
def paddle_2():
    """The path of a Python with Paddle 2.6.2."""
    return python_with_paddle("SAMPAN_PADDLE_2")


@pytest.fixture(scope="session")
def paddlenlp():
    """The path of a Python with PaddleNLP 2.8.1."""
    return python_with_paddle("SAMPAN_PADDLENLP")
