"""The settings of [hl7]: where the watcher listens for HL7 v2, and to whom."""

import ssl
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, IPvAnyNetwork, model_validator

from labcue.cds.settings.types import Section, is_loopback
from labcue.errors import SettingsError


class Hl7(Section):
    port: int | None = Field(None, ge=0, le=65535)
    host: str | None = None
    senders: list[IPvAnyNetwork] = []
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    client_ca: Path | None = None
    largest_mb: float = Field(10, gt=0, le=50)
    idle_seconds: float = Field(3600, gt=0, le=7 * 24 * 3600)
    # For a sender whose pauses are longer or shorter than watch.quiet_minutes.
    quiet_minutes: dict[str, Annotated[float, Field(gt=0, le=1e7)]] = {}

    @property
    def is_on(self) -> bool:
        return self.port is not None

    @property
    def address(self) -> str:
        return self.host or ("0.0.0.0" if self.senders or self.client_ca else "127.0.0.1")

    def tls(self) -> ssl.SSLContext | None:
        if not self.tls_certificate:
            return None
        # It trusts no authority but the one that the site names.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(self.tls_certificate, self.tls_key, "")
            if self.client_ca:
                context.load_verify_locations(self.client_ca)
                context.verify_mode = ssl.CERT_REQUIRED
        except OSError as error:
            raise SettingsError(f"a file of [hl7] is missing, encrypted or not in PEM: {error}") from None
        return context

    @model_validator(mode="after")
    def _is_guarded(self) -> Self:
        if (self.client_ca or self.tls_key) and not self.tls_certificate:
            raise ValueError("client_ca and tls_key need tls_certificate")
        if any(network.prefixlen == 0 for network in self.senders):
            raise ValueError("senders must name the interface engine's addresses, and not every address")
        if not (is_loopback(self.address) or self.senders or self.client_ca):
            raise ValueError("MLLP has no sign-in: beyond loopback, host needs senders or client_ca")
        return self
