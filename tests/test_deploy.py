"""What is in deploy/, and the commands of docs/deploy.md that need no container engine."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import calls, load, replicas
from tests.support import tokens
from tests.support.commands import run
from tests.support.outside import ROOT, program
from tests.support.watching import OLDER

DEPLOY = ROOT / "deploy"


@pytest.mark.slow
def test_the_images_commands_install_and_start_a_server_without_the_training_stack(tmp_path):
    steps = [line.partition(" ")[::2] for line in (DEPLOY / "Dockerfile").read_text().splitlines()]
    (source := tmp_path / "source").mkdir()
    for name in [name for step, rest in steps if step == "COPY" and "--from" not in rest for name in rest.split()[:-1]]:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    install = next(rest for step, rest in steps if step == "RUN").replace("/opt/labcue", str(home := tmp_path / "opt"))
    subprocess.run(install.replace("python -m", f"{sys.executable} -m"), shell=True, check=True, cwd=source)
    assert [path.name for name in ("sklearn", "pandas", "xgboost") for path in home.glob(f"lib/*/*/{name}")] == []

    shutil.rmtree(source)
    variables = dict(pair.split("=") for pair in dict(steps)["ENV"].split())
    command = [*(word for step in ("ENTRYPOINT", "CMD") for word in re.findall(r"\w+", dict(steps)[step])), "--port"]
    variables["PATH"] = str(home / "bin")
    assert b"[[trust]]" in subprocess.run([*command, "0"], env=variables, capture_output=True).stderr
    Path("labcue.toml").write_text(tokens.trusting(tmp_path))
    variables["LABCUE_SERVER__HOST"] = "127.0.0.1"
    with load.running([*command, port := load.free_port()], port, tmp_path, env=variables), load.Client(port) as client:
        client.card(load.post("/cds-services/sepsis", calls.body("sepsis", 10), tokens.token()))


@pytest.mark.slow
def test_a_replica_behind_nginx_is_restarted_without_a_failed_call_or_a_lost_card(postgres):
    statuses, unrecorded = replicas.run(postgres.new_database(), signal.SIGTERM, times=1)
    assert (list(statuses), unrecorded) == ([200], 0)


def test_the_alert_rules_name_only_metrics_that_there_are(labcue):
    labcue.get("/cds-services")
    offered = labcue.get("/metrics").text
    names = set(re.findall(r"labcue_\w+", (DEPLOY / "alerts.yaml").read_text()))
    assert (len(names), [name for name in names if name not in offered]) == (12, [])


def test_a_restored_backup_has_its_alerts_and_the_watcher_catches_up(database, request, server, watch, monkeypatch):
    page, is_file = (ROOT / "docs/deploy.md").read_text(), database.startswith("sqlite")
    backup, restore = re.findall(rf"(?m)^(?:{'sqlite3' if is_file else 'pg_dump|pg_restore'}) .*", page)
    program(backup.split()[0])
    empty = f"sqlite:///{Path.cwd()}/restored.db" if is_file else request.getfixturevalue("postgres").new_database()
    watch.draw()
    watch.poll()
    watch.answer("acknowledged")
    subprocess.run(backup.replace("labcue.db", "own.db"), shell=True, check=True, env=os.environ | {"URL": database})

    server.put(OLDER | {"id": "p2"})
    watch.wait(hours=1)
    watch.draw(subject="p2")
    subprocess.run(restore.replace("labcue.db", "restored.db"), shell=True, check=True, env=os.environ | {"URL": empty})
    monkeypatch.setenv("LABCUE_DATABASE__URL", empty)
    assert watch.poll() == [("high", "acknowledged"), ("high", "raised")]
    assert "p2" in run("alerts").stdout
