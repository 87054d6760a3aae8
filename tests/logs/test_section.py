"""The spec's `log` section."""

import pytest

from horde.errors import InvalidInput
from horde.logs.frames import Frames
from tests.logs.tools import frames_of, write, write_table

SPEC = {"rate_hz": 10, "sensors": {"x": [0, 9]}, "actions": ["a", "b", "c"]}


def column(frames, field):
    return [frame[field] for frame in frames]


def readings(frames, sensor="x"):
    return [frame["obs"].get(sensor) for frame in frames]


@pytest.fixture
def log(tmp_path):
    return write_table(
        tmp_path / "log.csv",
        x=[1, 2, -1, 4, 5],
        Option=[3, 4, 5, 6, 7],
        p=[0.1, 0.2, 0.3, 0.4, 0.5],
        lap=[0, 0, 0, 1, 1],
        gear=["Low", "high", "off", "LOW ", ""],
    )


def test_an_action_and_its_probability_go_to_the_next_frame(log):
    frames = frames_of(log, SPEC | {"log": {"action": "option % 3", "prob": "p"}})
    assert column(frames, "action") == [None, "a", "b", "c", "a"]
    assert column(frames, "prob") == [None, 0.1, 0.2, 0.3, 0.4]


def test_with_previous_timing_they_stay(log):
    section = {"action": "option % 3", "prob": "p", "action_timing": "previous"}
    frames = frames_of(log, SPEC | {"log": section})
    assert column(frames, "action") == ["a", "b", "c", "a", "b"]
    assert column(frames, "prob") == [0.1, 0.2, 0.3, 0.4, 0.5]


def test_no_action_crosses_the_edge_of_an_episode(log):
    section = {"action": "option % 3", "reset": "lap != prev(lap)", "terminal": "x == 2"}
    frames = frames_of(log, SPEC | {"log": section})
    assert column(frames, "reset") == [True, False, False, True, False]
    assert column(frames, "terminal") == [False, True, False, False, False]
    assert column(frames, "action") == [None, "a", None, None, "a"]


def test_each_file_is_an_episode_and_a_folder_counts_naturally(tmp_path):
    for number in (10, 2):
        write_table(tmp_path / f"run{number}.csv", x=[number, 1], action=["a", "b"])
    write(tmp_path / "notes.txt", "x")
    frames = list(Frames([tmp_path], SPEC | {"log": {"sensors": {"x": "x - prev(x)"}}}))
    assert readings(frames) == [0, -1, 0, -9]
    assert column(frames, "reset") == [True, False, True, False]
    assert column(frames, "action") == [None, "a", None, "a"]


def test_history_and_actions_carry_across_batches(tmp_path):
    path = write_table(tmp_path / "log.csv", n=range(2500))
    section = {"action": "n % 3", "sensors": {"x": "prev(n, 2)"}}
    frames = frames_of(path, SPEC | {"log": section})
    assert readings(frames)[2:] == list(range(2498))
    assert column(frames, "action")[1:] == ["abc"[n % 3] for n in range(2499)]


def test_an_expression_turns_text_into_actions(log):
    section = {"action": '"c" if gear == "low" else "a"', "action_timing": "previous"}
    assert column(frames_of(log, SPEC | {"log": section}), "action") == ["c", "a", "a", "c", None]


@pytest.mark.parametrize(
    "section", [{"missing": [-1]}, {"missing": {"X": -1}}, {"blank": "p == .3"}]
)
def test_placeholders_are_missing(log, section):
    assert readings(frames_of(log, SPEC | {"log": section})) == [1, 2, None, 4, 5]


def test_numbered_action_names_are_not_taken_for_indices(tmp_path):
    path = write_table(tmp_path / "log.csv", x=[1, 2, 3], action=[1, 2, 0])
    with pytest.raises(InvalidInput, match="line 4, column 'action'"):
        frames_of(path, SPEC | {"actions": ["1", "2"]})


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("ir[0],ir[1]\n1,2\n", None),
        ("IR_0,IR_1\n1,2\n", None),
        ('ir,t\n"[1, 2]",0\n', None),
        ("ir,t\n[ 1.  2.],0\n", None),
        ("a,b\n1,4\n", ["a", "b / 2"]),
        ("a,b\n2,4\n", "[a, b] / 2"),
        ('scan,t\n"[3, 1, nan, 2, 9]",0\n', {"column": "scan", "sectors": 2}),
    ],
)
def test_sources_of_an_array(tmp_path, text, source):
    section = {"sensors": {"ir": source} if source else {}}
    spec = {"rate_hz": 1, "sensors": {"ir": {"size": 2}}, "log": section}
    assert readings(frames_of(write(tmp_path / "log.csv", text), spec), "ir") == [[1, 2]]


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"tiem": "p"}, "did you mean 'time'"),
        ({"time": "Optoin / 10"}, r"log\.time.*did you mean 'Option'"),
        ({"time": "__import__('os')"}, r"log\.time"),
        ({"action": "option"}, "line 2, column 'Option'.*unknown value '3'"),
        ({"action": "0", "prob": "p * 3"}, r"line 5.*log\.prob must be in \(0, 1\]"),
        ({"reset": "option"}, r"line 2.*log\.reset must be true or false"),
        ({"action_timing": "next"}, "'chosen' or 'previous'"),
        ({"sensors": {"y": "p"}}, "unknown sensor 'y'"),
        ({"sensors": {"x": ["p", "lap"]}}, "gives 2 values, but the sensor has 1"),
        ({"sensors": {"x": {"topic": "/odom"}}}, "`topic` and `field`"),
        ({"missing": {"xx": [-1]}}, r"log\.missing.*did you mean 'x'"),
        ({"stale": 0}, r"log\.stale"),
        ({"ahead": ["y"]}, r"log\.ahead.*unknown sensor 'y'"),
        ({"units": {"xx": "V"}}, r"log\.units.*did you mean 'x'"),
        ({"units": {"x": 3}}, r"log\.units\.x"),
    ],
)
def test_a_wrong_section_names_the_field(log, section, message):
    with pytest.raises(InvalidInput, match=message):
        frames_of(log, SPEC | {"log": section})


def test_questions_with_a_policy_need_a_source_of_actions(log):
    question = {"name": "q", "policy": "a", "reward": "x", "horizon": 1}
    with pytest.raises(InvalidInput, match=r"log\.action"):
        frames_of(log, SPEC | {"questions": [question]})
