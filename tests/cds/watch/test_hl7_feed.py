"""From HL7 v2 messages to alerts, with and without a FHIR server."""

import tomllib
from datetime import timedelta
from pathlib import Path

import pytest
from sqlalchemy import func, select

from labcue.cds.database import schema
from labcue.cds.settings import Settings
from labcue.connectors.hl7 import source
from labcue.connectors.hl7.mllp import Frame
from labcue.errors import SettingsError
from tests.support.commands import ndjson, run, written
from tests.support.hl7 import adt, obx, oru, pid, pv1, stamp
from tests.support.outside import ROOT
from tests.support.resources import NOW, SEPTIC, ago, concept, condition, lab
from tests.support.watching import OLDER

HIGH = oru(obx("potassium", 7.1), order="A1")
MR = concept("http://terminology.hl7.org/CodeSystem/v2-0203", "MR")
KNOWN = OLDER | {"identifier": [{"type": MR, "system": "urn:general", "value": "100"}]}


@pytest.fixture
def feed(watch):
    watch.options = {"hl7": {"port": 0}, "fhir": {"url": None}}
    return watch


@pytest.fixture
def both(watch, server):
    server.put(KNOWN, at=NOW - timedelta(days=9))
    watch.options = {"hl7": {"port": 0}}
    return watch


def after(watch, *messages):
    watch.receive(*messages)
    watch.poll()
    return [(alert["patient"], alert["rule"], alert["status"]) for alert in watch.alerts]


def rows(watch, table):
    return watch.query(lambda db: db.scalar(select(func.count()).select_from(table)))


def test_a_message_is_an_alert_with_its_ward_and_a_repeat_is_stored_once(database, feed):
    restamped = HIGH.replace(stamp(5 / 6), stamp(), 1)
    assert after(feed, adt("A01", pv1(), hours=9), HIGH, HIGH, restamped) == [("100", "potassium-high", "raised")]
    label = feed.alerts[0]["label"]
    assert (label["name"], label["mrn"], label["unit"], label["bed"]) == ("Sam Doe", "100", "4 North", "12, B")
    assert (rows(feed, schema.hl7_news), feed.status.problems, feed.status.warnings) == (2, [], [])


@pytest.mark.parametrize(
    ("message", "status"),
    [
        (oru(obx("potassium", 4.1, status="C"), order="A1", sent=0), "withdrawn"),
        (oru(obx("potassium", "", status="W"), order="A1", sent=0), "withdrawn"),
        (oru(order="A1", sent=0, obr={"f25": "X"}), "withdrawn"),
        (adt("A08", hours=0, person=pid(f30="Y")), "closed"),
        (adt("A02", pv1(), hours=0), "raised"),
    ],
)
def test_a_later_message_changes_the_alert_at_once(feed, message, status):
    async def only_what_is_due(watcher):
        await watcher.intake.queue_patients()
        await watcher.queue.run()

    after(feed, HIGH)
    feed.receive(message)
    feed.run(only_what_is_due)
    assert [alert["status"] for alert in feed.alerts] == [status]


def test_an_alert_comes_back_when_its_patients_death_is_taken_back(feed):
    after(feed, HIGH)
    assert after(feed, adt("A03", pv1(f36="20"), hours=0.5)) == after(feed) == [("100", "potassium-high", "closed")]
    assert after(feed, adt("A13", pv1(), hours=0)) == [("100", "potassium-high", "raised")]


def test_a_critical_result_after_a_death_in_error_is_no_closed_alert(feed):
    after(feed, oru(obx("potassium", 7.1), hours=5))
    after(feed, adt("A08", hours=4, person=pid(f30="Y")))
    assert after(feed, oru(obx("potassium", 7.0)))[0][2] in ("raised", "escalated")


def test_a_result_that_was_loaded_as_history_raises_its_alert_when_it_is_sent(database, feed):
    run("hl7", "load", written(HIGH, "past.hl7"))
    assert (after(feed), after(feed, HIGH)) == ([], [("100", "potassium-high", "raised")])


