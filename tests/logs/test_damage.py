"""However a table is damaged, the result is frames or a message, never a crash."""

import json
import random

import pytest

from horde.errors import InvalidInput
from tests.logs.tools import frames_of, write

ROWS = [
    {
        "time": i / 10,
        "x": i * i % 7 + 0.5,
        "v": [i % 3, i % 4],
        "mode": "ab"[i % 2],
        "action": i % 3,
    }
    for i in range(9)
]
TEXTS = {
    "log.jsonl": "".join(json.dumps(row) + "\n" for row in ROWS),
    "log.csv": "".join(";".join(map(str, r)) + "\n" for r in [ROWS[0], *map(dict.values, ROWS)]),
}
PIECES = [*'";, \t\n\r\0#[]{}:-.e\\é', "", "null", "1e999", "1e300", "9" * 30, "true", "\\ud800"]
PIECES += [" °C", "−", "1,234", "Bad", "\nTotal", "time;x\n"]


@pytest.mark.parametrize("name", TEXTS)
def test_random_edits(tmp_path, name):
    chance, read = random.Random(0), 0
    for _ in range(150):
        text = TEXTS[name]
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(text))
            text = text[:at] + chance.choice(PIECES) + text[at + chance.choice([0, 1, 3]) :]
        try:
            read += bool(frames_of(write(tmp_path / name, text)))
        except InvalidInput as error:
            assert name in str(error), text
    assert 0 < read < 150
