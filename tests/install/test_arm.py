"""The kernels are exact on aarch64 too: their tests run in Debian's arm64 Python, under QEMU."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LIBRARIES = ("numba", "msgpack", "psutil", "pyyaml", "threadpoolctl", "pytest", "hypothesis")
EXACTNESS = [
    "tests/expressions",
    "tests/features",
    "tests/learners/test_exact.py",
    "tests/learners/test_members.py",
    "tests/learners/test_independence.py",
]
# Only the machine code differs there, and emulated Python is slow. These are further seeds and
# cases of what the others run.
REPEATS = [
    "any_text",
    "random_expressions and not [0]",
    "textbook_update and not mixed",
    "safeguards_follow and not gq-False",
    "shared_trace and not [gq]",
    "come_go_freeze and not [0]",
    "lstd_solves and general",
]

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (shutil.which("qemu-aarch64") and shutil.which("apt-get")),
        reason="needs Debian, with qemu-user",
    ),
]


def unpack_python(folder):
    """Return the root of a small arm64 system. This machine's own packages are left alone."""
    for name in ("state/lists/partial", "cache/archives/partial", "root"):
        (folder / name).mkdir(parents=True)
    settings = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Dir::State": folder / "state",
        "Dir::State::status": os.devnull,
        "Dir::Cache": folder / "cache",
    }
    apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
    subprocess.run([*apt, "update"], check=True)
    wanted = ["--download-only", "--no-install-recommends", "python3", "libstdc++6"]
    subprocess.run([*apt, "install", *wanted], check=True)
    for package in (folder / "cache/archives").glob("*.deb"):
        subprocess.run(["dpkg", "--extract", package, folder / "root"], check=True)
    return folder / "root"


def test_the_exactness_tests_pass_on_a_raspberry_pis_processor(tmp_path):
    root, libraries = unpack_python(tmp_path), tmp_path / "libraries"
    python = (root / "usr/bin/python3").resolve()
    platforms = [f"--platform=manylinux{each}_aarch64" for each in ("2014", "_2_27", "_2_28")]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:", *platforms]
    pip += ["--python-version", python.name.removeprefix("python"), "--target", libraries]
    subprocess.run([*pip, "--constraint", ROOT / "constraints.txt", *LIBRARIES], check=True)

    emulated = ["qemu-aarch64", "-cpu", "cortex-a72", "-L", root, python]
    environment = {
        "PYTHONPATH": os.pathsep.join(map(str, (ROOT, libraries))),
        "PATH": os.environ["PATH"],
        "HORDE_CACHE_DIR": str(tmp_path / "kernels"),
        "NUMBA_CPU_NAME": "cortex-a72",  # LLVM would go by this machine's /proc/cpuinfo.
        "NUMBA_CPU_FEATURES": "",
    }
    triple = "import llvmlite.binding as llvm; print(llvm.get_process_triple())"
    assert subprocess.check_output([*emulated, "-c", triple], env=environment)[:7] == b"aarch64"
    tests = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "--noconftest", *EXACTNESS]
    tests += ["-k", " and ".join(f"not ({each})" for each in REPEATS)]
    subprocess.run([*emulated, *tests], cwd=ROOT, env=environment, check=True)
