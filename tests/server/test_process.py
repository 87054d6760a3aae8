"""`horde serve` as a process of its own."""

import re
import shutil
import signal
import subprocess
import sys
from contextlib import closing

import psutil
import pytest
from websockets.exceptions import ConnectionClosed

from horde import Horde
from hordeclient import Client
from tests.server.support import (
    SPEC,
    StalledSocket,
    exchange,
    frame,
    frames,
    many,
    open_socket,
    refused_handshake,
    robot,
    status,
)
from tests.servers import ServerProcess, assert_only_loopback, serve


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_and_stops_with_clients_attached(tmp_path, how):
    with serve(SPEC, tmp_path) as server:
        listening = psutil.Process(server.process.pid).net_connections()
        assert {each.laddr.ip for each in listening} == {"127.0.0.1"}
        server.http.post("/v1/questions", json=many(1000, "q" * 150))
        with (
            robot(server) as socket,
            open_socket(server, "/v1/watch?match=wall"),
            StalledSocket(server, "/v1/watch?hz=1000"),
        ):
            for i in range(50):
                exchange(socket, frame(i))
            before = server.http.get("/v1/predictions").json()
            checkpoints = set(server.data.rglob("*"))
            assert server.stop(how) == 0
            with pytest.raises(ConnectionClosed) as closed:
                socket.recv(30)
        assert closed.value.rcvd.code == 1012
        assert server.output().endswith("Saved and stopped.\n") and "ERROR" not in server.output()
        assert set(server.data.rglob("*")) - checkpoints
    with Horde(SPEC, data=server.data) as reopened:
        assert reopened.status()["step"] == 50
        assert reopened.predictions()["predictions"] == pytest.approx(before["predictions"], 1e-5)


def test_a_server_whose_folder_is_deleted_refuses_frames_and_is_not_ready(tmp_path):
    with serve(SPEC, tmp_path) as server:
        assert server.http.post("/v1/frames", json=frames(10)).status_code == 200
        shutil.rmtree(server.data)
        refused, ready = server.http.post("/v1/frames", json=frames(1)), server.http.get("/readyz")
        assert (refused.status_code, ready.status_code) == (507, 503)
        assert "horde.db is gone" in refused.json()["detail"]
        assert "horde_ready 0" in server.http.get("/metrics").text
        assert status(server)["step"] == 10


def test_what_was_acknowledged_survives_a_kill(tmp_path):
    with serve(SPEC, tmp_path, "--log-limit", "64MiB", "--memory", "1GB") as server:
        server.http.post("/v1/frames", json=frames(10))
        assert server.http.post("/v1/checkpoint").json()["step"] == 10
        assert "horde_checkpoint_age_seconds" in server.http.get("/metrics").text
        server.http.post("/v1/questions", json=many(2))
        with robot(server, "watch=*") as socket:
            last = [exchange(socket, frame(i, seq=i, run="a")) for i in range(10)][-1]
            server.kill()
        server.start()
        with robot(server, "watch=*") as socket:
            assert socket.hello == {"step": 20, "next_seq": 10, "run": "a"}
            again = exchange(socket, frame(9, seq=9, run="a"))
        assert again["resent"] and again["predictions"] == pytest.approx(last["predictions"], 1e-5)
        assert status(server)["log"]["limit"] == 64 * 2**20
        assert status(server)["memory"]["budget"] == 10**9

        for arguments, said in [((), str(server.data)), (("--port", server.port), "--port")]:
            second = ServerProcess(SPEC, tmp_path / "second", "--data", server.data, *arguments)
            second.launch()
            assert second.process.wait(120) == 1
            assert said in second.output() and "Traceback" not in second.output()


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_full_disk_refuses_frames_but_not_reads_until_there_is_room(tmp_path):
    with serve(SPEC, tmp_path) as server, robot(server) as socket:
        exchange(socket, frame(0, seq=0))
        server.limit_files(2000)
        refusal = exchange(socket, frame(1, seq=1))
        assert refusal["status"] == 507 and "disk" in refusal["detail"]
        assert server.http.post("/v1/questions", json=many(1)).status_code == 507
        assert server.http.post("/v1/checkpoint").status_code == 507
        assert server.http.get("/v1/predictions").json()["step"] == 1
        server.limit_files(None)
        assert exchange(socket, frame(1, seq=1)) == {"seq": 1, "step": 2}
        assert server.http.post("/v1/questions", json=many(1)).status_code == 201


