"""A table as people save it gives the frames of a clean one, or a message that names the cause."""

import json
import re

import pyarrow as pa
import pyarrow.parquet
import pytest

from horde.errors import InvalidInput
from horde.logs.frames import Frames
from tests.logs.tools import frames_of, write, write_table

SPEC = {
    "rate_hz": 2,
    "sensors": {"light": [0, 2000], "temp": [-30, 30], "mode": {"values": ["idle", "drive"]}},
    "actions": ["left", "right"],
}
CLEAN = """\
time,light,temp,mode,action
0.5,1200,20.5,idle,left
1.0,1300,-20.25,drive,right
1.5,14,,idle,left
2.0,12,0.5,drive,right
"""
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def frame(time, light, temp, mode, action):
    obs = {"light": light, "temp": temp, "mode": mode}
    rest = {"prob": None, "reset": time == 0.5, "terminal": False}
    return {"obs": obs, "action": action, "time": time, **rest}


FRAMES = [
    frame(0.5, 1200, 20.5, "idle", None),
    frame(1.0, 1300, -20.25, "drive", "left"),
    frame(1.5, 14, None, "idle", "right"),
    frame(2.0, 12, 0.5, "drive", "left"),
]

SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",,", ",nan,").replace(",", "   "),
    "spaces and decimal commas": EUROPEAN.replace(";;", ";NA;").replace(";", " "),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "title": "Run 3, in the lab\n\n" + CLEAN,
    "title padded by a spreadsheet": "Run 3,,,,\nRate,2,,,\n,,,,\n" + CLEAN,
    "separator hint": "sep=;\n" + EUROPEAN,
    "comments": "# by logger 2\n" + HEADER + ROWS[0] + "# a bump\n" + "".join(ROWS[1:]),
    "header as a comment": "# " + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n \n,,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on rows only": HEADER + "".join(ROWS).replace("\n", ",\n"),
    "padded": CLEAN.replace(",", " , "),
    "padded and quoted": re.sub(r"([^,\n]+)", r' "\1"', CLEAN),
    "capitals": CLEAN.upper(),
    "actions by index": CLEAN.replace("left", "0").replace("right", "1.0"),
    "n/a": CLEAN.replace(",,", ",N/A,"),
    "exponents": CLEAN.replace("1200", "1.2E+03"),
    "the index of pandas": "".join(f"{i or ''},{line}" for i, line in enumerate([HEADER, *ROWS])),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_it_reads_as_the_clean_table(tmp_path, text):
    assert frames_of(write(tmp_path / "log.csv", text), SPEC) == FRAMES


REFUSED = {
    r"line 3, column 'light': 'about 1300' is not a number": CLEAN.replace("1300", "about 1300"),
    r"line 5, column 'light': 'x'": CLEAN.replace("\n", "\n\n").replace("1300", "x"),
    r"line 2, column 'light': '1,200'.*thousands": CLEAN.replace("1200", '"1,200"'),
    r"line 2, column 'light': '1.200'.*thousands": EUROPEAN.replace("1200", "1.200"),
    r"line 2, column 'light': 'lux'.*units": HEADER + "s,lux,C,,\n" + "".join(ROWS),
    r"line 6, column 'time': 'Total'": CLEAN + "Total,2526,0.75,,\n",
    r"line 3, column 'action'.*did you mean 'right'": CLEAN.replace("right", "rihgt", 1),
    r"line 3, column 'mode'.*'park'": CLEAN.replace("drive", "park", 1),
    r"line 3: rows have 5 cells.*this one has 6": CLEAN.replace("-20.25", "-20,25"),
    r"line 3: a quotation mark": CLEAN.replace("drive", '"dri\nve"', 1),
    r"line 1: 2 columns are named 'light'": CLEAN.replace("temp", "light"),
    r"line 1: is neither a row of data nor a header": CLEAN.replace(",action", ""),
    r"unknown column 'light'; did you mean 'ligth'": CLEAN.replace("light", "ligth"),
    r"unknown column 'light'; choose from column1": "".join(ROWS),
    r"not UTF-8": CLEAN.encode("utf-16"),
    r"holds no rows": HEADER,
    r"is empty": "",
    r"sort the rows": HEADER + "".join(reversed(ROWS)),
    r"rows are 500 s apart.*millis / 1000": re.sub(r"(?m)^(\d)\.(\d)", r"\1\g<2>00", CLEAN),
}


@pytest.mark.parametrize("message", REFUSED)
def test_it_names_the_cause(tmp_path, message):
    with pytest.raises(InvalidInput, match=message):
        frames_of(write(tmp_path / "log.csv", REFUSED[message]), SPEC)


def test_line_numbers_hold_far_into_a_file(tmp_path):
    path = write(tmp_path / "log.csv", "x\n" + "1\n\n" * 3000 + "oops\n")
    with pytest.raises(InvalidInput, match="line 6002, column 'x'"):
        frames_of(path, {"rate_hz": 1, "sensors": {"x": {}}})


def test_one_column_of_decimal_commas_is_not_taken_for_two(tmp_path):
    with pytest.raises(InvalidInput, match="line 1"):
        frames_of(write(tmp_path / "log.csv", "temp\n20,5\n21,5\n22,25\n"))