def test_a_message_that_has_waited_a_day_for_a_watcher_is_still_news(feed):
    after(feed, oru(obx("sodium", 140)))
    feed.receive(oru(*(obx(name, value) for name, value in SEPTIC.items())))
    feed.wait(hours=26)
    assert after(feed) == [("100", "sepsis", "raised")]


@pytest.mark.parametrize(
    "message",
    [
        oru(obx("potassium", 7.1, status="I")),
        oru(obx("potassium", 7.1), hours=1, obr={"f7": "190001010000+0000"}),
    ],
)
def test_a_critical_value_that_is_pending_or_has_a_placeholder_for_its_time_is_not_passed_over(feed, message):
    is_listed = after(feed, message) or feed.query(lambda db: db.scalar(select(func.max(schema.reviews.c.summary))))
    assert "potassium" in str(is_listed)


def test_a_septic_count_is_an_alert_on_a_ward_and_none_in_the_icu(feed):
    feed.options["site"] = {"icu_locations": ["MICU"]}
    count = [obx(name, value) for name, value in SEPTIC.items()]
    in_icu = adt("A01", pv1(place="MICU"), hours=9, person=pid("200"))
    assert after(feed, oru(*count), in_icu, oru(*count, person=pid("200"))) == [("100", "sepsis", "raised")]


def test_the_settings_and_the_message_of_the_docs_raise_an_alert(feed):
    page = (ROOT / "docs/hl7.md").read_text()
    settings, message = (page.partition(f"```{kind}\n")[2].partition("```")[0] for kind in ("toml", "text"))
    feed.options |= tomllib.loads(settings)
    assert after(feed, message.replace("20270102", f"{NOW:%Y%m%d}")) == [("100", "potassium-high", "raised")]


def test_a_quiet_past_is_judged_again_once_it_changes(feed):
    async def in_one_process(watcher):
        for message in (
            oru(obx("creatinine", 2.0), hours=20),
            oru(obx("sodium", 140)),
            oru(obx("creatinine", 0.9), hours=50),
        ):
            await watcher.intake.receive([Frame(message.encode())])
            await watcher.once()

    feed.run(in_one_process)
    assert [alert["rule"] for alert in feed.alerts] == ["aki"]


def test_a_merge_moves_the_alert_and_joins_the_baselines(database, feed):
    before = oru(obx("potassium", 7.1), obx("creatinine", 2.0), person=pid("7"))
    assert after(feed, before, oru(obx("creatinine", 0.9), hours=2000)) == [("7", "potassium-high", "raised")]
    feed.wait(minutes=1)
    assert after(feed, adt("A40", "MRG|7", hours=0)) == [("100", "potassium-high", "raised"), ("100", "aki", "raised")]


def test_one_number_of_two_authorities_is_two_patients_until_the_site_joins_them(database, feed):
    baseline = oru(obx("creatinine", 0.9), hours=20, person=pid(authority="LAB"))
    assert after(feed, baseline, oru(obx("creatinine", 2.0))) == []
    feed.poll()
    assert "(GENERAL, LAB)" in feed.status.warnings[0]
    feed.options["site"] = {"hl7_authorities": ["GENERAL", "LAB"]}
    assert after(feed) == [("100", "aki", "raised")]


def test_a_result_under_an_unmapped_code_is_listed_as_not_assessed_and_read_once_it_is_mapped(feed):
    assert after(feed, oru(obx("K^Potassium^L", 7.1, "mmol/L"))) == []
    assert "potassium" in feed.query(lambda db: db.scalar(select(func.max(schema.reviews.c.summary))))
    feed.options["site"] = {"codes": {"L": {"K": "potassium"}}}
    assert after(feed) == [("100", "potassium-high", "raised")]


def test_times_in_no_known_zone_turn_the_worklist_red(feed):
    after(feed, HIGH.replace("+0000", ""))
    assert feed.status.problems == ["HL7 results whose times have no offset are not assessed: set site.timezone."]


