"""Settings, from labcue.toml and LABCUE_* variables."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal, Self

import pydantic_settings
from pydantic import AfterValidator, Field, HttpUrl, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from labcue.cds.settings.hl7 import Hl7
from labcue.cds.settings.notify import Notify, Webhook
from labcue.cds.settings.pages import Pages
from labcue.cds.settings.process import Log, Network
from labcue.cds.settings.surveillance import Auth, Sweep, Watch
from labcue.cds.settings.types import BaseUrl, Origin, Section, base_url, is_loopback, protected
from labcue.connectors.site import Site
from labcue.errors import SettingsError, describe
from labcue.json_object import Json
from labcue.model_store.manifest import Name
from labcue.services import registry
from labcue.services.registry import BUILT_IN
from labcue.services.service import Setup
from labcue.toml_file import read_toml

DEFAULT_FILE = Path("labcue.toml")
# Kubernetes sets such variables for each Service whose name starts with "labcue".
_OF_KUBERNETES = re.compile(r"_SERVICE_(HOST|PORT)|_PORT_\d+_TCP")

ServiceId = Name
Algorithm = Literal["ES256", "ES384", "ES512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512"]


class Server(Section):
    host: str = "127.0.0.1"
    port: int = Field(8080, ge=0, le=65535)
    workers: int = Field(1, ge=1, le=256)
    public_url: BaseUrl | None = None
    # Whether discovery lists the service `all` in place of the others. An EHR that called both would show each card
    # twice.
    lists_all: bool = False
    cors_origins: list[Origin] = []
    tls_certificate: Path | None = None
    tls_key: Path | None = None


class Fhir(Section):
    url: BaseUrl | None = None
    allowed: list[BaseUrl] = []
    timeout_seconds: float = Field(5, gt=0, le=300)
    auth: Auth | None = None
    headers: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")], SecretStr] = {}
    requests_per_second: float | None = Field(None, gt=0)
    # Other hosts from which an export's files are fetched with the token.
    export_origins: list[Annotated[Origin, AfterValidator(protected)]] = []

    @model_validator(mode="after")
    def _credentials_are_protected(self) -> Self:
        if self.auth and self.url:
            protected(self.url)
        return self

    def allows(self, server: str) -> bool:
        try:
            return base_url(server) in (self.url, *self.allowed)
        except ValueError:
            return False


class TrustedClient(Section):
    issuer: str = Field(min_length=1)
    jwks_url: HttpUrl | None = None
    jwks_file: Path | None = None
    algorithms: list[Algorithm] = Field(["ES384", "RS384"], min_length=1)
    audience: str | None = Field(None, min_length=1)
    tenants: list[str] = []

    @model_validator(mode="after")
    def _has_keys(self) -> Self:
        if (self.jwks_url is None) == (self.jwks_file is None):
            raise ValueError("give either jwks_url or jwks_file")
        if self.jwks_url and self.jwks_url.scheme != "https" and not is_loopback(self.jwks_url.host or ""):
            raise ValueError("jwks_url must be https")
        return self


class ServiceOptions(Section):
    bundle: Path | None = None
    # Unless it is set, a service is not silent, or follows the one that it names in `silent_with`.
    silent: bool | None = None
    # These two are for a site's own service.
    watch: bool = False
    sweep: bool = False
    quiet_hours: float | None = Field(None, ge=0, le=24 * 3660)


class Database(Section):
    url: SecretStr = SecretStr("sqlite:///labcue.db")
    retention_days: int | None = Field(None, ge=1, le=36_600)
    # Where a relative SQLite path starts.
    _folder: Path = Path()

    @property
    def folder(self) -> Path:
        return self._folder


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="LABCUE_", env_nested_delimiter="__", extra="forbid")

    server: Server = Server()
    fhir: Fhir = Fhir()
    trust: list[TrustedClient] = []
    services: dict[ServiceId, ServiceOptions] = {}
    # The service that runs them checks them as it starts.
    rules: dict[str, Json] = {}
    database: Database = Database()
    watch: Watch = Watch()
    hl7: Hl7 = Hl7()
    sweep: Sweep = Sweep()
    notify: Notify = Notify()
    pages: Pages = Pages()
    site: Site = Site()
    network: Network = Network()
    log: Log = Log()

    @property
    def home_servers(self) -> list[str]:
        """The `fhirServer` values of the hook calls that pages may show, since their patient ids are from one EHR."""
        if len(self.trust) > 1 or any(len(client.tenants) > 1 for client in self.trust):
            return []
        # With an HL7 feed alone our ids are record numbers, and one may be another patient's id on a server.
        if self.hl7.is_on and not self.fhir.url:
            return []
        return ["", *[url for url in (self.fhir.url, *self.fhir.allowed) if url][:1]]

    @property
    def service_ids(self) -> list[str]:
        return list(dict.fromkeys([*BUILT_IN, *self.services]))

    @property
    def watched(self) -> list[str]:
        return [id for id in self.service_ids if registry.class_of(id).is_watched or self.options_of(id).watch]

    @property
    def swept(self) -> list[str]:
        return [id for id in self.service_ids if registry.class_of(id).is_swept or self.options_of(id).sweep]

    @property
    def setup(self) -> Setup:
        return Setup(self.site, self.rules, frozenset(filter(self.is_silent, self.service_ids)))

    def options_of(self, service: str) -> ServiceOptions:
        return self.services.get(service) or ServiceOptions()

    def is_silent(self, service: str) -> bool:
        if (silent := self.options_of(service).silent) is not None:
            return silent
        other = registry.class_of(service).silent_with
        return other is not None and self.is_silent(other)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if len({client.issuer for client in self.trust}) < len(self.trust):
            raise ValueError("trust: an issuer is listed twice")
        for name, own in self.services.items():
            if name == registry.ALL:
                raise ValueError("services.all has no settings of its own: set those of the services that it joins")
            if name not in BUILT_IN and not own.bundle:
                raise ValueError(f"services.{name} needs a bundle, since it is none of {', '.join(BUILT_IN)}")
            if name in BUILT_IN and own.bundle and not registry.bundled_folder(name):
                raise ValueError(f"services.{name} is built in and has no model; give your own service another name")
            if name in BUILT_IN and (own.watch or own.sweep):
                raise ValueError(f"services.{name}: watch and sweep are for a service of your own")
        for name, route in self.notify.routes.items():
            if unwatched := [id for id in route.services if id not in self.watched]:
                raise ValueError(f"notify.routes.{name}: {unwatched[0]!r} is none of {', '.join(self.watched)}")
        if self.pages.smart and not (self.fhir.url or self.fhir.allowed):
            raise ValueError("pages.smart needs fhir.url or fhir.allowed: only those servers may launch it")
        of_a_server = {"watch.census": self.watch.census, "sweep.patients": self.sweep.patients}
        for name, is_set in (of_a_server | {"notify.write_back": self.notify.write_back}).items():
            if is_set and self.hl7.is_on and not self.fhir.url:
                raise ValueError(f"{name} needs fhir.url")
        if not (self.watch.polls or self.hl7.is_on):
            raise ValueError("watch.polls = false needs hl7.port, or no result would come")
        linked = [name for name, to in self.notify.destinations.items() if not isinstance(to, Webhook)]
        if linked and not (self.pages.url or self.server.public_url):
            raise ValueError(f"notify.{linked[0]} needs pages.url, for its link")
        return self

    @model_validator(mode="after")
    def _fits_the_vendor(self) -> Self:
        quirks, server = self.site.quirks, f"a server of {self.site.vendor}"
        if not quirks.lists_patients and (self.watch.census or self.sweep.patients):
            raise ValueError(f"{server} lists no patients: use watch.census_file and sweep.patients_file")
        if self.notify.write_back and not quirks.writes_back:
            raise ValueError(f"notify.write_back: {server} has no Task or RiskAssessment")
        return self

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings


def load_settings(path: Path | None) -> Settings:
    """A variable overrides the file. Relative paths start from the file's folder."""
    path = path or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)
    values = read_toml(path) if path else {}
    for name, value in os.environ.items():
        is_known = name.lower().removeprefix("labcue_").partition("__")[0] in Settings.model_fields
        if name.startswith("LABCUE_") and not (is_known or _OF_KUBERNETES.search(name) or value.startswith("tcp://")):
            raise SettingsError(f"wrong setting: {name} is not of the form LABCUE_SECTION__KEY, with two underscores")
    try:
        # BaseSettings takes its own options as keywords with an underscore.
        settings = Settings(**{key.replace("_", "-"): value for key, value in values.items()})
    except ValidationError as error:
        raise SettingsError(f"wrong setting: {describe(error)}") from None
    except pydantic_settings.SettingsError as error:
        raise SettingsError(f"wrong LABCUE_ variable (a list is written as JSON): {error}") from None
    _anchor_paths(settings, path.parent if path else Path())
    return settings


def _anchor_paths(settings: Settings, folder: Path) -> None:
    settings.database._folder = folder
    settings.site.read_files(folder)
    for section in (
        settings.server,
        settings.network,
        settings.fhir.auth or (),
        settings.watch,
        settings.hl7,
        settings.sweep,
        *settings.trust,
        *settings.services.values(),
    ):
        for name, value in section:
            if isinstance(value, Path):
                setattr(section, name, folder / value)
