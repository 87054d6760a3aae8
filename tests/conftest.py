"""For all tests: the order in which files are dealt out, and no silent skips in CI."""

import os
import re

import pytest

# The long files begin first, so that the processes end together.
LONGEST = ("install", "docs", "study", "learners", "demo", "shards", "ros", "runtime")
# Skips that lack no tool: the case is covered elsewhere, or its data is not in the repository.
EXCUSED = re.compile(r"run by `make|on Ray, members|in another process|\.\./shared")


def pytest_collection_modifyitems(items):
    ranks = {name: rank for rank, name in enumerate(LONGEST)}
    items.sort(key=lambda item: ranks.get(item.path.parent.name, len(ranks)))


def _without_skip(report):
    """With HORDE_REQUIRE_TOOLS=1, as in CI, a test that would skip for a missing tool fails."""
    skipped = report.skipped and not hasattr(report, "wasxfail")
    required = os.environ.get("HORDE_REQUIRE_TOOLS") == "1"
    if skipped and required and not EXCUSED.search(reason := report.longrepr[2]):
        report.outcome, report.longrepr = "failed", f"{reason}, which CI does not allow"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _without_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _without_skip((yield))
