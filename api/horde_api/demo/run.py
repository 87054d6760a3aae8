"""The demo from start to end: learn at full speed, measure, then go on in real time."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from rich.console import Console
from rich.progress import Progress

from horde.errors import InvalidInput
from horde.spec import load_spec
from horde_api.demo import SPEC, findings, trials, world
from horde_api.demo.robot import Robot
from hordeclient import Client, Stream

DEFAULT_PORT = 8000
BATCH = 500
SETTLING = 3000

# Left to itself the demo learns from the most frames, or, on a slow machine, from as many as leave
# it time to show its answers within a minute of starting.
MOST_FRAMES, FEWEST_FRAMES = 60_000, 25_000
LEARNING_ENDS = 51.0


class Demo:
    def __init__(self, seed: int) -> None:
        self._started = time.monotonic()
        self._robot = Robot(seed)
        self._rng = np.random.default_rng([seed, 1])
        self._console = Console(highlight=False, markup=False)

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    @contextmanager
    def serving(self, host: str, port: int | None, data: Path | None) -> Iterator[Client]:
        """Run a server with the arena's routes, and yield a client of it."""
        # Not at the top: a robot that streams to another server needs none of these.
        from horde import Horde
        from horde_api.demo.routes import arena_router
        from horde_api.server import Access, Server

        with ExitStack() as stack:
            # A folder even if none is to be kept, so that a new question can be backfilled.
            folder = data or stack.enter_context(TemporaryDirectory(prefix="horde-demo-"))
            open_horde = partial(Horde, SPEC, data=folder)
            access = Access.from_environment(host, data=data)
            routers = [arena_router(self._robot)]
            server_on = partial(Server, open_horde, host, routers=routers, access=access)
            try:
                server = server_on(DEFAULT_PORT if port is None else port)
            except InvalidInput:
                if port is not None:
                    raise
                server = server_on(0)
            if server.access.token_was_made:
                self.say(f"HORDE_TOKEN={server.access.token}")
            self.say("Starting the server. The first start compiles, which takes a while.")
            stack.enter_context(server)
            yield stack.enter_context(Client(server.url, server.access.token))

    def run(self, client: Client, steps: int | None) -> None:
        client.wait_until_ready()
        _prepare(client)
        self.say(f"Dashboard: {client.url}")
        with client.stream(watch=trials.SEEKER, actions=True) as stream:
            frames = self._learn(stream, steps)
            self.say(
                f"{client.status()['questions']:,} questions learned from {frames:,} frames of "
                f"random wandering ({frames / world.RATE_HZ / 60:.0f} minutes for the robot).\n"
            )
            self._measure(client, stream)
            self.say(f"That took {time.monotonic() - self._started:.0f} s.")
            if steps is None:
                # The measures look back a thousand frames or so: let them forget the trials.
                stream.feed(self._robot.wander(SETTLING))
                self.say(f"The robot wanders on in real time: see {client.url}. Ctrl-C stops it.")
                self._live(stream)

    def _learn(self, stream: Stream, steps: int | None) -> int:
        total, done = steps or MOST_FRAMES, 0
        stream.feed([self._robot.put_down(self._robot.state)])
        console = self._console
        with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task("Wandering at full speed", total=total)
            while done < total and (steps or done < FEWEST_FRAMES or self._has_time()):
                frames = self._robot.wander(min(BATCH, total - done))
                stream.feed(frames)
                done += len(frames)
                bar.update(task, completed=done)
        return done

    def _has_time(self) -> bool:
        return time.monotonic() - self._started < LEARNING_ENDS

    def _measure(self, client: Client, stream: Stream) -> None:
        robot, show = self._robot, self._console.print
        show(findings.answers_table(trials.check_answers(client, robot.lamp, self._rng)))
        # Before the trips, which would leave the questions' usual spread far from usual.
        show(findings.surprise_table(*trials.move_lamp(robot, client, stream)))
        show(findings.trips_table(trials.seek_lamp(robot, client, stream, self._rng)))

    def _live(self, stream: Stream) -> None:
        robot = self._robot
        latest = stream.feed(robot.wander(1))
        due = time.monotonic()
        while True:
            # After a stall the robot takes up its pace again, and does not race to catch up.
            now = time.monotonic()
            due = max(due + 1 / world.RATE_HZ, now)
            time.sleep(due - now)
            if robot.driver == "seek":
                latest = trials.follow_seeker(robot, stream, latest)
            else:
                latest = stream.feed(robot.wander(1))


def _prepare(client: Client) -> None:
    """Make sure that the server is for this robot, and ask whichever questions it lacks."""
    spec = load_spec(SPEC)
    if not spec.sensors.keys() <= client.spec()["sensors"].keys():
        raise InvalidInput(
            f"{client.url} is a server for another robot; "
            "start one with the spec that `horde demo --print-spec` prints"
        )
    present = client.predictions()["predictions"]
    if missing := [each for each in spec.questions if each.name not in present]:
        client.add([question.to_dict() for question in missing])
