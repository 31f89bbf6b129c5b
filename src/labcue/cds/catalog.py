"""Which bundle stands behind each service: the last one promoted, else the one in the settings."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from sqlalchemy import Connection

from labcue.cds.charts.queries import LABORATORY, codes
from labcue.cds.database import model_log
from labcue.cds.database.model_log import Event
from labcue.cds.database.store import Store
from labcue.cds.settings import BUILT_IN, ServiceId, Settings
from labcue.clinical.analytes import ANALYTES
from labcue.clinical.markers import own_marker
from labcue.clinical.results import ALWAYS
from labcue.errors import BundleError, DatabaseError, SettingsError
from labcue.model_store.bundle import BUNDLED, Bundle, Validation, load_bundle, parse_bundle
from labcue.model_store.timeline import Era, can_be_watched

log = logging.getLogger(__name__)

EVERY_SECONDS, WAIT_SECONDS = 2, 5


class Catalog:
    """Its state is swapped whole, so a call that has taken a bundle goes on with it."""

    def __init__(self, base: dict[ServiceId, Bundle]) -> None:
        self._base, self._stored = base, dict[str, Bundle]()
        self.events: list[Event] = []
        # Each service's bundles in the order of their use, and how many promotions can be rolled back.
        self.eras = {service: [Era(ALWAYS, bundle)] for service, bundle in base.items()}
        self.depths = dict.fromkeys(base, 0)
        self.shadows: dict[ServiceId, Era] = {}

    @property
    def bundles(self) -> dict[ServiceId, Bundle]:
        return {service: eras[-1].bundle for service, eras in self.eras.items()}

    def read(self, connection: Connection) -> None:
        if (events := model_log.events(connection)) == self.events:
            return
        validations = {
            e.checksum: Validation(**e.detail["validation"]) if e.action == "attach" else None
            for e in events
            if e.action in ("attach", "detach")
        }

        def bundle_of(service: ServiceId, checksum: str | None) -> Bundle:
            if checksum and checksum not in self._stored:
                self._stored[checksum] = parse_bundle(*model_log.files(connection, checksum), Path("(database)"))
            bundle = self._stored[checksum] if checksum else self._base[service]
            return replace(bundle, validation=validations.get(bundle.manifest.checksum))

        eras, depths, shadows = {}, {}, {}
        for service in self._base:
            eras[service], stack = [Era(ALWAYS, bundle_of(service, None))], list[str | None]([None])
            for time, _, action, checksum, _ in (event for event in events if event.service == service):
                if action == "shadow":
                    shadows[service] = checksum and Era(time, bundle_of(service, checksum))
                elif action in ("promote", "rollback"):
                    stack = [*stack, checksum] if action == "promote" else stack[:-1] or [None]
                    eras[service].append(Era(time, bundle_of(service, stack[-1])))
                    if (shadow := shadows.get(service)) and shadow.bundle.manifest.checksum == checksum:
                        shadows[service] = None
            depths[service] = len(stack) - 1
        self.eras, self.depths, self.events = eras, depths, events
        self.shadows = {service: era for service, era in shadows.items() if era}

    @asynccontextmanager
    async def following(self, store: Store) -> AsyncIterator[None]:
        failure = None

        async def refresh() -> None:
            nonlocal failure
            before = self.versions()
            try:
                await store.run(self.read, reads=True, seconds=WAIT_SECONDS)
                failure = None
            except (DatabaseError, BundleError) as error:
                if failure is None:
                    log.error("promotions cannot be read, so these stay in use: %s (%s)", before, error)
                failure = error
            if self.versions() != before:
                log.info("now in use: %s", self.versions())

        async def keep_refreshing() -> None:
            while True:
                await asyncio.sleep(EVERY_SECONDS)
                await refresh()

        await refresh()
        task = asyncio.create_task(keep_refreshing())
        try:
            yield
        finally:
            task.cancel()

    def versions(self) -> str:
        return ", ".join(f"{service} {bundle.manifest.version}" for service, bundle in self.bundles.items())


def service_bundles(settings: Settings) -> dict[ServiceId, Bundle]:
    """Before any promotion."""
    return {service: _service_bundle(service, settings) for service in settings.service_ids}


def current_catalog(settings: Settings) -> Catalog:
    """For a command. A database that is down is an error, since another model may have been promoted."""
    catalog = Catalog(service_bundles(settings))
    if Store.exists(settings.database):
        Store.look(settings.database, catalog.read)
    return catalog


def find_bundles(names: list[str], settings: Settings) -> list[Bundle]:
    """Each by a service's name, or by a folder."""
    if "kfre" in names:
        raise SettingsError("KFRE is among the findings of --model kidney")
    if wrong := [name for name in names if name not in settings.service_ids and not Path(name).is_dir()]:
        raise SettingsError(f"no model {wrong[0]!r}: give {', '.join(settings.service_ids)} or a bundle's folder")
    in_use = current_catalog(settings).bundles if set(names) & set(settings.service_ids) else {}
    return [in_use.get(name) or load_bundle(Path(name)) for name in names]


def _service_bundle(service: ServiceId, settings: Settings) -> Bundle:
    own = settings.services.get(service)
    bundle = load_bundle(own.bundle if own and own.bundle else BUNDLED / service)
    if problem := unfit(bundle, service, settings):
        raise SettingsError(f"services.{service}.bundle: {bundle.path} {problem}")
    return bundle


def unfit(bundle: Bundle, service: ServiceId, settings: Settings) -> str | None:
    """Why the bundle may not stand behind the service."""
    manifest = bundle.manifest
    if service in BUILT_IN and manifest.rules != service:
        return f"is not a {service} model"
    if service not in BUILT_IN and (problem := _unfit_as_own(bundle, is_watched=service in settings.watched)):
        return problem
    if unmapped := [name for name in bundle.needs.analytes if own_marker(name) and not codes([name], settings.site)]:
        return f'takes "{unmapped[0]}", to which site.codes maps no code'
    if manifest.may_be_chance and not settings.is_silent(service):
        return "is not shown to be better than chance: the interval of its held-out AUROC includes 0.5"
    return None


def _unfit_as_own(bundle: Bundle, *, is_watched: bool) -> str | None:
    manifest = bundle.manifest
    if manifest.rules:
        return f"is a {manifest.rules} model, and belongs behind that service"
    if not manifest.thresholds:
        return "has no threshold, and would never give a card"
    if is_watched and not can_be_watched(manifest):
        return "requires no result, so no result is news for it; use `sweep` in place of `watch`"
    if is_watched and any(ANALYTES[name].category != LABORATORY for name in bundle.needs.essential):
        return "requires a vital sign, which the lab feed does not hold; use `sweep` in place of `watch`"
    return None
