"""Synthetic HL7 v2 messages, and a sender that is not ours."""

from contextlib import contextmanager
from datetime import timedelta
from itertools import count as counter
from pathlib import Path

from hl7.client import MLLPClient

from labcue.connectors.cohort.cohort import Source
from labcue.connectors.cohort.subjects import Reading
from labcue.connectors.cohort.workers import Workers
from labcue.connectors.site import Site
from tests.support.resources import NOW, TESTS

_ids = counter(1)


def stamp(hours=0, now=NOW):
    """So many hours ago."""
    return f"{now - timedelta(hours=hours):%Y%m%d%H%M%S%z}"


def segment(name, **fields):
    """`f3="x"` is the third field."""
    by_number = {int(key[1:]): value for key, value in fields.items() if value is not None}
    return "|".join([name, *(str(by_number.get(n + 1, "")) for n in range(max(by_number, default=1)))])


def header(kind, sent, sender="LAB|GENERAL", charset="", version="2.5.1"):
    return f"MSH|^~\\&|{sender}|labcue||{sent}||{kind}|m{next(_ids)}|P|{version}||||||{charset}"


def pid(number="100", authority="GENERAL", born="19510315", sex="M", **fields):
    return segment("PID", **{"f3": f"{number}^^^{authority}^MR", "f5": "Doe^Sam", "f7": born, "f8": sex} | fields)


def obx(name, value, unit=..., status="F", kind="NM", **fields):
    code, usual = TESTS.get(name, (name, ""))
    own = {"f1": 1, "f2": kind, "f3": code if "^" in code else f"{code}^{name}^LN", "f5": value, "f11": status}
    return segment("OBX", **own | {"f6": usual if unit is ... else unit} | fields)


def oru(*results, hours=1, sent=None, order=None, person=None, visit=None, now=NOW, obr=(), **msh):
    """Drawn `hours` ago, and reported `sent` hours ago: by default ten minutes later."""
    reported = stamp(hours - 1 / 6 if sent is None else sent, now)
    fields = {"f1": 1, "f3": f"o{next(_ids)}" if order is None else order, "f4": "P^Panel", "f7": stamp(hours, now)}
    request = segment("OBR", **fields | {"f22": reported} | dict(obr))
    return "\r".join(filter(None, [header("ORU^R01", reported, **msh), person or pid(), visit, request, *results]))


def pv1(patient_class="I", place="4 North^12^B", visit="v1", **fields):
    return segment("PV1", f2=patient_class, f3=place, f19=visit, **fields)


def adt(event, *more, hours=1, person=None, now=NOW):
    lines = [header(f"ADT^{event}", stamp(hours, now), "ADT|GENERAL"), segment("EVN", f1=event, f2=stamp(hours, now))]
    return "\r".join([*lines, person or pid(), *more])


def frame(message):
    return b"\x0b" + (message if isinstance(message, bytes) else message.encode()) + b"\x1c\r"


@contextmanager
def connected(port):
    """Gives a function that sends a message through python-hl7's client, and returns the fields of the answer's MSA."""

    def send(message):
        answer = client.send_message(message if isinstance(message, bytes) else message.encode())
        # The client reads only once, and the answer to a batch is longer than that.
        while answer and not answer.endswith(b"\x1c\r") and (more := client.socket.recv(2**16)):
            answer += more
        if b"\rMSA|" not in answer:
            raise ConnectionError("no acknowledgement")
        return answer.partition(b"\rMSA|")[2].partition(b"\r")[0].decode("latin-1").split("|")

    with MLLPClient("127.0.0.1", port) as client:
        client.socket.settimeout(60)
        yield send


def read_files(paths, site):
    """Each patient's Subject by id, and the ledger, as the commands read them."""
    source = Source.of(paths, Reading(site, NOW, reads_all=True))
    with source.split(Workers(lambda steps, *_: steps, cores=1)) as cohort:
        subjects = [subject for shard in cohort.map(list, "") for subject in shard]
    return {subject.chart.patient: subject for subject in subjects}, cohort.ledger


def read(*messages, **site):
    (path := Path("feed.hl7")).write_bytes(b"\r".join(m if isinstance(m, bytes) else m.encode() for m in messages))
    return read_files([path], Site(**site))
