import pytest


def slow(*values):
    """A further case of a long test, which only `make test-slow` runs."""
    return pytest.param(*values, marks=pytest.mark.slow)
