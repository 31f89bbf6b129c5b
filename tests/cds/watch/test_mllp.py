"""The listener, over real sockets. Whole messages go through python-hl7's client."""

import json
import socket
import ssl
from contextlib import suppress

import pytest

from benchmarks import hl7_feed
from labcue.cds.listening import listen
from labcue.connectors.hl7.files import messages_in
from tests.support.certificates import self_signed
from tests.support.commands import run
from tests.support.hl7 import adt, connected, frame, obx, oru, pid, pv1
from tests.support.outside import shared
from tests.support.waiting import eventually

HIGH = oru(obx("potassium", 7.1))


@pytest.fixture
def listening(serve):
    """Starts a watcher without a FHIR server, and gives its port and a signed-in client of its pages."""

    def start(settings=(), **hl7):
        listener = listen("127.0.0.1", 0)
        pages = serve(watches=True, token="t", hl7_socket=listener, fhir={}, hl7={"port": 0, **hl7}, **dict(settings))
        pages.get("/?token=t")
        return listener.getsockname()[1], pages

    return start


def answers(port, *chunks, tls=None):
    """The code of each answer that comes before the listener hangs up."""
    received = b""
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=30) as plain:
        connection = tls.wrap_socket(plain, server_hostname="127.0.0.1") if tls else plain
        for chunk in chunks:
            connection.sendall(chunk)
        if not tls:
            connection.shutdown(socket.SHUT_WR)
        while not (tls and received) and (part := connection.recv(2**16)):
            received += part
        connection.close()
    return [line[4:6].decode() for line in received.split(b"\r") if line.startswith(b"MSA")]


def refused():
    return [json.loads(line) for line in run("hl7", "refused", "--format", "jsonl").stdout.splitlines()]


def test_a_message_reaches_the_worklist_and_the_patients_page_as_text(listening):
    port, pages = listening()
    with connected(port) as send:
        send(adt("A01", pv1(place="<i>Süd"), hours=5, person=pid(f5="<b>Müller\\T\\Co")))
        assert send(HIGH) == ["AA", HIGH.split("|")[9]]
    assert eventually(lambda: "Potassium 7.1" in pages.get("/").text)
    assert all(
        text in pages.get("/patients/100").text for text in ("&lt;b&gt;Müller&amp;Co", "&lt;i&gt;Süd", "Potassium 7.1")
    )
    assert eventually(lambda: pages.get("/readyz").status_code == 200)


def test_a_refused_message_is_kept_counted_and_shown_and_blocks_no_other(listening, watch):
    port, pages = listening()
    nameless = oru(obx("potassium", 7.1), person="PID|1")
    with connected(port) as send:
        codes = [send(message) for message in (nameless, nameless, HIGH.replace("ORU", "ORM"), "hello", HIGH)]
    assert [answer[0] for answer in codes] == ["AE", "AE", "AR", "AE", "AA"]
    [kept] = [one for one in refused() if one["reason"] == codes[0][2] == "PID-3 holds no record number"]
    assert run("hl7", "refused", kept["id"]).stdout_bytes == nameless.encode() + b"\r"
    assert eventually(lambda: watch.alerts and "refused, and not assessed: 3" in pages.get("/").text)
    assert "labcue_hl7_refused_last_day 3" in pages.get("/metrics").text


@pytest.mark.parametrize(
    ("chunks", "codes", "reasons"),
    [
        ([bytes([byte]) for byte in frame(HIGH)], ["AA"], []),
        ([frame(HIGH) + b"\n" + frame(HIGH)], ["AA", "AA"], []),
        ([frame(f"FHS|^~\\&\rBHS|^~\\&\r{HIGH}\r{HIGH.replace('ORU', 'ORM')}\rBTS|2\rFTS|1")], ["AA", "AR"], ["ORM"]),
        ([frame(f"{HIGH}\rNTE|1||a\x0bb" + "c" * 70_000)], ["AA"], []),
        ([b"noise", frame(HIGH)], ["AA"], ["outside a frame"]),
        ([frame(HIGH)[:-20], frame(HIGH)], ["AA"], ["no end"]),
        ([frame(HIGH), frame(HIGH)[:-20]], ["AA"], ["no end"]),
        ([frame(HIGH + "x" * 2**21), frame(HIGH)], ["AE", "AA"], ["larger than 1 MB"]),
        ([frame(""), frame(HIGH)], ["AE", "AA"], ["MSH"]),
        ([b"POST / HTTP/1.1\r\n\r\n" + frame(HIGH)], [], []),
    ],
)
def test_frames_are_found_however_the_bytes_come(listening, chunks, codes, reasons):
    assert answers(listening(largest_mb=1)[0], *chunks) == codes
    assert all(reason in one["reason"] for reason, one in zip(reasons, refused() if codes else [], strict=True))


def test_an_idle_connection_is_closed(listening):
    with socket.create_connection(("127.0.0.1", listening(idle_seconds=0.2)[0]), timeout=30) as connection:
        assert connection.recv(1) == b""


@pytest.mark.parametrize(("senders", "codes"), [(["127.0.0.0/8"], ["AA"]), (["192.0.2.1"], [])])
def test_only_a_listed_sender_is_heard(listening, senders, codes):
    assert answers(listening(senders=senders)[0], frame(HIGH)) == codes


def test_only_a_sender_with_a_trusted_certificate_is_heard(listening):
    port, _ = listening(tls_certificate=self_signed("server.pem"), client_ca=self_signed("engine.pem"))
    for certificate, codes in ((None, []), (self_signed("other.pem"), []), ("engine.pem", ["AA"])):
        tls = ssl.create_default_context(cafile="server.pem")
        if certificate:
            tls.load_cert_chain(certificate)
        assert answers(port, frame(HIGH), tls=tls) == codes


def test_nothing_is_acknowledged_while_the_database_is_down(listening, tmp_path):
    port, _ = listening({"database": {"url": f"sqlite:///{tmp_path}/later/labcue.db"}})
    assert answers(port, frame(HIGH)) == []
    (tmp_path / "later").mkdir()
    assert answers(port, frame(HIGH)) == ["AA"]


def test_every_third_party_message_is_accepted_or_refused_with_a_reason(listening):
    files = [path for path in sorted(shared("data/hl7v2").glob("*/*.hl7")) if path.name != "all-messages.hl7"]
    with connected(listening()[0]) as send:
        found = [send(message) for path in files for message in messages_in(path)]
    assert len(found) > 50
    assert [answer[2] for answer in found if answer[0] != "AA"] == [
        r"its type is OUL\S\R22, and only ORU\S\R01 and ADT are read"
    ]


@pytest.mark.slow
def test_a_watcher_that_is_killed_loses_and_doubles_nothing(database):
    faults, counts = hl7_feed.kills(database, 3)
    assert (sum(faults.values()), counts["alerts"] > 0) == (0, True), faults
