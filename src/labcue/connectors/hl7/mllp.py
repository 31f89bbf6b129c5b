"""Receiving MLLP: messages between a start and an end byte, on a connection that stays open."""

import asyncio
import logging
import re
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator
from contextlib import asynccontextmanager, suppress
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import NamedTuple

log = logging.getLogger(__name__)

START, END = b"\x0b", b"\x1c"
MOST_CONNECTIONS = 100
# In bytes: what is read at a time, and the answers that a sender may leave unread.
CHUNK, MOST_UNREAD = 2**15, 2**24
# What is kept of a frame that is too large: enough to answer it, and to see what it was.
HEAD = 2**16
# In seconds: the longest pause within a frame, and the time for a TLS handshake.
LONGEST_PAUSE, HANDSHAKE = 60, 10

# A note may hold the start byte too, as a line break.
_FRAME_START = re.compile(rb"\x0b(?=(?:\xef\xbb\xbf)?[ \r\n]{0,10}(?:MSH|FHS|BHS)\W)")
# Any web page can make a browser post to a port on loopback.
_HTTP = re.compile(rb"[A-Z]{3,7} [/*]")


class Frame(NamedTuple):
    content: bytes
    # Why it is not whole.
    fault: str | None = None
    # Whether it ended as it should, so that its sender waits for an answer.
    has_end: bool = True

    @property
    def is_batch(self) -> bool:
        return self.content[:20].lstrip().startswith((b"FHS", b"BHS"))


class Limits(NamedTuple):
    largest: int
    idle_seconds: float
    # If there are any, only these may connect.
    senders: Collection[IPv4Network | IPv6Network] = ()


# It gives each frame's answer once all are safe. With None, the connection is closed, so that the sender repeats them.
Receiver = Callable[[list[Frame]], Awaitable[list[bytes] | None]]


class Framer:
    """Finds the frames in the bytes of one connection."""

    def __init__(self, largest: int) -> None:
        self._largest, self._held, self._is_too_large = largest, bytearray(), False

    @property
    def is_within_frame(self) -> bool:
        return START in self._held

    def frames(self, chunk: bytes) -> Iterator[Frame]:
        *ended, rest = chunk.split(END)
        for part in ended:
            self._hold(part)
            yield from self._take(has_end=True)
        self._hold(rest)

    def rest(self) -> Iterator[Frame]:
        """What was under way when the connection ended."""
        return self._take(has_end=False)

    def _hold(self, part: bytes) -> None:
        self._held += part
        if len(self._held) > self._largest or self._is_too_large:
            self._is_too_large = True
            del self._held[HEAD:]

    def _take(self, *, has_end: bool) -> Iterator[Frame]:
        held, is_too_large = bytes(self._held), self._is_too_large
        self._held, self._is_too_large = bytearray(), False
        *before, last = _FRAME_START.split(held)
        for n, part in enumerate(before):
            if part.strip():
                yield Frame(part, "its frame has no end" if n else "it came outside a frame", has_end=False)
        if is_too_large:
            yield Frame(last, f"it is larger than {self._largest / 2**20:g} MB", has_end)
        elif has_end:
            yield Frame(last)
        elif last.strip():
            yield Frame(last, "its frame has no end" if START in held else "it came outside a frame", has_end)


@asynccontextmanager
async def listening(
    listener: socket.socket, receive: Receiver, limits: Limits, tls: ssl.SSLContext | None
) -> AsyncIterator[None]:
    connections: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        host = (writer.get_extra_info("peername") or ["an unknown address"])[0]
        if limits.senders and not _is_among(host, limits.senders):
            log.warning("an HL7 connection from %s was closed: it is not in hl7.senders", host)
        elif len(connections) >= MOST_CONNECTIONS:
            log.warning("an HL7 connection from %s was closed: %d are open", host, MOST_CONNECTIONS)
        else:
            connections.add(task := asyncio.create_task(_serve(reader, writer, receive, limits)))
            task.add_done_callback(connections.discard)
            return
        writer.transport.abort()

    server = await asyncio.start_server(
        accept, sock=listener, ssl=tls, ssl_handshake_timeout=HANDSHAKE if tls else None
    )
    try:
        yield
    finally:
        server.close()
        for task in connections:
            task.cancel()
        await asyncio.gather(*connections, return_exceptions=True)


async def _serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, receive: Receiver, limits: Limits) -> None:
    framer, is_first = Framer(limits.largest), True
    try:
        while chunk := await _read(reader, min(limits.idle_seconds, LONGEST_PAUSE if framer.is_within_frame else 1e9)):
            if is_first and _HTTP.match(chunk):
                return
            is_first = False
            if not (frames := list(framer.frames(chunk))):
                continue
            if (answers := await receive(frames)) is None:
                return
            # A sender that asks for no answers may never read them.
            if not writer.is_closing() and writer.transport.get_write_buffer_size() < MOST_UNREAD:
                awaited = (answer for frame, answer in zip(frames, answers, strict=True) if frame.has_end)
                writer.write(b"".join(START + answer + END + b"\r" for answer in awaited))
        if frames := list(framer.rest()):
            await receive(frames)
    finally:
        writer.close()


async def _read(reader: asyncio.StreamReader, seconds: float) -> bytes:
    """Gives nothing if the connection has ended, broken, or been idle for so long."""
    with suppress(OSError):
        async with asyncio.timeout(seconds):
            return await reader.read(CHUNK)
    return b""


def _is_among(host: str, networks: Collection[IPv4Network | IPv6Network]) -> bool:
    with suppress(ValueError):
        address = ip_address(host)
        plain = (isinstance(address, IPv6Address) and address.ipv4_mapped) or address
        return any(plain in network for network in networks)
    return False
