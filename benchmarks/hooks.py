"""CPU and latency of a hook call: labcue, the floor and HealthChain, taking turns.

    python -m benchmarks.hooks

HealthChain is installed once, into build/healthchain. One client sends one call after another, and each gets a card.
CPU is the server's own, with its database thread.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks import calls, load
from tests.support import tokens
from tests.support.outside import ROOT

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
    return (load.post(path, body, alg and tokens.token(alg=alg)) for body in cycle(bodies))


def turn(server, request, seconds):
    """CPU seconds, and each call's time."""
    with load.Client(server.port) as client:
        before, times = server.cpu, []
        while sum(times) < seconds:
            times.append(client.card(next(request)))
    # For the last of the log to be written.
    time.sleep(0.15)
    return server.cpu - before, times


def compare(title, entrants, rounds, seconds):
    cpu, times = defaultdict(list), defaultdict(list)
    for round in range(rounds + 1):
        for name, (server, request) in entrants.items():
            spent, its = turn(server, request, seconds if round else seconds / 4)
            if round:
                cpu[name].append(spent / len(its))
                times[name] += its
    for name in entrants:
        p50, p99 = 1000 * np.quantile(times[name], [0.5, 0.99])
        ratios = np.array(cpu[name]) / cpu["floor"]
        low, ratio, high = np.quantile(ratios, [0.25, 0.5, 0.75])
        figures = f"{1000 * np.median(cpu[name]):.2f} | {ratio:.2f} ({low:.2f} to {high:.2f})"
        print(f"| {title} | {name} | {figures} | {p50:.1f} | {p99:.1f} | {len(times[name]):,} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[50, 500, 5000])
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--seconds", type=float, default=0.4, help="of each turn")
    parser.add_argument("--no-healthchain", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        floor = stack.enter_context(rival(sys.executable, folder, "floor:app"))
        tuned = stack.enter_context(rival(sys.executable, folder, "floor:tuned", "--factory"))
        typed = (
            None if options.no_healthchain else stack.enter_context(rival(healthchain_python(), folder, "typed:app"))
        )
        plain = stack.enter_context(load.labcue(folder / "plain"))
        signed = stack.enter_context(load.labcue(folder / "signed", settings=tokens.trusting(folder)))

        print("| Observations | Server | CPU, ms | Over the floor | p50, ms | p99, ms | Calls |")
        print("|---" * 7 + "|")
        for size in options.sizes:
            sepsis, kidney, path = calls.bodies("sepsis", size), calls.bodies("kidney", size), "/cds-services/sepsis"
            entrants = {
                "floor": (floor, requests(path, sepsis)),
                "floor, tuned": (tuned, requests(path, sepsis)),
                "labcue, sepsis": (plain, requests(path, sepsis)),
                "labcue, kidney": (plain, requests("/cds-services/kidney", kidney)),
            }
            if typed:
                entrants["HealthChain"] = (typed, requests("/cds/cds-services/any", sepsis))
            for alg in tokens.KEYS if size == options.sizes[0] else ():
                entrants[f"labcue, sepsis, {alg}"] = (signed, requests(path, sepsis, alg))
            compare(f"{size:,} ({len(sepsis[0]) // 1000:,} kB)", entrants, options.rounds, options.seconds)


if __name__ == "__main__":
    main()
