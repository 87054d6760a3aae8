"""Finding questions, and telling what is live from what is old."""

import re
import threading

import numpy as np
import pytest
from playwright.sync_api import expect
from pytest import approx

from examples.pump import readings
from horde import Horde
from hordeclient import Client
from tests.browser import browser, on_a_phone, page, swipe_up  # noqa: F401
from tests.dashboard.stage import feed, frames, names, plotted, server, tile, visit  # noqa: F401
from tests.servers import eventually, serve_in_thread

# ruff: noqa: F811


def add(server, questions):
    server.http.post("/v1/questions", json=questions).raise_for_status()


def test_each_tile_leads_to_its_questions_and_the_worst_score_comes_first(page, server):
    asked = {"reward": "heat", "discount": 0}
    add(server, {"name": "wild", **asked, "alpha": 50, "trace_limit": None})
    add(server, {"name": "small", **asked, "reward": "heat / 1000", "alpha": 1e-6})
    visit(page, server)
    expect(tile(page, "Beat both guesses")).to_have_text("–")  # Unknown is not failing.
    expect(page.locator("#trace")).to_have_attribute("data-empty", re.compile("No frame has come"))
    feed(server, [frames(1, heat=t % 2)[0] for t in range(500)])
    expect(tile(page, "Diverged")).to_have_text("1")
    page.get_by_role("button", name="Score").click()
    expect(names(page).nth(1)).to_have_text("small")
    expect(page.locator("#rows td").first).to_have_text("wild diverged")
    for title, members in [("Behind a guess", ["small"]), ("Diverged", ["wild"])]:
        tile(page, title).click()
        expect(names(page)).to_have_text(members)
        expect(page.locator("#name")).to_have_text(members[0])
    expect(page.locator("#trace")).not_to_have_attribute("data-empty", re.compile("No frame"))
    page.select_option("#only", label="Frozen")
    expect(page.locator("#count")).to_have_text("There are none of these.")


def test_the_order_holds_while_it_is_used_and_pages_repeat_no_row(page, server):
    def turn(heat):
        feed(server, frames(20, heat))
        return server.http.get("/v1/names?sort=-prediction").json()["names"]

    reward = "({i} + 1) * (heat - 0.5)"
    add(
        server, {"name": "n_{i}", "for_each": {"i": {"count": 60}}, "reward": reward, "discount": 0}
    )
    before = turn(1)
    visit(page, server)
    page.get_by_role("button", name="Prediction").click()
    expect(names(page)).to_have_text(before[:25])
    names(page).nth(2).press("ArrowDown")
    after = turn(0)
    assert after[:25] != before[:25]
    expect(page.locator("#rows [data-column=prediction]").first).to_have_text(re.compile("^-"))
    expect(page.locator("#reorder")).to_be_visible()
    expect(names(page)).to_have_text(before[:25])
    expect(names(page).nth(3)).to_be_focused()
    page.click("#next")
    expect(names(page)).to_have_text(before[25:50])
    page.click("#reorder")
    expect(names(page)).to_have_text(after[25:50])


def test_a_search_takes_words_and_keys_and_the_address_keeps_the_view(page, server):
    asked = ["seconds_to_wall_100", "seconds_to_wall_50", "to_the_wall"]
    add(server, [{"name": name, "reward": 1, "discount": 0} for name in asked])
    visit(page, server, "warm")
    page.get_by_role("button", name="Name").click()
    page.keyboard.press("/")
    page.keyboard.type("Seconds to wall\n")
    expect(page.locator("#name")).to_have_text(asked[1])
    page.reload()
    expect(names(page)).to_have_text([asked[1], asked[0]])
    expect(page.locator("#search")).to_have_value("Seconds to wall")
    expect(page).to_have_title(re.compile(f"^{asked[1]} · "))
    page.locator("#search").press("ArrowDown")
    expect(names(page).first).to_be_focused()
    page.go_back()
    expect(page.locator("#name")).to_have_text("warm")
    page.go_back()
    expect(page.locator("#search")).to_have_value("")
    expect(names(page)).to_have_count(5)

    visit(page, server, "gone")
    expect(page.locator("#detail-empty")).to_contain_text("There is no question named gone")
    expect(page.locator("#delete")).to_be_hidden()


