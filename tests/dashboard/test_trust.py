"""What the dashboard says of how far to believe an answer."""

import re

import numpy as np
from playwright.sync_api import expect
from pytest import approx

from tests.browser import browser, page  # noqa: F401
from tests.dashboard.stage import feed, frames, measure, plotted, server, tile, visit  # noqa: F401

# ruff: noqa: F811


def ask(server, **question):
    server.http.post("/v1/questions", json=question).raise_for_status()


def test_a_question_opens_with_whether_to_believe_it_and_a_guess_is_not_counted(page, server):
    server.http.delete("/v1/questions/going").raise_for_status()
    ask(server, name="endless", reward="heat", discount=0.5, termination="heat > 5", interval=0.9)
    ask(server, name="staying", reward="heat", discount=0.5, policy="stay")
    feed(server, [frames(1, heat=t % 2)[0] for t in range(1500)])
    assert server.http.get("/v1/questions/endless").json()["score"] < 1
    visit(page, server, "warm")
    expect(page.locator("#trust")).to_contain_text("Checked against what happened: it has")
    expect(tile(page, "Beat both guesses")).to_have_text("1")
    expect(page.locator("#rows [data-column=score]").nth(1)).to_have_text("guess")
    visit(page, server, "endless")
    expect(page.locator("#trust")).to_contain_text("Only a guess: the end that it waits for")
    for figure in measure(page, "score"), measure(page, "error"), page.locator("#interval"):
        expect(figure).to_be_hidden()
    visit(page, server, "staying")
    expect(page.locator("#trust")).to_contain_text("It has no answer")
    page.wait_for_function(
        "() => !document.getElementById('trace').data?.some(x => x.name === 'Prediction')"
    )
    assert plotted(page)["Reward"][-2:] == [0, 1]


def test_a_chance_is_held_against_what_came_true(page, server):
    ask(server, name="hot", reward="heat > 0.7", discount=0, alpha=1e-9)
    heat = np.random.default_rng(0).random(400)
    feed(server, [frames(1, each)[0] for each in heat])
    visit(page, server, "hot")
    expect(page.locator("#calibration li")).to_have_text(
        [f"Said 0% came true {np.mean(heat[1:] > 0.7):.0%} too low"]
    )
    visit(page, server, "warm")
    expect(page.locator("#calibration-box")).to_be_hidden()
    expect(page.locator("#study")).to_contain_text(re.compile(r"Remembers 400 of .* \d+ s ago"))


def test_a_what_ifs_plot_keeps_its_signal_and_shades_what_was_new(page, server):
    ask(server, name="mean", policy="go", reward="heat", horizon=1, average=True)
    heat = np.random.default_rng(0).uniform(0, 0.1, 200)
    feed(server, [frames(1, each)[0] for each in heat])
    server.http.post("/v1/study").raise_for_status()
    feed(server, frames(2, heat=1))
    visit(page, server, "mean")
    lines = plotted(page)
    assert lines["Signal"][1:] == approx([*heat[1:], 1, 1], abs=1e-5)
    assert lines["New to the robot"][-4:] == [0, 0, 1, 1]
