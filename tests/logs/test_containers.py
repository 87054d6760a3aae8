"""The files and folders that hold messages: odd ones, damaged ones, and those not from ROS."""

import json
import shutil
import sqlite3
import struct
import sys
import tempfile
from contextlib import closing

import mcap.writer
import mcap_protobuf.writer
import pyarrow as pa
import pytest
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto
from google.protobuf.message_factory import GetMessages

from horde.errors import InvalidInput
from horde.logs.draft import draft_spec
from tests.logs.bags import START, BagWriter, nanoseconds, write_mcap, write_ulog
from tests.logs.tools import columns_of, horde, write, write_table

VOLTS = [1, 3, 2, 5, 4, 7]
FLOAT = ("/base/volts", "cdr", "std_msgs/msg/Float64", "ros2msg", b"float64 data")


def cdr(value):
    return b"\0\1\0\0" + struct.pack("<d", value)


GOOD = {FLOAT: [(step / 10, cdr(value)) for step, value in enumerate(VOLTS)]}


def ros_bag(folder, kind, **options):
    bag = BagWriter(kind)
    for step, value in enumerate(VOLTS):
        bag.number(step / 10, value)
    return bag.save(folder, **options)


def volts(path):
    return columns_of(path)["base_volts_data"]


def remarks(path):
    """The draft's comments, unwrapped."""
    return draft_spec([path]).text.replace("\n#  ", "")


@pytest.mark.parametrize(
    ("channel", "data", "reason"),
    [
        (("cdr", "nav/action/Go_Feedback", "unknown", b""), b"1234", "does not define"),
        (("cdr", "my/msg/Odd", "ros2msg", b"float64 ??"), cdr(1), "definitions of their types"),
        (("cdr", "my/msg/Odd", "ros2msg", b"my/Absent inner"), cdr(1), "definitions of their"),
        (("cdr", "my/msg/Odd", "ros2msg", b"float64[9] x"), cdr(1), "cannot be decoded"),
        (("flatbuffer", "Odd", "flatbuffer", b"x"), b"x", "the encoding 'flatbuffer'"),
        (("protobuf", "Odd", "protobuf", b"\xff"), b"", "definitions of their types"),
        (("json",), b'{"words": ["a", "b"]}', "no numbers or text"),
        (("json",), None, "no messages"),
    ],
)
def test_an_unreadable_topic_costs_only_itself(tmp_path, channel, data, reason):
    odd = {("/odd", *channel): [] if data is None else [(0.2, data)]}
    path = write_mcap(tmp_path / "run.mcap", GOOD | odd)
    assert volts(path) == VOLTS
    (note,) = [line for line in remarks(path).splitlines() if "left out /odd" in line]
    assert reason in note
    for source in ("odd.x + 1", {"topic": "/odd", "field": "x"}):
        spec = {"rate_hz": 10, "sensors": {"x": {}}, "log": {"sensors": {"x": source}}}
        with pytest.raises(InvalidInput, match=f"the topic /odd was left out: .*{reason}"):
            columns_of(path, spec)


def test_a_type_that_sqlite_does_not_define_costs_only_its_topic(tmp_path):
    path = ros_bag(tmp_path, "db3")
    with closing(sqlite3.connect(path / "run.db3")) as database, database:
        database.execute("INSERT INTO topics VALUES (9, '/odd', 'my/msg/Odd', 'cdr', ': [', '')")
        database.execute(
            "INSERT INTO message_definitions VALUES (9, 'my/msg/Odd', 'unknown', '', '')"
        )
        database.execute("INSERT INTO messages VALUES (99, 9, ?, x'00')", [nanoseconds(0)])
    assert volts(path) == VOLTS
    assert "/odd (my/msg/Odd): the bag does not define" in remarks(path)


def test_a_broken_message_costs_only_itself(tmp_path):
    path = write_mcap(tmp_path / "run.mcap", {FLOAT: [*GOOD[FLOAT], (0.2, b"\0\1")]})
    assert volts(path) == VOLTS
    assert "1 of the 7 messages of /base/volts" in remarks(path)


def test_definitions_in_idl(tmp_path):
    idl = b"=" * 80 + b"\nIDL: my/msg/V\nmodule my { module msg { struct V { double data; }; }; };"
    channel = ("/base/volts", "cdr", "my/msg/V", "ros2idl", idl)
    assert volts(write_mcap(tmp_path / "run.mcap", {channel: GOOD[FLOAT]})) == VOLTS


