"""`horde-ros` among real ROS 2 processes."""

import json
import math
import signal
from itertools import groupby

import pytest

from horde import Horde
from horde.logs.draft import draft_spec
from horde.logs.frames import Frames
from horde.spec import load_spec
from horde.store import recorded_frames
from hordeclient import Client
from tests.logs.bags import nanoseconds
from tests.ros import scene
from tests.ros.rig import encoded, jazzy_bag, one_message
from tests.servers import eventually

pytestmark = pytest.mark.slow

SIMULATED = ("--ros-args", "-p", "use_sim_time:=true")
SPEC = {
    "rate_hz": 20,
    "sensors": {"volts": [0, 20], "speed": [0, 1], "mode": {"values": ["idle", "drive"]}},
    "log": {
        "sensors": {
            "volts": {"topic": "/base/volts", "field": "data"},
            "speed": "cmd_vel.linear.x",
            "mode": {"topic": "/mode", "field": "data"},
        }
    },
    "questions": [
        {"name": name, "reward": "volts", "horizon": 0.2, "average": True}
        for name in ("volts@0.2s", "volts_at_0_2s", "other")
    ],
}


def stored(server):
    return list(recorded_frames(server.data)[1])


def senses(server, **expected):
    """Wait until the server's newest frame has these readings."""

    def arrived():
        frames = stored(server) if server.http.get("/v1/status").json()["step"] else [{"obs": {}}]
        return expected.items() <= (dict.fromkeys(expected) | frames[-1]["obs"]).items()

    eventually(arrived)


@pytest.mark.parametrize("drafted", [True, False])
def test_the_same_messages_give_the_frames_of_a_bag(ros, drafted):
    bag, robot = scene.messages(), ros.robot
    path = bag.save(ros.folder, latched=scene.LATCHED)
    spec = draft_spec([path]).spec() if drafted else load_spec(scene.SPEC)
    server = ros.serve(spec.to_dict())
    ros.node(*SIMULATED)
    types = {"clock": "rosgraph_msgs/msg/Clock"}
    types |= {topic: message.__msgtype__ for _, topic, message in bag.messages}
    for topic, msgtype in types.items():
        robot.advertise(topic, topic, msgtype, latched=topic in scene.LATCHED)
        eventually(lambda topic=topic: robot.subscribers(topic))
    ros.says("/scan", "first message")
    for seconds, topic, message in bag.messages:
        robot.set_clock(nanoseconds(seconds))
        robot.publish(topic, encoded(message))
        robot.settle()
    robot.set_clock(nanoseconds(seconds) + 1)
    with Horde(spec, data=ros.folder / "replayed") as replayed:
        replayed.feed(list(Frames([path], spec)))
    expected = list(recorded_frames(ros.folder / "replayed")[1])
    eventually(lambda: server.http.get("/v1/status").json()["step"] >= len(expected))
    assert list(map(scene.comparable, stored(server))) == list(map(scene.comparable, expected))


def test_bands_are_published_for_the_questions_that_ask(ros):
    soon = {"name": "soon", "reward": "volts", "discount": 0, "interval": 0.9}
    questions = [*SPEC["questions"], soon, soon | {"name": "young", "discount": 0.9999}]
    ros.serve(SPEC | {"questions": questions})
    ros.node()
    heard = {topic: {} for topic in ("low", "predictions", "high")}
    for topic in heard:
        ros.robot.listen(f"/horde/{topic}", "sensor_msgs/msg/JointState")
    ros.robot.start("volts", "number", 12, hz=50)

    def newest_of_one_frame():
        for topic, messages in heard.items():
            for message in ros.robot.take(f"/horde/{topic}"):
                stamp = tuple(message["header"]["stamp"].values())
                messages[stamp] = dict(zip(message["name"], message["position"], strict=True))
        stamps = set.intersection(*map(set, heard.values()))
        found = stamps and [messages[max(stamps)] for messages in heard.values()]
        return found and not math.isnan(found[0]["soon"]) and found

    low, predictions, high = eventually(newest_of_one_frame)
    assert list(low) == list(high) == ["soon", "young"]
    assert low["soon"] < predictions["soon"] < high["soon"]
    assert predictions["soon"] == pytest.approx(12, abs=0.1)
    assert math.isnan(low["young"])
    assert math.isnan(high["young"])


def test_a_named_robot_shares_the_server_with_another(ros):
    server = ros.serve(SPEC)
    with Client(server.url) as client, client.stream(robot="other") as other:
        other.step({"volts": 3})
        ros.node("--robot", "arm 2")
        ros.robot.start("volts", "number", 12, hz=50)
        assert ros.says("server", "as arm 2")["level"] == 0
        eventually(lambda: len(client.robots()) == 2)
        assert next(client.watch(robot="arm 2")).obs["volts"] == 12
        assert other.step({"volts": 3}).step == 2


