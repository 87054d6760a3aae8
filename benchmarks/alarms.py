"""How well alarms find faults.

    python benchmarks/alarms.py pump FOLDER      # SKAB's experiments, as CSV files
    python benchmarks/alarms.py labelled FILE.npz ...
    python benchmarks/alarms.py faults FILE.npz ...

`pump` follows the benchmark's rule: a file's first 400 rows are normal, the others are judged one
by one, and all files are pooled. It runs `horde detect` on the files as they are, labels and all.

For `labelled`, each file has `normal` and `later`, as [frame, signal], and the latter's `label`.
Files whose names agree up to the first "-" are one set. F1 and false alarms are by frame, pooled
within a set. AP is the mean of its files' average precisions, which need no threshold.

For `faults`, each file has `rows`, as [frame, signal]. The first half of up to 20,000 is normal.
The second is judged untouched, and then in stretches that had no alarm, with a fault in one signal.
"""

import argparse
import csv
from collections import defaultdict
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from horde.alarms.detector import Detector
from horde.alarms.learning import learn_normal
from horde.alarms.sample import StreamSample
from horde.spec import load_spec
from horde.stream.frames import FrameChecker
from horde_api.cli import app

NORMAL_ROWS = 400
BEFORE, DURING, TRIALS = 100, 500, 20


def anomalies_of(normal, later):
    """Run `horde detect` on two tables, given as their lines."""
    with TemporaryDirectory() as folder, redirect_stdout(StringIO()):
        paths = [Path(folder, f"{name}.csv") for name in ("normal", "later", "out")]
        for path, lines in zip(paths, (normal, later), strict=False):
            path.write_text("\n".join(lines) + "\n")
        command = ["detect", paths[1], "--normal", paths[0], "--out", paths[2]]
        app(list(map(str, command)), standalone_mode=False)
        return np.loadtxt(paths[2], delimiter=",", skiprows=1, usecols=1)


def pump_alarms(file):
    """Return each judged row's alarm, and its label."""
    header, *rows = file.read_text().splitlines()
    later = [header, *rows[NORMAL_ROWS:]]
    labels = [float(row["anomaly"]) > 0 for row in csv.DictReader(later, delimiter=";")]
    return np.array([anomalies_of([header, *rows[:NORMAL_ROWS]], later) > 1, labels])


def pooled(results):
    """Return F1, and the shares of false and of missed alarms."""
    alarm, fault = np.hstack(results)
    f1 = 2 * (alarm & fault).sum() / (alarm.sum() + fault.sum())
    return f1, alarm[~fault].mean(), 1 - alarm[fault].mean()


def pump(paths):
    files = sorted(paths[0].glob("*.csv"), key=lambda file: int(file.stem))
    results = list(map(pump_alarms, files))
    for name, some in (("even", results[::2]), ("odd", results[1::2]), ("all", results)):
        print("{:5} F1 {:.3f}, false alarms {:.1%}, missed {:.1%}".format(name, *pooled(some)))


def average_precision(anomalies, fault):
    fault = fault[np.argsort(-anomalies, kind="stable")]
    return (np.cumsum(fault) / np.arange(1, len(fault) + 1))[fault].mean()


def labelled(paths):
    def lines(rows):
        header = ",".join(f"s{i}x" for i in range(rows.shape[1]))
        return [header, *(",".join(map(str, row)) for row in rows.tolist())]

    sets, figures = defaultdict(list), []
    for path in paths:
        file = np.load(path)
        anomalies = anomalies_of(lines(file["normal"]), lines(file["later"]))
        sets[path.stem.split("-")[0]].append((anomalies, file["label"] > 0))
    line = "{:8} F1 {:.2f}, false alarms {:.0%}, AP {:.2f}"
    for name, results in sets.items():
        f1, false_alarms, _ = pooled([[anomalies > 1, fault] for anomalies, fault in results])
        precision = np.mean([average_precision(*each) for each in results if each[1].any()])
        figures.append((f1, false_alarms, precision))
        print(line.format(name, *figures[-1]))
    print(line.format("mean", *np.mean(figures, axis=0)))


