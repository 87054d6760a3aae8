"""`horde demo`: a simulated robot teaches a thousand questions."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from horde.errors import InvalidInput
from horde_api.demo import SPEC


def demo(
    steps: Annotated[
        int | None,
        typer.Option(help="Wander for this many frames, show the results, and end.", min=1),
    ] = None,
    host: Annotated[
        str | None,
        typer.Option(
            help="Where to listen. Off loopback it takes a token.", show_default="127.0.0.1"
        ),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(help="The dashboard's port.", show_default="8000 if free", min=0, max=65535),
    ] = None,
    data: Annotated[
        Path | None, typer.Option(help="Keep what is learned in this folder, and go on from it.")
    ] = None,
    url: Annotated[
        str | None,
        typer.Option(help="Run only the robot, against a server that has the demo's spec."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Seeds the robot and the checks.", min=0)] = 0,
    print_spec: Annotated[
        bool, typer.Option("--print-spec", help="Print the demo's spec, and end.")
    ] = False,
) -> None:
    """Watch a simulated robot learn a thousand questions, and check them against the truth."""
    if print_spec:
        typer.echo(SPEC.read_text(encoding="utf-8"), nl=False)
        return
    if url is not None and (host, port, data) != (None, None, None):
        raise InvalidInput(
            "--host, --port and --data are for the demo's own server; with --url, leave them out"
        )
    # Like Ctrl-C, SIGTERM must unwind, so that the server stops and its folder goes.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    from horde_api.demo.run import Demo
    from hordeclient import Client

    show = Demo(seed)
    connection = Client(url) if url else show.serving(host or "127.0.0.1", port, data)
    with suppress(KeyboardInterrupt), connection as client:
        show.run(client, steps)
