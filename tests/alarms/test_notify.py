"""`--notify`, against a webhook, a mail server and an MQTT broker of our own on loopback."""

import email
import json
import logging
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest

from horde import InvalidInput
from horde_api.server import notify
from horde_api.server.notify import BURST, RETRIES, Notifier
from hordeclient import Client
from tests.alarms.test_keeping import SPEC, run
from tests.alarms.test_live import normal  # noqa: F401
from tests.servers import eventually, serve

# ruff: noqa: F811

ALARM = {"id": 7, "robot": None, "blame": "flow", "symptom": "too low", "peak": 3.0}
ALARM |= {"start": 10.0, "end": 12.5, "start_step": 100, "end_step": 125}
STARTED = "Alarm 7 started at step 100: flow (too low)"


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.received.append(message | {"path": self.path})
        self.server.may_answer.wait()
        self.send_response(500 if len(self.server.received) <= self.server.failures else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


class Mail(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                text = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.received.append(email.message_from_bytes(text))
            self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")


class Broker(StreamRequestHandler):
    def handle(self):
        while kind := self.rfile.read(1):
            [size] = self.rfile.read(1)
            size = size if size < 128 else size - 128 + 128 * self.rfile.read(1)[0]
            body = self.rfile.read(size)
            if kind == b"\x10":  # CONNECT gets a CONNACK.
                self.wfile.write(b"\x20\x02\x00\x00")
            elif kind == b"\x30":
                self.server.received.append(body[2:].decode())


@contextmanager
def listening(handler, failures=0):
    with ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads, server.received, server.failures = True, [], failures
        server.address, server.may_answer = (
            "{}:{}".format(*server.server_address),
            threading.Event(),
        )
        server.may_answer.set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.may_answer.set()
            server.shutdown()


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


def test_each_start_and_end_goes_to_every_url_and_into_the_log(caplog):
    with listening(Webhook) as hook, listening(Mail) as mail, listening(Broker) as broker:
        urls = [
            f"http://{hook.address}/plant?key=a%20b",
            f"mailto://{mail.address}?from=horde@example.com&to=night@example.com",
            f"mqtt://{broker.address}/plant/alarms",
        ]
        with closing(Notifier(urls)) as notifier:
            notifier.tell("start", ALARM)
            notifier.tell("end", ALARM | {"blame": "<b>flow\n"})
            eventually(lambda: all(len(each.received) == 2 for each in (hook, mail, broker)))
    ended = "Alarm 7 ended at step 125, after 2.5 s with a peak of 3.0: <b>flow? (too low)"
    assert caplog.messages == [each["message"] for each in hook.received] == [STARTED, ended]
    assert [each["type"] for each in hook.received] == ["failure", "success"]
    assert hook.received[0]["path"] == "/plant?key=a+b"
    assert mail.received[0]["Subject"] == "Alarm 7 started: flow (too low)"
    assert mail.received[1].get_content_type() == "text/plain"  # So the name is no markup.
    assert mail.received[1].get_payload(decode=True).decode().strip() == ended
    assert broker.received[0].startswith("plant/alarms") and STARTED in broker.received[0]


@pytest.mark.parametrize("failures", [2, 99])
def test_a_failure_is_retried_within_bounds_and_logged_without_secrets(
    monkeypatch, caplog, failures
):
    monkeypatch.setattr(notify, "RETRIES", [0.01] * len(RETRIES))
    caplog.set_level(logging.DEBUG)
    with listening(Webhook, failures) as hook:
        url = f"json://user:hunter2@{hook.address}/hunter2?-token=hunter2"
        with closing(Notifier([url])) as notifier:
            notifier.tell("start", ALARM)
            eventually(lambda: len(hook.received) == 3 if failures == 2 else caplog.records[1:])
    assert len(hook.received) == min(failures, len(RETRIES)) + 1
    assert ("number 1 did not take the message" in caplog.text) == (failures == 99)
    assert "hunter2" not in caplog.text


def test_a_flapping_alarm_does_not_flood_and_a_stalled_url_holds_nothing_up():
    with listening(Webhook) as stalled, listening(Webhook) as hook:
        stalled.may_answer.clear()
        urls = [f"json://{each.address}" for each in (stalled, hook)]
        with closing(Notifier(urls)) as notifier:
            for number in range(1, 101):
                for event in ("start", "end"):
                    notifier.tell(event, ALARM | {"id": number})
                    eventually(lambda told=number: len(hook.received) >= min(told, BURST))
            assert len(hook.received) == BURST and eventually(lambda: stalled.received)
            stalled.may_answer.set()
    for each in (stalled, hook):
        assert len(each.received) <= BURST + 1
        assert each.received[-1]["title"].startswith("Alarm 100 ended")


def test_a_flapping_robot_delays_no_others_alarm():
    with listening(Webhook) as hook, closing(Notifier([f"json://{hook.address}"])) as notifier:
        for number in range(1, 3 * BURST):
            notifier.tell("start", ALARM | {"id": number, "robot": "loud"})
            eventually(lambda told=number: len(hook.received) >= min(told, BURST))
        notifier.tell("start", ALARM | {"robot": "pump\n3"})
        eventually(lambda: hook.received[BURST:])
        [message] = hook.received[BURST:]
    assert message["message"] == "Alarm 7 of pump?3 started at step 100: flow (too low)"


def test_a_whole_fleets_alarms_are_a_few_messages_that_name_every_robot(monkeypatch):
    monkeypatch.setattr(notify, "FLEET_BURST", 2)
    with listening(Webhook) as hook:
        with closing(Notifier([f"json://{hook.address}"])) as notifier:
            for number in range(100):
                notifier.tell("start", ALARM | {"robot": f"<{number}>"})
                eventually(lambda told=number: len(hook.received) > min(told, 1))
            assert len(hook.received) == 2
        assert hook.received[2]["title"] == "Alarms of 98 robots: 98 started, 0 ended"
    told = " ".join(each["message"] for each in hook.received)
    assert all(f"<{number}>" in told for number in range(100))


@pytest.mark.parametrize("url", ["mmost://{}/token", "rocket://hook/token@{}"])
def test_a_chat_is_told_and_a_name_calls_nobody_and_links_nowhere(url):
    name = "@channel <!here> [see](http://127.0.0.1)"
    with listening(Webhook) as chat, closing(Notifier([url.format(chat.address)])) as notifier:
        notifier.tell("start", ALARM)
        eventually(lambda: chat.received)
        notifier.tell("start", ALARM | {"robot": name})
        eventually(lambda: chat.received[1:])
    first, second = (each["text"].replace("\\", "") for each in chat.received)
    assert "/hooks/" in chat.received[0]["path"] and STARTED in first
    assert name in second.replace("\u200b", "")
    assert not any(each in second for each in ("@channel", "<!here>", "]("))


def test_a_wrong_url_is_refused_without_being_repeated(caplog):
    with pytest.raises(InvalidInput, match="--notify number 1 is not a URL") as refusal:
        Notifier(["nothing://user:hunter2@127.0.0.1"])
    assert "hunter2" not in str(refusal.value) + caplog.text


@pytest.mark.slow
def test_a_server_logs_and_tells_once_across_a_kill(normal, tmp_path):
    later = run("drops")
    with listening(Webhook) as hook:
        options = "--normal", normal, "--notify", f"json://user:hunter2@{hook.address}"
        with serve(SPEC, tmp_path, *options) as server, Client(server.url) as client:
            client.feed(later[:200])
            eventually(lambda: hook.received)
            assert hook.received[0]["message"] in server.output()
            server.kill()
            server.start()
            client.feed(later[200:])
            eventually(lambda: any("Alarm 1 ended" in each["title"] for each in hook.received))
            assert "Alarm 1 ended" in server.output() and "hunter2" not in server.output()
    assert sum("Alarm 1 started" in each["title"] for each in hook.received) == 1
