"""The authorization code flow with PKCE, by Authlib: at an OpenID Connect provider, or at an EHR's SMART server."""

import asyncio
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, get_args

import httpx2
from pydantic import SecretStr

from labcue.cds.key_sets import UNREADABLE
from labcue.cds.settings import Algorithm
from labcue.cds.settings.types import protected
from labcue.connectors.http import why_unreached
from labcue.errors import LabcueError
from labcue.json_object import Json

NEEDED = ("authorization_endpoint", "token_endpoint", "jwks_uri")
OPTIONAL = ("userinfo_endpoint", "end_session_endpoint")
SECONDS = 15


class SignInError(LabcueError):
    """The message holds nothing that the provider or the browser sent."""


class Provider:
    def __init__(
        self,
        http: httpx2.AsyncClient,
        tls: ssl.SSLContext,
        discovery: str,
        client_id: str,
        secret: SecretStr | None,
        issuer: str | None = None,
    ) -> None:
        """`discovery` is the URL of its configuration. Without `issuer`, that names the issuer too."""
        self._http, self._tls, self._discovery, self._issuer = http, tls, discovery, issuer
        self._client_id, self._secret = client_id, secret and secret.get_secret_value()
        self._client: Any = None

    async def begin(self, callback: str, scope: str, **query: str) -> tuple[str, Json]:
        """Returns the URL to send the browser to, and the values that it must bring back."""
        flow: Json = await (await self._discovered()).create_authorization_url(callback, scope=scope, **query)
        return flow.pop("url"), flow

    async def finish(self, callback: str, code: str, flow: Json) -> tuple[Json, Json]:
        """Returns the answer of the token endpoint, and the claims of its ID token."""
        client = await self._discovered()
        with _failing_as("The provider's answer could not be used"):
            tokens = await client.fetch_access_token(callback, code=code, code_verifier=flow["code_verifier"])
            claims = await client.parse_id_token(tokens, flow["nonce"])
            return tokens, dict(claims)

    async def userinfo(self, tokens: Json, claims: Json) -> Json:
        client = await self._discovered()
        if "userinfo_endpoint" not in client.server_metadata:
            return {}
        with _failing_as("The provider's userinfo could not be used"):
            return dict(await client.userinfo(token={**tokens, "userinfo": claims}))

    async def sign_out_url(self, id_token: str | None) -> str | None:
        client = await self._discovered()
        if "end_session_endpoint" not in client.server_metadata:
            return None
        return str((await client.create_logout_url(id_token_hint=id_token, client_id=self._client_id))["url"])

    async def _discovered(self) -> Any:
        # The import is slow, and most commands have no use for it.
        from authlib.integrations.starlette_client import StarletteOAuth2App

        if self._client is None:
            with _failing_as("The provider's configuration could not be read"):
                async with asyncio.timeout(SECONDS):
                    document = (await self._http.get(self._discovery)).raise_for_status().json()
                names = [*NEEDED, *filter(document.get, OPTIONAL)]
                self._client = StarletteOAuth2App(
                    None,  # type: ignore[arg-type]
                    client_id=self._client_id,
                    client_secret=self._secret,
                    client_kwargs={"code_challenge_method": "S256", "timeout": SECONDS, "verify": self._tls},
                    issuer=self._issuer or protected(document["issuer"]),
                    id_token_signing_alg_values_supported=list(get_args(Algorithm)),
                    **{name: protected(document[name]) for name in names},  # type: ignore[arg-type]
                )
        return self._client


@contextmanager
def _failing_as(sentence: str) -> Iterator[None]:
    from authlib.common.errors import AuthlibBaseError

    try:
        yield
    except (AuthlibBaseError, httpx2.HTTPError, TimeoutError, *UNREADABLE) as error:
        raise SignInError(f"{sentence} ({why_unreached(error)}).") from None
