"""The built-in services. This is the only file that imports a service's folder."""

from functools import cache
from pathlib import Path
from pkgutil import resolve_name

from labcue.errors import BundleError
from labcue.model_store.bundle import Bundle, load_bundle
from labcue.services.model_service import ModelService
from labcue.services.service import Service, Setup
from labcue.services.site_model.service import SiteModel

# Each service's id, and its class. They are listed, scored and shown in this order.
BUILT_IN = {
    "sepsis": "labcue.services.sepsis.service:Sepsis",
    "kidney": "labcue.services.kidney.service:Kidney",
    "mortality": "labcue.services.mortality.service:Mortality",
    "labs": "labcue.services.labs.service:Labs",
}

# The CDS service that gives the cards of all the others.
ALL = "all"


@cache
def class_of(id: str) -> type[Service]:
    """Any id that is not built in is that of a site's own model."""
    found: type[Service] = resolve_name(BUILT_IN[id]) if id in BUILT_IN else SiteModel
    return found


def bundled_folder(id: str) -> Path | None:
    """The folder of the bundle that labcue comes with, if the service has one."""
    return kind.bundled if issubclass(kind := class_of(id), ModelService) else None


def bundled(id: str) -> Bundle:
    if (folder := bundled_folder(id)) is None:
        raise BundleError(f"{id} has no model")
    return load_bundle(folder)


def build(id: str, setup: Setup, bundle: Bundle | None) -> Service:
    return service_for(bundle, setup, id) if bundle else class_of(id)(id, setup)


def service_for(bundle: Bundle, setup: Setup, id: str | None = None) -> ModelService:
    """A bundle finds its service by `manifest.rules`."""
    rules = bundle.manifest.rules
    kind = class_of(rules or "")
    if not issubclass(kind, ModelService) or (rules and rules not in BUILT_IN):
        raise BundleError(f"{bundle.path} is a model for {rules!r}, and this labcue has no such service for a model")
    return kind(id or rules or bundle.manifest.name, setup, bundle)
