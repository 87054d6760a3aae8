import json
import math
import tracemalloc

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from horde_api.server import limits
from horde_api.server.refusals import Refusal
from horde_api.server.wire import Format, Table, decode, encode

DUMP = {Format.JSON: lambda value: json.dumps(value).encode(), Format.MSGPACK: msgpack.packb}
LOAD = {Format.JSON: json.loads, Format.MSGPACK: msgpack.unpackb}
both_formats = pytest.mark.parametrize("form", Format)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@both_formats
@seeded
@given(value=values)
def test_what_is_encoded_is_decoded(form, value):
    assert decode(encode({"value": value}, form), form) == {"value": value}


@both_formats
@seeded
@given(data=st.binary(max_size=40))
def test_any_bytes_are_decoded_or_refused(form, data):
    try:
        value = decode(data, form)
    except Refusal as refusal:
        assert refusal.status == 400
    else:
        assert repr(value) == repr(LOAD[form](data))


@both_formats
@pytest.mark.parametrize("size", [0, 3, 500, 501, 1507])
def test_slices_join_to_the_whole_with_null_for_what_is_not_finite(form, size):
    names = [f'q[{i}]@"é' for i in range(size)]
    numbers = np.arange(size, dtype=np.float32) / 7
    numbers[::5], numbers[1::7] = np.nan, np.inf
    nulled = [x if math.isfinite(x) else None for x in numbers.tolist()]
    message = {
        "step": 7,
        "table": Table(names, numbers),
        "rows": Table(names, np.stack([numbers, numbers], axis=1), ["a", "b"]),
        "list": [{"x": x} for x in numbers.tolist()],
        "map": dict(zip(names, numbers.tolist(), strict=True)),
    }
    pauses = []
    assert LOAD[form](encode(message, form, lambda: pauses.append(1))) == {
        "step": 7,
        "table": dict(zip(names, nulled, strict=True)),
        "rows": {name: {"a": x, "b": x} for name, x in zip(names, nulled, strict=True)},
        "list": [{"x": x} for x in nulled],
        "map": dict(zip(names, nulled, strict=True)),
    }
    assert len(pauses) == (4 * math.ceil(size / 500) if size > 500 else 0)


@both_formats
def test_nesting_is_limited(form):
    value = []
    for _ in range(limits.BODY_DEPTH - 1):
        value = [value]
    assert decode(DUMP[form](value), form) == value
    with pytest.raises(Refusal, match="at most 32 deep"):
        decode(DUMP[form]({"one": value}), form)


@both_formats
def test_values_are_counted_through_every_level(form, monkeypatch):
    value = {"a": [1, 2, {"b": "text"}], "c": [[3], 4.5]}  # 13 with the keys and containers.
    monkeypatch.setattr(limits, "BODY_VALUES", 13)
    assert decode(DUMP[form](value), form) == value
    monkeypatch.setattr(limits, "BODY_VALUES", 11)
    with pytest.raises(Refusal, match="keys and values"):
        decode(DUMP[form](value), form)


@pytest.mark.parametrize(
    ("form", "head", "item", "count"),
    [
        (Format.JSON, b"[", b"{},", 5_000_000),
        (Format.JSON, b"", b"[", 16_000_000),
        (Format.MSGPACK, b"\xdd\x00\xf4\x24\x00", b"\x80", 16_000_000),
        (Format.MSGPACK, b"", b"\xdd\x00\x0f\x00\x00", 200_000),  # Lists that lie about their size.
    ],
)
def test_a_body_that_would_swell_is_refused_before_it_does(form, head, item, count):
    data = head + item * count
    tracemalloc.start()
    try:
        with pytest.raises(Refusal):
            decode(data, form)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4 * len(data)


def test_json_may_begin_with_a_byte_order_mark_and_hold_nan():
    assert math.isnan(decode(b'\xef\xbb\xbf{"light": NaN}', Format.JSON)["light"])


@pytest.mark.parametrize(
    ("accept", "form"),
    [
        ("*/*", Format.JSON),
        ("application/x-msgpack", Format.MSGPACK),
        ("application/json, application/msgpack", Format.JSON),
        ("text/html, Application/Msgpack;q=0.9", Format.MSGPACK),
    ],
)
def test_accept_chooses_the_format(accept, form):
    assert Format.accepted_by(accept) is form
