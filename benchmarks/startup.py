"""How long `serve` takes until /healthz is 200 and a named token has opened a run, at two sizes.

python benchmarks/startup.py [SMALL LARGE] [--views]

Each log is built once, by the real writer, in $XDG_CACHE_HOME/seamwitness-benchmarks: about 7 GB
for ten million rows. To halve that work, its first rows share one signature: the tree and the
checkpoints are real, and a start reads no signature of a row that a checkpoint covers. The rows
before a crash are signed. `--views` also has the API load the smaller log, under health checks.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path
from statistics import median
from threading import Thread
from unittest.mock import patch

import httpx2
import psutil
from verify import samples

from harness import COMMAND, clean_environment, free_port
from seamwitness.errors import SeamwitnessError
from seamwitness.layout import DataFolder
from seamwitness.log import rows
from seamwitness.log.store import Store
from seamwitness.runs.admission import token_digest
from seamwitness.runs.state import OpenRun
from seamwitness.settings import Settings
from seamwitness.sink import messages as m
from seamwitness.sink import snapshot
from seamwitness.sink.lifecycle import Lifecycle
from seamwitness.sink.writer import Writer

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "seamwitness-benchmarks"
TOKEN = "swa_of-the-benchmark"
AGENTS, RUN_ROWS, CHECKPOINT_ROWS, STARTS = 10, 1000, 5000, 3


def fill(writer: Writer, run: OpenRun, some: list[rows.AnyRow], count: int) -> int:
    """Begins exchanges until the run has so many rows, and gives the last."""
    exchange = 0
    while True:
        for row in map(copy, some):
            if isinstance(row, rows.Detail):
                row.exchange = exchange
                writer.add(row, "proxy", run=run)
            elif run.count < count:
                exchange = writer.add(row, "proxy", run=run)
            else:
                return exchange
        writer.checkpoint()


def add_traffic(writer: Writer, lifecycle: Lifecycle, count: int) -> None:
    """Runs with a token each, which the state remembers, of a thousand rows."""
    some, ended = samples(), 0
    for n in range(count // RUN_ROWS):
        agent = f"agent-{n % AGENTS}"
        run = lifecycle.open_run(agent, m.OpenRun(agent, os.urandom(32).hex()))
        fill(writer, run, some, RUN_ROWS - 4)
        lifecycle.close_run(run, "operator")
        if (ended := ended + RUN_ROWS) % CHECKPOINT_ROWS == 0:
            writer.checkpoint()
        if ended % 500_000 == 0:
            print(f"wrote {ended:,} of {count:,} rows", file=sys.stderr)


def opened(home: Path) -> tuple[Writer, Lifecycle]:
    settings = Settings(data=home / "data", certs=home / "certs")
    writer = Writer(settings.folder, certs=settings.certs)
    return writer, Lifecycle(writer, settings)


def built(size: int) -> Path:
    home = CACHE / str(size)
    if (home / "built").exists():
        with suppress(SeamwitnessError):  # Else its format has changed.
            opened(home)[1].stop()
            return home
    shutil.rmtree(home, ignore_errors=True)
    (home / "ledgers").mkdir(parents=True)
    writer, lifecycle = opened(home)
    token = rows.ApiTokenAdded(name="bench", role="operate", token_sha256=token_digest(TOKEN))
    writer.add(token, "api")
    signature = writer.keys.signer.signature(b"")
    with patch.object(writer.keys, "sign_row", lambda _: signature):
        add_traffic(writer, lifecycle, size)
    lifecycle.stop()
    (home / "built").touch()
    return home


def crash(home: Path) -> None:
    """At the worst moment: just before the next snapshot, and 4,000 rows after a checkpoint."""
    if not (child := os.fork()):
        writer, lifecycle = opened(home)
        add_traffic(writer, lifecycle, snapshot.EVERY - RUN_ROWS)
        writer.commit()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


@contextmanager
def serving(home: Path, *flags: str) -> Iterator[tuple[httpx2.Client, psutil.Process, float]]:
    port = free_port()
    command = [COMMAND, "serve", "--ledgers=ledgers", "--proxy-port=0", f"--api-port={port}"]
    headers = {"authorization": f"Bearer {TOKEN}"}
    with (
        (home / "output.txt").open("w") as output,
        httpx2.Client(
            base_url=f"http://127.0.0.1:{port}", headers=headers, trust_env=False, timeout=600
        ) as api,
    ):
        began = time.monotonic()
        process = subprocess.Popen(
            [*command, *flags], cwd=home, env=clean_environment(), stderr=output
        )
        try:
            while not is_healthy(api):
                assert process.poll() is None, (home / "output.txt").read_text()
                time.sleep(0.02)
            run = api.post("/v1/runs", json={"agent": "agent-0"}).raise_for_status().json()
            yield api, psutil.Process(process.pid), time.monotonic() - began
            api.post(f"/v1/runs/{run['id']}/close")
        finally:
            process.terminate()
            process.wait()


def is_healthy(api: httpx2.Client) -> bool:
    with suppress(httpx2.TransportError):
        return api.get("/healthz").status_code == 200
    return False


def start(home: Path, crashed: bool) -> float:
    if crashed:
        crash(home)
    with serving(home) as (_, _, seconds):
        return seconds


def ask_until_loaded(api: httpx2.Client) -> None:
    while "still reading" in api.get("/v1/exchanges?limit=1").text:
        pass


def view(home: Path) -> None:
    size = Store.for_reading(DataFolder(home / "data").log).size()
    with serving(home, f"--history-rows={2 * size}") as (api, process, _):
        began, slowest = time.monotonic(), 0.0
        (asking := Thread(target=ask_until_loaded, args=[api])).start()
        while asking.is_alive():
            asked = time.monotonic()
            assert is_healthy(api)
            slowest = max(slowest, time.monotonic() - asked)
            asking.join(0.1)
        api.get("/v1/exchanges?limit=1").raise_for_status()
        seconds = time.monotonic() - began
        [own] = [child for child in process.children() if "api" in child.cmdline()]
        print(
            f"The API loaded {size:,} rows in {seconds:.1f} s, and then had"
            f" {own.memory_info().rss / 2**20:.0f} MiB. The slowest /healthz took {slowest:.2f} s."
        )


def main(small: int = 1_000_000, large: int = 10_000_000) -> None:
    homes = {size: built(size) for size in (0, small, large)}
    print("| Rows | After a stop | After a crash | Against an empty log |\n|---|---|---|---|")
    empty = None
    for size, home in homes.items():
        stopped = median(start(home, False) for _ in range(STARTS))
        crashed = median(start(home, True) for _ in range(STARTS)) if size else stopped
        empty = empty or stopped
        after_crash = f"{crashed:.2f} s" if size else ""
        ratio = max(stopped, crashed) / empty
        print(f"| {size:,} | {stopped:.2f} s | {after_crash} | {ratio:.2f} |", flush=True)
    if "--views" in sys.argv:
        view(homes[small])


if __name__ == "__main__":
    main(*(int(word) for word in sys.argv[1:] if word != "--views"))
