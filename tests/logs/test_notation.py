"""Numbers as people and their tools write them, in every kind of table."""

import pytest

from horde.errors import InvalidInput
from horde.logs.draft import draft_spec
from tests.logs.tools import columns_of, notes_on, write_table

N = 60
X = [(n * n % 41 - 9) * 70_001.25 for n in range(N)]


def european(text):
    return text.translate(str.maketrans(",.", ".,"))


STYLES = {
    "degrees": lambda x: f"{x} °C",
    "percent": lambda x: f"{x}%",
    "volts": lambda x: f"{x}V",
    "an acceleration": lambda x: f"{x:.9e} m/s^2",
    "a unit and a decimal comma": lambda x: european(f"{x}\xa0m³/h"),
    "money": lambda x: f"${x:,}",
    "thousands": lambda x: f"{x:,}",
    "points between thousands": lambda x: european(f"{x:,}"),
    "apostrophes": lambda x: f"{x:,}".replace(",", "’"),
    "narrow spaces": lambda x: european(f"{x:,}").replace(".", "\u202f"),
    "Unicode minus": lambda x: f"{x}".replace("-", "−"),
    "brackets": lambda x: f"({-x})" if x < 0 else f"{x}",
}


@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
def test_a_number_in_any_style(save, style):
    assert columns_of(save([{"t": n, "x": style(x)} for n, x in enumerate(X)]))["x"] == X


@pytest.mark.parametrize(
    ("cells", "beside", "expected"),
    [
        (["1,250", "2,500"], "0.5", [1250, 2500]),
        (["1,250", "2,500"], "0,5", [1.25, 2.5]),
        (["1.250", "2.500"], "0,5", [1250, 2500]),
        (["1.250", "2.500"], "5", [1.25, 2.5]),
        (["1,250", "0,500"], "0.5", [1.25, 0.5]),
        (["1.250", "1.500.000"], "5", [1250, 1_500_000]),
        (["950", "980", "990", "1.020", "1.100", "1.250"], "5", [950, 980, 990, 1020, 1100, 1250]),
    ],
)
def test_the_column_or_else_the_file_settles_a_separator(save, cells, beside, expected):
    assert columns_of(save([{"x": cell, "y": beside} for cell in cells]))["x"] == expected


def test_a_separator_that_nothing_settles_is_asked_about(save):
    path = save([{"x": cell, "y": n} for n, cell in enumerate(["1,250", "2,500"])])
    with pytest.raises(InvalidInput, match=r"'1,250' may have a decimal comma.*--decimal"):
        draft_spec([path])
    assert columns_of(path, draft_spec([path], decimal=".").spec())["x"] == [1250, 2500]


def test_a_prefix_that_changes_is_converted_also_in_a_later_recording(save, tmp_path):
    path = save([{"power": cell} for cell in ["950 W", "1.5 kW", "0", "500 mW", "990 W"]])
    assert columns_of(path)["power"] == [950, 1500, 0, 0.5, 990]
    later = write_table(tmp_path / "later.csv", power=["2 kW", "2.5 kW"])
    assert columns_of(later, draft_spec([path]).spec())["power"] == [2000, 2500]


def test_units_that_differ_are_never_read_as_one(save):
    path = save([{"x": x, "heat": f"{20 + n % 17} °{'CF'[n > 40]}"} for n, x in enumerate(X)])
    assert list(draft_spec([path]).spec().sensors) == ["x"]
    assert "°F' is not a number like the others" in notes_on(path)
    with pytest.raises(InvalidInput, match=r"column 'heat'.*the unit '°C'"):
        columns_of(path, {"rate_hz": 1, "sensors": {"heat": {}}})


@pytest.mark.parametrize("word", ["unavailable", "Bad", "#DIV/0!", "---", "-1.#IND", "Warming up"])
@pytest.mark.parametrize("rows", [range(1), range(5, 8), range(1100)], ids=str)
def test_words_among_numbers_are_missing_readings(save, word, rows):
    x = [None if n in rows else n * n % 41 + 0.5 for n in range(1300)]
    path = save([{"t": n, "x": str(value or word)} for n, value in enumerate(x)])
    assert columns_of(path)["x"] == x
    assert f"{word!r} in x" in notes_on(path)


@pytest.mark.parametrize("labels", [["R", "1", "2", "3", "N"], ["1st", "2nd", "2nd"]])
def test_labels_with_digits_stay_labels(save, labels):
    assert (
        columns_of(save([{"t": n, "gear": x} for n, x in enumerate(labels * 9)]))["gear"]
        == labels * 9
    )


def test_a_word_in_place_of_a_list(tmp_path):
    path = write_table(tmp_path / "log.csv", v=["[1 2]", "timeout", "[3 4]"])
    assert columns_of(path)["v"] == [[1, 2], [None, None], [3, 4]]


@pytest.mark.parametrize(
    "odd",
    [
        lambda n: f"10.{n:06} 20.{n:06}",
        lambda n: f"{n % 3}:{n + 40}.5",
        lambda n: f"<{n}" if n % 3 == 0 else f"{n}",
        lambda n: f"1.{n % 12}.{n}",
    ],
    ids=["position", "lap time", "bounds", "version"],
)
def test_a_column_that_cannot_be_read_is_left_out_with_a_note(save, odd):
    path = save([{"t": n, "odd": odd(n), "x": x} for n, x in enumerate(X)])
    assert (list(draft_spec([path]).spec().sensors), columns_of(path)["x"]) == (["x"], X)
    assert "): odd" in notes_on(path)


def test_one_bad_date_costs_its_row_and_all_bad_dates_are_refused(save):
    rows = [{"time": f"2026-03-04 10:00:{n:02}", "x": x} for n, x in enumerate(X)]
    rows[7]["time"] = "0000-00-00 00:00:00"
    assert columns_of(save(rows))["x"] == X[:7] + X[8:]
    with pytest.raises(InvalidInput, match=r"is not a time.*--date-format"):
        draft_spec([save([{"time": f"4 Mrz 2026 10:00:{n:02}", "x": n} for n in range(N)])])
