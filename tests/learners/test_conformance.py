"""What every learner promises, in this process and on Ray."""

from contextlib import ExitStack, closing
from functools import partial
from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from horde.algorithms import ALGORITHMS
from horde.learners.blend.blend import Blend
from horde.learners.fleet import Fleet
from horde.learners.local import LEARNERS, MEMBERS
from horde.learners.members.studied import Studied
from horde.learners.protocol import COUNTS, ESTIMATES, SIGNALS
from horde.spec import Change, load_spec, parse_questions
from horde.stream.frames import FrameChecker
from horde.stream.sequence import Sequencer
from tests.runtime import world

SPEC = load_spec(world.SPEC | {"questions": []})
FRAMES = Sequencer(SPEC).screen([FrameChecker(SPEC).check(frame) for frame in world.stream(300)])

ASKED = [
    {"reward": "light", "horizon": 1, "average": True},
    {"reward": "ir[1]", "horizon": 1},
    {"reward": "dt", "termination": "bump > 0", "discount": 0.95},
    {"reward": "ir[0]", "discount": 0.5, "features": "memory"},
]


def questions_of(learner, tag=""):
    """Return some of every kind that the learner takes."""
    policies = {"never": [None], "optional": [None, "right"], "required": [{"left": 1, "stay": 2}]}
    raw = [
        asked | {"name": f"{tag}{name}.{i}.{j}", "algorithm": name, "policy": policy}
        for name, algorithm in ALGORITHMS.items()
        if learner in (algorithm.learner, "all")
        for i, asked in enumerate(ASKED)
        for j, policy in enumerate(policies[algorithm.policy])
    ]
    return parse_questions(raw, SPEC)


@pytest.fixture(
    params=[*LEARNERS, "all", *MEMBERS], ids=lambda each: getattr(each, "__name__", each)
)
def kind(request, start, monkeypatch):
    """A learner's name. A member of `auto` is tried as the only one that `auto` has."""
    if isinstance(request.param, str):
        return request.param
    if start is not here:
        pytest.skip("on Ray, members are tried within `auto`")
    monkeypatch.setitem(LEARNERS, "auto", partial(Blend, [request.param]))
    return "auto"


def here():
    return Fleet(SPEC)


@pytest.fixture(scope="module", params=["here", pytest.param("ray", marks=pytest.mark.slow)])
def start(request):
    """Return what makes an empty learner."""
    if request.param == "here":
        yield here
        return
    from horde.shards import Shards
    from horde.shards.cluster import cluster

    with cluster("local"):
        yield lambda: Shards(SPEC, "local", 2, 1)


@pytest.fixture
def make(start):
    with ExitStack() as learners:

        def make(questions):
            learner = learners.enter_context(closing(start()))
            learner.add(questions, 0)
            return learner

        yield make


def independent(questions):
    """Return the columns of those that promise not to depend on the others, or on a memory."""
    members = LEARNERS["auto"].args[0]
    return [Studied not in members or each.traits.learner != "auto" for each in questions]


def learn(learner, start, stop, size=64):
    batches = (FRAMES[i : min(i + size, stop)] for i in range(start, stop, size))
    return np.concatenate([learner.learn(batch) for batch in batches])


def assert_near(got, expected):
    """Questions that share a network answer much as they would without each other."""
    assert np.nanmean(np.abs(got - expected)) <= 0.05 * np.nanmean(np.abs(expected))


def test_single_frames_equal_batches_and_reads_change_nothing(make, kind):
    questions = questions_of(kind)
    batched, read = make(questions), make(questions)
    names, rows = read.names, []
    for t, frame in enumerate(FRAMES):
        rows.append(read.learn([frame])[0])
        if t % 40 == 0:
            assert_array_equal(read.answer(names)[:, -1], rows[-1])
            assert_array_equal(read.measures()["prediction"], rows[-1])
            several = read.suppose(names, [FRAMES[-t], FRAMES[t]])
            assert_allclose(several[1], read.suppose(names, [FRAMES[t]])[0], rtol=1e-6)
            read.answer(names, [FRAMES[-t]])
            read.describe(names)
            read.weights(names[t % len(names)])
            with closing(read.snapshot()) as snapshot:
                list(snapshot.parts())
    assert_array_equal(learn(batched, 0, len(FRAMES)), rows)
    assert np.ptp(rows, axis=0).max() > 0.1
    for name in SIGNALS:
        assert_array_equal(batched.signals()[name][-1], read.signals()[name][-1])
    assert set(read.measures()) == {"status", "updates", *ESTIMATES, *COUNTS}


