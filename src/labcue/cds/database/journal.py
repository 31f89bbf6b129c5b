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

from labcue.cds.database import card_log
from labcue.cds.database.card_log import Audience, Call, Override, Reply
from labcue.cds.database.engine import TIMEOUT_SECONDS
from labcue.cds.database.store import Store
from labcue.cds.settings import Database
from labcue.errors import DatabaseError

log = logging.getLogger(__name__)

T = TypeVar("T")

# In seconds: what a card waits for the database, and the pause between tries while it is down.
CARD_WAIT, RETRY = 1.0, 2.0
PURGE_EVERY = timedelta(hours=1)
BACKLOG, BATCH = 10_000, 200


class Journal:
    def __init__(self, settings: Database, clock: Callable[[], datetime]) -> None:
        # Its own, so that no page or poll is ahead of a card.
        self._store, self._clock = Store(settings), clock
        self._retention = settings.retention_days and timedelta(days=settings.retention_days)
        self._backlog: deque[Call] = deque()
        self._writing = asyncio.Lock()
        self._is_down = False
        self._purged: datetime | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        with suppress(DatabaseError):
            await self._run(lambda _: None, 2 * TIMEOUT_SECONDS)
        await self._tend()
        tending = asyncio.create_task(self._keep_tending())
        try:
            yield
        finally:
            tending.cancel()
            with suppress(DatabaseError):
                await self._flush(TIMEOUT_SECONDS)
            if self._backlog:
                log.error("%d calls were never recorded: the database is down", len(self._backlog))
            self._store.close(wait=not self._is_down)

    async def overrides(self, audience: Audience, since: datetime) -> list[Override]:
        """None while the database is down: a card too many is better than one too few."""
        with suppress(DatabaseError):
            if not self._is_down:
                return await self._run(lambda db: card_log.overrides(db, audience, since), CARD_WAIT, reads=True)
        return []

    async def record(self, call: Call) -> None:
        """While the database is down, calls wait in memory."""
        if len(self._backlog) >= BACKLOG:
            log.error("a call is not recorded: the database is down, and %d are waiting", BACKLOG)
            return
        self._backlog.append(call)
        with suppress(DatabaseError):
            await self._flush(CARD_WAIT, unless_down=True)

    async def feedback(self, service: str, client: str, replies: list[Reply], now: datetime) -> int:
        if self._is_down:
            raise DatabaseError("the database is down")
        await self._flush(TIMEOUT_SECONDS)
        return await self._run(lambda db: card_log.add_feedback(db, service, client, replies, now), TIMEOUT_SECONDS)

    async def _keep_tending(self) -> None:
        while True:
            await asyncio.sleep(RETRY)
            await self._tend()

    async def _tend(self) -> None:
        with suppress(DatabaseError):
            if self._is_down:
                await self._run(lambda _: None, 2 * TIMEOUT_SECONDS)
            await self._flush(2 * TIMEOUT_SECONDS)
            if self._is_down:
                log.warning("the database is back")
                self._is_down = False
            now = self._clock()
            if self._retention and (self._purged is None or now - self._purged >= PURGE_EVERY):
                before = now - self._retention
                if count := await self._run(lambda db: card_log.purge(db, before), 2 * TIMEOUT_SECONDS):
                    log.info("deleted %d calls that were past database.retention_days", count)
                else:
                    self._purged = now

    async def _flush(self, seconds: float, *, unless_down: bool = False) -> None:
        if unless_down and self._is_down:
            return
        async with self._writing:
            while self._backlog and not (unless_down and self._is_down):
                batch = list(islice(self._backlog, BATCH))
                await self._run(partial(card_log.add_calls, batch=batch), seconds)
                for _ in batch:
                    self._backlog.popleft()

    async def _run(self, work: Callable[[Connection], T], seconds: float, *, reads: bool = False) -> T:
        try:
            return await self._store.run(work, reads=reads, seconds=seconds)
        except DatabaseError as error:
            if not self._is_down:
                log.error("%s; cards go out without overrides, and are recorded when it is back", error)
            self._is_down = True
            raise
