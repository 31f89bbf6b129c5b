"""A FHIR client that pages, retries, and keeps its token to one origin."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx
import msgspec
import tenacity

from labcue.connectors.fhir.bundles import Document, read_document
from labcue.connectors.sizes import by_size, read_whole
from labcue.errors import FetchError, GoneError, PassingError, TooLarge

# Of all its pages, unpacked.
LARGEST_SEARCH = 200 * 2**20
MOST_REDIRECTS = 3
LONGEST_WAIT = 60.0

_BACK_OFF = tenacity.wait_random_exponential(multiplier=0.1)


def http_client(transport: httpx.AsyncBaseTransport | None = None) -> httpx.AsyncClient:
    # One client serves every call, and a session cookie would carry one caller's rights to the next.
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    return httpx.AsyncClient(transport=transport, cookies=no_cookies, timeout=30, headers={"Accept-Encoding": "gzip"})


@dataclass(frozen=True)
class Limits:
    attempts: int = 3
    pages: int = 100
    concurrency: int = 50
    size: float = LARGEST_SEARCH


class FhirClient:
    def __init__(
        self,
        http: httpx.AsyncClient,
        base: str,
        auth: httpx.Auth | None,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
        limits: Limits | None = None,
    ) -> None:
        self._http, self._auth, self._sleep, self._limits = http, auth or httpx.Auth(), sleep, limits or Limits()
        self._base = httpx.URL(base.rstrip("/") + "/")
        self._slots = asyncio.Semaphore(self._limits.concurrency)
        # A Retry-After holds for every request, and not only for the one that got it.
        self._pause: asyncio.Future[None] | None = None
        self._paused_until = 0.0
        # The Date of the newest answer.
        self.server_time: datetime | None = None

    async def read(self, url: str) -> Document:
        """`url` is relative to the server's base, or absolute on its origin."""
        return await self._read(self._resolve(self._base, url))

    async def pages(self, url: str) -> AsyncIterator[Document]:
        """Only a missing next link ends a search: servers send empty pages, and `total` may be an estimate."""
        seen: set[httpx.URL] = set()
        page: httpx.URL | None = self._resolve(self._base, url)
        size = 0
        while page:
            if page in seen:
                raise FetchError("the server's next links go round in a loop")
            if len(seen) == self._limits.pages:
                raise FetchError(f"the search has more than {self._limits.pages} pages")
            seen.add(page)
            document = await self._read(page)
            if document.bundle is None:
                raise FetchError("the server's answer is not a Bundle")
            if (size := size + document.size) > self._limits.size:
                raise FetchError(f"the search is larger than {self._limits.size / 2**20:g} MB")
            yield document
            page = self._resolve(page, link) if (link := document.bundle.url("next")) else None

    async def send(self, method: str, url: str, body: Any = None, headers: Mapping[str, str] | None = None) -> Any:
        """For resources that must be kept whole. It is retried, so a write must be safe to repeat."""
        content = None if body is None else msgspec.json.encode(body)
        raw = await self._request(method, self._resolve(self._base, url), content, headers or {})
        try:
            return msgspec.json.decode(raw) if raw else None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise FetchError("the server's answer is not JSON") from None

    async def _read(self, url: httpx.URL) -> Document:
        raw = await self._request("GET", url, None, {})
        try:
            document = await by_size(len(raw), lambda: read_document(raw))
        except TooLarge as error:
            raise FetchError(f"in the server's answer, {error}") from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise FetchError("the server's answer is not JSON") from None
        if document.reports_failure:
            raise FetchError("the server's answer reports a failure")
        return document

    async def _request(self, method: str, url: httpx.URL, content: bytes | None, more: Mapping[str, str]) -> bytes:
        # HAPI repeats an identical search's result for a minute unless told not to.
        headers = {"Accept": "application/fhir+json", "Cache-Control": "no-cache", **more}
        headers |= {"Content-Type": "application/fhir+json"} if content else {}
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(PassingError),
            stop=tenacity.stop_after_attempt(self._limits.attempts),
            wait=_BACK_OFF,
            sleep=self._sleep,
            reraise=True,
        )
        return await retrying(self._attempt, method, url, content, headers)

    async def _attempt(self, method: str, url: httpx.URL, content: bytes | None, headers: dict[str, str]) -> bytes:
        async with self._slots:
            await self._wait_out_pause()
            try:
                for _ in range(MOST_REDIRECTS + 1):
                    request = self._http.stream(method, url, content=content, headers=headers, auth=self._auth)
                    async with request as response:
                        self.server_time = _date(response.headers.get("Date", "")) or self.server_time
                        if method != "GET" or not response.has_redirect_location:
                            return await self._body(response)
                        url = self._resolve(url, response.headers["Location"])
            except httpx.HTTPError as error:
                # Its message may hold the URL, and so the patient's id.
                raise PassingError(f"the server could not be reached ({type(error).__name__})") from None
        raise FetchError("the server redirects too often")

    async def _wait_out_pause(self) -> None:
        while self._pause and not self._pause.done():
            if (left := self._paused_until - asyncio.get_running_loop().time()) > LONGEST_WAIT:
                raise PassingError(f"the server has asked for a pause, of which {left:.0f} s are left")
            await asyncio.shield(self._pause)

    async def _body(self, response: httpx.Response) -> bytes:
        status = response.status_code
        if status == 429 or status >= 500:
            seconds, now = retry_after(response.headers), asyncio.get_running_loop().time()
            if seconds and now + seconds > self._paused_until:
                self._pause, self._paused_until = asyncio.ensure_future(self._sleep(seconds)), now + seconds
            raise PassingError(f"the server answered {status}")
        if status != 200 and (response.request.method == "GET" or not response.is_success):
            raise (GoneError if status in (404, 410) else FetchError)(f"the server answered {status}")
        return await read_body(response)

    def _resolve(self, current: httpx.URL, link: str) -> httpx.URL:
        if not same_origin(url := joined(current, link), self._base):
            raise FetchError("a link leads to another origin, where the token may not go")
        return url


def chunks(response: httpx.Response) -> AsyncIterator[bytes]:
    """httpx unpacks each chunk whole: by one gzip to 64 MB at most, and by several or by another to any size."""
    if response.headers.get("Content-Encoding", "gzip").lower() not in ("gzip", "identity"):
        raise FetchError("the server's answer is packed in a way that was not asked for")
    return response.aiter_bytes()


async def read_body(response: httpx.Response) -> bytes:
    try:
        return await read_whole(chunks(response))
    except TooLarge as error:
        raise FetchError(f"in the server's answer, {error}") from None


def joined(url: httpx.URL, link: str) -> httpx.URL:
    try:
        return url.join(link)
    except (httpx.InvalidURL, ValueError):
        raise FetchError("a link is not a URL") from None


def same_origin(url: httpx.URL, base: httpx.URL) -> bool:
    return not url.userinfo and (url.scheme, url.host, url.port) == (base.scheme, base.host, base.port)


def _date(text: str) -> datetime | None:
    try:
        date = parsedate_to_datetime(text)
    except (ValueError, TypeError):
        return None
    return date if date.tzinfo else None


def retry_after(headers: httpx.Headers) -> float:
    """Seconds, or a date, which is read against the server's own clock. An hour at most."""
    value = headers.get("Retry-After", "")
    until, now = _date(value), _date(headers.get("Date", ""))
    seconds = (
        float(value) if value.isascii() and value.isdigit() else (until - now).total_seconds() if until and now else 0
    )
    return min(max(seconds, 0), 3600)
