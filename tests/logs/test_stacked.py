"""Tables that hold one sensor after another, as historians export them."""

from datetime import UTC, datetime

import pytest

from horde.errors import InvalidInput
from horde.logs.draft import draft_spec
from tests.logs.tools import columns_of, notes_on, write, write_records

N, START = 40, 1_714_982_400
SERIES = {
    name: [n * n % 11 + 100.5 * i for n in range(N)]
    for i, name in enumerate(["heat", "flow", "rpm"])
}


def date(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat()


def readings(path):
    found = columns_of(path)
    return {name: found[name] for name in draft_spec([path]).spec().sensors}


@pytest.mark.parametrize("period", [0.1, 30, 3600])
@pytest.mark.parametrize(
    ("label", "clock"), [("entity_id", date), ("Room", date), ("channel", float)]
)
def test_each_sensor_is_its_own_and_all_share_the_frames(save, period, label, clock):
    path = save(
        [
            {label: name, "y": x, "time_s": clock(n * period), "unit": name[0]}
            for name, values in SERIES.items()
            for n, x in enumerate(values)
        ]
    )
    assert readings(path) == {f"{name}_y": values for name, values in SERIES.items()}
    assert draft_spec([path]).spec().rate_hz == 1 / period


@pytest.mark.parametrize(
    "order",
    [
        lambda row: (row["room"], row["what"], row["time"]),
        lambda row: (row["room"], row["what"], -row["time"]),
        lambda row: row["time"],
    ],
    ids=["stacked", "newest first", "taking turns"],
)
def test_two_columns_may_name_a_sensor(save, order):
    rows = [
        {"time": START + 5 * n, "room": room, "what": name, "value": x + offset}
        for room, offset in (("attic", 0), ("hall", 1000))
        for name, values in SERIES.items()
        for n, x in enumerate(values)
    ]
    found = readings(save(sorted(rows, key=order)))
    assert len(found) == 6
    assert found["attic_flow_value"] == SERIES["flow"]
    assert found["hall_heat_value"] == [x + 1000 for x in SERIES["heat"]]


def test_influxdbs_annotated_tables(tmp_path):
    text = ""
    for table, (name, values) in enumerate(SERIES.items()):
        text += "#group,false,false,true,false,false,true,true\n#default,_result,,,,,,\n"
        text += ",result,table,_start,_time,_value,_field,_measurement\n"
        for n, x in enumerate(values):
            text += f",,{table},{date(0)},{date(10 * n)},{x},{name},boiler\n"
        text += "\n"
    found = readings(write(tmp_path / "query.csv", text))
    assert found == {f"{name}__value": values for name, values in SERIES.items()}


def test_home_assistant_writes_changes_words_and_units_in_one_column(save):
    heat = [f"{x} °C" for x in SERIES["heat"]]
    heat[3] = "unavailable"
    states = {
        "switch.pump": {0: "off", 7: "on", 30: "off"},
        "sensor.heat": dict(enumerate(heat)),
        "sensor.power": {n: f"{x} W" for n, x in enumerate(SERIES["rpm"]) if not 9 < n < 13},
    }
    path = save(
        [
            {"entity_id": name, "state": state, "last_changed": date(60 * n)}
            for name, changes in states.items()
            for n, state in changes.items()
        ]
    )
    assert readings(path) == {
        "switch_pump_state": ["off"] * 7 + ["on"] * 23 + ["off"] * 10,
        "sensor_heat_state": [None if n == 3 else x for n, x in enumerate(SERIES["heat"])],
        "sensor_power_state": [SERIES["rpm"][9 if 9 < n < 13 else n] for n in range(N)],
    }
    assert "'unavailable' in sensor_heat.state" in notes_on(path)
    assert "'off'" not in draft_spec([path]).text + notes_on(path)


@pytest.mark.parametrize("names", [["IN+", "IN-", "IN"], ["outdoor", "1", "2"]])
def test_any_labels_keep_their_sensors_apart(save, names):
    rows = [
        {"sensor": name, "time": n, "y": x}
        for name, values in zip(names, SERIES.values(), strict=True)
        for n, x in enumerate(values)
    ]
    assert list(readings(save(rows)).values()) == list(SERIES.values())


def test_sensors_of_a_whole_number_of_batches_each(tmp_path):
    rows = [
        {"time": START + n, "site": site, "y": n % 7 + len(site)}
        for site in ("a", "bb")
        for n in range(1024)
    ]
    found = readings(write_records(tmp_path / "log.csv", rows))
    assert found["bb_y"] == [y + 1 for y in found["a_y"]] == [n % 7 + 2 for n in range(1024)]


def test_too_many_sensors_are_refused_and_not_merged(tmp_path):
    rows = [{"entity_id": f"s{i}", "state": n, "time": n} for i in range(300) for n in range(9)]
    with pytest.raises(InvalidInput, match="limit of 256 sources"):
        draft_spec([write_records(tmp_path / "log.csv", rows)])


def test_sensors_without_a_time_are_refused_and_not_merged(save):
    with pytest.raises(InvalidInput, match="several sensors, named in 'tag', but no time"):
        draft_spec([save([{"tag": name, "value": x} for name in SERIES for x in SERIES[name]])])


@pytest.mark.parametrize(
    "row",
    [
        lambda n: {"time": n % 50, "trial": "abc"[n // 50]},
        lambda n: {"time": date(600 * n - 3600 * (n > 70)), "zone": ["CEST", "CET"][n > 70]},
        lambda n: {"time": n, "source": ["mains", "battery"][n > 70]},
        lambda n: {"time": n // 3, "mode": "abc"[n * n % 7 % 3]},
        lambda n: {"time": n // 3, "comment": f"row {n}"},
    ],
    ids=["episodes", "winter time", "a state", "a coarse clock", "free text"],
)
def test_other_labels_name_no_sensors(save, row):
    x = [n * n % 11 + 0.5 for n in range(150)]
    assert readings(save([row(n) | {"x": x[n]} for n in range(150)]))["x"] == x
