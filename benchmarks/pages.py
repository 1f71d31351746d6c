"""How long each review page takes in a real sidecar, with a thousand rows and with a million.

python benchmarks/pages.py [ROWS]

Half of the rows are one run's. The others are in runs of twenty, which all wait for an owner.
"""

import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx2
from startup import CACHE, fill, opened
from verify import samples

from harness import API_TOKEN, Sidecar
from seamwitness.log import rows
from seamwitness.sink import messages as m

SHORT_RUN, AGENTS, ROUNDS = 20, 10, 20
CHARTER = rows.Charter(promise="Fix the failing test", assumptions=["It is right"], owner="On Call")


def build(home: Path, size: int) -> dict[str, str]:
    """Gives the pages' paths."""
    (writer, lifecycle), some = opened(home), samples()

    def add_run(agent: str, count: int) -> tuple[str, int]:
        run = lifecycle.open_run(agent, m.OpenRun(agent, "0", charter=CHARTER))
        last = fill(writer, run, some, count - 3)
        lifecycle.close_run(run, "operator")
        return run.id, last

    long, last = add_run("long", size // 2)
    for n in range(size // 2 // SHORT_RUN):
        short, _ = add_run(f"agent-{n % AGENTS}", SHORT_RUN)
        if n % 250 == 0:
            writer.checkpoint()
            print(
                f"\rwrote {writer.state.signoffs.runs[short].first_row:,} rows",
                end="",
                file=sys.stderr,
            )
    print(file=sys.stderr)
    lifecycle.stop()
    return {
        "Attention": "",
        "All runs": "/runs",
        "One agent's runs": "/runs?agent=long",
        "A short run": f"/runs/{short}",
        "The long run": f"/runs/{long}",
        "The end of its timeline": f"/runs/{long}?from={max(last - 200, 0)}",
        "Its first exchange": f"/exchanges/{writer.state.signoffs.runs[long].first_row + 1}",
        "Health": "/health",
    }


def timed(client: httpx2.Client, path: str) -> float:
    began = time.perf_counter()
    client.get(f"/review{path}").raise_for_status()
    return 1000 * (time.perf_counter() - began)


def measure(size: int) -> tuple[int, float, dict[str, list[float]]]:
    CACHE.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=CACHE) as scratch:
        paths = build(Path(scratch), size)
        with (
            Sidecar(scratch) as sidecar,
            httpx2.Client(base_url=sidecar.api_url, trust_env=False, timeout=600) as client,
        ):
            client.post("/review/login", data={"token": API_TOKEN})
            first = timed(client, "")
            times = {
                name: [timed(client, path) for _ in range(ROUNDS)] for name, path in paths.items()
            }
            stored = int(sidecar.api.get("/v1/checkpoint").text.split()[1])
    return stored, first, times


def main(size: int = 1_000_000) -> None:
    (few, _, small), (many, first, large) = measure(1000), measure(size)
    print(f"| Page | {few:,} rows | {many:,} rows | Ratio | Slowest |\n|---|---|---|---|---|")
    for name, times in large.items():
        base, own = median(small[name]), median(times)
        print(f"| {name} | {base:.0f} ms | {own:.0f} ms | {own / base:.1f} | {max(times):.0f} ms |")
    print(f"\nThe first page after the start took {first:.0f} ms.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
