"""What the demo measures: answers against the truth, light seeking, and surprise."""

from dataclasses import dataclass

import numpy as np

from horde_api.demo import truth, world
from horde_api.demo.robot import Robot
from horde_api.demo.world import Array, Point, State
from hordeclient import Client, Predictions, Stream

SEEKER = "seek_light"
POSES = 200
ROLLOUTS = 64
TRIPS = 20
ARRIVED = 0.25  # Metres from the spot under the lamp.
PATIENCE = 15 * world.RATE_HZ
LAMP_MOVED_TO: Point = (0.4, 0.4)


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


@dataclass(frozen=True)
class Answers:
    """One question's predictions at many poses, and the truth at each."""

    name: str
    unit: str
    predicted: Array
    true: Array

    @property
    def error(self) -> float:
        return rms(self.predicted - self.true)

    @property
    def constant_error(self) -> float:
        """The error of the best single number for all poses."""
        return float(self.true.std())


@dataclass(frozen=True)
class Trips:
    """Seconds to the lamp from each start; infinite where the robot did not get there in time."""

    greedy: Array
    random: Array


@dataclass(frozen=True)
class Surprises:
    """The surprise of a group of questions just before the lamp moved, and just after."""

    before: Array
    after: Array


def check_answers(client: Client, lamp: Point, rng: np.random.Generator) -> list[Answers]:
    """Ask what the robot would predict at random poses, from noisy readings, and run it there."""
    poses = world.scattered(POSES, rng)
    replies = [
        client.suppose(obs, match=list(truth.CHECKED))["predictions"]
        for obs in world.observe(poses, lamp, rng)
    ]
    return [
        Answers(
            name,
            unit,
            predicted=np.array([reply[name] for reply in replies], dtype=float),
            true=truth.roll_out(option, poses, lamp, ROLLOUTS, rng).mean(axis=1),
        )
        for name, (option, unit) in truth.CHECKED.items()
    ]


def follow_seeker(robot: Robot, stream: Stream, latest: Predictions) -> Predictions:
    """Take one step by the seeker's best action, or at random if the server names none."""
    best = latest.best.get(SEEKER)
    return stream.feed([robot.obey(best)] if best else robot.wander(1))


def seek_lamp(robot: Robot, client: Client, stream: Stream, rng: np.random.Generator) -> Trips:
    """Drive to the lamp from random poses at least a metre from it."""
    poses = world.scattered(10 * TRIPS, rng)
    far = np.flatnonzero(world.lamp_distance(poses, robot.lamp) >= 1)[:TRIPS]
    starts = State(*(field[far] for field in poses))
    # Frozen, it can only use what it learned from wandering.
    client.update(SEEKER, frozen=True)
    try:
        greedy = [_greedy_trip(robot, stream, State(*start)) for start in zip(*starts, strict=True)]
    finally:
        client.update(SEEKER, frozen=False)
    return Trips(np.array(greedy), _random_trips(starts, robot.lamp, rng))


def _greedy_trip(robot: Robot, stream: Stream, start: State) -> float:
    latest = stream.feed([robot.put_down(start)])
    for step in range(1, PATIENCE + 1):
        latest = follow_seeker(robot, stream, latest)
        if world.lamp_distance(robot.state, robot.lamp) <= ARRIVED:
            return step / world.RATE_HZ
    return np.inf


def _random_trips(state: State, lamp: Point, rng: np.random.Generator) -> Array:
    seconds = np.full(state.x.shape, np.inf)
    for step in range(1, PATIENCE + 1):
        state = world.move(state, world.choose(state, rng)[0], rng)
        there = world.lamp_distance(state, lamp) <= ARRIVED
        seconds[there] = np.minimum(seconds[there], step / world.RATE_HZ)
    return seconds


def move_lamp(robot: Robot, client: Client, stream: Stream) -> tuple[Surprises, Surprises]:
    """Move the lamp across the arena while the robot wanders under it, and then put it back.

    Returns the surprise of the questions about light, and of all the others.
    """
    home = robot.lamp
    stream.feed([robot.put_down(world.placed(*home, 0.0))])
    stream.feed(robot.wander(5))
    before = _surprises(client)
    robot.lamp = LAMP_MOVED_TO
    stream.feed(robot.wander(1))
    after = _surprises(client)
    robot.lamp = home
    stream.feed([robot.put_down(robot.state)])

    def group(about_light: bool) -> Surprises:
        names = [name for name in before if is_about_light(name) == about_light]
        return Surprises(*(np.array([each[n] for n in names], float) for each in (before, after)))

    return group(True), group(False)


def is_about_light(name: str) -> bool:
    return "light" in name or "eye" in name


def _surprises(client: Client) -> dict[str, float | None]:
    return {each["name"]: each["surprise"] for each in client.questions()["questions"]}
