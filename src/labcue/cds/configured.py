"""The services as configured, before any promotion. A misconfigured service stops labcue from starting."""

from collections.abc import Mapping

from labcue.cds.settings import Settings
from labcue.clinical.analytes import ANALYTES, LABORATORY
from labcue.clinical.markers import own_marker
from labcue.connectors.fhir.queries import codes
from labcue.errors import SettingsError
from labcue.model_store.bundle import Bundle, load_bundle
from labcue.services import registry
from labcue.services.service import Service


def configured_services(settings: Settings, bundles: Mapping[str, Bundle] | None = None) -> dict[str, Service]:
    """`bundles` take the place of those that the settings name."""
    return {id: _service(id, settings, (bundles or {}).get(id)) for id in settings.service_ids}


def _service(id: str, settings: Settings, bundle: Bundle | None) -> Service:
    folder = settings.options_of(id).bundle or registry.bundled_folder(id)
    bundle = bundle or (load_bundle(folder) if folder else None)
    if bundle and (problem := why_unfit(bundle, id, settings)):
        raise SettingsError(f"services.{id}.bundle: {bundle.path} {problem}")
    service = registry.build(id, settings.setup, bundle)
    for rule in service.rules:
        if marker := _unmapped_marker(rule.needs.analytes, settings):
            raise SettingsError(f'wrong setting: rules.{rule.id}: site.codes maps no code to "{marker}"')
    return service


def why_unfit(bundle: Bundle, id: str, settings: Settings) -> str | None:
    """Returns the reason why this service cannot use the bundle, or None if it can."""
    manifest = bundle.manifest
    if id in registry.BUILT_IN and manifest.rules != id:
        return f"is not a {id} model"
    if id not in registry.BUILT_IN and manifest.rules:
        return f"is a {manifest.rules} model, and belongs behind that service"
    service = registry.service_for(bundle, settings.setup, id)
    if not (manifest.rules or manifest.thresholds):
        return "has no threshold, and would never give a card"
    if settings.options_of(id).watch and (problem := _unwatchable(service)):
        return f"{problem}; use `sweep` in place of `watch`"
    if marker := _unmapped_marker(service.needs.analytes, settings):
        return f'takes "{marker}", to which site.codes maps no code'
    return None if settings.is_silent(id) else manifest.why_unusable


def _unwatchable(service: Service) -> str | None:
    if not service.rules:
        return "requires no result, so no result is news for it"
    if any(ANALYTES[name].category != LABORATORY for name in service.needs.only(service.needs.essential).analytes):
        return "requires a vital sign, which the lab feed does not hold"
    return None


def _unmapped_marker(analytes: tuple[str, ...], settings: Settings) -> str | None:
    return next((name for name in analytes if own_marker(name) and not codes([name], settings.site)), None)
