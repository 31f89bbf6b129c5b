"""`labcue monitor` against an independent count of a simulated month."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import fmean, median

import pytest
from sklearn.metrics import roc_auc_score

from labcue.cds.database.monitoring_log import add_scores
from labcue.cds.database.store import Store
from labcue.cds.settings import Settings
from labcue.errors import InputError, SettingsError
from tests.support import month
from tests.support.commands import run, written
from tests.support.hooks import call, shown
from tests.support.printing import lost_in_print
from tests.support.resources import NORMAL, SEPTIC, count
from tests.support.scoring import bundles
from tests.support.watching import OLDER

PERIOD = ["--since", "2026-02-02", "--until", "2026-03-01"]
WEEKS = ["2026-02-02", "2026-02-09", "2026-02-16", "2026-02-23"]


def monitored(*options):
    run("monitor", "--out", "monitor", *options)
    return json.loads(Path("monitor/metrics.json").read_text())


def simulated(count):
    with closing(Store(Settings().database)) as store:
        truth = store.transact(lambda db: month.simulate(db, bundles()["sepsis"].manifest.version, count))
    events = [f"{one['patient']},{(one['time'] + timedelta(hours=3)).isoformat()}" for one in truth if one["event"]]
    written("\n".join(["MRN,time", *events]), "events.csv")
    return truth, monitored(*PERIOD, "--outcomes", "sepsis=events.csv", "--complete-until", "2026-03-01")


def test_the_figures_equal_an_independent_count(database):
    truth, found = simulated(1500)
    for kind, by_hook, yes, no in (
        ("cards", True, "accepted", "overridden"),
        ("alerts", False, "acknowledged", "dismissed"),
    ):
        assert (len(found[kind]["week"]), len(found[kind]["unit"])) == (4, 3)
        for row in (*found[kind]["all"], *found[kind]["week"], *found[kind]["unit"]):
            made = [one for one in truth if one["flagged"] and one["by_hook"] == by_hook and is_in(one, row)]
            answers, minutes = (
                [one["answer"] for one in made if not one["silent"]],
                [one["minutes"] for one in made if one["answer"]],
            )
            assert (row["shown"], row["silent"]) == (len(answers), len(made) - len(answers))
            assert (row[yes], row[no], row["unanswered"]) == tuple(map(answers.count, ("yes", "no", None)))
            assert row["median_minutes"] == (median(minutes) if minutes else None)
            assert by_hook or row["reminders"] == sum(one.get("reminded", 0) for one in made)
    assert [(row["reason"], row["count"]) for row in found["dismissals"]] == [
        ("Comfort care", found["alerts"]["all"][0]["dismissed"])
    ]

    for row in found["scores"]["week"]:
        scored = [one for one in truth if is_in(one, row) and one["risk"]]
        assert (row["scored"], row["assessments"]) == (len(scored), sum(is_in(one, row) for one in truth))
        assert row["flag_rate"] == pytest.approx(fmean(one["flagged"] for one in scored))

    judged = [row for by in ("all", "week") for row in found["performance"][by] if row["can_tell"]]
    assert {row["mode"] for row in judged} == {"live", "silent", "shadow"}
    end = datetime(2026, 3, 2, tzinfo=UTC) - timedelta(hours=6)
    for row in judged:
        its = [one for one in truth if is_in(one, row) and one["risk"] and one["time"] <= end]
        y, risks = [one["event"] for one in its], [one["risk"] / (3 if row["mode"] == "shadow" else 1) for one in its]
        assert (row["auroc"], row["observed_expected"]) == pytest.approx((roc_auc_score(y, risks), sum(y) / sum(risks)))
    assert {"Falling", "Drift", "Performance"} <= {one["topic"] for one in found["findings"]}


def is_in(one, row):
    own = {
        "week": WEEKS[one["week"]],
        "unit": one["unit"] or "not known",
        "mode": "silent" if one["silent"] else "live",
    }
    return all(row.get(key, value) in (value, "shadow") for key, value in own.items())


def test_the_report_prints_whole_keeps_text_as_text_and_names_no_patient(browser_page):
    simulated(600)
    assert lost_in_print(browser_page, "monitor/report.html") == []
    assert browser_page.get_by_text("<b>ED</b>").count() > 1
    assert '"p1' not in Path("monitor/metrics.json").read_text()


def test_a_silent_run_of_the_hooks_and_the_watcher_is_in_the_report(serve, ehr, watch, server):
    watch.options["services"] = silent = {"sepsis": {"silent": True}}
    server.put(OLDER | {"id": "p2"})
    watch.draw(SEPTIC)
    watch.draw(NORMAL, subject="p2")
    watch.poll()
    watch.poll()
    ehr.holds(OLDER, count(SEPTIC))
    assert shown(call(serve(services=silent), "sepsis", **ehr.access)) == []
    found = monitored("--since", "2026-02-01")
    [scores] = found["scores"]["all"]
    assert (scores["mode"], scores["scored"], scores["flag_rate"]) == ("silent", 3, pytest.approx(2 / 3))
    assert (found["cards"]["all"][0]["silent"], found["alerts"]["all"][0]["silent"]) == (1, 1)
    assert "No outcomes" in [one["topic"] for one in found["findings"]]


def test_an_empty_period_is_no_good_news(watch):
    watch.poll()
    assert monitored(*PERIOD)["findings"][0]["tone"] == "bad"


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        ("patient,time\np1,2026-02-03", "no time of day"),
        ("patient,time\np1,", "has no time"),
        ("patient,sepsis\np1,1", "no column `time`"),
        ("patient,time,sepsis\np1,2026-02-03T08:00Z,0", "List only the events"),
    ],
)
def test_a_list_of_outcomes_that_could_be_misread_is_refused(table, reason):
    with pytest.raises(InputError, match=reason):
        monitored("--outcomes", f"sepsis={written(table)}", "--complete-until", "2026-03-01")


def test_outcomes_need_the_day_to_which_they_are_complete():
    with pytest.raises(SettingsError, match="--complete-until"):
        monitored("--outcomes", "sepsis=events.csv")


def said(found):
    return {one["topic"]: one["tone"] for one in found["findings"]}


def test_a_chart_that_the_watcher_cannot_read_counts_as_failed(watch, server):
    watch.draw(SEPTIC)
    server.interfere = lambda request: (403, {}, {}) if request.path == "Patient/p1" else None
    watch.once()
    assert said(monitored("--since", "2026-02-01"))["Failures"] == "bad"


def test_a_model_that_always_abstains_and_then_falls_silent_is_no_good_news():
    start = datetime(2026, 2, 2, tzinfo=UTC)
    score = {"service": "sepsis", "status": "abstained", "version": "1", "silent": False}
    with closing(Store(Settings().database)) as store:
        for hour in range(0, 17 * 24, 2):
            at = start + timedelta(hours=hour)
            store.transact(partial(add_scores, patient=f"p{hour}", found=[score | {"at": at}], unit=None, now=at))
    assert said(monitored("--since", "2026-02-02", "--until", "2026-02-28")) == {"Abstentions": "bad", "Silence": "bad"}


def test_a_list_of_outcomes_that_is_cut_short_or_of_another_year_is_named():
    assert "Outcome list" not in said(simulated(1500)[1])
    header, *events = Path("events.csv").read_text().splitlines()
    for lines in (
        [one for one in events if one.split(",")[1] < "2026-02-20"],
        [one.replace("2026", "2025") for one in events],
    ):
        table = written("\n".join([header, *lines]), "other.csv")
        assert "Outcome list" in said(
            monitored(*PERIOD, "--outcomes", f"sepsis={table}", "--complete-until", "2026-03-01")
        )
