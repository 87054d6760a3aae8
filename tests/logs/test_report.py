"""The report, in a real browser."""

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from horde.logs.scores import Answer, Score
from horde_api.report.figures import times
from horde_api.report.signals import Signal
from tests.browser import browser, lines_of, on_a_phone, page, swipe_up  # noqa: F401
from tests.logs.tools import horde, wave_log, write, write_table

# ruff: noqa: F811

MARKUP = "<img src=x onerror=alert(1)>"
STATE = {"policy": None, "status": "learning", "imagined": None, "note": None, "prediction": 0}


@pytest.fixture(scope="module")
def waves(tmp_path_factory):
    """The report of two waves and noise, what the terminal printed, and the predictions."""
    folder = tmp_path_factory.mktemp("waves")
    report, out = folder / "report.html", folder / "out.csv"
    printed = horde("replay", wave_log(folder / "log.csv"), "--report", report, "--out", out)
    return report, printed, np.genfromtxt(out, delimiter=",", names=True, deletechars="")


def visit(page, report):
    """Open a report, which may ask for nothing but itself."""
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    page.locator("#questions tbody tr").first.wait_for()
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]


def row(page, table, name):
    return page.locator(f"#{table} tbody tr", has=page.get_by_role("link", name=name, exact=True))


def scores(page, signal):
    return [
        float(text) for text in row(page, "signals", signal).locator(".score").all_inner_texts()
    ]


def test_it_opens_with_a_verdict_on_each_signal_and_agrees_with_the_terminal(page, waves):
    report, printed, _ = waves
    visit(page, report)
    assert "1,500 frames" in page.inner_text("#facts")
    assert page.inner_text("#conclusion") == "2 of 3 signals could be predicted, 2 of them well."
    assert page.inner_text("#tally").startswith(re.search(r"(\d+ of 12) beat both", printed)[1])
    expect(row(page, "signals", "sine")).to_contain_text("Predicted well up to")
    expect(page.locator("#signals tbody tr").last).to_contain_text(
        "noise Not predicted: a constant did as well or better"
    )
    lines = [line.split() for line in printed.splitlines() if re.match(r"\w+@", line)]
    rows = page.locator("#questions tbody tr").all()
    assert len(rows) == len(lines) == 12
    for shown, (name, error, constant, stays, score, _) in zip(rows, lines, strict=True):
        cells = shown.locator("th a, td").all_inner_texts()
        assert cells[:6] == [name, "", score, error, constant, stays]

    whole = scores(page, "sine")
    page.get_by_role("button", name="Second half").click()
    assert scores(page, "sine")[1] < whole[1] < 0.5
    late = scores(page, "sine")
    row(page, "signals", "sine").click()
    page.reload()
    expect(page.locator("#trust")).to_contain_text("Checked against what happened: it has")
    page.keyboard.press("Escape")
    assert scores(page, "sine") == late
    page.fill("#questions-search", "S NOISE")
    expect(page.locator("#questions tbody tr")).to_have_count(4)


def test_any_questions_plot_opens_and_back_closes_it(page, waves):
    report, _, predictions = waves
    visit(page, report)
    cell = row(page, "signals", "sine").locator(".score").nth(2)
    worst = page.locator("#questions tbody tr").last
    for opener, name in ((cell, "sine@2s"), (worst, worst.locator("th a").inner_text())):
        opener.click()
        expect(page.locator("#name")).to_have_text(name)
        expect(page.locator("#members > div").first).to_be_visible()
        asked = predictions[name]
        page.wait_for_function(
            "last => Math.abs(document.getElementById('plot').data?.at(-1).y.at(-1) - last) < 1e-4",
            arg=asked[-1],
        )
        assert lines_of(page.locator("#plot"))["Prediction"][1:] == pytest.approx(
            asked[1:], abs=1e-4
        )
        page.go_back()
        expect(page.locator("#question")).to_be_hidden()
    page.go_forward()
    page.reload()
    page.click("#zoom-in")
    page.wait_for_function("() => document.getElementById('plot').data?.[0].y.length === 501")
    page.locator("#zoom-out").press("Enter")
    expect(page.locator("#zoom-out")).to_be_disabled()
    expect(page.locator("#zoom-out")).to_be_focused()
    page.emulate_media(color_scheme="dark")
    expect(page.locator("#plot .ygrid").first).to_have_css("stroke", "rgb(27, 37, 51)")
    page.get_by_role("button", name="Close").click()
    expect(page).to_have_url(re.compile(r"html#?$"))


@on_a_phone
def test_on_a_phone_nothing_is_hidden_and_a_swipe_on_a_plot_scrolls(page, waves):
    visit(page, waves[0])
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    late = page.locator("#questions tbody tr").nth(10)
    late.scroll_into_view_if_needed()
    for part in (late.locator("th"), late.locator("td").last, page.locator("#questions thead")):
        expect(part).to_be_in_viewport(ratio=0.99)
    page.evaluate("top => scrollBy(0, top)", late.bounding_box()["y"])
    late.locator("a").first.focus()
    heading = page.locator("#questions thead").bounding_box()
    assert late.bounding_box()["y"] >= heading["y"] + heading["height"]
    late.tap()
    lines_of(page.locator("#plot"))
    swipe_up(page, page.locator("#plot"))
    page.wait_for_function("() => document.getElementById('question').scrollTop > 0")


