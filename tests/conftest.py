import gc
import os
from contextlib import ExitStack, closing
from datetime import timedelta
from functools import cache

import httpx2
import pytest
from fastapi import FastAPI
from hypothesis import settings as hypothesis_settings
from playwright.sync_api import expect, sync_playwright

from labcue.cds.app import create_app
from labcue.cds.catalog import Catalog
from labcue.cds.listening import in_background, listen, url_of
from labcue.cds.settings import Settings
from labcue.cds.settings.process import Network
from labcue.cli.demo.fhir_server import fhir_routes
from tests.support import declared
from tests.support.feed_server import FeedServer
from tests.support.hooks import TOKEN, Ehr
from tests.support.outside import program
from tests.support.postgres import running_postgres
from tests.support.receiver import Receiver
from tests.support.resources import NOW
from tests.support.scoring import default_bundles
from tests.support.watching import OLDER, Watching

hypothesis_settings.register_profile("labcue", deadline=None, derandomize=True, database=None)
hypothesis_settings.register_profile("long", deadline=None, database=None, max_examples=3000)
hypothesis_settings.load_profile("labcue")
declared.check_reads()


def pytest_collection_finish():
    """The collector would otherwise go through every imported library again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True, scope="session")
def system_certificates_are_read_once():
    tls = Network.tls
    usual = cache(lambda *_: tls(Network()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            Network, "tls", lambda own: usual(os.environ.get("SSL_CERT_FILE")) if own == Network() else tls(own)
        )
        yield


@pytest.fixture(autouse=True)
def only_declared_reads():
    declared.violations.clear()
    yield
    assert declared.violations == []


@pytest.fixture(autouse=True)
def own_folder_and_settings(tmp_path, monkeypatch):
    """A developer's labcue.toml and LABCUE_ variables reach no test."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("LABCUE_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def fhir_server():
    resources, requests = [], []
    app = FastAPI()
    app.include_router(fhir_routes(lambda: resources, TOKEN, largest_page=4), prefix="/fhir")

    @app.middleware("http")
    async def note(request, call_next):
        requests.append(str(request.url))
        return await call_next(request)

    with listen("127.0.0.1", 0) as socket, in_background(app, socket) as url:
        yield Ehr(f"{url}/fhir", resources, requests)


@pytest.fixture
def ehr(fhir_server):
    fhir_server.holds()
    fhir_server.requests.clear()
    return fhir_server


@pytest.fixture
def serve(ehr):
    """Starts the real service with these settings, and gives a client of it."""
    with ExitStack() as stack:

        def start(
            *, models=None, clock=lambda: NOW, transport=None, token=None, watches=False, hl7_socket=None, **settings
        ):
            socket = stack.enter_context(listen("127.0.0.1", 0))
            whole = Settings(**{"fhir": {"allowed": [ehr.url]}} | settings)
            public_url = whole.server.public_url or url_of(socket)
            app = create_app(
                whole,
                Catalog(whole, models or default_bundles(whole)),
                public_url=public_url,
                clock=clock,
                transport=transport,
                token=token,
                watches=watches,
                hl7_socket=hl7_socket,
            )
            url = stack.enter_context(in_background(app, socket))
            return stack.enter_context(httpx2.Client(base_url=url, trust_env=False, timeout=60))

        yield start


@pytest.fixture
def labcue(serve):
    return serve()


@pytest.fixture
def browser_page():
    chromium = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_context(viewport={"width": 1200, "height": 800}).new_page()
        # No page of ours needs anything from elsewhere; the test provider's asks for a font.
        page.context.route(
            lambda url: not url.startswith(("http://127.0.0.1:", "http://localhost:")), lambda route: route.abort()
        )
        expect.set_options(timeout=30_000)
        yield page


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path, monkeypatch):
    """The service and the commands of a test both find it."""
    url = (
        f"sqlite:///{tmp_path}/own.db"
        if request.param == "sqlite"
        else request.getfixturevalue("postgres").new_database()
    )
    monkeypatch.setenv("LABCUE_DATABASE__URL", url)
    return url


@pytest.fixture
def server():
    with FeedServer().running() as running:
        running.put(OLDER, at=NOW - timedelta(days=400))
        yield running


@pytest.fixture
def watch(server):
    with closing(Watching(server)) as watching:
        yield watching


@pytest.fixture
def receiver(watch):
    """The webhook to which `watch` sends."""
    with Receiver().running() as running:
        watch.options = {"notify": {"webhook": running.settings}}
        yield running
