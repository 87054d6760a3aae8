"""A table as people save it gives the frames of a clean one, or a message that names the cause."""

import gzip
import json
import re

import pyarrow as pa
import pyarrow.parquet
import pytest

from horde.errors import InvalidInput
from horde.logs.frames import Frames
from tests.logs.tools import columns_of, frames_of, horde, notes_on, write, write_table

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
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "thousands": CLEAN.replace("1200", '"1,200"'),
    "thousands beside decimal commas": EUROPEAN.replace("1200", "1.200"),
    "Unicode minus": CLEAN.replace("-", "−"),
    "units": HEADER + "s,lux,C,,\n" + "".join(ROWS),
    "a ruled header": HEADER + "----,-----,----,----,------\n" + "".join(ROWS),
    "TOA5": "TOA5,Roof,CR1000,7,OS32\n" + HEADER + "TS,lx,Deg C,,\n,Avg,Smp,,\n" + "".join(ROWS),
    "groups above the header": ",Body,,Brain,\n" + CLEAN,
    "a long preamble": "".join(f"Setting {n},{n}\n" for n in range(700)) + CLEAN,
    "a long comment": "# a line\n" * 700 + CLEAN,
    "a name for no cells": CLEAN.replace("action", "action,comment"),
    "a cell that spans lines": CLEAN.replace("\n", ',"a\nb"\n'),
    "a column with other delimiters": HEADER[:-1] + ",x\n" + "".join(ROWS).replace("\n", ",a;b\n"),
    "zeros after a loss of power": CLEAN + "\0" * 512,
    "the index of pandas": "".join(f"{i or ''},{line}" for i, line in enumerate([HEADER, *ROWS])),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_it_reads_as_the_clean_table(tmp_path, text):
    assert frames_of(write(tmp_path / "log.csv", text), SPEC) == FRAMES


LEFT_OUT = {
    "totals, in line 6": CLEAN + "Total,2526,0.75,,\n",
    "no time that can be read, in line 3": CLEAN.replace("1.0,", "Paused,0,0,,\n1.0,"),
    "5 cells, in line 3 and 1 more": CLEAN.replace("1.0,", "0.7,1,2,3,4,5\n0.8,1\n1.0,"),
    "5 cells, in line 4": CLEAN.replace("1.5,", 'Battery "low\n1.5,'),
    "5 cells, in line 5": CLEAN.replace("2.0,", '1.7,"3\n2.0,'),
    "header where it comes again, in line 4": CLEAN.replace("1.5,", HEADER + "1.5,"),
    "'Bad' in temp": CLEAN.replace(",,", ",Bad,"),
    "line 7: 'about 3' in temp": CLEAN.replace("\n", "\n\n").replace(",,", ",about 3,"),
}


@pytest.mark.parametrize("note", LEFT_OUT)
def test_an_odd_row_or_word_costs_only_itself(tmp_path, note):
    path = write(tmp_path / "log.csv", LEFT_OUT[note])
    assert frames_of(path, SPEC) == FRAMES
    assert note in notes_on(path, SPEC)