def test_predictions_are_published(ros):
    server, robot = ros.serve(SPEC), ros.robot
    node = ros.node("--watch", "volts*")
    robot.listen("/horde/predictions", "sensor_msgs/msg/JointState")
    for token in ("volts_at_0_2s", "volts_at_0_2s_2"):
        robot.listen(f"/horde/predictions/{token}", "std_msgs/msg/Float64")
    robot.start("volts", "number", 12, hz=50)
    for token in ("volts_at_0_2s", "volts_at_0_2s_2"):
        topic = f"/horde/predictions/{token}"
        eventually(lambda t=topic: any(abs(m["data"] - 12) < 0.5 for m in robot.take(t)))
    assert ros.says("predictions", "publishing 2")["level"] == 0
    node.send_signal(signal.SIGINT)
    assert node.wait(30) == 0
    assert "Traceback" not in ros.log
    last = robot.take("/horde/predictions")[-1]
    history = server.http.get("/v1/questions/volts@0.2s/history").json()
    stamp = last["header"]["stamp"]["sec"] + last["header"]["stamp"]["nanosec"] / 1e9
    (row,) = [n for n, time in enumerate(history["time"]) if abs(time - stamp) < 1e-5]
    assert last["name"] == ["volts@0.2s", "volts_at_0_2s"]
    assert last["position"][0] == pytest.approx(history["prediction"][row])


def test_alarms_are_published(ros):
    with Horde(SPEC) as usual:
        usual.feed([{"obs": {"volts": 12}}] * 200)
        usual.save(ros.folder / "normal.horde")
    ros.serve(SPEC, "--normal", ros.folder / "normal.horde")
    robot = ros.robot
    ros.node("--watch", "no question")
    for name, kind in (("anomaly", "Float64"), ("alarm", "Bool"), ("blame", "String")):
        robot.listen(f"/horde/{name}", f"std_msgs/msg/{kind}")

    def newest(name):
        return eventually(lambda: robot.take(f"/horde/{name}"))[-1]["data"]

    for volts, alarm in ((12, False), (5, True), (12, False)):
        robot.start("volts", "number", volts, hz=50)
        eventually(lambda alarm=alarm: newest("alarm") is alarm)
        eventually(lambda alarm=alarm: (newest("anomaly") > 1) is alarm)
        assert newest("blame") == "volts"
        robot.withdraw("volts")
    assert "Traceback" not in ros.log


def test_publishers_of_every_kind_come_and_go(ros):
    server, robot = ros.serve(SPEC), ros.robot
    robot.start("mode", "mode", "drive", latched=True)  # Before the node is there.
    robot.advertise("another mode", "/mode", "std_msgs/msg/String")
    ros.node("--ros-args", "-r", "/base/volts:=/battery", "-r", "/battery:=/elsewhere")
    ros.says("/base/volts", "waiting for a publisher (remapped to /battery)")
    ros.says("cmd_vel.linear.x", "waiting for a publisher")

    robot.start("reliable", "number", 1, hz=20, topic="/battery")
    senses(server, volts=1, mode="drive", speed=None)
    # The node must hear a second message, since a first one alone stands for 30 seconds.
    robot.pause("reliable")
    robot.repeat("reliable", encoded(one_message("number", 3)[1]), 20)
    senses(server, volts=3)
    robot.pause("reliable")
    assert ros.says("/base/volts", "stale")["level"] == 1
    ros.says("frames", "waiting for a fresh message")
    robot.start("best effort", "number", 2, hz=20, topic="/battery", reliable=False)
    senses(server, volts=2, mode="drive")

    robot.start("plain", "command", 0.25, 0, hz=20)
    senses(server, speed=0.25)
    robot.pause("plain")  # It stays, silent, while a stamped one takes over.
    senses(server, speed=None)
    other = ros.another_robot()
    other.start("stamped", "command", 0.5, 0, True, hz=20)
    senses(server, speed=0.5)

    for key in ("reliable", "best effort"):
        robot.withdraw(key)
    ros.says("/base/volts", "waiting for a publisher")
    senses(server, volts=None, speed=0.5, mode="drive")
    robot.start("wrong", "sonar", 1, hz=20, topic="/battery")
    ros.says("/base/volts", "waiting for the field data")
    assert "/base/volts: waiting for a publisher" in ros.log
    assert "incompatible" not in ros.log


def test_a_fast_topic_does_not_starve_a_slow_one(ros):
    sources = {"hip": "joints.position.j0", "volts": {"topic": "/base/volts", "field": "data"}}
    log = {"sensors": sources, "stale": 1}
    server = ros.serve({"rate_hz": 20, "sensors": dict.fromkeys(sources), "log": log})
    ros.node()
    bag = jazzy_bag()
    bag.joints(0, **{f"j{n}": 1 for n in range(200)})
    fast, joints = ros.another_robot(), encoded(bag.messages[0][2])
    # rclpy offers subscriptions in the order in which they were made, so the fast one goes first.
    fast.advertise("joints", "/joints", "sensor_msgs/msg/JointState", reliable=False)
    eventually(lambda: fast.subscribers("joints"))
    ros.robot.start("volts", "number", 12, hz=10)
    senses(server, volts=12)
    fast.flood("joints", joints, 5)
    beside = [frame["obs"].get("volts") for frame in stored(server) if frame["obs"].get("hip")]
    assert beside.count(12) > 0.9 * len(beside) > 0


