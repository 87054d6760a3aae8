"""`horde detect` reads its recordings as `init` does."""

import numpy as np
import pyarrow.parquet
import pytest

from tests.logs.tools import horde, write


@pytest.mark.parametrize("has_spec", [False, True])
def test_detect_takes_the_options_and_reads_units(tmp_path, has_spec):
    random = np.random.default_rng(0)

    def log(name, extra):
        heat = 50 + random.normal(0, 0.5, 600) + extra
        cells = [f"{x:.3f} °C".replace(".", ",") for x in heat]
        rows = (f"240131_00{n // 60:02}{n % 60:02};{cell}\n" for n, cell in enumerate(cells))
        return write(tmp_path / name, "when;heat\n" + "".join(rows))

    extra = np.zeros(600)
    extra[300:400] = 40
    normal, hot = log("normal.csv", 0), log("hot.csv", extra)
    spec = write(tmp_path / "spec.yaml", "{rate_hz: 1, sensors: {heat: {}}, log: {time: when}}")
    options = ["--decimal", ",", "--date-format", "%y%m%d_%H%M%S"]
    options += ["--spec", spec] * has_spec
    horde("detect", hot, "--normal", normal, "--out", tmp_path / "out.parquet", *options)
    table = pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pydict()
    assert not any(table["alarm"][:300]) and all(table["alarm"][320:400])
