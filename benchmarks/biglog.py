"""The proxy's speed with ten million rows in the log, against that with none.

The log is made once, by the real writer and with a signature for each row, and is kept in
FOLDER/ROWS. It takes about 8 GB. Each comparison adds its own rows to it.
"""

import shutil
import sys
import time
from argparse import ArgumentParser
from pathlib import Path
from statistics import median

import uvloop
from rig import contenders, loads, machine
from rig.contenders import Sidecar
from rig.rounds import interleave, print_head, print_row, ratios, spread, verdict
from rig.standin import stand_in
from startup import add_traffic, opened

LOADS = [loads.SINGLE, loads.SMALL, loads.AGENT, loads.MCP]
LEAST = 0.95
"""Of the empty log's rate, to count as the same."""


def built(cache: Path, size: int) -> Path:
    home = cache.resolve() / str(size)
    if not (home / "signed").exists():
        if (home / "begun").exists():
            shutil.rmtree(home)
        home.mkdir(parents=True)  # Fails on a folder that is someone else's.
        (home / "begun").touch()
        began, (writer, lifecycle) = time.process_time(), opened(home)
        add_traffic(writer, lifecycle, size)
        lifecycle.stop()
        (home / "begun").rename(home / "signed")
        print(f"{size:,} rows took {time.process_time() - began:.0f} s of CPU", file=sys.stderr)
    return home


async def compare(large: Sidecar, empty: Sidecar, rounds: int, seconds: float) -> None:
    print(f"{large.log.end():,} rows over {empty.log.end()}. Target: a rate of at least {LEAST}.")
    print_head("Load", "Requests a second", "Median latency", "CPU", "Verdict")
    for load in LOADS:
        found = await interleave(load, [large, empty], rounds, seconds)
        each = [ratios(found, large.name, empty.name, of) for of in ("rate", "latency", "cpu")]
        print_row([load.name, *map(spread, each), verdict(median(each[0]) >= LEAST)])


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--only-make", action="store_true", help="make the log, and stop")
    parser.add_argument("--quick", action="store_true", help="only to see that it works")
    options = parser.parse_args()
    rows, rounds, seconds = (2000, 1, 0.1) if options.quick else (options.rows, 21, 0.7)
    home = built(options.folder, rows)
    if options.only_make:
        return
    with (
        machine.scratch(home.parent) as folder,  # Both logs are on one disk.
        stand_in(folder) as port,
        contenders.seamwitness(folder, port, home=home, name="large") as large,
        contenders.seamwitness(folder, port, name="empty") as empty,
    ):
        print(f"{machine.described(folder)}.\nMedians of {rounds} rounds, with ranges.")
        uvloop.run(compare(large, empty, rounds, seconds))


if __name__ == "__main__":
    main()
