"""What a person or an MCP client waits for: `--help`, and `mcp wrap` at its start and after.

Each is measured beside its baseline in interleaved rounds, with a real sidecar on loopback.
"""

import json
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median

ROUNDS = 11
MESSAGES = 30
"""Of each kind, in each round."""
ON_DISK = Path(sys.prefix)
"""Beside the checkout, since the system's temporary folder may be in memory."""
COMMAND = str(Path(sys.executable).with_name("seamwitness"))
SERVER_CODE = """
import json, os, sys, time
for line in sys.stdin.buffer:
    now, asked = time.clock_gettime(time.CLOCK_MONOTONIC), json.loads(line)
    if "id" in asked:
        answer = {"id": asked["id"], "result": {"content": [{"type": "text", "text": "x" * 200}]}}
    else:
        answer = {"method": "notifications/message", "params": {"level": "info", "data": "x"}}
    answer.get("result", answer.get("params"))["_meta"] = {"at": now}
    os.write(1, json.dumps({"jsonrpc": "2.0", **answer}).encode() + b"\\n")
"""
"""It answers every line, and says when it came, so that each direction has a time of its own."""
SERVER = [sys.executable, "-c", SERVER_CODE]
WRAPPED = [COMMAND, "mcp", "wrap", "--name=bench", "--", *SERVER]
HELP, START = "`--help`", "`mcp wrap`, to the first answer"
TRIPS = {
    ("A call", "Its result"): "tools/call",
    ("A client's notification", "A server's notification"): "notifications/roots/list_changed",
}

type Figures = dict[str, float]
"""Milliseconds."""


def now() -> float:
    return time.clock_gettime(time.CLOCK_MONOTONIC)


@contextmanager
def sidecar(folder: Path) -> Iterator[dict[str, str]]:
    """Gives an agent's variables. They are all that a command gets, so its bytecode is cached."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    variables = {"HOME": str(folder)}
    serve = [COMMAND, "serve", "--api-port=0", f"--proxy-port={port}"]
    with subprocess.Popen(serve, cwd=folder, env=variables) as process:
        try:
            health = [COMMAND, "health"]
            while subprocess.run(health, cwd=folder, env=variables, capture_output=True).returncode:
                if process.poll() is not None:
                    raise SystemExit("the sidecar did not start")
                time.sleep(0.5)
            proxy, ca = f"http://127.0.0.1:{port}", str(folder / "certs" / "ca.pem")
            yield variables | {"HTTPS_PROXY": proxy, "SSL_CERT_FILE": ca}
        finally:
            process.terminate()


def trip(server: subprocess.Popen[bytes], method: str, number: int) -> tuple[float, float]:
    """The milliseconds of a message's way to the server, and of the answer's way back."""
    assert server.stdin and server.stdout
    message: dict[str, object] = {"jsonrpc": "2.0", "method": method}
    if not method.startswith("notifications/"):
        message["id"] = number
    if method == "tools/call":
        message["params"] = {"name": "read", "arguments": {"path": f"{number}.txt"}}
    line, sent = json.dumps(message).encode() + b"\n", now()
    os.write(server.stdin.fileno(), line)
    line, back = server.stdout.readline(), now()
    answer = json.loads(line)
    there = answer.get("result", answer.get("params"))["_meta"]["at"]
    return 1000 * (there - sent), 1000 * (back - there)


def measure(command: list[str], server: list[str], variables: dict[str, str]) -> Figures:
    start = now()
    subprocess.run(command, env=variables, stdout=subprocess.DEVNULL, check=True)
    figures = {HELP: 1000 * (now() - start)}
    start, pipe, times = now(), subprocess.PIPE, defaultdict(list)
    with subprocess.Popen(server, env=variables, stdin=pipe, stdout=pipe) as process:
        trip(process, "initialize", 0)
        figures[START] = 1000 * (now() - start)
        for number in range(1, MESSAGES + 1):
            for names, method in TRIPS.items():
                for name, spent in zip(names, trip(process, method, number), strict=True):
                    times[name].append(spent)
    return figures | {name: median(spent) for name, spent in times.items()}


def fsync_ms(folder: Path) -> float:
    times = []
    with (folder / "probe").open("wb", buffering=0) as file:
        for _ in range(50):
            file.write(bytes(4096))
            start = now()
            os.fsync(file.fileno())
            times.append(1000 * (now() - start))
    return median(times)


def check_log(folder: Path, sessions: int) -> None:
    """A notification is an exchange by itself; a request shares one with its answer."""
    calls, exchanges = sessions * MESSAGES, sessions * (1 + 3 * MESSAGES)
    sent = {"mcp_call": calls, "mcp_result": calls, "request": exchanges, "response": exchanges}
    query = (
        "SELECT json_extract(body, '$.kind'), count(*) FROM rows"
        " WHERE json_extract(body, '$.observer') = 'agent'"
        " AND json_extract(body, '$.outcome') IS NOT 'incomplete' GROUP BY 1"
    )
    with closing(sqlite3.connect(f"file:{folder / 'data' / 'log.db'}?mode=ro", uri=True)) as db:
        if (found := dict(db.execute(query))) != sent:
            raise SystemExit(f"the log should hold {sent}, but holds {found}")
    print(f"The log holds all {sessions * (2 + 4 * MESSAGES):,} messages.")


def in_words(name: str, rounds: list[tuple[Figures, Figures]]) -> str:
    baseline, ours = ([figures[name] for figures in side] for side in zip(*rounds, strict=True))
    added = [own - theirs for theirs, own in zip(baseline, ours, strict=True)]
    target, digits = {HELP: (150, 0), START: (200, 0)}.get(name, (1, 2))
    judged, what = (ours, "in all") if name == HELP else (added, "added")
    cells = [
        f"{median(each):.{digits}f} ({min(each):.{digits}f} to {max(each):.{digits}f})"
        for each in (baseline, ours, added)
    ]
    verdict = "met" if median(judged) < target else "missed"
    return f"| {name} | {' | '.join(cells)} | Under {target} {what}: {verdict} |"


def main() -> None:
    with tempfile.TemporaryDirectory(dir=ON_DISK) as name:
        folder = Path(name)
        with sidecar(folder) as variables:
            rounds = [
                (
                    measure([sys.executable, "-c", "pass"], SERVER, variables),
                    measure([COMMAND, "--help"], WRAPPED, variables),
                )
                for _ in range(1 + ROUNDS)
            ][1:]  # The first is a warm-up.
        check_log(folder, 1 + ROUNDS)
        print(f"{os.cpu_count()} cores, fsync {fsync_ms(folder):.2f} ms, {ROUNDS} rounds")
    print("The baselines are `python -c pass` and the server unwrapped.\n")
    print("| Median ms (least to most) | Baseline | Ours | Added | Target |")
    print("|---|---|---|---|---|")
    for name in rounds[0][0]:
        print(in_words(name, rounds))


if __name__ == "__main__":
    main()
