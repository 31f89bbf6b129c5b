"""The service `all`: every card from one call."""

import pytest

from labcue.cds.settings import Settings
from labcue.services import registry
from tests.support.hooks import call, reply, shown, topics
from tests.support.resources import NORMAL, SEPTIC, ckd, condition, count, lab, patient

SERVICES = ("sepsis", "kidney", "mortality", "labs")
LISTED = {"server": {"lists_all": True}}
ILL = [ckd(40, 400, age=80), count(SEPTIC), lab("sodium", 116), condition("C78.7")]


def test_it_gives_the_cards_of_every_service_most_urgent_first(serve, ehr):
    ehr.holds(ILL)
    labcue = serve(**LISTED)
    each = [card for service in SERVICES for card in shown(call(labcue, service, **ehr.access))]
    for way in (ehr.access, {"prefetch": ehr.prefetch(labcue, "all")}):
        together = shown(call(labcue, "all", **way))
        assert sorted(card["summary"] + card["detail"] for card in together) == sorted(
            card["summary"] + card["detail"] for card in each
        )
        assert [card["indicator"] for card in together[:2]] == ["critical", "warning"]
    assert len(each) >= 4


def test_discovery_lists_it_or_the_others_and_never_both(serve):
    for settings, expected in (({}, set(SERVICES)), (LISTED, {"all"})):
        assert {entry["id"] for entry in serve(**settings).get("/cds-services").json()["services"]} == expected


def test_a_result_that_two_services_report_is_one_card(labcue, ehr):
    ehr.holds(ckd(40, 400), lab("potassium", 6.8))
    assert "kidneyurgent" in topics(call(labcue, "kidney", **ehr.access))
    assert sum("otassium" in card["summary"] for card in shown(call(labcue, "all", **ehr.access))) == 1


def test_an_override_holds_however_the_service_is_called_and_a_silent_one_shows_nothing(serve, ehr):
    ehr.holds(ILL)
    labcue = serve(services={"mortality": {"silent": True}})
    cards = {card["source"]["topic"]["code"]: card for card in call(labcue, "all", **ehr.access).json()["cards"]}
    assert reply(labcue, "all", cards["sepsis"]).json() == {"recorded": 1, "unknown": 0}
    assert topics(call(labcue, "sepsis", **ehr.access)) == []
    assert set(topics(call(labcue, "all", **ehr.access))) == cards.keys() - {"sepsis"}
    assert "goalsofcare" not in cards


def test_a_service_that_cannot_answer_says_so_and_costs_no_other_its_card(serve, ehr, monkeypatch):
    ehr.holds(patient(74), count(SEPTIC))
    prefetch = ehr.prefetch(labcue := serve(**LISTED), "all")
    monkeypatch.setattr(registry.class_of("kidney"), "cards", lambda *_: 1 / 0)
    without = {key: value for key, value in prefetch.items() if key != "conditions"}
    assert topics(call(labcue, "all", prefetch=without)) == ["sepsis", "kidneyfailed", "mortalityfailed"]
    assert topics(call(labcue, "all", prefetch=without, user="Patient/p1")) == ["sepsis", "failed"]
    assert call(labcue, "all", prefetch={"patient": prefetch["patient"]}).status_code == 412


def test_years_of_results_that_are_cut_short_cost_no_card_that_does_not_need_them(serve, ehr):
    earlier = [count(NORMAL, hours=24 * 7 * week) for week in range(1, 60)]
    ehr.holds(
        patient(74), count(SEPTIC), lab("sodium", 116), earlier, lab("creatinine", 3), lab("creatinine", 1, hours=72)
    )
    prefetch = ehr.prefetch(labcue := serve(**LISTED), "all")
    page, template = (
        prefetch["routineLabs"],
        labcue.get("/cds-services").json()["services"][0]["prefetch"]["routineLabs"],
    )
    page["entry"] = page["entry"][:40]
    page["link"] = [{"relation": "self", "url": template}, {"relation": "next", "url": "page-2"}]
    found = topics(call(labcue, "all", prefetch=prefetch))
    assert {"sepsis", "sodiumlow", "aki"} <= set(found)


def test_a_failure_is_counted_and_no_override_quiets_it(serve, ehr):
    ehr.holds(patient(74), lab("potassium", 7.5))
    prefetch = ehr.prefetch(labcue := serve(**LISTED), "all")
    del prefetch["routineLabs"]
    for card in call(labcue, "all", prefetch=prefetch).json()["cards"]:
        assert reply(labcue, "all", card).json()["recorded"] == 1
    assert topics(call(labcue, "all", prefetch=prefetch)) == ["sepsisfailed", "labsfailed"]
    assert 'service="labs",source="hook",status="failed"' in labcue.get("/metrics").text


def test_no_service_of_a_sites_own_takes_its_name():
    with pytest.raises(ValueError, match=r"services\.all"):
        Settings(services={"all": {"silent": True}})
