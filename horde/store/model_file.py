"""A model: an `archive` of a spec, its questions and what they learned, to be taken elsewhere.

A horde that is loaded from one begins a new stream, so its first frame follows a cut. The file
therefore needs no frames, no `prev` or `ema` histories and no record of when a question was born.
Nor does it matter that a snapshot's parts may be of different steps: each question is whole, as
it was at some step during the save, and none has to catch up with the others.
"""

import json
import os
import shutil
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import IO, Any

from horde.alarms.normal import Normal
from horde.errors import InvalidInput, OverBudget
from horde.learners.ledger.entries import without_checks
from horde.learners.protocol import Arrays, Part
from horde.resources import in_words, memory_limit
from horde.spec import Question, Spec, check_references
from horde.store.archive import (
    MANIFEST,
    SUM_BYTES,
    ArchiveWriter,
    check_sum,
    read_arrays,
    read_parts,
)
from horde.store.catalogue import parse_stored, stored_form
from horde.store.specs import first_spec_numbers, stored_spec, stream_of
from horde.store.tally import Mark
from horde.store.whole_file import whole_file

FORMAT = 3
SUFFIX = ".horde"

_SIGNATURE = "horde-model"  # The first member, which holds the format's number.
_NAME_AT = 30  # Where a zip file has the name of its first member.
_JSON_BYTES = 256 << 20
_QUESTIONS_AT_ONCE = 500  # Encoding more would keep the robot's thread from the GIL.


def write(
    file: IO[bytes],
    specs: Sequence[Spec],
    questions: Sequence[Question],
    step: int,
    parts: Iterable[Part],
    find_normal: Callable[[], Normal | str],
) -> None:
    """`specs` ends with the present one. A question may have the default features of another."""
    with ArchiveWriter(file) as archive:
        archive.put_json(_SIGNATURE, FORMAT)
        manifest: dict[str, Any] = {"step": step, "parts": archive.put_parts(parts)}
        manifest["normal"] = normal = find_normal()  # Not before the parts: they hold memory.
        if isinstance(normal, Normal):
            facts, arrays = normal.saved()
            manifest["normal"] = facts | {"arrays": archive.put_arrays(arrays)}
        firsts = first_spec_numbers(specs, questions)
        used = sorted({*firsts, len(specs) - 1})
        manifest["specs"] = [stream_of(specs[number]) for number in used]
        manifest["questions"] = []
        for start in range(0, len(questions), _QUESTIONS_AT_ONCE):
            some = slice(start, start + _QUESTIONS_AT_ONCE)
            pairs = zip(questions[some], firsts[some], strict=True)
            stored = [stored_form(each) | {"spec": used.index(first)} for each, first in pairs]
            manifest["questions"].append(f"questions-{start}.json")
            archive.put_json(manifest["questions"][-1], stored)
        archive.put_json(MANIFEST, manifest)


def is_model(path: Path) -> bool:
    """Tell by its name, or else by its first bytes, whether a file is meant as a model."""
    if path.suffix.lower() == SUFFIX:
        return True
    try:
        return path.is_file() and _is_signed(path)
    except OSError:
        return False


