"""Changing which bundle a service uses. Each step is an event in the database, which running servers follow."""

import json
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from labcue.cds.catalog import Catalog
from labcue.cds.configured import why_unfit
from labcue.cds.database import model_log, tally_log
from labcue.cds.database.model_log import Event
from labcue.cds.monitoring.drift import Drift
from labcue.cds.settings import ServiceId, Settings
from labcue.errors import InputError, SettingsError
from labcue.model_store.bundle import LONGEST_OUTCOME, Bundle, Validation
from labcue.services import registry

METRICS = "metrics.json"
OF_AN_EARLIER_RELEASE = "It is of an earlier release, and does not say what its outcome is. Validate again."


@dataclass
class Report:
    """What `labcue validate` wrote, as far as a card needs it."""

    checksum: str | None
    version: str
    # Whether the model may be switched on, and why.
    headline: str
    cautions: list[str]
    # None if it does not count as a validation.
    validation: Validation | None

    @classmethod
    def read(cls, path: Path) -> "Report":
        path = path / METRICS if path.is_dir() else path.with_name(METRICS) if path.suffix == ".html" else path
        try:
            m = json.loads(path.read_bytes())
            month, caveat = f"{datetime.fromisoformat(m['made']):%Y-%m}", m["verdict"]["caveat"]
            if caveat and not re.fullmatch("[a-z ]{1,60}", caveat):
                raise ValueError("its caveat is not one of ours")
            if "answer" not in m["verdict"]:
                return cls(m["model"]["checksum"], str(m["model"]["version"]), OF_AN_EARLIER_RELEASE, [], None)
            outcome = str(m["declared_outcome"])[:LONGEST_OUTCOME]
            figures = (
                Validation(float(m["auroc"]), int(m["patients"]), month, caveat, outcome)
                if m["verdict"]["counts"]
                else None
            )
            return cls(
                m["model"]["checksum"],
                str(m["model"]["version"]),
                " ".join(m["verdict"][key] for key in ("answer_in_words", "reason")),
                list(m["verdict"]["cautions"]),
                figures,
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} cannot be read as the figures of a validation: {error}") from None


@dataclass
class Promotions:
    """The steps that change a service's bundle, within one transaction. Each returns the lines that say what it did."""

    connection: Connection
    catalog: Catalog
    settings: Settings
    now: datetime

    def promote(self, bundle: Bundle) -> list[str]:
        service, manifest = self._service_of(bundle), bundle.manifest
        old = self.catalog.bundles[service]
        model_log.store_bundle(self.connection, bundle)
        self._log(service, "promote", manifest.checksum, version=manifest.version)
        lines = [f"{service} now uses {manifest.version}, in place of {old.manifest.version}."]
        if self._reads_more(bundle, old):
            lines.append("It reads more than the last: an EHR whose prefetch was typed in needs the new templates.")
        if (bundle.path / METRICS).exists() and (own := Report.read(bundle.path)).checksum == manifest.checksum:
            lines += (
                self.attach(own) if own.validation else [f"Its report does not count. {own.headline}", *own.cautions]
            )
        if not self.catalog.bundles[service].validation:
            lines.append("Its cards say that it is not validated here.")
        return lines

    def roll_back(self, service: ServiceId) -> list[str]:
        if not self.catalog.depths.get(service):
            raise SettingsError(f"{service} has no promotion to roll back")
        self._log(service, "rollback", None, version=self.catalog.bundles[service].manifest.version)
        return [f"{service} uses {self.catalog.bundles[service].manifest.version} again."]

    def shadow(self, bundle: Bundle) -> list[str]:
        service = self._service_of(bundle)
        if self._reads_more(bundle, self.catalog.bundles[service]):
            raise SettingsError("a shadow sees the charts of the model in use, and this one reads more than that")
        model_log.store_bundle(self.connection, bundle)
        self._log(service, "shadow", bundle.manifest.checksum, version=bundle.manifest.version)
        return [f"{bundle.manifest.version} runs in shadow. See how it does with: labcue models compare {service}"]

    def stop_shadow(self, service: ServiceId) -> list[str]:
        if service not in self.catalog.shadows:
            raise SettingsError(f"{service} has no model in shadow")
        self._log(service, "shadow", None, version=None)
        return [f"{service} has no model in shadow any more."]

    def attach(self, report: Report) -> list[str]:
        if report.checksum is None:
            raise InputError("the report is of a formula, which is no bundle")
        if report.validation is None:
            raise InputError(f"this report does not count as a validation. {report.headline}")
        known = [
            *self.catalog.bundles.items(),
            *((id, era.service.bundle) for id, era in self.catalog.shadows.items() if era.service.bundle),
        ]
        if not (services := [service for service, bundle in known if bundle.manifest.checksum == report.checksum]):
            raise InputError(f"the report is of version {report.version}, which is neither in use nor in shadow")
        self._log(
            services[0], "attach", report.checksum, version=report.version, validation=report.validation._asdict()
        )
        return [
            f'The cards of {report.version} say "validated here". {report.headline}',
            *report.cautions,
        ]

    def detach(self, service: ServiceId) -> list[str]:
        if not (bundle := self.catalog.bundles.get(service)) or not bundle.validation:
            raise SettingsError(f"{service} has no validation attached")
        self._log(service, "detach", bundle.manifest.checksum, version=bundle.manifest.version)
        return [f"The cards of {bundle.manifest.version} say that it is not validated here."]

    def _service_of(self, bundle: Bundle) -> ServiceId:
        manifest = bundle.manifest
        if manifest.why_unusable:
            raise InputError(f"{bundle.path} {manifest.why_unusable}")
        own = [
            name
            for name, used in self.catalog.bundles.items()
            if (used.manifest.name, used.manifest.rules) == (manifest.name, None)
        ]
        if len(own) > 1:
            raise SettingsError(f"{' and '.join(own)} both have a model named {manifest.name}; give each its own name")
        if (service := str(manifest.rules or "") or (own[0] if own else None)) is None:
            setting = f'[services.{manifest.name}] bundle = "{bundle.path}"'
            raise SettingsError(f"no service has a model named {manifest.name}; a new one needs the setting {setting}")
        if service not in self.catalog.bundles:
            raise SettingsError(f"{bundle.path} is a model for {service!r}, and no such service has a model")
        if problem := why_unfit(bundle, service, self.settings):
            raise SettingsError(f"{bundle.path} {problem}")
        in_use = self.catalog.bundles[service]
        if manifest.checksum == in_use.manifest.checksum and not in_use.failure:
            raise SettingsError(f"{service} already uses {bundle.manifest.version}")
        return service

    def _reads_more(self, new: Bundle, old: Bundle) -> bool:
        ours, theirs = (registry.service_for(bundle, self.settings.setup).needs for bundle in (new, old))
        return not theirs.covers(ours)

    def _log(self, service: str, action: str, checksum: str | None, **detail: Any) -> None:
        before = Drift.of(self.catalog).ranges
        model_log.add_event(self.connection, Event(self.now, service, action, checksum, detail))
        self.catalog.read(self.connection)
        # Results that were counted against the old limits say nothing of the new.
        tally_log.forget_analytes(
            self.connection, {name for name, _ in before.items() ^ Drift.of(self.catalog).ranges.items()}
        )
