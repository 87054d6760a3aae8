"""A kernel is made ready when a question that needs it is prepared, and so never in a step."""

import gc
import json
import os
import subprocess
import sys

import pytest
from numba.core.dispatcher import Dispatcher

from horde import Horde


def ready():
    found = (each for each in gc.get_objects() if type(each).__base__ is Dispatcher)
    return {(each.__module__, each.__name__, str(s)) for each in found for s in each.signatures}


def live(questions, changes):
    """Print the modules whose kernels it took."""
    horde = Horde({"rate_hz": 1, "sensors": {"x": [0, 1]}, "actions": ["a", "b"]})
    horde.step({"x": 0.5})
    horde.questions()
    horde.suppose({"x": 0})
    assert not any("learners" in module for module, *_ in ready())
    common = {"reward": "x", "discount": 0.5}
    parsed = horde.prepare([{"name": str(i), **common, **own} for i, own in enumerate(questions)])
    horde.prepare_update(changes)
    before = ready()
    horde.add(parsed)
    horde.update("0", **changes)
    for t in range(70):
        horde.step({"x": t % 3 / 2}, "ab"[t % 2])
    horde.replay([{"obs": {"x": 0.5}}] * 3)
    horde.suppose([{"x": 0}] * 2, actions=True)
    horde.questions()
    horde.weights("0")
    assert horde.status()["study"]["step"] or questions[0].get("algorithm")
    assert ready() == before, ready() - before
    print(*{module for module, *_ in before})


@pytest.mark.parametrize(
    ("questions", "changes", "spared"),
    [
        ([{}, {"reward": 'pred("0")'}], {}, ["engine", "intervals", "lstd"]),
        ([{}], {"interval": 0.9, "step_size": 0.2}, ["lstd"]),
        ([{"policy": "a", "interval": 0.9}, {"termination": "x"}], {}, ["lstd"]),
        ([{"algorithm": "lstd"}], {}, ["engine", "study"]),
        ([{"algorithm": "gtd", "policy": "a"}], {}, ["blend", "members", "study"]),
    ],
)
def test_no_step_or_read_waits_for_a_kernel_and_none_is_needless(questions, changes, spared):
    command = sys.executable, "-m", "tests.learners.test_warm_up", json.dumps([questions, changes])
    modules = subprocess.check_output(command, text=True)
    assert "features" in modules and not any(word in modules for word in spared)


@pytest.mark.parametrize("python", [sys.executable, "nowhere"])
def test_another_process_compiles_a_kernel_if_one_can_be_started(tmp_path, python):
    program = (
        "import sys\nfrom horde.learners import compiling, signatures\n"
        f"sys.executable = {python!r}\ncompiling.prepare(signatures.LISTED)\n"
        "stats = signatures.LISTED[0].kernel.stats\n"
        "print(len(stats.cache_hits), len(stats.cache_misses))"
    )
    environment = os.environ | {"HORDE_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.split() == (["0", "1"] if python == "nowhere" else ["1", "0"])


if __name__ == "__main__":
    live(*json.loads(sys.argv[1]))
