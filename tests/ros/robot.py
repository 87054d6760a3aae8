"""A ROS 2 node that does as it is told: each line of input is a call, answered by a line."""

import json
import sys
import threading
import time
from collections import defaultdict
from importlib import import_module

import rclpy
from rcl_interfaces.srv import ListParameters
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rosgraph_msgs.msg import Clock

rclpy.init()
node = rclpy.create_node("robot")
horde = node.create_client(ListParameters, "/horde/list_parameters")
publishers, repeating = {}, {}
sent, received = defaultdict(list), defaultdict(list)


def kind(msgtype):
    package, _, name = msgtype.split("/")
    return getattr(import_module(f"{package}.msg"), name)


def advertise(key, topic, msgtype, reliable=True, latched=False):
    qos = QoSProfile(
        depth=10,
        reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
    )
    publishers[key] = node.create_publisher(kind(msgtype), topic, qos)


def subscribers(key):
    return publishers[key].get_subscription_count()


def publish(key, data):
    publishers[key].publish(bytes.fromhex(data))


def repeat(key, data, hz):
    def loop():
        due = time.monotonic()
        while not stop.wait(max((due := due + 1 / hz) - time.monotonic(), 0)):
            sent[key].append(time.time())
            publish(key, data)

    stop = threading.Event()
    repeating[key] = stop, threading.Thread(target=loop, daemon=True)
    repeating[key][1].start()


def flood(key, data, seconds):
    """Publish for a while, faster than any node can take messages."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for _ in range(20):
            publish(key, data)
        time.sleep(0.001)


def pause(key):
    """Stop repeating, and return when each message was sent."""
    stop, thread = repeating.pop(key)
    stop.set()
    thread.join()
    return sent.pop(key, [])


def withdraw(key):
    if key in repeating:
        pause(key)
    node.destroy_publisher(publishers.pop(key))


def set_clock(nanoseconds):
    publishers["clock"].publish(Clock(clock=rclpy.time.Time(nanoseconds=nanoseconds).to_msg()))
    settle()


def settle():
    """Return once the other node has handled what was published: it takes topics before calls."""
    horde.wait_for_service()
    done = threading.Event()
    while not done.is_set():  # A first request is lost if the reply's way is not yet discovered.
        horde.call_async(ListParameters.Request()).add_done_callback(lambda _: done.set())
        done.wait(2)


def plain(value):
    if hasattr(value, "get_fields_and_field_types"):
        return {name: plain(getattr(value, name)) for name in value.get_fields_and_field_types()}
    if isinstance(value, bytes):
        return value[0]
    return value if isinstance(value, str | int | float) else [plain(item) for item in value]


def listen(topic, msgtype):
    node.create_subscription(
        kind(msgtype), topic, lambda message: received[topic].append((time.time(), message)), 100
    )


def take(topic):
    """Return the messages that have come since the last call, each with its time as `at`."""
    taken = [received[topic].pop(0) for _ in range(len(received[topic]))]
    return [plain(message) | {"at": at} for at, message in taken]


def spin():
    while True:
        with lock:
            rclpy.spin_once(node, timeout_sec=0.05)
        while is_waiting:
            time.sleep(0.001)


# Publishers and subscriptions may not come or go while the executor waits on them.
lock, is_waiting = threading.Lock(), False
threading.Thread(target=spin, daemon=True).start()
for line in sys.stdin:
    name, args, options = json.loads(line)
    if is_waiting := name in ("advertise", "withdraw", "listen"):
        with lock:
            result = globals()[name](*args, **options)
        is_waiting = False
    else:
        result = globals()[name](*args, **options)
    print(json.dumps(result), flush=True)
