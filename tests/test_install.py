import json
import subprocess
import sys

import pytest

from tests.support.outside import ROOT, program, require
from tests.support.resources import SEPTIC, bundle, count, patient


def run(*command, check=True):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


def wheel(folder):
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    require(program("git") and (ROOT / ".git").exists(), "this is no git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("source", [pytest.param(wheel, marks=pytest.mark.release), git_url])
def test_a_clean_install_without_the_train_extra_scores_a_bundle(tmp_path, source):
    run(sys.executable, "-m", "venv", tmp_path / "clean")
    scripts = tmp_path / "clean/bin"
    run(scripts / "pip", "install", "-c", ROOT / "constraints.txt", source(tmp_path / "dist"))
    (tmp_path / "chart.json").write_text(json.dumps(bundle(patient(74, "male"), count(SEPTIC))))

    scored = run(scripts / "labcue", "score", "chart.json", "--model", "sepsis", "--format", "jsonl")
    assert json.loads(scored.stdout)["level"] == "high"
    assert "Possible sepsis" in run(scripts / "labcue", "demo", "--once").stdout
    training = run(scripts / "labcue", "train", "sepsis", "--data", ".", "--out", "new", check=False)
    assert "`train` extra" in training.stderr
