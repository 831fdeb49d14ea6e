import pytest

from tests.running.planted import one_child_process


@pytest.fixture(scope="module", autouse=True)
def _one_child_process():
    """The tests of the command still get a child of their own."""
    with one_child_process():
        yield
