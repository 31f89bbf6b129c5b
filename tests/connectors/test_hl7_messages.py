"""What a message means, by way of the chart that its file gives."""

import gzip
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from labcue.clinical.results import Fault, Standing
from labcue.clinical.stays import Setting
from labcue.connectors.site import Site
from labcue.errors import InputError
from tests.support.commands import ndjson, run, scores
from tests.support.hl7 import adt, frame, header, obx, oru, pid, pv1, read, segment, stamp
from tests.support.resources import NOW, SEPTIC, lab, patient

K = obx("potassium", 7.1)


def chart(*messages, **site):
    [subject] = read(*messages, **site)[0].values()
    return subject.chart


def measured(chart):
    return [name for name, results in chart.results.items() if results]


def values(*messages, analyte="potassium", **site):
    return [result.value for result in chart(*messages, **site).results.get(analyte, [])]


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("NM", "7.1", (7.1, None)),
        ("NM", " +07.10 ", (7.1, None)),
        ("NM", "7,1", (7.1, None)),
        ("NM", ">9", (9, ">")),
        ("SN", "^7.1", (7.1, None)),
        ("SN", "=^7.1", (7.1, None)),
        ("SN", ">=^9", (9, ">=")),
        ("SN", "<^1.5", (1.5, "<")),
        ("ST", "7.1 H", (7.1, None)),
        ("TX", "greater than 9", (9, ">")),
        ("CE", "7.1", (7.1, None)),
        ("", "7.1", (7.1, None)),
    ],
)
def test_a_number_or_a_bound_is_read_in_each_type_of_value(kind, value, expected):
    [result] = chart(oru(obx("potassium", value, kind=kind))).results["potassium"]
    assert (result.value, result.comparator) == expected


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("SN", "^4^-^5"),
        ("SN", "^4^^5"),
        ("SN", "4^5"),
        ("SN", "<>^4"),
        ("NM", "4~7"),
        ("NM", "4^7"),
        ("ST", "clotted"),
        ("NM", '""'),
        ("ED", "^PDF^^Base64^NA=="),
    ],
)
def test_what_is_no_single_number_is_set_aside(kind, value):
    found = chart(oru(obx("potassium", value, kind=kind)))
    assert (measured(found), [entry.analyte for entry in found.set_aside]) == ([], ["potassium"])


@pytest.mark.parametrize(
    "unit", ["10*9/L", r"10\S\9/L", "10^9/L", "x10^3/uL", "K/uL^thousand^L", "^10*9/L", "giga.l-1"]
)
def test_a_unit_is_read_with_its_caret_escaped_or_not(unit):
    assert values(oru(obx("wbc", 24.6, unit)), analyte="wbc") == [24.6]


def test_a_local_code_is_read_by_its_systems_name_or_by_its_second_code():
    local, both = obx("K^Kalium^99LAB", 7.1, "MMOLL"), obx("K^Kalium^99LAB^2823-3^Potassium^LN", 7.1, "mmol/L")
    assert values(oru(local), codes={"99LAB": {"K": "potassium"}}) == values(oru(both)) == [7.1]
    assert [entry.fault for entry in chart(oru(local)).set_aside] == [Fault.UNKNOWN_CODE]


@pytest.mark.parametrize(
    "message",
    [
        oru(obx("potassium", 7.1, f7="[ 3.5 - 5.1 ]", f8="HH"), "NTE|1||Specimen\\.br\\hemolyzed"),
        oru("NTE|1||Grossly\nhemolysed", obx("potassium", 7.1, f7="3.5-5.1", f8="A~HH")),
        oru(obx("potassium", 7.1, f7="3.5_5.1", f8="HH^^HL70078"), segment("SPM", f24="HEM")),
    ],
)
def test_the_range_the_flag_and_a_note_of_hemolysis_reach_the_result(message):
    assert chart(message).results["potassium"][0].remarks == (3.5, 5.1, "critically high", True)


def test_a_note_on_another_result_is_not_this_ones():
    found = chart(oru(obx("sodium", 140), "NTE|1||hemolysed", K))
    assert not found.results["potassium"][0].remarks.is_hemolysed


@pytest.mark.parametrize("urine", [{"obr": {"f15": "UR"}}, {"obr": {"f15": "X&Urine"}}])
def test_a_blood_tests_code_on_urine_is_set_aside(urine):
    assert values(oru(K, **urine)) == []


def version(value, status, sent, **more):
    return oru(obx("potassium", value, status=status), **{"hours": 5, "sent": sent, "order": "A1"} | more)


