import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from typer.testing import CliRunner

from horde.errors import InvalidInput
from horde_api.cli import app
from hordeclient import UnknownQuestion
from tests.client.robots import PAIR, frames

HORDE = [sys.executable, "-m", "horde_api"]


@pytest.fixture
def horde(server):
    def run(*arguments):
        result = CliRunner().invoke(
            app, list(map(str, arguments)), env={"HORDE_URL": server.url}, catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        return result.output

    return run


def test_lists_are_changed_and_removed_together(horde, client):
    client.add(PAIR)
    changed = horde("questions", "update", "a", "b", "--frozen", "--set", "trace_limit=null")
    assert changed == "Changed 2 questions: a, b\n"
    horde("questions", "update", "b", "--no-frozen", "--set", "step_size=0.5")
    states = [(q["status"], q["trace_limit"], q["step_size"]) for q in map(client.question, "ab")]
    assert states == [("frozen", None, 0.1), ("learning", None, 0.5)]
    with pytest.raises(ValueError, match="did you mean 'step_size'"):
        horde("questions", "update", "a", "--set", "stepsize=1")
    assert horde("questions", "remove", "a", "b") == "Removed a\nRemoved b\n"
    assert client.questions(["a", "b"])["total"] == 0


def test_add_show_list_and_remove(horde, client):
    name = "[red]hot"
    asked = ["questions", "add", "--name", name, "--reward", "heat", "--discount", "0.5"]
    assert horde(*asked, "--lambda", "0") == f"Added 1 question: {name}\n"
    assert horde(*asked, "--lambda", "0") == f"Already had 1 question: {name}\n"
    value = client.feed(frames(30))[name]

    assert json.loads(horde("questions", "show", name, "--json")) == client.question(name)
    shown = dict(line.split(maxsplit=1) for line in horde("questions", "show", name).splitlines())
    assert (shown["name"].strip(), shown["reward"].strip()) == (name, "heat")
    _, row, count = horde("questions", "list", "*hot").splitlines()
    assert row.split()[:3] == [name, "learning", f"{value:.4g}"]
    assert count == "1 of 1 question."
    listed = json.loads(horde("questions", "list", "--json", "--sort", "-prediction"))
    assert listed == client.questions(sort="-prediction")

    with pytest.raises(UnknownQuestion):
        horde("questions", "remove", name, "wram")
    horde("questions", "remove", name, "warm")
    assert list(client.predictions()["predictions"]) == ["ir[0]@left"]


@pytest.mark.parametrize(
    "text",
    [
        "name: x\nreward: heat\nhorizon: 2\n",
        "\ufeff- name: x\r\n  reward: heat\r\n  horizon: 2\r\n",
        '{"rate_hz": 10, "questions": [{"name": "x", "reward": "heat", "horizon": 2}]}',
    ],
)
def test_questions_come_from_a_file(horde, client, tmp_path, text):
    (tmp_path / "asked").write_bytes(text.encode())
    horde("questions", "add", tmp_path / "asked")
    assert client.question("x")["horizon"] == 2


def test_add_needs_one_source_of_questions(horde, tmp_path):
    empty = tmp_path / "empty.yaml"
    empty.touch()
    for arguments in ([], [empty, "--name", "x"]):
        with pytest.raises(InvalidInput, match="either"):
            horde("questions", "add", *arguments)
    with pytest.raises(InvalidInput, match="no questions"):
        horde("questions", "add", empty)


def test_an_absent_server_is_one_line(nowhere):
    ran = subprocess.run([*HORDE, "watch", "--url", nowhere], capture_output=True, text=True)
    assert ran.returncode == 1
    assert ran.stderr.startswith(f"Error: cannot reach {nowhere}")
    assert ran.stderr.count("\n") == 1


def test_watch_writes_json_lines_into_a_pipe_until_interrupted(server, client):
    command = [*HORDE, "watch", "ir*", "--actions", "--url", server.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watching:
        try:
            assert json.loads(watching.stdout.readline())["step"] == 0
            client.feed([*frames(9), {"obs": {"ir": [1, None, 3]}, "action": "left"}])
            line = json.loads(watching.stdout.readline())
        finally:
            watching.send_signal(signal.SIGINT)
        assert (watching.wait(30), watching.stderr.read()) == (0, b"")
    assert client.predictions("ir*", actions=True).items() <= line.items()
    assert line["obs"]["ir"] == [1, None, 3]


def test_watch_draws_a_table_on_a_terminal(server, client):
    value = client.feed(frames(30))["ir[0]@left"]
    screen, terminal = pty.openpty()
    command = [*HORDE, "watch", "--actions", "--count", "1", "--url", server.url]
    subprocess.run(command, stdout=terminal, check=True, timeout=60)
    os.close(terminal)
    drawn = b""
    with suppress(OSError), open(screen, "rb", buffering=0) as output:
        while chunk := output.read(4096):
            drawn += chunk
    for text in ("Step 30", "ir[0]@left", f"{value:.4g}", "right", "30 of at most"):
        assert text in drawn.decode()
