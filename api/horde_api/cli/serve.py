"""`horde serve`: learn from robots' streams, and answer over HTTP and WebSocket."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from horde.errors import InvalidInput
from horde_api.cli.models import Frozen

if TYPE_CHECKING:
    from horde import Horde

_NETWORK = "Network"
_STORAGE = "Storage"
_CAPACITY = "Capacity"


def _bytes(text: str) -> int:
    from pydantic import ByteSize, TypeAdapter, ValidationError

    try:
        return int(TypeAdapter(ByteSize).validate_python(text))
    except ValidationError:
        raise typer.BadParameter(f"got {text!r}; give a size such as 500MB or 2GiB") from None


def _option(panel: str, meaning: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=meaning, rich_help_panel=panel, **more)


def _size(panel: str, meaning: str, default: str) -> Any:
    return _option(panel, meaning, parser=_bytes, metavar="SIZE", show_default=default)


def serve(
    spec: Annotated[
        Path,
        typer.Argument(
            metavar="SPEC|FILE.horde", help="The robot's spec, in YAML or JSON; or a saved model."
        ),
    ],
    frozen: Frozen = None,
    normal: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.horde", help="Raise alarms against this model's normal running."
        ),
    ] = None,
    notify: Annotated[
        list[str] | None,
        typer.Option(
            metavar="URL",
            envvar="HORDE_NOTIFY",
            help="Tell of each alarm's start and end by webhook, mail, MQTT or chat. "
            "May be repeated.",
        ),
    ] = None,
    host: Annotated[
        str, _option(_NETWORK, "Where to listen. Anywhere but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, _option(_NETWORK, "0 picks a free one.", min=0, max=65535)] = 8000,
    allow_host: Annotated[
        list[str] | None,
        _option(_NETWORK, "The name of a proxy in front. Needs a token.", metavar="NAME"),
    ] = None,
    data: Annotated[
        Path | None,
        _option(_STORAGE, "The folder for the log and checkpoints.", show_default="./horde-data"),
    ] = None,
    no_data: Annotated[
        bool, _option(_STORAGE, "Store nothing: all is forgotten at exit.", "--no-data")
    ] = False,
    log_limit: Annotated[
        int | None, _size(_STORAGE, "How much of the log of frames to keep.", "1GiB")
    ] = None,
    checkpoint_every: Annotated[
        float | None,
        _option(_STORAGE, "Time between checkpoints.", metavar="SECONDS", show_default="300"),
    ] = None,
    memory: Annotated[
        int | None, _size(_CAPACITY, "The most that questions may take.", "by the machine")
    ] = None,
    threads: Annotated[
        int | None, _option(_CAPACITY, "Threads that learn.", min=1, show_default="by CPU quota")
    ] = None,
    ray: Annotated[
        str | None,
        _option(_CAPACITY, "Learn on this Ray cluster; `local` starts one.", metavar="ADDRESS"),
    ] = None,
    shards: Annotated[int | None, _option(_CAPACITY, "How many Ray actors.", min=1)] = None,
) -> None:
    """Learn from robots' streams, and answer over HTTP and WebSocket.

    HORDE_TOKEN and HORDE_READ_TOKEN set the tokens. Ctrl-C or SIGTERM saves and stops.
    """
    import logging

    from horde.spec import load_spec
    from horde.store.model_file import ModelFile, is_model
    from horde_api.server import Access, Server, garbage
    from horde_api.server.connections import allow_many_sockets
    from horde_api.server.notify import Notifier

    if no_data and data is not None:
        raise InvalidInput("--data and --no-data were both given; leave one out")
    if notify and normal is None:
        raise InvalidInput("--notify tells of alarms, and there are none without --normal")
    notifier = Notifier(notify or ())
    folder = None if no_data else data or Path("horde-data")
    loaded = ModelFile(spec, memory) if is_model(spec) else load_spec(spec)
    given = {"log_limit": log_limit, "checkpoint_every": checkpoint_every, "memory": memory}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}

    def open_horde() -> "Horde":
        from horde import Horde

        horde = Horde(loaded, threads, folder, ray, shards, frozen=frozen, normal=normal, **options)
        horde.on_alarm(notifier.tell)
        garbage.freeze()
        return horde

    def announce() -> None:
        status, summary = server.call(lambda horde: (horde.status(), horde.summary()))
        kept = "nothing is stored" if folder is None else f"the data is in {folder}"
        held = f"{status['questions']:,} questions at step {status['step']:,}"
        say(f"Ready at {server.url} with {held}; {kept}.")
        if summary["frozen"] and not frozen:
            say(f"Note: {summary['frozen']:,} of them are frozen; --no-frozen lets them learn")
        for note in status["notes"]:
            say(f"Note: {note}")

    allow_many_sockets()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    access = Access.from_environment(host, allow_host or (), folder)
    server = Server(open_horde, host, port, access=access)
    if access.token_was_made:
        # On standard output, apart from the log.
        print(f"HORDE_TOKEN={access.token}", flush=True)
        fate = f"is kept in {access.token_file}" if folder else "lasts until the server stops"
        say(f"A token is needed, and HORDE_TOKEN is not set. That one {fate}.")
    say(f"Starting on {host} port {server.port}. The first start compiles, and takes longer.")
    with closing(notifier):
        server.run(announce, lambda: say("Stopping. Another Ctrl-C ends it at once."))
    say("Stopped." if folder is None else "Saved and stopped.")


def say(text: str) -> None:
    typer.echo(text, err=True)
