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
from concurrent.futures import ProcessPoolExecutor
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


def save(path: Path, log: Path | None, rows: int, times: int) -> int:
    """Write a recording, and return its number of rows."""
    names, table = load(log, rows)
    table = lengthened(table, times)
    if path.suffix == ".csv":
        np.savetxt(path, table, "%.15g", ",", header=",".join(names), comments="")
    elif path.suffix == ".parquet":
        pyarrow.parquet.write_table(pa.table(list(table.T), names=names), path)
    else:
        with path.open("w") as file:
            for row in table:
                print(json.dumps(dict(zip(names, row.tolist(), strict=True))), file=file)
    return len(table)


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
    # A child's peak counts its parent's, so the tables are made elsewhere and this one stays small.
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as writer:

        def measure(kind: str, rows: int, times: int) -> tuple[int, float]:
            path = Path(folder, f"log.{kind}")
            written = writer.submit(save, path, options.log, rows, times).result()
            return written, peak_megabytes(path)

        measure("csv", 200, 1)  # Compiling kernels takes more memory than any replay.
        for kind in options.formats:
            short, long = (measure(kind, options.rows, times) for times in (1, options.times))
            figures = ", ".join(f"{rows:,} rows {peak:.0f} MB" for rows, peak in (short, long))
            print(f"{kind:<8} {figures}, ratio {long[1] / short[1]:.2f}", flush=True)


if __name__ == "__main__":
    main()