def undated(value, status, sent):
    return version(value, status, sent, obr={"f22": None})


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([version(7.1, "P", 4), version(4.1, "F", 3)], [4.1]),
        ([version(7.1, "F", 4), version(4.1, "C", 3)], [4.1]),
        ([version(7.1, "F", 4), version(5.1, "C", 3), version(4.1, "C", 2)], [4.1]),
        ([version(7.1, "F", 4), version(4.1, "C", 3, hours=6)], [4.1]),
        ([version(7.1, "F", 4), version("clotted", "C", 3)], []),
        ([version(7.1, "F", 4), version("", "D", 3)], []),
        ([version(7.1, "F", 4), version(7.1, "W", 3, obr={"f22": None, "f7": None})], []),
        ([version(7.1, "F", 4), version("", "D", 3, order="")], []),
        ([version(7.1, "P", 4), version("", "X", 3)], []),
        ([version(7.1, "F", 4), oru(hours=5, sent=3, order="A1", obr={"f25": "X"})], []),
        ([version(7.1, "F", 4), oru(hours=5, sent=3, order="A1", obr={"f25": "X", "f4": "OTHER"})], [7.1]),
        ([version(7.1, "F", 4), version("", "X", 3, order="A2")], [7.1]),
        ([version(7.1, "F", 4), version("", "D", 3), version(6.9, "P", 2)], [6.9]),
        ([version(7.1, "F", 4), version("", "I", 3)], [7.1]),
        ([version(7.1, "P", 4), version("", "U", 3)], [7.1]),
        ([version(7.1, "F", 4, obr={"f22": None}), version(4.1, "P", 3, obr={"f22": None})], [7.1]),
        ([version(4.1, "F", 30, hours=31), version(7.1, "F", 3)], [4.1, 7.1]),
        ([version(7.1, "F", 4)] * 2, [7.1]),
        *(([version(7.1, "F", 22, hours=24), version("", status, 3)], [7.1]) for status in "XDC"),
        ([version(7.1, "F", 4, hours=53), version(7.1, "C", 3)], [7.1]),
        ([version(7.1, "F", 4), version("", "D", 3, order="A2")], [7.1]),
        ([version(4.1, "F", 0), version(7.1, "C", 3)], [7.1]),
        ([version(4.1, "F", 4, obr={"f22": stamp(-9)}), version(7.1, "C", 3)], [7.1]),
        ([undated(4.1, "F", 4), undated(7.1, "C", 3), undated(4.1, "F", 2)], [7.1]),
        ([undated(4.1, "F", 4), undated(4.2, "C", 3), undated(7.1, "F", 2)], [7.1]),
        ([undated(7.1, "F", 4), version("", "D", 3, obr={"f22": stamp(4.1)})], []),
        ([undated(4.1, "F", 4), undated("", "D", 3), undated(7.1, "P", 2)], [7.1]),
        ([version(7.1, "F", 4), version(40, "F", 3, obr={"f15": "UR"})], [7.1]),
        ([version(7.1, "F", 4, order=""), version(4.1, "F", 3, order="", sender="POC|GENERAL")], [7.1, 4.1]),
        ([version(7.1, "F", 4), version(4.1, "C", 3, order="GAS")], [7.1, 4.1]),
        ([version(7.1, "F", 4), version("clotted", "C", 3, order="GAS")], [7.1]),
        ([version(7.1, "I", 4), version(7.0, "F", 3)], [7.0]),
    ],
)
def test_the_version_that_stands_does_not_depend_on_the_order_of_arrival(messages, expected, order):
    assert values(*order(messages)) == expected


def test_a_result_that_is_sent_again_with_its_panel_is_known_from_the_first_time():
    [result] = chart(version(7.1, "P", 4), version(7.1, "F", 1)).results["potassium"]
    assert (result.known, result.standing) == (NOW - timedelta(hours=4), Standing.FINAL)


def test_a_result_for_the_wrong_patient_moves_to_the_right_one():
    found, _ = read(version(7.1, "F", 4), version(7.1, "W", 3), version(7.1, "F", 3, person=pid("200")))
    assert {id: measured(subject.chart) for id, subject in found.items()} == {"100": [], "200": ["potassium"]}


