"""A worker's start and memory, two workers against one, and small calls beside a huge chart or a slow server.

python -m benchmarks.workers
"""

import argparse
import json
import socket
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice, takewhile
from pathlib import Path

import numpy as np

from benchmarks import calls, load
from tests.support.hooks import request

PATH, CLIENTS = "/cds-services/sepsis", 16


def start(folder):
    times = []
    for _ in range(6):
        with load.labcue(folder) as server:
            times.append(server.started_in)
    print(f"start: {times[0]:.2f} s on a new database, then {statistics.median(times[1:]):.2f} s")


def memory(folder, requests, count):
    with load.labcue(folder) as server, load.Client(server.port) as client:
        for done, one in enumerate(islice(cycle(requests), count), 1):
            client.card(one)
            if done == 1 or done % (count // 10) == 0:
                print(f"memory after {done:,} calls: {server.process.memory_info().rss / 1e6:.0f} MB", flush=True)


def served(server, requests, seconds):
    """Calls a second."""
    end = time.perf_counter() + seconds

    def keep_calling(_):
        with load.Client(server.port) as client:
            return len([client.card(one) for one in takewhile(lambda _: time.perf_counter() < end, cycle(requests))])

    with ThreadPoolExecutor(CLIENTS) as threads:
        return sum(threads.map(keep_calling, range(CLIENTS))) / seconds


def scaling(folder, requests):
    with load.labcue(folder / "one") as one, load.labcue(folder / "two", "--workers", 2) as two:
        served(two, requests, 3)
        before, began = time.process_time(), time.perf_counter()
        rates = np.array([[served(server, requests, 3) for server in (one, two)] for _ in range(7)])
        client = (time.process_time() - before) / (time.perf_counter() - began)
    ratios, (single, double) = rates[:, 1] / rates[:, 0], np.median(rates, axis=0)
    print(f"calls a second: {single:.0f} by one worker, {double:.0f} by two; the client took {client:.0%} of a core")
    print(f"two over one: {np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})")


def beside(name, server, requests, other, clients):
    is_over, answers = threading.Event(), []

    def disturb():
        with load.Client(server.port) as client:
            while not is_over.is_set():
                began = time.perf_counter()
                answers.append((client.send(other)[0], time.perf_counter() - began))

    with ThreadPoolExecutor(clients or 1) as threads, load.Client(server.port) as client:
        others, times = [threads.submit(disturb) for _ in range(clients)], []
        while sum(times) < 12:
            times.append(client.card(requests[len(times) % len(requests)]))
        is_over.set()
    assert not any(other.exception() for other in others)
    p50, p99, longest = 1000 * np.quantile(times, [0.5, 0.99, 1])
    theirs = (
        f"; those got {sorted({s for s, _ in answers})} in {np.median([t for _, t in answers]):.1f} s"
        if answers
        else ""
    )
    print(f"calls {name}: p50 {p50:.1f} ms, p99 {p99:.1f} ms, longest {longest:.0f} ms{theirs}", flush=True)


def stalls(folder, requests):
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as mute:
        url = f"http://127.0.0.1:{mute.getsockname()[1]}/fhir"
        waiting = json.dumps(request(fhirServer=url, fhirAuthorization={"access_token": "t"})).encode()
        with load.labcue(folder, settings=f'fhir.allowed = ["{url}"]') as server:
            beside("alone", server, requests, None, 0)
            huge = calls.body("sepsis", 40_000)
            beside(f"beside charts of {len(huge) / 1e6:.0f} MB", server, requests, load.post(PATH, huge), 1)
            large = [load.post(PATH, body) for body in calls.bodies("sepsis", 1000)]
            beside("of 1,000 Observations, beside two such charts", server, large, load.post(PATH, huge), 2)
            beside("beside 20 calls to a server that never answers", server, requests, load.post(PATH, waiting), 20)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000, help="for the memory; 0 leaves it out")
    count, requests = parser.parse_args().calls, [load.post(PATH, body) for body in calls.bodies("sepsis", 50)]
    with tempfile.TemporaryDirectory() as folder:
        start(Path(folder))
        scaling(Path(folder), requests)
        stalls(Path(folder), requests)
        if count:
            memory(Path(folder), requests, count)


if __name__ == "__main__":
    main()
