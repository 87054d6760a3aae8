"""The stored questions, and the changes made to them.

Every write raises the `revision`, which orders it against the others and against
checkpoints. A question that is removed is kept among the changes, for as long as the log reaches
back to its removal: the networks that it helped to train answer the others.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from horde.spec import Question, Spec
from horde.spec.changes import Change
from horde.spec.fields import CHANGEABLE
from horde.spec.question import parse_settings
from horde.store.database import Connection, Database
from horde.store.migrations import current_question
from horde.store.records import decode_json, encode_json
from horde.store.specs import (
    Misfit,
    StoredSpec,
    carry_over,
    first_spec_numbers,
    stored_specs,
    stream_of,
)
from horde.stream.frames import Robot

NOT_YET = 2**62  # The revision at which a question that is still backfilling went live.
_REMOVAL, _STUDY, _DEPARTURE = -1, -2, -3  # In place of a serial number, among the changes.


class Row(NamedTuple):
    """A question that learns from step `born` on, and went live at step `joined`, if it has."""

    serial: int
    question: Question
    born: int
    joined: int | None
    revision: int


class LoggedChange(NamedTuple):
    revision: int
    step: int
    change: Change
    serial: int


class Removal(NamedTuple):
    revision: int
    step: int
    rows: list[Row]


class Departure(NamedTuple):
    """A robot was removed."""

    robot: Robot


def read_rows(
    database: Connection, specs: Sequence[StoredSpec], spec: Spec, below: int
) -> list[Row]:
    """Return the questions with serial numbers `below` one, parsed for `spec`."""
    records = database.query(
        "SELECT spec, body, serial, born, joined, revision FROM questions "
        "WHERE serial < ? ORDER BY serial",
        below,
    )
    return _parsed(database.folder, _decoded(database, records), specs, spec)


def _decoded(database: Connection, records: Iterable[Sequence[Any]]) -> list[list[Any]]:
    what = database.folder, "a stored question"
    return [[number, decode_json(body, *what), *rest] for number, body, *rest in records]


def _parsed(
    folder: Path, records: Iterable[Sequence[Any]], specs: Sequence[StoredSpec], spec: Spec
) -> list[Row]:
    rows = []
    for number, group in groupby(records, lambda record: record[0]):
        alike = list(group)
        bodies = (each[1] for each in alike)
        questions = parse_stored(folder, bodies, specs[number].spec, specs[-1].spec, spec)
        for (_, _, serial, *when), question in zip(alike, questions, strict=True):
            rows.append(Row(serial, question, *when))
    return rows


def stored_form(question: Question) -> dict[str, Any]:
    """The algorithm is spelt out, so that it stays whatever becomes the default."""
    stored = {"asked": question.source | {"algorithm": question.algorithm}}
    return stored | {"swapped": True} if question.instead_of_auto else stored


def parse_stored(
    place: Path, stored: Iterable[dict[str, Any]], first: Spec, last: Spec, new: Spec
) -> list[Question]:
    """Read questions back from their `stored_form`. The specs are those of `carry_over`."""
    stored = list(stored)
    questions = carry_over(place, list(map(current_question, stored)), first, last, new)
    for form, question in zip(stored, questions, strict=True):
        if form.get("swapped"):  # The user named no algorithm, and its note goes on saying so.
            del question.source["algorithm"]
    return questions


def _retuned(question: Question, settings: dict[str, Any]) -> Question:
    """Return a question as it was under logged settings, in what was written too."""
    kept = {key: value for key, value in question.source.items() if key not in CHANGEABLE}
    return replace(question, **parse_settings(settings), source=kept | settings)


class Catalogue:
    def __init__(self, database: Database, spec: Spec, on_write: Callable[[], None]) -> None:
        self._database = database
        self._on_write = on_write
        self._spec = spec
        self._meta = dict(database.query("SELECT key, value FROM meta"))
        self.id: str = self._meta["id"]
        self.revision: int = self._meta["revision"]
        self.published: int = self._meta["published"]  # Later serial numbers are only staged.
        self.model: str | None = self._meta.get("model")  # The id of the one that it began with.
        self.specs = stored_specs(database)

    def rows(self, staged: bool = False) -> list[Row]:
        """Return the questions in order of registration, parsed for the present spec."""
        below = NOT_YET if staged else self.published
        return read_rows(self._database, self.specs, self._spec, below)

    def changes(self, rows: Sequence[Row], after: int) -> list[LoggedChange]:
        """Return what has been done to these questions since a revision, in order."""
        questions = {row.serial: row.question for row in rows}
        changes = []
        for revision, step, serial, body in self._database.query(
            "SELECT revision, step, serial, body FROM changes WHERE revision > ? ORDER BY 1", after
        ):
            if serial in questions:
                *settings, frozen, restart = decode_json(body, self._database.folder, "a change")
                old, new = (_retuned(questions[serial], each) for each in settings)
                changes.append(
                    LoggedChange(revision, step, Change(old, new, frozen, restart), serial)
                )
        return changes

    def removals(self, after: int) -> list[Removal]:
        """Return those since a revision; or none, if the spec has been edited beyond them."""
        try:
            return [
                Removal(
                    revision, step, _parsed(self._database.folder, records, self.specs, self._spec)
                )
                for revision, step, records in self._events(_REMOVAL, after)
            ]
        except Misfit:
            return []

    def studies(self, after: int) -> list[tuple[int, int, str]]:
        """Return the revision, step and phase of what `note_study` has logged since a revision."""
        return self._events(_STUDY, after)

    def departures(self, after: int) -> list[tuple[int, int, Departure]]:
        return [
            (revision, step, Departure(robot))
            for revision, step, robot in self._events(_DEPARTURE, after)
        ]

    def _events(self, kind: int, after: int) -> list[tuple[int, int, Any]]:
        records = self._database.query(
            "SELECT revision, step, body FROM changes WHERE serial = ? AND revision > ?",
            kind,
            after,
        )
        folder = self._database.folder
        return [
            (revision, step, decode_json(body, folder, "a change"))
            for revision, step, body in records
        ]

    def asked(self) -> dict[str, Any]:
        """Return the questions, as written, that the spec had at the last start."""
        if "asked" not in self._meta:
            return {}
        return dict(decode_json(self._meta["asked"], self._database.folder, "the stored spec"))

    def oldest_needed(self, revision: int) -> int | None:
        """Return the first step of any question that went live after a revision, or has yet to."""
        step: int | None = self._database.value(
            "SELECT min(born) FROM questions WHERE revision > ?", revision
        )
        return step

    def adopt_stream(self, step: int) -> None:
        """Record that frames and questions from here on are under the present spec."""
        body = encode_json(stream_of(self._spec))
        if not self.specs or body != encode_json(stream_of(self.specs[-1].spec)):
            number = len(self.specs)
            self._database.write(("INSERT INTO specs VALUES (?, ?, ?)", [(number, step, body)]))
            self.specs.append(StoredSpec(number, step, self._spec))

    def adopt_questions(self) -> None:
        body = encode_json({question.name: question.source for question in self._spec.questions})
        if body != self._meta.pop("asked", None):
            self._database.write(("INSERT OR REPLACE INTO meta VALUES ('asked', ?)", [(body,)]))

    def adopt_model(self, model: str, specs: Sequence[Spec], rows: Sequence[Row]) -> None:
        """Begin with a model's specs and questions, in one write."""
        stored = [StoredSpec(number, 0, spec) for number, spec in enumerate(specs, len(self.specs))]
        firsts = first_spec_numbers(specs, [row.question for row in rows])
        questions = [
            (serial, stored[first].id, *when, _body(question))
            for (serial, question, *when), first in zip(rows, firsts, strict=True)
        ]
        streams = [(each.id, each.step, encode_json(stream_of(each.spec))) for each in stored]
        meta = [("model", model), ("published", len(rows))]
        self._write(
            ("INSERT INTO questions VALUES (?, ?, ?, ?, ?, ?)", questions),
            ("INSERT INTO specs VALUES (?, ?, ?)", streams),
            ("INSERT OR REPLACE INTO meta VALUES (?, ?)", meta),
        )
        self.specs += stored
        self.model, self.published = model, len(rows)

    def stage(
        self, questions: Sequence[Question], serials: Mapping[str, int], born: int, backfill: bool
    ) -> None:
        """Write part of a batch. A restart ignores it until the batch is published."""
        when = (born, None, NOT_YET) if backfill else (born, born, self.revision + 1)
        rows = [
            (serials[question.name], self.specs[-1].id, *when, _body(question))
            for question in questions
        ]
        self._write(("INSERT INTO questions VALUES (?, ?, ?, ?, ?, ?)", rows))

    def discard_staged(self) -> None:
        if self._database.value("SELECT 1 FROM questions WHERE serial >= ?", self.published):
            self._write(("DELETE FROM questions WHERE serial >= ?", [(self.published,)]))

    def publish(self, next_serial: int) -> None:
        self._write(("UPDATE meta SET value = ? WHERE key = 'published'", [(next_serial,)]))
        self.published = next_serial

    def join(self, serials: Sequence[int], step: int) -> None:
        rows = [(step, self.revision + 1, serial) for serial in serials]
        self._write(("UPDATE questions SET joined = ?, revision = ? WHERE serial = ?", rows))

    def change(self, changes: Sequence[Change], serials: Mapping[str, int], step: int) -> None:
        """Log the changes in one transaction, each under a revision of its own."""
        logged, sources = [], []
        for revision, change in enumerate(changes, self.revision + 1):
            serial = serials[change.after.name]
            settings = (_settings(change.before), _settings(change.after))
            body = encode_json([*settings, change.frozen, change.restart])
            logged.append((revision, step, serial, body))
            sources.append((_body(change.after), serial))
        self._write(
            ("INSERT INTO changes VALUES (?, ?, ?, ?)", logged),
            ("UPDATE questions SET body = ? WHERE serial = ?", sources),
            revisions=len(changes),
        )

    def remove(self, serials: Sequence[int], step: int) -> None:
        records = self._database.query(
            "SELECT spec, body, serial, born, joined, revision FROM questions WHERE joined >= 0 "
            "AND serial IN (SELECT value FROM json_each(?)) ORDER BY serial",
            json.dumps(serials),
        )
        self._write(
            ("DELETE FROM questions WHERE serial = ?", [(serial,) for serial in serials]),
            self._event(_REMOVAL, step, _decoded(self._database, records)),
        )

    def note_study(self, phase: str, step: int) -> None:
        self._write(self._event(_STUDY, step, phase))

    def note_departure(self, robot: Robot, step: int) -> None:
        self._write(self._event(_DEPARTURE, step, robot))

    def _event(self, kind: int, step: int, body: object) -> tuple[str, list[tuple[object, ...]]]:
        return "INSERT INTO changes VALUES (?, ?, ?, ?)", [
            (self.revision + 1, step, kind, encode_json(body))
        ]

    def _write(
        self, *statements: tuple[str, Sequence[Sequence[object]]], revisions: int = 1
    ) -> None:
        advance = (
            "UPDATE meta SET value = ? WHERE key = 'revision'",
            [(self.revision + revisions,)],
        )
        self._database.write(*statements, advance, size=200 * len(statements[0][1]))
        self.revision += revisions
        self._on_write()


def _body(question: Question) -> bytes:
    return encode_json(stored_form(question))


def _settings(question: Question) -> dict[str, Any]:
    return {name: question.source[name] for name in CHANGEABLE if name in question.source}
