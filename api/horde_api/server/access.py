"""Who may reach the service, and what each token allows."""

import os
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from ipaddress import ip_address
from urllib.parse import urlsplit

from horde.errors import InvalidInput
from horde_api.server.refusals import Refusal


class Level(IntEnum):
    NONE = 0
    READ = 1
    WRITE = 2


def is_loopback(host: str) -> bool:
    """Whether a name or an address can only mean this machine. Names are never looked up."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Access:
    """The tokens, and the names under which the server may be called."""

    token: str | None = field(default=None, repr=False)
    read_token: str | None = field(default=None, repr=False)
    any_host: bool = False
    """Off loopback the server cannot know its own names, and the token keeps strangers out."""
    hosts: frozenset[str] = frozenset()
    """Names accepted beside loopback's, such as that of a proxy in front."""
    token_was_made: bool = False

    def __post_init__(self) -> None:
        if self.token is None and (self.any_host or self.hosts or self.read_token):
            raise InvalidInput("a write token is needed off loopback, and beside a read token")
        if self.read_token is not None and self.read_token == self.token:
            raise InvalidInput(
                "HORDE_READ_TOKEN is the same as HORDE_TOKEN, so it could change things; "
                "give it a value of its own"
            )

    @classmethod
    def from_environment(cls, host: str, allowed_hosts: Iterable[str] = ()) -> "Access":
        """The rules for a server that listens on `host`, with a new token if one is lacking."""
        token, read_token = _token_in("HORDE_TOKEN"), _token_in("HORDE_READ_TOKEN")
        any_host = not is_loopback(host)
        hosts = frozenset(map(_host_name, allowed_hosts))
        if token is None and (any_host or hosts or read_token):
            # Hex, since a leading dash would be taken for an option on a command line.
            return cls(secrets.token_hex(24), read_token, any_host, hosts, token_was_made=True)
        return cls(token, read_token, any_host, hosts)

    def level(self, token: bytes) -> Level:
        if self.token is None or secrets.compare_digest(token, self.token.encode()):
            return Level.WRITE
        if self.read_token is not None and secrets.compare_digest(token, self.read_token.encode()):
            return Level.READ
        return Level.NONE

    def check_host(self, host: str) -> None:
        """Refuse a page that has pointed a name of its own at this machine."""
        name, _ = _name_and_port(f"//{host}")
        if not (self.any_host or is_loopback(name) or name in self.hosts):
            raise Refusal(
                403,
                f"Host: got {host!r}; call this server localhost or 127.0.0.1, "
                "or start it with --allow-host NAME",
            )

    def check_origin(self, origin: str, host: str) -> None:
        """Refuse every page but this server's own."""
        name, port = _name_and_port(origin)
        own_name, own_port = _name_and_port(f"//{host}")
        same_machine = name == own_name or (is_loopback(name) and is_loopback(own_name))
        if not (name in self.hosts or (name and same_machine and port == own_port)):
            raise Refusal(403, f"Origin: got {origin!r}; only this server's own pages may call it")


def _token_in(variable: str) -> str | None:
    token = os.environ.get(variable, "").strip()
    if not (token.isascii() and token.isprintable()):
        raise InvalidInput(f"{variable} travels in a header, so it must be printable ASCII")
    return token or None


def _host_name(text: str) -> str:
    name, _ = _name_and_port(text if "//" in text else f"//{text}")
    if not name:
        raise InvalidInput(f"--allow-host: got {text!r}; give a name such as horde.example.org")
    return name


def _name_and_port(url: str) -> tuple[str, int | None]:
    """The name is empty if the URL has none, or more than a name and a port."""
    try:
        parts = urlsplit(url)
        if parts.username is not None or parts.path.strip("/") or parts.query or parts.fragment:
            return "", None
        return parts.hostname or "", parts.port
    except ValueError:
        return "", None
