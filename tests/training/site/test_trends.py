"""A trend as a model's input: the same from a table in training, and from FHIR in serving."""

import json
from pathlib import Path

import numpy as np
import pytest

from labcue.clinical.snapshot import Snapshot
from labcue.errors import SettingsError
from labcue.model_store.selection import select
from labcue.training.site.recipe import load_recipe
from tests.support.commands import run, written
from tests.support.hooks import call, shown
from tests.support.resources import NOW, ago, concept, lab
from tests.support.scoring import chart
from tests.support.watching import OLDER

PULSE = concept("http://loinc.org", "8867-4")
RECIPE = """
name = "rise"
title = "Rising count"
outcome = "transfer"
horizon = "24h"
learners = ["logistic"]

[inputs]
wbc = { required = true, max_age = "24h" }
heart_rate = { max_age = "8h" }
"change:wbc 3d" = {}
"ratio:wbc 3d" = {}
"slope:wbc 3d" = {}
"""


def trends(*results, recipe=RECIPE):
    selection = load_recipe(str(written(recipe, "recipe.toml"))).selection
    values = select(Snapshot(chart(*results), NOW), selection).values
    return [values.get(name) for name in selection.trends]


def wbc(value, hours, **more):
    return lab("wbc", value, hours=hours, **more)


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ([wbc(4, 49), wbc(8, 25), wbc(12, 1)], [8, 3, 4]),
        ([wbc(20, 49), wbc(8, 25), wbc(10, 1)], [-10, 0.5, -5]),
        ([wbc(7, 25), wbc(7, 1)], [0, 1, 0]),
        ([wbc(5, 49), wbc(30, 25), wbc(17, 1)], [12, 3.4, 6]),
        # The window ends at the newest draw, and not now.
        ([wbc(1, 93), wbc(6, 92), wbc(12, 20)], [6, 2, 2]),
        ([wbc(4, 25, status="entered-in-error"), wbc(12, 1)], [None, None, None]),
        ([wbc(4, 25, issued=ago(hours=-1)), wbc(12, 1)], [None, None, None]),
        ([wbc(6, 12), wbc(12, 1)], [6, 2, None]),
        ([wbc(4, 49), wbc(8, 25)], [None, None, None]),
    ],
)
def test_the_change_the_ratio_and_the_slope_of_a_day(results, expected):
    assert trends(*results) == expected


def test_a_rise_and_a_fall_are_the_largest_to_the_newest_value():
    recipe = RECIPE + '"rise:wbc 3d" = {}\n"fall:wbc 3d" = {}'
    assert trends(wbc(5, 49), wbc(30, 25), wbc(17, 1), recipe=recipe)[3:] == [12, 13]
    assert trends(wbc(5, 49), wbc(17, 1), recipe=recipe)[3:] == [12, 0]


@pytest.mark.parametrize("name", ["change:crp 24h", "change:wbc", "change:wbc 0h", "speed:wbc 1d", "ratio:age 1d"])
def test_a_trend_of_no_input_or_without_a_window_is_refused(name):
    with pytest.raises(SettingsError, match=r"no input|as an input too"):
        load_recipe(str(written(f'{RECIPE}"{name}" = {{}}', "recipe.toml")))


def test_the_watcher_scores_a_patient_anew_when_only_a_vital_sign_has_changed(watch, server):
    rng, lines = np.random.default_rng(0), ["patient,wbc [10*9/L],heart_rate [bpm],y"]
    lines += [f"{n},{rng.uniform(5, 15):.1f},{rng.normal(75 + 35 * (n < 60), 12):.0f},{n < 60:d}" for n in range(400)]
    run("train", written(RECIPE, "recipe.toml"), written("\n".join(lines)), "--outcome", "y", "--out", "rise")
    watch.options["services"] = {"rise": {"bundle": Path("rise"), "watch": True}}
    watch.send("wbc", 9)
    assert watch.poll() == []
    watch.wait(minutes=30)
    watch.send("heart_rate", 150, unit="/min", code=PULSE)
    assert [status for _, status in watch.poll()] == ["raised"]


def test_a_model_learns_a_trend_from_a_table_and_a_hook_fetches_its_history(serve, ehr):
    """In these synthetic rows only the rise tells the outcome."""
    rng, lines = np.random.default_rng(0), ["patient,time,wbc [10*9/L],heart_rate [bpm],y"]
    for n in range(400):
        last, has_risen = rng.uniform(12, 20), n < 60
        lines += [
            f"{n},{ago(hours=60)},{last - 9 * has_risen + rng.normal():.1f},,",
            f"{n},{ago(hours=1)},{last:.1f},80,{has_risen:d}",
        ]
    run("train", written(RECIPE, "recipe.toml"), written("\n".join(lines)), "--outcome", "y", "--out", "rise")
    assert json.loads(Path("rise/metrics.json").read_text())["doubts"]["without_outcome"] == 0
    labcue = serve(services={"rise": {"bundle": Path("rise")}})
    for earlier, cards in ((4, 1), (16, 0)):
        ehr.holds(OLDER, wbc(earlier, 60), wbc(16, 1), lab("heart_rate", 80, "/min", code=PULSE))
        assert len(shown(call(labcue, "rise", prefetch=ehr.prefetch(labcue, "rise")))) == cards
        assert len(shown(call(labcue, "rise", **ehr.access))) == cards
