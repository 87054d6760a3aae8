"""`horde detect`: what it prints, its rows and its report."""

import csv
import re
import runpy

import numpy as np
import pyarrow.parquet
import pytest
from playwright.sync_api import expect

from horde import Horde, InvalidInput
from horde.logs.frames import Frames
from tests.alarms.machine import readings, with_fault
from tests.browser import browser, lines_of, on_a_phone, page  # noqa: F401
from tests.logs.tools import RECORDINGS, ROOT, horde, needs_recordings, write, write_table

# ruff: noqa: F811


def recording(path, columns, **more):
    count, shake = len(columns["speed"]), columns.pop("shake")
    named = columns | {"shake[0]": shake[:, 0], "shake[1]": shake[:, 1]} | more
    return write_table(path, **{"time": np.arange(count) / 10} | named)


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    label = np.arange(1000) // 100 % 2
    return recording(
        tmp_path_factory.mktemp("detect") / "usual.csv", readings(1000, 0), fault=label
    )


@pytest.fixture(scope="module")
def later(usual):
    """Two sensors fail from step 301 to 500, and a third from 801 on. A label marks neither."""
    columns = with_fault(with_fault(readings(1000, 1), "sticks", 300, 500), "drifts", 300, 500)
    columns = with_fault(columns, "goes missing", 800)
    return recording(usual.with_name("later.csv"), columns, fault=np.ones(1000, int))


@pytest.fixture(scope="module")
def found(usual, later):
    out, report = later.with_name("out.csv"), later.with_name("report.html")
    printed = horde("detect", later, "--normal", usual, "--out", out, "--report", report)
    return printed, rows_of(out), report


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def episodes_in(printed):
    return [re.split(r"\s{2,}", line.strip()) for line in printed.splitlines() if " s  " in line]


def test_episodes_are_printed_and_agree_with_the_rows(found):
    printed, rows, _ = found
    assert list(rows[0]) == ["step", "anomaly", "alarm", "blame"]
    assert [int(row["step"]) for row in rows] == list(range(1, 1001))
    assert all(row["alarm"] == str(int(float(row["anomaly"]) > 1)) for row in rows)
    first, second = episodes_in(printed)
    (a, b), (c, d) = (map(int, episode[2].split("-")) for episode in (first, second))
    assert 300 < a < 330 and 500 <= b < 560 and 800 < c < 820 and d == 1000
    alarmed = [int(row["step"]) for row in rows if row["alarm"] == "1"]
    assert alarmed == [*range(a, b + 1), *range(c, d + 1)]
    assert first[:2] == [f"{(a - 1) / 10:.2f} s", f"{(b - 1) / 10:.2f} s"]
    assert set(first[4].split(", ")) == {"shake[0] (stuck)", "shake[1] (too high)"}
    assert second[1] == "99.90 s (still on)" and second[4] == "speed (missing)"
    assert {row["blame"] for row in rows[c:]} == {"speed"}
    assert f"2 alarms, over {len(alarmed)} of 1,000 frames." in printed
    assert "left out (a label): fault" in printed


def test_a_model_gives_the_same_rows_as_its_recording_and_as_a_live_horde(usual, later, found):
    model, out = usual.with_name("usual.horde"), usual.with_name("rows.parquet")
    horde("replay", usual, "--save", model)
    horde("detect", later, "--normal", model, "--out", out)
    rows = pyarrow.parquet.read_table(out).to_pydict()
    assert rows["blame"] == [row["blame"] for row in found[1]]
    assert rows["anomaly"] == [float(row["anomaly"]) for row in found[1]]
    with Horde.load(model, normal=model) as live:
        frames = Frames([later], live.parsed_spec)
        assert [live.step(**each).anomaly for each in frames] == pytest.approx(
            rows["anomaly"], abs=1e-4
        )


def test_each_recording_begins_afresh(usual, later):
    printed = horde("detect", later, usual, later, "--normal", usual)
    names, steps = zip(*((cells[0], cells[3]) for cells in episodes_in(printed)), strict=True)
    assert names == ("later.csv",) * 4
    assert steps[1].endswith("-1000") and steps[3].endswith("-3000")
    assert "No alarm in 1,000 frames." in horde("detect", usual, "--normal", usual)


def test_dates_are_told_as_the_time_of_day(tmp_path):
    x = np.random.default_rng(0).normal(size=600) + 50 * (np.arange(600) >= 400)
    times = np.datetime64("2024-03-09T23:51:00") + np.arange(600)
    usual = write_table(tmp_path / "usual.csv", time=times[:300], x=x[:300])
    later = write_table(tmp_path / "later.csv", time=times[300:], x=x[300:])
    printed = horde("detect", later, "--normal", usual)
    assert re.search(r"23:57:4\d +00:00:59, day 2 \(still on\) +10\d-300", printed)


