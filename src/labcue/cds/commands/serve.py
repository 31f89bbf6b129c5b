"""labcue serve"""

import logging
from typing import Annotated

import typer

from labcue.cds.commands.options import Config, clock
from labcue.cds.settings import is_loopback, load_settings
from labcue.errors import SettingsError


def serve(
    host: Annotated[str | None, typer.Option(help="Default: 127.0.0.1. Any other needs trusted clients.")] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 8080.")] = None,
    config: Config = None,
) -> None:
    """Serve the CDS Hooks services."""
    from labcue.cds import listening
    from labcue.cds.catalog import service_bundles
    from labcue.cds.hooks.app import create_app

    settings = load_settings(config)
    server = settings.server
    host = server.host if host is None else host
    if not settings.trust and not is_loopback(host):
        raise SettingsError(f"refusing to listen on {host!r}: without a [[trust]] client, only loopback is allowed")
    if not server.public_url and not is_loopback(host):
        raise SettingsError("server.public_url is needed beyond loopback: a token's audience is checked against it")
    if server.tls_key and not server.tls_certificate:
        raise SettingsError("server.tls_key needs server.tls_certificate")
    bundles = service_bundles(settings)

    # Only our own logger: httpx's would print URLs, which hold patient ids.
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log = logging.getLogger("labcue")
    log.addHandler(handler)
    log.setLevel(logging.INFO)

    with listening.listen(host, server.port if port is None else port) as listener:
        url = listening.url_of(listener, "https" if server.tls_certificate else "http")
        app = create_app(settings, bundles, public_url=server.public_url or url, clock=clock)
        runner = listening.server_for(app, ssl_certfile=server.tls_certificate, ssl_keyfile=server.tls_key)
        silent = [name for name, own in settings.services.items() if own.silent]
        models = ", ".join(
            f"{name} {bundle.manifest.version}{' (silent)' if name in silent else ''}"
            for name, bundle in bundles.items()
        )
        callers = "signed calls only" if settings.trust else "no authentication"
        log.info("serving %s/cds-services (%s; %s)", url, models, callers)
        runner.run([listener])