@pytest.mark.parametrize(
    ("message", "hours"),
    [
        (oru(obx("potassium", 7.1, f14=stamp(2)), segment("SPM", f17=f"{stamp(6)}^{stamp(5)}"), hours=4), 6),
        (oru(obx("potassium", 7.1, f14=stamp(2)), hours=4), 4),
        (oru(obx("potassium", 7.1, f14=stamp(2)), obr={"f7": None}), 2),
        (oru(obx("potassium", 7.1, f14=stamp(2)), obr={"f7": "20260301"}), 2),
        (oru(K, obr={"f7": "00000000", "f14": stamp(3)}), 3),
        (oru(K, obr={"f7": "202603010930-0030"}), 2),
        (oru(K, obr={"f7": "20260301100000.1234"}), 2),
        (oru(K, sent=0.5, obr={"f7": None}), 0.5),
        (oru(obx("potassium", 7.1, f14=stamp(2)), obr={"f7": "190001010000+0000"}), 2),
        (oru(K, hours=1200 + 365 * 24, sent=1199), 1199),
    ],
)
def test_the_time_of_the_draw_is_found_wherever_it_stands(message, hours):
    assert chart(message).results["potassium"][0].time == NOW - timedelta(hours=hours)


def test_a_series_in_one_order_has_a_time_for_each_value():
    assert values(oru(obx("potassium", 7.1, f14=stamp(2)), obx("potassium", 4.1, f14=stamp(3)), hours=4)) == [4.1, 7.1]


def test_a_time_without_any_offset_is_in_the_sites_zone_or_else_set_aside():
    message = oru(K).replace("+0000", "")
    assert chart(message, timezone=ZoneInfo("Europe/Berlin")).results["potassium"][0].time == NOW - timedelta(hours=2)
    assert [entry.fault for entry in chart(message).set_aside] == [Fault.NO_TIME]


def test_a_summer_draw_in_a_winter_message_has_summers_offset():
    message = oru(K, obr={"f7": "202507011200"}).replace("+0000", "+0100")
    [result] = chart(message, timezone=ZoneInfo("Europe/Berlin")).results["potassium"]
    assert result.time == datetime(2025, 7, 1, 10, tzinfo=UTC)


@pytest.mark.parametrize(
    ("message", "site"),
    [
        (oru(obx("creatinine", 88.4, "µmol/L"), charset="8859/1").encode("latin-1"), {}),
        (oru(obx("creatinine", 88.4, "µmol/L"), charset="UNICODE UTF-8").encode(), {}),
        (oru(obx("creatinine", 88.4, "µmol/L"), charset="8859/1").encode("utf-8-sig"), {}),
        (oru(obx("creatinine", 88.4, "µmol/L"), charset="ASCII").encode("cp1252"), {"hl7_encoding": "cp1252"}),
        (oru(obx("creatinine", 88.4, r"\XB5\mol/L"), charset="8859/1").encode(), {}),
        (oru(obx("creatinine", 88.4, "umol/L")).translate(str.maketrans("|^", "!@")).encode(), {}),
        (oru(obx("creatinine", 88.4, "umol/L")).replace("\\&|", "\\&#|").encode(), {}),
    ],
)
def test_a_message_is_read_in_its_own_characters_and_delimiters(message, site):
    assert values(message, analyte="creatinine", **site) == [pytest.approx(1, abs=0.001)]


TWO = [oru(K, hours=3), oru(obx("potassium", 4.1))]


@pytest.mark.parametrize(
    "content",
    [
        *(end.join(TWO).replace("\r", end) for end in ("\r", "\n")),
        "\r".join(TWO).replace("\r", "\r\n") + "\r\n\x1a",
        "".join(f"\ufeff{message}\n\n" for message in TWO),
        "".join(TWO),
        b"".join(map(frame, TWO)),
        "\r".join(["FHS|^~\\&", "BHS|^~\\&", *TWO, "BTS|2", "FTS|1"]),
        "\r".join(TWO).replace("\rOBX", "\r  OBX").replace("|7.1|", "|7.\rADD|1|"),
    ],
)
def test_a_file_as_it_is_really_saved_loses_no_result(content):
    assert values(content) == [7.1, 4.1]


def test_a_message_with_two_patients_gives_each_their_own():
    found, _ = read(oru(K, pid("200"), "OBR|1", obx("sodium", 140, f14=stamp(1))))
    assert {id: measured(subject.chart) for id, subject in found.items()} == {
        "100": ["potassium"],
        "200": ["sodium"],
    }


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (oru(K).replace("ORU^R01", "MDM^T02"), "its type is MDM^T02"),
        (oru(K, person="PD1|"), "an OBX comes before any PID"),
        (oru(K, person=pid("0000")), "no record number"),
        (oru(K, charset="EBCDIC"), "character set"),
        (oru(K).replace("\rOBX", "|OBX"), "does not begin a line"),
        (oru(K).replace("OBX", "obx"), "does not begin a line"),
    ],
)
def test_a_message_that_cannot_be_read_is_counted_with_its_reason_and_spoils_no_other(message, reason):
    found, ledger = read(message, oru(obx("potassium", 4.1)))
    assert ([result.value for result in found["100"].chart.results["potassium"]], ledger.passed_over.total()) == (
        [4.1],
        2,
    )
    assert reason in next(iter(ledger.passed_over))
    with pytest.raises(InputError, match="no HL7 v2 message can be read"):
        read(message)


