import httpx
import numpy as np
import pytest

from horde import Horde
from horde.spec import load_spec
from horde_api.demo import SPEC, world
from horde_api.demo.robot import Robot
from horde_api.demo.routes import arena_router
from horde_api.server import Access, Server


@pytest.fixture
def arena():
    spec = load_spec(SPEC).to_dict()
    spec["questions"] = spec["questions"][:1]
    robot = Robot(seed=0)
    options = {"port": 0, "routers": [arena_router(robot)], "access": Access("write", "read")}
    headers = {"Authorization": "Bearer write"}
    with (
        Server(lambda: Horde(spec), **options) as server,
        httpx.Client(base_url=f"{server.url}/v1/demo", headers=headers, trust_env=False) as http,
    ):
        yield robot, server, http


def test_the_floor_holds_the_prediction_for_each_spot(arena):
    robot, server, http = arena
    frames = [robot.put_down(robot.state), *robot.wander(8000)]
    server.call(lambda horde: horde.feed(frames))
    reply = http.get("/floor", params={"question": "seconds_to_wall", "heading": np.pi / 2})
    floor = np.array(reply.json()["predictions"])
    y = (np.arange(len(floor)) + 0.5) * world.HEIGHT / len(floor)
    seconds = (world.HEIGHT - world.RADIUS - y) / world.SPEED[world.FORWARD]
    np.testing.assert_allclose(np.median(floor, axis=1), seconds, atol=0.3)
    assert server.call(lambda horde: horde.status())["step"] == len(frames)


def test_the_lamp_and_the_driver_can_be_changed(arena):
    robot, server, http = arena
    server.call(lambda horde: horde.add(load_spec(SPEC).questions))
    http.put("/lamp", json={"x": 0.75, "y": 0.5})
    http.put("/driver", json={"driver": "seek"})
    seen = http.get("/arena").json()
    assert (seen["lamp"], seen["driver"]) == ({"x": 0.75, "y": 0.5}, "seek")
    assert (seen["robot"]["x"], seen["robot"]["y"]) == (0.75, 0.5)
    assert robot.obey("left")["obs"]["light"] == pytest.approx(world.LAMP_LUX, abs=10)


def test_refusals_name_the_cause_and_change_nothing(arena):
    robot, _, http = arena
    reader = {"Authorization": "Bearer read"}
    for reply, status, cause in [
        (http.put("/lamp", json={"x": 9, "y": 1}), 422, "x"),
        (http.put("/lamp", json={"x": "NaN", "y": 1}), 422, "x"),
        (http.put("/driver", json={"driver": "fly"}), 422, "wander"),
        (http.get("/floor?question=seconds_to_wall&heading=inf"), 422, "heading"),
        (http.get("/floor?question=seconds*"), 404, "seconds*"),
        (http.put("/lamp", json={"x": 1, "y": 1}, headers=reader), 403, "token"),
    ]:
        assert reply.status_code == status
        assert cause in reply.json()["detail"]
    assert (robot.lamp, robot.driver) == (world.LAMP, "wander")
