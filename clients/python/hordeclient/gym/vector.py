"""The wrapper that makes each environment of a vector a robot."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import ArrayLike, NDArray

from hordeclient.errors import InvalidInput
from hordeclient.gym.spaces import Sensors, actions_of, check_count
from hordeclient.gym.wrapper import Appender, require_own_process, warn_of_other_frames


class LearnsFromRobots(Protocol):
    """A `horde.Horde`, a `Stream` or a `Client`."""

    def feed_robots(self, frames: Sequence[Mapping[str, Any]], /) -> Mapping[Any, Any]: ...


class HordeVectorWrapper(VectorWrapper):
    """Streams a vector environment to `horde`. `info["predictions"][i]` are environment i's.

    `robots` names the environments, which are otherwise `env0`, `env1` and so on. `prob` is one
    number, or one for each environment. The other arguments are as for `HordeWrapper`.
    """

    def __init__(
        self,
        envs: VectorEnv,
        horde: LearnsFromRobots,
        *,
        names: Sequence[str] | None = None,
        actions: Sequence[str] | None = None,
        append: str | Sequence[str] = (),
        prob: ArrayLike | None = None,
        robots: Sequence[str] | None = None,
    ) -> None:
        if not isinstance(envs, VectorEnv):
            raise InvalidInput(f"envs: got {envs!r:.60}; wrap a single one in HordeWrapper")
        super().__init__(envs)
        self.horde, self.prob = horde, prob
        self.robots = [f"env{i}" for i in range(envs.num_envs)]
        if robots is not None:
            check_count("robots", robots, self.robots)
            if len(set(robots)) < len(robots):
                raise InvalidInput(f"robots: got {robots!r}; give each a name of its own")
            self.robots = list(robots)
        self._sensors = Sensors(envs.single_observation_space, names)
        self._actions = actions_of(envs.single_action_space, actions)
        self._appender = Appender(envs.single_observation_space, append)
        if self._appender.names:
            self.single_observation_space = self._appender.space
            self.observation_space = batch_space(self._appender.space, envs.num_envs)
        mode = envs.metadata.get("autoreset_mode", "NextStep")
        self._mode = getattr(mode, "value", mode)
        self._run = uuid.uuid4().hex
        self._latest: NDArray[np.object_] = np.full(envs.num_envs, None)
        self._ended = np.zeros(envs.num_envs, bool)

    def reset(
        self, *, seed: int | list[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        mask = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        observations, info = self.env.reset(seed=seed, options=options)  # type: ignore[arg-type]
        readings = self._sensors.read_all(observations, self.num_envs)
        self._learn({i: self._first(readings[i]) for i in np.flatnonzero(mask).tolist()})
        self._ended[mask] = False
        return self._shown(observations), self._with_predictions(info)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        taken = self._actions.read_all(actions, self.num_envs)
        probs = self._probs()
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        readings = self._sensors.read_all(observations, self.num_envs)
        before, self._ended = self._ended, np.logical_or(terminated, truncated)
        # Whether the observation is already the next episode's, and the last one is in `info`.
        renewed = self._ended & (self._mode == "SameStep")
        restarted = before & (self._mode == "NextStep")
        outcomes = np.array([rewards, terminated, truncated, renewed, restarted], float).T.tolist()
        frames = {}
        for i, (reward, end, cut, is_renewed, is_restarted) in enumerate(outcomes):
            obs = self._sensors.read(info["final_obs"][i]) if is_renewed else readings[i]
            if is_restarted:
                frames[i] = self._first(obs)
                continue
            obs["reward"], obs["terminated"], obs["truncated"] = reward, end, cut
            frames[i] = {"obs": obs, "action": taken[i], "prob": probs[i], "terminal": end > 0}
        self._learn(frames)
        if renewed.any():
            info = self._with_finals(info, renewed)
            self._learn({i: self._first(readings[i]) for i in np.flatnonzero(renewed).tolist()})
        info = self._with_predictions(info)
        return self._shown(observations), rewards, terminated, truncated, info

    def _probs(self) -> list[Any]:
        if np.shape(self.prob) not in ((), (self.num_envs,)):  # type: ignore[arg-type]
            raise InvalidInput(f"prob: got {self.prob!r}; give one number, or {self.num_envs}")
        return list(np.full(self.num_envs, self.prob).tolist())

    @staticmethod
    def _first(obs: dict[str, Any]) -> dict[str, Any]:
        return {"obs": obs | {"reward": 0.0, "terminated": 0, "truncated": 0}, "reset": True}

    def _learn(self, frames: Mapping[int, dict[str, Any]]) -> None:
        require_own_process(self.horde)
        for i, frame in frames.items():
            frame["robot"], frame["run"] = self.robots[i], self._run
        answers = self.horde.feed_robots(list(frames.values()))
        for i, frame in frames.items():
            before = self._latest[i]
            latest = self._latest[i] = answers[frame["robot"]]
            if "reset" not in frame and latest.step != before.step + 1:
                warn_of_other_frames("Give each wrapper `robots` of its own.")

    def _with_predictions(self, info: dict[str, Any]) -> dict[str, Any]:
        everywhere = np.ones(self.num_envs, bool)
        return {**info, "predictions": self._latest.copy(), "_predictions": everywhere}

    def _with_finals(self, info: dict[str, Any], ended: NDArray[np.bool_]) -> dict[str, Any]:
        """Add what was predicted at the episodes' last frames."""
        finals = info["final_obs"].copy()
        for i in np.flatnonzero(ended):
            finals[i] = self._appender.shown(finals[i], self._latest[i])
        own = {"predictions": np.where(ended, self._latest, np.array(None)), "_predictions": ended}
        return {**info, "final_obs": finals, "final_info": info.get("final_info", {}) | own}

    def _shown(self, observations: Any) -> Any:
        if not self._appender.names:
            return observations
        each = iterate(self.env.observation_space, observations)
        return np.stack(list(map(self._appender.shown, each, self._latest)))
