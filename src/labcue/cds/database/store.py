"""Transactions on a database that may be down, and whose tables may be out of date."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, Table
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import SQLAlchemyError

from labcue.cds.database.engine import explained, is_current, migrate, open_engine
from labcue.cds.settings import Database
from labcue.errors import DatabaseError

T = TypeVar("T")


class Store:
    def __init__(self, settings: Database) -> None:
        self._engine = open_engine(settings)
        # One thread, so that transactions run in the order in which they were asked for.
        self._thread = ThreadPoolExecutor(1, "labcue-database")
        self._is_migrated = False

    async def run(self, work: Callable[[Connection], T], *, reads: bool = False, seconds: float = 60) -> T:
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.wrap_future(self._thread.submit(self.transact, work, reads=reads))
        except TimeoutError:
            raise DatabaseError(f"the database did not answer within {seconds:g} s") from None

    def transact(self, work: Callable[[Connection], T], *, reads: bool = False) -> T:
        with explained():
            try:
                if not (self._is_migrated or is_current(self._engine)):
                    migrate(self._engine)
                self._is_migrated = True
                with self._engine.connect().execution_options(reads=reads) as connection, connection.begin():
                    return work(connection)
            except SQLAlchemyError:
                # The database may come back empty, or restored to an older version.
                self._is_migrated = False
                raise

    def close(self, *, wait: bool = True) -> None:
        self._thread.submit(self._engine.dispose)
        self._thread.shutdown(wait=wait)

    @property
    def file(self) -> Path | None:
        return Path(self._engine.url.database or "") if self._engine.dialect.name == "sqlite" else None

    @classmethod
    def exists(cls, settings: Database) -> bool:
        return (file := cls(settings).file) is None or file.exists()

    @classmethod
    def read_once(cls, settings: Database, work: Callable[[Connection], T]) -> T:
        """Runs a command's read-only query. A missing file is an error, and must not pass for an empty database."""
        store = cls(settings)
        try:
            if store.file and not store.file.exists():
                raise DatabaseError(f"there is no database at {store.file}; `labcue serve` and `labcue watch` make it")
            return store.transact(work, reads=True)
        finally:
            store.close()


def upsert(connection: Connection, table: Table) -> Any:
    """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return (postgresql if connection.dialect.name == "postgresql" else sqlite).insert(table)


@cache
def inserter(dialect: str, table: Table, replacing: tuple[str, ...] = ()) -> Any:
    """An INSERT that replaces these columns of a row which is there already. It is built once."""
    insert = (postgresql if dialect == "postgresql" else sqlite).insert(table)
    newer = {name: insert.excluded[name] for name in replacing}
    return (
        insert.on_conflict_do_update(index_elements=table.primary_key, set_=newer)
        if newer
        else insert.on_conflict_do_nothing()
    )
