"""The form that asks a question."""

import numpy as np
from playwright.sync_api import expect

from horde.algorithms import ALGORITHMS
from horde.learners.protocol import COUNTS, ESTIMATES
from horde.runtime.backfill import Backfill
from horde.spec.fields import DEFAULTS, SETTINGS
from tests.browser import browser, page  # noqa: F401
from tests.dashboard.stage import AWAY, ONLINE, ask, feed, frames, measure, plotted, server, visit  # noqa: F401
from tests.servers import eventually, serve_in_thread

# ruff: noqa: F811


def errors(page):
    return page.locator("#ask .error:visible")


def test_every_error_shows_by_its_control_and_goes_once_corrected(page, server):
    page.expected_errors += ["status of 422"]
    visit(page, server)
    ask(page, name="warm", reward="haet", horizon="two")
    page.select_option("#ask-policy", label="A mix of actions…")
    weight = page.locator(".parts").get_by_label("go")
    weight.fill("(heat > 0")
    page.click("#ask-submit")
    expect(errors(page)).to_have_text(
        [
            "There is already a question of this name. Choose another name, or delete it first.",
            "A bracket is not closed.",
            "Unknown sensor 'haet'; did you mean 'heat'?",
            "Give a number of seconds, such as 2 or 0.5.",
        ]
    )
    expect(page.locator("#ask-name")).to_be_focused()
    controls = [page.locator(f"#ask-{key}") for key in ("name", "reward", "horizon")]
    mended = zip([weight, *controls], ["heat > 0", "other", "heat", "500 ms"], strict=True)
    for left, (control, text) in zip([3, 2, 1, 0], mended, strict=True):
        expect(control).to_have_attribute("aria-invalid", "true")
        control.fill(text)
        expect(page.locator("[aria-invalid=true]")).to_have_count(left)
    expect(errors(page)).to_have_count(0)
    page.click("#ask-submit")
    expect(page.locator("#name")).to_have_text("other")
    question = server.http.get("/v1/questions/other").json()
    assert (question["policy"], question["horizon"]) == ({"go": "heat > 0"}, 0.5)
    ask(page)
    expect(page.locator("#ask-name")).to_have_value("")


def test_the_form_tells_of_no_name_a_wrong_pred_and_a_swap_and_shows_what_was_asked(page, server):
    page.expected_errors += ["status of 422"]
    page.set_viewport_size({"width": 1280, "height": 500})
    visit(page, server, "warm")
    expect(page.locator("#name")).to_have_text("warm")
    page.evaluate("scrollTo(0, 400)")
    ask(page, reward='pred("wram")', horizon="1")
    page.click("#ask-submit")
    expect(errors(page)).to_have_text(["Give it a name."])
    page.keyboard.type("late\n")
    expect(page.locator("#ask-reward-error")).to_have_text(
        "Unknown question 'wram'; did you mean 'warm'?"
    )
    page.fill("#ask-reward", "heat")
    page.get_by_text("How it learns").click()
    page.fill("#ask-lambda", "0.9")
    expect(page.locator("#ask-swap")).to_contain_text("td learns it in place of auto")
    page.click("#ask-submit")
    expect(page.locator("#algorithm")).to_have_text("td")
    header = page.locator("header").bounding_box()["height"]
    eventually(lambda: header <= page.locator("#freeze").bounding_box()["y"] < 500)


def test_a_draft_outlives_an_outage_and_a_reload(page, server):
    page.expected_errors += [*AWAY, "ERR_FAILED"]
    visit(page, server)
    ask(page, name="kept", horizon="2s")
    page.get_by_role("button", name="heat", exact=True).click()
    page.select_option("#ask-policy", label="A mix of actions…")
    page.locator(".parts").get_by_label("go").fill("3")
    page.route("**/v1/**", lambda route: route.abort())
    page.click("#ask-submit")
    expect(errors(page)).to_contain_text("cannot be reached")
    page.unroute("**/v1/**")
    expect(page.locator("#connection")).to_have_text(ONLINE)
    expect(errors(page)).to_have_text("The server is back: ask again.")
    expect(page.locator("#ask-name")).to_have_value("kept")
    page.reload()
    page.click("#ask-submit")
    expect(page.locator("#words")).to_contain_text(
        "go: 3, what will heat add up to over about the next 2 s"
    )


