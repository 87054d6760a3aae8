import json
import runpy
from contextlib import ExitStack, closing
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_array_equal

from benchmarks import pendulum
from horde import Horde
from hordeclient import Client, InvalidInput
from hordeclient.gym import HordeWrapper, make_spec
from tests.servers import serve_in_thread

# check_env warns of every wrapper, and of every unbounded observation.
pytestmark = pytest.mark.filterwarnings("ignore:.*(unwrapped version|infinity)")

RETURN = {"name": "return", "reward": "reward", "discount": 0.9}


class Sampler(gymnasium.Env):
    """Observes at random, pays 1 a step, and terminates after `length` steps."""

    def __init__(self, observation_space, action_space=None, length=None):
        self.observation_space = observation_space
        self.action_space = action_space or spaces.Discrete(2)
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.steps += 1
        return self.observation_space.sample(), 1.0, self.steps == self.length, False, {}


def cartpole():
    env = gymnasium.make("CartPole-v1")
    return env, make_spec(env, ranges={"*": (-3, 3)}) | {"questions": [RETURN]}


def play(env, steps):
    env.action_space.seed(0)
    observation, info = env.reset(seed=0)
    for _ in range(steps):
        observation, _, terminated, truncated, info = env.step(env.action_space.sample())
        if terminated or truncated:
            observation, info = env.reset()
    return observation, info["predictions"]


@pytest.mark.parametrize("append", [(), "return"])
@pytest.mark.parametrize("remote", [False, True])
def test_check_env_passes(append, remote):
    env, spec = cartpole()
    with ExitStack() as stack:
        if remote:
            server = stack.enter_context(serve_in_thread(spec))
            horde = stack.enter_context(Client(server.url).stream(watch="*"))
        else:
            horde = stack.enter_context(Horde(spec))
        check_env(HordeWrapper(env, horde, append=append), skip_render_check=True)


@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        (spaces.Discrete(5, start=-2), spaces.Discrete(3, start=-1)),
        (spaces.Box(0, 255, (6, 6, 3), np.uint8), spaces.MultiBinary(2)),
        (spaces.Box(-1, 1, (2, 2), np.float64), spaces.MultiDiscrete([2, 3], start=[1, -1])),
        (spaces.Discrete(3), spaces.Box(-1, 1, (2, 2))),
        (spaces.Tuple([spaces.MultiBinary(3), spaces.MultiDiscrete([2, 4])]), None),
        (spaces.Dict({"pole angle": spaces.Box(0, 1, ()), "on": spaces.Discrete(2)}), None),
    ],
)
def test_every_kind_of_space_streams(observations, actions):
    env = Sampler(observations, actions)
    spec = json.loads(json.dumps(make_spec(env)))
    with Horde(spec | {"questions": [RETURN]}) as horde:
        wrapped = HordeWrapper(env, horde, append="return")
        check_env(wrapped)
        observation, predictions = play(wrapped, 30)
        assert horde.question("return")["skipped"] == 0
    assert observation.shape == (spaces.flatdim(observations) + 1,)
    assert observation[-1] == predictions["return"] > 0


def test_frames_carry_the_observation_and_the_action_by_name():
    observations = spaces.Dict(
        cell=spaces.Discrete(3, start=5), speed=spaces.Box(0, 1, (2,), np.float32)
    )
    env = Sampler(observations, spaces.MultiDiscrete([2, 3], start=[1, -1]))
    with Horde(make_spec(env)) as horde:
        wrapped = HordeWrapper(env, horde)
        wrapped.reset(seed=0)
        observation, *_ = wrapped.step(np.array([2, 0]))
        latest = horde.latest()
        with pytest.raises(InvalidInput, match="not in MultiDiscrete"):
            wrapped.step(np.array([0, 0]))
    assert latest["action"] == "a2_0"
    assert latest["obs"] == {
        "state_cell": observation["cell"],
        "state_speed_0": observation["speed"][0],
        "state_speed_1": observation["speed"][1],
        "reward": 1,
        "terminated": 0,
        "truncated": 0,
    }


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        (Sampler(spaces.Discrete(1), length=1), 1),
        # Cut short, the episode would have gone on: 1 + 0.9 + 0.81 + ... = 10.
        (gymnasium.wrappers.TimeLimit(Sampler(spaces.Discrete(1)), 1), 10),
    ],
    ids=["terminated", "truncated"],
)
def test_termination_ends_the_return_and_truncation_does_not(env, expected):
    with Horde(make_spec(env) | {"questions": [RETURN]}) as horde:
        _, predictions = play(HordeWrapper(env, horde), 1000)
    assert predictions["return"] == pytest.approx(expected, rel=1e-3)


