"""A full disk, a lost database and SIGTERM, with real processes. A limit on file size stands in for the disk."""

import json
import os
import resource
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import httpx2
import psutil
import pytest

from benchmarks import calls, load
from labcue.cds.hooks import routes
from labcue.cds.hooks.answers import Answering
from labcue.connectors import sizes
from tests.support import outside, tokens
from tests.support.commands import run, synthetic_counts, written
from tests.support.hooks import call, topics
from tests.support.receiver import Receiver
from tests.support.resources import SEPTIC, bundle, count, patient
from tests.support.waiting import eventually
from tests.support.watching import OLDER

SEPSIS = "/cds-services/sepsis"


@contextmanager
def watcher(server, receiver):
    settings = {
        "FHIR": {"url": server.url},
        "WATCH": {"poll_seconds": 0.2, "lease_seconds": 2},
        "NOTIFY": {"webhook": receiver.settings},
    }
    environment = os.environ | {f"LABCUE_{name}": json.dumps(value) for name, value in settings.items()}
    with load.running(
        [*outside.LABCUE, "watch", "--port", port := load.free_port()], port, Path.cwd(), env=environment
    ) as its:
        yield its


def is_ready(running):
    return httpx2.get(f"http://127.0.0.1:{running.port}/readyz", trust_env=False).is_success


@pytest.mark.slow
@pytest.mark.parametrize("failure", ["full disk", "lost database", "SIGTERM"])
def test_a_failure_under_load_loses_no_alert_and_logs_no_patient(failure, server, watch, request, monkeypatch):
    if postgres := failure == "lost database" and request.getfixturevalue("postgres"):
        monkeypatch.setenv("LABCUE_DATABASE__URL", postgres.new_database())
    server.now, ids = datetime.now(UTC), [f"mrn-{n}" for n in range(90)]

    def draw(some):
        for id in some:
            server.put(OLDER | {"id": id, "name": [{"text": "Jane Roe"}]})
            watch.draw(subject=id)

    receiver = Receiver()
    with receiver.running():
        with watcher(server, receiver) as first:
            draw(ids[:60])
            assert eventually(lambda: receiver.events)
            if failure == "SIGTERM":
                first.process.terminate()
            elif postgres:
                postgres.stop()
            else:
                first.process.rlimit(psutil.RLIMIT_FSIZE, (16384, resource.RLIM_INFINITY))
            draw(ids[60:])
            if failure != "SIGTERM":
                try:
                    assert eventually(lambda: not is_ready(first))
                finally:
                    postgres.start() if postgres else first.process.rlimit(psutil.RLIMIT_FSIZE, (-1, -1))
                assert eventually(lambda: len(receiver.events) == len(ids))
        with watcher(server, receiver):
            assert eventually(lambda: len(receiver.events) == len(ids))
    assert (
        sorted(alert["patient"] for alert in watch.alerts)
        == sorted(e["patient"] for e in receiver.events)
        == sorted(ids)
    )
    assert [word for word in ("mrn-", "Roe", "24.6") if word in Path("server.log").read_text()] == []


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_under_load_leaves_every_card_that_went_out_in_the_log(workers):
    request, shown = load.post(SEPSIS, calls.body("sepsis", 10)), []

    def keep_calling(port):
        with suppress(OSError), load.Client(port) as client:
            while True:
                shown.extend(card["uuid"] for card in json.loads(client.send(request)[1])["cards"])

    with load.labcue(Path.cwd(), "--workers", workers) as server, ThreadPoolExecutor(4) as threads:
        callers = [threads.submit(keep_calling, server.port) for _ in range(4)]
        eventually(lambda: len(shown) > 200)
        server.process.terminate()
    assert [caller.result() for caller in callers] == [None] * 4
    lines = run("cards", "--format", "jsonl", "--limit", 100_000).stdout.splitlines()
    assert {json.loads(line)["cards"][0]["card"]["uuid"] for line in lines} >= set(shown) != set()


