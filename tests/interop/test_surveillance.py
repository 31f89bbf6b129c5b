"""The watcher against Medplum's server."""

from datetime import timedelta

import httpx2
import pytest

from tests.support.node import assert_valid_fhir, node_server
from tests.support.resources import NOW, SEPTIC, count
from tests.support.ward import Medplum
from tests.support.watching import OLDER, Watching


def test_an_alert_from_medplums_feed_is_written_back_once_and_taken_back_with_its_result():
    with node_server("server.mjs") as url, httpx2.Client(base_url=url, trust_env=False, timeout=60) as http:
        watch = Watching(server := Medplum(url, http))
        watch.options["notify"] = {"write_back": True}
        results = count(SEPTIC, hours=(NOW - server.clock()) / timedelta(hours=1) + 1)
        server.put(OLDER, *results)
        assert watch.poll() == [("high", "raised")]
        # As after a kill between the write and its record.
        watch.query(lambda db: db.exec_driver_sql("UPDATE outbox SET due = time"))
        watch.poll()
        [risk], [task] = server.all("RiskAssessment"), server.all("Task")
        assert (risk["status"], task["status"], task["for"]) == ("final", "requested", {"reference": "Patient/p1"})
        assert risk["prediction"][0]["probabilityDecimal"] == pytest.approx(100 * watch.alerts[0]["body"]["risk"])
        assert {basis["reference"] for basis in risk["basis"]} == {f"Observation/{r['id']}" for r in results}
        assert_valid_fhir([risk, task])

        server.put(task | {"note": [{"text": "On my way."}]}, results[-1] | {"status": "entered-in-error"})
        assert watch.poll() == [("high", "withdrawn")]
        [risk], [task] = server.all("RiskAssessment"), server.all("Task")
        assert (risk["status"], task["status"], len(task["note"])) == ("entered-in-error", "cancelled", 1)
