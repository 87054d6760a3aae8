import json
import math
import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from horde.errors import InvalidInput
from horde.spec import files, load_spec, read_yaml
from horde_api.cli import app
from tests.stream.rig import STREAM

TEXT = """\
rate_hz: 1e1
sensors:
  température: [0, 010]
  switch: {values: [on, off, no]}
  power:
actions: [yes, no]
questions:
  - &first {name: "12:30", reward: température, horizon: 2, step_size: 1e-3, average: yes}
  - {<<: *first, name: 2024-01-01, policy: no, termination: switch == "on"}
log: {time: t / 1000}
"""


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "spec.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def test_yaml_means_what_it_looks_like(saved):
    spec = load_spec(saved(TEXT))
    assert (spec.rate_hz, spec.max_gap, spec.actions) == (10, 0.5, ("yes", "no"))
    assert spec.sensors["température"].range == (0, 10)
    assert spec.sensors["switch"].values == ("on", "off", "no")
    assert [q.name for q in spec.questions] == ["12:30", "2024-01-01"]
    assert spec.questions[1].step_size == 0.001
    assert spec.questions[1].fields()["average"] is True
    assert spec.log == {"time": "t / 1000"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same_spec(saved, encoding):
    clean = load_spec(saved(TEXT))
    assert load_spec(saved(TEXT.replace("\n", "\r\n").encode(encoding))) == clean


def test_a_spec_reads_back_from_json(saved):
    spec = load_spec(saved(TEXT + "features: {past: [{raw: [prev(power)]}]}"))
    assert spec.implicit_default
    assert load_spec(saved(json.dumps(spec.to_dict(), indent="\t"))) == spec


def test_scalars_and_merges_are_read_as_yaml_defines_them(saved):
    text = """
    numbers: [-7, +7, 0x1F, 1., .5, -1e3, .inf, -.INF, 1_000, 1e, '5', !!str 5]
    words: [~, null, True, FALSE, "true", nan]
    a: &a {x: 1, y: 1}
    b: &b {y: 2, z: 2}
    c: {z: 3, <<: [*a, *b], 4: , "<<x": 0}
    """
    read = read_yaml(saved(text))
    assert repr(read["numbers"]) == repr(
        [-7, 7, 31, 1.0, 0.5, -1e3, math.inf, -math.inf, "1_000", "1e", "5", "5"]
    )
    assert read["words"] == [None, None, True, False, "true", "nan"]
    assert read["c"] == {"x": 1, "y": 1, "z": 3, 4: None, "<<x": 0}


def test_the_values_of_a_file_are_limited_together(saved, monkeypatch):
    monkeypatch.setattr(files, "MAX_VALUES", 100)
    assert len(read_yaml(saved("- [1, 2]\n" * 33))) == 33
    with pytest.raises(InvalidInput, match=r"line 34.*over 100 values"):
        read_yaml(saved("- [1, 2]\n" * 34))


def aliases(levels):
    lines = ["a0: &a0 [x, x]"]
    return "\n".join(lines + [f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]" for i in range(levels)])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("rate_hz: 1\nsensors: {}\nrate_hz: 2", "line 3, column 1: 'rate_hz' is already set on"),
        ("sensors:\n\tlight: [0, 1]", "indent with spaces"),
        ("questions:\n  - {name: q, reward: ir[0]}", "quote any text"),
        ("questions:\n  - reward: {s}\n    x: {{s}: 1}", "quotes around a {placeholder}"),
        (
            "rate_hz: 1\nquestions:\n- name: q\n  reward: {s}\n  discount: 0",
            'in YAML, write "{s}" with the quotes',
        ),
        ("x: !!python/name:math.pi", "tags"),
        ("rate_hz:\xa010\nsensors: {}", "no-break spaces"),
        ("```yaml\nrate_hz: 1\n```", "Markdown"),
        ("rate_hz: 1\nquestions: [{name: q, reward: max(dt, 1)}]", "a comma needs quotes"),
        ("rate_hz: 1\nfeatures: {a: [raw: [prev(dt, 2)]]}", "a comma needs quotes"),
        ("x: <<", "line 1"),
        ("rate_hz: 1\n---\nrate_hz: 2", "single document"),
        ("# é".encode("latin-1") + b" \n", "save the file as UTF-8"),
        ("", "must be a map with `rate_hz`"),
        ("[" * 40 + "]" * 40, "nested more than 32 deep"),
        ("[" * 100_000, "nest"),
        ("x: &x [*x]", "alias *x"),
        (aliases(25), "aliases expand to over"),
        ("questions:\n" + "- 1\n" * 3_000_000, "line 200002, column 3: a list or map has over"),
        ("x: {<<: 1}", "merges a map"),
        (b"#" * (17 << 20), "limit of 16 MiB"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_bad_file_is_explained(saved, content, message):
    with pytest.raises(InvalidInput, match=r"spec\.yaml: .*" + re.escape(message)):
        load_spec(saved(content))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InvalidInput, match=r"nowhere\.yaml: cannot be read"):
        read_yaml(tmp_path / "nowhere.yaml")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rate_hz": None}, "rate_hz: is required"),
        ({"rate_hz": 0}, "rate_hz: must be a finite number above 0 (1e-30 to 1e30), got 0"),
        ({"max_gap": -1}, "max_gap: must be"),
        ({"sensor": {}}, "did you mean 'sensors'?"),
        ({"sensors": ["light"]}, "sensors: must be a map"),
        ({"sensors": {"x": [0, math.inf]}}, "sensors.x.range: must be"),
        ({"sensors": {"x": [-3e38, 3e38]}}, "within ±1e+30"),
        ({"sensors": {"x": [5, 1]}}, "low below high"),
        ({"sensors": {"x": [0, 5, 1, 5]}}, "[low, high]"),
        ({"sensors": {"x": {"rnage": [0, 1]}}}, "did you mean 'range'?"),
        ({"sensors": {"x": {"size": 10**9}}}, "from 1 to 262,144"),
        ({"sensors": {name: {"size": 250_000} for name in "abcde"}}, "values per frame"),
        ({"sensors": {"x": {"indices": 10**9}}}, "from 1 to 16,777,216"),
        ({"sensors": {"x": {"values": ["a", "a"]}}}, "listed twice"),
        ({"sensors": {"x": {"values": ["a"], "size": 2}}}, "nothing beside `values`"),
        ({"actions": ["a", "a"]}, "listed twice"),
        ({"actions": [-1, 0, 1]}, "a number in a frame is an index"),
        ({"actions": ["greedy"]}, "the name of a policy"),
        ({"questions": [{"name": "q", "reward": 'pred("r")', "discount": 0}]}, "unknown question"),
    ],
)
def test_a_bad_spec_is_explained(changes, message):
    with pytest.raises(InvalidInput, match=re.escape(message)):
        load_spec(STREAM | changes)


