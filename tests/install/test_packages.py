import json
import os
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

from tests.install.tools import ROOT, clean_environment, install, run
from tests.servers import serve_in_thread

CLIENT = ROOT / "clients/python"


def project(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


def test_both_distributions_have_one_version():
    assert project(CLIENT)["version"] == project(ROOT)["version"]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_when_installed_elsewhere(source, tmp_path):
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)  # By way of the sdist.
        (requirement,) = tmp_path.glob("*.whl")
    else:
        requirement = f"git+{ROOT.as_uri()}"
    commands = install(sys.executable, tmp_path, requirement)
    found = run(commands / "python", "-c", "import horde; print(horde.__file__)", cwd=tmp_path)
    assert found.startswith(str(tmp_path))
    printed = run(commands / "horde", "demo", "--steps", 2000, "--port", 0, cwd=tmp_path)
    assert "truth" in printed.lower()


@pytest.mark.slow
@pytest.mark.parametrize("lowest", [False, True], ids=["newest", "lowest"])
def test_the_client_works_alone_on_python_3_10_with_numpy_1(lowest, tmp_path):
    python = os.environ.get("HORDE_TEST_PYTHON310") or shutil.which("python3.10")
    assert python, "put python3.10 on PATH, or its path in HORDE_TEST_PYTHON310"
    pins = [bound.replace(">=", "~=") + ".0" for bound in project(CLIENT)["dependencies"]]
    commands = install(python, tmp_path, f"{CLIENT}[gym]", *(pins if lowest else ["numpy<2"]))
    spec = {"rate_hz": 10, "sensors": {"heat": [0, 1], "ir": {"range": [0, 9], "size": 3}}}
    with serve_in_thread(spec, token="secret") as server:
        env = clean_environment() | {"HORDE_URL": server.url, "HORDE_TOKEN": "secret"}
        printed = run(commands / "python", Path(__file__).with_name("robot.py"), env=env)
    report = json.loads(printed.splitlines()[-1])
    assert report.pop("numpy").startswith("1.")
    assert report == {
        "python": [3, 10],
        "found": [],
        "step": 501,
        "answers": pytest.approx([1 / (1 - 0.5)] * 2, rel=1e-3),
        "weights": "float32",
        "actions": ["a0", "a1", "a2", "a3"],
    }
    assert list(tmp_path.glob("venv/lib/*/site-packages/hordeclient/py.typed"))
