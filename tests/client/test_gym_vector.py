"""A vector environment gives each robot the frames that a single one would."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit
from gymnasium.wrappers.vector import DictInfoToList

from horde import Horde
from hordeclient import Client, InvalidInput
from hordeclient.gym import HordeVectorWrapper, HordeWrapper, make_spec
from tests.client.test_gym import RETURN, Sampler
from tests.servers import serve_in_thread

SPACE = spaces.Dict(a=spaces.Box(0, 1, (2,)), b=spaces.Tuple([spaces.Discrete(3)]))
QUESTIONS = [RETURN | {"algorithm": "gq", "policy": "a1"}]  # It learns per robot.


def env(i):
    """The first terminates every 3 steps, the second every 4, and the third is cut short at 5."""
    return TimeLimit(Sampler(SPACE, length=3 + 2 * i - (i == 1)), 5)


def vector(mode, make=env):
    return SyncVectorEnv([lambda i=i: make(i) for i in range(3)], autoreset_mode=mode)


def play(envs, mode):
    """Return the observations, and the predictions, last frames' included."""
    observations, info = envs.reset(seed=0)
    seen, predicted = [observations], [*info["predictions"]]
    for actions in np.random.default_rng(0).integers(2, size=(14, 3)):
        observations, _, terminated, truncated, info = envs.step(actions)
        seen.append(observations)
        predicted += [*info["predictions"]]
        ended = terminated | truncated
        if ended.any() and mode is AutoresetMode.SAME_STEP:
            seen += [*info["final_obs"][ended]]
            predicted += [*info["final_info"]["predictions"][ended]]
        if ended.any() and mode is AutoresetMode.DISABLED:
            observations, info = envs.reset(options={"reset_mask": ended})
            seen.append(observations)
            predicted += [*info["predictions"][ended]]
    return np.vstack(seen).tolist(), [(each.step, dict(each)) for each in predicted]


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("door", ["process", "socket", "http"])
def test_each_environment_learns_as_it_would_with_a_horde_of_its_own(mode, door):
    spec = make_spec(vector(mode)) | {"questions": QUESTIONS}
    options = {"append": "return", "prob": 0.5}
    apart = vector(mode, lambda i: HordeWrapper(env(i), Horde(spec), **options))
    with serve_in_thread(spec) as server, Client(server.url) as client:
        horde = {"process": lambda: Horde(spec), "socket": lambda: client.stream("*")}
        with closing(horde.get(door, lambda: Client(server.url))()) as horde:
            together = HordeVectorWrapper(vector(mode), horde, **options)
            seen, predicted = play(together, mode)
    assert together.observation_space == apart.observation_space
    assert (seen, predicted) == play(apart, mode)
    assert len({each["return"] for _, each in predicted}) > 10


def test_a_natively_vectorised_environment_with_names_and_probabilities_of_its_own():
    envs = gymnasium.make_vec("CartPole-v1", 2)
    with Horde(make_spec(envs, ranges={"*": (-3, 3)}) | {"questions": [RETURN]}) as horde:
        wrapped = HordeVectorWrapper(envs, horde, robots=["x", "y"], prob=[0.25, 0.75])
        listed = DictInfoToList(wrapped)
        listed.reset(seed=0)
        infos = listed.step(np.array([0, 1]))[-1]
        assert [info["predictions"].robot for info in infos] == ["x", "y"]
        assert horde.latest(robot="y")["action"] == "a1"
        horde.step({}, robot="x")
        with pytest.warns(UserWarning, match="`robots` of its own"):
            wrapped.step(np.array([0, 1]))
        wrapped.prob = [0.5] * 3
        with pytest.raises(InvalidInput, match="prob"):
            wrapped.step(np.array([0, 1]))
        with pytest.raises(InvalidInput, match="robots"):
            HordeVectorWrapper(envs, horde, robots=["x", "x"])


def test_continuous_actions_go_by_environment_and_a_bad_one_is_named_before_any_step():
    envs = gymnasium.make_vec("Pendulum-v1", 2)
    with Horde(make_spec(envs)) as horde:
        wrapped = HordeVectorWrapper(envs, horde)
        wrapped.reset(seed=0)
        wrapped.step(np.array([[0.5], [-1.0]]))
        assert [horde.latest(robot=f"env{i}")["action"] for i in (0, 1)] == [
            {"a0": 0.5},
            {"a0": -1.0},
        ]
        with pytest.raises(InvalidInput, match=r"action: got array\(\[nan\]\)"):
            wrapped.step(np.array([[0.5], [np.nan]]))
        assert horde.status()["step"] == 4
    with Horde(make_spec(envs := vector(AutoresetMode.NEXT_STEP))) as horde:
        wrapped = HordeVectorWrapper(envs, horde)
        wrapped.reset(seed=0)
        with pytest.raises(InvalidInput, match="action: got 7"):
            wrapped.step([0, 7, 1])
