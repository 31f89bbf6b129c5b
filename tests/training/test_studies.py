"""Small versions of the studies, on the real files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from labcue.training.datasets import sbc
from labcue.training.validation.statistics import delong
from tests.support import outside
from tests.support.commands import run


def studied(name, data=None):
    run("study", name, "--quick", "--data", data or outside.shared("data"), "--out", "study")
    assert "figures mean nothing" in Path("study/report.html").read_text()
    found = json.loads(Path("study/metrics.json").read_text())
    return {row["what"]: row["ours"] for row in found["findings"]}, {s["title"]: s["rows"] for s in found["sections"]}


def figure(text):
    return float(text.split()[0].rstrip(","))


@pytest.mark.slow
def test_the_sepsis_study_also_runs_on_the_head_of_the_full_file():
    ours, sections = studied("sepsis")
    assert figure(ours["AUROC in Leipzig, our model"]) > 0.75 > figure(ours["AUROC in the ICU"])
    assert sections["By time to the ICU"][0]["Septic"] == "2"


@pytest.mark.slow
def test_with_a_full_file_the_sepsis_study_goes_by_time_and_ward(tmp_path):
    """Its Leipzig is synthetic: the WBC is high in the last six hours before the ICU, and not earlier."""
    head, rng = pd.read_csv(outside.shared("data/sbc") / sbc.GREIFSWALD_SAMPLE), np.random.default_rng(0)
    leipzig = head.dropna(subset=list(sbc.COUNT)).head(900).reset_index(drop=True)
    hours = pd.Series([3.0] * 60 + [30.0] * 60).reindex(leipzig.index)
    leipzig = leipzig.assign(
        Id=leipzig.index, Center="Leipzig", Episode=1, Sender="ED", TargetIcu="MICU", PCT=1 + rng.random(900)
    )
    leipzig = leipzig.assign(
        Diagnosis=np.where(hours > 0, "Sepsis", "Control"),
        SecToIcu=3600 * hours,
        WBC=rng.normal(8, 1, 900) + 9 * (hours < 6),
    )
    (tmp_path / "sbc").mkdir()
    pd.concat([head, leipzig]).to_csv(tmp_path / "sbc" / sbc.FULL, index=False)
    (tmp_path / "physionet2019").symlink_to(outside.shared("data/physionet2019"))
    _, sections = studied("sepsis", tmp_path)
    rows = {row[""]: row for row in sections["By time to the ICU"] + sections["By ward"]}
    assert figure(rows["Leipzig, 0 to 6 h"]["AUROC"]) > 0.95 > 0.75 > figure(rows["Leipzig, 24 to 48 h"]["AUROC"])
    assert rows["Leipzig, ED"]["Septic"] == "60"


@pytest.mark.slow
def test_the_kidney_study_runs_the_bundled_model_on_uci_beside_creatinine():
    ours, sections = studied("kidney")
    assert figure(ours["AUROC on UCI, creatinine alone"]) == pytest.approx(0.95, abs=0.005)
    assert figure(ours["AUROC on UCI, the bundled model"]) > 0.75
    assert [len(sections[title]) for title in ("Five learners", "Ablation", "SHAP")] == [5, 6, 17]


@pytest.mark.slow
def test_the_mortality_study_finds_age_first():
    ours, sections = studied("mortality")
    died = [figure(row["Died"].rstrip("%")) for row in sections["Survival by band of risk"]]
    assert (ours["The most important input"], died) == ("Age", sorted(died))


@pytest.mark.slow
def test_the_index_study_finds_little():
    assert figure(studied("index")[0]["AUROC of the index"]) == pytest.approx(0.57, abs=0.07)


def test_delongs_test_equals_its_definition_by_pairs():
    rng = np.random.default_rng(0)
    y = (rng.random(60) < 0.4).astype(float)
    one, other = (np.round(y * lift + rng.normal(size=60), 1) for lift in (1.5, 0.5))
    wins = [(np.sign(s[y == 1, None] - s[y == 0]) + 1) / 2 for s in (one, other)]
    gap = wins[0] - wins[1]
    error = np.sqrt(gap.mean(1).var(ddof=1) / gap.shape[0] + gap.mean(0).var(ddof=1) / gap.shape[1])
    assert delong(y, one, other) == pytest.approx(2 * stats.norm.sf(abs(gap.mean()) / error))


@pytest.mark.slow
def test_the_trends_study_finds_that_vital_signs_say_more_than_chance():
    ours, sections = studied("trends")
    assert figure(ours["AUROC: newest labs and vital signs, and the trends of both"]) > 0.55
    assert len(sections["Newest labs"]) == 2
