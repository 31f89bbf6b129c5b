"""The demo's laboratory, which sends a result as HL7 v2."""

import socket
from datetime import datetime
from uuid import uuid4

from labcue.cli.demo.patients import SamplePatient
from labcue.connectors.hl7.mllp import END, START
from labcue.json_object import Json


def registration(patient: SamplePatient, now: datetime) -> str:
    return (
        f"MSH|^~\\&|LAB|DEMO|labcue||{now:%Y%m%d%H%M%S%z}||ADT^A28|1|T|2.5.1\rPID|1||{patient.record_number}^^^DEMO^MR"
    )


def result_message(patient: SamplePatient, person: Json, results: list[Json]) -> str:
    """`person` and `results` are the FHIR resources of one draw."""
    drawn, issued = (
        f"{datetime.fromisoformat(results[0][key]):%Y%m%d%H%M%S%z}" for key in ("effectiveDateTime", "issued")
    )
    born, sex, id = person["birthDate"].replace("-", ""), patient.gender[0].upper(), uuid4().hex[:12]
    lines = [
        f"MSH|^~\\&|LAB|DEMO|labcue||{issued}||ORU^R01|{id}|T|2.5.1",
        f"PID|1||{patient.record_number}^^^DEMO^MR||(synthetic)^{patient.title}||{born}|{sex}",
        f"OBR|1||{id}|PANEL|||{drawn}",
    ]
    for n, result in enumerate(results, 1):
        code, value = result["code"], result["valueQuantity"]
        lines.append(
            f"OBX|{n}|NM|{code['coding'][0]['code']}^{code['text']}^LN||{value['value']}|{value['unit']}|||||F"
        )
    return "\r".join(lines)


def send(port: int, message: str) -> str:
    """Returns the acknowledgement. Raises OSError if none comes."""
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.sendall(START + message.encode() + END + b"\r")
        if not (answer := connection.recv(4096).strip(START + END + b"\r")):
            raise ConnectionError
    return answer.decode()
