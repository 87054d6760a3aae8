"""A lidar robot learns while it drives, and is shielded by its own answers.

Its driver is careless: it speeds up and turns at random, and never looks. The horde has one
question: how much room is left ahead if I brake until I stand still? A crash leaves none. Before
each move, the shield asks for that room after the action that the driver wants. If it is too
little, the robot brakes now.

The robot has the same driver with no shield, and with a rule that brakes for what lies ahead.
"""

import argparse

import numpy as np

from horde import Horde

BEAMS, REACH, SIDE, RADIUS = 24, 4.0, 10.0, 0.2  # Lengths are in metres.
# For each action: the change of speed in m/s, and of heading in radians, in a tenth of a second.
MOVES = {"faster": (0.12, 0), "left": (0, 0.2), "right": (0, -0.2), "brake": (-0.2, 0)}
FASTEST, LEAST_ROOM = 1.6, 0.5
SPEC = {
    "rate_hz": 10,
    "sensors": {
        "scan": {"range": [0, REACH], "size": BEAMS},
        "speed": [0, FASTEST],
        "bump": [0, 1],
    },
    "actions": list(MOVES),
    "questions": [
        {
            "name": "room",
            "policy": "brake",
            "termination": "bump > 0 or speed == 0",
            "outcome": "(1 - bump) * min(min(scan[9:16]), 1)",
        }
    ],
}


class Robot:
    """A disc among pillars in a square hall. After a crash it is put down somewhere free."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.pillars = self.random.uniform(1, SIDE - 1, (10, 2)) @ [1, 1j]
        self.radii = self.random.uniform(0.3, 0.6, 10)
        self.put_down()

    def put_down(self):
        self.speed, self.heading, self.place = 0.0, self.random.uniform(0, 2 * np.pi), 0j
        while self.clearance() < 0.5:
            self.place = complex(*self.random.uniform(0, SIDE, 2))

    def clearance(self):
        x, y = self.place.real, self.place.imag
        return (
            min(x, y, SIDE - x, SIDE - y, *(abs(self.pillars - self.place) - self.radii)) - RADIUS
        )

    def sense(self):
        """The middle beam points ahead."""
        beams = np.exp(1j * (self.heading + 2 * np.pi * (np.arange(BEAMS) / BEAMS - 0.5)))
        seen = (self.pillars - self.place) / beams[:, None]  # Along each beam, and across it.
        depth = np.sqrt(np.maximum(self.radii**2 - seen.imag**2, 0))
        ranges = np.where((depth > 0) & (seen.real > 0), seen.real - depth, REACH).min(axis=1)
        for at, along in ((self.place.real, beams.real), (self.place.imag, beams.imag)):
            ranges = np.minimum(ranges, np.where(along > 0, SIDE - at, at) / (abs(along) + 1e-9))
        return {"scan": ranges, "speed": self.speed, "bump": self.clearance() <= 0}

    def move(self, action):
        push, turn = MOVES[action]
        self.speed = min(max(self.speed + push * self.random.normal(1, 0.1), 0), FASTEST)
        self.heading += turn + self.random.normal(0, 0.02)
        self.place += self.speed / 10 * np.exp(1j * self.heading)


def drive(shield, frames, seed, horde=None):
    """Return the metres driven and the crashes. `shield(obs, wanted)` gives the action taken."""
    robot, driver = Robot(seed), np.random.default_rng(seed)
    metres, crashes, wanted, action = 0.0, 0, "faster", None
    for _ in range(frames):
        obs = robot.sense()
        if horde is not None:
            horde.step(obs, action, reset=action is None)
        if obs["bump"]:
            robot.put_down()
            crashes, action = crashes + 1, None
            continue
        if driver.random() < 0.3:
            wanted = str(driver.choice(list(MOVES), p=[0.5, 0.2, 0.2, 0.1]))
        robot.move(action := shield(obs, wanted))
        metres += robot.speed / 10
    return metres, crashes


def unshielded(obs, wanted):
    return wanted


def by_rule(obs, wanted):
    """Brake if the nearest thing within 30° of ahead is about as near as it takes to stop."""
    ahead = obs["scan"][BEAMS // 2 - 2 : BEAMS // 2 + 3].min() - RADIUS
    speed = obs["speed"] + MOVES[wanted][0]
    return "brake" if speed > 0 and ahead < speed**2 / 4 + speed / 10 + 0.1 else wanted


def by_answers(horde):
    def shield(obs, wanted):
        room = horde.predictions("room", actions=True)["q"]["room"][wanted]
        moves = obs["speed"] + MOVES[wanted][0] > 0
        return "brake" if moves and room is not None and room < LEAST_ROOM else wanted

    return shield


def experiment(frames=30_000, seed=0):
    """Return each robot's crashes per 100 m, and its metres, in the second half of its drive."""
    with Horde(SPEC) as horde:
        shields = {
            "no shield": unshielded,
            "braking rule": by_rule,
            "own answers": by_answers(horde),
        }
        drive(shields["own answers"], frames // 2, seed, horde)
        results = {}
        for name, shield in shields.items():
            learner = horde if name == "own answers" else None
            metres, crashes = drive(shield, frames // 2, seed + 1, learner)  # In another hall.
            results[name] = 100 * crashes / metres, metres
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=30_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name, (rate, metres) in experiment(options.frames, options.seed).items():
        print(f"{name:>12}: {rate:.2f} crashes per 100 m, over {metres:,.0f} m")


if __name__ == "__main__":
    main()
