"""A FHIR client that pages, retries, and keeps its token to one origin."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import datetime
from email.utils import parsedate_to_datetime
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx
import msgspec
import tenacity

from labcue.connectors.fhir.bundles import Document, read_document
from labcue.errors import FetchError

LARGEST = 50 * 2**20
MOST_PAGES = 100
MOST_REDIRECTS = 3
ATTEMPTS = 3
LONGEST_WAIT = 60.0

_BACK_OFF = tenacity.wait_random_exponential(multiplier=0.1)


def http_client(transport: httpx.AsyncBaseTransport | None = None) -> httpx.AsyncClient:
    # One client serves every call, and a session cookie would carry one caller's rights to the next.
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    return httpx.AsyncClient(transport=transport, cookies=no_cookies, timeout=30)


class _Passing(FetchError):
    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class FhirClient:
    def __init__(
        self,
        http: httpx.AsyncClient,
        base: str,
        token: str,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self._http = http
        self._base = httpx.URL(base.rstrip("/") + "/")
        # HAPI repeats an identical search's result for a minute unless told not to.
        self._headers = {
            "Accept": "application/fhir+json",
            "Authorization": f"Bearer {token}",
            "Cache-Control": "no-cache",
        }
        self._sleep = sleep

    async def read(self, url: str) -> Document:
        """`url` is relative to the server's base, or absolute on its origin."""
        return await self._read(self._resolve(self._base, url))

    async def pages(self, url: str) -> AsyncIterator[Document]:
        """Only a missing next link ends a search: servers send empty pages, and `total` may be an estimate."""
        seen: set[httpx.URL] = set()
        page: httpx.URL | None = self._resolve(self._base, url)
        while page:
            if page in seen:
                raise FetchError("the server's next links go round in a loop")
            if len(seen) == MOST_PAGES:
                raise FetchError(f"the search has more than {MOST_PAGES} pages")
            seen.add(page)
            document = await self._read(page)
            if document.bundle is None:
                raise FetchError("the server's answer is not a Bundle")
            yield document
            page = self._resolve(page, link) if (link := document.bundle.url("next")) else None

    async def _read(self, url: httpx.URL) -> Document:
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(_Passing),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=_wait,
            sleep=self._sleep,
            reraise=True,
        )
        try:
            document = read_document(await retrying(self._get, url))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise FetchError("the server's answer is not JSON") from None
        if document.reports_failure:
            raise FetchError("the server's answer reports a failure")
        return document

    async def _get(self, url: httpx.URL) -> bytes:
        try:
            for _ in range(MOST_REDIRECTS + 1):
                async with self._http.stream("GET", url, headers=self._headers, follow_redirects=False) as response:
                    if not response.has_redirect_location:
                        return await _body(response)
                    url = self._resolve(url, response.headers["Location"])
        except httpx.HTTPError as error:
            # Its message may hold the URL, and so the patient's id.
            raise _Passing(f"the server could not be reached ({type(error).__name__})") from None
        raise FetchError("the server redirects too often")

    def _resolve(self, current: httpx.URL, link: str) -> httpx.URL:
        try:
            url = current.join(link)
        except (httpx.InvalidURL, ValueError):
            raise FetchError("a link is not a URL") from None
        base = self._base
        if url.userinfo or (url.scheme, url.host, url.port) != (base.scheme, base.host, base.port):
            raise FetchError("a link leads to another origin, where the token may not go")
        return url


async def _body(response: httpx.Response) -> bytes:
    status = response.status_code
    if status == 429 or status >= 500:
        raise _Passing(f"the server answered {status}", _retry_after(response.headers))
    if status != 200:
        raise FetchError(f"the server answered {status}")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > LARGEST:
            raise FetchError(f"the server's answer is larger than {LARGEST >> 20} MB")
    return bytes(body)


def _retry_after(headers: httpx.Headers) -> float | None:
    """Seconds, or a date, which is read against the server's own clock."""
    value = headers.get("Retry-After", "")
    try:
        if value.isdigit():
            return float(value)
        until: datetime = parsedate_to_datetime(value)
        return (until - parsedate_to_datetime(headers.get("Date", ""))).total_seconds()
    except (ValueError, TypeError):
        return None


def _wait(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    asked = error.retry_after if isinstance(error, _Passing) else None
    return _BACK_OFF(state) if asked is None else min(max(asked, 0), LONGEST_WAIT)