def test_a_sender_that_goes_quiet_turns_the_worklist_red_though_another_goes_on(feed):
    feed.poll()
    assert "No HL7 message has been read yet." in feed.status.problems
    after(feed, adt("A01", pv1()), HIGH)
    feed.wait(hours=3)
    after(feed, oru(obx("sodium", 140), hours=-2))
    assert feed.status.problems == ["The HL7 sender ADT@GENERAL has sent nothing for 3 h."]
    feed.options["hl7"]["quiet_minutes"] = {"ADT@GENERAL": 240}
    feed.poll()
    assert feed.status.problems == []
    assert "ADT@" not in run("hl7", "senders", "--forget", "ADT@GENERAL").stdout


@pytest.mark.parametrize("kind", ["messages", "export", "table"])
def test_past_results_give_the_first_message_its_baseline_and_raise_no_alert(feed, kind):
    past = {
        "messages": lambda: written(
            oru(obx("creatinine", 80, "umol/L"), obx("potassium", 7.1), hours=2400), "past.hl7"
        ),
        "export": lambda: ndjson(KNOWN, lab("creatinine", 80, "umol/L", days=100), lab("potassium", 7.1, days=100)),
        "table": lambda: written(f"mrn,time,creatinine [umol/L],potassium [mmol/L]\n100,{ago(100)},80,7.1"),
    }[kind]()
    for _ in range(2):
        run("hl7", "load", past, "--authority", "GENERAL")
    assert (after(feed), rows(feed, schema.hl7_news)) == ([], 1)
    assert after(feed, oru(obx("creatinine", 180, "umol/L"))) == [("100", "aki", "raised")]
    assert "80 µmol/L" in feed.alerts[0]["body"]["detail"].replace("180", "")


def test_an_export_is_not_loaded_without_its_authority():
    with pytest.raises(SettingsError, match="--authority"):
        run("hl7", "load", ndjson(KNOWN))


def test_retention_deletes_old_messages_and_keeps_what_an_open_alert_or_a_stay_rests_on(database, feed):
    def old(number):
        return oru(obx("creatinine", 0.9), hours=2400, person=pid(number))

    stay = adt("A01", pv1(), hours=1000, person=pid("3", "ADT"))
    feed.options["site"] = {"hl7_authorities": ["GENERAL", "ADT"]}
    after(
        feed,
        old("100"),
        oru(obx("creatinine", 2.0)),
        old("2"),
        old("3"),
        stay,
        oru(obx("sodium", 140), person=pid("3")),
    )
    feed.options["database"] = {"retention_days": 30}
    feed.poll()
    kept = feed.query(lambda db: db.scalars(select(schema.hl7_news.c.holder).order_by("id")).all())
    assert [holder.partition("~")[0] for holder in kept] == ["100", "100", "3", "3"]
    assert (rows(feed, schema.hl7_holders), feed.poll()) == (3, [("stage 2", "raised")])


def test_the_chart_is_the_servers_with_what_only_the_feed_has(database, both, server):
    server.put(lab("creatinine", 0.9, days=100), at=NOW - timedelta(days=100))
    assert after(both, oru(obx("creatinine", 2.0), visit=pv1())) == [("p1", "aki", "raised")]
    assert both.alerts[0]["label"]["unit"] == "4 North"


def test_the_servers_diagnosis_holds_for_the_feeds_result(both, server):
    server.put(lab("creatinine", 3.0, days=3), condition("Z99.2"), at=NOW - timedelta(days=3))
    assert after(both, oru(obx("creatinine", 9.0))) == []


@pytest.mark.parametrize("seconds", [0, 40, 600])
@pytest.mark.parametrize("first", ["feed", "server"])
def test_a_result_that_comes_both_ways_is_one_alert_and_stays_answered(both, server, seconds, first):
    twin = lab("potassium", 7.1, hours=1 - seconds / 3600, issued=ago(hours=0.5))
    for way in sorted(["feed", "server"], key=lambda way: way != first):
        both.receive(HIGH) if way == "feed" else server.put(twin)
        both.poll()
        if way == first:
            both.answer("dismissed")
    assert after(both) == [("p1", "potassium-high", "dismissed")]


