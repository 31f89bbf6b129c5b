import asyncio
import json

import httpx2
import pytest

from tests.support.hooks import call, request, shown, topics
from tests.support.resources import FAILURE, SEPTIC, ago, bundle, concept, condition, count, encounter, lab, patient

SICK = [
    patient(74, "male"),
    count(SEPTIC),
    lab("creatinine", 1.9, days=10),
    lab("uacr", 400, days=10),
    condition("N18.3"),
]
ICU = concept("http://terminology.hl7.org/CodeSystem/v3-RoleCode", "ICU")


def paged(*results, sort="-date"):
    links = {"self": f"Observation?_sort={sort}", "next": "Observation?page=2"}
    return bundle(*results, type="searchset", link=[{"relation": name, "url": url} for name, url in links.items()])


def without(prefetch, key):
    return {name: value for name, value in prefetch.items() if name != key}


@pytest.mark.parametrize(("service", "topic"), [("sepsis", "sepsis"), ("kidney", "ckd")])
def test_a_whole_prefetch_needs_no_fetch_and_no_prefetch_gives_the_same_cards(labcue, ehr, service, topic):
    ehr.holds(SICK)
    prefetched = call(labcue, service, prefetch=ehr.prefetch(labcue, service), **ehr.access)
    assert (topics(prefetched), ehr.requests) == ([topic], [])
    assert shown(call(labcue, service, **ehr.access)) == shown(prefetched)


@pytest.mark.parametrize("key", ["labs", "patient"])
@pytest.mark.parametrize("value", [..., FAILURE, bundle(FAILURE, type="searchset"), "labs", {}, []], ids=range(6))
def test_a_required_key_that_is_absent_or_failed_is_fetched_or_412(labcue, ehr, key, value):
    ehr.holds(SICK)
    prefetch = without(ehr.prefetch(labcue, "sepsis"), key) | ({} if value is ... else {key: value})
    assert call(labcue, "sepsis", prefetch=prefetch).status_code == 412
    assert topics(call(labcue, "sepsis", prefetch=prefetch, **ehr.access)) == ["sepsis"]


@pytest.mark.parametrize("nothing", [None, bundle(type="searchset")])
def test_null_or_an_empty_search_means_no_labs(labcue, ehr, nothing):
    ehr.holds(SICK)
    response = call(labcue, "sepsis", prefetch=ehr.prefetch(labcue, "sepsis") | {"labs": nothing}, **ehr.access)
    assert (response.json(), ehr.requests) == ({"cards": []}, [])


def test_the_newest_creatinine_behind_the_next_link_is_found_or_412(labcue, ehr):
    ehr.holds(patient(), [lab("creatinine", 1.0, days=days) for days in (5, 4, 3, 2)], lab("creatinine", 2.4))
    prefetch = ehr.prefetch(labcue, "kidney")
    unsorted = f"{ehr.url}/Observation?patient=p1&category=laboratory&_offset=4"
    prefetch["labs"] = bundle(ehr.resources[1:5], type="searchset", link=[{"relation": "next", "url": unsorted}])
    assert topics(call(labcue, "kidney", prefetch=prefetch, **ehr.access)) == ["aki"]
    assert call(labcue, "kidney", prefetch=prefetch).status_code == 412


def test_pages_that_are_older_than_anything_that_counts_need_not_be_read(labcue, ehr):
    ehr.holds(patient(), lab("wbc", 0.4), count(days=400), count(days=800))
    prefetch = ehr.prefetch(labcue, "sepsis", whole=False)
    assert "next" in [link["relation"] for link in prefetch["labs"]["link"]]
    assert topics(call(labcue, "sepsis", prefetch=prefetch)) == ["neutropenia"]


def test_without_diagnoses_the_card_says_what_was_not_checked(labcue, ehr):
    ehr.holds(SICK)
    [card] = shown(call(labcue, "sepsis", prefetch=without(ehr.prefetch(labcue, "sepsis"), "conditions")))
    assert "Diagnoses were not available" in card["detail"]


