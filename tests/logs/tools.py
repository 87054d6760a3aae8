"""What the tests of recordings share."""

import csv
import json
import math
import signal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from typer.testing import CliRunner

from horde.logs.draft import draft_spec
from horde.logs.frames import Frames
from horde_api.cli import app

ROOT = Path(__file__).parents[2]
RECORDINGS = ROOT.parent / "shared" / "logs"
needs_recordings = pytest.mark.skipif(
    not RECORDINGS.is_dir(), reason="the real recordings are not in ../shared/logs"
)


def write(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_table(path, **columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return write(path, "".join(",".join(map(str, row)) + "\n" for row in rows))


def write_records(path, records):
    """Write rows in the format of the path's ending."""
    names = dict.fromkeys(name for record in records for name in record)
    if path.suffix == ".jsonl":
        return write(path, "\n".join(map(json.dumps, records)))
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pa.table({k: [r.get(k) for r in records] for k in names}), path)
        return path
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, names)
        writer.writeheader()
        writer.writerows(records)
    return path


def plain(value):
    """Make frames comparable with ==: arrays become lists, and NaN becomes None."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | np.ndarray):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and math.isnan(value) else value


def frames_of(path, spec=None):
    frames = Frames([path], spec or draft_spec([path]).spec())
    frames.check()
    return plain(list(frames))


def columns_of(path, spec=None):
    """Each sensor's readings, and each of a frame's other fields, as a list."""
    frames = [frame.pop("obs") | frame for frame in frames_of(path, spec)]
    return {name: [frame.get(name) for frame in frames] for name in frames[-1]}


def notes_on(path, spec=None):
    """All that a replay would say of how it read the file."""
    draft = None if spec else draft_spec([path])
    frames = Frames([path], spec or draft.spec())
    frames.check()
    return "\n".join(frames.notes + (draft.notes if draft else []))


def horde(*arguments):
    """Run the command in this process, and return what it printed. Refusals are raised."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    finally:
        signal.signal(signal.SIGTERM, handler)
    assert result.exit_code == 0, f"exit status {result.exit_code}: {result.output}"
    return result.stdout


def wave_log(path, frames=1500):
    """A sine of period 2 s at 10 Hz, with its cosine to foretell it, and noise."""
    phase = np.arange(frames) * math.tau / 20
    random = np.random.default_rng(0)
    return write_table(
        path,
        time=np.arange(frames) / 10,
        sine=np.sin(phase).round(4),
        cosine=np.cos(phase).round(4),
        noise=random.uniform(-1, 1, frames).round(4),
    )
