import re

import pytest

from horde.errors import InvalidInput
from tests.docs.pages import ROOT, run_page

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def case(page):
    slow = "<!-- slow -->" in page.read_text(encoding="utf-8")
    return pytest.param(page, id=page.stem, marks=[pytest.mark.slow] * slow)


@pytest.mark.parametrize("page", [case(page) for page in PAGES])
def test_examples_run(page, tmp_path):
    run_page(page, tmp_path)


def test_links_lead_to_files():
    broken = [
        f"{page.name}: {target}"
        for page in PAGES
        for target in re.findall(r"\]\(([\w./-]+)(?:#[^)]*)?\)", page.read_text(encoding="utf-8"))
        if not (page.parent / target).exists()
    ]
    assert broken == []


@pytest.mark.parametrize(
    ("text", "failure", "message"),
    [
        ("```python\nx = 1\n```\n```python\nassert x == 2\n```\n", AssertionError, "line 4"),
        ("Text\n```sh\nfalse | cat\ntrue\n```\n", AssertionError, "line 2"),
        ("```yaml\nrate_hz: -1\nsensors: {a: [0, 1]}\n```\n", InvalidInput, "rate_hz"),
        ("<!-- not run: no -->\n```sh\nfalse\n```\n```sh\nfalse\n```\n", AssertionError, "line 5"),
    ],
)
def test_a_broken_example_is_caught(text, failure, message, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(text)
    with pytest.raises(failure, match=message):
        run_page(page, tmp_path)
