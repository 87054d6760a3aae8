"""What the service will take from, and hold for, its clients. docs/operating.md states each."""

from horde.stream.fields import MAX_ROBOTS

MIB = 1 << 20

BODY_BYTES = 16 * MIB
"""One request body or one socket message."""
BODY_VALUES = 2_000_000
"""Keys, values, lists and maps in one body: decoded, a byte can become a hundred."""
BODY_DEPTH = 32
BODY_SECONDS = 60.0
"""The time in which a body must arrive."""

SMALL_BODY_BYTES = 64 * 1024
"""A body up to this size is decoded on the spot, and never refused for others' uploads."""
UPLOAD_BYTES = 64 * MIB
"""All the larger bodies being held at once."""
UNSENT_BYTES = 64 * MIB
"""All the replies that clients have yet to take, before stalled connections are dropped."""
STALL_SECONDS = 60.0
"""The time for which a reader may take nothing."""

REQUESTS = 256
"""HTTP requests in progress, not counting frames and health checks."""
DOWNLOADS = 4
"""Models being handed out, each from a temporary file."""
ROBOT_SOCKETS = MAX_ROBOTS
READERS = 64
READER_HZ = 1000.0
READER_BYTES_PER_SECOND = 100 * MIB
"""Shared between all readers: copying their messages takes turns with the robot's."""
PAGE = 10_000
METRIC_PREDICTIONS = 10_000
"""Series of predictions in one scrape: its questions times the robots."""
PATTERNS = 1000
QUERY_BYTES = 256 * 1024
"""A URL's query, with room for that many names of the greatest length."""
READ_AT_ONCE = 2500
"""Questions whose action values or what-ifs are read with no frame in between."""
CANDIDATES_AT_ONCE = 512
ANSWERS_AT_ONCE = 16_384
"""Likewise for a what-if with a list: its candidates, and those times its questions."""

ROBOT_PING_SECONDS = 1.0
ROBOT_SILENCE_SECONDS = 5.0
"""After this long without a frame or an answer to a ping, the robot's connection is dead."""
