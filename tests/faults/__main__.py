"""`make faults`: breaks a sidecar under load and counts what is lost, then tampers with a log."""

import argparse
import multiprocessing
import sys
import time

from faults import table
from faults.plan import PARTS, attempt
from faults.trial import Outcome


def main():
    parser = argparse.ArgumentParser(prog="faults", description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, help="by default, all")
    parser.add_argument("--short", action="store_true", help="a few faults of each kind")
    parser.add_argument("--count", type=int, metavar="N", help="N faults for each part")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=3, help="sidecars at a time")
    options = parser.parse_args()
    began = time.monotonic()
    parts = {name: part for name, part in PARTS.items() if name in (options.parts or PARTS)}
    outcomes = {part.title: Outcome() for part in parts.values()}

    def counts(part):
        return [options.count] if options.count else part.short if options.short else part.full

    jobs = [
        (name, count, f"{options.seed} {name} {number}")
        for name, part in parts.items()
        for number, count in enumerate(counts(part))
    ]
    with multiprocessing.get_context("spawn").Pool(options.jobs, maxtasksperchild=1) as pool:
        for done, (name, outcome) in enumerate(pool.imap_unordered(attempt, jobs), 1):
            outcomes[parts[name].title] += outcome
            took = time.monotonic() - began
            print(f"{done} of {len(jobs)} done after {took:.0f} s: {name}", file=sys.stderr)
    for section in (table.faults, table.tampering, table.failures):
        if lines := list(section(outcomes)):
            print("", *lines, sep="\n")
    if any(outcome.lost or outcome.wrong for outcome in outcomes.values()):
        return 1
    return 3 if any(outcome.not_run for outcome in outcomes.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
