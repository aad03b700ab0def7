import pytest


def on(*names):
    """Run a test on each of these devices, which are fixtures. It gets the name as `device`."""
    return pytest.mark.parametrize("device", names, indirect=True)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)
