import asyncio
import inspect
import logging
import subprocess
import sys
from types import MappingProxyType

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hordeclient
from horde import Horde
from hordeclient import AsyncClient, AsyncStream, Client, Stream
from tests.client.robots import SPEC, frames, learned
from tests.servers import serve_in_thread

NEW = {"name": "new", "reward": "heat", "discount": 0.5}


def session(horde):
    """The same calls, for a Horde or a Client."""
    stream = frames(40)
    yield horde.add([NEW, SPEC["questions"][0]])
    yield dict(horde.step(**stream[0]))
    yield horde.feed(stream[1:]).array.tolist()
    yield horde.predictions(["warm", "ir*"], actions=True)
    yield horde.predictions([])
    yield horde.suppose(stream[3]["obs"], "ir[0]@left", actions=True)
    yield horde.questions(limit=2, offset=1, sort="-prediction")
    yield horde.question("ir[0]@left")
    yield horde.update("new", frozen=True)
    yield horde.weights("ir[0]@left").tolist()
    yield horde.history("warm")["prediction"]
    yield horde.remove("new")
    yield horde.questions()["total"]
    yield horde.status()["step"]
    yield horde.spec()


def test_a_client_answers_as_a_horde_in_process_does(client):
    with Horde(SPEC) as horde:
        for remote, local in zip(session(client), session(horde), strict=True):
            assert remote == local


def test_the_asyncio_client_learns_and_reads(server):
    async def robot():
        async with AsyncClient(server.url) as client:
            async with client.stream(watch="*") as stream:
                for frame in frames(30)[:-1]:
                    await stream.send(**frame)
                last = await stream.step(**frames(30)[-1])
            async for update in client.watch():
                return last, update, await client.predictions()

    last, update, answers = asyncio.run(robot())
    assert_array_equal(last.array, learned(frames(30)))
    assert dict(last) == dict(update.predictions) == answers["predictions"]


@pytest.mark.parametrize(("blocking", "other"), [(Client, AsyncClient), (Stream, AsyncStream)])
def test_both_styles_have_the_same_methods(blocking, other):
    for name, method in inspect.getmembers(other, inspect.isfunction):
        if not name.startswith("_") and name != "open":
            expected = inspect.signature(method).parameters
            assert inspect.signature(getattr(blocking, name)).parameters == expected


def test_numpy_values_go_as_they_are(client):
    plain = {"heat": 0.25, "ir": [1, 100, 200], "mode": "drive"}
    arrays = {
        "heat": np.longdouble(0.25),
        "ir": np.array([200, 0, 100, 0, 1], ">u2")[::-2],
        np.str_("mode"): np.str_("drive"),
    }
    client.step(MappingProxyType(arrays), reset=np.True_)
    with client.stream(watch="*") as robot:
        robot.step(arrays, seq=np.int64(7))
        got = robot.step(arrays, action=np.argmax([1, 0]), prob=np.float32(0.5), terminal=np.False_)
    first = {"obs": plain, "reset": True}
    assert_array_equal(got.array, learned([first, first, {"obs": plain, "action": 0, "prob": 0.5}]))
    assert got.array.all()


def test_refusals_become_exceptions_with_the_servers_words(client):
    with pytest.raises(hordeclient.InvalidInput, match="heat"):
        client.step({"haet": 1})
    with pytest.raises(hordeclient.UnknownQuestion, match="warm"):
        client.question("wram")
    with pytest.raises(hordeclient.Conflict, match="warm"):
        client.add(NEW | {"name": "warm"})
    client.step({"heat": 0}, seq=5)
    with pytest.raises(hordeclient.OutOfSequence) as refused:
        client.step({"heat": 1}, seq=5)
    assert (refused.value.next_seq, refused.value.status) == (6, 409)


@pytest.mark.parametrize("name", ["", ".", "..", "warm/weights", "warm?x", "warm#", "%77arm"])
def test_a_name_never_addresses_something_else(client, name):
    with pytest.raises(hordeclient.UnknownQuestion):
        client.remove(name)
    assert client.questions()["total"] == 2


def test_listing_goes_past_the_page_size(client, monkeypatch):
    monkeypatch.setattr("hordeclient.client.PAGE", 3)
    created = client.add(NEW | {"name": "n{i}", "for_each": {"i": list(range(9))}})["created"]

    def names(**options):
        return [question["name"] for question in client.questions("n*", **options)["questions"]]

    assert names() == created
    assert names(limit=6) == created[:6]
    assert names(limit=5, offset=2) == created[2:7]
    assert names(limit=0) == []


def test_checkpoint_backfill_and_probes(tmp_path):
    with serve_in_thread(SPEC, data=tmp_path) as server, Client(server.url) as client:
        client.wait_until_ready()
        client.feed(frames(20))
        assert client.checkpoint()["step"] == 20
        client.add(SPEC["questions"][0] | {"name": "late"}, backfill=True)
        for update in client.watch(["warm", "late"]):
            if client.question("late")["status"] == "learning" and update.predictions["late"]:
                break
        assert update.predictions["late"] == pytest.approx(update.predictions["warm"], rel=1e-4)
        assert client.healthy()
        assert "horde_" in client.metrics()


def test_tokens_come_from_the_environment_and_stay_out_of_logs(monkeypatch, caplog):
    with serve_in_thread(SPEC, "write-secret", "read-secret") as server:
        with pytest.raises(hordeclient.AccessDenied):
            Client(server.url).status()
        monkeypatch.setenv("HORDE_READ_TOKEN", "read-secret")
        assert Client(server.url).status()["step"] == 0
        with pytest.raises(hordeclient.AccessDenied):
            Client(server.url).stream()
        monkeypatch.setenv("HORDE_TOKEN", "write-secret\n")
        caplog.set_level(logging.DEBUG)
        with Client(server.url) as client, client.stream() as robot:
            assert robot.step({"heat": 1}).step == client.status()["step"] == 1
    assert caplog.records
    assert "secret" not in caplog.text


def test_a_proxy_in_the_environment_is_not_used(server, nowhere, monkeypatch):
    for scheme in ("http", "https", "ws", "all"):
        monkeypatch.setenv(f"{scheme}_proxy", nowhere)
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.delenv("NO_PROXY", raising=False)
    with Client(server.url) as client, client.stream() as robot:
        assert robot.step({"heat": 1}).step == client.status()["step"] == 1


def test_an_absent_server_is_named_at_once(nowhere):
    client = Client(nowhere)
    for call in (client.status, client.stream, lambda: client.wait_until_ready(0.1)):
        with pytest.raises(hordeclient.Unavailable, match=nowhere):
            call()
    assert not client.healthy()


@pytest.mark.parametrize("url", ["localhost:1", "ws://localhost:1", "http://u:secret@localhost:1"])
def test_a_wrong_url_is_explained(url):
    with pytest.raises(hordeclient.InvalidInput, match="like http://") as refused:
        Client(url)
    assert "secret" not in str(refused.value)


def test_the_client_imports_nothing_of_the_server():
    code = "import sys, hordeclient.gym; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "hordeclient" in loaded
    assert not loaded & {"horde", "horde_api", "numba", "fastapi"}
