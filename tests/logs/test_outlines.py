"""An example that is found by a message's outline must be as good as decoding the message."""

import numpy as np
import pytest
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from horde.logs.bags.decoders import decoder_for
from horde.logs.bags.storage import Channel

NAME = "my/msg/Odd"
DEFINITION = f"""
uint8 small
float64[] position
Nothing nothing
int16[3] fixed
Part[] parts
bool flag
float32[] velocity
string[] name
float64 last
string frame_id
{"=" * 80}
MSG: my/Part
string label
int64 size
{"=" * 80}
MSG: my/Nothing
"""


@pytest.mark.parametrize("encoding", ["ros1", "little", "big"])
def test_an_example_has_the_fields_of_the_message(encoding):
    store, random = get_typestore(Stores.EMPTY), np.random.default_rng(0)
    store.register(get_types_from_msg(DEFINITION, NAME))
    odd, part, nothing = (store.types[f"my/msg/{name}"] for name in ("Odd", "Part", "Nothing"))
    kind = "ros1" if encoding == "ros1" else "cdr"
    decoder = decoder_for(Channel("/odd", NAME, kind, "ros2msg", DEFINITION.encode()))
    examples = []
    for _ in range(600):
        positions, velocities, parts, names, frame = random.integers(2, size=5)
        x = random.random()
        head = int(200 * x), np.full(positions, x), nothing(), np.full(3, 999 * x, np.int16)
        middle = [part("p", int(1e9 * x))] * parts, x > 0.5, np.full(2 * velocities, x, np.float32)
        message = odd(*head, *middle, ["ab"[names]], x, "yz"[frame])
        if kind == "ros1":
            raw = bytes(store.serialize_ros1(message, NAME))
        else:
            raw = bytes(store.serialize_cdr(message, NAME, little_endian=encoding == "little"))
        example, decoded = decoder.example(raw), decoder(raw)
        assert (example.source, example.unread) == (decoded.source, decoded.unread)
        examples.append(example)
        with pytest.raises((SerdeError, UnicodeDecodeError, AssertionError)):  # By its version.
            decoder.example(raw[:-2] + b"\xff\xff")
    assert len(set(map(id, examples))) == 2**5  # One for each outline.
