"""The JWTs that have been used, so that no worker or replica takes one twice."""

import asyncio
import heapq
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from typing import Any

from sqlalchemy import Connection, delete

from labcue.cds.database.link import CARD_WAIT, DatabaseLink
from labcue.cds.database.schema import used_tokens
from labcue.cds.database.store import inserter
from labcue.errors import DatabaseError


class UsedTokens:
    """While the database is down, each process knows only the tokens that it has seen itself."""

    def __init__(self, link: DatabaseLink) -> None:
        self._link = link
        self._seen: set[str] = set()
        self._by_expiry: list[tuple[datetime, str]] = []
        self._unwritten: dict[str, datetime] = {}
        self._committing = asyncio.Lock()
        # The tokens that wait for the next commit, and that commit.
        self._next: tuple[dict[str, datetime], asyncio.Task[Collection[str]]] | None = None

    async def is_new(self, digest: str, expires: datetime, now: datetime) -> bool:
        while self._by_expiry and self._by_expiry[0][0] < now:
            self._seen.remove(old := heapq.heappop(self._by_expiry)[1])
            self._unwritten.pop(old, None)
        if digest in self._seen:
            return False
        self._seen.add(digest)
        heapq.heappush(self._by_expiry, (expires, digest))
        if self._next is None:
            self._next = (batch := dict[str, datetime]()), asyncio.create_task(self._commit(batch))
        batch, committed = self._next
        batch[digest] = expires
        return digest in await asyncio.shield(committed)

    async def _commit(self, batch: dict[str, datetime]) -> Collection[str]:
        """The tokens that come during one commit share the next. Returns those that were new."""
        async with self._committing:
            self._next = None
            if not self._link.is_down:
                with suppress(DatabaseError):
                    return await self._link.run(partial(_add, batch), CARD_WAIT)
            self._unwritten |= batch
            return batch

    async def catch_up(self) -> None:
        if waiting := dict(self._unwritten):
            await self._link.run(partial(_add, waiting))
            self._unwritten = {digest: time for digest, time in self._unwritten.items() if digest not in waiting}

    async def purge(self, before: datetime) -> None:
        await self._link.run(lambda db: db.execute(delete(used_tokens).where(used_tokens.c.expires < before)))


def _add(tokens: dict[str, datetime], connection: Connection) -> set[str]:
    """Stores the tokens, and returns those that were new. They go in order, so that two workers cannot deadlock."""
    rows = [{"digest": digest, "expires": time} for digest, time in sorted(tokens.items())]
    return set(connection.scalars(_insert(connection.dialect.name), rows))


@cache
def _insert(dialect: str) -> Any:
    return inserter(dialect, used_tokens).returning(used_tokens.c.digest)