def test_asking_again_is_refused_and_a_late_refusal_is_seen(page, server):
    visit(page, server)
    ask(page, name="warm", reward="heat", discount="0.5")
    page.check("#ask-backfill")
    held = []
    page.route("**/v1/questions?backfill=*", lambda route: held.append(route))
    with page.expect_request("**/v1/questions?backfill=*"):
        page.click("#ask-submit")
    page.click("#ask-cancel")
    held[0].continue_()
    expect(page.locator("#notices")).to_contain_text("warm was not asked")
    page.get_by_role("button", name="Back to the form").click()
    expect(errors(page)).to_contain_text("Only a new question can learn from the past")


def test_a_continuous_action_is_asked_for_and_shown_part_by_part(page):
    page.expected_errors += ["status of 422"]
    spec = {"rate_hz": 10, "sensors": {"x": [0, 1]}, "actions": {"gas": [0, 1], "steer": [-1, 1]}}
    with serve_in_thread(spec) as server:
        feed(server, [{"obs": {"x": 0}, "action": {"gas": 0.25, "steer": -0.5}}] * 2)
        visit(page, server)
        expect(page.locator("#parts > div")).to_have_text(["gas0.250", "steer-0.500"])
        ask(page, name="lane", horizon="1")
        expect(page.locator("#ask-backfill")).to_be_disabled()  # This server has no data folder.
        page.get_by_role("button", name="action.steer").click()
        page.select_option("#ask-policy", label="An expression for each part…")
        page.get_by_label("gas").fill("0.3")
        page.click("#ask-submit")
        expect(errors(page)).to_have_text(["Give a number or an expression."])
        expect(page.get_by_label("steer")).to_be_focused()
        page.keyboard.type("-0.8 * x\n")
        expect(page.locator("#words")).to_contain_text(
            "If the robot keeps gas at 0.3 and steer at -0.8 * x, what will action.steer add up to"
        )
        page.close()


def test_an_interval_is_asked_for_and_drawn(page, server):
    visit(page, server)
    ask(page, name="banded", reward="heat", discount="0.5", interval="90%")
    page.click("#ask-submit")
    expect(page.locator("#interval")).to_contain_text("Its 90% interval is not known")
    feed(server, [frames(1, heat)[0] for heat in np.random.default_rng(0).random(200)])
    history = server.http.get("/v1/questions/banded/history").json()
    low, high = ([y for y in history[key] if y is not None] for key in ("low", "high"))
    expect(page.locator("#interval")).to_contain_text(f"between {low[-1]:.3f} and {high[-1]:.2f}")
    assert plotted(page)["Interval"] == [*high, *low[::-1], None]


def test_the_form_offers_the_servers_algorithms_with_the_settings_that_apply(page, server):
    visit(page, server)
    ask(page, name="tuned", reward="heat", horizon="2")
    page.locator("details").evaluate("details => details.open = true")
    expect(page.locator("#ask-algorithm option")).to_have_text(["automatic", *ALGORITHMS])
    page.fill("#ask-aux_ratio", "0.5")
    page.fill("#ask-anneal", "1000")
    page.fill("#ask-trace_limit", "null")
    for name, algorithm in ALGORITHMS.items():
        page.select_option("#ask-algorithm", name)
        expect(page.locator("#ask-algorithm-hint")).to_contain_text(algorithm.summary)
        for setting in SETTINGS:
            assert page.locator(f"#ask-{setting}").is_visible() == (setting in algorithm.settings)
    page.select_option("#ask-algorithm", "td")
    page.click("#ask-submit")
    expect(page.locator("#name")).to_have_text("tuned")
    expect(page.locator("[data-measure]")).to_have_count(len(ESTIMATES) + len(COUNTS))
    question = server.http.get("/v1/questions/tuned").json()
    assert (question["anneal"], question["aux_ratio"]) == (1000, DEFAULTS["aux_ratio"])
    assert question["trace_limit"] is None


def test_backfill_shows_its_progress_and_learns_from_the_past(page, server, monkeypatch):
    feed(server, frames(2000))
    visit(page, server)
    with monkeypatch.context() as held:
        held.setattr(Backfill, "join", lambda *_: False)  # Or it would end unseen.
        ask(page, name="late", reward="heat", discount="0.75")
        page.check("#ask-backfill")
        page.click("#ask-submit")
        expect(page.locator("#backfill")).to_contain_text("2,000 of 2,000 frames")
        expect(page.locator("#backfill progress")).to_have_js_property("value", 1)
    expect(page.locator("#backfill")).to_be_hidden()
    expect(measure(page, "prediction")).to_have_text("1.00")
