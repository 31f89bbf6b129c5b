"""How labcue authenticates to a FHIR server: with a fixed token, or with the client credentials grant."""

import asyncio
import json
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

import httpx2
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import ECKey, JWKRegistry, KeySet, RSAKey

from labcue.connectors.fhir.outcomes import reason_in
from labcue.errors import FetchError, SettingsError, TransientError

Algorithm = Literal["RS384", "ES384"]

ASSERTION = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
# SMART allows five minutes.
ASSERTION_LIFE = timedelta(minutes=4)


class Bearer(httpx2.Auth):
    def __init__(self, token: str) -> None:
        self._token = token

    def auth_flow(self, request: httpx2.Request) -> Generator[httpx2.Request, httpx2.Response, None]:
        request.headers["Authorization"] = f"Bearer {self._token}"
        yield request


class ClientCredentials(httpx2.Auth):
    """Keeps a token until shortly before it expires, and gets a new one at once when the server refuses it."""

    def __init__(
        self,
        http: httpx2.AsyncClient,
        base: str,
        client_id: str,
        proof: Path | str,
        scope: str,
        token_url: str | None,
        clock: Callable[[], datetime],
    ) -> None:
        """`proof` is the file of a private key, for SMART Backend Services, or else the client's secret."""
        self._http, self._base, self._client_id, self._scope = http, base, client_id, scope
        self._proof = load_key(proof) if isinstance(proof, Path) else proof
        self._token_url, self._clock = token_url, clock
        self._lock = asyncio.Lock()
        self._token: tuple[str, datetime] | None = None

    async def async_auth_flow(self, request: httpx2.Request) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        token = await self._get(refused=None)
        request.headers["Authorization"] = f"Bearer {token}"
        if (yield request).status_code == 401:
            request.headers["Authorization"] = f"Bearer {await self._get(refused=token)}"
            if (yield request).status_code == 401:
                raise TransientError("the server answered 401 to a new token: see fhir.auth.scope")

    async def _get(self, refused: str | None) -> str:
        async with self._lock:
            if self._token is None or self._token[0] == refused or self._token[1] <= self._clock():
                self._token = await self._ask()
            return self._token[0]

    async def _ask(self) -> tuple[str, datetime]:
        self._token_url = self._token_url or await self._discover()
        now = self._clock()
        form = {"grant_type": "client_credentials", "scope": self._scope, **self._identity(now)}
        answer = _json(await self._http.post(self._token_url, data=form), "the token endpoint")
        try:
            return str(answer["access_token"]), now + timedelta(seconds=0.9 * float(answer.get("expires_in", 300)))
        except (KeyError, TypeError, ValueError, OverflowError):
            raise FetchError("the token endpoint gave no access_token with a lifetime") from None

    def _identity(self, now: datetime) -> dict[str, str]:
        if isinstance(key := self._proof, str):
            return {"client_id": self._client_id, "client_secret": key}
        claims = {"iss": self._client_id, "sub": self._client_id, "aud": self._token_url, "jti": str(uuid4())}
        times = {"iat": int(now.timestamp()), "exp": int((now + ASSERTION_LIFE).timestamp())}
        header = {"alg": "RS384" if isinstance(key, RSAKey) else "ES384", "kid": key.kid, "typ": "JWT"}
        assertion = jwt.encode(header, claims | times, key, algorithms=[str(header["alg"])])
        return {"client_assertion_type": ASSERTION, "client_assertion": assertion}

    async def _discover(self) -> str:
        response = await self._http.get(
            f"{self._base}/.well-known/smart-configuration", headers={"Accept": "application/json"}
        )
        url = str(_json(response, "smart-configuration (or set fhir.auth.token_url)").get("token_endpoint"))
        if not url.startswith(("https://", self._base.partition(":")[0] + "://")):
            raise FetchError("smart-configuration names no https token_endpoint")
        return url


def _json(response: httpx2.Response, what: str) -> dict[str, Any]:
    """Any refusal counts as temporary, because Epic's token endpoint sometimes gives a bare 400."""
    if response.status_code != 200:
        reason = reason_in(response.content)
        settings = "fhir.auth.scope, and site.vendor" if "invalid_scope" in reason else "[fhir.auth]"
        raise TransientError(f"{what} answered {response.status_code}{reason}: see {settings}")
    try:
        return dict(response.json())
    except (ValueError, TypeError):
        raise FetchError(f"{what} did not answer with a JSON object") from None


def new_key(algorithm: Algorithm) -> tuple[bytes, str]:
    """Returns the private key as PEM, and the public JWKS to register with the server."""
    parameters: Any = {"alg": algorithm, "use": "sig"}
    key = RSAKey.generate_key(3072, parameters) if algorithm == "RS384" else ECKey.generate_key("P-384", parameters)
    return key.as_pem(private=True), json.dumps(KeySet([key]).as_dict(private=False), indent=1) + "\n"


def load_key(path: Path) -> RSAKey | ECKey:
    """The key's `kid` is its thumbprint, as in the JWKS that `new_key` makes."""
    try:
        pem = path.read_bytes()
    except OSError as error:
        raise SettingsError(f"fhir.auth.key: {path}: {error.strerror}") from None
    for kind in ("RSA", "EC"):
        with suppress(JoseError, ValueError, TypeError):
            key = JWKRegistry.import_key(pem, kind)
            is_usable = isinstance(key, RSAKey) or (isinstance(key, ECKey) and key.curve_name == "P-384")
            if is_usable and isinstance(key, RSAKey | ECKey) and key.is_private:
                key.ensure_kid()
                return key
    raise SettingsError(f"fhir.auth.key: {path} is no private RSA or P-384 key in PEM; `labcue keys` makes one")
