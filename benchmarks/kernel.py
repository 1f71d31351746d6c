"""What the kernel's observer costs an agent. It needs root, and is skipped without."""

import json
import os
import resource
import sqlite3
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from statistics import median, quantiles

from rig import contenders, machine
from rig.rounds import print_head, print_row, rotated
from rig.standin import PACE, stand_in

from seamwitness.observers.kernel import cgroups
from seamwitness.settings import Settings
from seamwitness.sink import client, messages

ROUNDS = 15
MODES = {"none": None, "beside a proxy": [], "with no proxy": ["--no-proxy"]}
TOOL = "mkdir t; grep -rc import {source} > t/counts; sort t/counts > t/sorted; rm -r t"
PACED, TURN, CALL = "A turn, events 8 ms apart", "A turn, events at once", "A call, events at once"
STEPS = {PACED: 1, TURN: 8, CALL: 10, "10 program starts": 20, "5,000 system calls": 20}


def work(port: str) -> None:
    """The agent. For each line that it reads, it prints what each load took."""
    import anthropic

    history = [{"role": "user", "content": "word " * 400}] * 100
    source = Path(cgroups.__file__).parents[2] / "wire"

    def call(pace_ms: int = 0) -> None:
        system = f"{PACE.decode()}{pace_ms:05}"
        body = {"stream": True, "model": "m", "max_tokens": 100, "messages": history}
        for _ in sdk.messages.create(system=system, **body):
            pass

    def turn(pace_ms: int = 0) -> None:
        call(pace_ms)
        subprocess.run(TOOL.format(source=source), shell=True, check=True)

    steps = (
        partial(turn, 8),
        turn,
        call,
        lambda: [subprocess.run("/bin/true") for _ in range(10)],
        lambda: [os.access(".", os.F_OK) for _ in range(5000)],
    )
    for _ in sys.stdin:
        with anthropic.Anthropic(base_url=f"https://localhost:{port}", api_key="sk-ant-") as sdk:
            call()
            found = [_taken(step, times) for step, times in zip(steps, STEPS.values(), strict=True)]
        print(json.dumps(dict(zip(STEPS, found, strict=True))), flush=True)


def _taken(step: Callable[[], object], times: int) -> tuple[float, float]:
    """Its time, and its CPU over that of a fixed sum beside it: a machine's speed drifts."""
    seconds, shares = [], []
    for _ in range(times):
        before, cpu, start = _yardstick(), _own_cpu(), time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
        shares.append((_own_cpu() - cpu) / (before + _yardstick()))
    return median(seconds), median(shares)


def _yardstick() -> float:
    began = time.process_time()
    sum(len(str(n)) for n in range(20_000))
    return time.process_time() - began


def _own_cpu() -> float:
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


@contextmanager
def observed(folder: Path, cgroup: Path, port: int, flags: list[str]) -> Iterator[None]:
    """Attached anew each time, since probes on system calls cost every process a little."""
    command = [Path(sys.executable).with_name("seamwitness"), "kernel", "watch", cgroup, *flags]
    command += [f"--direct=localhost:{port}", "--allow=localhost", "--upstream-ca=root.pem"]
    data = Settings(data=folder / "data").folder
    with subprocess.Popen(command, cwd=folder, env={}, stderr=subprocess.PIPE) as watcher:
        try:
            if b"Watching" not in (said := watcher.stderr.readline()):
                raise SystemExit(said.decode())
            run = client.ask(data, messages.OpenRun("default", os.urandom(8).hex())).run
            yield
            client.ask(data, messages.CloseRun(run))
        finally:
            watcher.terminate()


def started(folder: Path, cgroup: Path, port: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, __file__, str(port)],
        cwd=folder,
        env={"SSL_CERT_FILE": "root.pem", "PATH": os.defpath},
        preexec_fn=partial((cgroup / "cgroup.procs").write_text, "0"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    )


def check(folder: Path) -> None:
    with closing(sqlite3.connect(f"file:{folder / 'data' / 'log.db'}?mode=ro", uri=True)) as db:
        query = "SELECT count(*) FROM rows WHERE json_extract(body, '$.kind') = 'dropped'"
        (drops,) = db.execute(query).fetchone()
        (answered,) = db.execute("SELECT count(*) FROM exchanges WHERE output_tokens").fetchone()
    if drops or answered != ROUNDS * (1 + STEPS[PACED] + STEPS[TURN] + STEPS[CALL]):
        raise SystemExit("the observer dropped events, or the log lacks exchanges")


def main() -> None:
    if os.geteuid():
        return print("The kernel's benchmark needs root.")
    with ExitStack() as stack:
        folder = stack.enter_context(machine.scratch())
        port, cgroup = stack.enter_context(stand_in(folder)), cgroups.temporary()
        stack.enter_context(contenders.serving(folder, port, "--workers=1", home=folder))
        rounds, cgroup, names = defaultdict(list), stack.enter_context(cgroup), [*MODES]
        agent = stack.enter_context(started(folder, cgroup, port))
        for number in range(ROUNDS):
            print(f"\rRound {number + 1} of {ROUNDS}", end="", file=sys.stderr, flush=True)
            for name in rotated(names, number):
                flags = MODES[name]
                with nullcontext() if flags is None else observed(folder, cgroup, port, flags):
                    agent.stdin.write(b"\n")
                    rounds[name].append(json.loads(agent.stdout.readline()))
        check(folder)
    print("\n\nOver no observer: medians, with quartiles.")
    print_head("Load", "Figure", *names[1:])
    for load in STEPS:
        for figure, at in ("Time", 0), ("CPU", 1):
            if at or load == PACED:
                print_row([load, figure, *(_ratio(rounds, name, load, at) for name in names[1:])])
    return None


def _ratio(rounds: dict[str, list[dict]], name: str, load: str, at: int) -> str:
    pairs = zip(rounds[name], rounds["none"], strict=True)
    low, middle, high = quantiles(own[load][at] / none[load][at] for own, none in pairs)
    return f"{middle:.3f} ({low:.2f} to {high:.2f})"


if __name__ == "__main__":
    work(sys.argv[1]) if sys.argv[1:] else main()
