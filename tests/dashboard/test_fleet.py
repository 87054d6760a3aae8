"""Several robots on one page."""

import re

from playwright.sync_api import expect

from tests.browser import browser, on_a_phone, page  # noqa: F401
from tests.dashboard.stage import feed, frames, measure, plotted, server, visit  # noqa: F401

# ruff: noqa: F811

ODD = "<b id=injected> a/b?c#d&e " + "wide" * 12


def robots(page):
    return page.locator("#robot-rows a")


def of(robot, some):
    return [frame | {"robot": robot} for frame in some]


def test_a_fleet_leads_to_each_robot_and_one_can_be_removed(page, server):
    feed(server, of(ODD, frames(40, heat=1)) + of("cool", frames(30, heat=0)))
    visit(page, server, "warm")
    expect(robots(page)).to_have_count(2)
    expect(measure(page, "support")).to_have_text("68")  # The transitions of both.
    expect(page.locator("#trace")).to_be_hidden()

    robots(page).filter(has_text=ODD).press("Enter")
    page.reload()
    expect(page.locator("#robot-name")).to_have_text(ODD)
    expect(page.locator("#sensors > div").first).to_have_text("heat1.00")
    expect(measure(page, "support")).to_have_text("39")
    assert plotted(page)["Reward"][1:] == [1] * 39
    page.go_back()
    robots(page).filter(has_text="cool").click()
    expect(page.locator("#sensors > div").first).to_have_text("heat0")
    page.wait_for_function("() => document.getElementById('trace').data[0].y.length === 30")

    page.get_by_role("link", name="All robots").click()
    expect(robots(page).filter(has_text="cool")).to_be_focused()
    robots(page).filter(has_text=ODD).click()
    page.click("#remove-robot")
    page.click("#confirm-yes")
    expect(page.locator("#robot-name")).to_have_text("cool")
    assert [each["name"] for each in server.http.get("/v1/robots").json()["robots"]] == ["cool"]
    expect(page.locator("#injected")).to_have_count(0)

    page.expected_errors += ["status of 404", "WebSocket"]
    page.goto(f"{server.url}/#robot=gone")
    expect(page.locator("#notices")).to_contain_text("There is no robot named gone")


@on_a_phone
def test_of_a_thousand_robots_those_that_need_attention_come_first(page, server):
    fine = {"step": 9, "silent_for": 0, "novelty": 0.1, "anomaly": 0.1, "alarm": False}
    fleet = [fine | {"name": f"r{i}", "score": i / 2000} for i in range(1000)]
    fleet[5] |= {"alarm": True, "blame": "heat", "name": ODD}
    fleet[6] |= {"novelty": 3}
    fleet[7] |= {"silent_for": 600, "connected": True}
    page.route("**/v1/robots", lambda route: route.fulfill(json={"robots": fleet}))
    feed(server, of("a", frames(1)) + of("b", frames(1)))
    visit(page, server)
    expect(robots(page)).to_have_text([ODD, "r6", "r7", *(f"r{999 - i}" for i in range(22))])
    counts = ["All 1,000", "Live 999", "Not sending 1", "In alarm 1", "Somewhere new 1"]
    expect(page.locator("#robot-groups button")).to_have_text([*counts, "Behind a guess 0"])
    expect(page).to_have_title(re.compile("^Alarm · "))
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_role("button", name="Not sending").tap()
    expect(page.locator("#robot-rows tr")).to_have_text([re.compile("^r7 Silent 10 min")])
    page.go_back()
    page.fill("#robots-search", "R99")
    page.get_by_role("button", name="Robot", exact=True).tap()
    page.reload()
    expect(robots(page)).to_have_text(["r99", *(f"r{990 + i}" for i in range(10))])
