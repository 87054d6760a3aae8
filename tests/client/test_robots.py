"""Several robots through the client and the command line."""

import json
import random
import signal
from contextlib import ExitStack

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import hordeclient
from horde import Horde
from horde_api.cli import app
from horde_api.cli.watch import study_line
from hordeclient import Client
from tests.client.robots import SPEC, cable_to, frames
from tests.servers import serve

# The papers' algorithms learn per robot, so the order in which robots are heard does not matter.
APART = SPEC | {"questions": [each | {"lambda": 0.5} for each in SPEC["questions"]]}


def mixed(count):
    streams = {name: frames(count, seed) for seed, name in enumerate(("a", "../b c", None))}
    return [stream[i] | {"robot": name} for i in range(count) for name, stream in streams.items()]


def test_each_robots_frames_are_learned_once_through_cuts_and_a_kill(tmp_path):
    streams, chance = {f"r{seed}": frames(120, seed) for seed in range(3)}, random.Random(0)
    with serve(APART, tmp_path) as server, cable_to(server) as cable, ExitStack() as opened:
        client = Client(cable.url)
        robots = {
            name: opened.enter_context(client.stream(robot=name, watch="*")) for name in streams
        }
        for i in range(120):
            for name, robot in robots.items():
                (robot.step if i % 40 < 5 else robot.send)(**streams[name][i])
            if i == 60:
                cable.unplugged = True
                server.stop(signal.SIGKILL)
                server.start()
                cable.unplugged = False
            elif chance.random() < 0.05:
                cable.cut()
        for name, robot in robots.items():
            with Horde(APART) as alone:
                assert_allclose(robot.flush().array, alone.feed(streams[name]).array, rtol=1e-5)
            assert (robot.latest.robot, robot.latest.step) == (name, 120)


@pytest.mark.parametrize("door", ["http", "socket"])
def test_feed_robots_answers_for_each_as_in_process(client, door):
    sent = mixed(8)
    with Horde(SPEC) as horde, ExitStack() as opened:
        sender = client if door == "http" else opened.enter_context(client.stream("*"))
        for part in (sent[:1], sent[1:14], sent[14:]):
            remote, local = sender.feed_robots(part), horde.feed_robots(part)
            assert list(remote) == list(local)
            for name, each in local.items():
                assert (remote[name].step, dict(remote[name])) == (each.step, dict(each))
    assert not client.status()["resets"]


def test_a_dropped_list_leaves_a_hole_for_each_of_its_robots(client):
    sent = mixed(3)
    with client.stream() as gateway:
        gateway.feed(sent[:3])
        with pytest.raises(hordeclient.InvalidInput):
            gateway.feed([*sent[3:5], "no frame"])
        gateway.feed(sent[6:8])
    assert client.status()["resets"] == {"seq": 2}


def test_the_client_reads_watches_and_removes_one_robot(server, client):
    client.feed(mixed(6)[:-2])
    own = server.call(lambda horde: horde.predictions(robot="../b c"))
    assert client.predictions(robot="../b c") == own != client.predictions()
    assert client.history("warm", robot="../b c")["step"][-1] == 5
    assert client.status(robot="a")["step"] == 6
    assert client.suppose({"heat": 1}, robot="../b c")["robot"] == "../b c"
    assert_array_equal(
        client.weights("warm", robot="a"), server.call(lambda h: h.weights("warm", robot="a"))
    )
    updates = client.watch(robot="../b c")
    assert dict(next(updates).predictions) == own["predictions"]
    client.remove_robot("../b c")
    assert [each["name"] for each in client.robots()] == ["a", None]
    with pytest.raises(hordeclient.UnknownRobot):
        next(updates)
    with pytest.raises(hordeclient.UnknownRobot):
        client.question("warm", robot="../b c")


def test_the_command_line_lists_watches_and_removes_robots(server, client):
    def horde(*arguments):
        environment = {"HORDE_URL": server.url}
        return CliRunner().invoke(app, arguments, env=environment, catch_exceptions=False).output

    assert horde("robots") == "No robot has sent a frame yet.\n"
    client.feed([frame | {"robot": "[red]"} for frame in frames(3)] + mixed(2)[:2])
    rows = [line.split()[:3] for line in horde("robots").splitlines()[1:3]]
    assert rows == [["[red]", "-", "3"], ["a", "-", "1"]]
    line = json.loads(horde("watch", "--robot", "[red]", "--count", "1"))
    assert (line["robot"], line["step"]) == ("[red]", 3)
    shown = json.loads(horde("questions", "show", "warm", "--robot", "a", "--json"))
    assert shown == client.question("warm", robot="a") != client.question("warm")
    assert horde("robots", "remove", "a") == "Removed a\n"
    assert [each["name"] for each in json.loads(horde("robots", "--json"))] == ["[red]", "../b c"]


def test_the_terminal_tells_how_far_a_study_is(client):
    client.feed(frames(40))
    client.study()
    landed = client.status()
    assert study_line(landed).startswith("Studied up to frame 40, ")
    landed["study"]["running"] = True
    assert study_line(landed | {"study_progress": 0.25}).startswith("Studying: 25%. 40")