@pytest.mark.parametrize("has_header", [True, False])
def test_definitions_in_idl_may_include_others(tmp_path, has_header):
    def part(name, members, *included):
        package, _, kind = name.split("/")
        lines = ["=" * 80, f"IDL: {name}", *(f'#include "{each}.idl"' for each in included)]
        body = f"module {package} {{ module msg {{ struct {kind} {{ {members} }}; }}; }};"
        return "\n".join([*lines, body, ""])

    header, time = "std_msgs/msg/Header", "builtin_interfaces/msg/Time"
    idl = part("my/msg/V", "std_msgs::msg::Header header; double data;", header)
    if has_header:
        idl += part(header, "builtin_interfaces::msg::Time stamp; string frame_id;", time)
        idl += part(time, "int32 sec; uint32 nanosec;")
    stamped = b"\0\1\0\0" + struct.pack("<3I4x", 0, 0, 1)
    messages = [(seconds, stamped + data[4:]) for seconds, data in GOOD[FLOAT]]
    channel = ("/base/volts", "cdr", "my/msg/V", "ros2idl", idl.encode())
    assert volts(write_mcap(tmp_path / "run.mcap", {channel: messages})) == VOLTS


@pytest.mark.parametrize(
    ("channel", "value"),
    [
        (("cdr", "std_msgs/msg/Byte", "ros2msg", b"byte data"), 200),
        (("cdr", "std_msgs/msg/Byte", "", b""), 200),
        (("cdr", "my/msg/Raw", "ros2msg", b"byte[1] data"), 200),
        (("cdr", "std_msgs/msg/Char", "ros2msg", b"char data"), 200),
        (("ros1", "std_msgs/Byte", "ros1msg", b"byte data"), -56),
    ],
)
def test_a_byte_is_signed_only_in_ros_1(tmp_path, channel, value):
    data = b"\0\1\0\0" * (channel[0] == "cdr") + b"\xc8"
    path = write_mcap(tmp_path / "run.mcap", {("/b", *channel): [(0, data)]})
    spec = {"rate_hz": 1, "sensors": {"b": {}}, "log": {"sensors": {"b": "max(b.data)"}}}
    assert columns_of(path, spec)["b"] == [value]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"repeat_schemas": False},
        {"repeat_channels": False},
        {"index_types": mcap.writer.IndexType.CHUNK},
        {"index_types": mcap.writer.IndexType.NONE, "use_statistics": False},
        {"compression": mcap.writer.CompressionType.LZ4},
    ],
)
def test_an_mcap_summary_may_lack_anything_and_chunks_may_overlap(tmp_path, options):
    shuffled = [GOOD[FLOAT][n] for n in (3, 0, 5, 2, 4, 1)]
    path = write_mcap(tmp_path / "run.mcap", {FLOAT: shuffled}, chunk_size=70, **options)
    assert volts(path) == VOLTS


def test_a_topic_that_only_counts_serves_if_nothing_else_does(tmp_path):
    messages = [(n, b"%d" % n) for n in range(30)]
    path = write_mcap(tmp_path / "run.mcap", {("/count", "json"): messages})
    assert columns_of(path)["count_data"] == list(range(30))


def split_bag(folder, parts, pack=False):
    names = [f"run_{n}.mcap" + ".zstd" * pack for n in range(len(parts))]
    for name, messages in zip(names, parts, strict=True):
        data = write_mcap(folder / name, {FLOAT: messages}).read_bytes()
        write(folder / name, pa.compress(data, "zstd", asbytes=True) if pack else data)
    listed = {"rosbag2_bagfile_information": {"relative_file_paths": names}}
    return write(folder / "metadata.yaml", json.dumps(listed)).parent


@pytest.mark.parametrize("wild", [-START, 86_400])
def test_a_wild_time_costs_one_message_in_any_part(tmp_path, wild):
    values = VOLTS * 5
    messages = [(step / 10, cdr(value)) for step, value in enumerate(values)]
    path = split_bag(tmp_path, [messages[:10], [*messages[10:20], (wild, cdr(9))], messages[20:]])
    assert volts(path) == values
    assert "left out 1 of the messages of /base/volts" in remarks(path)


