import asyncio

import httpx2
import pytest

from labcue.connectors.fhir import client
from labcue.connectors.fhir.credentials import Bearer
from labcue.connectors.http import http_client
from labcue.errors import FetchError
from tests.support.resources import FAILURE, bundle, lab

BASE = "https://ehr.example/fhir"


def page(*resources, next=None, **options):
    links = [{"relation": "next", "url": next}] if next else []
    return httpx2.Response(200, json=bundle(*resources, type="searchset", link=links), **options)


class Server:
    """Answers in turn, and repeats its last answer."""

    def __init__(self, *answers):
        self.answers, self.requests, self.waits = answers, [], []

    def search(self):
        return asyncio.run(self._search())

    async def _search(self):
        async with http_client(httpx2.MockTransport(self._answer)) as http:
            fhir = client.FhirClient(http, BASE, Bearer("t0ken"), self._sleep)
            return [item.id async for document in fhir.pages("Observation?patient=p1") for item in document.items]

    def _answer(self, request):
        self.requests.append(request)
        answer = self.answers[min(len(self.requests), len(self.answers)) - 1]
        if isinstance(answer, Exception):
            raise answer
        return httpx2.Response(answer.status_code, headers=answer.headers, content=answer.content)

    async def _sleep(self, seconds):
        self.waits.append(seconds)


def test_a_search_goes_on_through_an_empty_page():
    server = Server(page(lab("wbc", 7, id="a"), next=f"{BASE}?p=2"), page(next="?p=3"), page(lab("wbc", 8, id="b")))
    assert server.search() == ["a", "b"]
    assert {request.headers["Authorization"] for request in server.requests} == {"Bearer t0ken"}


@pytest.mark.parametrize(
    "elsewhere",
    ["https://other.example/fhir", "http://ehr.example/fhir", "https://ehr.example:8443/fhir", "//other.example/x"],
)
def test_the_token_follows_no_link_or_redirect_to_another_origin(elsewhere):
    for answer in (page(next=elsewhere), httpx2.Response(302, headers={"Location": elsewhere})):
        server = Server(answer)
        with pytest.raises(FetchError, match="another origin"):
            server.search()
        assert len(server.requests) == 1


def test_a_passing_failure_is_tried_again_after_the_wait_that_the_server_asks():
    server = Server(
        httpx2.Response(429, headers={"Retry-After": "7"}), httpx2.ConnectError(""), page(lab("wbc", 7, id="a"))
    )
    assert server.search() == ["a"]
    assert 7 in server.waits


@pytest.mark.parametrize(
    ("answer", "cause", "requests"),
    [
        (httpx2.Response(503), "answered 503", 3),
        (httpx2.Response(400, json=FAILURE), "answered 400", 1),
        (httpx2.Response(401), "answered 401", 1),
        (httpx2.Response(200, text="<html>Sign in</html>"), "not JSON", 1),
        (httpx2.Response(200, json=FAILURE), "reports a failure", 1),
        (page(lab("wbc", 7), FAILURE), "reports a failure", 1),
        (page(next=f"{BASE}/Observation?patient=p1"), "loop", 1),
        (httpx2.ReadTimeout(f"{BASE}/Observation?patient=p1"), "could not be reached", 3),
    ],
)
def test_a_failed_search_is_an_error_and_never_an_empty_answer(answer, cause, requests):
    server = Server(answer)
    with pytest.raises(FetchError, match=cause) as error:
        server.search()
    assert len(server.requests) == requests
    assert "p1" not in str(error.value)


def test_a_warning_in_an_empty_result_is_no_failure():
    warning = {"resourceType": "OperationOutcome", "id": "w", "issue": [{"severity": "warning", "code": "processing"}]}
    assert Server(page(warning)).search() == ["w"]


def test_a_search_without_end_is_refused():
    with pytest.raises(FetchError, match="more than 100 pages"):
        Server(*(page(next=f"?p={n}") for n in range(200))).search()


def test_no_cookie_is_sent_back():
    server = Server(page(next="?p=2", headers={"Set-Cookie": "session=1"}), page())
    server.search()
    assert "Cookie" not in server.requests[1].headers
