"""Peak memory of `horde replay` on a recording, and on the same one made ten times as long.

    python benchmarks/replay_memory.py [--log wandering.crtrlog] [--times 10]

Without --log it makes a table of the Critterbot log's shape. Each replay is a process of its own,
with no spec, and writes both --out and --report.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

FORMATS = ("csv", "jsonl", "parquet")


def load(log: Path | None, rows: int) -> tuple[list[str], np.ndarray]:
    """Return the names and rows of a table whose first column is a time in milliseconds."""
    if log is not None:
        return log.read_text().partition("\n")[0].split(), np.loadtxt(log, skiprows=1)[:rows]
    steps = np.random.default_rng(0).normal(size=(rows, 60))
    signals = (100 * np.sin(steps.cumsum(axis=0) / 20)).round()
    times = 1.3e12 + 10 * np.arange(rows)
    return ["LocalTime", *(f"signal{i}" for i in range(60))], np.column_stack([times, signals])


def lengthened(table: np.ndarray, times: int) -> np.ndarray:
    longer = np.tile(table, (times, 1))
    duration = table[-1, 0] - table[0, 0] + 10
    longer[:, 0] += np.repeat(np.arange(times) * duration, len(table))
    return longer


def save(path: Path, names: list[str], table: np.ndarray) -> None:
    if path.suffix == ".csv":
        np.savetxt(path, table, "%.15g", ",", header=",".join(names), comments="")
    elif path.suffix == ".parquet":
        pyarrow.parquet.write_table(pa.table(list(table.T), names=names), path)
    else:
        with path.open("w") as file:
            for row in table:
                print(json.dumps(dict(zip(names, row.tolist(), strict=True))), file=file)


def peak_megabytes(log: Path) -> float:
    out = log.with_name("out.parquet" if log.suffix == ".parquet" else "out.csv")
    command = ["replay", log, "--out", out, "--report", log.with_name("report.html")]
    process = subprocess.Popen(
        [sys.executable, "-m", "horde_api", *command],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"horde replay {log.name} failed")
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--log", type=Path, help="the Critterbot's wandering.crtrlog")
    parser.add_argument("--rows", type=int, default=9999, help="of the short recording")
    parser.add_argument("--times", type=int, default=10)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    options = parser.parse_args()
    names, table = load(options.log, options.rows)
    with tempfile.TemporaryDirectory() as folder:
        save(warm_up := Path(folder, "warm_up.csv"), names, table[:200])
        peak_megabytes(warm_up)  # Compiling kernels takes more memory than any replay.
        print(f"{'format':<8} {len(table):>9,} rows {options.times * len(table):>9,} rows   ratio")
        for kind in options.formats:
            peaks = []
            for times in (1, options.times):
                save(log := Path(folder, f"log.{kind}"), names, lengthened(table, times))
                peaks.append(peak_megabytes(log))
            print(
                f"{kind:<8} {peaks[0]:>11.0f} MB {peaks[1]:>11.0f} MB {peaks[1] / peaks[0]:>7.2f}"
            )


if __name__ == "__main__":
    main()
