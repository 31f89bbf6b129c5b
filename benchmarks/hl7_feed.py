"""The HL7 v2 feed: how soon a message is an alert, how fast a backlog goes, and whether a kill loses anything.

    python -m benchmarks.hl7_feed [speed] [kills]

Everything is synthetic. The sender is python-hl7's client, on one connection, and shares this machine's cores.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import numpy as np
from sqlalchemy import func, select

from benchmarks import hospital, load
from labcue.cds.database import alert_log, feed_log, schema
from labcue.cds.database.store import Store
from labcue.cds.settings import Database
from tests.support import hl7
from tests.support.outside import LABCUE
from tests.support.postgres import running_postgres
from tests.support.receiver import Receiver
from tests.support.resources import NORMAL
from tests.support.waiting import eventually

BEDS, RATE, SECONDS, BACKLOG = 1000, 50, 40, 10_000
CHEMISTRY = {"sodium": 140, "potassium": 4.2, "creatinine": 0.9, "bicarbonate": 24, "glucose": 5.5, "calcium": 2.3}
# Every panel has tests that labcue does not read.
OTHERS = {"2075-0": 102, "3094-0": 14, "785-6": 30}


def panel(rng, number, hours, **changes):
    values = (CHEMISTRY if changes or rng.random() < 0.5 else NORMAL) | OTHERS
    values = {name: round(value * rng.uniform(0.97, 1.03), 2) for name, value in values.items()} | changes
    results = [hl7.obx(name, value, f7="1-2") for name, value in values.items()]
    visit = hl7.pv1(place=f"U{len(number)}^1^A", visit=f"v{number}")
    return hl7.oru(*results, hours=hours, sent=hours, person=hl7.pid(number), visit=visit, now=datetime.now(UTC))


def start(url, port, **settings):
    own = {"DATABASE": {"url": url}, "HL7": {"port": port}} | settings
    environment = os.environ | {f"LABCUE_{name}": json.dumps(value) for name, value in own.items()}
    return subprocess.Popen(
        [*LABCUE, "watch", "--port", "0"], env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )


class Sender:
    """Repeats a message until it is acknowledged, as an interface engine does."""

    def __init__(self, port):
        self._port, self._connection, self._send, self.repeats = port, ExitStack(), None, 0

    def send(self, message):
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            try:
                self._send = self._send or self._connection.enter_context(hl7.connected(self._port))
                assert self._send(message)[0] == "AA"
                return
            except OSError:
                self.repeats += self._send is not None
                self.close()
                time.sleep(0.02)
        raise TimeoutError("the watcher does not answer")

    def close(self):
        self._connection.close()
        self._send = None


def is_idle(store):
    tables = (
        schema.hl7_news.c.waiting_sender,
        schema.patients.c.waiting,
        schema.patients.c.waiting_late,
        schema.outbox.c.due,
    )
    counts = [select(func.count()).where(column.is_not(None)) for column in tables]
    return not store.transact(lambda db: any(map(db.scalar, counts)), reads=True)


def wait_until_idle(store):
    deadline = time.monotonic() + 300
    while not (is_idle(store) and is_idle(store)):
        assert time.monotonic() < deadline, "the watcher did not catch up"
        time.sleep(0.1)


@contextmanager
def watching(url):
    with start(url, port := load.free_port()) as process, closing(Store(Database(url=url))) as store:
        try:
            with closing(Sender(port)) as sender:
                sender.send(hl7.adt("A01", hl7.pv1(), now=datetime.now(UTC)))
                yield sender, store
        finally:
            process.terminate()


def speed(url):
    """Each backlog adds five days of two panels a bed to the history against which live messages are judged."""
    rng = random.Random(0)
    urgent = rng.sample(range(1, BEDS + 1), BEDS)
    with watching(url) as (sender, store):
        # As if it had been watching for a month, so that each chart's whole timeline counts.
        wait_until_idle(store)
        store.transact(lambda db: feed_log.set_state(db, start=datetime.now(UTC) - timedelta(days=30)))
        for n, size in enumerate((1, 100)):
            messages = [panel(rng, str(1 + k % BEDS), 120 * (n + 1 - k / BACKLOG) + 1) for k in range(BACKLOG)]
            acknowledged, assessed = backlog_rates(messages, size, sender, store)
            print(
                f"  a backlog of {BACKLOG:,}, {size} to a frame: {acknowledged:,.0f} a second are acknowledged, ",
                end="",
            )
            print(f"and {assessed:,.0f} with every chart assessed", flush=True)
            p50, p99 = np.quantile(seconds_to_alerts(rng, urgent, sender, store), [0.5, 0.99])
            print(f"  then at {RATE} a second, from message to alert: median {p50:.2f} s, 99th percentile {p99:.2f} s")


def backlog_rates(messages, size, sender, store):
    began = time.perf_counter()
    for n in range(0, len(messages), size):
        sender.send("\r".join(messages[n : n + size]))
    acknowledged = time.perf_counter() - began
    wait_until_idle(store)
    return len(messages) / acknowledged, len(messages) / (time.perf_counter() - began)


def seconds_to_alerts(rng, urgent, sender, store):
    """Messages come at random times. Every tenth has a critical potassium, for a patient from `urgent`."""
    sent, seen, due = {}, {}, time.perf_counter()
    with _noting_alerts(store, seen):
        for n in range(RATE * SECONDS):
            number = str(rng.randint(1, BEDS) if n % 10 else urgent.pop())
            message = panel(rng, number, 0, **({} if n % 10 else {"potassium": 7.5}))
            time.sleep(max(0, (due := due + rng.expovariate(RATE)) - time.perf_counter()))
            sent |= {} if n % 10 else {number: time.perf_counter()}
            sender.send(message)
        assert eventually(lambda: seen.keys() >= sent.keys())
    return [seen[number] - at for number, at in sent.items()]


@contextmanager
def _noting_alerts(store, seen):
    def note():
        while not stop.wait(0.02):
            query = select(schema.alerts.c.patient).where(schema.alerts.c.rule == "potassium-high")
            for patient in store.transact(lambda db, query=query: db.scalars(query).all(), reads=True):
                seen.setdefault(patient, time.perf_counter())

    stop = threading.Event()
    (thread := threading.Thread(target=note)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def story(rng, n):
    """One patient's messages, and the rules whose alerts must stand at the end."""
    number, now = f"k{n}", datetime.now(UTC)
    own = {"person": hl7.pid(number), "now": now}

    def result(name, value, hours, **more):
        return hl7.oru(hl7.obx(name, value, status=more.pop("status", "F")), hours=hours, **own | more)

    admission, high = hl7.adt("A01", hl7.pv1(), hours=40, **own), result("potassium", 7.5, 3, order=number)
    former = {"person": hl7.pid(f"old{n}")}
    return [
        ([admission, panel(rng, number, 2)], []),
        ([admission, high], ["potassium-high"]),
        ([result("creatinine", 0.9, 30), admission, result("creatinine", 2.0, 2)], ["aki"]),
        ([high, result("potassium", 7.5, 3, order=number, status="W", sent=1)], []),
        (
            [result("potassium", 4, 3, order=number), result("potassium", 7.5, 3, order=number, status="C", sent=1)],
            ["potassium-high"],
        ),
        (
            [result("potassium", 7.5, 3, **former), hl7.adt("A40", f"MRG|old{n}^^^GENERAL^MR", **own)],
            ["potassium-high"],
        ),
    ][n % 6]


