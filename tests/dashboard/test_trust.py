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
