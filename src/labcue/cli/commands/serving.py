"""What `serve` and `watch` share: the log, and running an app on a socket."""

import gc
import json
import logging
import multiprocessing
import os
import secrets
import signal
import socket
import sys
import tempfile
import threading
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from labcue.cds.catalog import Catalog
from labcue.cds.settings import Settings
from labcue.cds.settings.process import Log
from labcue.cds.settings.types import is_loopback
from labcue.cli.commands.options import clock
from labcue.errors import SettingsError

if TYPE_CHECKING:
    from starlette.types import ASGIApp

log = logging.getLogger("labcue")


class _AsJson(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        return json.dumps({"time": time, "level": record.levelname.lower(), "message": super().format(record)})


def start_log(settings: Log) -> None:
    # Only our own logger: httpx2's would print URLs, which hold patient ids.
    handler = logging.StreamHandler()
    as_text = logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    handler.setFormatter(_AsJson() if settings.format == "json" else as_text)
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    log.addHandler(handler)
    log.setLevel(settings.level.upper())


def run(settings: Settings, catalog: Catalog, listener: socket.socket, *, watches: bool) -> None:
    from labcue.cds import listening
    from labcue.cds.database.engine import require_possible

    require_possible(settings.database)
    server = settings.server
    if server.tls_key and not server.tls_certificate:
        raise SettingsError("server.tls_key needs server.tls_certificate")
    url = listening.url_of(listener, "https" if server.tls_certificate else "http")
    # A public URL implies a proxy, which lets people on other machines reach the pages.
    pages_url = settings.pages.url or server.public_url or url
    (host, port), public = listener.getsockname()[:2], urlsplit(pages_url)
    is_local = is_loopback(host) and is_loopback(public.hostname or "") and public.port == port
    token = secrets.token_urlsafe(24) if is_local and not settings.pages.oidc else None
    options: dict[str, Any] = {
        "public_url": server.public_url or url,
        "hooks": not watches,
        "watches": watches,
        "token": token,
    }
    if watches and (hl7_port := settings.hl7.port) is not None:
        settings.hl7.tls()
        options["hl7_socket"] = hl7 = listening.listen(settings.hl7.address, hl7_port)
        log.info("listening for HL7 v2 on %s port %d", *hl7.getsockname()[:2])
    tls = {"ssl_certfile": server.tls_certificate, "ssl_keyfile": server.tls_key}
    # The app is built here even when workers will serve, so that a wrong setting fails once, at the start.
    runner = listening.server_for(_app(settings, catalog, options), **tls)

    models = ", ".join(
        f"{id} {service.version}{' (silent)' * settings.is_silent(id)}" for id, service in catalog.services.items()
    )
    callers = "signed calls only" if settings.trust else "no authentication"
    log.info(
        f"watching; probes at {url}/readyz ({models})"
        if watches
        else f"serving {url}/cds-services ({models}; {callers})"
    )
    # The link is printed and not logged: it may hold the token, and logs are kept and sent elsewhere.
    if token or settings.pages.oidc:
        print(f"Worklist: {pages_url}/{f'?token={token}' if token else ''}", flush=True)
    else:
        log.warning("there is no worklist: beyond loopback it needs [pages.oidc]")
    if watches or server.workers == 1:
        # uvicorn raises SIGTERM again after shutdown. Our handler's orderly exit would wait on a hung database.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        return runner.run([listener])
    from labcue.cds.monitoring.metrics import SHARED_FOLDER

    config = listening.config_for(partial(_worker, settings, options), factory=True, workers=server.workers, **tls)
    # uvicorn reports a worker's death at this level.
    logging.getLogger("uvicorn.error").setLevel(logging.INFO)
    with tempfile.TemporaryDirectory(prefix="labcue-") as os.environ[SHARED_FOLDER]:
        return listening.Supervisor(config, [listener]).run()


def _worker(settings: Settings, options: dict[str, Any]) -> "ASGIApp":
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    start_log(settings.log)
    threading.Thread(target=end_with_parent, daemon=True).start()
    app = _app(settings, Catalog(settings), options)
    log.info("a worker has started")
    return app


def _app(settings: Settings, catalog: Catalog, options: dict[str, Any]) -> "ASGIApp":
    from labcue.cds.app import create_app

    app = create_app(settings, catalog, clock=clock, **options)
    # Switch threads often, so that a small request is not held up by a thread that is reading a large chart.
    sys.setswitchinterval(0.001)
    settle_garbage_collector()
    return app


def settle_garbage_collector() -> None:
    """Keeps it from scanning what was loaded at the start, or running several times for one chart."""
    gc.freeze()
    gc.set_threshold(20_000)
