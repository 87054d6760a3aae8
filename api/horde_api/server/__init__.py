"""The HTTP and WebSocket service."""

from horde_api.server.access import Access
from horde_api.server.app import create_app
from horde_api.server.running import Server

__all__ = ["Access", "Server", "create_app"]
