import email
import email.policy
import json
import socket
import ssl
from datetime import timedelta

import pytest
from aiosmtpd.controller import Controller
from sqlalchemy import select
from standardwebhooks import Webhook

from labcue.cds.database import message_log
from labcue.cds.database.schema import outbox
from labcue.cds.watch import channels
from labcue.clinical.alerts import Status
from labcue.errors import DatabaseError
from tests.support.certificates import self_signed
from tests.support.resources import NORMAL, NOW, SNOMED, condition
from tests.support.watching import ELEVATED, PAGES


def told(receiver):
    return [(event["event"], event["level"]) for event in receiver.deliveries]


def test_nothing_is_sent_or_written_until_it_is_configured(watch, server):
    watch.draw()
    watch.poll()
    assert (watch.status.undelivered, {request.method for request in server.requests}) == (0, {"GET"})


def test_elevated_stays_on_the_worklist_and_high_is_sent_with_all_that_follows(database, watch, receiver):
    watch.draw(NORMAL, **ELEVATED)
    watch.poll()
    assert told(receiver) == []
    watch.wait(hours=2)
    watch.draw()
    watch.poll()
    watch.answer(Status.ACKNOWLEDGED)
    watch.poll()
    assert told(receiver) == [("escalated", "high"), ("acknowledged", "high")]


def test_a_receiver_that_was_down_gets_everything_in_order_and_the_delay_shows(database, watch, server, receiver):
    receiver.status = lambda: 503
    results = watch.draw()
    assert "stay queued: 1" in watch.once()[0]
    watch.wait(hours=1)
    server.put(results[0] | {"status": "entered-in-error"})
    watch.once()
    assert "not been delivered for 60 min" in watch.status.warnings[0]
    receiver.status = lambda: 200
    watch.poll()
    assert told(receiver) == [("raised", "high"), ("withdrawn", "high")]


def test_an_alert_and_its_message_are_written_together_or_not_at_all(database, watch, receiver, monkeypatch):
    def crash(*arguments, **options):
        raise OSError("the disk is full")

    watch.draw()
    with monkeypatch.context() as patch, pytest.raises(DatabaseError):
        patch.setattr(message_log, "queue", crash)
        watch.once()
    assert watch.alerts == []
    assert (watch.poll(), told(receiver)) == ([("high", "raised")], [("raised", "high")])


@pytest.mark.parametrize(("code", "messages"), [(condition("170935008", SNOMED), 0), (condition("Z51.5"), 1)])
def test_hospice_silences_notifications_and_not_the_worklist(watch, server, receiver, code, messages):
    server.put(code)
    watch.draw()
    assert (len(watch.poll()), len(told(receiver))) == (1, messages)


def test_an_email_has_a_link_and_nothing_of_the_patient(watch):
    class Inbox:
        async def handle_DATA(self, server, session, envelope):
            mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as free:
        port, mails = free.getsockname()[1], []
    smtp = {"host": "127.0.0.1", "port": port, "sender": "labcue@hospital.example", "to": ["rrt@hospital.example"]}
    watch.options = {"notify": {"email": smtp}, "pages": {"url": PAGES}}
    watch.draw()
    assert "notifications that failed" in watch.once()[0]
    (controller := Controller(Inbox(), hostname="127.0.0.1", port=port, server_hostname="inbox")).start()
    try:
        watch.poll()
    finally:
        controller.stop()
    [mail] = mails
    assert mail["Subject"] == "labcue: A new alert needs attention"
    link = f"{PAGES}/alerts/{watch.alerts[0]['id']}"
    assert mail.get_content().splitlines() == ["A new alert needs attention. Sign in to see it:", "", link]


def test_mail_to_port_465_is_encrypted_from_the_start(watch, monkeypatch):
    class Inbox:
        async def handle_DATA(self, server, session, envelope):
            encrypted.append(bool(server.transport.get_extra_info("ssl_object")))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as free:
        port, encrypted = free.getsockname()[1], []
    # Only root may listen on 465 itself.
    monkeypatch.setattr(channels, "SMTPS", port)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(self_signed("mail.pem"))
    smtp = {"host": "127.0.0.1", "port": port, "sender": "labcue@hospital.example", "to": ["rrt@hospital.example"]}
    watch.options = {"notify": {"email": smtp}, "pages": {"url": PAGES}, "network": {"ca_file": "mail.pem"}}
    watch.draw()
    (controller := Controller(Inbox(), hostname="127.0.0.1", port=port, ssl_context=tls)).start()
    try:
        watch.poll()
    finally:
        controller.stop()
    assert encrypted == [True]


def test_a_server_that_demands_a_source_on_each_resource_takes_what_is_written_back(watch, server):
    def demands_a_source(request):
        if request.method == "GET":
            return None
        written.append(resource := json.loads(request.body))
        return (201, {}, resource | {"id": "new"}) if resource.get("meta", {}).get("source") else (400, {}, {})

    server.interfere, watch.options, written = demands_a_source, {"notify": {"write_back": True}}, []
    watch.draw()
    watch.poll()
    assert {resource["resourceType"] for resource in written} == {"Task", "RiskAssessment"}


def test_a_mail_whose_only_recipient_is_refused_is_not_tried_again_and_the_worklist_warns(watch):
    class Inbox:
        async def handle_RCPT(self, server, session, envelope, address, options):
            greetings.append(session.host_name)
            return "550 No such user"

    with socket.create_server(("127.0.0.1", 0)) as free:
        port, greetings = free.getsockname()[1], []
    smtp = {"host": "127.0.0.1", "port": port, "sender": "labcue@hospital.example", "to": ["gone@hospital.example"]}
    watch.options = {"notify": {"email": smtp}, "pages": {"url": PAGES}}
    watch.draw()
    (controller := Controller(Inbox(), hostname="127.0.0.1", port=port, server_hostname="inbox")).start()
    try:
        watch.once()
        watch.poll()
    finally:
        controller.stop()
    assert (greetings, watch.status.warnings) == (["hospital.example"], ["Every recipient of email was refused."])


@pytest.mark.parametrize(("status", "headers", "seconds"), [(429, {"retry-after": "900"}, 900), (410, {}, 3600)])
def test_a_receiver_gets_the_pause_that_it_asks_for_and_a_library_verifies_a_plain_secret(
    watch, server, status, headers, seconds
):
    server.interfere = lambda request: (status, headers, "") if request.path == "pager" else None
    watch.options = {
        "notify": {"webhook": {"url": f"{server.url}/pager", "secret": (secret := "0123456789abcdef" * 3)}}
    }
    watch.draw()
    watch.once()
    assert watch.query(lambda db: db.scalar(select(outbox.c.due))) == NOW + timedelta(seconds=seconds)
    [sent] = [request for request in server.requests if request.path == "pager"]
    signature = Webhook(secret).sign(sent.headers["webhook-id"], NOW, sent.body.decode())
    assert signature in sent.headers["webhook-signature"].split()