def test_a_server_learns_what_a_horde_in_process_does():
    env, spec = cartpole()
    spec["questions"].append(RETURN | {"name": "left", "policy": "a0", "algorithm": "gtd"})
    with Horde(spec) as horde:
        _, local = play(HordeWrapper(env, horde, prob=0.5), 200)
    with serve_in_thread(spec) as server, Client(server.url).stream(watch="*") as robot:
        _, remote = play(HordeWrapper(env, robot, prob=0.5), 200)
    assert_array_equal(remote.array, local.array)
    assert local.array.all()


def test_nothing_is_learned_from_one_environment_to_another():
    envs = [Sampler(spaces.Discrete(2)) for _ in range(2)]
    with Horde(make_spec(envs[0]) | {"questions": [RETURN]}) as horde:
        wrapped = [HordeWrapper(env, horde) for env in envs]
        for env in wrapped:
            env.reset()
        with pytest.warns(UserWarning, match="horde of its own"):
            for env in wrapped * 3:
                env.step(0)
        assert not horde.weights("return").any()


@pytest.mark.parametrize("length", [2, None], ids=["terminated", "truncated"])
def test_an_environment_that_resets_itself_teaches_the_same(length):
    def weights(autoreset):
        env = gymnasium.wrappers.TimeLimit(Sampler(spaces.Discrete(3), length=length), 3)
        with Horde(make_spec(env) | {"questions": [RETURN]}) as horde:
            env = HordeWrapper(gymnasium.wrappers.Autoreset(env) if autoreset else env, horde)
            env.reset(seed=0)
            for _ in range(100):
                if any(env.step(0)[2:4]):
                    env.step(0) if autoreset else env.reset()
            return horde.weights("return")

    assert weights(False).any()
    assert_array_equal(weights(True), weights(False))


@pytest.mark.filterwarnings("ignore")  # Gymnasium reports a worker's exception as warnings too.
def test_a_worker_process_needs_a_horde_of_its_own():
    def first_predictions(make):
        with closing(gymnasium.vector.AsyncVectorEnv([make], context="fork")) as envs:
            return envs.reset(seed=0)[1]["predictions"]

    env, spec = cartpole()
    with Horde(spec) as horde, pytest.raises(InvalidInput, match="another process"):
        first_predictions(lambda: HordeWrapper(env, horde))
    assert first_predictions(lambda: HordeWrapper(env, Horde(spec)))[0].names == ("return",)


def test_a_vector_environment_is_pointed_to_its_own_wrapper():
    envs = gymnasium.make_vec("FrozenLake-v1", 2)
    assert make_spec(envs) == make_spec(envs.envs[0])
    with Horde(make_spec(envs)) as horde, pytest.raises(InvalidInput, match="HordeVectorWrapper"):
        HordeWrapper(envs, horde)


@pytest.mark.parametrize("env", [gymnasium.make("FrozenLake-v1"), Sampler(spaces.Discrete(2))])
def test_the_spec_can_be_written_as_json_and_remade_in_this_process(env):
    with Horde(make_spec(env)) as horde:
        spec = HordeWrapper(env, horde, prob=np.float32(0.5)).spec
        assert spec.make().horde is horde
        read_back = type(spec).from_json(spec.to_json())
        assert read_back.additional_wrappers[-1].kwargs["prob"] == 0.5
        with pytest.raises(InvalidInput, match="wrap it again"):
            read_back.make()


