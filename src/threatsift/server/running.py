"""Listening for requests until the process is told to stop."""

import logging
import socket
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI

from threatsift._util.faults import describe_fault
from threatsift.errors import UsageError

_GRACE_S = 5


def open_listener(host: str, port: int) -> socket.socket:
    """Listen on an address. Requests wait there until the workers are warm."""
    try:
        family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"--listen cannot use {host}:{port}: {getattr(error, 'strerror', None) or error}") from None
    # Connections inherit this. Without it, an answer's body waits 40 ms for the ACK of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def format_url(listener: socket.socket) -> str:
    """Return the URL at which a browser on this machine reaches the listener."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def create_server(app: FastAPI, say: Callable[[str], None]) -> uvicorn.Server:
    """Create a server that logs no request, since paths and queries hold the names of hosts and peers."""
    logger = logging.getLogger("uvicorn.error")
    logger.handlers, logger.propagate = [_FaultHandler(say)], False
    config = uvicorn.Config(
        app,
        ws="none",
        log_config=None,
        log_level="error",
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=_GRACE_S,
    )
    return uvicorn.Server(config)


class _FaultHandler(logging.Handler):
    """Says each of the server's errors in one line."""

    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__()
        self._say = say

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        if error is None or isinstance(error, Exception):  # and not a request that the stop has cancelled
            self._say(describe_fault(error) if error else record.getMessage())
