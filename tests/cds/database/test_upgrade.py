"""What a watcher stored at an earlier revision."""

from sqlalchemy import select, text, update

from labcue.cds.database.schema import alerts, outbox
from labcue.connectors.write_back import risk_assessment
from tests.support.receiver import Receiver


def as_at_revision_3(connection):
    for column in (alerts.c.body, outbox.c.payload):
        for id, stored in connection.execute(select(column.table.c.id, column)).all():
            earlier = {key: value for key, value in stored.items() if key not in ("title", "outcome")}
            connection.execute(update(column.table).where(column.table.c.id == id).values({column: earlier}))
    connection.execute(text("DROP TABLE used_tokens"))
    connection.execute(text("DROP INDEX ix_feedback_received"))
    connection.execute(text("UPDATE alembic_version SET version_num = '0003'"))


def test_an_alert_from_before_a_sites_own_services_can_be_written_back_and_withdrawn(database, watch, server):
    receiver = Receiver()
    with receiver.running():
        watch.options["notify"] = {"webhook": receiver.settings}
        drawn = watch.draw()
        assert watch.poll() == [("high", "raised")]
        body = watch.alerts[0]["body"]
        watch.query(as_at_revision_3)

        assert watch.alerts[0]["body"] == body
        [queued] = watch.query(lambda db: db.scalars(select(outbox.c.payload)).all())
        assert risk_assessment(queued)["prediction"][0]["outcome"]["text"] == body["outcome"]
        watch.wait(minutes=5)
        server.put(drawn[0] | {"status": "entered-in-error"})
        assert watch.poll() == [("high", "withdrawn")]
