"""However many patterns a reader gives, and however many questions fit, frames get in between."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import ANY

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hordeclient
from horde import Horde
from horde.questions import selection
from horde_api.server import limits
from horde_api.server.answers import slices
from tests.server.support import exchange, frame, frames, many, refused_handshake, robot

NAMES = ["a", "ab", "aab", "b", "ba[0]", "b.a", "abab", "bb@a"]


def asking(names):
    return [{"name": name, "reward": 1, "discount": 0, "features": ["bias"]} for name in names]


def test_patterns_mean_what_their_regular_expressions_do(monkeypatch):
    monkeypatch.setattr(selection, "_NAMES_AT_ONCE", 3)

    @settings(derandomize=True, database=None, deadline=None, max_examples=500)
    @given(st.lists(st.text("ab*?[0].\n", max_size=5), max_size=3))
    def check(patterns):
        plain = [re.escape(each).replace(r"\*", ".*").replace(r"\?", ".") for each in patterns]
        expected = [name for name in NAMES if any(re.fullmatch(each, name) for each in plain)]
        assert list(horde.select(patterns).names) == expected

    with Horde({"rate_hz": 1, "questions": asking(NAMES)}) as horde:
        check()


def test_questions_may_come_and_go_during_a_search_and_between_slices(monkeypatch):
    monkeypatch.setattr(selection, "_NAMES_AT_ONCE", 3)
    with Horde({"rate_hz": 1, "questions": asking(NAMES)}) as horde:
        search = selection.Search(("a*",))
        slow = search.steps(lambda: horde.roster)
        next(slow)
        assert search.run(horde.roster).names == ("a", "ab", "aab", "abab")  # It is overtaken.
        horde.remove("ab")
        horde.add(asking(["ax", "x"]))
        list(slow)
        found = search.run(horde.roster)
        assert found.names == ("a", "aab", "abab", "ax")
        parts = slices(horde, horde.roster.serials[found.positions], 2)
        assert next(parts)[1].names == ("a", "aab")
        horde.remove(["a", "abab"])
        [(rows, part)] = parts
        assert (rows.tolist(), part.names) == ([3], ("ax",))
        assert horde.roster.names_at(part.positions) == ["ax"]


@pytest.mark.parametrize(
    "read",
    [
        lambda client: client.predictions("q*")["predictions"],
        lambda client: client.suppose({}, "q*")["predictions"],
        lambda client: client.questions("q*")["questions"],
        lambda client: next(client.watch("q*")).predictions,
    ],
    ids=["predictions", "what-if", "list", "watch"],
)
def test_frames_are_learned_during_a_slow_search(server, monkeypatch, read):
    def slowly(_, name):
        time.sleep(0.005)
        steps.add(horde.latest()["step"])
        return True

    steps, horde = set(), server.call(lambda horde: horde)
    monkeypatch.setattr(selection._Wildcard, "fits", slowly)
    server.http.post("/v1/questions", json=many(50))
    with ThreadPoolExecutor() as pool, robot(server) as socket:
        reading = pool.submit(read, hordeclient.Client(server.url))
        while not reading.done():
            exchange(socket, frame(0))
    assert len(reading.result()) == 50
    assert len(steps) > 1


def test_slices_add_up_to_the_whole(server, monkeypatch):
    monkeypatch.setattr(limits, "READ_AT_ONCE", 2)
    client, obs = hordeclient.Client(server.url), frame(3)["obs"]
    client.add(many(4) | {"policy": "back"})
    client.feed(frames(30))
    assert client.predictions(actions=True) == server.call(lambda h: h.predictions(actions=True))
    assert client.suppose(obs, actions=True) == server.call(lambda h: h.suppose(obs, actions=True))
    assert client.suppose(obs, "absent") == {"step": 30, "predictions": {}, "novelty": ANY}


def test_the_most_patterns_of_the_greatest_length_are_taken_everywhere(taught):
    patterns = ["wall", *(f"{i}@".ljust(200, "x") for i in range(limits.PATTERNS - 1))]
    client = hordeclient.Client(taught.url)
    assert list(client.predictions(patterns)["predictions"]) == ["wall"]
    assert next(client.watch(patterns)).predictions.names == ("wall",)
    client.stream(patterns).close()
    with pytest.raises(hordeclient.InvalidInput, match="name fewer"):
        client.predictions("x" * limits.QUERY_BYTES)
    for query, status in [("match=" + "x" * limits.QUERY_BYTES, 414), ("x&" * 5000, 422)]:
        code, detail = refused_handshake(taught, f"/v1/watch?{query}")
        assert code == status and "name fewer" in detail
