import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SKIPPING = {
    "marked": "@pytest.mark.skipif(True, reason='needs a tool')\ndef test(): pass",
    "called": "def test(): pytest.skip('no tool')",
    "imported": "pytest.importorskip('a_tool')",
    "excused": "def test(): pytest.skip('no recordings in ../shared/logs')",
}


@pytest.mark.parametrize(
    ("required", "outcome"), [("", "4 skipped in"), ("1", "1 failed, 1 skipped, 2 errors in")]
)
def test_in_ci_a_missing_tool_is_a_failure(tmp_path, required, outcome):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    for name, source in SKIPPING.items():
        (tmp_path / f"test_{name}.py").write_text(f"import pytest\n{source}")
    command = sys.executable, "-m", "pytest", "-q", "--continue-on-collection-errors"
    env = os.environ | {"HORDE_REQUIRE_TOOLS": required, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    ran = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert outcome in ran.stdout
