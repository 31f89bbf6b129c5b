"""Input past each stated limit, in a process that may use only so much memory and processor time."""

import gzip
import json
import resource
import zipfile
from contextlib import suppress
from itertools import count as counter
from pathlib import Path

import httpx2
import openpyxl
import pytest
from fastapi import FastAPI, Response
from fastapi.responses import StreamingResponse

from benchmarks import load
from labcue.cds.listening import in_background, listen
from tests.support import outside
from tests.support.commands import written
from tests.support.hooks import request
from tests.support.resources import bundle, patient

MB = 2**20


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (1500 * MB,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


def bomb(start, filler):
    """10 GB."""
    return gzip.compress(start) + gzip.compress(filler * (10 * MB // len(filler))) * 1000


def workbook():
    with zipfile.ZipFile("big.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", b" " * 50 * MB)
    return "big.xlsx"


def stray_cell():
    book = openpyxl.Workbook()
    book.active.append(["patient", "wbc [/nL]"])
    book.active["CL1048576"] = 1
    book.save("stray.xlsx")
    return "stray.xlsx"


FILES = {
    "a stray cell": (stray_cell, "reaches CL1048576"),
    "a gzipped Bundle": (lambda: written(bomb(b"{", b" "), "a.json.gz"), "unpacks to more than"),
    "gzipped empty lines": (lambda: written(bomb(b"", b"\n"), "a.ndjson.gz"), "unpacks to more than"),
    "a gzipped table": (lambda: written(bomb(b"patient,wbc [/nL]\n", b"1,7\n"), "a.csv.gz"), "unpacks to more than"),
    "a workbook": (workbook, "unpacks to more than"),
    "a long line": (lambda: written(b"patient,wbc [/nL]\n" + b"," * 20 * MB), "has a line of more than"),
    "nesting": (lambda: written(b'{"x":' + b"[" * MB, "a.json"), "nested too deeply"),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_file_past_a_limit_is_refused(kind):
    make, message = FILES[kind]
    run = outside.labcue("score", make(), "--cores", 1, preexec_fn=capped)
    assert (run.returncode, message in " ".join(run.stderr.split())) == (3, True), run.stderr


def endless_server():
    app, pages = FastAPI(), counter()

    @app.get("/{kind}/{rest:path}")
    def answer(kind: str, rest: str):
        if rest.startswith("Patient"):
            return patient()
        if kind == "stream":
            return StreamingResponse(iter(lambda: b" " * MB, None))
        if kind in ("gzip", "twice"):
            packed = gzip.compress(b" " * 60 * MB)
            packed, encoding = (packed, "gzip") if kind == "gzip" else (gzip.compress(packed), "gzip, gzip")
            return Response(packed, headers={"Content-Encoding": encoding})
        page = bundle(type="searchset", link=[{"relation": "next", "url": f"/{kind}/Observation?page={next(pages)}"}])
        return Response(json.dumps(page).encode() + b" " * 30 * MB * (kind == "large"))

    return app


ANSWERS = {
    "pages": "more than 100 pages",
    "large": "the search is larger than 200 MB",
    "stream": "larger than 50 MB",
    "gzip": "larger than 50 MB",
    "twice": "packed in a way",
}


def test_a_call_or_an_answer_past_a_limit_is_refused_and_the_server_goes_on():
    with listen("127.0.0.1", 0) as socket, in_background(endless_server(), socket) as fhir:
        settings = f"[fhir]\ntimeout_seconds = 60\nallowed = {json.dumps([f'{fhir}/{kind}' for kind in ANSWERS])}"
        with (
            load.labcue(Path("server").absolute(), settings=settings, preexec_fn=capped) as server,
            httpx2.Client(base_url=f"http://127.0.0.1:{server.port}/cds-services", trust_env=False, timeout=90) as http,
        ):
            rest = dict.fromkeys(["otherLabs", "pregnancy", "conditions", "encounters", "orders"])
            for kind, message in ANSWERS.items():
                access = {"fhirServer": f"{fhir}/{kind}", "fhirAuthorization": {"access_token": "t"}}
                response = http.post("/sepsis", json=request(prefetch=rest, **access))
                assert (response.status_code, message in response.text) == (412, True), response.text
            assert http.post("/sepsis", content=(b" " * MB for _ in range(51))).status_code == 413
            assert http.post("/sepsis", content=b'{"x":' + b"[" * MB).status_code == 400

            crowd = json.dumps(request(prefetch={"patient": patient(), "labs": bundle(entry=["here"])})).encode()
            for size, message in ((15 * MB, "4,000,000 values"), (MB, "100,000 entries")):
                response = http.post("/sepsis", content=crowd.replace(b'"here"', b"{}," * size + b"{}"))
                assert (response.status_code, message in response.text) == (413, True)
            assert http.post("/sepsis", content=b"[" + (b"[" * 50 + b"]" * 50 + b",") * 100_000).status_code == 413
            with suppress(ConnectionError), load.Client(server.port) as client:
                assert client.send(b"GET /healthz HTTP/1.1\r\nHost: a\r\nX: " + b"x" * 10 * MB + b"\r\n\r\n")[0] in (
                    400,
                    431,
                )
            assert http.post("/sepsis", json=request(prefetch={"patient": patient(), "labs": None})).status_code == 200
