"""A FHIR server for the watcher, over real HTTP, with a clock of its own and the faults that real ones have."""

import asyncio
import json
import secrets
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from urllib.parse import parse_qs, unquote, urlencode

from joserfc import jwt
from joserfc.errors import JoseError

from labcue.cds.listening import in_background, listen
from tests.support.resources import NOW, flat

POLLED = ("Observation", "DiagnosticReport")


@dataclass
class Version:
    resource: dict
    text: str
    stamp: datetime
    visible: datetime
    codes: set


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes


class FeedServer:
    def __init__(self):
        self.now, self.page_size, self.url = NOW, 1000, None
        # A function of a Request. It may answer in the server's place, with (status, headers, body).
        self.interfere = lambda request: None
        # With a key set, every request needs a token from the token endpoint.
        self.keys, self.tokens, self.assertions = None, set(), []
        self.requests, self.busy, self.busiest, self.delay = [], 0, 0, 0
        # Whether a search takes a list of patients, or only the first of them. And the bytes of all answers.
        self.shares_searches, self.sent = False, 0
        self._versions = {}
        self._index = defaultdict(dict)

    def clock(self):
        return self.now

    def put(self, *resources, at=None, late=timedelta(0)):
        """Stamped `at`, or now; and visible so much later."""
        stamp = at or self.clock()
        for resource in flat(resources):
            kind = resource["resourceType"]
            versions = self._versions.setdefault((kind, resource["id"]), [])
            whole = resource | {"meta": {"versionId": str(len(versions) + 1), "lastUpdated": stamp.isoformat()}}
            codings = resource.get("code", {}).get("coding", [])
            codes = {token for c in codings for token in (c["code"], f"{c['system']}|{c['code']}")}
            versions.append(Version(whole, json.dumps(whole), stamp, stamp + late, codes))
            subject = resource.get("subject") or resource.get("patient") or {}
            owner = subject.get("reference", "").partition("/")[2] or _token(subject.get("identifier", {}))
            for key in ((kind, None), (kind, owner), *([(kind, _hour(stamp))] if kind in POLLED else [])):
                self._index[key][resource["id"]] = versions

    def delete(self, *resources):
        for resource in flat(resources):
            self._versions[resource["resourceType"], resource["id"]].clear()

    @contextmanager
    def running(self):
        with (
            listen("127.0.0.1", 0) as socket,
            in_background(self.app, socket, date_header=False, lifespan="off", interface="asgi3") as url,
        ):
            self.url = url
            yield self

    async def app(self, scope, receive, send):
        body = b""
        while (message := await receive()).get("body") is not None:
            body += message["body"]
            if not message.get("more_body"):
                break
        headers = {name.decode(): value.decode() for name, value in scope["headers"]}
        request = Request(
            scope["method"], unquote(scope["path"][1:]), parse_qs(scope["query_string"].decode()), headers, body
        )
        self.requests.append(request)
        self.busy += 1
        self.busiest = max(self.busiest, self.busy)
        await asyncio.sleep(self.delay)
        self.busy -= 1
        now = self.clock()
        status, extra, answer = self.interfere(request) or self.answer(request)
        content = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
        self.sent += len(content)
        extra = {
            "date": format_datetime(now.astimezone(UTC), usegmt=True),
            "content-length": str(len(content)),
            **extra,
        }
        await send(
            {
                "type": "http.response.start",
                "status": status,
                "headers": [(k.encode(), v.encode()) for k, v in extra.items()],
            }
        )
        await send({"type": "http.response.body", "body": content})

    def answer(self, request):
        now = self.clock()
        if request.path == ".well-known/smart-configuration":
            return 200, {}, {"token_endpoint": f"{self.url}/token"}
        if request.path == "token":
            return self._token(request)
        if self.keys and request.headers.get("authorization", "").removeprefix("Bearer ") not in self.tokens:
            return 401, {}, {}
        kind, _, id = request.path.partition("/")
        if id:
            version = _current(self._versions.get((kind, id), []), now)
            return (200, {}, version.text) if version else (404, {}, {})
        if kind == "Observation" and not {"category", "code"} & request.query.keys():
            return 400, {}, {}
        return 200, {}, self._page(request, self._search(kind, request.query, now))

    def _search(self, kind, query, now):
        bounds = {bound[:2]: datetime.fromisoformat(bound[2:]) for bound in query.get("_lastUpdated", [])}
        owners = query["patient"][0].split(",") if "patient" in query else query.get("subject:identifier", [None])
        owners = owners if self.shares_searches else owners[:1]
        candidates = self._index[kind, owners[0]]
        if len(owners) > 1:
            candidates = {id: versions for owner in owners for id, versions in self._index[kind, owner].items()}
        if bounds and owners == [None]:
            hours = range(_hour(bounds["ge"]), _hour(bounds.get("lt", now)) + 1)
            hours = hours if len(hours) < 2000 else hours[-2000:]
            candidates = {id: versions for hour in hours for id, versions in dict(self._index[kind, hour]).items()}
        codes, statuses = (set(query[name][0].split(",")) if name in query else None for name in ("code", "status"))
        found = [
            version
            for versions in list(candidates.values())
            if (version := _current(versions, now))
            and bounds.get("ge", version.stamp) <= version.stamp
            and ("lt" not in bounds or version.stamp < bounds["lt"])
            and (codes is None or not codes.isdisjoint(version.codes))
            and (statuses is None or version.resource["status"] in statuses)
            and _matches(version.resource, query)
        ]
        return sorted(found, key=lambda version: version.stamp)

    def _page(self, request, found):
        start = int(request.query.get("_offset", [0])[0])
        end = start + min(int(request.query.get("_count", [20])[0]), self.page_size)
        links = [{"relation": "next", "url": self.link(request, _offset=end)}] if end < len(found) else []
        entries = ",".join(f'{{"resource":{version.text}}}' for version in found[start:end])
        return f'{{"resourceType":"Bundle","type":"searchset","link":{json.dumps(links)},"entry":[{entries}]}}'

    def link(self, request, **more):
        return f"{self.url}/{request.path}?{urlencode(request.query | more, doseq=True)}"

    def _token(self, request):
        form = {name: values[0] for name, values in parse_qs(request.body.decode()).items()}
        try:
            assertion = jwt.decode(form.get("client_assertion", ""), self.keys, algorithms=["RS384", "ES384"])
        except (JoseError, ValueError):
            return 400, {}, {"error": "invalid_client"}
        self.assertions.append((assertion, form))
        self.tokens.add(token := secrets.token_hex(8))
        return 200, {}, {"access_token": token, "token_type": "bearer", "expires_in": 300}


def _matches(resource, query):
    """As on a real server, a search by date finds no resource that lacks one."""
    time = resource.get("effectiveDateTime", "")
    categories = {coding["code"] for concept in resource.get("category", []) for coding in concept["coding"]}
    tests = {
        "date": lambda bound: time >= bound[2:] or ("effectivePeriod" in resource),
        "issued": lambda bound: (
            datetime.fromisoformat(resource.get("issued", time)) >= datetime.fromisoformat(bound[2:])
        ),
        "date:missing": lambda _: not time,
        "category": lambda wanted: not categories.isdisjoint(wanted.split(",")),
        "identifier": lambda token: any(token in (_token(one), one["value"]) for one in resource.get("identifier", [])),
    }
    return all(tests[name](query[name][0]) for name in tests.keys() & query.keys())


def _token(identifier):
    return f"{identifier.get('system', '')}|{identifier.get('value')}"


def _current(versions, now):
    return next((version for version in reversed(versions) if version.visible <= now), None)


def _hour(time):
    return int(time.timestamp() // 3600)
