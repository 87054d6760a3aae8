"""How the folders tests/store/format_N are made: python -m tests.store.make_sample FOLDER

One is never made again, since every later version must open it as it is. A new format gets
a new folder beside it.
"""

import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from horde import Horde
from tests.runtime.world import SPEC, as_if_killed, latecomers, slow_checkpoint, stream


def make(target):
    frames = stream(160)
    spec = SPEC | {"sensors": {"heat": [0, 50], **SPEC["sensors"]}}
    with TemporaryDirectory() as scratch:
        with Horde(SPEC, data=scratch, log_limit=1) as horde:
            horde.feed(frames[:40])
        with Horde(spec, data=scratch, log_limit=1) as horde:
            horde._store.checkpoint_due = lambda: False
            horde.add(latecomers("saved"))
            horde.feed([frame | {"robot": "other"} for frame in frames[:9]])
            horde.feed([frame | {"robot": "gone"} for frame in frames[:3]])
            horde.feed(frames[40:60])
            with slow_checkpoint(horde):
                horde.feed(frames[60:80])
                horde.feed(frames[80:100])
            # All that follows is only in the log.
            horde.feed(frames[100:120])
            horde.update("smooth", step_size=0.03)
            horde.update("change", frozen=True)
            horde.add(latecomers("past")[:3], backfill=True)
            horde.wait_for_backfill()
            horde.remove("saved.go")
            horde.remove_robot("gone")
            other = dict(horde.feed([frame | {"robot": "other"} for frame in frames[9:12]]))
            opened = dict(horde.feed(frames[120:140]))
            as_if_killed(Path(scratch), target / "data")
            continued = dict(horde.feed(frames[140:]))
    with closing(sqlite3.connect(target / "data/horde.db")) as database:
        database.execute("VACUUM")  # Closing then folds the -wal file in.
    expected = {"spec": spec, "opened": opened, "frames": frames[139:], "continued": continued}
    expected["other"] = other
    (target / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    make(Path(sys.argv[1]))
