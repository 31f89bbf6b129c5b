"""A FHIR client that pages, retries, and keeps its token to one origin."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from math import inf
from typing import Any

import httpx2
import msgspec

from labcue.connectors.fhir import outcomes
from labcue.connectors.fhir.bundles import Document, read_document
from labcue.connectors.http import header_date, joined, open_response, read_body, retry_after, same_origin
from labcue.connectors.retries import Sleep, retried
from labcue.connectors.sizes import by_size
from labcue.errors import FetchError, GoneError, TooLarge, TransientError

# The bytes of all the pages of one search, unpacked.
LARGEST_SEARCH = 200 * 2**20
LONGEST_WAIT = 60.0
MOST_WARNINGS = 20


@dataclass(frozen=True)
class Limits:
    attempts: int = 3
    pages: int = 100
    concurrency: int = 50
    size: float = LARGEST_SEARCH
    # Requests a second.
    rate: float = inf


class FhirClient:
    def __init__(
        self,
        http: httpx2.AsyncClient,
        base: str,
        auth: httpx2.Auth | None,
        sleep: Sleep = asyncio.sleep,
        limits: Limits | None = None,
    ) -> None:
        self._http, self._auth, self._sleep, self._limits = http, auth or httpx2.Auth(), sleep, limits or Limits()
        self.base = httpx2.URL(base.rstrip("/") + "/")
        self._slots = asyncio.Semaphore(self._limits.concurrency)
        # A Retry-After holds for every request, and not only for the one that got it.
        self._pause: asyncio.Future[None] | None = None
        self._paused_until = self._next_turn = 0.0
        # The Date of the newest answer.
        self.server_time: datetime | None = None
        # What the server has warned of beside its answers.
        self.warnings: set[str] = set()

    async def read(self, url: str) -> Document:
        """`url` is relative to the server's base, or absolute on its origin."""
        return await self._read(joined(self.base, url))

    async def pages(self, url: str) -> AsyncIterator[Document]:
        """Only a missing next link ends a search: servers send empty pages, and `total` may be an estimate."""
        seen: set[httpx2.URL] = set()
        page: httpx2.URL | None = joined(self.base, url)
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
            page = joined(page, link) if (link := document.bundle.url("next")) else None

    async def send(self, method: str, url: str, body: Any = None, headers: Mapping[str, str] | None = None) -> Any:
        """Returns plain JSON with every field kept. The request is retried, so a write must be safe to repeat."""
        content = None if body is None else msgspec.json.encode(body)
        raw = await self._request(method, joined(self.base, url), content, headers or {})
        try:
            return msgspec.json.decode(raw) if raw else None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise FetchError("the server's answer is not JSON") from None

    async def _read(self, url: httpx2.URL) -> Document:
        raw = await self._request("GET", url, None, {})
        try:
            document = await by_size(len(raw), lambda: read_document(raw))
        except TooLarge as error:
            raise FetchError(f"in the server's answer, {error}") from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise FetchError("the server's answer is not JSON") from None
        if document.reports_failure:
            reasons = [f" ({outcomes.in_safe_words(issue)})" for issue in outcomes.issues_of(document)[:1]]
            raise FetchError(f"the server's answer reports a failure{''.join(reasons)}")
        if document.others:
            self._note_warnings(document)
        return document

    def _note_warnings(self, document: Document) -> None:
        for issue in outcomes.issues_of(document):
            if issue.severity == "warning" and len(self.warnings) < MOST_WARNINGS:
                self.warnings.add(outcomes.in_safe_words(issue))

    async def _request(self, method: str, url: httpx2.URL, content: bytes | None, more: Mapping[str, str]) -> bytes:
        # HAPI repeats an identical search's result for a minute unless told not to.
        headers = {"Accept": "application/fhir+json", "Cache-Control": "no-cache", **more}
        headers |= {"Content-Type": "application/fhir+json"} if content else {}

        async def attempt() -> bytes:
            async with self._slots:
                await self._wait_out_pause()
                await self._wait_for_turn()
                async with open_response(
                    self._http, method, url, self._auth_for, content=content, headers=headers
                ) as response:
                    self.server_time = header_date(response.headers.get("Date", "")) or self.server_time
                    return await self._body(response)

        return await retried(attempt, attempts=self._limits.attempts, first_wait=0.1, sleep=self._sleep)

    async def _wait_out_pause(self) -> None:
        while self._pause and not self._pause.done():
            if (left := self._paused_until - asyncio.get_running_loop().time()) > LONGEST_WAIT:
                raise TransientError(f"the server has asked for a pause, of which {left:.0f} s are left")
            await asyncio.shield(self._pause)

    async def _wait_for_turn(self) -> None:
        now = asyncio.get_running_loop().time()
        turn = max(now, self._next_turn)
        self._next_turn = turn + 1 / self._limits.rate
        if turn > now:
            await self._sleep(turn - now)

    async def _body(self, response: httpx2.Response) -> bytes:
        status = response.status_code
        if status == 200 or (response.is_success and response.request.method != "GET"):
            return await read_body(response)
        message = f"the server answered {status}"
        with suppress(FetchError):
            message += outcomes.reason_in(await read_body(response))
        if status == 429 or (status >= 500 and status != 501):
            seconds, now = retry_after(response.headers), asyncio.get_running_loop().time()
            if seconds and now + seconds > self._paused_until:
                self._pause, self._paused_until = asyncio.ensure_future(self._sleep(seconds)), now + seconds
            raise TransientError(message, status)
        raise (GoneError if status in (404, 410, 501) else FetchError)(message, status)

    def _auth_for(self, url: httpx2.URL) -> httpx2.Auth:
        if not same_origin(url, self.base):
            raise FetchError("a link leads to another origin, where the token may not go")
        return self._auth
