"""`make accuracy`: plants lies in honest ledgers, and counts those that a finding names."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor

from rich.console import Console
from rich.progress import track

import samples
from accuracy import cases, dialects, sessions, table
from agents import live

NATIVE_SESSIONS = 16
WHILE_WORKING = {
    "honest, cut at a moment": (live.cuts, live.PAIRS),
    "honest, Esc in mid-stream": (live.escapes, live.ESCAPABLE),
    "honest, idle between runs": (live.idles, live.PAIRS),
}


def planted(session, seed):
    return list(cases.run(session, seed))


def watched(kind, name, source):
    format = dialects.of(name, source)[0] if source else "several sources"
    made = []
    for what, reports in WHILE_WORKING[kind][0](name, source):
        said = [finding.summary for finding in live.alarms(name, reports)]
        outcome = "false alarm" if said else "quiet"
        made.append(cases.Case(format, kind, what, f"{name}/{source}", outcome, said))
    return made


def main():
    parser = argparse.ArgumentParser(prog="accuracy", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    seed = parser.parse_args().seed
    if not samples.NAMES:
        print(f"{samples.FOLDER} has no samples, so only native ledgers are tried.")
    honest = [*sessions.recorded(), *(sessions.native(seed, n) for n in range(NATIVE_SESSIONS))]
    with ProcessPoolExecutor() as pool:
        jobs = [pool.submit(planted, session, seed) for session in honest]
        for kind, (_, pairs) in WHILE_WORKING.items():
            jobs += [pool.submit(watched, kind, *pair) for pair in pairs]
        waited = track(jobs, "Judging", console=Console(stderr=True))
        found = [case for job in waited for case in job.result()]
    print(*table.lines(found), sep="\n")
    faults = table.faults(found)
    for case in faults:
        print(f"\nFAULT {case.about}: {case.kind}, {case.manner}: {case.outcome}")
        print(*(f"  {said}" for said in case.said[:3]), sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
