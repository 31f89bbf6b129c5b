"""A ward on Medplum's server, with labcue's pages behind oidc-provider."""

from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import httpx2

from labcue.cds.app import create_app
from labcue.cds.catalog import Catalog
from labcue.cds.database import alert_log
from labcue.cds.listening import in_background, listen
from tests.support.node import node_server
from tests.support.resources import encounter, lab, patient
from tests.support.scoring import default_bundles
from tests.support.watching import Watching


class Medplum:
    """It stamps by the real clock."""

    def __init__(self, url, http):
        self.url, self._http = url, http

    def clock(self):
        return datetime.now(UTC)

    def put(self, *resources):
        for resource in resources:
            self._http.put(f"/{resource['resourceType']}/{resource['id']}", json=resource).raise_for_status()

    def all(self, kind):
        return [entry["resource"] for entry in self._http.get(f"/{kind}").json().get("entry", [])]


def location(id, name, kind, within=None):
    place = {"resourceType": "Location", "id": id, "name": name, "physicalType": {"coding": [{"code": kind}]}}
    return place | ({"partOf": {"reference": f"Location/{within}"}} if within else {})


class Ward:
    def __init__(self, stack, *, host="127.0.0.1", smart=False):
        """`host` is the name under which the browser knows labcue."""
        self._stack, self._serving, self.ahead = stack, stack.enter_context(ExitStack()), timedelta(0)
        self._socket = listen("127.0.0.1", 0)
        self._port = self._socket.getsockname()[1]
        self.url = f"http://{host}:{self._port}"
        issuer = stack.enter_context(node_server("provider.mjs", self.url, *["smart"] * smart))
        fhir = stack.enter_context(node_server("server.mjs", "0", issuer))
        self.http = stack.enter_context(httpx2.Client(base_url=fhir, trust_env=False, timeout=60))
        self.server = Medplum(fhir, self.http)
        self.watch = Watching(self.server)
        oidc = {"issuer": issuer, "client_id": "labcue", "client_secret": "a secret: with odd+signs"}
        self.pages = {
            "secret": "s" * 32,
            "oidc": oidc | {"scope": "openid profile groups", "allow": ["rapid-response"]},
        }
        self.watch.options["pages"] = self.pages

    def start(self):
        settings, socket, self._socket = self.watch.settings, self._socket or listen("127.0.0.1", self._port), None
        catalog = Catalog(settings, default_bundles(settings))
        app = create_app(settings, catalog, public_url=self.url, clock=lambda: self.server.clock() + self.ahead)
        self._serving.enter_context(in_background(app, self._serving.enter_context(socket)))

    def stop(self):
        self._serving.close()

    def admit(self, id, ward=None, **fields):
        """Without a ward, the patient is at home. The Encounter names only the bed."""
        self.server.put(patient(74, "male") | {"id": id, "name": [{"text": f"Name {id}"}]} | fields)
        if ward:
            key = ward.replace(" ", "")
            room, bed = location(f"r{id}", "Room 12", "ro", key), location(f"b{id}", "B", "bd", f"r{id}")
            stay = encounter(
                "IMP", self.ago(days=3), subject=id, location=[{"location": {"reference": f"Location/b{id}"}}]
            )
            self.server.put(location(key, ward, "wa"), room, bed, stay)

    def ago(self, **span):
        return (self.server.clock() - timedelta(**span)).isoformat()

    def send(self, id, name, value, *unit, minutes=10, **fields):
        fields = {"effectiveDateTime": self.ago(minutes=minutes)} | fields
        self.server.put(result := lab(name, value, *unit, subject=id, **fields))
        return result

    def open(self, page, path="/", user="nurse"):
        page.goto(self.url + path)
        sign_in(page, user)
        return page

    @property
    def audit(self):
        return self.watch.query(lambda db: alert_log.audit_trail(db, 1000))[::-1]


def sign_in(page, user):
    """`page` may also be a frame."""
    page.locator("[name=login]").fill(user)
    page.locator("[name=password]").fill("any")
    page.get_by_role("button", name="Sign-in").click()
    (consent := page.get_by_role("button", name="Continue")).or_(page.locator("#main")).wait_for()
    if consent.is_visible():
        consent.click()
