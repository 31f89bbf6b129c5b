"""Whether a year's three million overridden cards slow the start of `serve`, a hook call or `labcue cards`.

    python -m benchmarks.overrides

The rows are synthetic, and take about 3 GB in each database for as long as this runs.
"""

import statistics
import subprocess
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

from sqlalchemy import func, literal, select, text

from benchmarks import calls, load
from labcue.cds.database import schema
from labcue.cds.database.packing import pack
from labcue.cds.database.store import Store
from labcue.cds.settings import Database
from tests.support.outside import LABCUE
from tests.support.postgres import running_postgres

OVERRIDES, PATIENTS, DAYS = 3_000_000, 200_000, 365
# Each dialect's way to make a Uuid column's value of the number `n`.
AS_UUID = {"sqlite": "printf('%032x', n)", "postgresql": "lpad(to_hex(n), 32, '0')::uuid"}


def add_day(db, day, count):
    """The database makes the rows itself, which is many times faster."""
    first = select(literal(day * count).label("n")).cte(recursive=True)
    numbers = first.union_all(select(first.c.n + 1).where(first.c.n < (day + 1) * count - 1))
    id, then = text(AS_UUID[db.dialect.name]), datetime.now(UTC) - timedelta(days=DAYS - day)
    patient = literal("p") + func.cast(numbers.c.n % PATIENTS, schema.calls.c.patient.type)
    line = {"model": "kidney", "status": "scored", "level": "high", "reason": None, "risk": 0.2}
    call = {"time": then, "service": "kidney", "hook": "patient-view", "client": "", "server": "", "clinician": True}
    call |= {"context": {"user": None}, "assessment": line}
    card = {"topic": "ckd", "state": "shown", "course": "chronic", "grades": {}, "body": {}}
    card |= {"packed": pack({"body": {"uuid": str(uuid4()), "summary": "CKD.", "indicator": "info"}})}
    reply = {"outcome": "overridden", "time": then, "received": then, "detail": {}}
    for table, made, same in (
        (schema.calls, {"id": id, "patient": patient}, call),
        (schema.cards, {"id": id, "call": id}, card),
        (schema.feedback, {"id": id, "card": id}, reply),
    ):
        values = made | {name: literal(value, table.c[name].type) for name, value in same.items()}
        db.execute(table.insert().from_select(list(values), select(*values.values()).select_from(numbers)))


def timings(url, overrides, folder):
    store = Store(Database(url=url))
    for day in range(DAYS):
        store.transact(lambda db, day=day: add_day(db, day, overrides // DAYS))
        print(f"  day {day + 1} of {DAYS}", end="\r", flush=True)
    store.transact(lambda db: db.exec_driver_sql("ANALYZE") if not store.file else None)
    store.close()
    body = calls.body("kidney", 50)
    with load.labcue(folder, settings=f'database.url = "{url}"') as server, load.Client(server.port) as client:
        # Each call is for another patient, so that each has to look for overrides.
        requests = [load.post("/cds-services/kidney", body.replace(b'p1"', b'p%d"' % n)) for n in range(2, 202)]
        call = statistics.median(map(client.card, requests))
        assert client.send(b"GET /readyz HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")[0] == 200
    began = time.perf_counter()
    subprocess.run([*LABCUE, "cards"], cwd=folder, check=True, capture_output=True)
    return {"the start of serve": server.started_in, "a call": call, "labcue cards": time.perf_counter() - began}


def main():
    with tempfile.TemporaryDirectory() as folder, running_postgres() as postgres:
        databases = {"SQLite": lambda: f"sqlite:///{folder}/{uuid4().hex}.db", "PostgreSQL": postgres.new_database}
        for name, new_database in databases.items():
            few, many = (timings(new_database(), count, Path(folder)) for count in (DAYS, OVERRIDES))
            ratios = ", ".join(f"{what} {many[what] / few[what]:.2f} ({many[what]:.3f} s)" for what in few)
            print(f"{name}, {OVERRIDES:,} overrides against {DAYS}: {ratios}")


if __name__ == "__main__":
    main()
