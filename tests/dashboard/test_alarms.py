"""Coming back to the dashboard after a night with alarms."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.alarms.test_keeping import SPEC, run, timed
from tests.alarms.test_live import normal  # noqa: F401
from tests.browser import browser, lines_of, on_a_phone, page  # noqa: F401
from tests.dashboard.stage import visit
from tests.servers import serve_in_thread

# ruff: noqa: F811

NIGHT = 1_700_000_000


@pytest.fixture
def restarted(normal, tmp_path):
    """A server that was started again after two alarms, and whose robot has signed off."""
    frames = timed(run("drops") + run("parts"), NIGHT)
    with serve_in_thread(SPEC, data=tmp_path, normal=normal) as server:
        server.call(lambda horde: horde.feed([*frames[:-1], frames[-1] | {"terminal": True}]))
    with serve_in_thread(SPEC, data=tmp_path, normal=normal) as server:
        yield server


def test_past_alarms_are_listed_plotted_and_marked(page, restarted):
    visit(page, restarted)
    listed = page.locator("#alarm-list button")
    expect(listed).to_contain_text(["current (at odds with other sensors)", "flow (too low)"])
    expect(listed.last).to_contain_text("Nov")
    expect(page.locator("#alarms-open")).to_have_text("2 open alarms")

    listed.first.click()
    expect(page.locator("#alarm-plots p").first).to_contain_text("it no longer follows speed")
    listed.last.click()
    expect(page.locator("#alarm-plots h3").first).to_have_text("flow")
    expect(listed.last).to_have_attribute("aria-current", "true")
    lines = lines_of(page.locator("#alarm-plots .strip").first)
    shortfall = np.array(lines["Expected"], float) - lines["Reading"]
    assert np.nanmedian(shortfall) == pytest.approx(10, abs=0.2)

    page.get_by_role("button", name="Mark normal").click()
    expect(listed.last).to_contain_text("Marked normal")
    assert restarted.http.get("/v1/alarms/1").json()["state"] == "normal"
    page.get_by_role("button", name="Reopen").click()
    expect(page.locator("#alarms-open")).to_have_text("2 open alarms")
    page.go_back()
    expect(page.locator("#alarm-name")).to_have_text("Alarm 2")
    page.get_by_role("button", name="Acknowledge", exact=True).click()
    expect(page.locator("#alarms-open")).to_have_text("1 open alarm")
    page.go_back()
    expect(page.locator("#alarm-chosen")).to_be_hidden()
    page.close()


@on_a_phone
def test_a_bookmarked_alarm_fits_a_phone(page, restarted):
    page.goto(f"{restarted.url}/#alarm=2")
    assert len(lines_of(page.locator("#alarm-plots .strip").first)["Reading"]) > 100
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.close()