def test_checking_specs_and_frames_does_not_load_the_compiler():
    code = "import sys, horde.spec, horde.stream.frames; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_check_describes_a_good_spec(saved):
    result = CliRunner().invoke(app, ["check", str(saved(TEXT))])
    assert result.exit_code == 0
    # A bias, 8 tilings of 9 tiles, 3 values of the switch, and 2 for what may be missing.
    assert re.search(r"default +78 features", result.output)
    assert "2 (1 td, 1 gq)" in result.output
    assert re.search(r"Note: .*`default`.*power", result.output)


@pytest.mark.parametrize(("named", "notes"), [("", 2), ("algorithm: auto, ", 0)])
def test_check_says_when_a_setting_swaps_auto(named, notes, saved):
    path = saved(TEXT.replace("step_size: 1e-3", f"{named}lambda: 0.9"))
    found = re.findall("Note: giving .*", CliRunner().invoke(app, ["check", str(path)]).output)
    assert len(found) == notes
    for note, words in zip(found, ("`td` in 12:30.", "`gq` in 2024-01-01."), strict=False):
        assert f"`lambda` swaps `auto` for {words}" in note


def test_check_fails_with_one_line(saved):
    path = saved(TEXT.replace("reward: température", "reward: temperature"))
    command = [sys.executable, "-m", "horde_api", "check", str(path)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert "question '12:30': reward: " in line
    assert "did you mean 'température'?" in line
