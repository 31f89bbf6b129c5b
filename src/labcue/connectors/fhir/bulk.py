"""Bulk FHIR $export into a folder. An export that was stopped at any point can be resumed."""

import asyncio
import hashlib
import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import httpx2
import msgspec

from labcue.connectors.fhir.bundles import read_document
from labcue.connectors.fhir.outcomes import reason_in, withheld
from labcue.connectors.fhir.queries import EXPORTED_TYPES
from labcue.connectors.fhir.references import PATIENT_ID
from labcue.connectors.files import UNFINISHED
from labcue.connectors.http import chunks, joined, open_response, read_body, retry_after, same_origin
from labcue.connectors.retries import Sleep, back_off, retried
from labcue.errors import FetchError, GoneError, SettingsError, TransientError

T = TypeVar("T")

ATTEMPTS, MAX_PAGES = 6, 10_000
FIRST_POLL, SLOWEST_POLL = 1.0, 60.0
# Hidden, so that it is not read as patients' data.
PROBLEMS = ".problems"
# A status request that ends so will never end otherwise.
JOB_FAILED = (400, 404, 410, 422, 500)
# These lie outside the patient's compartment, and some servers refuse to export them.
NOT_OF_PATIENTS = ("Location", "Medication")
TRANSIENT = {"transient", "lock-error", "no-store", "timeout", "throttled"}


class File(msgspec.Struct):
    url: str
    type: str = "Resources"
    count: int | None = None


class Link(msgspec.Struct):
    relation: str
    url: str


class Manifest(msgspec.Struct):
    requiresAccessToken: bool = True
    output: list[File] = []
    deleted: list[File] = []
    # `outcome` is the newer name of `error`.
    error: list[File] | None = None
    outcome: list[File] | None = None
    link: list[Link] = []


