"""The JWTs that have been used, so that no worker or replica takes one twice."""

from datetime import datetime

from sqlalchemy import Connection, delete

from labcue.cds.database.schema import used_tokens
from labcue.cds.database.store import upsert


def admit(connection: Connection, digest: str, expires: datetime) -> bool:
    new = upsert(connection, used_tokens).on_conflict_do_nothing().returning(used_tokens.c.digest)
    return connection.scalar(new, {"digest": digest, "expires": expires}) is not None


def purge(connection: Connection, before: datetime) -> None:
    connection.execute(delete(used_tokens).where(used_tokens.c.expires < before))