@pytest.mark.parametrize("way", ["feed", "server"])
def test_a_retraction_either_way_withdraws_the_result_that_came_both(both, server, way):
    server.put(twin := lab("potassium", 7.1, hours=1, issued=ago(hours=5 / 6)))
    after(both, HIGH)
    both.wait(minutes=1)
    if way == "feed":
        both.receive(oru(obx("potassium", "", status="D"), order="A1", sent=0))
    else:
        server.put(twin | {"status": "entered-in-error"})
    assert after(both) == [("p1", "potassium-high", "withdrawn")]


@pytest.mark.parametrize(("value", "status"), [("", "D"), (4.1, "C")])
def test_the_feed_takes_back_a_twin_that_the_server_has_at_another_minute(both, server, value, status):
    server.put(lab("potassium", 7.1, hours=5 / 6, issued=ago(hours=0.8)))
    after(both, HIGH)
    assert after(both, oru(obx("potassium", value, status=status), order="A1", sent=0))[0][2] == "withdrawn"


def test_the_deletion_of_another_value_of_that_minute_leaves_the_servers_alert(both, server):
    server.put(lab("potassium", 7.1, hours=1, issued=ago(hours=0.9)))
    after(both, oru(obx("potassium", 4.0), order="GAS"))
    assert after(both, oru(obx("potassium", "", status="W"), order="GAS", sent=0))[0][2] != "withdrawn"


def test_a_merge_of_two_of_the_servers_records_waits_for_the_server(both, server):
    server.put(OLDER | {"id": "p7", "identifier": [{"type": MR, "value": "7"}]})
    after(both, oru(obx("potassium", 7.1), person=pid("7")), oru(obx("sodium", 140)))
    assert after(both, adt("A40", "MRG|7", hours=0)) == [("p7", "potassium-high", "raised")]


def test_a_patient_who_reaches_the_server_after_the_feed_gets_no_second_alert(both, server):
    after(both, oru(obx("potassium", 7.1), person=pid("5")))
    both.wait(minutes=1)
    person = OLDER | {"id": "p5", "identifier": [{"type": MR, "value": "5"}]}
    server.put(person, lab("potassium", 7.1, hours=1, subject="p5"))

    async def only_what_is_due(watcher):
        await watcher.poll()
        await watcher.queue.run()

    both.run(only_what_is_due)
    assert [(alert["patient"], alert["status"]) for alert in both.alerts] == [("p5", "raised")]


def test_two_alerts_of_one_result_become_one_when_their_records_are_joined(feed):
    after(feed, HIGH, oru(obx("potassium", 7.1), order="A1", person=pid("7")))
    assert sorted(status for *_, status in after(feed, adt("A40", "MRG|7", hours=0))) == ["closed", "raised"]


def test_a_dismissal_under_one_record_does_not_close_the_open_alert_of_the_other(feed):
    after(feed, oru(obx("potassium", 7.1), order="A1", person=pid("7")))
    feed.answer("dismissed")
    after(feed, HIGH)
    assert sorted(status for *_, status in after(feed, adt("A40", "MRG|7", hours=0))) == ["dismissed", "raised"]


def test_with_a_feed_alone_no_servers_patient_ids_are_taken_for_ours():
    assert Settings(hl7={"port": 1}, fhir={"allowed": ["https://ehr.example/fhir"]}).home_servers == []


@pytest.mark.parametrize(
    ("person", "site", "id"),
    [
        (pid(born="19600101"), {}, "100"),
        (pid(sex="F"), {}, "100"),
        (pid(born=""), {}, "100"),
        (pid(born=""), {"hl7_authorities": ["GENERAL"], "mrn_system": "urn:general"}, "p1"),
        (pid(authority="CLINIC"), {"hl7_authorities": ["GENERAL"]}, "100~~CLINIC"),
        (pid(), {"mrn_system": "urn:other"}, "100"),
        (pid("p1"), {}, "p1~~GENERAL"),
    ],
)
def test_a_number_finds_no_other_person_on_the_server(both, person, site, id):
    both.options["site"] = site
    assert after(both, oru(obx("potassium", 7.1), person=person)) == [(id, "potassium-high", "raised")]


