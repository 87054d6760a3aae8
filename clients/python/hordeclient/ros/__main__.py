"""The command line of `horde-ros`."""

import argparse
import logging
import signal
import sys
import threading

from hordeclient import HordeError


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="horde-ros",
        usage="%(prog)s [--url URL] [--robot NAME] [--watch PATTERN] [--ros-args ...]",
        description="Send the topics that the server's spec names, and publish its predictions. "
        "A token is taken from $HORDE_TOKEN.",
    )
    parser.add_argument("--url", help="of the server; by default $HORDE_URL, or port 8000 here")
    parser.add_argument(
        "--robot", metavar="NAME", help="this robot's name, if several share the server"
    )
    parser.add_argument(
        "--watch",
        action="append",
        metavar="PATTERN",
        help="the questions to publish, with * and ?; may be repeated; by default all",
    )
    parser.parse_known_args()  # So that --help needs no ROS.
    try:
        import rclpy
        from rclpy.signals import SignalHandlerOptions
        from rclpy.utilities import remove_ros_args

        from hordeclient.ros.node import HordeNode
    except ImportError as error:
        sys.exit(
            f"Error: horde-ros needs ROS 2, which {sys.executable} cannot import ({error}).\n"
            "Run `source /opt/ros/DISTRO/setup.bash` first, and install the client for the Python "
            "of that distribution, in a virtual environment with --system-site-packages if in any."
        )
    logging.getLogger("hordeclient").setLevel(logging.ERROR)  # The node says these things itself.
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    try:
        options = parser.parse_args(remove_ros_args()[1:])
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        sys.exit(f"Error: --ros-args: {error}")
    try:
        HordeNode(options.url, options.watch or ["*"], options.robot).run(stop)
    except HordeError as error:
        sys.exit(f"Error: {error}")
    finally:
        rclpy.shutdown()


if __name__ == "__main__":
    main()