@pytest.mark.slow
def test_a_silent_robot_and_a_hung_server_do_not_look_live(page, server):
    def opacity(selector):
        return float(page.locator(selector).evaluate("node => getComputedStyle(node).opacity"))

    def looks_live():
        feed(server, frames(1))  # By HTTP, with no socket.
        seen = page.inner_text("#connection"), tile(page, "Robot").inner_text()
        return seen == ("Live", "Sending") and opacity("#sensors") == 1

    visit(page, server, "warm")
    eventually(looks_live)
    expect(page.locator("#connection")).to_have_text(re.compile(r"No frames for \d+ s"))
    assert tile(page, "Robot").inner_text() == "Offline" and opacity("#sensors") < 0.5
    with Client(server.url) as client, client.stream():
        expect(tile(page, "Robot")).to_have_text("Silent")

    feed(server, frames(20))
    eventually(lambda: plotted(page)["Prediction"][-21:][0] is None)
    assert None not in plotted(page)["Prediction"][-20:]

    release = threading.Event()
    hang = threading.Thread(target=server.call, args=[lambda _: release.wait(60)])
    hang.start()
    try:
        expect(page.locator("#connection")).to_have_text(re.compile(r"No answer for \d s"))
        assert opacity("main") < 0.5
    finally:
        release.set()
        hang.join()
    expect(page.locator("main")).to_have_css("opacity", "1")


def test_a_plot_shows_a_pause_in_the_robots_own_times_to_scale(page, server):
    times = [*np.arange(30) / 10, *(68 + np.arange(10) / 10)]
    feed(server, [frames(1)[0] | {"time": time} for time in times])
    visit(page, server, "warm")
    assert plotted(page)["Prediction"][30] is None
    seconds = page.locator("#trace").evaluate("plot => plot.data[0].x")
    assert seconds[:30] + seconds[31:] == approx(np.subtract(times, times[-1]))


def test_an_alarm_is_in_view_with_the_sensor_to_blame(page, tmp_path):
    spec = {"rate_hz": 10, "sensors": {"flow": [0, 50], "rpm": [0, 3000]}}
    pump = [
        {"obs": {key: obs[key] for key in spec["sensors"]}} for obs in readings(330, clog_at=320)
    ]
    with Horde(spec) as healthy:
        healthy.feed(pump[:3000])
        healthy.save(tmp_path / "normal.horde")
    with serve_in_thread(spec, normal=tmp_path / "normal.horde") as server:
        visit(page, server)  # First, or a slow browser would find the robot silent.
        feed(server, pump[3000:3200])
        expect(page.locator("#alarm")).to_contain_text("No alarm · anomaly 0.")
        feed(server, pump[3200:])
        blame = server.http.get("/v1/status").json()["blame"]
        expect(page.locator("#alarm.raised")).to_contain_text(f"Alarm: {blame}")
        expect(page.locator("#sensors .blamed dt")).to_have_text(blame)
        expect(page).to_have_title(re.compile("^Alarm · "))
        page.close()


@on_a_phone
def test_on_a_phone_the_search_comes_first_and_a_swipe_on_a_plot_scrolls(page, server):
    feed(server, frames(50))
    visit(page, server)
    expect(page.locator("#search")).to_be_in_viewport(ratio=1)
    names(page).last.tap()
    expect(page.locator("#name")).to_be_in_viewport()
    plotted(page)
    page.locator("#trace").evaluate("plot => plot.scrollIntoView({block: 'end'})")
    top = page.evaluate("scrollY")
    swipe_up(page, page.locator("#trace"))
    page.wait_for_function("top => scrollY > top + 50", arg=top)
    page.go_back()
    expect(names(page).last).to_be_in_viewport()