class Export:
    def __init__(
        self,
        http: httpx2.AsyncClient,
        base: str,
        auth: httpx2.Auth | None,
        folder: Path,
        say: Callable[[str], None],
        sleep: Sleep = asyncio.sleep,
        file_origins: Collection[str] = (),
    ) -> None:
        """`file_origins` get the token too."""
        self._homes = [httpx2.URL(url) for url in (base, *file_origins)]
        self._http, self._base, self._auth = http, httpx2.URL(base + "/"), auth
        self._folder, self._report, self._sleep = folder, say, sleep

    async def run(self, request: str, *, accept_errors: bool) -> int:
        """`request` is the kick-off URL, relative to the server's base. Returns the folder's number of resources."""
        status = await self._job(self._base.join(request))
        try:
            pages = await self._manifests(status)
        except FetchError as error:
            if isinstance(error, TransientError) or error.status not in JOB_FAILED:
                raise
            (self._folder / UNFINISHED).write_text(json.dumps({"request": None}))
            raise FetchError(f"the export has failed or is gone: {error}; the same command starts anew") from None
        files = [(file, page.requiresAccessToken) for page in pages for file in (*page.output, *page.deleted)]
        names = _names([file for file, _ in files])
        for stale in {path.name for path in self._folder.glob("*.ndjson")} - set(names):
            (self._folder / stale).unlink()
        total = 0
        for n, ((file, needs_token), name) in enumerate(zip(files, names, strict=True), 1):
            self._report(f"File {n} of {len(files)}: {name}")
            total += await self._retried(self._download, file, needs_token, self._folder / name)
        if "Observation" in request and not {"Observation", "Resources"} & {file.type for file, _ in files}:
            self._report("Warning: the export holds no Observation, so no model can score it")
        errors = await self._problems(pages)
        if errors and not accept_errors:
            raise FetchError(
                f"the server reports errors ({errors}), so data may be missing; read {self._folder / PROBLEMS}, "
                "and to keep the export all the same run this again with --accept-errors"
            )
        (self._folder / UNFINISHED).unlink()
        await self._delete(status)
        if not total:
            raise FetchError("the export is empty")
        return total

    async def trial(self, request: str) -> None:
        """Starts the export, asks once how far it is, and cancels it. Nothing is written."""
        status = await self._start(self._base.join(request))
        try:
            await self._retried(self._poll, status)
        finally:
            await self._delete(status)

    async def _delete(self, status: httpx2.URL) -> None:
        """Some servers allow one job at a time."""
        with suppress(FetchError):
            async with self._open("DELETE", status):
                pass

    async def _job(self, request: httpx2.URL) -> httpx2.URL:
        state = self._folder / UNFINISHED
        begun = json.loads(state.read_bytes()) if state.exists() else None
        if begun and begun["request"]:
            if begun["request"] != str(request):
                raise SettingsError(f"{self._folder} holds part of another export: {begun['request']}")
            self._report("Going on with the export that was begun")
            return httpx2.URL(begun["status"])
        if begun:
            for path in [*self._folder.glob("*.ndjson"), *self._folder.glob(f"{PROBLEMS}/*.ndjson")]:
                path.unlink()
        elif self._folder.exists() and not (self._folder.is_dir() and not any(self._folder.iterdir())):
            raise SettingsError(f"{self._folder} is already there; an export goes to a new or empty folder")
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = await self._start(request)
        (draft := self._folder / ".draft").write_text(json.dumps({"request": str(request), "status": str(status)}))
        draft.replace(state)
        return status

    async def _start(self, request: httpx2.URL) -> httpx2.URL:
        try:
            return await self._retried(self._kick_off, request)
        except FetchError as error:
            types = request.params.get("_type", "").split(",")
            kept = [kind for kind in types if kind not in NOT_OF_PATIENTS]
            if error.status not in (400, 422) or not 0 < len(kept) < len(types):
                raise
        self._report(f"Asking again without {', '.join(sorted({*types} - {*kept}))}. Name ICUs in site.icu_locations")
        return await self._retried(self._kick_off, request.copy_set_param("_type", ",".join(kept)))

    async def _kick_off(self, request: httpx2.URL) -> httpx2.URL:
        async with self._open(
            "GET", request, Prefer="respond-async, handling=lenient", Accept="application/fhir+json"
        ) as response:
            if response.status_code != 202 or "Content-Location" not in response.headers:
                raise FetchError("the server did not start an export; it may not support Bulk FHIR")
            return joined(request, response.headers["Content-Location"])

    async def _manifests(self, status: httpx2.URL) -> list[Manifest]:
        pages, url, polls = list[Manifest](), status, 0
        while len(pages) < MAX_PAGES:
            found = await self._retried(self._poll, url)
            if isinstance(found, Manifest):
                pages.append(found)
                if not (link := next((link.url for link in found.link if link.relation == "next"), None)):
                    return pages
                url = joined(url, link)
            else:
                await self._sleep(max(found or back_off(FIRST_POLL, polls, SLOWEST_POLL), FIRST_POLL))
                polls += 1
        raise FetchError(f"the export's manifest has more than {MAX_PAGES} pages")

    async def _poll(self, url: httpx2.URL) -> Manifest | float:
        """Returns the manifest, or the seconds that the server asks us to wait."""
        async with self._open("GET", url, Accept="application/json") as response:
            if response.status_code == 202:
                self._report(f"The server is working: {response.headers.get('X-Progress', 'no word on how far')[:100]}")
                return retry_after(response.headers)
            try:
                return msgspec.json.decode(await read_body(response), type=Manifest)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise FetchError(f"the export's manifest cannot be read: {error}") from None

    async def _download(self, file: File, needs_token: bool, path: Path) -> int:
        if not await asyncio.to_thread(path.exists):
            draft, url = self._folder / ".draft", joined(self._base, file.url)
            async with self._open("GET", url, has_token=needs_token, Accept="application/fhir+ndjson") as response:
                with draft.open("wb") as stream:
                    async for chunk in chunks(response):
                        stream.write(chunk)
            count, last = _lines(draft)
            if (file.count is not None and count < file.count) or not _is_resource(last):
                raise TransientError(f"{path.name} came cut short, or is not NDJSON")
            draft.replace(path)
            return count
        return _lines(path)[0]

    async def _problems(self, pages: list[Manifest]) -> int:
        """Downloads the export's error files, which may hold only notes. Returns how many tell of missing data."""
        files = [(file, page.requiresAccessToken) for page in pages for file in (page.error or page.outcome or ())]
        errors = 0
        for n, (file, needs_token) in enumerate(files, 1):
            (path := self._folder / PROBLEMS / f"{n:04}.ndjson").parent.mkdir(exist_ok=True)
            await self._retried(self._download, file, needs_token, path)
            errors += len(re.findall(rb'"severity"\s*:\s*"(?:error|fatal)"', path.read_bytes()))
            errors += sum(map(_withholds_an_input, path.read_bytes().splitlines()))
        return errors

    async def _retried(self, step: Callable[..., Awaitable[T]], *arguments: Any) -> T:
        return await retried(partial(step, *arguments), attempts=ATTEMPTS, first_wait=0.5, sleep=self._sleep)

    @asynccontextmanager
    async def _open(
        self, method: str, url: httpx2.URL, *, has_token: bool = True, **headers: str
    ) -> AsyncIterator[httpx2.Response]:
        """Another host may serve a file. It must use https unless the server itself does not."""
        if has_token and self._auth and not any(same_origin(url, home) for home in self._homes):
            origin = f"{url.scheme}://{url.netloc.decode()[:200]}"
            raise FetchError(
                f"the export leads to another origin; to send it the token, add {origin} to fhir.export_origins"
            )

        def auth_for(url: httpx2.URL) -> httpx2.Auth:
            is_home = any(same_origin(url, home) for home in self._homes)
            if not (is_home or url.scheme == "https" or (url.scheme, url.host) == (self._base.scheme, self._base.host)):
                raise FetchError("the export leads to another host without https")
            return self._auth if has_token and is_home and self._auth else httpx2.Auth()

        async with open_response(self._http, method, url, auth_for, headers=headers, timeout=120) as response:
            await self._require_success(response)
            yield response

    async def _require_success(self, response: httpx2.Response) -> None:
        if response.is_success:
            return
        status, issues, body = response.status_code, [], await read_body(response)
        with suppress(ValueError, TypeError, LookupError, RecursionError):
            issues = [str(issue["code"]) for issue in json.loads(body)["issue"]]
        message = f"the server answered {status}{reason_in(body)}"
        if status == 429 or TRANSIENT & set(issues) or (status >= 500 and not (status == 500 and issues)):
            if seconds := retry_after(response.headers):
                self._report(f"The server asks for a pause of {seconds:,.0f} s")
                await self._sleep(seconds)
            raise TransientError(f"{message}; run the same command to go on")
        raise (GoneError if status in (404, 410) else FetchError)(message, status)


