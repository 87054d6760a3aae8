import ast
import copy
import json
import math
import pickle
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from horde import Horde
from horde.errors import InvalidInput
from horde.spec import Greedy, check_references, load_spec, parse_questions
from horde.spec.fields import DEFAULTS, EXAMPLE, FIELDS
from tests.stream.rig import SPEC, STREAM, question


def parse(**fields):
    [parsed] = parse_questions(question(**fields), SPEC)
    return parsed


def test_defaults():
    assert parse().fields() == {
        "name": "q",
        "policy": None,
        "termination": 0,
        "outcome": 0,
        "reward": "light",
        "discount": 0.5,
        "horizon": None,
        "average": False,
        "lambda": 0.9,
        "features": "default",
        "algorithm": "auto",
        "step_size": 0.1,
        "alpha": None,
        "aux_ratio": 0.1,
        "aux_decay": 0.1,
        "trace_limit": 1,
        "anneal": None,
        "interval": None,
    }
    assert parse(policy="left").algorithm == "auto"
    assert parse(policy="greedy").algorithm == "gq"


@pytest.mark.parametrize(
    "given",
    [
        {"lambda": 0.9},
        {"step_size": 0.1},
        {"alpha": 1},
        {"aux_ratio": 1},
        {"aux_decay": 0},
        {"trace_limit": None},
        {"anneal": 9},
    ],
)
def test_any_setting_makes_the_default_td_or_gq(given):
    assert (parse(**given).algorithm, parse(policy="left", **given).algorithm) == ("td", "gq")
    assert parse(**given).instead_of_auto == list(given)


def test_a_note_tells_of_an_algorithm_that_nobody_chose():
    cases = {
        "swapped": {"lambda": 0.9, "anneal": 9},
        "named": {"lambda": 0.9, "algorithm": "td"},
        "greedy": {"lambda": 0.9, "policy": "greedy"},
        "retuned": {},
    }
    with Horde(STREAM) as horde:
        horde.add([question(name=name, **fields) for name, fields in cases.items()])
        horde.update("retuned", step_size=0.2)
        notes = {name: horde.question(name)["note"] for name in cases}
    assert "by `td`, not `auto`, because it gives `lambda` and `anneal`." in notes.pop("swapped")
    assert not any("`auto`" in note for note in notes.values())


def test_that_note_outlasts_a_restart_and_a_model(tmp_path):
    with Horde(STREAM, data=tmp_path / "data") as horde:
        horde.add([question(name="swapped", anneal=9), question(anneal=9, algorithm="td")])
        horde.save(tmp_path / "saved.horde")
    for horde in (Horde(STREAM, data=tmp_path / "data"), Horde.load(tmp_path / "saved.horde")):
        with horde:
            told = ["not `auto`" in each["note"] for each in horde.questions()["questions"]]
            assert told == [True, False]


def test_policies():
    assert parse(policy="greedy").policy == Greedy(0)
    assert parse(policy={"greedy": 0.1}).policy == Greedy(0.1)
    assert parse(policy="left") == parse(policy={"left": 1, "right": 0})


def test_equality_is_of_meaning():
    assert parse() == parse(reward=None, cumulant=" light ", discount=None, horizon=0.2)
    assert parse() == parse(algorithm="auto", step_size="1e-1", discount=np.float32(0.5))
    for change in [{"reward": "bump"}, {"lambda": 0}, {"alpha": 0.1}, {"features": ["bias"]}]:
        assert parse() != parse(**change)


def test_safeguards_that_the_user_set_are_remembered():
    assert parse().given == set()
    textbook = parse(aux_decay=0, trace_limit=None)
    assert (textbook.aux_decay, textbook.trace_limit) == (0, None)
    assert textbook.given == {"aux_decay", "trace_limit"}


def test_a_question_survives_json_and_pickle_and_shares_nothing_with_its_input():
    raw = question(policy={"left": "bump"}, features=[{"raw": ["ir"]}], trace_limit=None)
    written = copy.deepcopy(raw)
    [parsed] = parse_questions(raw, SPEC)
    assert raw == written
    raw["features"][0]["raw"].clear()
    parsed.to_dict()["policy"].clear()
    assert parsed.to_dict() == written
    assert parse_questions(json.loads(json.dumps(parsed.to_dict())), SPEC) == [parsed]
    assert pickle.loads(pickle.dumps(parsed)) == parsed


def test_settings_can_change_and_read_back():
    changed = parse(step_size=0.3).with_settings({"alpha": 0.01, "aux_ratio": 0})
    assert changed == parse(alpha=0.01, aux_ratio=0)
    assert parse_questions(changed.to_dict(), SPEC) == [changed]
    assert changed.with_settings({"step_size": 0.2}).alpha is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"alpha": -1}, "alpha: must be a finite number above 0"),
        ({"alpha": 1, "step_size": 1}, "not both"),
        ({"reward": 1}, "reward: cannot be changed"),
        ({"stepsize": 1}, "did you mean 'step_size'?"),
    ],
)
def test_a_bad_change_is_explained(changes, message):
    with pytest.raises(InvalidInput, match=re.escape(message)):
        parse().with_settings(changes)