@pytest.mark.parametrize("content", [b"", b"id,potassium\n1,7", oru(K).encode("utf-16")])
def test_a_file_without_a_message_is_an_error(content):
    with pytest.raises(InputError, match="holds no HL7 v2 message"):
        read(content)


def test_two_authorities_share_a_patient_only_if_the_site_says_so():
    messages = oru(K, hours=3), oru(obx("potassium", 4.1), person=pid(authority="CLINIC/2"))
    assert list(read(*messages)[0]) == ["100", "100~~CLINIC~2F2"]
    assert values(*messages, hl7_authorities=["CLINIC/2", "GENERAL"]) == [7.1, 4.1]


@pytest.mark.parametrize(
    ("numbers", "listed", "patients"),
    [
        (["100^^^MRN&1.2.3&ISO", "100^^^MRN&4.5.6&ISO"], [], 2),
        (["100^^^MRN&1.2.3&ISO", "100^^^MRN&4.5.6&ISO"], ["MRN"], 2),
        (["100^^^MRN&1.2.3&ISO", "100^^^MRN&4.5.6&ISO"], ["1.2.3", "4.5.6"], 1),
        (["100^^^MRN&1.2.3&ISO", "100^^^MRN", "100^^^MRN&4.5.6&ISO"], [], 2),
        (["100^^^MRN&1.2.3&ISO", "100^^^MRN", "100^^^&1.2.3&ISO"], [], 1),
        (["100^^^GENERAL^MR", "100^^^GENERAL^AN"], ["GENERAL"], 2),
    ],
)
def test_an_authority_is_told_by_its_oid_and_an_account_number_is_no_record_number(numbers, listed, patients):
    assert len(read(*(oru(K, person=pid(f3=number)) for number in numbers), hl7_authorities=listed)[0]) == patients


def test_two_listed_authorities_do_not_share_a_patient_with_two_dates_of_birth():
    messages = oru(K), oru(K, person=pid(authority="LAB", born="20200101"))
    assert list(read(*messages, hl7_authorities=["LAB", "GENERAL"])[0]) == ["100", "100~~LAB"]


def test_the_record_number_is_chosen_among_several_and_a_bare_one_is_the_sending_facilitys():
    several = pid(f3="078051120^^^SSA^SS~9^^^NHS^NH~100^^^GENERAL^MR")
    assert values(oru(K, hours=3, person=several), oru(obx("potassium", 4.1), person=pid(f3="100"))) == [7.1, 4.1]


@pytest.mark.parametrize("event", ["A40", "A34", "A47", "A18"])
def test_a_merge_joins_the_histories_and_a_later_correction_finds_its_result(event):
    before = version(7.1, "F", 4, person=pid("7", born="19000101"))
    found = chart(before, adt(event, "MRG|7", hours=3), version(4.1, "C", 2), oru(K, person=pid("7", born="19000101")))
    assert (found.patient, found.person.birth_date.year) == ("100", 1951)
    assert [result.value for result in found.results["potassium"]] == [4.1, 7.1]


ADMITTED, ICU = adt("A01", pv1(), hours=50), pv1(place="MICU^1^A")