def kills(url, count, seed=0):
    """Returns what was lost or doubled, by kind, and what happened."""
    rng, port, killed = random.Random(seed), load.free_port(), threading.Event()
    expected, messages, is_answering = Counter(), 0, threading.Event()
    with Receiver().running() as receiver, closing(Store(Database(url=url))) as store, closing(Sender(port)) as sender:
        notify = {"webhook": receiver.settings, "all_levels": True}
        processes = []

        def hunt():
            for n in range(count + 1):
                processes.append(start(url, port, WATCH={"lease_seconds": 1}, NOTIFY=notify))
                if n < count:
                    is_answering.wait(120)
                    time.sleep(rng.uniform(0.05, 2))
                    processes[-1].kill()
                    processes[-1].wait()
                    time.sleep(0.05)
                    is_answering.clear()
                    print(f"  {n + 1} kills", end="\r", flush=True)
            killed.set()

        threading.Thread(target=hunt, daemon=True).start()
        try:
            n = 0
            while not killed.is_set():
                its_messages, rules = story(rng, n := n + 1)
                for message in its_messages:
                    sender.send(message)
                    is_answering.set()
                    time.sleep(rng.expovariate(100))
                messages += len(its_messages)
                expected.update((f"k{n}", rule) for rule in rules)
            wait_until_idle(store)
            # A merge or a deletion is read behind the new results.
            due = select(func.count()).where(schema.patients.c.due <= datetime.now(UTC))
            assert eventually(lambda: not store.transact(lambda db: db.scalar(due), reads=True))
            wait_until_idle(store)
        finally:
            with suppress(IndexError):
                processes[-1].kill()
        alerts = store.transact(alert_log.listed, reads=True)
        stored = store.transact(lambda db: db.scalar(select(func.count()).select_from(schema.hl7_news)), reads=True)
    standing = Counter((alert["patient"], alert["rule"]) for alert in alerts if alert["status"] != "withdrawn")
    paged = Counter(one["alert"] for event in receiver.pages for one in (event, *event["also"]))
    faults = {
        "messages lost": max(0, messages - stored),
        "messages doubled": max(0, stored - messages),
        "alerts lost": (expected - standing).total(),
        "alerts doubled or extra": (standing - expected).total(),
        "alerts not paged exactly once": sum(paged[str(alert["id"])] != 1 for alert in alerts),
    }
    return faults, {"messages": messages, "repeats": sender.repeats, "alerts": standing.total()}


def main(parts):
    with tempfile.TemporaryDirectory() as folder, running_postgres() as postgres:
        databases = {"SQLite": lambda: f"sqlite:///{folder}/{uuid4().hex}.db", "PostgreSQL": postgres.new_database}
        for name, new_database in databases.items():
            print(name, flush=True)
            if "speed" in parts:
                speed(new_database())
            if "kills" in parts:
                print("  killed 50 times:", *kills(new_database(), 50))
    for shares in (True, False) if "speed" in parts else ():
        hospital.census(shares)


if __name__ == "__main__":
    main(sys.argv[1:] or ["speed", "kills"])
