"""Run commands as someone would who has none of this checkout's settings."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]


def clean_environment():
    """This process's, for pip's sake, without what could lead back to the checkout."""
    unwanted = ("HORDE_", "PYTHON", "VIRTUAL_ENV", "NUMBA_")
    return {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}


@contextmanager
def reserved_port():
    """A port on which a server can listen, and which Linux meanwhile hands to nobody else."""
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        port = held.getsockname()[1]
        if sys.platform != "linux":  # Elsewhere the server could not bind it too.
            held.close()
        yield port


def run(*command, **options):
    """Return what a command printed. It must succeed."""
    ran = subprocess.run(
        list(map(str, command)),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1200,
        **{"env": clean_environment()} | options,
    )
    assert ran.returncode == 0, f"{command} failed:\n{ran.stdout[-4000:]}"
    return ran.stdout


def install(python, folder, *requirements):
    """Install into a new environment, and return its folder of commands."""
    run(python, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", *requirements, cwd=folder)
    return folder / "venv/bin"
