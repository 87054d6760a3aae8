"""A fleet at 10 Hz, each robot on its own socket to a `horde serve` with the log on.

python -m benchmarks.fleet [--robots 100] [--questions 1000] [--seconds 30] [--policies] [--watched]

Every reply holds all predictions. A frame's latency counts from when it was due, so that falling
behind shows. The robots share the server's cores, so one thread plays them all, from frames that
were encoded beforehand. `--watched` adds a dashboard's requests each second, and a scrape.
"""

import argparse
import selectors
import socket
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice
from tempfile import TemporaryDirectory
from threading import Event

import msgpack
import numpy as np
import psutil
from websockets.client import ClientProtocol
from websockets.frames import Opcode
from websockets.uri import parse_uri

from benchmarks import auto_cost
from horde_api.server.connections import allow_many_sockets
from tests.servers import serve

HZ = auto_cost.SPEC["rate_hz"]
WARM_UP_FRAMES = 10
WATCHED = ("/v1/status", "/v1/robots", "/v1/questions?sort=-score&limit=25", "/metrics")


class Robot:
    """It sends without waiting for replies, and keeps their latencies."""

    def __init__(self, server, name, frames):
        self.latencies, self.unanswered = [], deque()
        self._messages = deque(
            msgpack.packb(frame | {"seq": seq, "run": "1"}) for seq, frame in enumerate(frames)
        )
        address = f"{server.ws_url}/v1/stream?robot={name}&run=1&watch=*&packed=true"
        self._protocol = ClientProtocol(parse_uri(address), max_size=None)
        self.socket = socket.create_connection(("127.0.0.1", server.port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._protocol.send_request(self._protocol.connect())
        self._flush()
        self.is_greeted = False

    def send(self, due):
        self.unanswered.append(due)
        self._protocol.send_binary(self._messages.popleft())
        self._flush()

    def read(self):
        data = self.socket.recv(1 << 16)
        assert data, f"the server has hung up: {self._protocol.handshake_exc}"
        self._protocol.receive_data(data)
        for event in self._protocol.events_received():
            opcode = getattr(event, "opcode", None)
            self.is_greeted |= opcode is Opcode.TEXT
            if opcode is Opcode.BINARY:
                self.latencies.append(time.perf_counter() - self.unanswered.popleft())
                assert b"detail" not in event.data[:20], event.data
        self._flush()  # Any answer to a ping.

    def _flush(self):
        if data := b"".join(self._protocol.data_to_send()):
            self.socket.sendall(data)


def listen(selector, seconds):
    for key, _ in selector.select(seconds):
        key.data.read()


def play(selector, robots, frames):
    """Have the robots send in turn, evenly spread over each period, and return the latencies."""
    began = time.perf_counter()
    for turn in range(frames * len(robots)):
        due = began + turn / len(robots) / HZ
        listen(selector, 0)
        while (early := due - time.perf_counter()) > 0:
            listen(selector, early)
        robots[turn % len(robots)].send(due)
    for robot in robots:
        while robot.unanswered:
            listen(selector, 1)
    return np.array([robot.latencies[-frames:] for robot in robots])


def keep_watching(server, done):
    while not done.wait(1):
        for path in WATCHED:
            server.http.get(path).raise_for_status()


def memory_of(server):
    """Return the bytes that are resident, and those that count against the budget."""
    resident = psutil.Process(server.process.pid).memory_info().rss
    return np.array([resident, server.http.get("/v1/status").json()["memory"]["used"]])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--robots", type=int, default=100)
    parser.add_argument("--questions", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--policies", action="store_true", help="make the questions what-ifs")
    parser.add_argument("--watched", action="store_true")
    options = parser.parse_args()
    count, frames = options.robots, round(options.seconds * HZ)
    spec = auto_cost.SPEC | {
        "questions": auto_cost.questions("auto", options.questions, options.policies)
    }
    allow_many_sockets()
    source, done = auto_cost.frames(), Event()
    with (
        TemporaryDirectory() as folder,
        serve(spec, folder) as server,
        selectors.DefaultSelector() as selector,
        ThreadPoolExecutor() as pool,
        ExitStack() as opened,
    ):
        opened.callback(done.set)
        server.http.post("/v1/frames?robot=first", json=list(islice(source, 100)))
        alone, robots = memory_of(server), []
        for i in range(count):
            robots.append(robot := Robot(server, f"r{i}", islice(source, WARM_UP_FRAMES + frames)))
            selector.register(opened.enter_context(robot.socket), selectors.EVENT_READ, robot)
            while not robot.is_greeted:
                listen(selector, 1)
        arrival = 1000 * play(selector, robots, WARM_UP_FRAMES)
        watching = pool.submit(keep_watching, server, done) if options.watched else None
        ends = psutil.Process(server.process.pid), psutil.Process()
        before = [sum(end.cpu_times()[:2]) for end in ends]
        ms = 1000 * play(selector, robots, frames)
        cpu = 1e6 * (np.array([sum(end.cpu_times()[:2]) for end in ends]) - before) / ms.size
        resident, budgeted = (memory_of(server) - alone) / count / 1e6
        done.set()
        if watching is not None:
            watching.result()
        server.kill()  # Saving would tell nothing.
    p50, p99, most = np.percentile(ms, [50, 99, 100])
    by_second = [f"{part.max():.0f}" for part in np.array_split(ms, max(frames // HZ, 1), axis=1)]
    print(f"{count:,} robots at {HZ} Hz, {options.questions:,} questions, {ms.size:,} frames:")
    print(f"  latency: p50 {p50:.1f}, p99 {p99:.1f}, max {most:.1f} ms")
    print(f"  the most in each second: {' '.join(by_second)}; as they arrived: {arrival.max():.0f}")
    print(f"  CPU a frame: {cpu[0]:.0f} µs in the server, studies included; {cpu[1]:.0f} µs here")
    print(f"  a robot: {resident:.2f} MB resident with what it taught, {budgeted:.2f} MB of budget")


if __name__ == "__main__":
    main()
