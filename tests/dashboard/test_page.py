import re

import numpy as np
from playwright.sync_api import expect
from pytest import approx

from horde_api.demo import run
from hordeclient import Client
from tests.browser import browser, page  # noqa: F401
from tests.dashboard.stage import (  # noqa: F401
    AWAY,
    ONLINE,
    SPEC,
    ask,
    feed,
    frames,
    measure,
    names,
    plotted,
    server,
    tile,
    visit,
)
from tests.servers import eventually, serve, serve_in_thread

# ruff: noqa: F811


def test_a_question_asked_in_the_form_learns_and_outlives_a_restart(page, tmp_path):
    with serve(SPEC, tmp_path) as server:
        visit(page, server)
        ask(page, name="sum", discount="0.75", reward="")
        page.get_by_role("button", name="heat", exact=True).click()
        page.keyboard.type(" * 2")
        page.keyboard.press("Enter")
        expect(page.locator("#words")).to_have_text(
            "If the robot carries on as usual, what will heat * 2 add up to, "
            "discounted by 0.75 a step?"
        )
        expect(measure(page, "prediction")).to_have_text("0")
        feed(server, frames(500))
        expect(measure(page, "prediction")).to_have_text("2.00")  # 2 · 0.25 / (1 − 0.75)

        # Chromium itself logs the connections that fail while the server is away.
        page.expected_errors += AWAY
        server.kill()
        expect(page.locator("#connection")).to_have_text("Reconnecting…")
        expect(page.locator("#delete")).to_be_disabled()
        server.start()
        expect(page.locator("#connection")).to_have_text(ONLINE)
        feed(server, frames(500, heat=1))
        expect(measure(page, "prediction")).to_have_text("8.00")
        expect(page.locator("#sensors > div").first).to_have_text("heat1.00")
        page.close()


def test_the_overview_and_the_sensors_follow_the_robot(page, server):
    visit(page, server)
    expect(tile(page, "Robot")).to_have_text("None yet")
    expect(tile(page, "Lack support")).to_have_text("2")
    with Client(server.url) as client, client.stream() as robot:
        robot.feed([frames(1, heat=i % 2)[0] for i in range(3000)])
        robot.step({"ir": [3, None], "mode": "b"}, action="stay", prob=0.5)
        expect(tile(page, "Robot")).to_have_text("Sending")
        expect(tile(page, "Lack support")).to_have_text("0")
        expect(tile(page, "Beat both guesses")).to_have_text(re.compile("[12]"))
        expect(tile(page, "Step latency")).to_have_text(re.compile(r"[\d.]+ ms"))
        expect(page.locator("#sensors > div")).to_have_text(
            ["heat–", "ir[0]3.00", "ir[1]–", "modeb"]
        )
        expect(page.locator("#action")).to_have_text("stay")


def test_a_question_opens_with_its_history_and_the_returns_that_followed(page, server):
    heat = np.random.default_rng(0).random(200)
    feed(server, [frames(1, heat=each)[0] for each in heat])
    visit(page, server, "warm")
    lines = plotted(page)
    assert len(lines["Prediction"]) == 200
    returns = [heat[t + 1 :] @ 0.5 ** np.arange(199 - t) for t in range(180)]
    assert lines["Return"][:180] == approx(returns, abs=1e-4)
    assert lines["Return"][-5:] == [None] * 5  # 0.5⁴ of these is still to come.
    assert lines["Reward"][1:] == approx(heat[1:])
    assert "Following π" not in lines
    assert any(plotted(page, "curve")["Score"])
    state = server.http.get("/v1/questions/warm").json()
    expect(measure(page, "score")).to_have_text(f"{state['score']:.2f}")
    expect(page.locator("#members span")).to_have_text(
        [f"{x:.0%}" for x in state["members"].values()]
    )


def test_off_policy_a_return_is_drawn_only_where_the_policy_was_kept_to_the_end(page, server):
    steps = [("go", 0), ("go", 0.25), ("stay", 0), ("go", 0.25), ("go", 0.5), ("go", 1), ("go", 0)]
    feed(server, [frames(1, heat)[0] | {"action": action} for action, heat in steps])
    visit(page, server, "going")
    lines = plotted(page)
    assert lines["Following π"] == [0, 1, 0, 1, 1, 1, 1]
    assert lines["Return"] == [None, None, 1.75, 1.5, 1, None, None]
    assert lines["Return, partly predicted"][0] == approx(0.25 + lines["Prediction"][1])
    expect(page.locator("#values dt")).to_have_text(["stay", "go"])


