"""The whole API, for asyncio."""

import asyncio
import io
import os
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any, cast
from urllib.parse import quote
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from hordeclient import watcher, wire
from hordeclient.endpoint import Endpoint, pauses
from hordeclient.errors import HordeError, InvalidInput, Unavailable, UnknownAlarm, UnknownQuestion
from hordeclient.predictions import Predictions, Update
from hordeclient.stream import AsyncStream
from hordeclient.types import (
    Action,
    Added,
    Answers,
    History,
    Number,
    Obs,
    Patterns,
    Question,
    QuestionList,
)

PAGE = 10_000  # The most questions that the server lists at once.


class AsyncClient:
    """A Horde server, under the method names of `horde.Horde`.

    `url` defaults to $HORDE_URL, then to port 8000 of this machine. `token` defaults to
    $HORDE_TOKEN, then to $HORDE_READ_TOKEN. `timeout` is how many seconds the server may be silent.
    Without one, a request waits for 60, and a stream's `step` until the server is back.

    Where a method reads for a `robot` and is given none, the answers are those of the robot that
    sent last, and the measures are pooled over all.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, timeout: float | None = None
    ) -> None:
        self.endpoint = Endpoint(url, token, timeout)
        self._call = self.endpoint.call
        self.url = self.endpoint.url

    async def add(
        self, questions: Mapping[str, Any] | Sequence[Mapping[str, Any]], backfill: bool = False
    ) -> Added:
        """Ask one question or several, all or none. `backfill` learns from the past too."""
        return cast(Added, await self._call("POST", "/v1/questions", questions, backfill=backfill))

    async def questions(
        self,
        match: Patterns = None,
        limit: int | None = None,
        offset: int = 0,
        sort: str | None = None,
        search: str | None = None,
        only: str | None = None,
        *,
        robot: str | None = None,
    ) -> QuestionList:
        """List questions, by default all. `sort` names a measure; "-error" is largest first.

        A name must hold each word of `search`. `only` is a key of the status's `summary`.
        """
        found: list[Question] = []
        while True:
            page = await self._call(
                "GET",
                "/v1/questions",
                match=wire.patterns(match),
                limit=PAGE if limit is None else min(PAGE, limit - len(found)),
                offset=offset + len(found),
                sort=sort,
                search=search,
                only=only,
                robot=robot,
            )
            found += page["questions"]
            if len(page["questions"]) < PAGE or len(found) == limit:
                return {"total": page["total"], "questions": found}

    async def question(self, name: str, *, robot: str | None = None) -> Question:
        """Return a question's fields, its status and the measures of its answer."""
        return cast(Question, await self._call("GET", _path(name), robot=robot))

    async def update(self, /, name: str | Sequence[str], **changes: Any) -> Any:
        """Change settings or `interval`, set `frozen`, or `restart`: for a list, all or none.

        Returns the question, or the list of them.
        """
        if isinstance(name, str):
            return await self._call("PATCH", _path(name), changes)
        reply = await self._call("PATCH", "/v1/questions", {**changes, "names": list(name)})
        return reply["questions"]

    async def remove(self, name: str | Sequence[str]) -> None:
        """Delete a question and what it has learned, or a list of them, all or none."""
        if isinstance(name, str):
            await self.endpoint.request("DELETE", _path(name))
        else:
            await self.endpoint.request("DELETE", "/v1/questions", {"names": list(name)})

    async def weights(self, name: str, *, robot: str | None = None) -> NDArray[np.float32]:
        """Return θ, as [actions, features] or [features]."""
        response = await self.endpoint.request("GET", f"{_path(name)}/weights", robot=robot)
        return cast(NDArray[np.float32], np.load(io.BytesIO(response.content), allow_pickle=False))

    async def history(
        self, name: str, after: int | None = None, *, robot: str | None = None
    ) -> History:
        """Return a question's recent frames, those past step `after`, and its learning curve."""
        reply = await self._call("GET", f"{_path(name)}/history", after=after, robot=robot)
        return cast(History, reply)

    async def step(
        self,
        obs: Obs,
        action: Action = None,
        prob: Number = None,
        *,
        seq: int | None = None,
        run: str | None = None,
        time: Number = None,
        reset: bool = False,
        terminal: bool = False,
        robot: str | None = None,
        watch: Patterns = "*",
        actions: bool = False,
    ) -> Predictions:
        """Learn from one frame in one request. A robot's loop should use `stream` instead."""
        frame = wire.frame(obs, action, prob, seq, run, time, reset, terminal, robot)
        reply = await self._call(
            "POST", "/v1/frames", frame, watch=wire.patterns(watch), actions=actions
        )
        return Predictions.from_reply(reply)

    async def feed(
        self, frames: Sequence[Mapping[str, Any]], *, watch: Patterns = "*", actions: bool = False
    ) -> Predictions:
        """Learn from several frames, all or none, and return the predictions at the last."""
        reply = await self._call(
            "POST", "/v1/frames", frames, watch=wire.patterns(watch), actions=actions
        )
        return Predictions.from_reply(reply)

    async def feed_robots(
        self, frames: Sequence[Mapping[str, Any]], *, watch: Patterns = "*", actions: bool = False
    ) -> dict[str | None, Predictions]:
        """As `feed`, but return the predictions at each robot's last frame in the list."""
        reply = await self._call(
            "POST", "/v1/frames", frames, watch=wire.patterns(watch), actions=actions, each=True
        )
        return Predictions.from_reply(reply).by_robot()

    async def robots(self) -> list[dict[str, Any]]:
        """Return the robots that have sent, in order of arrival, and how each is doing."""
        return cast(list[dict[str, Any]], (await self._call("GET", "/v1/robots"))["robots"])

    async def remove_robot(self, name: str) -> None:
        """Drop a robot's sequence, histories and scores. What it has taught `auto` stays."""
        await self.endpoint.request("DELETE", "/v1/robots/" + _segment(name))

    async def predictions(
        self, match: Patterns = None, actions: bool = False, *, robot: str | None = None
    ) -> Answers:
        """Return the predictions at the newest frame; with `actions`, the action values too."""
        reply = await self._call(
            "GET", "/v1/predictions", match=wire.patterns(match), actions=actions, robot=robot
        )
        return cast(Answers, reply)

    async def suppose(
        self,
        obs: Obs | Sequence[Obs],
        match: Patterns = None,
        actions: bool = False,
        *,
        action: Action | Sequence[Action] = None,
        robot: str | None = None,
    ) -> dict[str, Any]:
        """Return what would be predicted if the robot sensed `obs`. Nothing is learned.

        With an `action`, it is the value of doing that once and then following the policy. If
        either is a list of candidates, every number in the reply is a list too.
        """
        body = wire.given({"obs": obs, "action": action})
        reply = await self._call(
            "POST",
            "/v1/predictions",
            body,
            match=wire.patterns(match),
            actions=actions,
            robot=robot,
        )
        return cast(dict[str, Any], reply)

    async def alarms(
        self, *, limit: int | None = None, robot: str | None = None
    ) -> list[dict[str, Any]]:
        """Return the alarms that are kept, newest first."""
        reply = await self._call("GET", "/v1/alarms", limit=limit, robot=robot)
        return cast(list[dict[str, Any]], reply)

    async def alarm(self, id: int) -> dict[str, Any]:
        """Return an alarm, with the blamed sensors' readings and what was expected of them."""
        return await self._about_alarm("GET", id)

    async def update_alarm(self, id: int, state: str) -> dict[str, Any]:
        """Make an alarm "acknowledged", or "normal" so that its like raises none, or "open"."""
        return await self._about_alarm("PATCH", id, {"state": state})

    async def _about_alarm(self, method: str, id: int, *body: Any) -> dict[str, Any]:
        try:
            return cast(dict[str, Any], await self._call(method, f"/v1/alarms/{int(id)}", *body))
        except UnknownQuestion as error:
            raise UnknownAlarm(str(error)) from None

    async def status(self, *, robot: str | None = None) -> dict[str, Any]:
        """Return `step`, `next_seq`, `questions` and the server's other counts."""
        return cast(dict[str, Any], await self._call("GET", "/v1/status", robot=robot))

    async def spec(self) -> dict[str, Any]:
        """Return the stream's rate, sensors, actions and features."""
        return cast(dict[str, Any], await self._call("GET", "/v1/spec"))

    async def study(self) -> dict[str, Any]:
        """Study all that is remembered now, and wait until the answers rest on it."""
        return cast(dict[str, Any], await self._call("POST", "/v1/study"))

    async def checkpoint(self) -> dict[str, Any]:
        """Save now, and wait until that is done."""
        return cast(dict[str, Any], await self._call("POST", "/v1/checkpoint"))

    async def save(self, path: str | os.PathLike[str]) -> dict[str, Any]:
        """Fetch the server's model into a file on this machine, which is whole or absent.

        Return its step, its number of questions and its size.
        """
        target = Path(path).resolve()
        partial = target.parent / f".{target.name[:100]}.{uuid4().hex[:8]}.partial"
        try:
            with partial.open("xb") as file:
                headers = (await self.endpoint.request("GET", "/v1/model", into=file)).headers
                if "Horde-Step" not in headers:
                    raise Unavailable(f"{self.url} answers, but it is not a Horde server")
                file.flush()
                await asyncio.to_thread(os.fsync, file.fileno())
                size = file.tell()
            partial.replace(target)
        except HordeError:
            raise
        except OSError as error:
            raise InvalidInput(f"{path}: was not written: {error.strerror or error}") from error
        finally:
            with suppress(OSError):
                partial.unlink()
        step, questions = int(headers["Horde-Step"]), int(headers["Horde-Questions"])
        return {"step": step, "questions": questions, "bytes": size}

    async def metrics(self, watch: Patterns = None) -> str:
        """Return the Prometheus metrics, with the predictions that match `watch`."""
        return (await self.endpoint.request("GET", "/metrics", watch=wire.patterns(watch))).text

    async def healthy(self) -> bool:
        """Return whether the server is alive, though it may still be starting."""
        try:
            await self.endpoint.request("GET", "/healthz")
        except Unavailable:
            return False
        return True

    async def wait_until_ready(self, timeout: float = 120.0) -> None:
        """Wait until the server has started and recovered, or raise `Unavailable`."""
        end = monotonic() + timeout
        for pause in pauses():
            try:
                await self.endpoint.request("GET", "/readyz")
                return
            except Unavailable:
                if monotonic() >= end:
                    raise
            await asyncio.sleep(pause)

    def stream(
        self,
        watch: Patterns = None,
        actions: bool = False,
        max_pending: int = 1024,
        *,
        robot: str | None = None,
    ) -> AsyncStream:
        """Return the robot's socket, for `async with`.

        Replies hold the predictions that match `watch`, and with `actions` their action values.
        At most `max_pending` unanswered frames are kept. `robot` tells this one from others.
        """
        return AsyncStream(self.endpoint, watch, actions, max_pending, robot)

    def watch(
        self,
        match: Patterns = None,
        hz: float = 10.0,
        actions: bool = False,
        *,
        robot: str | None = None,
    ) -> AsyncGenerator[Update, None]:
        """Follow the newest frame and its predictions, at most `hz` times a second."""
        query = {"match": wire.patterns(match), "hz": hz, "actions": actions, "robot": robot}
        return watcher.updates(self.endpoint, query)

    async def close(self) -> None:
        """Close the connections that requests have used. Streams are closed on their own."""
        await self.endpoint.close()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _path(name: str) -> str:
    if not name or "/" in name:  # These would address something else, however they are quoted.
        raise UnknownQuestion(f"no question is named {name!r}")
    return "/v1/questions/" + _segment(name)


def _segment(name: str) -> str:
    return quote(name, safe="").replace(".", "%2E")  # ".." is a name here.
