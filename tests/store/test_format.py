"""A folder of each format opens, and goes on as it did when it was written."""

import json
import shutil
from pathlib import Path

import pytest

from horde import Horde


@pytest.mark.parametrize("sample", ["format_1", "format_2", "format_3"])
@pytest.mark.parametrize("checkpoint", ["newest", "older"])
def test_a_sample_opens(tmp_path, sample, checkpoint):
    kept = Path(__file__).parent / sample
    expected = json.loads((kept / "expected.json").read_text())
    folder = shutil.copytree(kept / "data", tmp_path / "data")
    if checkpoint == "older":
        max(folder.glob("checkpoint-*")).unlink()
    with Horde(expected["spec"], data=folder) as horde:
        assert list(horde.current()) == list(expected["opened"])
        assert dict(horde.current()) == pytest.approx(expected["opened"], abs=1e-4)
        reply = horde.feed(expected["frames"])
        assert (reply.step, reply.resent) == (160, 1)
        assert dict(reply) == pytest.approx(expected["continued"], abs=1e-4)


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
