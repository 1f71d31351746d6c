"""What a period's bundle costs to export and to verify, beside `verify` of the whole log.

python benchmarks/bundles.py [SMALL LARGE]
"""

import subprocess
import sys
import tempfile
from copy import deepcopy
from itertools import cycle, groupby
from pathlib import Path

from verify import samples

from seamwitness.log import rows
from seamwitness.settings import Settings
from seamwitness.sink.lifecycle import Lifecycle
from seamwitness.sink.writer import Writer

RUN_ROWS = 1000
METER = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
    "u = resource.getrusage(resource.RUSAGE_CHILDREN);"
    "print(u.ru_utime + u.ru_stime, u.ru_maxrss / 1024)"
)
"""A child's peak starts at its parent's, so a small process stands between."""


def write(settings: Settings, some: list[rows.AnyRow], size: int) -> None:
    """Two agents take turns by the exchange, which is the most that a bundle has to skip."""
    traffic = [row for row in some if isinstance(row, rows.Request | rows.Detail)]
    exchanges = [[*same] for _, same in groupby(traffic, lambda r: getattr(r, "exchange", r.seq))]
    writer = Writer(settings.folder)
    lifecycle, runs = Lifecycle(writer, settings), {}
    for agent, (request, *details) in zip(cycle("ab"), cycle(deepcopy(exchanges))):
        run = runs[agent] = runs.get(agent) or lifecycle.open_run(agent)
        exchange = writer.add(request, "proxy", run=run)
        for row in details:
            row.exchange = exchange
            writer.add(row, "proxy", run=run)
        if run.count >= RUN_ROWS:
            lifecycle.close_run(runs.pop(agent), "idle")
            writer.checkpoint()
        if exchange >= size:
            return lifecycle.stop()


def measure(*arguments: object) -> tuple[float, ...]:
    command = [
        sys.executable,
        "-c",
        METER,
        sys.executable,
        "-m",
        "seamwitness",
        *map(str, arguments),
    ]
    return tuple(map(float, subprocess.check_output(command).split()))


def main(small: int = 100_000, large: int = 1_000_000) -> None:
    print("| Rows in the log | Command | CPU seconds | Times the first | Peak MiB |")
    print("|---|---|---|---|---|")
    some = samples()
    for size in (small, large):
        with tempfile.TemporaryDirectory() as name:
            data, file = Path(name, "data"), Path(name, "a.zip")
            write(Settings(data=data, certs=Path(name, "certs")), some, size)
            key = ("--key", data / "log.vkey")
            found = {
                "`verify DIR`": measure("verify", data, *key),
                "`export`": measure("export", "--agent=a", "--data", data, "--output", file),
                "`verify BUNDLE`": measure("verify", file, *key),
            }
            for command, (seconds, memory) in found.items():
                ratio = seconds / found["`verify DIR`"][0]
                print(f"| {size:,} | {command} | {seconds:.2f} | {ratio:.1f} | {memory:.0f} |")
            each = file.stat().st_size / (size / 2)
    print(f"The bundle has half of the rows, and {each:.0f} bytes for each.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