def test_compressed_parts_are_unpacked_one_at_a_time(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    unpacked, copy = [], shutil.copyfileobj

    def counting(*files):
        unpacked.append(len(list(scratch.glob("*/*"))))
        copy(*files)

    monkeypatch.setattr(shutil, "copyfileobj", counting)
    assert volts(split_bag(tmp_path, [[each] for each in GOOD[FLOAT]], pack=True)) == VOLTS
    assert max(unpacked) == 1


@pytest.mark.parametrize("kind", ["mcap", "db3"])
@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("storage_identifier: ", "storage_identifier: '' # "),
        lambda text: text.replace("version: 9", "version: 12"),
        lambda text: text.replace("RIHS01_", "RIHS01_0"),
        lambda text: text.replace("run.", "renamed."),
        lambda text: text[: len(text) // 2] + "[",
        lambda text: "",
    ],
    ids=["no storage", "newer", "hash", "renamed", "cut off", "empty"],
)
def test_odd_metadata_costs_nothing(tmp_path, kind, edit):
    index = ros_bag(tmp_path, kind) / "metadata.yaml"
    assert edit(index.read_text()) != index.read_text()
    write(index, edit(index.read_text()))
    assert volts(index.parent) == VOLTS


@pytest.mark.parametrize("kind", ["mcap", "db3"])
@pytest.mark.parametrize("mode", ["FILE", "MESSAGE"])
def test_compressed_bags(tmp_path, kind, mode):
    assert volts(ros_bag(tmp_path, kind, compression=mode)) == VOLTS


@pytest.mark.parametrize("kind", ["bag", "mcap", "db3"])
@pytest.mark.parametrize("name", ["run 2.bag", "run#2?.mcap", "run.csv"])
def test_a_bag_is_known_by_what_is_in_it(tmp_path, kind, name):
    assert volts(ros_bag(tmp_path, kind).rename(tmp_path / name)) == VOLTS


def test_a_folder_of_tables_is_no_bag_for_having_metadata(tmp_path):
    write_table(tmp_path / "run.csv", x=VOLTS)
    write(tmp_path / "metadata.yaml", "by: me")
    assert columns_of(tmp_path)["x"] == VOLTS
    assert "metadata.yaml" in remarks(tmp_path)


def test_a_folder_of_bags_is_their_episodes(tmp_path):
    shutil.copytree(ros_bag(tmp_path, "db3"), tmp_path / "run2")
    assert columns_of(tmp_path)["reset"] == [True, *[False] * 5] * 2


def test_a_split_bag_outlives_its_last_file(tmp_path):
    for part in range(2):
        write_mcap(tmp_path / f"run_{part}.mcap", {FLOAT: GOOD[FLOAT][3 * part :][:3]})
    write(tmp_path / "run_2.mcap", b"")
    write_mcap(tmp_path / "copy.mcap", GOOD)
    listed = {"relative_file_paths": [f"run_{part}.mcap" for part in range(4)]}
    write(tmp_path / "metadata.yaml", json.dumps({"rosbag2_bagfile_information": listed}))
    found = columns_of(tmp_path)
    assert (found["base_volts_data"], sum(found["reset"])) == (VOLTS, 1)
    assert all(name in remarks(tmp_path) for name in ("run_2.mcap", "run_3.mcap", "copy.mcap"))


def test_an_index_without_its_files_says_so(tmp_path):
    (ros_bag(tmp_path, "db3") / "run.db3").unlink()
    with pytest.raises(InvalidInput, match=r"lists files that are not there: run\.db3"):
        volts(tmp_path / "run")


