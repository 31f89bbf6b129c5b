"""The public keys by which an issuer's tokens are checked."""

import asyncio
import json
from math import inf
from pathlib import Path

import httpx2
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from labcue.connectors.http import read_body
from labcue.errors import FetchError, LabcueError, SettingsError

# In seconds.
KEYS_LAST = 600
KEYS_ASKED_AT_MOST_EVERY = 10
KEYS_TIMEOUT = 5

UNREADABLE = (JoseError, httpx2.InvalidURL, ValueError, TypeError, KeyError, AttributeError, RecursionError)


class KeysUnavailable(LabcueError):
    pass


class Keys:
    """An issuer's key set. It is fetched again for an unknown `kid`, so that keys can rotate."""

    def __init__(self, url: object | None, file: Path | None, http: httpx2.AsyncClient) -> None:
        self._url, self._http = url, http
        self._lock = asyncio.Lock()
        self._asked = self._fetched = -inf
        self._set = KeySet([])
        if file:
            try:
                self._set = KeySet.import_key_set(json.loads(file.read_bytes()))
            except (OSError, *UNREADABLE) as error:
                raise SettingsError(f"trust.jwks_file: {file} is no key set: {error}") from None

    async def holding(self, kid: str, now: float) -> KeySet:
        if self._url is None or (now - self._fetched < KEYS_LAST and any(key.kid == kid for key in self._set)):
            return self._set
        async with self._lock:
            if now - self._asked >= KEYS_ASKED_AT_MOST_EVERY:
                self._asked = now
                try:
                    async with asyncio.timeout(KEYS_TIMEOUT), self._http.stream("GET", str(self._url)) as response:
                        keys = json.loads(await read_body(response.raise_for_status()))
                    self._set, self._fetched = KeySet.import_key_set(keys), now
                except (httpx2.HTTPError, FetchError, TimeoutError, *UNREADABLE) as error:
                    raise KeysUnavailable(f"an issuer's keys cannot be fetched ({type(error).__name__})") from None
        if now - self._fetched >= KEYS_LAST:
            raise KeysUnavailable("an issuer's keys could not be fetched")
        return self._set