def with_fault(kind, readings, normal, random):
    if kind == "sticks":
        return np.full(DURING, readings[0])
    if kind == "drifts":  # By twice its normal range, at the end.
        return readings + np.linspace(0, 2 * np.ptp(normal), DURING)
    if kind == "turns noisy":  # By its own standard deviation.
        return readings + random.normal(0, normal.std(), DURING)
    if kind == "goes missing":
        return np.full(DURING, np.nan)
    return normal[random.integers(len(normal) - DURING) :][:DURING]  # Its own, of another time.


def fault_trials(rows, random):
    """Return the untouched alarms; and for each fault, its kind, its delay, whether blame fitted,
    and whether it ended as news of its signal."""
    rows = rows[:20_000].astype(float)
    normal, later = np.split(rows, [len(rows) // 2])
    spec = load_spec({"rate_hz": 10, "sensors": {"x": {"size": rows.shape[1]}}})
    checker, sample = FrameChecker(spec), StreamSample(spec)

    def frames(rows):
        return [checker.check({"obs": {"x": row}}) for row in rows]

    sample.add(frames(normal))
    learned = learn_normal(sample.stretches(), spec)
    untouched = Detector(learned, spec).judge(frames(later)).anomalies > 1
    calm = np.flatnonzero(np.convolve(untouched, np.ones(BEFORE + DURING), "valid") == 0)
    # A neighbour is a signal with a correlation of over 0.9, whatever the detector makes of it.
    varies = np.flatnonzero(normal.std(axis=0))
    has_neighbour = varies[(abs(np.corrcoef(normal[:, varies].T)) > 0.9).sum(axis=1) > 1]
    trials = []
    for kind in ("sticks", "drifts", "turns noisy", "goes missing", "parts from its neighbour"):
        signals = has_neighbour if "neighbour" in kind else varies
        for _ in range(TRIALS if len(signals) and len(calm) else 0):
            signal, x = (
                random.choice(signals),
                later[random.choice(calm) :][: BEFORE + DURING].copy(),
            )
            x[BEFORE:, signal] = with_fault(kind, x[BEFORE:, signal], normal[:, signal], random)
            anomalies, findings, *_ = Detector(learned, spec).judge(frames(x))
            found = np.flatnonzero(anomalies[BEFORE:] > 1)
            culprit = np.bincount(findings[BEFORE + found, 0], minlength=1).argmax()
            delay = found[0] + 1 if len(found) else np.nan
            trials.append((kind, delay, culprit == signal, findings[-1, 2] == signal))
    return untouched, trials


def faults(paths):
    by_kind = defaultdict(list)
    for path in paths:
        untouched, trials = fault_trials(np.load(path)["rows"], np.random.default_rng(0))
        found = np.mean([np.isfinite(delay) for _, delay, *_ in trials])
        alarms = (np.diff(untouched, prepend=0) > 0).sum()
        print(
            f"{path.stem:14} untouched: {untouched.mean():5.1%} of frames, in {alarms} alarms; "
            f"{found:.0%} of {len(trials)} faults found"
        )
        for kind, *result in trials:
            by_kind[kind].append(result)
    for kind, results in by_kind.items():
        delays, blamed, is_news = np.array(results).T
        found = np.isfinite(delays)
        print(
            f"{kind:25} {found.mean():4.0%} of {len(found)} found, after a median of "
            f"{np.median(delays[found]):3.0f} frames; rightly blamed in {blamed[found].mean():.0%}"
            f"; {(is_news * ~found).mean():.0%} only news"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["pump", "labelled", "faults"])
    parser.add_argument("paths", nargs="+", type=Path)
    options = parser.parse_args()
    {"pump": pump, "labelled": labelled, "faults": faults}[options.part](options.paths)
