"""A simulated trolley, for the tutorial. Its driver is careless, and a wall lies ahead."""

import random

PUSHES = {"faster": 0.15, "coast": -0.02, "brake": -0.15}  # In m/s, for a tenth of a second.
SPEC = {
    "rate_hz": 10,
    "sensors": {"distance": [0, 8], "speed": [0, 4]},
    "actions": list(PUSHES),
}


class Trolley:
    def __init__(self, seed=0):
        self._random = random.Random(seed)

    def move(self, obs, action):
        """Return what it senses a tenth of a second later. Its wheels slip a little."""
        speed = max(obs["speed"] + PUSHES[action] * self._random.gauss(1, 0.1), 0)
        return {"distance": max(obs["distance"] - speed / 10, 0), "speed": speed}

    def trip(self, on_frame, shield=lambda obs, wanted: wanted):
        """Drive until it stands still or hits the wall, and return the distance that is left.

        The driver acts at random, but stays under about 2 m/s. `shield` may overrule the driver.
        """
        obs, wanted = {"distance": self._random.uniform(2, 8), "speed": 1.0}, "faster"
        on_frame(obs, reset=True)
        while obs["distance"] and obs["speed"]:
            if self._random.random() < 0.3:
                [wanted] = self._random.choices(list(PUSHES), [2, 1, 1])
            action = shield(obs, "coast" if wanted == "faster" and obs["speed"] > 2 else wanted)
            obs = self.move(obs, action)
            on_frame(obs, action)
        return obs["distance"]
