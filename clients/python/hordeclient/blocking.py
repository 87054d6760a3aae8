"""The same API without asyncio.

Every call runs the asyncio client on one background thread. That thread also keeps delivering and
reconnecting while the robot's own loop is busy.
"""

import asyncio
import atexit
import functools
import os
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine, Generator, Mapping, Sequence
from time import monotonic
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from hordeclient import wire
from hordeclient.client import AsyncClient
from hordeclient.loan import LendingStream
from hordeclient.outbox import Frames
from hordeclient.predictions import Predictions, Update
from hordeclient.stream import AsyncStream
from hordeclient.types import Action, Number, Obs, Patterns

Arguments = ParamSpec("Arguments")
Inner = TypeVar("Inner")
Result = TypeVar("Result")


@functools.cache
def _background_loop(pid: int) -> asyncio.AbstractEventLoop:
    """Return this process's loop. A forked child has none of its parent's threads."""
    loop = asyncio.SelectorEventLoop()  # Only this kind can lend a connection.
    threading.Thread(target=loop.run_forever, name="hordeclient", daemon=True).start()
    return loop


class _Blocking(Generic[Inner]):
    def __init__(self, inner: Inner, loop: asyncio.AbstractEventLoop) -> None:
        self._inner = inner
        self._loop = loop
        self._pid = os.getpid()

    def _require_own_process(self) -> None:
        if os.getpid() != self._pid:
            raise RuntimeError("a Client does not survive a fork; make a new one in this process")

    def _wait(self, call: Callable[[], Awaitable[Result]]) -> Result:
        self._require_own_process()

        async def run() -> Result:
            return await call()

        future = asyncio.run_coroutine_threadsafe(run(), self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # Does something only after an interruption, such as Ctrl-C.


def _blocking(
    method: Callable[Concatenate[Inner, Arguments], Coroutine[Any, Any, Result]],
) -> Callable[Concatenate[_Blocking[Inner], Arguments], Result]:
    """Turn an asyncio method into one that waits, with the same signature and documentation."""

    @functools.wraps(method)
    def wait(
        self: _Blocking[Inner], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        return self._wait(lambda: method(self._inner, *args, **kwargs))

    return wait


class Stream(_Blocking[LendingStream]):
    """One run of a robot. It numbers the frames, reconnects, and resends what was not answered."""

    def __init__(self, inner: LendingStream, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(inner, loop)
        atexit.register(self._abandon)  # Or a stream left open would lose its queue unannounced.

    def _wait(self, call: Callable[[], Awaitable[Result]]) -> Result:
        return super()._wait(lambda: self._inner.with_connection(call))

    def step(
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
        deadline: float | None = None,
    ) -> Predictions:
        frame = wire.frame(obs, action, prob, seq, run, time, reset, terminal, robot)
        return self._exchange(frame, deadline)

    def feed(
        self, frames: Sequence[Mapping[str, Any]], *, deadline: float | None = None
    ) -> Predictions:
        return self._exchange(frames, deadline)

    def _exchange(self, frames: Frames, deadline: float | None) -> Predictions:
        self._require_own_process()
        began = monotonic()
        outcome = self._inner.exchange_here(frames, deadline)
        if isinstance(outcome, Predictions):
            return outcome
        return self._wait(lambda: self._inner.finish(outcome or frames, deadline, began))

    def feed_robots(
        self, frames: Sequence[Mapping[str, Any]], *, deadline: float | None = None
    ) -> dict[str | None, Predictions]:
        """As `feed`, but return the predictions at each robot's last frame in the list."""
        return self.feed(frames, deadline=deadline).by_robot()

    step.__doc__, feed.__doc__ = AsyncStream.step.__doc__, AsyncStream.feed.__doc__
    send = _blocking(LendingStream.send)
    flush = _blocking(LendingStream.flush)

    @property
    def latest(self) -> Predictions | None:
        """The newest predictions that have arrived; None before the first."""
        return self._inner.latest

    @property
    def run(self) -> str:
        """The name under which the server knows this stream's frames."""
        return self._inner.run

    @property
    def pending(self) -> int:
        """How many frames the server has not answered yet."""
        return self._inner.pending

    @property
    def connected(self) -> bool:
        return self._inner.connected

    def reconnect(self, token: str | None = None) -> None:
        """Go on with a new token after `AccessDenied`, and send the frames that were kept."""
        self._wait(lambda: self._inner.reconnect(token))
        atexit.unregister(self._abandon)
        atexit.register(self._abandon)  # It may have been closed meanwhile.

    def close(self) -> None:
        """Deliver the queued frames and hang up, as leaving a `with` does."""
        self.__exit__(None)

    def _abandon(self) -> None:
        if os.getpid() == self._pid:
            self.__exit__(SystemExit)

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        atexit.unregister(self._abandon)
        self._wait(lambda: self._inner.__aexit__(failure))


class Client(_Blocking[AsyncClient]):
    """A Horde server, under the method names of `horde.Horde`. Threads may share one.

    `url` defaults to $HORDE_URL, then to port 8000 of this machine. `token` defaults to
    $HORDE_TOKEN, then to $HORDE_READ_TOKEN. `timeout` is how many seconds the server may be silent.
    Without one, a request waits for 60, and a stream's `step` until the server is back.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, timeout: float | None = None
    ) -> None:
        super().__init__(AsyncClient(url, token, timeout), _background_loop(os.getpid()))
        self.url = self._inner.url

    add = _blocking(AsyncClient.add)
    questions = _blocking(AsyncClient.questions)
    question = _blocking(AsyncClient.question)
    update = _blocking(AsyncClient.update)
    remove = _blocking(AsyncClient.remove)
    weights = _blocking(AsyncClient.weights)
    history = _blocking(AsyncClient.history)
    step = _blocking(AsyncClient.step)
    feed = _blocking(AsyncClient.feed)
    feed_robots = _blocking(AsyncClient.feed_robots)
    robots = _blocking(AsyncClient.robots)
    remove_robot = _blocking(AsyncClient.remove_robot)
    predictions = _blocking(AsyncClient.predictions)
    suppose = _blocking(AsyncClient.suppose)
    alarms = _blocking(AsyncClient.alarms)
    alarm = _blocking(AsyncClient.alarm)
    update_alarm = _blocking(AsyncClient.update_alarm)
    status = _blocking(AsyncClient.status)
    spec = _blocking(AsyncClient.spec)
    study = _blocking(AsyncClient.study)
    checkpoint = _blocking(AsyncClient.checkpoint)
    save = _blocking(AsyncClient.save)
    metrics = _blocking(AsyncClient.metrics)
    healthy = _blocking(AsyncClient.healthy)
    wait_until_ready = _blocking(AsyncClient.wait_until_ready)
    close = _blocking(AsyncClient.close)

    def stream(
        self,
        watch: Patterns = None,
        actions: bool = False,
        max_pending: int = 1024,
        *,
        robot: str | None = None,
    ) -> Stream:
        """Open the robot's socket.

        Replies hold the predictions that match `watch`, and with `actions` their action values.
        At most `max_pending` unanswered frames are kept. `robot` tells this one from others.
        """
        stream = LendingStream(self._inner.endpoint, watch, actions, max_pending, robot)
        self._wait(stream.open)
        return Stream(stream, self._loop)

    def watch(
        self,
        match: Patterns = None,
        hz: float = 10.0,
        actions: bool = False,
        *,
        robot: str | None = None,
    ) -> Generator[Update, None, None]:
        """Follow the newest frame and its predictions, at most `hz` times a second."""
        updates = self._inner.watch(match, hz, actions, robot=robot)
        try:
            while True:
                yield self._wait(updates.__anext__)
        except GeneratorExit:
            # The garbage collector may do this, even on the loop's own thread or after the
            # interpreter has stopped that thread, so it must not wait.
            if not sys.is_finalizing():
                asyncio.run_coroutine_threadsafe(updates.aclose(), self._loop)
            raise

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