def test_a_template_gives_every_combination_in_order():
    template = {"name": "{s}@{h}s", "for_each": {"s": ["light", "bump"], "h": [0.1, 2]}}
    questions = parse_questions(template | {"reward": "{s}", "horizon": "{h}"}, SPEC)
    assert [q.name for q in questions] == ["light@0.1s", "light@2s", "bump@0.1s", "bump@2s"]
    assert questions[3].to_dict() == {"name": "bump@2s", "reward": "bump", "horizon": 2}
    assert [q.discount.constant for q in questions[:2]] == [0, 0.95]


def test_a_template_reaches_keys_and_nested_templates():
    features = [{"raw": "prev(ir[{i}], {n})", "for_each": {"n": [1, 2]}}]
    template = question("{a}{i}", policy={"{a}": 1}, features=features)
    template["for_each"] = {"a": ["left"], "i": {"count": 2}}
    spelt = [{"raw": ["prev(ir[1])", "prev(ir[1], 2)"]}]
    assert parse_questions(template, SPEC)[1] == parse(name="left1", policy="left", features=spelt)


@pytest.mark.parametrize(
    ("fields", "field", "message"),
    [
        ({"lambda": -0.25}, "lambda", "must be in [0, 1], got -0.25"),
        ({"lambda": "NaN"}, "lambda", "must be finite"),
        ({"lambda": math.nan}, "lambda", "must be finite"),
        ({"discount": 1.5}, "discount", "must be in [0, 1], got 1.5"),
        ({"discount": "3 / 2"}, "discount", "must be in [0, 1]"),
        ({"termination": 2}, "termination", "must be in [0, 1]"),
        ({"lamda": 0.5}, None, "unknown field 'lamda'; did you mean 'lambda'?"),
        ({"horizon": 2}, "horizon", "not both"),
        ({"discount": None}, "horizon", "`termination`, `discount` or `horizon`"),
        ({"discount": None, "horizon": 0.05}, "horizon", "at least one frame, 0.1 seconds"),
        ({"reward": None}, "reward", "give a `reward` or an `outcome`"),
        ({"reward": 1e39}, "reward", "within ±3e+38"),
        ({"reward": ["light"]}, "reward", "a number or an expression"),
        ({"cumulant": 1}, "cumulant", "only one"),
        ({"outcome": "light"}, "outcome", "paid only on termination"),
        ({"outcome": "light", "termination": "1 > 2"}, "outcome", "paid only on termination"),
        ({"average": True, "discount": 1}, "average", "add a `horizon`"),
        ({"average": "maybe"}, "average", "true or false"),
        ({"policy": "froward"}, "policy", "did you mean 'forward'?"),
        ({"policy": {"left": -1}}, "policy", "0 or more"),
        ({"policy": {"left": 0}}, "policy", "some action a weight above 0"),
        ({"policy": {"greedy": 2}}, "policy", "from 0 to 1"),
        ({"policy": "greedy", "algorithm": "gtd"}, "policy", "use gq or pq"),
        ({"policy": "left", "algorithm": "td"}, "algorithm", "td takes no `policy`"),
        ({"algorithm": "pq"}, "algorithm", "pq needs a `policy`"),
        ({"algorithm": "sarsa"}, "algorithm", "choose from auto, lstd, gq, pq, td, gtd, ptd"),
        ({"features": "defualt"}, "features", "did you mean 'default'?"),
        ({"features": [{"raw": "choice"}]}, "features", "`choice` needs action values"),
        ({"features": []}, "features", "a list of features"),
        ({"step_size": 0}, "step_size", "above 0"),
        ({"step_size": 0.1, "alpha": 0.1}, "alpha", "not both"),
        ({"aux_ratio": -1}, "aux_ratio", "got -1"),
        ({"anneal": math.inf}, "anneal", "finite"),
        ({"name": "a b"}, "name", "letters, digits"),
        ({"name": ".."}, "name", "not only dots"),
        ({"name": "q\n"}, "name", "letters, digits"),
        ({"name": "{x}"}, "name", "`for_each` does not define"),
        ({"reward": "{x}", "for_each": {"x": [1, 2]}}, "name", "each of its {placeholders}"),
    ],
)
def test_a_bad_question_is_explained(fields, field, message):
    with pytest.raises(InvalidInput, match=re.escape(message)) as caught:
        parse(**fields)
    assert caught.value.field == field
    assert f": {field or 'unknown'}" in str(caught.value)


def test_a_policy_needs_actions():
    with pytest.raises(InvalidInput, match="the spec has no actions"):
        parse_questions(question(policy="left"), load_spec(STREAM | {"actions": []}))


def test_expansion_is_limited_before_it_begins():
    huge = question("{a}.{b}", for_each={name: list(range(1000)) for name in "abcdefg"})
    with pytest.raises(InvalidInput, match="limit of 200,000"):
        parse_questions(huge, SPEC)
    wordy = question("{a}", reward="{b}" * 1000, for_each={"a": {"count": 999}, "b": ["1" * 999]})
    with pytest.raises(InvalidInput, match="limit of 64 MiB"):
        parse_questions(wordy, SPEC)