def test_a_question_is_not_disturbed_by_its_neighbours(make, kind):
    questions, others = questions_of(kind), questions_of(kind, "other.")
    own = len(questions)
    expected, crowded = learn(make(questions), 0, 300), make(questions + others[::2])
    rows = [learn(crowded, 0, 50)]
    crowded.add(others[1::2], 50)
    crowded.change(Change(others[0], others[0], frozen=True))
    rows.append(learn(crowded, 50, 120))
    for other in others[2:4]:
        crowded.change(Change(other, other, restart=True))
    crowded.remove([question.name for question in others[3::3]])
    rows.append(learn(crowded, 120, 300))
    got, alone = np.vstack([some[:, :own] for some in rows]), independent(questions)
    assert_allclose(got[:, alone], expected[:, alone], rtol=1e-5, atol=1e-5)
    assert_near(got, expected)


def test_another_learners_features_may_go(make, kind):
    fields = {"reward": "light", "discount": 0.5, "features": [{"raw": ["bump"]}]}
    others = parse_questions(
        fields | {"name": "other", "algorithm": "td" if kind != "engine" else "auto"}, SPEC
    )
    questions, crowded = questions_of(kind), make(others)
    crowded.add(questions, 0)
    learn(crowded, 0, 50)
    crowded.remove(["other"])
    got, expected = learn(crowded, 50, 100), learn(make(questions), 0, 100)[50:]
    alone = independent(questions)
    assert_allclose(got[:, alone], expected[:, alone], 1e-5, 1e-5)
    assert_near(got, expected)


def test_a_latecomer_and_a_restarted_question_begin_alike(make, kind):
    questions, late = questions_of(kind), questions_of(kind, "late.")
    learner = make(questions)
    learn(learner, 0, 97)  # An episode ends there, and with it every history of `prev` or `ema`.
    learner.add(late, 97)
    for question in questions:
        learner.change(Change(question, question, restart=True))
    restarted, added = np.hsplit(learn(learner, 97, 300), 2)
    alone = independent(questions)
    assert_allclose(restarted[:, alone], added[:, alone], rtol=1e-5, atol=1e-5)
    assert_near(restarted, added)


def test_a_frozen_question_answers_and_learns_nothing(make, kind):
    questions = questions_of(kind)
    learner = make(questions)
    learn(learner, 0, 150)
    for question in questions:
        learner.change(Change(question, question, frozen=True))
    first = learn(learner, 194, 250)  # Frame 194 follows the end of an episode.
    learn(learner, 250, 300)
    assert_allclose(learn(learner, 194, 250), first, rtol=1e-5, atol=1e-5)
    assert {each["status"] for each in learner.describe(learner.names)} == {"frozen"}


def test_a_restored_learner_goes_on_as_if_never_stopped(make, kind):
    questions = questions_of(kind)
    original = make(questions)
    learn(original, 0, 100)
    with closing(original.snapshot()) as snapshot:
        reader = snapshot.parts()
        parts = list(islice(reader, 2))
        learn(original, 100, 200)  # The stream does not wait for the disk.
        parts += reader
    expected = learn(original, 200, 300)

    restored, done = make(questions[::-1]), 100
    restored.load_context(snapshot.context)
    for part in sorted(parts, key=lambda part: part.after):
        if done < 100 + part.after:
            learn(restored, done, done := 100 + part.after)
        restored.load(part)
    got = learn(restored, done, 300)[-100:, ::-1]
    assert_allclose(got, expected, rtol=1e-5, atol=1e-5)
    for name, values in restored.measures().items():
        assert_allclose(values[::-1], original.measures()[name], 1e-3, 1e-5, err_msg=name)
