"""The wrapper that turns an environment's steps into frames."""

import copy
import dataclasses
import os
import uuid
import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import RecordConstructorArgs

from hordeclient.errors import InvalidInput
from hordeclient.gym.spaces import Sensors, actions_of


class Learns(Protocol):
    """A `horde.Horde`, a `Stream` or a `Client`."""

    def step(
        self,
        obs: Any,
        *,
        action: Any,
        prob: Any,
        run: str,
        reset: bool,
        terminal: bool,
        robot: str | None,
    ) -> Any: ...


class _Reference(str):
    """An object in an environment's spec: shared by the spec's copies, and in JSON only a label."""

    target: Any

    def __deepcopy__(self, memo: object) -> "_Reference":
        return self


def _refer_to(target: object) -> _Reference:
    reference = _Reference(f"<{type(target).__name__}>")
    reference.target = target
    return reference


def _resolve(value: Any) -> Any:
    if isinstance(value, _Reference):
        return value.target
    if isinstance(value, str):
        raise InvalidInput(
            f"got the text {value!r} in place of an object, as from a spec's JSON, which cannot "
            "hold one; make the environment without HordeWrapper, and wrap it again"
        )
    return value


def _copy_of(original: _Reference, **changes: Any) -> Any:
    """The entry point of an environment that was built without `gymnasium.make`."""
    env = copy.deepcopy(_resolve(original))
    vars(env).update(changes)
    return env


class HordeWrapper(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Streams an environment to `horde`, and puts the predictions in `info["predictions"]`.

    The horde's spec comes from `make_spec`, with the same `names` and, for a Box action, the same
    `actions`. The predictions named in `append` are also joined to the flattened observation, as 0
    where there is no answer. `prob` is the probability with which the next discrete action is
    chosen; set the attribute whenever that changes. `robot` tells this environment from others on
    the same horde. Closing the environment leaves the horde open.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        horde: Learns,
        *,
        names: Sequence[str] | None = None,
        actions: Sequence[str] | None = None,
        append: str | Sequence[str] = (),
        prob: float | None = None,
        robot: str | None = None,
    ) -> None:
        if isinstance(env, gymnasium.vector.VectorEnv):
            raise InvalidInput("env: got a vector environment; wrap it in HordeVectorWrapper")
        self.horde: Learns = _resolve(horde)
        self._appender = Appender(env.observation_space, append)
        RecordConstructorArgs.__init__(
            self,
            horde=_refer_to(self.horde),
            names=None if names is None else list(names),
            actions=None if actions is None else list(actions),
            append=self._appender.names,
            prob=None if prob is None else float(prob),
            robot=robot,
        )
        gymnasium.Wrapper.__init__(self, env)
        if (bare := env.unwrapped).spec is None:  # Only a spec can say that results do not repeat.
            original = {"original": _refer_to(bare)}
            bare.spec = EnvSpec(type(bare).__name__, f"{__name__}:_copy_of", kwargs=original)
        self.prob, self.robot = prob, robot
        self._sensors = Sensors(env.observation_space, names)
        self._actions = actions_of(env.action_space, actions)
        # Under a run of its own, no transition is ever learned from one environment to another.
        self._run = uuid.uuid4().hex
        self._last_step = 0
        self._ended = False
        if self._appender.names:
            self.observation_space = self._appender.space

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """The recipe for another such environment, which would stream to the same horde.

        It is marked nondeterministic: a seed repeats the episode, but the horde has learned since.
        """
        spec = super().spec
        return None if spec is None else dataclasses.replace(spec, nondeterministic=True)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        predictions = self._learn(observation, None, 0.0, terminated=False, truncated=False)
        return self._appender.shown(observation, predictions), {**info, "predictions": predictions}

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        taken = self._actions.read(action)
        observation, reward, terminated, truncated, info = self.env.step(action)
        # A step from an episode's end to a state that is none: the environment has reset itself.
        restarted = self._ended and not (terminated or truncated)
        predictions = self._learn(
            observation, None if restarted else taken, reward, terminated, truncated
        )
        info = {**info, "predictions": predictions}
        return self._appender.shown(observation, predictions), reward, terminated, truncated, info

    def _learn(
        self,
        observation: Any,
        action: int | dict[str, float] | None,
        reward: SupportsFloat,
        terminated: bool,
        truncated: bool,
    ) -> Any:
        require_own_process(self.horde)
        first = action is None
        self._ended = terminated or truncated
        obs = self._sensors.read(observation)
        obs.update(reward=float(reward), terminated=int(terminated), truncated=int(truncated))
        # Truncation is no ending: its last transition bootstraps, and the next reset makes the cut.
        predictions = self.horde.step(
            obs,
            action=action,
            prob=None if first else self.prob,
            run=self._run,
            reset=first,
            terminal=bool(terminated),
            robot=self.robot,
        )
        if not first and predictions.step != self._last_step + 1:
            warn_of_other_frames("Give each environment a `robot` name, or a horde of its own.")
        self._last_step = predictions.step
        return predictions


def require_own_process(horde: object) -> None:
    if getattr(horde, "pid", os.getpid()) != os.getpid():
        raise InvalidInput(
            "horde: it was made in another process, so only a copy would learn here, as in an "
            "AsyncVectorEnv; wrap the whole vector in HordeVectorWrapper"
        )


def warn_of_other_frames(advice: str) -> None:
    warnings.warn(
        "The horde took other frames during this episode, and learns nothing across them. "
        + advice,
        stacklevel=4,
    )


class Appender:
    """Joins the predictions of `names` to flattened observations."""

    def __init__(self, space: spaces.Space[Any], names: str | Sequence[str]) -> None:
        self.names = [names] if isinstance(names, str) else list(names)
        self._inner = space

    @cached_property
    def space(self) -> spaces.Box:
        flat = spaces.flatten_space(self._inner)
        assert isinstance(flat, spaces.Box)  # `Sensors` has refused the spaces for which it is not.
        dtype = np.float64 if flat.dtype == np.float64 else np.float32
        unbounded = np.full(len(self.names), np.inf)
        low, high = np.append(flat.low, -unbounded), np.append(flat.high, unbounded)
        return spaces.Box(low.astype(dtype), high.astype(dtype), dtype=dtype)

    def shown(self, observation: Any, predictions: Any) -> Any:
        if not self.names:
            return observation
        try:
            answers = [predictions[name] or 0.0 for name in self.names]
        except KeyError as error:
            raise InvalidInput(f"append: {error}") from None
        flat = np.asarray(spaces.flatten(self._inner, observation))
        return np.append(flat, answers).astype(self.space.dtype)