REFUSED = {
    r"line 2, column 'light': holds text such as 'lo'": re.sub(r",1\d+,", ",lo,", CLEAN),
    r"line 6, column 'light': '<5' is not a number": CLEAN + "3,<5,0,,\n" * 4 + "3,5,0,,\n" * 9,
    r"line 6: rows have 5 cells.*this one has 2, and many": CLEAN + "3,1\n" * 40 + ROWS[0] * 70,
    r"line 3, column 'action'.*did you mean 'right'": CLEAN.replace("right", "rihgt", 1),
    r"line 3, column 'mode'.*'park'": CLEAN.replace("drive", "park", 1),
    r"line 1: is neither a row of data nor a header": CLEAN.replace(",action", ""),
    r"unknown column 'light'; did you mean 'ligth'": CLEAN.replace("light", "ligth"),
    r"unknown column 'light'; choose from column1": "".join(ROWS),
    r"is not text": gzip.compress(CLEAN.encode()),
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
    assert "line 6002: 'oops' in x" in notes_on(path, {"rate_hz": 1, "sensors": {"x": {}}})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-be"])
def test_names_and_labels_are_the_same_in_each_encoding(tmp_path, encoding):
    text = "Größe (µm)\tÉtat\n" + "1\tarrêté\n2\t5 €\n3\tarrêté\n" * 3
    found = columns_of(write(tmp_path / "log.txt", text.encode(encoding)))
    assert list(found.values())[:2] == [[1, 2, 3] * 3, ["arrêté", "5 €", "arrêté"] * 3]
    assert list(found)[1] == "État"


def test_a_second_run_may_bring_its_own_preamble_clock_and_order_of_columns(tmp_path):
    def run(number, names, cells):
        rows = "".join(cells.format(t=t, a=t % 7, b=t % 3 + 10) + "\n" for t in range(300))
        return f"Run,{number},\n{names}\n(unit),(unit),(unit)\n{rows}"

    text = run(1, "time,a,b", "{t},{a},{b}") + run(2, "time,b,a,c", "{t},{b},{a},9")
    path = write(tmp_path / "log.csv", text)
    found = columns_of(path)
    assert found["time"] == [*range(300)] * 2
    assert found["a"] == [t % 7 for t in found["time"]]
    assert found["b"] == [t % 3 + 10 for t in found["time"]]
    assert "left out the column c" in notes_on(path)
    assert "1 where time ran backwards" in horde("replay", path)


def test_rows_may_leave_off_their_last_empty_cells(tmp_path):
    rows = "".join(f"{n},{n % 7}" + ",on" * (n % 3 > 0) + "\n" for n in range(90))
    path = write(tmp_path / "log.csv", f"time,x,note\n{rows}")
    assert columns_of(path)["x"] == [n % 7 for n in range(90)]


def test_the_unit_under_a_clock_gives_the_rate(tmp_path):
    rows = "".join(f"{n},{n * n % 11}\n" for n in range(50))
    path = write(tmp_path / "log.csv", f"offset,force\n[ms],[N]\n{rows}")
    assert columns_of(path)["time"] == [n / 1000 for n in range(50)]


@pytest.mark.parametrize("has_times", [False, True])
def test_labview(tmp_path, has_times):
    preamble = (
        "LabVIEW Measurement\t\nDecimal_Separator\t,\nTime\t06:00:00\n***End_of_Header***\t\n"
    )
    preamble += "\t\nSamples\t40\t40\t\nX_Dimension\tTime\tTime\t\nDelta_X\t2,5\t2,5\t\n"
    preamble += "***End_of_Header***\t\t\t\nX_Value\tforce\tsupply\tComment\n"
    rows = [f"{2.5 * n if has_times else ''}\t{n % 7}.25\t{n % 3}" for n in range(40)]
    rows[9] += "\tbumped"
    found = columns_of(write(tmp_path / "log.lvm", preamble + "\n".join(rows).replace(".", ",")))
    assert found["time"] == [2.5 * n for n in range(40)]
    assert found["force"] == [n % 7 + 0.25 for n in range(40)]
    assert found["supply"] == [n % 3 for n in range(40)]


def test_columns_of_one_name_are_told_apart_in_every_format(tmp_path):
    rows = [(1, 5, 2), (3, 6, 4)]
    csv = write(
        tmp_path / "log.csv", "a,b,a\n" + "".join("{},{},{}\n".format(*row) for row in rows)
    )
    lines = "".join('{{"a": {}, "b": {}, "a": {}}}\n'.format(*row) for row in rows)
    table = pa.table(list(map(list, zip(*rows, strict=True))), names=["a", "b", "a"])
    pyarrow.parquet.write_table(table, tmp_path / "log.parquet")
    for path in (csv, write(tmp_path / "log.jsonl", lines), tmp_path / "log.parquet"):
        assert [frame["obs"] for frame in frames_of(path)] == [
            {"a": 1, "b": 5, "a_2": 2},
            {"a": 3, "b": 6, "a_2": 4},
        ]
        assert "a (2)" in notes_on(path)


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
        ("9:59:59.5 a", "10:00:00 a", "10:00:00.5 AM"),
        ("31-Jan-24 23:59:59.5", "01-Feb-24 00:00:00", "01-Feb-24 00:00:00.5"),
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
        (JSON_LINES.replace('"', "'"), "line 1: is not JSON"),
        (json.dumps(RECORDS, indent=1), "line 1: begins one array"),
        (json.dumps(RECORDS), "line 1: holds no object"),
        ("[" * 100_000 + "\n", "line 1: is nested too deeply"),
    ],
    ids=["syntax", "indented", "array", "nesting"],
)
def test_json_lines_name_the_cause(tmp_path, text, message):
    with pytest.raises(InvalidInput, match=message):
        frames_of(write(tmp_path / "log.jsonl", text), SPEC)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (f"Starting\n{JSON_LINES}".replace("\n", '\n{"time": 0 7}\n', 1), "line 1 and 1 more"),
        (JSON_LINES.replace("null", '"bright"'), "line 3: 'bright' in temp"),
        (JSON_LINES.replace("null", "[1, 2]"), "line 3: '[1, 2]' in temp"),
    ],
    ids=["syntax", "text", "list"],
)
def test_an_odd_json_line_or_value_costs_only_itself(tmp_path, text, note):
    path = write(tmp_path / "log.jsonl", text)
    assert frames_of(path, SPEC) == FRAMES
    assert note in notes_on(path, SPEC)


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
