import socket

import pytest

from hordeclient import Client
from tests.client.robots import SPEC, cable_to
from tests.servers import serve_in_thread


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in ("HORDE_URL", "HORDE_TOKEN", "HORDE_READ_TOKEN"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def server():
    with serve_in_thread(SPEC) as running:
        yield running


@pytest.fixture
def client(server):
    with Client(server.url) as connected:
        yield connected


@pytest.fixture
def cable(server):
    with cable_to(server) as relay:
        yield relay


@pytest.fixture
def nowhere():
    """The URL of a port that this test holds, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
