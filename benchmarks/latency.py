"""Latency through the real socket of a `horde serve` process, with the log on.

python benchmarks/latency.py [start] [round-trip] [hold-N] [hold-Q] [hold-auto]

start       seconds until `horde --help` has answered, and until a restarted server is ready
round-trip  2,160 N questions, against Horde.step in process plus a bare WebSocket echo
hold-...    frames at 10 Hz, alone and then beside each thing that might hold the robot up
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from tempfile import TemporaryDirectory
from threading import Event
from types import SimpleNamespace

import msgpack
import numpy as np
import psutil
from websockets.sync.client import connect
from websockets.sync.server import serve as serve_websockets

from benchmarks import auto_cost
from horde_api.bench.timing import WARM_UP_STEPS, time_steps, warmed_up
from horde_api.bench.workloads import workload
from hordeclient import Client
from tests.server.support import StalledSocket, open_socket, robot
from tests.servers import serve

PERIOD = 0.1


def packed(frames, count):
    return [msgpack.packb(frame, default=np.ndarray.tolist) for frame in islice(frames, count)]


@contextmanager
def serving(load, *arguments):
    """A server that holds a workload's questions and is well into its frames."""
    with TemporaryDirectory() as folder, serve(load.spec(), folder, *arguments) as server:
        server.http.post("/v1/questions", json=load.questions(), timeout=600).raise_for_status()
        frames = load.frames()
        with robot(server, "") as socket:
            round_trips(socket, packed(frames, WARM_UP_STEPS))
        yield server, frames


def round_trips(socket, messages):
    seconds = []
    for message in messages:
        start = time.perf_counter()
        socket.send(message)
        reply = socket.recv()
        seconds.append(time.perf_counter() - start)
        assert b"detail" not in reply[:20], reply
    return seconds


def start(_):
    seconds = []
    for _ in range(7):
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "horde_api", "--help"], capture_output=True, check=True
        )
        seconds.append(time.perf_counter() - began)
    print(f"horde --help: {np.median(seconds):.2f} s (median of 7)")
    seconds = []
    with serving(workload("N")) as (server, _):
        for _ in range(3):
            server.stop()
            began = time.perf_counter()
            server.start()
            seconds.append(time.perf_counter() - began)
    print(f"ready, with 2,160 N questions to recover: {np.median(seconds):.2f} s (median of 3)")


def echo(ports):
    def handle(socket):
        for message in socket:
            socket.send(message)

    with serve_websockets(handle, "127.0.0.1", 0, compression=None) as server:
        ports.put(server.socket.getsockname()[1])
        server.serve_forever()


@contextmanager
def echo_socket():
    context = multiprocessing.get_context("spawn")
    ports = context.Queue()
    process = context.Process(target=echo, args=[ports], daemon=True)
    process.start()
    try:
        with connect(f"ws://127.0.0.1:{ports.get()}", proxy=None, compression=None) as socket:
            yield socket
    finally:
        process.terminate()


def round_trip(options):
    load, count = workload("N"), 256
    horde, own_frames = warmed_up(load)
    with horde, serving(load, "--threads", 1) as (server, frames), echo_socket() as bare:

        def through(query):
            with robot(server, query) as socket:
                return round_trips(socket, packed(frames, count))

        def through_client():
            with Client(server.url) as client, client.stream(watch="*") as stream:
                return time_steps(stream.step, frames, count)

        ways = {
            "Horde.step in process": lambda: time_steps(horde.step, own_frames, count),
            "bare echo of the same frames": lambda: round_trips(bare, packed(frames, count)),
            "socket, one prediction": lambda: through("watch=q0"),
            "socket, all predictions packed": lambda: through("watch=*&packed=true"),
            "socket, all predictions by name": lambda: through("watch=*"),
            "hordeclient, all predictions": through_client,
        }
        rounds = [[np.median(way()) for way in ways.values()] for _ in range(options.rounds)]
    ms = 1000 * np.median(rounds, axis=0)
    print(f"round trip with 2,160 N questions, median of {options.rounds} rounds of {count}:")
    for i, name in enumerate(ways):
        excess = f", {ms[i] - ms[0] - ms[1]:+.2f} ms over step plus echo" if i > 1 else ""
        print(f"  {name:34}{ms[i]:6.2f} ms{excess}")