def test_only_one_of_two_authorities_that_come_at_once_gets_the_servers_patient(both):
    found = after(both, HIGH, oru(obx("sodium", 116), person=pid(authority="CLINIC")))
    assert len({patient for patient, *_ in found}) == 2


def test_only_one_of_two_authorities_gets_the_servers_patient(both):
    after(both, oru(obx("sodium", 140)))
    assert after(both, oru(obx("potassium", 7.1), person=pid(authority="CLINIC")))[0][0] == "100~~CLINIC"


def test_an_alert_follows_its_patient_to_the_server_and_gives_way_to_another_with_that_id(both, server):
    assert after(both, oru(obx("potassium", 7.1), person=pid("5"))) == [("5", "potassium-high", "raised")]
    both.wait(minutes=1)
    server.put(OLDER | {"id": "5"}, lab("sodium", 116, subject="5"))
    assert after(both) == [("5~~GENERAL", "potassium-high", "raised"), ("5", "sodium-low", "raised")]
    server.put(OLDER | {"id": "p5", "identifier": [{"value": "5"}]})
    assert after(both) == [("p5", "potassium-high", "raised"), ("5", "sodium-low", "raised")]


@pytest.mark.parametrize("is_matched", [True, False])
def test_a_server_that_hangs_holds_back_no_alert(both, server, monkeypatch, is_matched):
    both.options["watch"] = {"polls": False}
    if is_matched:
        after(both, oru(obx("sodium", 140), hours=3))
    monkeypatch.setattr(source, "SERVER_SECONDS", 0.3)
    server.delay = 1
    both.receive(HIGH)
    assert "could not be read whole" in both.once()[0]
    assert len(both.alerts) == 1
    server.delay = 0
    monkeypatch.setattr(source, "SERVER_SECONDS", 10)
    assert after(both) == [("p1", "potassium-high", "raised")]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"hl7": {"port": 2575, "host": "0.0.0.0"}}, "no sign-in"),
        ({"hl7": {"port": 2575, "senders": ["0.0.0.0/0"]}}, "not every address"),
        ({"hl7": {"port": 2575, "client_ca": Path("ca.pem")}}, "need tls_certificate"),
        ({"hl7": {"port": 2575}, "notify": {"write_back": True}}, "needs fhir.url"),
        ({"watch": {"polls": False}}, "needs hl7.port"),
    ],
)
def test_a_setting_that_would_be_unsafe_or_silent_is_refused(settings, reason):
    with pytest.raises(ValueError, match=reason):
        Settings(**settings)


def test_it_listens_beyond_loopback_only_for_listed_senders():
    addresses = [Settings(hl7=hl7).hl7.address for hl7 in ({"port": 1}, {"port": 1, "senders": ["192.0.2.1"]})]
    assert addresses == ["127.0.0.1", "0.0.0.0"]


def test_an_alert_that_was_corrected_during_a_false_death_comes_back(feed):
    after(feed, HIGH)
    after(feed, adt("A03", pv1(f36="20"), hours=0.5))
    after(feed, oru(obx("potassium", 6.6, status="C"), order="A1", sent=0))
    assert after(feed, adt("A13", pv1(), hours=0)) == [("100", "potassium-high", "raised")]


def test_a_critical_result_that_came_with_a_false_death_pages_when_that_is_taken_back(receiver, watch):
    feed = watch
    feed.options |= {"hl7": {"port": 0}, "fhir": {"url": None}}
    after(feed, adt("A01", pv1(), hours=9))
    after(feed, HIGH, adt("A03", pv1(f36="20"), hours=0.5))
    assert receiver.events == []
    after(feed, adt("A13", pv1(), hours=0))
    after(feed)
    assert [(one["event"], one["reason"]) for one in receiver.events] == [
        ("escalated", "the death was entered in error")
    ]
    assert feed.alerts[0]["remind_at"]