def test_the_expressions_of_one_request_are_limited_together():
    heavy = question("q{i}", reward="sum(prev(ir + {i}, 100000))", for_each={"i": {"count": 9999}})
    # The message names no question: the refusal came before the template was expanded.
    with pytest.raises(InvalidInput, match=r"^questions: .*at most 512 MiB"):
        parse_questions(heavy, SPEC)
    spelt = [question(f"q{i}", reward=f"sum(prev(ir + {i}, 100000))") for i in range(200)]
    with pytest.raises(InvalidInput, match="at most 512 MiB"):
        parse_questions(spelt, SPEC)


def test_many_long_expressions_are_refused_before_they_are_parsed(monkeypatch):
    long = "sum([{i}" + ",dt" * 3000 + "])"
    parsed, parse = [], ast.parse
    monkeypatch.setattr(ast, "parse", lambda text, **how: parsed.append(text) or parse(text, **how))
    for too_much in (
        question("q{i}", reward=long, for_each={"i": {"count": 300}}),
        [question(f"q{i}", reward=long.format(i=i)) for i in range(300)],
        question(features=[{"raw": [long], "for_each": {"i": {"count": 300}}}]),
    ):
        with pytest.raises(InvalidInput, match="a million characters in long expressions"):
            parse_questions(too_much, SPEC)
    assert sum(len(text) > 100 for text in parsed) == 2


def test_what_a_templates_questions_share_counts_once():
    shared = {"name": "q{h}", "reward": "sum(prev(ir, 100000))", "horizon": "{h} + 1"}
    assert len(parse_questions(shared | {"for_each": {"h": {"count": 500}}}, SPEC)) == 500


def test_nesting_is_limited():
    loop = []
    loop.append(loop)
    with pytest.raises(InvalidInput, match="nested more than 32 deep"):
        parse(features=loop)


def check(*raw, known=()):
    check_references(parse_questions(raw, SPEC), {q.name: q for q in known})


def test_a_cycle_is_refused_with_its_path():
    with pytest.raises(InvalidInput, match=r"'a': reward: .* cycle: a -> b -> c -> a;"):
        check(
            question("outside", reward='pred("a")'),
            question("a", reward='pred("b")'),
            question("b", policy={"left": 'ema(pred("c"), 0.5)'}),
            question("c", termination='pred("a") > 1'),
        )
    with pytest.raises(InvalidInput, match="q -> q"):
        check(question(reward='pred("q") - prev(pred("q"))'))


def test_prev_breaks_a_cycle_and_still_counts_as_a_reference():
    a = question("a", reward='pred("b")')
    b = question("b", reward='prev(pred("a"))', features=[{"raw": 'prev(pred("b"))'}])
    check(a, b)
    assert [q.refers for q in parse_questions([a, b], SPEC)] == [{"b"}, {"a", "b"}]


def test_a_reference_must_have_an_answer():
    known = [parse(name="warm")]
    check(question(reward='pred("warm")'), known=known)
    with pytest.raises(InvalidInput, match=r"features: .*'wram'; did you mean 'warm'"):
        check(question(features=[{"raw": 'prev(pred("wram"))'}]), known=known)
    with pytest.raises(
        InvalidInput, match="auto, which has no action values without a discrete policy"
    ):
        check(question(reward='pred("warm", "left")'), known=known)


def test_the_example_fits_any_spec():
    assert len(parse_questions(EXAMPLE, load_spec({"rate_hz": 1}))) == 1


@pytest.mark.parametrize("field", sorted(DEFAULTS.keys() - EXAMPLE.keys() - {"discount"}))
def test_a_stated_default_is_what_leaving_the_field_out_means(field):
    left_out, stated = (
        parse_questions(EXAMPLE | {"algorithm": "auto"} | more, SPEC)[0]
        for more in ({}, {field: DEFAULTS[field]})
    )
    assert left_out.fields() == stated.fields()
    assert left_out.signals == stated.signals


WORDS = ["light", "left", "greedy", "gq", "bias", "tiles", "raw", "one_hot", "each", "of", "size"]
WORDS += ["range", "bins", "for_each", "count", "x", "{x}", "ir", "mode", "pixels", "choice"]
JSON = st.recursive(
    st.sampled_from([*WORDS, None, True, 0, 1, 2, 0.5, -1, 10**400]) | st.floats(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=3)
    ),
    max_leaves=6,
)
ENTRIES = st.dictionaries(st.sampled_from(["tiles", "one_hot", "raw"]), JSON, max_size=1)
CHANGES = st.dictionaries(st.sampled_from(list(FIELDS)), JSON, max_size=2)


@settings(max_examples=400, derandomize=True, database=None, deadline=None)
@given(CHANGES | ENTRIES.map(lambda entry: {"features": [entry]}))
def test_any_question_is_refused_or_reads_back_equal(fields):
    try:
        questions = parse_questions(question() | fields, SPEC)
    except InvalidInput:
        return
    text = json.dumps([parsed.to_dict() for parsed in questions], allow_nan=False)
    assert parse_questions(json.loads(text), SPEC) == questions