def paced(socket, frames, seconds):
    """Each frame's latency from the moment it was due, so that falling behind counts."""
    messages = packed(frames, round(seconds / PERIOD))
    began, latencies = time.perf_counter(), []
    for i, message in enumerate(messages):
        due = began + i * PERIOD
        time.sleep(max(due - time.perf_counter(), 0))
        round_trips(socket, [message])
        latencies.append(time.perf_counter() - due)
    return latencies


def nothing(server, done):
    return ""


def reader_of_all(server, done):
    count = 0
    with open_socket(server, "/v1/watch") as socket:
        while not done.is_set():
            count += bool(socket.recv(decode=False))
    return f"it read {count} messages"


def stalled_reader(server, done):
    with StalledSocket(server, "/v1/watch"):
        done.wait()
    return ""


def dashboard(server, done):
    while not done.wait(1):
        for path in (
            "/v1/status",
            "/v1/questions?sort=-error&limit=25",
            "/v1/questions/q0/history",
        ):
            server.http.get(path).raise_for_status()
    return ""


def patterns(server, done):
    match = [f"*q{i}7*" for i in range(1000)]
    reply = server.http.get("/v1/predictions", params={"match": match}, timeout=600)
    return f"it took {reply.raise_for_status().elapsed.total_seconds():.1f} s"


def bulk_registration(server, done):
    # On features of their own, so that what they add to every later step is small.
    template = {"name": "more{i}", "for_each": {"i": {"count": 10_000}}, "features": ["bias"]}
    body = json.dumps(template | {"reward": "dt + {i}", "discount": 0.5, "algorithm": "td"})
    began, slowest = time.perf_counter(), 0.0
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(server.http.post, "/v1/questions", content=body)
        while not reply.done():
            slowest = max(slowest, server.http.get("/healthz").elapsed.total_seconds())
            time.sleep(0.05)
    reply.result().raise_for_status()
    return f"it took {time.perf_counter() - began:.1f} s, /healthz at most {1000 * slowest:.0f} ms"


def posting(path, server, done):
    reply = server.http.post(path, timeout=600).raise_for_status()
    return f"it took {reply.elapsed.total_seconds():.1f} s"


def on_auto(count):
    """As a workload: default questions about the Critterbot's number of sensors."""
    return SimpleNamespace(
        name="auto",
        count=count,
        spec=lambda: auto_cost.SPEC,
        questions=lambda: auto_cost.questions("auto", count, policies=False),
        frames=auto_cost.frames,
    )


def hold(load, options):
    beside = {
        "alone": nothing,
        "a JSON reader of all": reader_of_all,
        "a stalled reader": stalled_reader,
        "a dashboard's requests": dashboard,
        "a read of 1,000 patterns": patterns,
        "a checkpoint": partial(posting, "/v1/checkpoint"),
        "a study": partial(posting, "/v1/study"),
        "10,000 more being added": bulk_registration,
    }
    with (
        serving(load, "--checkpoint-every", 3600) as (server, frames),
        robot(server, "watch=*&packed=true") as socket,
        ThreadPoolExecutor() as pool,
    ):
        resident = psutil.Process(server.process.pid).memory_info().rss
        print(f"{load.count:,} {load.name} at 10 Hz, all packed, {resident / 1e9:.2f} GB resident:")
        round_trips(socket, packed(frames, 1))  # The first reply carries the names.
        for title, other in beside.items():
            done = Event()
            remark = pool.submit(other, server, done)
            seconds = options.seconds if other is nothing else options.seconds / 5
            latencies = paced(socket, frames, seconds)
            done.set()
            while not remark.done():
                latencies += paced(socket, frames, 1)
            p50, p99, most = 1000 * np.percentile(latencies, [50, 99, 100])
            figures = f"p50 {p50:5.1f}  p99 {p99:5.1f}  max {most:5.1f} ms"
            print(f"  {title:25}{len(latencies):4} frames  {figures}  {remark.result()}")
        server.kill()  # Saving these weights once more would tell nothing.


def main():
    parts = {
        "start": start,
        "round-trip": round_trip,
        "hold-N": lambda options: hold(workload("N", options.n), options),
        "hold-Q": lambda options: hold(workload("Q", options.q), options),
        "hold-auto": lambda options: hold(on_auto(options.auto), options),
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--n", type=int, default=100_000, help="questions in hold-N")
    parser.add_argument("--q", type=int, default=20_000, help="questions in hold-Q")
    parser.add_argument("--auto", type=int, default=50_000, help="questions in hold-auto")
    parser.add_argument("--seconds", type=float, default=25, help="of frames at 10 Hz, alone")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