def test_a_box_action_is_sent_by_its_parts_and_a_bad_one_takes_no_step():
    env = Sampler(spaces.Discrete(2), spaces.Box(np.float32([0, -np.inf]), np.float32([1, np.inf])))
    names = ["throttle", "steer"]
    spec = make_spec(env, actions=names, ranges={"steer": (-2, 2)})
    assert spec["actions"] == {"throttle": [0, 1], "steer": [-2, 2]}
    with Horde(spec) as horde:
        wrapped = HordeWrapper(env, horde, actions=names)
        wrapped.reset(seed=0)
        wrapped.step(np.float32([1.25, -0.5]))
        for bad in ([0.5], [0.5, np.nan], {"throttle": 0, "steer": 0}, "left"):
            with pytest.raises(InvalidInput, match="a finite number for each"):
                wrapped.step(bad)
        assert (horde.latest()["action"], env.steps) == ({"throttle": 1.25, "steer": -0.5}, 1)


def test_an_unbounded_space_asks_for_ranges():
    env = gymnasium.make("CartPole-v1")
    names = ["x", "dt", "angle", "spin rate"]
    with pytest.raises(InvalidInput, match="does not bound dt, spin rate;"):
        make_spec(env, names=names)
    spec = make_spec(env, names=names, ranges={"dt": (-2, 2), "spin rate": None})
    assert spec["sensors"]["x"]["range"] == pytest.approx([-4.8, 4.8])
    assert (spec["sensors"]["dt"], spec["sensors"]["spin rate"]) == ({"range": [-2, 2]}, {})
    largest = np.finfo(np.float32).max
    with pytest.raises(InvalidInput, match="does not bound state;"):
        make_spec(Sampler(spaces.Box(0, largest)))


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (Sampler(spaces.Discrete(2), spaces.Text(5)), {}, "needs Box, Discrete"),
        (Sampler(spaces.Discrete(2), spaces.Box(0, 1, (65,))), {}, "1 to 64"),
        (Sampler(spaces.Discrete(2), spaces.Box(0, np.inf)), {}, "action space does not bound a0"),
        (Sampler(spaces.Discrete(2), spaces.Box(0, 1)), {"ranges": {"a0": None}}, "every part"),
        (Sampler(spaces.Discrete(2), spaces.Box(0, 1, (2,))), {"actions": ["a", "a"]}, "its own"),
        (Sampler(spaces.Discrete(2), spaces.MultiBinary(70)), {}, "at most 256"),
        (Sampler(spaces.Text(5)), {}, "no fixed set"),
        (Sampler(spaces.Discrete(2)), {"names": ["a", "b"]}, "one for each"),
        (Sampler(spaces.Discrete(2)), {"names": ["reward"]}, "two sensors"),
        (Sampler(spaces.Discrete(2)), {"actions": ["a"]}, "one for each"),
        (Sampler(spaces.Discrete(2)), {"ranges": {"stat": (0, 1)}}, "no sensor 'stat'"),
    ],
)
def test_what_cannot_be_streamed_is_explained(env, options, message):
    with pytest.raises(InvalidInput, match=message):
        make_spec(env, **options)


def test_the_cartpole_example_agrees_with_rollouts():
    example = runpy.run_path(Path(__file__).parents[2] / "examples/cartpole.py")
    predicted, true = example["experiment"](steps=20_000, seed=0)
    error = np.sqrt(np.mean((predicted - true) ** 2))
    assert error < 0.4 * true.std()  # The best constant guess is wrong by one standard deviation.


@pytest.mark.slow
def test_what_ifs_on_the_pendulum_agree_with_rollouts():
    errors = pendulum.experiment(steps=20_000, seed=0, states=100)
    assert max(errors["push"][0], errors["damp"][0]) < 0.4  # Of the best constant's.
