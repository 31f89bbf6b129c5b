"""Which bundle stands behind each service."""

from pathlib import Path
from typing import get_args

from labcue.cds.settings import ServiceId, Settings
from labcue.errors import SettingsError
from labcue.model_store.bundle import BUNDLED, Bundle, load_bundle

SERVICES: tuple[ServiceId, ...] = get_args(ServiceId)


def service_bundles(settings: Settings) -> dict[ServiceId, Bundle]:
    return {service: _service_bundle(service, settings) for service in SERVICES}


def find_bundle(name: str, settings: Settings) -> Bundle:
    """By a service's name, or by a folder."""
    for service in SERVICES:
        if name == service:
            return _service_bundle(service, settings)
    if not Path(name).is_dir():
        raise SettingsError(f"no model {name!r}: give {', '.join(SERVICES)} or a bundle's folder")
    return load_bundle(Path(name))


def _service_bundle(service: ServiceId, settings: Settings) -> Bundle:
    own = settings.services.get(service)
    bundle = load_bundle(own.bundle if own and own.bundle else BUNDLED / service)
    if bundle.manifest.rules != service:
        raise SettingsError(f"services.{service}.bundle: {bundle.path} is not a {service} model")
    return bundle
