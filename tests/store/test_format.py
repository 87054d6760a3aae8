"""A folder of each format opens, and goes on as it did when it was written."""

import json
import shutil
from pathlib import Path

import pytest

from horde import Horde


def assert_as_written(horde, sample, expected, restudied=()):
    """Format 2's `auto` had other members, and today's learn the frames that are only in its log.

    So its answers are near the old ones, but for `past.go`, which is learned from the log alone.
    The `restudied` rest on a study of today's, and so are near too.
    """
    for name, answer in horde.current().items():
        state = horde.question(name)
        if name not in restudied and (sample != "format_2" or state["algorithm"] != "auto"):
            assert answer == pytest.approx(expected[name], abs=1e-4), name
        elif name == "past.go" and not restudied:
            assert state["support"] >= 33
        else:
            assert answer == pytest.approx(expected[name], rel=0.15, abs=0.01), name


@pytest.mark.parametrize("sample", ["format_1", "format_2", "format_3", "format_4"])
@pytest.mark.parametrize("checkpoint", ["newest", "older"])
def test_a_sample_opens(tmp_path, sample, checkpoint):
    kept = Path(__file__).parent / sample
    expected = json.loads((kept / "expected.json").read_text())
    folder = shutil.copytree(kept / "data", tmp_path / "data")
    if checkpoint == "older":
        max(folder.glob("checkpoint-*")).unlink()
    with Horde(expected["spec"], data=folder) as horde:
        assert list(horde.current()) == list(expected["opened"])
        assert_as_written(horde, sample, expected["opened"])
        if "other" in expected:
            assert [(each["name"], each["step"]) for each in horde.robots()] == [
                (None, 140),
                ("other", 12),
            ]
            assert dict(horde.current(robot="other")) == pytest.approx(expected["other"], abs=1e-4)
        reply = horde.feed(expected["frames"])
        assert (reply.step, reply.resent) == (160, 1)
        assert_as_written(
            horde, sample, expected["continued"], ["past.go"] * (sample == "format_3")
        )


def test_a_question_of_format_1_keeps_its_algorithm_and_a_new_one_gets_auto(tmp_path):
    kept = Path(__file__).parent / "format_1"
    spec = json.loads((kept / "expected.json").read_text())["spec"]
    folder = shutil.copytree(kept / "data", tmp_path / "data")
    for _ in range(2):
        with Horde(spec, data=folder) as horde:
            assert horde.add(spec["questions"][0])["existing"] == ["light@0.2", "light@1"]
            horde.add({"name": "new", "reward": "light", "horizon": 1})
            said = [horde.question(name)["algorithm"] for name in ("light@1", "past.go", "new")]
            assert said == ["td", "gq", "auto"]
            assert horde.question("light@1")["error"] is not None