def test_what_a_killed_recorder_left_in_sqlites_own_log_is_read(tmp_path):
    (ros_bag(tmp_path, "db3") / "metadata.yaml").unlink()
    with closing(sqlite3.connect(tmp_path / "run/run.db3", isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        for n in range(6, 30):
            row = [nanoseconds(n / 10), cdr(n)]
            database.execute("INSERT INTO messages VALUES (NULL, 1, ?, ?)", row)
        shutil.copytree(tmp_path / "run", tmp_path / "left")
    assert volts(tmp_path / "left") == [*VOLTS, *range(6, 30)]


def test_an_mcap_file_that_is_cut_off_is_read_as_far_as_it_goes(tmp_path):
    whole = write_mcap(tmp_path / "whole.mcap", GOOD, use_chunking=False).read_bytes()
    end = whole.index(cdr(VOLTS[-1]))
    for length in range(end - 30, end + 11, 4):
        path = write(tmp_path / "run.mcap", whole[:length])
        assert volts(path) == VOLTS[:-1]
        assert "is cut off" in remarks(path)


def test_damage_inside_an_mcap_file_is_not_read_as_readings(tmp_path):
    plain = mcap_protobuf.writer.CompressionType.NONE
    whole = write_mcap(tmp_path / "run.mcap", GOOD, compression=plain).read_bytes()
    with pytest.raises(InvalidInput, match="it is damaged"):
        volts(write(tmp_path / "run.mcap", whole.replace(cdr(5), cdr(6))))


@pytest.mark.parametrize("name", ["run.bag.active", "run.bag"])
def test_an_unfinished_ros_1_bag_is_called_so(tmp_path, name):
    whole = ros_bag(tmp_path, "bag").read_bytes()
    at = whole.index(b"index_pos=") + 10
    with pytest.raises(InvalidInput, match=r"unfinished ROS 1 bag.*rosbag reindex"):
        volts(write(tmp_path / name, whole[:at] + bytes(8) + whole[at + 8 :]))


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyulog", None)
    monkeypatch.delitem(sys.modules, "horde.logs.bags.ulog", raising=False)
    with pytest.raises(InvalidInput, match=r"pyulog.*`px4` extra"):
        volts(write_ulog(tmp_path / "run.ulg", 0, [], []))


@pytest.mark.parametrize("chunked", [True, False])
def test_json_channels(tmp_path, chunked):
    def records(step):
        stamp = {"sec": step // 10, "nsec": step % 10 * 10**8}
        yield {"timestamp": stamp, "arm": {"q": [step % 3, "1.5"]}, "mode": "ab"[step % 2]}
        if step % 2 == 0:
            yield {"heat": step % 3}

    state = [(n / 10, json.dumps(each).encode()) for n in range(30) for each in records(n)]
    bare = [(n / 10, b"%d" % (n % 4)) for n in range(30)]
    channels = {("/state", "json", "S", "jsonschema", b"{}"): state, ("/bare", "json"): bare}
    path = write_mcap(tmp_path / "run.mcap", channels, use_chunking=chunked)
    assert {name: values[:4] for name, values in columns_of(path).items() if "_" in name} == {
        "bare_data": [0, 1, 2, 3],
        "state_arm_q": [[0, 1.5], [1, 1.5], [2, 1.5], [0, 1.5]],
        "state_mode": ["a", "b", "a", "b"],
        "state_heat": [0, 0, 2, 2],
    }


def test_protobuf_channels(tmp_path):
    double, message, repeated = 1, 11, 3
    fields = [
        {"name": "speed", "number": 1, "type": double},
        {"name": "cells", "number": 2, "type": double, "label": repeated},
        {"name": "trailer", "number": 3, "type": message, "type_name": "Cart"},
        {"name": "others", "number": 4, "type": message, "type_name": "Cart", "label": repeated},
    ]
    cart = DescriptorProto(name="Cart", field=fields)
    file = FileDescriptorProto(name="cart.proto", syntax="proto3", message_type=[cart])
    make = GetMessages([file])["Cart"]
    with mcap_protobuf.writer.Writer(str(path := tmp_path / "run.mcap")) as writer:
        for n in range(4):
            trailer = make(speed=5 + n) if n > 1 else None
            content = make(speed=n % 2, cells=[n, 2 * n], trailer=trailer, others=[make()])
            writer.write_message("/cart", content, nanoseconds(n), 0)
    found = columns_of(path)
    assert found["cart_speed"] == [0, 1, 0, 1]  # A zero is not sent, and is not missing.
    assert found["cart_cells"] == [[n, 2 * n] for n in range(4)]
    assert found["cart_trailer_speed"] == [None, None, 7, 8]
    assert "left out cart.others: lists of messages" in remarks(path)


def test_ulog(tmp_path):
    formats = ["gyro:uint64_t timestamp;float[2] rate;", "battery:uint64_t timestamp;float volts;"]
    formats.append("mission:uint64_t timestamp;float count;")
    messages = [("mission", 0, struct.pack("<Qf", 10**12, 3))]  # From before the last boot.
    for n in range(6):
        time = 5_000_000 + 100_000 * n
        messages.append(("gyro", 0, struct.pack("<Q2f", time, n, -n)))
        messages.append(("battery", 0, struct.pack("<Qf", time, VOLTS[n])))
        if n % 2 == 0:
            messages.append(("battery", 1, struct.pack("<Qf", time, 20 - n)))
    path = write_ulog(tmp_path / "run.ulg", 5_000_000, formats, messages)
    # A message of a topic that was never announced makes the library print a warning.
    write(path, path.read_bytes() + struct.pack("<HBHQ", 10, ord("D"), 77, 0))
    found = columns_of(path, write(tmp_path / "spec.yaml", horde("init", path)))
    assert found["time"] == pytest.approx([5 + n / 10 for n in range(6)])
    assert found["gyro_rate"] == [[n, -n] for n in range(6)]
    assert (found["battery_volts"], found["battery_1_volts"]) == (VOLTS, [20, 20, 18, 18, 16, 16])
