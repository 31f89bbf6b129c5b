"""HTTP as labcue speaks it: no cookies, bodies of a limited size, and redirects that the caller must approve."""

import socket
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from datetime import datetime
from email.utils import parsedate_to_datetime
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any
from urllib.parse import urljoin

import httpx2

from labcue.connectors.sizes import read_whole
from labcue.errors import FetchError, TooLarge, TransientError

MAX_REDIRECTS = 3
# What a failure to connect means, by the first of these that its chain of causes holds.
CAUSES: dict[type[BaseException], str] = {
    ssl.SSLCertVerificationError: "its certificate is not trusted, or is not for this name: see network.ca_file",
    ssl.SSLError: "TLS failed: it may want network.client_certificate, or may not speak https",
    socket.gaierror: "its name is unknown: check the URL, or set HTTPS_PROXY",
    httpx2.ProxyError: "the proxy refused: see HTTPS_PROXY and NO_PROXY",
    **dict.fromkeys(
        [httpx2.ReadError, httpx2.RemoteProtocolError], "it hung up, as one does that wants network.client_certificate"
    ),
    ConnectionRefusedError: "nothing listens on that port",
}


def http_client(
    transport: httpx2.AsyncBaseTransport | None = None,
    tls: ssl.SSLContext | None = None,
    headers: Mapping[str, Mapping[str, str]] | None = None,
) -> httpx2.AsyncClient:
    """`headers` has, for a server's URL, the headers that every request to its origin gets."""
    by_server = [(httpx2.URL(url), its) for url, its in (headers or {}).items() if its]

    async def add_headers(request: httpx2.Request) -> None:
        for server, its in by_server:
            request.headers.update(its if same_origin(request.url, server) else {})

    return httpx2.AsyncClient(
        transport=transport,
        verify=tls or True,
        # One client serves every call, and a session cookie would carry one caller's rights to the next.
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        timeout=30,
        headers={"Accept-Encoding": "gzip"},
        event_hooks={"request": [add_headers]},
    )


def why_unreached(error: BaseException) -> str:
    """The error's own message may hold the URL, and so the patient's id."""
    chain = [error]
    for link in chain:
        inner = link.exceptions if isinstance(link, BaseExceptionGroup) else [link.__cause__ or link.__context__]
        chain += [cause for cause in inner if cause and cause not in chain]
    causes = (text for kind, text in CAUSES.items() if any(isinstance(link, kind) for link in chain))
    return next(causes, type(error).__name__)


@asynccontextmanager
async def open_response(
    http: httpx2.AsyncClient,
    method: str,
    url: httpx2.URL,
    auth_for: Callable[[httpx2.URL], httpx2.Auth],
    **options: Any,
) -> AsyncIterator[httpx2.Response]:
    """Follows redirects, but never those of a write.

    `auth_for` gives the credentials for each address on the way, or raises FetchError if it must not be called.
    """
    try:
        for _ in range(MAX_REDIRECTS + 1):
            async with http.stream(method, url, auth=auth_for(url), **options) as response:
                if method in ("POST", "PUT") or not response.has_redirect_location:
                    yield response
                    return
                url = joined(url, response.headers["Location"])
    except (httpx2.HTTPError, ssl.SSLError) as error:
        raise TransientError(f"the server could not be reached ({why_unreached(error)})") from None
    raise FetchError("the server redirects too often")


def chunks(response: httpx2.Response) -> AsyncIterator[bytes]:
    """Accepts no compression but gzip: httpx2 decompresses each chunk whole, and other formats can grow to any size."""
    if response.headers.get("Content-Encoding", "gzip").lower() not in ("gzip", "identity"):
        raise FetchError("the server's answer is packed in a way that was not asked for")
    return response.aiter_bytes()


async def read_body(response: httpx2.Response) -> bytes:
    try:
        return await read_whole(chunks(response))
    except TooLarge as error:
        raise FetchError(f"in the server's answer, {error}") from None


def joined(url: httpx2.URL, link: str) -> httpx2.URL:
    try:
        # URL.join would parse a long search twice.
        return httpx2.URL(urljoin(str(url), link))
    except (httpx2.InvalidURL, ValueError):
        raise FetchError("a link is not a URL") from None


def same_origin(url: httpx2.URL, base: httpx2.URL) -> bool:
    return not url.userinfo and (url.scheme, url.host, url.port) == (base.scheme, base.host, base.port)


def header_date(text: str) -> datetime | None:
    try:
        date = parsedate_to_datetime(text)
    except (ValueError, TypeError):
        return None
    return date if date.tzinfo else None


def retry_after(headers: httpx2.Headers) -> float:
    """The seconds that Retry-After asks for, an hour at most. A date in it is read against the server's own clock."""
    value = headers.get("Retry-After", "")
    until, now = header_date(value), header_date(headers.get("Date", ""))
    seconds = (
        float(value) if value.isascii() and value.isdigit() else (until - now).total_seconds() if until and now else 0
    )
    return min(max(seconds, 0), 3600)