@pytest.mark.parametrize(
    ("messages", "settings"),
    [
        ([ADMITTED], "HWWW"),
        ([ADMITTED, adt("A02", ICU, hours=30), adt("A02", pv1(), hours=10)], "HWIW"),
        ([ADMITTED, adt("A08", ICU, hours=30), adt("A08", pv1("", ""), hours=25)], "HWII"),
        ([ADMITTED, adt("A02", ICU, hours=30), adt("A12", pv1(), hours=10)], "HWWW"),
        ([ADMITTED, adt("A15", ICU, hours=30)], "HWWW"),
        ([ADMITTED, adt("A03", pv1(), hours=30), adt("A08", ICU, hours=10)], "HWHH"),
        ([ADMITTED, adt("A03", pv1(f45=stamp(30)), hours=10)], "HWHH"),
        ([ADMITTED, adt("A03", pv1(f45=stamp(30)), hours=30), adt("A13", pv1(), hours=10)], "HWWW"),
        ([ADMITTED, adt("A11", pv1(), hours=10)], "HHHH"),
        ([adt("A04", pv1("E", "ED"), hours=42), adt("A06", pv1(), hours=38)], "HEWW"),
        ([adt("A04", pv1("E", "ED"), hours=50), adt("A01", pv1(), hours=30), adt("A11", pv1(), hours=29)], "HEEE"),
        ([adt(e, pv1(visit=""), hours=h) for e, h in (("A01", 50), ("A03", 30), ("A01", 10))], "HWHW"),
        ([adt("A08", pv1(f44=stamp(50)), hours=10)], "HWWW"),
        ([adt("A05", pv1("P"), hours=50), adt("A08", pv1("P"), hours=45)], "HHHH"),
        ([oru(K, hours=45, visit=ICU), oru(K, hours=25, visit=pv1())], "HIWW"),
        ([oru(K, hours=45, visit=pv1()), oru(K, hours=25, visit=pv1("O", "Clinic", "v2"))], "HWHH"),
        ([ADMITTED, adt("A03", pv1(), hours=30), oru(K, hours=25, visit=ICU)], "HWHH"),
        ([adt("A01", ICU, hours=50), oru(K, hours=45, visit=pv1()), oru(K, hours=10, visit=pv1())], "HIIW"),
        ([ADMITTED, oru(K, hours=25, visit=ICU)], "HWWW"),
    ],
)
def test_where_the_patient_was_60_40_20_and_0_hours_ago(messages, settings):
    letters = {Setting.HOME: "H", Setting.EMERGENCY: "E", Setting.INPATIENT: "W", Setting.ICU: "I"}
    whereabouts = chart(*messages, icu_locations={"MICU"}).whereabouts
    assert "".join(letters[whereabouts.at(NOW - timedelta(hours=h))] for h in (60, 40, 20, 0)) == settings


@pytest.mark.parametrize(
    ("messages", "hours"),
    [
        ([adt("A08", hours=3, person=pid(f29=stamp(5), f30="Y")), oru(K, hours=6, sent=1, person=pid(f30="N"))], 5),
        ([adt("A08", hours=3, person=pid(f30="Y")), adt("A08", person=pid(f30="Y"))], 3),
        ([adt("A03", pv1(f36="20", f45=stamp(4)))], 4),
        ([adt("A03", pv1(f36="20"), hours=3), adt("A13", pv1())], None),
        ([adt("A08", hours=3, person=pid(f30="Y")), adt("A08", person=pid(f30="N"))], None),
        ([adt("A08", hours=3, person=pid(f30="Y")), oru(K)], None),
        ([adt("A08", hours=3, person=pid("7", f30="Y")), adt("A40", "MRG|7")], None),
    ],
)
def test_a_death_stands_until_the_registration_desk_takes_it_back(messages, hours):
    assert chart(*messages).person.died == (hours and NOW - timedelta(hours=hours))


def test_a_feeds_diagnoses_count_and_rule_no_other_out():
    found = chart(adt("A01", pv1(), "DG1|1||Z99.2^Dialysis^I10"))
    assert "dialysis" in found.by_condition
    assert found.unknown >= {"diagnoses", "drugs", "allergies"}


def test_a_result_in_a_fhir_file_and_in_a_message_is_one_result():
    Path("feed.hl7").write_text(oru(K, hours=2, person=pid("p1", born="", sex="")))
    twin = lab("potassium", 7.1, effectiveDateTime=(NOW - timedelta(hours=2, seconds=-40)).isoformat())
    export = ndjson(patient(None, None), twin)
    assert len(scores(export, "feed.hl7", "--at", "each", model="labs")) == 1


def test_score_check_and_replay_read_a_folder_of_messages():
    Path("feed").mkdir()
    count = oru(*(obx(name, value) for name, value in SEPTIC.items()))
    Path("feed/1.hl7.gz").write_bytes(gzip.compress(count.encode()))
    Path("feed/2.HL7").write_text(header("SIU^S12", stamp()))
    assert [line["level"] for line in scores("feed")] == ["high"]
    assert json.loads(run("check", "feed", "--format", "json").stdout)["models"]["sepsis"]["abstained"] == 0
    days = run("replay", "feed", "--model", "sepsis", "--format", "jsonl").stdout.splitlines()
    assert sum(json.loads(day)["alerts"] for day in days) == 1


def test_an_encoding_in_which_no_message_can_be_written_is_a_wrong_setting():
    with pytest.raises(ValueError, match="no character set"):
        Site(hl7_encoding="utf-16")