def test_another_patients_prefetch_is_never_scored(labcue, ehr):
    ehr.holds(SICK)
    prefetch = ehr.prefetch(labcue, "sepsis")
    assert call(labcue, "sepsis", prefetch=prefetch | {"patient": patient(id="p2")}).status_code == 412
    strangers = bundle(count(SEPTIC, subject="p2"), type="searchset")
    assert topics(call(labcue, "sepsis", prefetch=prefetch | {"labs": strangers})) == ["sepsisnotassessed"]


def test_the_ward_is_read_to_recognise_an_icu(labcue, ehr):
    stay = encounter("IMP", ago(2), location=[{"location": {"reference": "Location/w1"}}])
    ehr.holds(SICK, stay, {"resourceType": "Location", "id": "w1", "type": [ICU]})
    assert topics(call(labcue, "sepsis", **ehr.access)) == []
    [card] = shown(call(labcue, "sepsis", prefetch=ehr.prefetch(labcue, "sepsis")))
    assert "ICU stay was not ruled out" in card["detail"]


def test_a_sites_own_codes_are_asked_for(serve, ehr):
    labcue = serve(site={"codes": {"urn:lab": {"W&1": "wbc"}}})
    ehr.holds(patient(74, "male"), count(SEPTIC, wbc=None), lab("wbc", 24.6, code=concept("urn:lab", "W&1")))
    assert topics(call(labcue, "sepsis", **ehr.access)) == ["sepsis"]


def test_a_server_that_is_not_allowed_gets_no_request(serve, ehr):
    ehr.holds(SICK)
    response = call(serve(fhir={}), "sepsis", **ehr.access)
    assert (response.status_code, ehr.requests) == (412, [])
    assert "fhir.allowed" in response.text


def test_a_refused_token_is_412(labcue, ehr):
    ehr.holds(SICK)
    assert call(labcue, "sepsis", fhirServer=ehr.url, fhirAuthorization={"access_token": "expired"}).status_code == 412


def test_a_server_that_never_answers_is_412(serve, ehr):
    async def hang(request):
        await asyncio.Event().wait()

    labcue = serve(fhir={"allowed": [ehr.url], "timeout_seconds": 0.1}, transport=httpx2.MockTransport(hang))
    response = call(labcue, "sepsis", **ehr.access)
    assert (response.status_code, "did not answer" in response.text) == (412, True)


@pytest.mark.parametrize("id", ["p1&patient=p2", "../Patient/p2", "..", "p1,p2", ""])
def test_a_patient_id_cannot_change_a_query(labcue, ehr, id):
    assert (call(labcue, "sepsis", context={"patientId": id}, **ehr.access).status_code, ehr.requests) == (400, [])


INCOMPLETE = {
    "a failed entry": bundle(entry=[{"response": {"status": "500 Internal Server Error"}}], type="batch-response"),
    "cut short": bundle(lab("wbc", 7), type="searchset", total=5),
    "not said to be sorted": paged(lab("wbc", 7), lab("wbc", 7, days=400), sort="date"),
    "not sorted": paged(lab("wbc", 7, days=300), lab("wbc", 7), lab("wbc", 7, days=400)),
}


@pytest.mark.parametrize("kind", INCOMPLETE)
def test_labs_that_may_be_incomplete_are_412(labcue, kind):
    assert call(labcue, "sepsis", prefetch={"patient": patient(), "labs": INCOMPLETE[kind]}).status_code == 412


def test_a_sorted_page_of_old_results_only_needs_no_more(labcue):
    labs = paged(lab("wbc", 7, days=300), lab("wbc", 7, days=400))
    assert topics(call(labcue, "sepsis", prefetch={"patient": patient(), "labs": labs})) == []


def test_results_without_their_entry_wrapper_are_not_assessed(labcue):
    labs = bundle(type="searchset", entry=count(SEPTIC))
    assert topics(call(labcue, "sepsis", prefetch={"patient": patient(), "labs": labs})) == ["sepsisnotassessed"]


def test_a_latin_1_byte_in_an_unrelated_result_spoils_nothing(labcue):
    labs = bundle(count(SEPTIC), lab("2951-2", "BYTE"), type="searchset")
    body = json.dumps(request(prefetch={"patient": SICK[0], "labs": labs})).encode().replace(b"BYTE", b"\xb5")
    assert topics(labcue.post("/cds-services/sepsis", content=body)) == ["sepsis"]