@pytest.mark.parametrize("latched", [False, True])
def test_a_latched_publishers_history_is_not_news(ros, latched):
    server, robot = ros.serve(SPEC), ros.robot
    ros.node()
    robot.start("running", "command", 0.25, 0, hz=20)
    robot.start("first", "number", 1, latched=True)
    senses(server, volts=1)
    # Either kind of visitor makes the node change its subscriptions, as it comes and as it goes.
    robot.start("visitor", "number", 2, hz=1 / 3, latched=latched, reliable=False)
    senses(server, volts=2)
    robot.withdraw("visitor")
    eventually(lambda: ros.says("/base/volts", "")["values"][0]["value"] == "1")
    step = len(stored(server))
    eventually(lambda: len(stored(server)) > step + 30)
    robot.publish("first", encoded(one_message("number", 3)[1]))
    senses(server, volts=3)
    heard = (frame["obs"].get("volts") for frame in stored(server))
    assert [volts for volts, _ in groupby(filter(None, heard))] == [1, 2, 3]


def test_a_latched_message_is_news_if_it_is_the_newest(ros):
    server, robot = ros.serve(SPEC), ros.robot
    node = ros.node()
    robot.start("running", "command", 0.25, 0, hz=20)
    robot.start("volatile", "number", 1, hz=20)
    senses(server, volts=1)
    robot.pause("volatile")
    node.send_signal(signal.SIGSTOP)  # So that it can get the message only as history.
    ros.another_robot().start("latched", "number", 2, latched=True)
    node.send_signal(signal.SIGCONT)
    senses(server, volts=2)


def test_a_clock_that_is_absent_coarse_paused_or_looping(ros):
    server, robot = ros.serve(SPEC), ros.robot
    robot.start("mode", "mode", "drive", latched=True)
    ros.node(*SIMULATED)
    ros.says("clock", "use_sim_time is set, and no time has come")
    robot.start("volts", "number", 1)
    robot.advertise("clock", "/clock", "rosgraph_msgs/msg/Clock")
    eventually(lambda: robot.subscribers("clock") and robot.subscribers("volts"))
    ros.says("/mode", "receiving")

    def play(volts):
        """One second, in steps of five frames."""
        for quarter in range(5):
            robot.set_clock(nanoseconds(quarter / 4))
            robot.publish("volts", encoded(one_message("number", volts)[1]))
            robot.settle()

    play(2)
    ros.says("clock", "paused")
    assert len(stored(server)) == 20
    play(3)
    eventually(lambda: len(stored(server)) == 40)
    frames = stored(server)
    assert [f["time"] for f in frames] == [nanoseconds(n / 20) / 10**9 for n in range(20)] * 2
    assert [bool(f.get("reset")) for f in frames] == [True, *[False] * 19] * 2
    assert [(f["obs"]["volts"], f["obs"]["mode"]) for f in frames] == [
        (volts, "drive") for volts in (2, 3) for _ in range(20)
    ]


def test_a_server_that_is_late_busy_killed_and_changed(ros):
    robot = ros.robot
    robot.listen("/horde/predictions", "sensor_msgs/msg/JointState")
    robot.start("volts", "number", 12, hz=50)
    robot.start("sonar", "sonar", 2, hz=20)
    node = ros.node()
    assert ros.says("server", "is `horde serve` running there?")["level"] == 2
    node.send_signal(signal.SIGSTOP)
    server = ros.serve(SPEC)
    with Client(server.url) as client, client.stream():
        node.send_signal(signal.SIGCONT)
        ros.says("server", "robot")
    senses(server, volts=12)

    server.kill()
    ros.says("server", "reconnecting")
    robot.take("/horde/predictions")
    server.start()
    newest = eventually(lambda: robot.take("/horde/predictions"))[0]["header"]["stamp"]["sec"]
    times = [frame["time"] for frame in stored(server)]
    ticks = [round(20 * (time - times[0])) for time in times]
    assert ticks == list(range(len(ticks)))  # None was lost, and none came twice.
    assert newest > times[-1] - 3

    server.stop()
    changed = {"rate_hz": 5, "sensors": {"far": [0, 4]}, "log": {"sensors": {"far": "sonar.range"}}}
    server.spec_path.write_text(json.dumps(changed))
    server.data = server.folder / "other data"
    server.start()
    senses(server, far=2)
    ros.says("server", "connected")
    ros.says("predictions", "waiting for a question")


def test_what_waiting_cannot_mend_ends_the_node_with_the_reason(ros):
    ros.serve({"rate_hz": 1, "sensors": {"heat": [0, 1]}}, env={"HORDE_TOKEN": "secret"})
    for arguments, token, reason in (
        ((), "wrong", "token"),
        ((), "secret", "'heat' is no field of a topic"),
        (("--url", "nowhere"), "secret", "url: got 'nowhere'"),
        (("--ros-args", "--oops"), "secret", "--oops"),
    ):
        assert ros.node(*arguments, env={"HORDE_TOKEN": token}).wait(60) == 1
        assert reason in ros.log
        assert "Traceback" not in ros.log
