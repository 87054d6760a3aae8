"""A reader's socket."""

from collections import deque
from collections.abc import AsyncGenerator, Mapping
from typing import Any

from websockets.asyncio.client import ClientConnection

from hordeclient import wire
from hordeclient.endpoint import Endpoint
from hordeclient.link import Link
from hordeclient.predictions import Unpacker, Update


async def updates(endpoint: Endpoint, query: Mapping[str, Any]) -> AsyncGenerator[Update, None]:
    """Yield the newest update each time one is asked for.

    The socket is read in the background, since its buffers would otherwise feed a slow consumer
    ever older predictions.
    """
    newest: deque[Update] = deque(maxlen=1)

    async def listen(socket: ClientConnection) -> None:
        unpacker = Unpacker()
        while True:
            seen = wire.unpack(await socket.recv())
            obs = seen["obs"] or {}
            newest.append(
                Update(seen["step"], seen["time"], obs, seen["action"], unpacker.read(seen))
            )
            link.notify()

    link = Link(endpoint, "/v1/watch", {**query, "packed": True}, listen)
    await link.open()
    try:
        while await link.until(lambda: newest):
            yield newest.pop()
    finally:
        await link.close()