def test_a_made_token_is_printed_once_and_no_token_is_logged(tmp_path):
    arguments = "--no-data", "--allow-host", "horde.test"
    with serve(SPEC, tmp_path, *arguments, env={"HORDE_READ_TOKEN": "quiet-reader"}) as server:
        [token] = re.findall(r"^HORDE_TOKEN=(\w+)$", server.output(), re.MULTILINE)
        assert server.http.get(f"/v1/status?token={token}").status_code == 401
        assert refused_handshake(server, "/v1/watch?token=quiet-reader")[0] == 401
        proxied = {"Authorization": f"Bearer {token}", "Origin": "https://horde.test"}
        reply = server.http.post(
            "/v1/frames", json=frame(0), headers=proxied | {"Host": "horde.test"}
        )
        assert reply.status_code == 200
        assert server.http.post("/v1/checkpoint", headers=proxied).status_code == 409
        assert server.stop() == 0
    assert server.output().count(token) == 1 and "quiet-reader" not in server.output()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["spec.json", "stderr", "stdout"]


def test_a_made_token_is_kept_privately_and_outlives_a_kill(tmp_path):
    def printed():
        return re.findall(r"^HORDE_TOKEN=(\w+)$", server.output(), re.MULTILINE)

    with serve(SPEC, tmp_path, "--allow-host", "horde.test") as server:
        [token] = printed()
        assert (server.data / "horde.token").stat().st_mode & 0o777 == 0o600
        assert server.data.stat().st_mode & 0o777 == 0o700
        with Client(server.url, token).stream() as stream:
            stream.step(**frame(0))
            server.kill()
            server.start()
            assert stream.step(**frame(1), deadline=30).step == 2
        assert printed() == [token]


def test_the_data_goes_to_the_working_folder_unless_told(tmp_path):
    with closing(ServerProcess(SPEC, tmp_path)) as server:
        server.data = None
        server.start()
        server.http.post("/v1/frames", json=frames(3))
    with Horde(SPEC, data=tmp_path / "horde-data") as reopened:
        assert reopened.status()["step"] == 3


@pytest.mark.slow
def test_shards_answer_on_loopback_only_and_end_with_the_server(tmp_path):
    spec = SPEC | {"remember": 0}  # Each shard would study its own questions.
    with serve(spec, tmp_path, "--ray", "local", "--shards", 2) as server, Horde(spec) as reference:
        family = psutil.Process(server.process.pid).children(recursive=True)
        assert_only_loopback(family)
        with robot(server, "watch=*") as socket:
            reply = exchange(socket, frames(50))
        assert reply["predictions"] == pytest.approx(dict(reference.feed(frames(50))), rel=1e-5)
        assert server.http.get("/metrics").status_code == 200
        assert server.stop() == 0
    assert psutil.wait_procs(family, 30)[1] == []


def test_a_bad_spec_is_one_message_and_leaves_no_folder(tmp_path):
    server = ServerProcess(SPEC | {"rate_hz": -1}, tmp_path)
    server.launch()
    assert server.process.wait(120) == 1
    assert re.fullmatch(r"Error: .*rate_hz.*\n", server.output())
    assert not server.data.exists()


def test_help_imports_nothing_heavy():
    script = (
        "import sys, horde_api.cli\n"
        "print(*{'numpy', 'numba', 'fastapi', 'duckdb', 'httpx', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"