def test_no_worker_takes_a_used_forged_expired_or_unsigned_token(tmp_path):
    body, used = calls.body("sepsis", 10), tokens.token()
    others = [tokens.token(exp=1), tokens.unsigned(), tokens.token().rpartition(".")[0] + used[used.rindex(".") :]]

    def status(token):
        with load.Client(server.port) as client:
            return client.send(load.post(SEPSIS, body, token))[0]

    with load.labcue(tmp_path, "--workers", 2, settings=tokens.trusting(tmp_path)) as server:
        workers = [one for one in server.process.children() if "spawn_main" in " ".join(one.cmdline())]
        statuses = []
        assert eventually(lambda: Path("server.log").read_text().count("a worker has started") == 2)
        time.sleep(1)
        for paused in workers:
            paused.suspend()
            try:
                statuses.append([status(token) for token in (used, *others, tokens.token())])
            finally:
                paused.resume()
            # So that none is paused in the middle of a write.
            assert eventually(lambda: len(run("cards", "--format", "jsonl").stdout.splitlines()) == len(statuses) + 1)
        scraped = httpx2.get(f"http://127.0.0.1:{server.port}/metrics", trust_env=False).text
    assert statuses == [[200, 401, 401, 401, 200], [401, 401, 401, 401, 200]]
    assert 'labcue_request_seconds_count{status="401"} 7.0' in scraped


def test_a_dead_worker_is_logged_and_none_outlives_its_server(tmp_path):
    with load.labcue(tmp_path, "--workers", 2) as server:
        next(one for one in server.process.children() if "spawn_main" in " ".join(one.cmdline())).kill()
        assert eventually(lambda: "died" in Path("server.log").read_text())
        children = server.process.children()
        server.process.kill()
    assert eventually(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))


def test_a_full_disk_leaves_the_earlier_output_and_nothing_else(tmp_path):
    table, _ = synthetic_counts(400)
    written("earlier", "scores.jsonl")
    options = {"env": os.environ | {"TMPDIR": str(tmp_path)}}
    options["preexec_fn"] = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))
    scoring = ["score", table, "--format", "jsonl", "--out", "scores.jsonl"]
    for command in (scoring, ["validate", table, "--model", "sepsis", "--outcome", "sepsis", "--out", "report"]):
        failed = outside.labcue(*command, **options)
        assert (failed.returncode, "File too large" in failed.stderr, "Traceback" in failed.stderr) == (1, True, False)
    assert (Path("scores.jsonl").read_text(), sorted(p.name for p in tmp_path.iterdir())) == (
        "earlier",
        [table, "scores.jsonl"],
    )


def test_sigterm_leaves_no_part_of_an_output_and_no_copy_of_the_patients(tmp_path):
    table, _ = synthetic_counts(60_000)
    command = [*outside.LABCUE, "score", table, "--format", "jsonl", "--out", "scores.jsonl"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}, stderr=subprocess.DEVNULL) as process:
        assert eventually(lambda: any(path.stat().st_size for path in tmp_path.glob("labcue-*/*")))
        children = psutil.Process(process.pid).children()
        process.terminate()
    assert (process.returncode, [p.name for p in tmp_path.iterdir()]) == (128 + signal.SIGTERM, [table])
    assert eventually(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))


def test_a_huge_chart_holds_up_no_other_call_and_is_given_up_at_the_deadline(serve, monkeypatch):
    judge, may_go_on, has_begun = Answering._assess, threading.Event(), threading.Event()

    def slowly(self, service, chart):
        if len(chart.results["wbc"]) > 1:
            has_begun.set()
            may_go_on.wait(60)
        return judge(self, service, chart)

    monkeypatch.setattr(Answering, "_assess", slowly)
    monkeypatch.setattr(routes, "WORK_SECONDS", 2)
    labcue = serve(fhir={"timeout_seconds": 1})
    huge, small = (
        {"patient": patient(74), "labs": bundle([count(SEPTIC, hours=2 + n) for n in range(draws)])}
        for draws in (sizes.LARGE // 4000, 1)
    )
    with ThreadPoolExecutor(1) as thread:
        stuck = thread.submit(call, labcue, "sepsis", prefetch=huge)
        assert has_begun.wait(60)
        assert topics(call(labcue, "sepsis", prefetch=small)) == ["sepsis"]
        assert stuck.result().status_code == 503
    may_go_on.set()