def test_names_are_text_and_every_blank_score_says_why(page, tmp_path):
    sensor = f"</script>{MARKUP}"
    reward = f"obs({sensor!r})"
    spec = {
        "rate_hz": 10,
        "sensors": {sensor: [-1, 1], "lap": [0, 9]},
        "actions": [MARKUP, "b"],
        "log": {
            "sensors": {sensor: "sine", "lap": "time // 10"},
            "action": "noise > 0",
            "reset": "time // 10 != prev(time // 10)",
        },
        "questions": [
            {"name": "on", "reward": reward, "horizon": 0.5},
            {"name": "off", "reward": reward, "horizon": 5, "policy": MARKUP},
            {"name": "flat", "reward": 1, "horizon": 0.5},
            {"name": "held", "reward": "lap", "horizon": 0.5},
            {"name": "early", "reward": f"{reward} * (lap < 1)", "horizon": 0.5},
        ],
    }
    log, report = wave_log(tmp_path / f"{MARKUP}$x.csv", 300), tmp_path / "report.html"
    spec = write(tmp_path / "s.json", json.dumps(spec))
    printed = horde("replay", log, "--spec", spec, "--report", report)
    assert not re.search(r"\binf\b", printed)
    assert re.search(r"early .* - +2nd half: return never varied", printed)
    visit(page, report)
    assert page.inner_text("h1") == log.name
    assert sensor in page.inner_text("#signals")
    expect(row(page, "signals", "lap")).to_contain_text("No verdict: stayed exactly as it was")
    page.get_by_role("button", name="Second half").click()
    for name, reason in [
        ("off", "policy seldom followed"),
        ("flat", "return never varied"),
        ("held", "stayed exactly as it was"),
        ("early", "return never varied"),
    ]:
        expect(row(page, "questions", name)).to_contain_text(re.compile(f"{reason}.*-"))
    row(page, "questions", "off").click()
    expect(page.locator("#words")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0


def test_columns_left_out_are_named_and_a_blank_first_row_costs_nothing(page, tmp_path):
    far = (15000 + np.sin(np.arange(600) / 3)).round(3).tolist()
    flat = {f"flat{i}": ["", *[7] * 599] for i in range(12)}
    log = write_table(tmp_path / "log.csv", time=np.arange(600) / 10, far=["", *far[1:]], **flat)
    horde("replay", log, "--report", tmp_path / "report.html")
    visit(page, tmp_path / "report.html")
    assert ", ".join(flat) in page.inner_text("#notes")
    clean = write_table(tmp_path / "clean.csv", time=np.arange(599) / 10, far=far[1:])
    expected = sorted(re.findall(r"far@(\S+)s(?: +\S+){3} +(\S+)", horde("replay", clean)))
    losses = np.subtract(scores(page, "far"), [float(x) for _, x in expected])
    assert len(losses) == 4 and losses.max() <= 0.05


def test_several_machines_are_plotted_one_at_a_time(page, tmp_path):
    x = np.random.default_rng(0).random((150, 2)) + np.array([0, 5])
    x[-1, 1] = 30
    names, time = ["a", MARKUP] * 150, np.repeat(np.arange(150) / 10, 2)
    log = write_table(tmp_path / "log.csv", time=time, unit=names, x=x.ravel())
    question = {"name": "q", "reward": "x", "horizon": 0.1, "average": True}
    spec = {"rate_hz": 10, "sensors": {"x": {}}, "log": {"robot": "unit"}, "questions": [question]}
    spec, report = write(tmp_path / "s.json", json.dumps(spec)), tmp_path / "report.html"
    horde("replay", log, "--spec", spec, "--report", report)
    visit(page, report)
    assert "from 2 robots" in page.inner_text("#facts")
    row(page, "questions", "q").click()
    assert lines_of(page.locator("#plot"))["Return"][:-1] == pytest.approx(x[1:, 0], abs=1e-3)
    page.select_option("#robot", label=MARKUP)
    page.wait_for_function("() => document.getElementById('plot').data.at(-2).y[0] > 5")
    lines = lines_of(page.locator("#plot"))
    assert lines["Return"][:-1] == pytest.approx(x[1:, 1], abs=1e-3)
    assert lines["New to the robot"][-1] == 1
    assert page.locator("#plot").evaluate("plot => plot.data[0].x[0]") == 0


def test_an_interval_is_drawn_as_it_was_given(page, tmp_path):
    question = {"name": "q", "reward": "noise", "horizon": 0.3, "interval": 0.8}
    spec = {"rate_hz": 10, "sensors": {"noise": [-1, 1]}, "questions": [question]}
    spec, out = write(tmp_path / "s.json", json.dumps(spec)), tmp_path / "out.csv"
    log, report = wave_log(tmp_path / "log.csv", 6000), tmp_path / "report.html"
    horde("replay", log, "--spec", spec, "--report", report, "--out", out)
    visit(page, report)
    row(page, "questions", "q").click()
    expect(page.locator("#interval-key")).to_have_text("80% interval")
    low, high = np.genfromtxt(out, delimiter=",", skip_header=1)[::3, 2:].T  # 2,000 of the frames.
    outline = [*high[np.isfinite(high)], *low[np.isfinite(low)][::-1]]
    assert len(outline) > 3900
    assert lines_of(page.locator("#plot"))["Interval"][:-1] == pytest.approx(outline, abs=1e-3)


@pytest.mark.parametrize(
    ("errors", "verdict"),
    [
        ([0.2, 0.5, 1.1], "Predicted well up to 2 s ahead, with 80% less error at 1 s"),
        (
            [0.5, 0.9, 0.99],
            "Predicted well up to 1 s ahead, with 50% less error at 1 s; less well up to 2 s",
        ),
        ([1.2, 0.7, None], "Predicted 2 s ahead, with 30% less error at 2 s"),
        ([0.93, 1.0, 2.0], "Barely predicted up to 1 s ahead, with 7% less error at 1 s"),
        ([0.97, 1.0, 2.0], "Not predicted “it stays as it is” did as well, to within 3%"),
        ([1.0, 1.5, None], "Not predicted “it stays as it is” did as well or better"),
    ],
)
def test_a_verdict_claims_only_the_horizons_that_earn_it(errors, verdict):
    scores = [Score(100, error, 2.0, 1.0) for error in errors]
    answers = {float(h): Answer(0, STATE, score, score) for h, score in enumerate(scores, 1)}
    assert " ".join(Signal("x", "", answers).verdict(late=False)[:2]) == verdict


@pytest.mark.parametrize("why", [{"support": 0}, {"support": 9, "imagined": 0.6}])
def test_a_guess_has_no_figure_however_good_its_score(why):
    good = Score(100, 0.1, 2.0, 1.0)
    answer = Answer(0, STATE | {"policy": {"gas": 1}} | why, good, good)
    assert Signal("x", "", {1.0: answer}).verdict(late=False).grade == "Only a guess"
    assert answer.whole == answer.late == Score(100, None, None, None)


def test_a_chance_is_held_against_what_came_true_and_a_guess_only_shows_what_happened(
    page, tmp_path
):
    random = np.random.default_rng(0)
    odds = random.choice([0.3, 0.7], 2400)
    hit = np.append(0, random.random(2399) < odds[:-1])
    event = {"reward": "hit", "discount": 0}
    halves = [{"tiles": {"of": ["odds"], "bins": 4, "tilings": 1}}]
    spec = {
        "rate_hz": 10,
        "sensors": {"odds": [0, 1], "hit": [0, 1]},
        "actions": ["wait", "jump"],
        "log": {"action": "0"},
        "questions": [
            {"name": "sound", **event, "features": halves, "alpha": 0.01},
            {"name": "unlearned", **event, "alpha": 1e-9},
            {"name": "level", **event, "reward": "odds"},
            {"name": "jumping", "policy": "jump", "reward": "odds", "horizon": 1, "average": True},
        ],
    }
    log = write_table(tmp_path / "log.csv", time=np.arange(2400) / 10, odds=odds, hit=hit)
    spec, report = write(tmp_path / "s.json", json.dumps(spec)), tmp_path / "report.html"
    assert "Only a guess: 1," in horde("replay", log, "--spec", spec, "--report", report)
    visit(page, report)
    assert page.inner_text("#tally").endswith("1 is only a guess, and not counted.")
    page.get_by_role("button", name="Second half").click()
    rows = page.locator("#calibration li")

    row(page, "questions", "sound").click()
    shares = [hit[1201:][odds[1200:-1] == each].mean() for each in (0.3, 0.7)]
    expect(rows).to_have_text([re.compile(f"true {each:.0%} about right") for each in shares])
    page.go_back()
    row(page, "questions", "unlearned").click()
    expect(rows).to_have_text([f"Said 0% came true {hit[1201:].mean():.0%} too low"])
    page.go_back()
    row(page, "questions", "level").click()
    expect(page.locator("#name")).to_have_text("level")
    expect(page.locator("#calibration-box")).to_be_hidden()
    page.go_back()
    row(page, "questions", "jumping").click()
    expect(page.locator("#trust")).to_contain_text("It has no answer: the robot has never done")
    expect(page.locator("#measures")).to_be_hidden()
    expect(page.locator("#prediction-key")).to_be_hidden()
    lines = lines_of(page.locator("#plot"))
    assert "Prediction" not in lines and lines["Signal"][1:] == pytest.approx(odds[1:], abs=1e-3)


def test_a_score_under_one_is_never_shown_as_one():
    assert [times(x) for x in (0.998, 1.0, 1.2851, 123.4)] == ["0.99", "1.00", "1.29", "123"]
