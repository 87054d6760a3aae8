import re

import pytest

from horde.errors import InvalidInput
from tests.docs.outputs import first_not_printed
from tests.docs.pages import ROOT, examples, parts, run_page

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def cases():
    for page in PAGES:
        for number, text in enumerate(parts(page), 1):
            name = page.stem if number == 1 else f"{page.stem}-{number}"
            marks = [pytest.mark.slow] * ("<!-- slow -->" in text)
            if any(examples(text)):
                yield pytest.param(page, text, id=name, marks=marks)


@pytest.mark.parametrize(("page", "text"), list(cases()))
def test_examples_run_and_print_what_is_shown(page, text, tmp_path):
    run_page(page, text, tmp_path)


def anchors(page):
    prose = re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text(encoding="utf-8"))
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        text = page.read_text(encoding="utf-8")
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([^)]*))?\)", text):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


@pytest.mark.parametrize(
    ("text", "failure", "message"),
    [
        ("```python\nx = 1\n```\n```python\nassert x == 2\n```\n", AssertionError, "line 4"),
        ("Text\n```sh\nfalse | cat\ntrue\n```\n", AssertionError, "line 2"),
        ("```yaml\nrate_hz: -1\nsensors: {a: [0, 1]}\n```\n", InvalidInput, "rate_hz"),
        ("<!-- not run: no -->\n```sh\nfalse\n```\n```sh\nfalse\n```\n", AssertionError, "line 5"),
        ("```sh\necho 8\n```\nIt prints:\n```text\n0.04\n```\n", AssertionError, "5 shows '0.04'"),
        ("```sh\necho a\n```\n```sh\necho b\n```\n```text\na\n```\n", AssertionError, "shows 'a'"),
        ("```python\nprint(0.9)  # About 0.5 s.\n```\n", AssertionError, "shows '0.5'"),
    ],
)
def test_a_broken_example_is_caught(text, failure, message, tmp_path):
    with pytest.raises(failure, match=message):
        run_page(tmp_path / "page.md", text, tmp_path)


@pytest.mark.parametrize(
    ("shown", "within", "wrong"),
    [
        ("flow   30.0 l/s\n\n3 alarms", 0, None),
        ("flow ... l/s\n...\n3 alarms", 0, None),
        ("flow 32.0 l/s", 0, "flow 32.0 l/s"),
        ("flow 32.0 l/s", 2, None),
        ("4 alarms", 0, "4 alarms"),
        ("3 alarm", 0, "3 alarm"),
        ("3 alarms\nflow", 0, "flow"),
    ],
)
def test_what_counts_as_printed(shown, within, wrong):
    assert first_not_printed(shown, "flow 30.41 l/s\n────\n3 alarms\n", within) == wrong