def export_request(group: str | None, types: Collection[str] = EXPORTED_TYPES) -> str:
    """The kick-off URL for a Group, or for all patients."""
    if group and not PATIENT_ID.fullmatch(group := group.removeprefix("Group/")):
        raise SettingsError(f"the group {group!r} is no id")
    return f"{f'Group/{group}' if group else 'Patient'}/$export?_type={','.join(types)}"


def _names(files: list[File]) -> list[str]:
    """Makes file names that stay the same if the server lists the files in another order or with new signatures."""
    paths = [file.url.partition("?")[0] for file in files]
    keys = paths if len(set(paths)) == len(paths) else [file.url for file in files]
    marks = [hashlib.sha256(key.encode(errors="replace")).hexdigest()[:12] for key in keys]
    return [f"{re.sub('[^A-Za-z]', '', file.type)[:40]}.{mark}.ndjson" for file, mark in zip(files, marks, strict=True)]


def _lines(path: Path) -> tuple[int, bytes]:
    """Returns the number of lines that are not blank, and the last of them."""
    count, last = 0, b"{}"
    with path.open("rb") as stream:
        for line in stream:
            count, last = (count, last) if line.isspace() else (count + 1, line)
    return count, last


def _withholds_an_input(line: bytes) -> bool:
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return bool(withheld(read_document(line)))
    return False


def _is_resource(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False
