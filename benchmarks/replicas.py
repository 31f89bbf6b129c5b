"""Two replicas behind deploy/nginx.conf with TLS, on one PostgreSQL, while one is stopped and started again.

python -m benchmarks.replicas
"""

import argparse
import json
import signal
import ssl
import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg

from benchmarks import calls, load
from tests.support import tokens
from tests.support.outside import ROOT, program
from tests.support.postgres import running_postgres

CLIENTS = 8


@contextmanager
def nginx(folder, replicas):
    """Gives its port, and a context that trusts its certificate."""
    key, certificate, port = folder / "key.pem", folder / "certificate.pem", load.free_port()
    options = "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [program("openssl"), *options.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    site = (ROOT / "deploy/nginx.conf").read_text().replace("/etc/nginx/tls", str(folder))
    for theirs, its in zip(("cds-a:8080", "cds-b:8080", "443"), (*replicas, port), strict=True):
        site = site.replace(f" {theirs} ", f" 127.0.0.1:{its} ")
    temporary = "".join(
        f"{kind}_temp_path {folder}/{kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; events {{}} http {{ {temporary} {site} }}"
    )
    with load.running(
        [program("nginx", "/usr/sbin/nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"], port, folder
    ):
        yield port, ssl.create_default_context(cafile=certificate)


def run(database, how, times):
    """The calls by their status, and how many of the cards that went out are not in the log."""
    body, shown, is_over = calls.body("sepsis", 50), set(), threading.Event()

    def keep_calling(port, tls):
        own = Counter()
        while not is_over.is_set():
            # nginx closes a connection after so many calls.
            with load.Client(port, tls) as client:
                for _ in range(50):
                    status, answer = client.send(load.post("/cds-services/sepsis", body, tokens.token()))
                    own[status] += 1
                    shown.update([json.loads(answer)["cards"][0]["uuid"]] if status == 200 else [])
        return own

    with ExitStack() as stack:
        folder, ports = Path(stack.enter_context(tempfile.TemporaryDirectory())), [load.free_port(), load.free_port()]
        settings = f'database.url = "{database}"\n{tokens.trusting(folder)}'

        def replica(n):
            return stack.enter_context(load.labcue(folder / str(n), settings=settings, port=ports[n]))

        replicas, proxy = [replica(0), replica(1)], stack.enter_context(nginx(folder, ports))
        with ThreadPoolExecutor(CLIENTS) as threads:
            callers = [threads.submit(keep_calling, *proxy) for _ in range(CLIENTS)]
            try:
                for n in (turn % 2 for turn in range(times)):
                    # For nginx to take up the one that has just come back.
                    time.sleep(4)
                    replicas[n].process.send_signal(how)
                    replicas[n].process.wait(60)
                    replicas[n] = replica(n)
            finally:
                is_over.set()
        statuses = sum((caller.result() for caller in callers), Counter())
    with psycopg.connect(database) as connection:
        return statuses, len(shown - {str(id) for [id] in connection.execute("SELECT id FROM cards")})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, default=10)
    times = parser.parse_args().times
    with running_postgres() as postgres:
        for how in (signal.SIGTERM, signal.SIGKILL):
            statuses, unrecorded = run(postgres.new_database(), how, times)
            print(f"{how.name}, {times} times: calls by status {dict(statuses)}; cards not in the log: {unrecorded}")


if __name__ == "__main__":
    main()
