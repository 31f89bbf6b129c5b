"""CPU and latency of a hook call: labcue, the floor and HealthChain, taking turns.

    python -m benchmarks.hooks [--charts ../shared/data/fhir]

HealthChain is installed once, into build/healthchain. One client sends one call after another, and each of a
synthetic chart gets a card. CPU is the server's own, with its database thread.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle, product
from pathlib import Path

import numpy as np

from benchmarks import calls, load, public_charts
from labcue.cds.catalog import Catalog
from labcue.cds.settings import Settings
from tests.support import tokens
from tests.support.outside import ROOT

MIMIC_MAP = (ROOT / "examples/mimic.toml").read_text()
HEALTHCHAIN = "healthchain==0.16.1"


def healthchain_python():
    if not (done := ROOT / "build/healthchain/installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", done.parent], check=True)
        subprocess.run([done.parent / "bin/pip", "install", "--quiet", HEALTHCHAIN], check=True)
        done.touch()
    return done.parent / "bin/python"


def rival(python, folder, *target):
    options = ["--app-dir", ROOT / "benchmarks/rivals", "--http", "h11", "--no-access-log", "--timeout-keep-alive", 75]
    return load.running([python, "-m", "uvicorn", *target, "--port", port := load.free_port(), *options], port, folder)


def requests(path, bodies, alg=None):
    return ([load.post(path, body, alg and tokens.token(alg=alg, aud=tokens.PUBLIC + path))] for body in cycle(bodies))


def three_calls(size, alg):
    """The opening of one chart, by a call to each service."""
    each = [requests(f"/cds-services/{name}", calls.bodies(name, size, chart="all"), alg) for name in calls.READ]
    return ([one for [one] in opening] for opening in zip(*each, strict=False))


def turn(server, request, seconds, needs_card):
    """CPU seconds, and each call's time."""
    with load.Client(server.port) as client:
        before, times = server.cpu, []
        while sum(times) < seconds:
            opening, start = next(request), time.perf_counter()
            answers = [client.send(one) for one in opening]
            times.append(time.perf_counter() - start)
            assert all(status == 200 for status, _ in answers), answers
            assert b'"summary"' in answers[0][1] or not needs_card
    # For the last of the log to be written.
    time.sleep(0.15)
    return server.cpu - before, times


def compare(title, entrants, rounds, seconds, *, needs_card=True):
    cpu, times = defaultdict(list), defaultdict(list)
    for round in range(rounds + 1):
        for name, (server, request) in entrants.items():
            spent, its = turn(server, request, seconds if round else seconds / 4, needs_card)
            if round:
                cpu[name].append(spent / len(its))
                times[name] += its
    for name in entrants:
        p50, p99 = 1000 * np.quantile(times[name], [0.5, 0.99])
        ratios = np.array(cpu[name]) / cpu["floor"]
        low, ratio, high = np.quantile(ratios, [0.25, 0.5, 0.75])
        figures = f"{1000 * np.median(cpu[name]):.2f} | {ratio:.2f} ({low:.2f} to {high:.2f})"
        print(f"| {title} | {name} | {figures} | {p50:.1f} | {p99:.1f} | {len(times[name]):,} |", flush=True)


def under_load(server, make, seconds, clients=16):
    """CPU seconds for a call, while so many clients call at once. The tokens are signed beforehand."""
    batches = [[next(make)[0] for _ in range(int(seconds * 400 / clients))] for _ in range(clients)]

    def send(batch):
        with load.Client(server.port) as client:
            for request in batch:
                client.card(request)

    before = server.cpu
    with ThreadPoolExecutor(clients) as threads:
        list(threads.map(send, batches))
    time.sleep(0.15)
    return (server.cpu - before) / sum(map(len, batches))


def signing(plain, signed, bodies, rounds):
    path = "/cds-services/sepsis"
    makers = {alg: requests(path, bodies, alg) for alg in (None, *tokens.KEYS)}
    spent = np.array(
        [[under_load(signed if alg else plain, make, 1) for alg, make in makers.items()] for _ in range(rounds)]
    )
    for alg, ratio in zip(tokens.KEYS, np.median(spent[:, 1:] / spent[:, :1], axis=0), strict=True):
        print(f"Under 16 clients, a call signed with {alg} takes {ratio:.2f} times the CPU of an unsigned one.")


def on_public_charts(floor, plain, options):
    services = Catalog(settings := Settings(**tomllib.loads(MIMIC_MAP))).services
    for source in (public_charts.synthea, public_charts.mimic):
        charts = list(source(options.charts))
        for size, name in product(options.sizes, ("sepsis", "kidney")):
            read = services[name].needs.analytes
            codes = {code for (_, code), mapped in settings.site.code_map.items() if mapped.analyte.name in read}
            if bodies := public_charts.bodies(charts, codes, size):
                entrants = {
                    one: (server, requests(f"/cds-services/{name}", bodies))
                    for one, server in (("floor", floor), (name, plain))
                }
                title = (
                    f"{size:,} of {source.__name__}, {len(bodies)} charts "
                    f"({sum(map(len, bodies)) // len(bodies) // 1000:,} kB)"
                )
                compare(title, entrants, options.rounds, options.seconds, needs_card=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[50, 500])
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=0.4, help="of each turn")
    parser.add_argument("--no-healthchain", action="store_true")
    parser.add_argument("--charts", type=Path, help="the folder that holds synthea and mimic-demo")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        floor = stack.enter_context(rival(sys.executable, folder, "floor:app"))
        typed = (
            None if options.no_healthchain else stack.enter_context(rival(healthchain_python(), folder, "typed:app"))
        )
        plain = stack.enter_context(load.labcue(folder / "plain"))
        signed = stack.enter_context(load.labcue(folder / "signed", settings=tokens.trusting(folder)))

        print("| Observations | Server | CPU, ms | Over the floor | p50, ms | p99, ms | Calls |")
        print("|---" * 7 + "|")
        for size in options.sizes:
            for is_lean in (False, True):
                sepsis, kidney = (calls.bodies(name, size, is_lean=is_lean) for name in ("sepsis", "kidney"))
                entrants = {
                    "floor": (floor, requests("/cds-services/sepsis", sepsis)),
                    "sepsis": (plain, requests("/cds-services/sepsis", sepsis)),
                    "kidney": (plain, requests("/cds-services/kidney", kidney)),
                }
                compare(f"{size:,} ({len(sepsis[0]) // 1000:,} kB)", entrants, options.rounds, options.seconds)
            whole = calls.bodies("all", size)
            entrants = {
                "floor": (floor, requests("/cds-services/all", whole)),
                "`all`, signed": (signed, requests("/cds-services/all", whole, "ES384")),
                "three calls, signed": (signed, three_calls(size, "ES384")),
                **({"HealthChain": (typed, requests("/cds/cds-services/any", whole))} if typed else {}),
            }
            compare(f"{size:,} ({len(whole[0]) // 1000:,} kB)", entrants, options.rounds, options.seconds)
        if options.charts:
            on_public_charts(floor, stack.enter_context(load.labcue(folder / "mapped", settings=MIMIC_MAP)), options)
        signing(plain, signed, calls.bodies("sepsis", 50), options.rounds)


if __name__ == "__main__":
    main()
