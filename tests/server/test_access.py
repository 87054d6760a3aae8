"""Host, Origin and tokens. Every connection goes to this test's own server on loopback."""

from base64 import urlsafe_b64encode

import httpx
import pytest

from horde.errors import InvalidInput
from horde_api.server import Access, Server
from tests.server.support import (
    SPEC,
    exchange,
    frame,
    open_socket,
    plain_socket,
    receive,
    refused_handshake,
    robot,
    status,
)
from tests.servers import serve_in_thread

WRITE, READ = "write-token", "read?token>>"
OPEN = ["/", "/healthz", "/readyz", "/v1/access"]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def locked():
    with (
        serve_in_thread(SPEC, WRITE, READ) as server,
        httpx.Client(base_url=server.url, trust_env=False) as server.stranger,
    ):
        yield server


@pytest.fixture
def no_tokens(monkeypatch):
    monkeypatch.delenv("HORDE_TOKEN", raising=False)
    monkeypatch.delenv("HORDE_READ_TOKEN", raising=False)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "evil.test"},
        {"Host": "localhost.evil.test"},
        {"Host": "127.0.0.1.evil.test"},
        {"Host": "evil.test@localhost"},
        {"Host": "localhost:port"},
        {"Host": ""},
        {"Origin": "http://evil.test:{port}"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Host": "evil.test", "Origin": "http://evil.test"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
    ],
    ids=str,
)
def test_a_foreign_page_is_refused(taught, headers):
    headers = {name: value.format(port=taught.port) for name, value in headers.items()}
    for reply in (
        taught.http.get("/v1/predictions", headers=headers),
        taught.http.post("/v1/frames", json=frame(0), headers=headers),
    ):
        assert reply.status_code == 403 and next(iter(headers)) in reply.json()["detail"]
    assert status(taught)["step"] == 40


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "localhost:9000", "Origin": "http://localhost:9000"},  # Through an ssh tunnel.
        {"Host": "[::1]:{port}"},
        {"Origin": "http://localhost:{port}"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},  # A link was followed.
    ],
    ids=str,
)
def test_its_own_pages_are_let_in(taught, headers):
    headers = {name: value.format(port=taught.port) for name, value in headers.items()}
    reply = taught.http.get("/v1/status", headers=headers)
    assert reply.status_code == 200 and reply.headers["x-frame-options"] == "DENY"


@pytest.mark.parametrize("path", ["/v1/stream", "/v1/watch"])
def test_sockets_refuse_a_foreign_page_too(taught, path):
    assert refused_handshake(taught, path, origin="http://evil.test")[0] == 403
    with open_socket(taught, path, origin=taught.url) as own:
        assert receive(own)["step"] == 40
    with plain_socket(taught) as connection:
        connection.sendall(
            f"GET {path} HTTP/1.1\r\nHost: evil.test\r\nUpgrade: websocket\r\n"
            "Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
            "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n".encode()
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 403")


def test_every_call_needs_the_token_that_fits_it(locked):
    paths = locked.http.get("/openapi.json").json()["paths"]
    calls = [(method.upper(), path) for path in paths.keys() - OPEN for method in paths[path]]
    assert len(calls) >= 14
    for method, path in [*calls, ("GET", "/openapi.json")]:

        def code(headers, method=method, path=path):
            url = path.format(name="wall", id=1)
            return locked.stranger.request(
                method, url, headers=headers, json={"obs": {}}
            ).status_code

        assert code({}) == code(bearer("wrong")) == code({"Authorization": WRITE}) == 401
        reads = method == "GET" or path == "/v1/predictions"
        allowed = 404 if "{id}" in path else 200  # This server has no alarm.
        assert code(bearer(READ)) == (allowed if reads else 403), (method, path)


def test_health_and_the_dashboard_need_no_token(locked):
    assert [locked.stranger.get(path).status_code for path in OPEN] == [200] * len(OPEN)
    for token, level in [("wrong", "none"), (READ, "read"), (WRITE, "write")]:
        reply = locked.stranger.get("/v1/access", headers=bearer(token))
        assert reply.json() == {"token_required": True, "access": level}


def test_sockets_need_tokens_and_take_none_from_the_url(locked):
    assert refused_handshake(locked, f"/v1/watch?token={WRITE}")[0] == 401
    assert refused_handshake(locked, "/v1/stream")[0] == 401
    assert refused_handshake(locked, "/v1/stream", additional_headers=bearer(READ))[0] == 403
    with robot(locked, additional_headers=bearer(WRITE)) as socket:
        assert exchange(socket, frame(0))["step"] == 1


def test_a_browser_sends_its_token_as_a_subprotocol(locked):
    offer = "bearer." + urlsafe_b64encode(READ.encode()).decode().rstrip("=")
    with open_socket(locked, "/v1/watch", subprotocols=["horde", offer]) as reader:
        assert reader.subprotocol == "horde" and "predictions" in receive(reader)
    assert refused_handshake(locked, "/v1/watch", subprotocols=["horde", "bearer.x"])[0] == 401


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2", "localhost", "::1"])
def test_loopback_needs_no_token(no_tokens, host):
    assert Access.from_environment(host) == Access()


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.7", "robot.test"])
def test_any_other_address_gets_a_token_made_for_it(no_tokens, monkeypatch, host):
    monkeypatch.setenv("HORDE_TOKEN", "")
    first, second = Access.from_environment(host), Access.from_environment(host)
    assert first.token_was_made and len(first.token) >= 32 and first.token != second.token
    assert first.token not in repr(first)


def test_a_server_off_loopback_refuses_to_start_without_a_token():
    with pytest.raises(InvalidInput, match="needs a token"):
        Server(lambda: None, host="0.0.0.0", access=Access())


def test_the_rules_off_loopback_take_any_host_but_only_its_own_origin(no_tokens):
    with serve_in_thread(SPEC, access=Access.from_environment("0.0.0.0")) as server:
        own = {"Host": "robot.test:8000", "Origin": "http://robot.test:8000"}
        assert server.http.get("/v1/status", headers=own).status_code == 200
        assert server.http.get("/v1/status", headers=own | bearer("x")).status_code == 401
        foreign = own | {"Origin": "http://evil.test:8000"}
        assert server.http.get("/v1/status", headers=foreign).status_code == 403


def test_a_read_token_alone_does_not_leave_writing_open(no_tokens, monkeypatch):
    monkeypatch.setenv("HORDE_READ_TOKEN", READ)
    assert Access.from_environment("127.0.0.1").token_was_made
    monkeypatch.setenv("HORDE_TOKEN", READ)
    with pytest.raises(InvalidInput, match="same as HORDE_TOKEN"):
        Access.from_environment("127.0.0.1")


def test_the_kept_token_gives_way_to_a_set_one_and_is_renewed_when_emptied(tmp_path, monkeypatch):
    def start():
        access = Access.from_environment("0.0.0.0", data=tmp_path)
        access.keep_token()
        return access.token

    file = tmp_path / "horde.token"
    monkeypatch.setenv("HORDE_TOKEN", "mine")
    assert start() == "mine" and not file.exists()
    monkeypatch.delenv("HORDE_TOKEN")
    made = start()
    assert Access.from_environment("127.0.0.1", data=tmp_path).token is None
    file.write_text("\n")
    file.chmod(0o644)
    assert made != start() == file.read_text().strip()
    assert file.stat().st_mode & 0o777 == 0o600
    file.write_bytes(b"\xef\xbb\xbfedited\r\n")
    assert start() == "edited"
    file.write_text("edited", "utf-16")
    with pytest.raises(InvalidInput, match=r"horde\.token .* printable ASCII"):
        start()