def test_freeze_restart_and_delete_from_the_keyboard(page, server):
    def press(name):
        page.get_by_role("button", name=name, exact=True).last.press("Enter")

    feed(server, frames(300))
    visit(page, server, "going")
    names(page).last.press("ArrowUp")
    page.keyboard.press("Enter")
    expect(measure(page, "prediction")).to_have_text("0.500")
    press("Freeze")
    expect(page.locator("#status")).to_have_text("frozen")
    press("Unfreeze")
    expect(page.locator("#status")).to_have_text("learning")

    press("Delete")
    page.keyboard.press("Enter")  # The focus starts on Cancel.
    press("Restart")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(measure(page, "support")).to_have_text("0")
    assert server.http.get("/v1/questions").json()["total"] == 2

    press("Delete")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(names(page)).to_have_text(["going"])
    expect(page.locator("#detail-empty")).to_contain_text("There is no question named warm")
    expect(page.locator("#delete")).to_be_hidden()


def test_it_asks_for_a_token_and_a_reader_changes_nothing(page):
    def enter(token):
        page.get_by_label("Token", exact=True).fill(token)
        page.keyboard.press("Enter")

    with serve_in_thread(SPEC, token="write?>>", read_token="read") as server:
        feed(server, frames(1))
        page.goto(server.url)
        enter("wrong")
        expect(page.locator("#token-error")).to_contain_text("does not accept")
        enter("read")
        expect(page.locator("#sensors > div").first).to_have_text("heat0.250")
        expect(page.locator("#ask-open")).to_be_disabled()
        page.click("#unlock")
        enter("wrong")
        expect(page.locator("#token-error")).to_contain_text("does not accept")
        page.get_by_role("button", name="Cancel").click()
        page.reload()
        expect(page.locator("#connection")).to_have_text(ONLINE)
        page.click("#unlock")
        enter("write?>>")
        expect(page.locator("#ask-open")).to_be_enabled()
        feed(server, frames(1, heat=1))
        expect(page.locator("#sensors > div").first).to_have_text("heat1.00")
        page.close()


def test_names_stay_text_and_fit_a_phone(page):
    markup = "<b id=injected>" + "wide" * 12
    policy = {markup: f"obs({markup!r})"}
    spec = {
        "rate_hz": 10,
        "sensors": {markup: [0, 1], "mode": {"values": [markup]}},
        "actions": [markup],
        "questions": [{"name": "q" * 90, "policy": policy, "reward": 1, "discount": 0.5}],
    }
    page.set_viewport_size({"width": 360, "height": 740})
    with serve_in_thread(spec) as server:
        feed(server, [{"obs": {markup: 1, "mode": markup}, "action": markup}] * 3)
        visit(page, server)
        expect(names(page)).to_be_in_viewport(ratio=1)
        assert names(page).evaluate("name => name.scrollWidth <= name.clientWidth")
        names(page).click()
        for part in ("#words", "#symbols", "#values", "#sensors dd", "#sensors dt", "#action"):
            expect(page.locator(part).filter(has_text=markup).first).to_be_attached()
        plotted(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        ask(page)
        expect(page.locator("#ask-words")).to_contain_text(markup)
        assert page.locator("#ask").evaluate("form => form.scrollWidth <= form.clientWidth")
        expect(page.locator("#injected")).to_have_count(0)
        page.close()


def test_only_the_demo_has_an_arena_and_it_can_be_played_with(page, server):
    visit(page, server, "warm")
    expect(page.locator("#name")).to_have_text("warm")
    expect(page.locator("#arena")).to_be_hidden()

    with run.Demo(seed=0).serving("127.0.0.1", 0, None) as client:
        page.goto(f"{client.url}/#question=light@2s")
        expect(page.locator("#floor-caption")).to_contain_text("light@2s")
        page.click("#seek")
        expect(page.locator("#seek")).to_have_attribute("aria-pressed", "true")
        box = page.locator("#floor").bounding_box()
        page.mouse.click(box["x"] + box["width"] / 3, box["y"] + box["height"] / 4)

        def lamp():
            return page.request.get(f"{client.url}/v1/demo/arena").json()["lamp"]

        eventually(lambda: lamp() == approx({"x": 1.0, "y": 1.5}, abs=0.05))
        client.remove("seek_light")
        expect(page.locator("#seek")).to_have_attribute("aria-pressed", "false")
        expect(page.locator("#seek")).to_be_disabled()
        assert (
            page.request.put(f"{client.url}/v1/demo/driver", data={"driver": "seek"}).status == 409
        )
        page.close()
