import numpy as np
from pytest import approx

from horde_api.demo import truth, world
from horde_api.demo.robot import Robot


def test_sonars_measure_the_free_floor_anticlockwise_from_ahead():
    facing_up = world.placed(1.0, 0.5, np.pi / 2)
    ahead, left, behind, right = world.sense(facing_up, world.LAMP)["sonar"][::2] + world.RADIUS
    assert (ahead, left, behind, right) == approx((1.5, 1.0, 0.5, 2.0))


def test_light_follows_the_inverse_square_law_and_the_eyes_point_to_the_lamp():
    # One metre along the floor and one metre up is √2 from the lamp: half the light.
    readings = world.sense(world.placed(1.0, 1.0, 0.0), lamp=(1.0, 2.0))
    ahead, left, behind, right = readings["eye"]
    assert readings["light"] == approx(500)
    assert left > ahead == approx(behind)
    assert behind > right


def test_no_robot_leaves_the_arena_and_only_one_at_a_wall_bumps():
    rng = np.random.default_rng(0)
    state, bumps = world.scattered(200, rng), 0
    for _ in range(300):
        state = world.move(state, world.choose(state, rng)[0], rng)
        walls = [state.x, state.y, world.WIDTH - state.x, world.HEIGHT - state.y]
        gap = np.min(walls, axis=0) - world.RADIUS
        assert gap.min() > -1e-9
        assert gap[state.bump] == approx(0, abs=1e-9)
        bumps += state.bump.sum()
    assert bumps > 1000


def test_frames_state_the_true_probability_of_their_action():
    # If they do, 1/prob summed over the frames with one action estimates the number of frames.
    frames = Robot(seed=0).wander(10_000)
    for action in world.ACTIONS:
        weight = sum(1 / frame["prob"] for frame in frames if frame["action"] == action)
        assert weight == approx(len(frames), rel=0.25)


def test_rollouts_agree_with_geometry():
    rng = np.random.default_rng(0)
    start = world.placed(np.array([1.0]), world.LAMP[1], 0.0)
    stop = world.WIDTH - world.RADIUS

    def true(name):
        return truth.roll_out(truth.CHECKED[name][0], start, world.LAMP, 200, rng).mean()

    # The tick in which the robot arrives counts whole: half a tick more, on average.
    assert true("seconds_to_wall") == approx((stop - 1.0) / 0.6 + 0.05, abs=0.03)
    assert true("light_at_wall") == approx(1000 / (1 + (stop - world.LAMP[0]) ** 2))


def test_the_average_of_a_constant_is_that_constant():
    rng = np.random.default_rng(0)
    option = truth.nexting(lambda state, lamp: 7.0, horizon=2)
    returns = truth.roll_out(option, world.scattered(3, rng), world.LAMP, 2, rng)
    assert returns == approx(np.full((3, 2), 7.0), rel=truth.NEGLIGIBLE)
