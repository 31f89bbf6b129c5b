"""Putting an app on a socket."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from labcue.errors import SettingsError

GRACE_SECONDS = 10


def listen(host: str, port: int) -> socket.socket:
    """Port 0 takes a free one."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise SettingsError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    # asyncio does this only for a socket that it opens itself. Without it, an answer's body waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket, scheme: str = "http") -> str:
    host, port = listener.getsockname()[:2]
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"


def server_for(app: ASGIApp, **options: Any) -> uvicorn.Server:
    # An access log would hold whatever a caller puts into a URL.
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, timeout_graceful_shutdown=GRACE_SECONDS, **options
    )
    try:
        config.load()
    except OSError as error:
        raise SettingsError(f"server.tls_certificate or server.tls_key cannot be used: {error}") from None
    return uvicorn.Server(config)


@contextmanager
def in_background(app: ASGIApp, listener: socket.socket, **options: Any) -> Iterator[str]:
    """Gives the URL at once: the socket already queues calls."""
    server = server_for(app, **options)
    url = url_of(listener)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield url
    finally:
        server.should_exit = True
        thread.join()