def _is_signed(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(_NAME_AT + len(_SIGNATURE))
    return head.startswith(b"PK") and head[_NAME_AT:] == _SIGNATURE.encode()


class ModelFile:
    """A model that has been found whole, and no larger than the `memory` budget.

    Without `scores`, its questions begin their `error` and the like afresh. For a data folder that
    began with it, it also serves as a `CheckpointFile` of the first step.
    """

    mark = Mark(step=0, revision=1)

    def __init__(
        self, path: str | os.PathLike[str], memory: int | None = None, scores: bool = True
    ) -> None:
        self.path = Path(path)
        self._keeps_scores = scores
        self._check_outside(memory or memory_limit() // 2)
        with self.blamed(), self.path.open("rb") as file:
            self._sum = check_sum(file)
            self.id = f"{self._sum:08x}-{file.tell()}"
        with self._archive() as archive:
            # Nothing read can then be larger than the file.
            members = archive.infolist()
            if sum(each.file_size for each in members) > self.path.stat().st_size or any(
                each.compress_type != zipfile.ZIP_STORED for each in members
            ):
                raise ValueError("it is compressed")
            if (found := _read_json(archive, _SIGNATURE)) > FORMAT:
                raise InvalidInput(
                    f"{self.path}: has model format {found}, and this version of Horde reads up "
                    f"to {FORMAT}; upgrade Horde"
                )
            self._manifest: dict[str, Any] = _read_json(archive, MANIFEST)
            self.step = int(self._manifest["step"])  # Of the horde that was saved.
            listed = [name for part in self._manifest["parts"] for name in part["arrays"].values()]
            listed += self._manifest["questions"]
            if len(set(listed)) < len(listed):
                raise ValueError("it lists a member twice")

    def _check_outside(self, limit: int) -> None:
        """Refuse what need not be read through."""
        path = self.path
        try:
            size = path.stat().st_size
            signed = path.is_file() and _is_signed(path)
        except OSError as error:
            raise InvalidInput(f"{path}: cannot be read: {error.strerror}") from None
        if not signed:
            raise InvalidInput(
                f"{path}: is not a Horde model; `save` and `horde replay --save` write those"
            )
        if size > limit:
            raise OverBudget(
                f"{path}: its {in_words(size)} are more than the memory budget of "
                f"{in_words(limit)}; raise the budget (--memory)"
            )

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn whatever the file's contents make go wrong into a refusal of the file."""
        try:
            yield
        except OSError as error:
            raise InvalidInput(f"{self.path}: cannot be read: {error.strerror or error}") from None
        except Exception as error:
            if type(error) is InvalidInput and str(error).startswith(f"{self.path}: "):
                raise  # It is one already.
            raise InvalidInput(
                f"{self.path}: the model is damaged ({error!s:.200}); copy or save it again"
            ) from error

    @contextmanager
    def _unchanged(self) -> Iterator[IO[bytes]]:
        with self.path.open("rb") as file:
            file.seek(-SUM_BYTES, os.SEEK_END)
            if int.from_bytes(file.read()) != self._sum:
                raise InvalidInput(f"{self.path}: was replaced while it was being read; try again")
            file.seek(0)
            yield file

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        with self.blamed(), self._unchanged() as file, zipfile.ZipFile(file) as archive:
            yield archive

    def copy_to(self, path: Path) -> None:
        with whole_file(path) as copy, self._unchanged() as file:
            shutil.copyfileobj(file, copy)

    @cached_property
    def specs(self) -> list[Spec]:
        """Without their questions. The last is the model's own; see `write`."""
        with self.blamed():
            *earlier, own = map(stored_spec, self._manifest["specs"])
            return [*earlier, own]

    @cached_property
    def spec(self) -> Spec:
        """With all the questions that the horde had, however they came to it."""
        own, questions = self.specs[-1], []
        with self._archive() as archive:
            lists = (_read_json(archive, member) for member in self._manifest["questions"])
            stored = (each for some in lists for each in some)
            for number, alike in groupby(stored, lambda each: each["spec"]):
                questions += parse_stored(self.path, alike, self.specs[number], own, own)
            check_references(questions, {})
            saved = {name for part in self._manifest["parts"] for name in part["names"]}
            if len(saved.intersection(each.name for each in questions)) < len(questions):
                raise ValueError("it lacks what a question learned")
        return replace(own, questions=questions)

    @cached_property
    def normal(self) -> Normal | str:
        """How its machine normally behaves, or why the model cannot say."""
        with self._archive() as archive:
            if isinstance(saved := self._manifest["normal"], str):
                return saved
            return Normal.restored(saved, read_arrays(archive, saved["arrays"]))

    def streams(self) -> dict[str, Any]:
        return {"step": 0, "robots": [], "latest": None}

    def context(self) -> Arrays:
        return {}

    def parts(self, names: Collection[str]) -> Iterator[Part]:
        with self._archive() as archive:
            for part in read_parts(archive, self._manifest["parts"], names):
                arrays = part.arrays if self._keeps_scores else without_checks(part.arrays)
                yield part._replace(arrays=arrays, after=0)


def _read_json(archive: zipfile.ZipFile, member: str) -> Any:
    if archive.getinfo(member).file_size > _JSON_BYTES:
        raise ValueError(f"{member} has over {in_words(_JSON_BYTES)}")
    return json.loads(archive.read(member))
