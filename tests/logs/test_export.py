"""Exports of folders that learned from more than one stream's frames."""

import numpy as np
import pyarrow.parquet
import pytest

from horde import Horde
from horde.errors import InvalidInput
from horde.logs.draft import draft_spec
from tests.logs.tools import columns_of, horde

QUESTION = {"name": "q", "reward": "x", "discount": 0.5, "algorithm": "td"}
SPEC = {"rate_hz": 10, "sensors": {"x": [0, 1]}, "questions": [QUESTION]}


def test_an_export_says_that_its_horde_began_from_a_model(tmp_path):
    readings = np.random.default_rng(0).random(50).tolist()
    data, export, out = (tmp_path / name for name in ("data", "frames.parquet", "out.parquet"))
    with Horde(SPEC) as first:
        first.feed([{"obs": {"x": x}} for x in readings])
        first.save(tmp_path / "first.horde")
    with Horde.load(tmp_path / "first.horde", data=data) as second:
        expected = [second.step({"x": x})["q"] for x in readings]
    assert "began from a model" in horde("export", "--data", data, "--out", export)
    assert "began from a model" in " ".join(horde("replay", export).split())
    horde("replay", export, "--model", data / "origin.model", "--out", out)
    assert pyarrow.parquet.read_table(out)["q"].to_pylist() == pytest.approx(expected)


def test_an_export_holds_the_frames_of_one_rate(tmp_path):
    data, export = tmp_path / "data", tmp_path / "frames.parquet"
    for rate, readings in ((10, [1, 2]), (20, [3, 4, 5]), (10, [6, 7]), (50, [])):
        with Horde({"rate_hz": rate, "sensors": {"x": [0, 9]}}, data=data) as live:
            for x in readings:
                live.step({"x": x})

    def exported(*options):
        said = horde("export", "--data", data, "--out", export, *options)
        found = columns_of(export)
        return said, draft_spec([export]).spec().rate_hz, found["x"], found["reset"]

    said, *found = exported()
    assert found == [10, [1, 2, 6, 7], [True, False, True, False]]
    assert "left out 3 frames from when rate_hz was 20; `horde export --rate-hz 20" in said
    assert exported("--rate-hz", 20)[1:3] == (20, [3, 4, 5])
    with pytest.raises(InvalidInput, match="no frame came at 50; the folder has 10 and 20"):
        exported("--rate-hz", 50)


def test_an_export_says_that_its_log_was_trimmed(tmp_path):
    with Horde(SPEC, data=tmp_path / "data", log_limit=1) as live:
        for _ in range(4):
            live.feed([{"obs": {"x": 0.5}}] * 20)
            live.checkpoint()
        lost = live.status()["log"]["oldest_step"]
    said = horde("export", "--data", tmp_path / "data", "--out", tmp_path / "frames.parquet")
    assert f"Wrote {80 - lost} frames" in said
    assert f"no longer holds the first {lost} frames" in said
