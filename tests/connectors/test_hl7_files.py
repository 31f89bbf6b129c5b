"""HL7 v2 that we did not write, MIMIC's patients both ways, and damaged messages."""

from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import mimic_as_hl7
from labcue.cds.database.packing import pack, unpack
from labcue.connectors.fhir.collector import Collector
from labcue.connectors.fhir.references import PATIENT_ID
from labcue.connectors.hl7.acknowledgements import acknowledgement, answer
from labcue.connectors.hl7.files import read_messages
from labcue.connectors.hl7.mapping import read_message
from labcue.connectors.hl7.messages import Refused, header_of, split
from labcue.connectors.hl7.news import News
from labcue.connectors.hl7.resources import resources
from labcue.connectors.hl7.source import document_of
from labcue.connectors.site import Site
from tests.support.hl7 import adt, obx, oru, pid, pv1, read_files, segment, stamp
from tests.support.outside import shared
from tests.support.resources import NOW

WINPATH = {"tt-0003-01": "creatinine", "tt-0002-07": "wbc", "tt-0003-05": "egfr_reported"}


def test_every_obx_of_the_third_party_files_is_read_or_counted_as_refused():
    reasons = Counter()
    for path in shared("data/hl7v2").glob("*/*.hl7"):
        found = read_messages(path, Site(), NOW, refused := Counter())
        reports = sum(bool(report.test) for _, its in found for news in its for report in news.reports)
        assert reports + refused.pop("OBX in refused messages", 0) == path.read_bytes().count(b"OBX|"), path.name
        reasons += refused
    assert {reason.split()[6]: count for reason, count in reasons.items()} == {"MDM^T02,": 2, "OUL^R22,": 1}


def test_simulated_hospitals_local_codes_and_units_give_all_its_creatinines_and_counts():
    site = Site(timezone="Europe/London", codes={"WinPath": WINPATH, "MDC": {"tt-0005-09": "temperature"}})
    subjects, ledger = read_files([shared("data/hl7v2/simhospital/all-messages.hl7")], site)
    counts = Counter(name for one in subjects.values() for name, its in one.chart.results.items() for _ in its)
    counts += Counter({loss.analyte: n for loss, n in ledger.set_aside.items() if "unit" not in loss.fault})
    assert (counts["creatinine"], counts["wbc"], counts["egfr_reported"], counts["temperature"]) == (335, 87, 69, 61)


@pytest.mark.parametrize("order", [list, reversed])
def test_microsofts_final_count_replaces_its_preliminary_one_and_is_one_draw(order):
    files = [shared(f"data/hl7v2/microsoft/LAB-ORU-{n}.hl7") for n in order([1, 2])]
    [subject] = read_files(files, Site())[0].values()
    found = [(result.value, result.time.isoformat()) for result in subject.chart.results["wbc"]]
    assert found == [(8.2, "2014-10-05T22:35:00+00:00")]
    assert "hemoglobin" in [entry.analyte for entry in subject.chart.set_aside]


@pytest.mark.slow
def test_mimics_patients_give_the_same_scores_and_alerts_as_fhir_and_as_hl7(tmp_path):
    scores, days = mimic_as_hl7.compare(shared("data/fhir/mimic-demo"), tmp_path, patients=12).values()
    assert (mimic_as_hl7.differing(*scores), mimic_as_hl7.differing(*days)) == (0, 0)
    assert sum(day["alerts"] for day in days[1]) > 20


SEEDS = [
    oru(
        obx("potassium", "^7.1", kind="SN", f7="3-5", f8="H"),
        "NTE|1||x",
        segment("SPM", f17=stamp(2)),
        visit=pv1(),
        order="A",
    ),
    oru(obx("potassium", 4.1, status="C"), obx("wbc", "9 H", kind="ST"), order="A", charset="8859/1"),
    *(
        adt(event, pv1(f44=stamp(9), f45=stamp(1)), "DG1|1||N18.6^x^I10")
        for event in ("A01", "A02", "A03", "A11", "A12", "A13")
    ),
    adt("A40", "MRG|7", person=pid(f29=stamp(1), f30="Y")),
]
PARTS = [
    *'|^~\\&\r\n\x00\x0b\xff."', '""', "\\X00\\", "\\XD800\\", "99991231235959-2359", "18000101000000+2359", "20260230",
    "2026", "1e99", "-", "9" * 400, "MSH|^~\\&|", "\rPID|", "\rOBX|", "\rOBR|", "\rADD|", "\ufeff", "٣",
]  # fmt: skip


@st.composite
def damaged(draw):
    fields = draw(st.sampled_from(SEEDS)).split("|")
    for _ in range(draw(st.integers(0, 4))):
        n = draw(st.integers(0, len(fields) - 1))
        part = draw(st.sampled_from(PARTS) | st.text(max_size=5))
        fields[n] = draw(st.sampled_from([part, fields[n] + part, part + fields[n], ""]))
    return "|".join(fields).encode(draw(st.sampled_from(["utf-8", "latin-1"])), "replace")


@given(st.lists(damaged(), min_size=1, max_size=6), st.sampled_from([None, "Pacific/Kiritimati"]))
def test_a_damaged_message_is_refused_or_gives_a_chart_and_always_gets_its_answer(messages, zone):
    site, stored = Site(timezone=zone), []
    for raw in split(b"\r".join(messages).splitlines()):
        reply = answer([acknowledgement(header_of(raw), Refused("x"), NOW)], is_batch=False)
        assert (reply.count(b"\r"), b"\x1c" in reply) == (2, False)
        with suppress(Refused):
            found = read_message(raw, site, NOW)
            assert sum(bool(report.test) for news in found for report in news.reports) >= raw.count(b"\rOBX|")
            stored += [unpack(pack(news), News) for news in found]
    assert all(PATIENT_ID.fullmatch(news.number.full_id) and "\0" not in "".join(news.codes) for news in stored)
    document, collector = document_of(resources("p", stored, (), site)), Collector(site)
    assert [item.problem for item in document.items if item.problem] == []
    collector.add(document)
    assert [chart.patient for chart in collector.charts(NOW)] == ["p"]
