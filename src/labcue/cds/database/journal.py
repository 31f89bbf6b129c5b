"""The database as a hook call sees it: it may be down or slow, and cards go out all the same."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from typing import TypeVar

from sqlalchemy import Connection

from labcue.cds import metrics
from labcue.cds.database import card_log, token_log
from labcue.cds.database.card_log import Audience, Call, Override, Reply
from labcue.cds.database.engine import TIMEOUT_SECONDS
from labcue.cds.database.store import Store
from labcue.cds.settings import Database
from labcue.errors import DatabaseError

log = logging.getLogger(__name__)

T = TypeVar("T")

# In seconds: what a card waits for the database; the pause after a write, in which the next batch gathers; and the
# time between looks at it.
CARD_WAIT, GATHER, TEND = 1.0, 0.1, 0.5
PURGE_EVERY = timedelta(hours=1)
# By which another replica's clock may lag, and its commit be late.
OVERLAP = timedelta(minutes=10)
BACKLOG, BATCH = 10_000, 200


class Journal:
    def __init__(self, settings: Database, clock: Callable[[], datetime]) -> None:
        # Its own, so that no page or poll is ahead of a card.
        self._store, self._clock = Store(settings), clock
        self._retention = settings.retention_days and timedelta(days=settings.retention_days)
        self._backlog: deque[Call] = deque()
        self._writing, self._has_news = asyncio.Lock(), asyncio.Event()
        self.is_down = False
        self._purged: datetime | None = None
        # The patients with any override, and when that was last read. A card for another needs no query.
        self._overridden: set[str] = set()
        self._read: datetime | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self._tend()
        tasks = [asyncio.create_task(self._keep_tending()), asyncio.create_task(self._keep_writing())]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            with suppress(DatabaseError):
                await self._flush(TIMEOUT_SECONDS)
            if self._backlog:
                log.error("%d calls were never recorded: the database is down", len(self._backlog))
            self._store.close(wait=not self.is_down)

    async def overrides(self, audience: Audience, since: datetime) -> list[Override]:
        """None while the database is down: a card too many is better than one too few."""
        if audience.patient in self._overridden and not self.is_down:
            with suppress(DatabaseError):
                return await self._run(lambda db: card_log.overrides(db, audience, since), CARD_WAIT, reads=True)
        return []

    async def is_new_token(self, digest: str, expires: datetime) -> bool:
        """While the database is down, only a process's own memory stops a replay."""
        if not self.is_down:
            with suppress(DatabaseError):
                return await self._run(lambda db: token_log.admit(db, digest, expires), CARD_WAIT)
        return True

    def record(self, call: Call) -> None:
        """No card waits for its own record."""
        if len(self._backlog) >= BACKLOG:
            log.error("a call is not recorded: the database is down, and %d are waiting", BACKLOG)
            metrics.UNRECORDED.inc()
            return
        self._backlog.append(call)
        self._has_news.set()

    async def feedback(self, service: str, client: str, replies: list[Reply], now: datetime) -> int:
        if self.is_down:
            raise DatabaseError("the database is down")
        await self._flush(TIMEOUT_SECONDS)
        add = partial(card_log.add_feedback, service=service, client=client, replies=replies, now=now)
        if (recorded := await self._run(add, TIMEOUT_SECONDS)) < len(replies):
            # Another worker may be about to write the card.
            await asyncio.sleep(3 * GATHER)
            recorded = await self._run(add, TIMEOUT_SECONDS)
        await self._read_overridden()
        return recorded

    async def _keep_writing(self) -> None:
        while await self._has_news.wait():
            self._has_news.clear()
            if not self.is_down:
                with suppress(DatabaseError):
                    await self._flush(2 * TIMEOUT_SECONDS)
            await asyncio.sleep(GATHER)

    async def _keep_tending(self) -> None:
        while True:
            await asyncio.sleep(TEND)
            await self._tend()

    async def _tend(self) -> None:
        with suppress(DatabaseError):
            if self.is_down:
                # It may come back restored.
                self._read = None
            await self._read_overridden()
            if self.is_down:
                await self._flush(2 * TIMEOUT_SECONDS)
                log.warning("the database is back")
                self.is_down = False
                self._has_news.set()
            await self._purge()

    async def _read_overridden(self) -> None:
        now, since = self._clock(), self._read and self._read - OVERLAP
        self._overridden |= await self._run(lambda db: card_log.overridden(db, since), 2 * TIMEOUT_SECONDS, reads=True)
        self._read = now

    async def _purge(self) -> None:
        now = self._clock()
        if self._purged and now - self._purged < PURGE_EVERY:
            return
        await self._run(lambda db: token_log.purge(db, now - OVERLAP), 2 * TIMEOUT_SECONDS)
        before = now - self._retention if self._retention else None
        if before and (count := await self._run(lambda db: card_log.purge(db, before), 2 * TIMEOUT_SECONDS)):
            log.info("deleted %d calls that were past database.retention_days", count)
        else:
            self._purged = now

    async def _flush(self, seconds: float) -> None:
        """The calls that wait now. Later ones gather for the next batch."""
        async with self._writing:
            for _ in range(0, len(self._backlog), BATCH):
                batch = list(islice(self._backlog, BATCH))
                await self._run(partial(card_log.add_calls, batch=batch), seconds)
                for _ in batch:
                    self._backlog.popleft()

    async def _run(self, work: Callable[[Connection], T], seconds: float, *, reads: bool = False) -> T:
        try:
            return await self._store.run(work, reads=reads, seconds=seconds)
        except DatabaseError as error:
            if not self.is_down:
                log.error("%s; cards go out without overrides, and are recorded when it is back", error)
            self.is_down = True
            raise
