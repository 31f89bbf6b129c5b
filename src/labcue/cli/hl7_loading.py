"""Filling the HL7 v2 store with past results, from files of messages or from an export."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path

import msgspec
from sqlalchemy import Connection

from labcue.cds.database import feed_log, hl7_store
from labcue.cds.database.store import Store
from labcue.cds.settings import Settings
from labcue.connectors.cohort.subjects import Subject
from labcue.connectors.hl7.files import read_messages
from labcue.connectors.hl7.history import news_of_chart
from labcue.connectors.hl7.mapping import digests
from labcue.connectors.hl7.news import News, RecordNumber, short_hash
from labcue.connectors.hl7.patients import is_record_number

# Short, so that a watcher that runs meanwhile is not held up.
BATCH = 200

Loaded = tuple[bytes, News]


def from_messages(files: Iterable[Path], settings: Settings, now: datetime, refused: Counter[str]) -> Iterator[Loaded]:
    for path in files:
        for raw, found in read_messages(path, settings.site, now, refused):
            yield from zip(digests(raw, len(found)), found, strict=True)


def from_charts(subjects: Iterator[Subject], authority: str, *, are_tables: bool) -> tuple[list[Loaded], int]:
    """A table's patient column is taken for the record number. Also counts the charts that have none."""
    loaded, unnumbered = [], 0
    for subject in subjects:
        if is_record_number(number := (subject.chart.patient if are_tables else subject.record_number) or ""):
            found = news_of_chart(subject.chart, RecordNumber(number, authority))
            loaded += [(bytes.fromhex(short_hash(msgspec.json.encode(news))), news) for news in found]
        else:
            unnumbered += 1
    return loaded, unnumbered


def store_all(store: Store, loaded: Iterable[Loaded], settings: Settings, now: datetime) -> Counter[str]:
    """Raises no alert for the past. A patient who is being watched is judged again, with their baselines."""

    def save(connection: Connection, batch: dict[bytes, News]) -> list[News]:
        feed_log.lock(connection)
        unstored = hl7_store.unstored(connection, batch)
        new = {digest: news for digest, news in batch.items() if digest in unstored}
        hl7_store.add(connection, [hl7_store.row_of(news, digest, None) for digest, news in new.items()])
        index = hl7_store.register(connection, [*new.values()], settings.site, now, has_server=bool(settings.fhir.url))
        feed_log.read_again(connection, {index.patient_of(news.number) for news in new.values()}, now)
        return [*new.values()]

    counts, rest = Counter[str](), iter(loaded)
    while batch := dict(islice(rest, BATCH)):
        new = store.transact(partial(save, batch=batch))
        counts["results"] += sum(len(news.reports) + len(news.past) for news in new)
        counts["ADT messages"] += sum(news.is_adt for news in new)
        counts["messages or draws that were there already"] += len(batch) - len(new)
        counts["messages whose times need site.timezone"] += sum(news.lacks_zone for news in new)
    return counts
