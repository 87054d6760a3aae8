"""All that `horde replay` does but the learning, against another checkout, taking turns.

    git worktree add ../older f976daa
    python benchmarks/replay_overhead.py ../older RECORDING

It gives the main thread's CPU seconds. *Starting* is the imports and the loading of kernels, and
the *work* is the rest: drafting a spec, reading, checking, scoring and printing. Since the learning
is not timed, no study is begun.
"""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import redirect_stdout, suppress
from importlib import _bootstrap
from pathlib import Path

ROUNDS = 5
spent, doing = Counter(), ["work"]


def charge(owner, name, account):
    """Count the time in this function, unless it is inside another that is counted."""
    function = getattr(owner, name)

    def timed(*arguments, **keywords):
        if doing[1:]:
            return function(*arguments, **keywords)
        start = time.thread_time()
        doing.append(account)
        try:
            return function(*arguments, **keywords)
        finally:
            spent[doing.pop()] += time.thread_time() - start

    setattr(owner, name, timed)


def replay(recording):
    spent["starting"] = time.thread_time()
    charge(_bootstrap, "_find_and_load", "starting")
    from numba.core.dispatcher import Dispatcher

    from horde.runtime.horde import Horde
    from horde.runtime.intake import Intake
    from horde_api.cli import main

    with suppress(ImportError):
        from horde.study.knowledge import Knowledge

        Knowledge._begin = lambda self, thorough: setattr(self, "_due", float("inf"))
    charge(Dispatcher, "compile", "starting")
    charge(Horde, "__init__", "starting")
    charge(Intake, "_take_in", "learning")
    sys.argv[1:] = ["replay", recording, "--threads", "1"]
    with suppress(SystemExit), redirect_stdout(sys.stderr):
        main()
    print(json.dumps([spent["starting"], time.thread_time() - spent.total()]))


def turn(checkout, recording):
    path = os.pathsep.join(str(checkout / part) for part in ("", "api", "clients/python"))
    command = [sys.executable, __file__, "--turn", recording]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def compare(other, recording):
    import numpy as np

    checkouts = other.resolve(), Path(__file__).parent.parent.resolve()
    rounds = [[turn(each, recording) for each in checkouts] for _ in range(ROUNDS + 1)]
    theirs, ours = np.median(rounds[1:], axis=0)  # The first may have compiled.
    print("part | theirs, s | ours, s | times as fast")
    for name, parts in (("starting", [0]), ("work", [1]), ("both", [0, 1])):
        old, new = theirs[parts].sum(), ours[parts].sum()
        print(f"{name} | {old:.2f} | {new:.2f} | {old / new:.2f}")


if __name__ == "__main__":
    if sys.argv[1] == "--turn":
        replay(sys.argv[2])
    else:
        compare(Path(sys.argv[1]), sys.argv[2])
