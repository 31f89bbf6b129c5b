"""The services that `--model` names."""

from collections.abc import Iterable
from pathlib import Path

from labcue.cds.catalog import current_catalog
from labcue.cds.settings import Settings
from labcue.errors import BundleError, SettingsError
from labcue.model_store.bundle import Bundle, load_bundle
from labcue.model_store.manifest import Manifest
from labcue.services.registry import service_for
from labcue.services.service import Service


def find_services(names: list[str], settings: Settings) -> list[Service]:
    """Finds a service for each name: a service's id means the model in use, and a folder means the bundle in it."""
    if "kfre" in names:
        raise SettingsError("KFRE is among the findings of --model kidney")
    if wrong := [name for name in names if name not in settings.service_ids and not Path(name).is_dir()]:
        raise SettingsError(f"no model {wrong[0]!r}: give {', '.join(settings.service_ids)} or a bundle's folder")
    catalog = current_catalog(settings) if set(names) & set(settings.service_ids) else None
    in_use, problems = (catalog.services, catalog.problems) if catalog else ({}, {})
    if broken := [problems[name] for name in names if name in problems]:
        raise BundleError(broken[0])
    return [in_use.get(name) or service_for(load_bundle(Path(name)), settings.setup) for name in names]


def find_bundle(name: str, settings: Settings) -> Bundle:
    [service] = find_services([name], settings)
    if service.bundle is None:
        raise SettingsError(f"{name} has only rules, and no model; `labcue replay` counts its alerts")
    return service.bundle


def model_in_use(manifest: Manifest, settings: Settings) -> Bundle | None:
    """The bundle that this one would replace, unless the two rank alike."""
    for bundle in current_catalog(settings).bundles.values():
        used = bundle.manifest
        if (used.rules or used.name) == (manifest.rules or manifest.name) and not bundle.failure:
            bases = {one.recalibration.base_version if one.recalibration else one.version for one in (used, manifest)}
            return bundle if len(bases) > 1 else None
    return None


def analytes_of(services: Iterable[Service]) -> frozenset[str]:
    return frozenset(analyte for service in services for analyte in service.needs.analytes)
