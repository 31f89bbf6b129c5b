"""A hospital of 1,000 beds after a year: how soon a result is an alert, and what a list, a call and a census cost.

    python -m benchmarks.hospital [alerts] [disk] [census]

Everything is synthetic. The mock server and the 30 viewers run on this machine, and take their share of the cores.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

import httpx2
from msgspec import Raw, json
from sqlalchemy import func, select

from benchmarks.alert_burden import read
from labcue.cds.catalog import Catalog
from labcue.cds.database import card_log, schema
from labcue.cds.database.store import Store
from labcue.cds.hooks.wire import Context, HookRequest, wire_card
from labcue.cds.settings import Settings, load_settings
from labcue.services.record import record, short_record
from labcue.services.service import Viewer
from tests.support.feed_server import FeedServer
from tests.support.outside import LABCUE, ROOT
from tests.support.postgres import running_postgres
from tests.support.resources import NORMAL, encounter, lab, patient
from tests.support.waiting import eventually
from tests.support.watching import Watching

BEDS, UNITS, VIEWERS, CALLS_A_YEAR = 1000, 30, 30, 200_000 * 365
# A year's alerts at 300 a day, and the audit entries that are past their retention.
ENDED, OLD_AUDIT = 110_000, 200_000


def now():
    return datetime.now(UTC)


def live_server():
    server = FeedServer()
    server.clock = now
    return server


def add_alerts(db, first, count, status):
    numbers, then = range(first, first + count), now() - timedelta(days=1 if status == "raised" else 100)
    ids = {n: uuid4() for n in numbers}
    labels = {n: {"name": f"Name {n}", "unit": f"U{n % UNITS}", "wards": f"|u{n % UNITS}|"} for n in numbers}
    counts = {"queued": 1, "reads": 1, "failures": 0, "touched": then}
    body = {"level": "critical", "title": "Potassium", "summary": "Potassium 7 mmol/L.", "drawn": then.isoformat()}
    alert = {"service": "labs", "rule": "potassium-high", "status": status, "rank": 2, "silent": False}
    alert |= {"body": body | {"detail": "x" * 600}, **dict.fromkeys(("first", "last", "raised", "changed"), then)}
    db.execute(schema.patients.insert(), [{"id": f"o{n}", "label": labels[n], **counts} for n in numbers])
    db.execute(schema.alerts.insert(), [{"id": ids[n], "patient": f"o{n}", **alert} for n in numbers])
    db.execute(
        schema.events.insert(), [{"alert": ids[n], "time": then, "event": status, "detail": {}} for n in numbers]
    )


@contextmanager
def watcher(server, url):
    """Gives a signed-in client of a real watcher's pages."""
    settings = {"FHIR__URL": server.url, "DATABASE__URL": url, "DATABASE__RETENTION_DAYS": "365"}
    environment = os.environ | {f"LABCUE_{k}": v for k, v in (settings | {"WATCH__POLL_SECONDS": "1"}).items()}
    command = [*LABCUE, "watch", "--port", "0"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            address = re.search(r"http\S+", process.stdout.readline().decode())[0]
            with httpx2.Client(base_url=address.partition("/?")[0], trust_env=False, timeout=60) as pages:
                pages.get(address)
                yield pages
        finally:
            process.terminate()


@contextmanager
def viewing(pages):
    """Each unit's list refreshes every four seconds."""

    def view(n):
        stop.wait(4 * n / VIEWERS)
        while not stop.is_set():
            pages.get(f"/?unit=U{n}", headers={"X-Refresh": "idle"}).raise_for_status()
            stop.wait(4)

    stop = threading.Event()
    threads = [threading.Thread(target=view, args=[n]) for n in range(VIEWERS)]
    for thread in threads:
        thread.start()
    yield
    stop.set()
    for thread in threads:
        thread.join()


def seconds_to_alert(server, store):
    """From when the poll stored the result as seen, to when its alert can be read."""
    id = f"n{uuid4().hex[:8]}"
    server.put(patient(id=id), lab("potassium", 7.5, subject=id, effectiveDateTime=now().isoformat()))
    assert eventually(
        lambda: store.transact(lambda db: db.scalar(select(schema.alerts.c.id).filter_by(patient=id)), reads=True)
    )
    return (
        now() - store.transact(lambda db: db.scalar(select(schema.seen.c.time).filter_by(patient=id)))
    ).total_seconds()


def refresh_ms(pages):
    def one():
        began = time.perf_counter()
        pages.get("/", headers={"X-Refresh": "idle"}).raise_for_status()
        return 1000 * (time.perf_counter() - began)

    first, *later = (one() for _ in range(30))
    return first, statistics.median(later)


def alerts(url):
    server, store = live_server(), Store(Settings(database={"url": url}).database)
    store.transact(lambda db: add_alerts(db, 0, ENDED, "dismissed"))
    store.transact(lambda db: add_alerts(db, ENDED, 100, "raised"))
    with server.running():
        with watcher(server, url) as pages:
            seconds_to_alert(server, store)
            few = refresh_ms(pages)
            store.transact(lambda db: add_alerts(db, ENDED + 100, 4900, "raised"))
            many = refresh_ms(pages)
        print(f"  a refresh at 100 and 5,000 open alerts: {few[1]:.0f} and {many[1]:.0f} ms ({many[1] / few[1]:.2f})")
        print(f"  the first after an alert has changed: {few[0]:.0f} and {many[0]:.0f} ms")
        entry = {"time": now() - timedelta(days=400), "action": "view", "detail": {"patients": ["p" * 24] * 20}}
        store.transact(lambda db: db.execute(schema.audit.insert(), [entry] * OLD_AUDIT))
        old = [lab("sodium", 140, days=400, subject=f"b{n % 2500}") for n in range(50_000)]
        with watcher(server, url) as pages, viewing(pages):
            purge = [seconds_to_alert(server, store) for _ in range(4)]
            left = store.transact(lambda db: db.scalar(select(func.count()).select_from(schema.audit)), reads=True)
            usual = [seconds_to_alert(server, store) for _ in range(6)]
            server.put(old[:1000], lab("sodium", 140, effectiveDateTime=now().isoformat()))
            filling = threading.Thread(target=server.put, args=[old[1000:]])
            filling.start()
            fill = [seconds_to_alert(server, store) for _ in range(3)]
            filling.join()
    print(f"  slowest alert with {VIEWERS} lists open: {max(purge):.2f} s in a purge ({left:,} rows were still to go),")
    print(f"  {max(usual):.2f} s later on, and {max(fill):.2f} s in a back-fill of {len(old):,} results")


def calls_of_mimic():
    """The calls that opening each chart at its newest result would record, with ids as long as Epic's."""
    settings = load_settings(ROOT / "examples/mimic.toml")
    charts = read(ROOT.parent / "shared/data/fhir/mimic-demo", settings.site)[0].values()
    for id, service in Catalog(settings).services.items():
        for _, found in service.assess_each([(None, chart, "latest") for chart in charts], now=now()):
            request = HookRequest("patient-view", "", Context(found.patient, f"Practitioner/{uuid4().hex[:24]}"))
            cards = [
                (c, wire_card(uuid4(), c, request, settings.site, now(), [])) for c in service.cards(found, Viewer())
            ]
            yield id, request.user, (record if cards else short_record)(service, found), cards


def stored_call(id, user, line, cards):
    audience = card_log.Audience(
        id, "https://ehr.example.org", "https://ehr.example.org/FHIR/R4", uuid4().hex[:24], True
    )
    context = {"user": user, "encounter": uuid4().hex[:24], "unit": "4 North"}
    context = ({"hookInstance": str(uuid4())} if cards else {}) | context
    logged = [card_log.LoggedCard(uuid4(), c.topic, "shown", c.course, c.grades, Raw(json.encode(b))) for c, b in cards]
    return card_log.Call(uuid4(), now(), "patient-view", audience, context, Raw(json.encode(line)), logged)


def disk(url, samples):
    def size(db):
        if store.file:
            return db.exec_driver_sql("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").scalar()
        return db.exec_driver_sql("SELECT pg_database_size(current_database())").scalar()

    store, each = Store(Settings(database={"url": url}).database), {}
    for has_card in (False, True):
        kind, before = [sample for sample in samples if bool(sample[3]) is has_card], store.transact(size)
        for start in range(0, 10_000, 500):
            batch = [stored_call(*kind[n % len(kind)]) for n in range(start, start + 500)]
            store.transact(lambda db, batch=batch: card_log.add_calls(db, batch, now()))
        each[has_card] = (store.transact(size) - before) / 10_000
    years = {
        share: CALLS_A_YEAR * (share * each[True] + (1 - share) * each[False]) / 1e9 for share in (0.05, 0.1, 0.25)
    }
    print(f"  a call stores {each[False]:,.0f} bytes, or {each[True]:,.0f} with cards. A year at 200,000 a day:")
    print("  " + ", ".join(f"{size:.0f} GB if {share:.0%} have a card" for share, size in years.items()))


def census(shares):
    """A watcher's first round reads every patient's last days, each by a search of their own."""
    server, ids = live_server(), [f"c{n}" for n in range(BEDS)]
    for id in ids:
        drawn = (now() - timedelta(hours=30)).isoformat()
        results = [lab(name, v, subject=id, effectiveDateTime=drawn) for name, v in (NORMAL | {"sodium": 140}).items()]
        server.put(patient(id=id), encounter("IMP", drawn, subject=id), results, at=now() - timedelta(hours=29))

    async def rounds(watcher):
        costs = []
        for _ in range(4):
            server.requests.clear()
            server.sent = 0
            await watcher.poll()
            await watcher.queue.run()
            costs.append((sum("code" in r.query and "patient" in r.query for r in server.requests), server.sent))
        server.delay, began = 0.5, time.perf_counter()
        # This patient is asked for last.
        server.put(lab("potassium", 7.5, subject=ids[0], effectiveDateTime=now().isoformat()))
        await watcher.poll()
        polled = time.perf_counter() - began
        await watcher.queue.run()
        return costs, polled, time.perf_counter() - began

    with server.running(), tempfile.TemporaryDirectory() as folder:
        server.shares_searches, watch = shares, Watching(server)
        (file := Path(folder) / "census.txt").write_text("\n".join(ids))
        watch.options = {"watch": {"census_file": file}, "database": {"url": f"sqlite:///{folder}/labcue.db"}}
        (_, *later), polled, alerted = watch.run(rounds)
        assert len(watch.alerts) == 1
        server.sent = server.delay = 0
        searches = [f"Observation?category=laboratory&patient={id}&_count=200" for id in ids]
        with httpx2.Client(base_url=server.url, trust_env=False) as http:
            whole = sum(len(http.get(search).content) for search in searches)
    requests, sent = (statistics.mean(column) for column in zip(*later, strict=True))
    print(f"Census of {BEDS:,}, {'with' if shares else 'no'} shared searches: a round makes {requests:,.0f} requests")
    print(f"  and moves {sent / whole:.0%} of the bytes of reading each patient's last days whole.")
    print(f"  At 0.5 s a request it takes {polled:.0f} s, and the slowest alert {alerted - polled:.1f} s more.")


def main(parts):
    samples = list(calls_of_mimic()) if "disk" in parts else []
    with ExitStack() as stack:
        folder, postgres = stack.enter_context(tempfile.TemporaryDirectory()), stack.enter_context(running_postgres())
        databases = {"SQLite": lambda: f"sqlite:///{folder}/{uuid4().hex}.db", "PostgreSQL": postgres.new_database}
        for name, new_database in databases.items() if {"alerts", "disk"} & {*parts} else ():
            print(name, flush=True)
            if "alerts" in parts:
                alerts(new_database())
            if "disk" in parts:
                disk(new_database(), samples)
    for shares in (True, False) if "census" in parts else ():
        census(shares)


if __name__ == "__main__":
    main(sys.argv[1:] or ["alerts", "disk", "census"])