def test_a_value_never_seen_is_an_alarm_and_a_new_action_is_no_obstacle(tmp_path):
    actions = np.resize(["left", "right"], 500)
    usual = recording(tmp_path / "usual.csv", readings(500, 0), action=actions)
    columns = with_fault(readings(500, 1), "new mode", 300)
    later = recording(tmp_path / "later.csv", columns, action=np.resize(["up", "left"], 500))
    printed = horde("detect", later, "--normal", usual)
    [episode] = episodes_in(printed)
    assert episode[4] == "mode (in an unusual state)"
    assert "mode takes a value that it never had: 'halt'" in printed
    lacking = recording(tmp_path / "lacking.csv", readings(500, 1))
    assert "judged without the robot's commands" in horde("detect", lacking, "--normal", usual)


def plant(path, seed, times, **more):
    flow = np.random.default_rng(seed).normal(12, 0.2, len(times)).round(2)
    return write_table(path, time=times, flow=flow, **more)


def test_a_column_that_never_changed_is_watched_unless_it_names_the_recording(tmp_path):
    t = np.arange(600)
    same = {"leak (ml)": 0 * t, "status": ["ok"] * 600, "serial": 0 * t + 17, "site": ["a"] * 600}
    changed = {"leak (ml)": 40 * (t // 100 == 1), "status": np.where(t // 100 == 4, "trip", "ok")}
    usual = plant(tmp_path / "usual.csv", 0, t, **same, anomaly=0 * t)
    changed |= {"serial": 0 * t + 18, "site": ["b"] * 600, "anomaly": 1 * (t > 250)}
    later = plant(tmp_path / "later.csv", 1, t, **changed)
    printed = horde("detect", later, "--normal", usual)
    blamed = [episode[4] for episode in episodes_in(printed)]
    assert blamed == ["leak (ml) (too high)", "status (in an unusual state)"]
    assert "'trip'" in printed and "in normal running): serial, site, anomaly" in printed
    assert "No alarm" in horde("detect", plant(tmp_path / "bare.csv", 1, t), "--normal", usual)


def test_a_gap_is_an_alarm_and_another_rate_is_refused(tmp_path):
    t = np.arange(600)
    usual = plant(tmp_path / "usual.csv", 0, t)
    later = plant(tmp_path / "later.csv", 1, t + 600 * (t >= 400))
    [episode] = episodes_in(horde("detect", later, "--normal", usual))
    assert episode[:3] == ["399.00 s", "1000.00 s", "400-401"] and "no rows" in episode[4]
    assert "No alarm" in horde("detect", later, "--normal", later)
    with pytest.raises(InvalidInput, match=r"at 0\.333 Hz, and those of normal running at 1 Hz"):
        horde("detect", plant(tmp_path / "slow.csv", 1, 3 * t), "--normal", usual)


def test_a_daily_rhythm_that_stops_is_an_alarm(tmp_path):
    t = np.arange(14 * 96)
    times = np.datetime64("2024-04-01T00:00:00") + 900 * t
    is_on = (t % 96 >= 32) & (t % 96 < 76)
    noise = np.random.default_rng(0).normal(4, 0.8, (2, len(t)))
    usual = write_table(tmp_path / "usual.csv", time=times, power=noise[0] + 36 * is_on)
    is_on[5 * 96 : 8 * 96] = False
    later = write_table(tmp_path / "later.csv", time=times, power=noise[1] + 36 * is_on)
    printed = horde("detect", later, "--normal", usual)
    [(first, last, blame)] = re.findall(r" (\d+)-(\d+) +[\d.]+ +(.*\))", printed)
    assert 5 * 96 + 32 < int(first) < 7 * 96 and int(last) < 9 * 96
    assert blame == "power (out of its rhythm)"


def test_a_recording_longer_than_the_sample_is_normal_to_itself(tmp_path, monkeypatch):
    monkeypatch.setattr("horde.alarms.sample._MOST_FRAMES", 8 * 256)
    t = np.arange(12_000)
    valve = np.random.default_rng(0).normal(size=len(t))
    for start, size in ((0, 30), (3000, -30), (6000, 9), (9000, 90)):
        valve[start : start + 8] += size
    usual = plant(tmp_path / "usual.csv", 1, t, valve=valve.round(3))
    assert "No alarm in 12,000 frames." in horde("detect", usual, "--normal", usual)


def test_what_cannot_be_judged_is_refused_and_nothing_is_written(usual, later, tmp_path):
    out = tmp_path / "out.csv"
    short = recording(tmp_path / "short.csv", readings(120, 0))
    lacking = write(tmp_path / "lacking.csv", later.read_text().replace("flow", "other"))
    spaced = write(tmp_path / "spaced.csv", usual.read_text().replace("flow", "flow rate"))
    for arguments, message in [
        ((lacking, "--normal", spaced), r"flow_rate: no column is named 'flow rate'"),
        ((later, "--normal", short, "--out", out), r"short\.csv: 120 frames .* takes 200 \(20 s"),
        ((lacking, "--normal", usual, "--out", out), r"lacking\.csv: for the sensor 'flow'"),
        ((later, "--normal", usual, "--out", usual), "is an input of this command"),
        ((later, "--normal", usual, "--normal", "a.horde"), "either one model, or recordings"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            horde("detect", *arguments)
    assert not out.exists()


def test_the_report_shows_the_timeline_the_alarms_and_the_sensors(page, found):
    printed, rows, report = found
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    drawn = lines_of(page.locator("#timeline"))["Anomaly"]
    assert drawn == pytest.approx([float(row["anomaly"]) for row in rows], abs=1e-3)
    assert page.inner_text("#conclusion") in printed
    listed = page.locator("#episodes tbody tr")
    assert [row.locator("td").all_inner_texts() for row in listed.all()] == episodes_in(printed)
    expect(page.locator("#sensors h3")).to_have_count(3)
    listed.last.press("Enter")
    expect(page.locator("#sensors h3")).to_have_text(["speed"])
    assert lines_of(page.locator("#sensors .strip"))["Reading"][-1] is None
    page.click("#whole")
    expect(page.locator("#sensors h3")).to_have_count(3)
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
    assert report.stat().st_size < 3e6


def test_the_report_gives_true_readings_by_time_for_any_sensor_and_back_undoes_a_choice(
    page, tmp_path
):
    noise = np.random.default_rng(0).normal(size=(2, 14, 2500)) + 101_325
    for i in range(14):
        noise[1, i, 150 * i + 100 : 150 * i + 130] += 30
    noise[1, 13, 2060] = 1_000_000
    usual, later = (
        write_table(
            tmp_path / f"{name}.csv",
            time=5000 + np.arange(2500) / 10,
            **{f"p{i}x": column.round(1) for i, column in enumerate(columns)},
        )
        for name, columns in zip(("monday", "tuesday"), noise, strict=True)
    )
    horde("detect", later, "--normal", usual, "--report", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#facts")).to_contain_text("normal running in monday.csv")
    rows, plot = page.locator("#episodes tbody tr"), page.locator("#sensors .strip").first
    expect(page.locator("#sensors h3")).to_have_count(12)
    rows.nth(13).click()
    expect(page.locator("#sensors h3").first).to_have_text("p13x")
    expect(page.locator('#episodes [aria-current="true"]')).to_contain_text("p13x")
    expect(plot).to_be_in_viewport()
    assert max(lines_of(plot)["Reading"]) == 1_000_000
    start = float(rows.nth(13).locator("td").first.inner_text().removesuffix(" s"))
    assert plot.evaluate("plot => plot.layout.shapes[0].x0") == pytest.approx(start)
    rows.first.click()
    expect(plot.locator(".ytick")).to_contain_text(["101,330", "101,350"])
    page.go_back()
    expect(page.locator("#sensors h3").first).to_have_text("p13x")
    page.go_back()
    expect(page.locator('#episodes [aria-current="true"]')).to_have_count(0)
    page.click("#sensors-more")
    expect(page.locator("#sensors h3")).to_have_count(14)


@on_a_phone
def test_a_sensors_name_stays_text_in_the_page_and_the_rows(page, tmp_path):
    name, x = "=<img src=x onerror=alert(1)>", np.random.default_rng(0).normal(size=600)
    usual = write_table(tmp_path / "usual.csv", x=x[:300])
    later = write_table(tmp_path / "later.csv", x=x[300:] + 9)
    spec = write(
        tmp_path / "spec.yaml",
        f"rate_hz: 1\nsensors:\n  '{name}': {{}}\nlog:\n  sensors:\n    '{name}': x",
    )
    out, report = tmp_path / "out.csv", tmp_path / "report.html"
    horde("detect", later, "--normal", usual, "--spec", spec, "--out", out, "--report", report)
    assert rows_of(out)[-1]["blame"] == f"'{name}"
    page.goto(report.as_uri())
    assert min(lines_of(page.locator("#sensors .strip"))["Reading"]) > 5
    expect(page.locator("#sensors h3")).to_have_text([name])
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@needs_recordings
def test_the_pump_by_its_benchmarks_rule(monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    benchmark = runpy.run_path(ROOT / "benchmarks" / "alarms.py")
    files = list((RECORDINGS / "skab_pump" / "valve1").glob("*.csv"))
    f1, false_alarms, _ = benchmark["pooled"](list(map(benchmark["pump_alarms"], files)))
    assert len(files) == 16 and f1 >= 0.83 and false_alarms <= 0.2
