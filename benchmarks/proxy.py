"""Seamwitness beside stock mitmdump, in interleaved rounds on loopback: `make bench`."""

import asyncio
import multiprocessing
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import psutil
import traffic
from traffic import Load

from seamwitness import authority

ROUNDS = 5
ON_DISK = Path(sys.prefix)
"""Beside the checkout, since the system's temporary folder may be in memory."""
LOADS = [
    Load("4 KB, 32 connections", 32, 3000),
    Load("4 KB, 1 connection", 1, 600),
    Load("200 KB history, 32 connections", 32, 600, tool_results=100),
    Load("100 events, 32 connections", 32, 400, stream=True),
]
STREAMING_ADDON = """
def responseheaders(flow):
    flow.response.stream = "event-stream" in flow.response.headers.get("content-type", "")
"""


@dataclass(frozen=True)
class Contender:
    process: psutil.Process
    port: int
    ca: Path

    def cpu_seconds(self) -> float:
        processes = [self.process, *self.process.children(recursive=True)]
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    def measure(self, load: Load, upstream_port: int) -> tuple[float, float]:
        """Requests a second, and milliseconds of CPU per exchange."""
        cpu, start = self.cpu_seconds(), time.perf_counter()
        asyncio.run(traffic.apply(load, self.port, upstream_port, self.ca))
        elapsed = time.perf_counter() - start
        return load.requests / elapsed, 1000 * (self.cpu_seconds() - cpu) / load.requests


@contextmanager
def started(command: list[str], folder: Path, ca: str) -> Iterator[Contender]:
    """The command's last argument is the flag for its port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    program = Path(sys.executable).with_name(command[0])
    process = subprocess.Popen([program, *command[1:], str(port)], cwd=folder, env={})
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0 and (folder / ca).exists():
                    break
            time.sleep(0.1)
        yield Contender(psutil.Process(process.pid), port, folder / ca)
    finally:
        process.terminate()
        process.wait()


@contextmanager
def stand_in(folder: Path) -> Iterator[int]:
    """Gives its port, and leaves its CA in the folder as root.pem."""
    ca = authority.new_ca()
    (folder / "root.pem").write_text(ca.public_pem())
    (folder / "server.pem").write_text(authority.issue(ca, "localhost").pem())
    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        arguments = (listener, folder / "server.pem")
        multiprocessing.Process(target=traffic.provide, args=arguments, daemon=True).start()
        yield listener.getsockname()[1]


def fsync_ms(folder: Path) -> float:
    times = []
    with (folder / "probe").open("wb", buffering=0) as file:
        for _ in range(50):
            file.write(bytes(4096))
            start = time.perf_counter()
            os.fsync(file.fileno())
            times.append(1000 * (time.perf_counter() - start))
    return median(times)


def recorded(folder: Path) -> int:
    with closing(sqlite3.connect(f"file:{folder / 'data' / 'log.db'}?mode=ro", uri=True)) as db:
        return int(db.execute("SELECT count(*) FROM exchanges WHERE output_tokens").fetchone()[0])


def compare(load: Load, stock: Contender, ours: Contender, port: int, folder: Path) -> str:
    for contender in (stock, ours):
        contender.measure(replace(load, requests=100), port)  # Warm-up.
    before = recorded(folder)
    rounds = [(stock.measure(load, port), ours.measure(load, port)) for _ in range(ROUNDS)]
    if (missing := before + ROUNDS * load.requests - recorded(folder)) != 0:
        raise SystemExit(f"the log is {missing} exchanges short")
    cells = [load.name]
    for figure, digits in ((0, 0), (1, 2)):
        cells += [f"{median(r[who][figure] for r in rounds):.{digits}f}" for who in (0, 1)]
        ratios = [own[figure] / theirs[figure] for theirs, own in rounds]
        cells.append(f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=ON_DISK)))
        port = stack.enter_context(stand_in(folder))
        (folder / "streaming.py").write_text(STREAMING_ADDON)

        mitmdump = ["mitmdump", "-q", "-s", "streaming.py", "--listen-host=127.0.0.1"]
        mitmdump += ["--set=confdir=stock", "--set=ssl_verify_upstream_trusted_ca=root.pem", "-p"]
        serve = ["seamwitness", "serve", "--allow=localhost", "--upstream-ca=root.pem"]
        serve += ["--api-port=0", "--proxy-port"]
        stock = stack.enter_context(started(mitmdump, folder, "stock/mitmproxy-ca-cert.pem"))
        ours = stack.enter_context(started(serve, folder, "certs/ca.pem"))

        print(f"{os.cpu_count()} cores, fsync {fsync_ms(folder):.2f} ms, {ROUNDS} rounds\n")
        print("| Load | Stock, req/s | Ours | Ratio | Stock, CPU ms | Ours | Ratio |")
        print("|---|---|---|---|---|---|---|")
        for load in LOADS:
            print(compare(load, stock, ours, port, folder), flush=True)


if __name__ == "__main__":
    main()
