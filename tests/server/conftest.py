import logging

import pytest

from tests.server.support import SPEC, frames
from tests.servers import serve_in_thread


@pytest.fixture
def server():
    with serve_in_thread(SPEC) as running:
        yield running


@pytest.fixture(scope="module")
def taught():
    """One server for the tests of a module that change nothing, after 40 frames."""
    with serve_in_thread(SPEC) as running:
        running.http.post("/v1/frames", json=frames(40)).raise_for_status()
        yield running


@pytest.fixture(autouse=True)
def nothing_is_logged_as_an_error(caplog):
    """An exception in a socket's handler reaches no client, only the log."""
    yield
    errors = [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR]
    # The tests' own socket library logs one when the server closes on it in mid-send.
    assert [record.getMessage() for record in errors if record.name != "websockets.client"] == []
