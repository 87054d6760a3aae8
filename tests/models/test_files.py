"""The model file as a stored format, and all that may be given in its place."""

import io
import json
import pickle
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest

from horde import Horde, InvalidInput, OverBudget
from horde.store.model_file import ModelFile
from tests.runtime.world import assert_close

FIRST, SAMPLE = (Path(__file__).parent / f"format_{n}" / "robot.horde" for n in (1, 2))


@pytest.mark.parametrize("folder", ["format_1", "format_2", "format_3"])
def test_a_sample_answers_as_it_did_when_it_was_saved(folder):
    sample = SAMPLE.parent.with_name(folder) / SAMPLE.name
    expected = json.loads(sample.with_name("expected.json").read_text())
    with Horde.load(sample, frozen=True) as horde:
        assert list(horde.current()) == expected["names"]
        assert_close(horde.replay(expected["frames"]), np.array(expected["answers"], float), 1e-4)
    with Horde.load(sample, normal=sample) as horde:
        anomalies = [horde.feed([frame]).anomaly for frame in expected["frames"]]
        assert_close(anomalies, expected["anomalies"], 1e-4)


def test_format_1_keeps_what_it_learned_of_default_features_when_saved_again(tmp_path):
    sample = FIRST.with_name("default_features.horde")
    expected = json.loads(sample.with_suffix(".json").read_text())
    Horde.load(sample).save(tmp_path / "again.horde")
    for path in (sample, tmp_path / "again.horde"):
        with Horde.load(path, frozen=True) as horde:
            assert list(horde.current()) == expected["names"]
            answers = horde.replay(expected["frames"])
            assert_close(answers, np.array(expected["answers"], float), 1e-4)


def test_damage_anywhere_is_refused(tmp_path):
    whole, path = SAMPLE.read_bytes(), tmp_path / "robot.horde"
    places = [*np.linspace(0, len(whole) - 1, 40).astype(int).tolist(), 35, len(whole) - 10]
    flipped = [whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in places]
    for data in (*flipped, *(whole[:at] for at in places), whole + b"\n", whole * 2):
        path.write_bytes(data)
        with pytest.raises(InvalidInput, match=r"robot\.horde: .*(damaged|not a Horde model)"):
            Horde.load(path)


def test_other_files_are_refused_by_their_first_bytes(tmp_path):
    checkpoint = max(SAMPLE.parents[2].glob("store/format_2/data/checkpoint-*"))
    huge, pickled = tmp_path / "huge.horde", tmp_path / "pickled.horde"
    pickled.write_bytes(pickle.dumps({"weights": [1]}))
    with huge.open("wb") as file:
        file.truncate(1 << 40)
    for path in (checkpoint, pickled, huge, tmp_path, Path(__file__)):
        with pytest.raises(InvalidInput, match="is not a Horde model"):
            Horde.load(path)
    with pytest.raises(InvalidInput, match=r"open it with Horde\.load"):
        Horde(SAMPLE)
    with pytest.raises(InvalidInput, match=r"absent\.horde: cannot be read: No such file"):
        Horde.load(tmp_path / "absent.horde")


def test_a_model_beyond_the_memory_budget_is_refused_unread(tmp_path):
    huge = tmp_path / "huge.horde"
    with huge.open("wb") as file:
        file.write(SAMPLE.read_bytes())
        file.truncate(1 << 40)
    with pytest.raises(OverBudget, match=r"1,099\.51 GB are more than the memory budget"):
        Horde.load(huge)
    with pytest.raises(OverBudget, match="questions need"):
        Horde.load(SAMPLE, memory=SAMPLE.stat().st_size)


def rewritten(path, edit, compression=zipfile.ZIP_STORED):
    """Write the sample with its members and manifest edited, under a checksum that fits."""
    with zipfile.ZipFile(SAMPLE) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])
    edit(members, manifest)
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", compression) as archive:
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)
    path.write_bytes(data.getvalue() + zlib.crc32(data.getvalue()).to_bytes(4))
    return path


def with_array(learner, key, array):
    def edit(members, manifest):
        parts = (part for part in manifest["parts"] if part["learner"] == learner)
        part = next(parts, manifest["normal"])
        np.save(file := io.BytesIO(), array)
        members[part["arrays"][key]] = file.getvalue()

    return edit


EDITS = {
    "a matrix too small": with_array("lstd", "inverse", np.eye(3)),
    "weights too few": with_array("engine", "theta", np.zeros((1, 3, 1), np.float32)),
    "a pickle": with_array("lstd", "own weights", np.array([len], object)),
    "a relation to nowhere": with_array("normal", "inputs", np.full((1, 6), 1000)),
    "a network too small": with_array("lesson", "basis.second", np.eye(3, dtype=np.float32)),
    "no step": lambda _, manifest: manifest.pop("step"),
    "a part without arrays": lambda _, manifest: manifest["parts"][0].pop("arrays"),
    "no parts": lambda _, manifest: manifest.update(parts=[]),
    "a part twice": lambda _, manifest: manifest["parts"].append(manifest["parts"][0]),
    "no spec": lambda _, manifest: manifest.update(specs=[]),
    "a wrong spec": lambda _, manifest: manifest["specs"][-1].update(rate_hz=-1),
}


@pytest.mark.parametrize("edit", EDITS)
def test_contents_that_do_not_fit_are_refused_before_a_folder_takes_them(tmp_path, edit):
    with pytest.raises(InvalidInput, match="the model is damaged"):
        Horde.load(rewritten(tmp_path / "robot.horde", EDITS[edit]), data=tmp_path / "data")
    Horde.load(rewritten(tmp_path / "same.horde", lambda *_: None), data=tmp_path / "data").close()


def test_a_later_format_and_a_compressed_file_are_refused(tmp_path):
    later = rewritten(tmp_path / "a.horde", lambda all, _: all.update({"horde-model": "4"}))
    with pytest.raises(InvalidInput, match=r"has model format 4.*upgrade Horde"):
        Horde.load(later)
    with pytest.raises(InvalidInput, match="compressed"):
        Horde.load(rewritten(tmp_path / "b.horde", lambda *_: None, zipfile.ZIP_DEFLATED))


def test_a_file_that_is_replaced_in_mid_load_is_not_mixed_with_its_successor(tmp_path):
    model = ModelFile(rewritten(tmp_path / "robot.horde", lambda *_: None))
    rewritten(model.path, lambda _, manifest: manifest.update(step=1))
    with pytest.raises(InvalidInput, match="was replaced"):
        Horde(model)
