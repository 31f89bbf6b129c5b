"""Checking the JWT that a CDS client signs for each call."""

import hashlib
import json
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

import httpx2
from joserfc import jws, jwt

from labcue.cds.database.used_tokens import UsedTokens
from labcue.cds.key_sets import UNREADABLE, Keys
from labcue.cds.settings import TrustedClient
from labcue.errors import LabcueError

# In seconds.
SKEW = 60
LONGEST_LIFE = 3600


class Untrusted(LabcueError):
    """The message is for our log. The caller gets a bare 401."""


class Trust:
    def __init__(
        self,
        clients: Sequence[TrustedClient],
        http: httpx2.AsyncClient,
        used: UsedTokens,
        clock: Callable[[], datetime],
    ) -> None:
        self._clients = {client.issuer: (client, Keys(client.jwks_url, client.jwks_file, http)) for client in clients}
        self._used, self._clock = used, clock

    async def check(self, authorization: str, endpoint: str) -> str:
        """Returns the caller. `endpoint` is the public URL that was called. If no client is configured, all pass."""
        if not self._clients:
            return ""
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise Untrusted("no bearer token")
        try:
            return await self._verify(token.strip(), endpoint)
        except UNREADABLE as error:
            claim = getattr(error, "claim", None)
            raise Untrusted(type(error).__name__ + (f" ({claim})" if claim else "")) from None

    async def _verify(self, token: str, endpoint: str) -> str:
        unverified = jws.extract_compact(token.encode())
        header, issuer = unverified.headers(), json.loads(unverified.payload)["iss"]
        if issuer not in self._clients:
            raise Untrusted("unknown issuer")
        client, keys = self._clients[issuer]
        if str(header.get("typ")).upper() != "JWT" or not header.get("kid"):
            raise Untrusted("the header lacks typ or kid")
        # Keys come only from where the settings say. A jku is compared, never followed.
        if client.jwks_url and "jku" in header and httpx2.URL(header["jku"]) != httpx2.URL(str(client.jwks_url)):
            raise Untrusted("jku is not the configured jwks_url")

        now = self._clock().timestamp()
        # Clients add headers of their own, such as x5t; only `crit` ones have to be understood.
        registry = jws.JWSRegistry(algorithms=client.algorithms, strict_check_header=False)
        claims = jwt.decode(token, await keys.holding(header["kid"], now), registry=registry).claims
        jwt.JWTClaimsRegistry(
            now=int(now),
            leeway=SKEW,
            aud={"essential": True, "value": client.audience or endpoint},
            exp={"essential": True},
            iat={"essential": True},
            jti={"essential": True},
        ).validate(claims)
        if not isinstance(claims["jti"], str):
            raise Untrusted("jti is no string")
        if not now < claims["exp"] <= now + LONGEST_LIFE + SKEW:
            raise Untrusted("expired, or valid for more than an hour")
        if client.tenants and claims.get("tenant") not in client.tenants:
            raise Untrusted("unknown tenant")
        digest = hashlib.sha256(json.dumps([issuer, claims["jti"]]).encode()).hexdigest()
        if not await self._used.is_new(digest, datetime.fromtimestamp(claims["exp"] + SKEW, UTC), self._clock()):
            raise Untrusted("replayed")
        return client.issuer + (f" {json.dumps(claims['tenant'])}" if "tenant" in claims else "")
