"""The settings of surveillance: [fhir.auth], [watch] and [sweep]."""

from datetime import time, timedelta
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, SecretStr, model_validator

from labcue.cds.settings.types import ProtectedUrl, Secret, Section

Patients = Annotated[str, Field(pattern=r"^((Group|List)/[A-Za-z0-9._~-]+|encounters|Encounter\?\S+)$")]


class Auth(Section):
    token: SecretStr | None = None
    username: str | None = None
    password: SecretStr | None = None
    client_id: str | None = None
    key: Path | None = None
    client_secret: SecretStr | None = None
    # Its default depends on site.vendor.
    scope: str | None = None
    token_url: ProtectedUrl | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        names = ("token", "username", "password", "client_id", "key", "client_secret")
        given = {name for name in names if getattr(self, name)}
        if given not in ({"token"}, {"username", "password"}, {"client_id", "key"}, {"client_id", "client_secret"}):
            raise ValueError("give a token, or a username and a password, or a client_id and a key or a client_secret")
        return self


class Watch(Section):
    # Beside an HL7 v2 feed, the FHIR server may serve only for charts.
    polls: bool = True
    poll_seconds: float = Field(30, gt=0, le=3600)
    overlap_minutes: float = Field(10, gt=0, le=24 * 60)
    quiet_minutes: float = Field(120, gt=0)
    lease_seconds: float = Field(30, ge=1, le=3600)
    concurrency: int = Field(8, ge=1, le=64)
    census: Patients | None = None
    census_file: Path | None = None
    port: int | None = Field(None, ge=0, le=65535)
    subscription_secret: Secret | None = None

    @property
    def overlap(self) -> timedelta:
        return timedelta(minutes=self.overlap_minutes)

    @model_validator(mode="after")
    def _has_one_census(self) -> Self:
        if self.census and self.census_file:
            raise ValueError("give census or census_file, and not both")
        return self


class Sweep(Section):
    patients: Patients | None = None
    patients_file: Path | None = None
    at: time = time(2)

    @model_validator(mode="after")
    def _has_one_group(self) -> Self:
        if self.patients and self.patients_file:
            raise ValueError("give patients or patients_file, and not both")
        return self