def test_a_comma_that_could_mark_thousands_needs_a_verdict(tmp_path):
    path = write(tmp_path / "log.csv", "x;y\n1,234;1\n2,345;2\n")
    spec = {"rate_hz": 1, "sensors": {"x": {}}}
    with pytest.raises(InvalidInput, match=r"log\.decimal"):
        frames_of(path, spec)
    assert frames_of(path, spec | {"log": {"decimal": ","}})[0]["obs"] == {"x": 1.234}


def test_without_a_header_no_row_is_lost(tmp_path):
    sources = {"light": "column2", "temp": "column3", "mode": "column4"}
    log = {"time": "column1", "action": "column5", "sensors": sources}
    assert frames_of(write(tmp_path / "log.csv", "".join(ROWS)), SPEC | {"log": log}) == FRAMES


@pytest.mark.parametrize(
    "times",
    [
        ("2024-01-31T23:59:59.5Z", "2024-02-01T01:00:00+01:00", "2024-02-01T00:00:00.5Z"),
        ("31/01/2024 23:59:59.5", "01/02/2024 00:00:00", "01/02/2024 00:00:00.5"),
        ("1/12/2024 23:59:59.5", "1/13/2024 00:00:00", "1/13/2024 00:00:00.5"),
        ("31.01.2024 23:59:59,5", "01.02.2024 00:00:00", "01.02.2024 00:00:00,5"),
        ("9:59:59.5", "10:00:00", "10:00:00.5"),
    ],
)
def test_dates_become_seconds(tmp_path, times):
    path = write(tmp_path / "log.csv", "when;x\n" + "".join(f"{t};{len(t)}\n" for t in times))
    spec = {"rate_hz": 2, "sensors": {"x": {}}, "log": {"time": "when"}}
    seconds = [frame["time"] for frame in frames_of(path, spec)]
    assert [second - seconds[0] for second in seconds] == [0, 0.5, 1]


def test_a_date_is_refused_where_its_order_matters(tmp_path):
    times = ["01/02/2024 23:59:59", "02/02/2024 00:00:00"]
    path = write_table(tmp_path / "log.csv", time=times, x=[1, 2])
    spec = {"rate_hz": 1, "sensors": {"x": {}}}
    with pytest.raises(InvalidInput, match=r"line 3, column 'time'.*day first.*date_format"):
        frames_of(path, spec)
    first, second = frames_of(path, spec | {"log": {"date_format": "%d/%m/%Y %H:%M:%S"}})
    assert second["time"] - first["time"] == 1


RECORDS = [
    {"time": f["time"], **f["obs"], "action": ["left", "right"][i % 2]}
    for i, f in enumerate(FRAMES)
]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.mark.parametrize(
    ("name", "text"), [("log.csv", CLEAN + "2.5,1"), ("log.json", JSON_LINES + '{"time": 2.')]
)
def test_a_last_line_that_is_cut_off_is_left_out_with_a_note(tmp_path, name, text):
    path = write(tmp_path / name, text)
    frames = Frames([path], SPEC)
    assert frames.check() == 4
    assert "cut off" in frames.notes[0]
    assert frames_of(path, SPEC) == FRAMES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (JSON_LINES.replace("1300", "13 00"), "line 2: is not JSON"),
        (JSON_LINES.replace("1300", '"bright"'), "line 2, column 'light': 'bright'"),
        (JSON_LINES.replace("1300", "[1, 2]"), "line 2, column 'light'"),
        (json.dumps(RECORDS), "line 1: holds no object"),
        ("[" * 100_000 + "\n", "line 1: is nested too deeply"),
    ],
    ids=["syntax", "text", "list", "array", "nesting"],
)
def test_json_lines_name_the_cause(tmp_path, text, message):
    with pytest.raises(InvalidInput, match=message):
        frames_of(write(tmp_path / "log.jsonl", text), SPEC)


def test_a_key_may_be_nested_and_appear_late(tmp_path):
    path = write(tmp_path / "log.jsonl", '{"a": 1}\n' * 2000 + '{"arm": {"joints": [1, 2.5]}}\n')
    log = {"sensors": {"q": "arm.joints", "elbow": "arm.joints[1] * 2"}}
    frames = frames_of(path, {"rate_hz": 1, "sensors": {"q": {"size": 2}, "elbow": {}}, "log": log})
    assert frames[0]["obs"] == {"q": [None, None], "elbow": None}
    assert frames[-1]["obs"] == {"q": [1, 2.5], "elbow": 5}


def test_parquet_with_its_own_types(tmp_path):
    table = pa.Table.from_pylist(RECORDS)
    table = table.set_column(
        0, "time", pa.array([500, 1000, 1500, 2000], pa.timestamp("ms", "UTC"))
    )
    table = table.set_column(3, "mode", table["mode"].dictionary_encode())
    table = table.set_column(2, "body", pa.array([{"temp": r["temp"]} for r in RECORDS]))
    path = tmp_path / "log.parquet"
    pyarrow.parquet.write_table(table, path)
    assert frames_of(path, SPEC | {"log": {"sensors": {"temp": "body.temp"}}}) == FRAMES
    with pytest.raises(InvalidInput, match="damaged or cut off"):
        frames_of(write(path, path.read_bytes()[:-20]), SPEC)
