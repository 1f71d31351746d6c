"""What the kernel's observer costs an agent. It needs root, and is skipped without."""

import os
import resource
import sqlite3
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import quantiles

import psutil
from rig import contenders, machine
from rig.standin import stand_in

from seamwitness.observers.kernel import cgroups
from seamwitness.settings import Settings
from seamwitness.sink import client, messages

ROUNDS, REPEATS, CALLS = 21, 3, 10
MODES = {"none": None, "beside a proxy": [], "with no proxy": ["--no-proxy"]}
TOOL = "mkdir t; grep -rc import {source} > t/counts; sort t/counts > t/sorted; rm -r t"
LOADS = ("agent", "streams", "programs", "system calls")


def work(port: str) -> None:
    """The agent: for each load's name that it reads, it prints the time and CPU taken."""
    import anthropic

    sdk = anthropic.Anthropic(base_url=f"https://localhost:{port}", api_key="sk-ant-benchmark")
    history = [{"role": "user", "content": "word " * 400}] * 100
    source = Path(cgroups.__file__).parents[2]

    def call() -> None:
        body = {"stream": True, "model": "m", "max_tokens": 100, "messages": history}
        for _ in sdk.messages.create(**body):
            pass

    def turn() -> None:
        call()
        subprocess.run(TOOL.format(source=source), shell=True, check=True)

    loads = {
        "agent": (turn, CALLS),
        "streams": (call, CALLS),
        "programs": (partial(subprocess.run, "/bin/true"), 200),
        "system calls": (partial(os.stat, "."), 100_000),
    }
    for line in sys.stdin:
        step, count = loads[line.strip()]
        cpu, start = _own_cpu(), time.perf_counter()
        for _ in range(count):
            step()
        print(time.perf_counter() - start, _own_cpu() - cpu, flush=True)


def _own_cpu() -> float:
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


@contextmanager
def observed(folder: Path, cgroup: Path, port: int, flags: list[str]) -> Iterator[psutil.Process]:
    """Attached anew each time, since probes on system calls cost every process a little."""
    command = [Path(sys.executable).with_name("seamwitness"), "kernel", "watch", cgroup, *flags]
    command += [f"--direct=localhost:{port}", "--allow=localhost", "--upstream-ca=root.pem"]
    data = Settings(data=folder / "data").folder
    with psutil.Popen(command, cwd=folder, env={}, stderr=subprocess.PIPE) as watcher:
        try:
            if b"Watching" not in (said := watcher.stderr.readline()):
                raise SystemExit(said.decode())
            run = client.ask(data, messages.OpenRun("default", os.urandom(8).hex())).run
            yield watcher
            client.ask(data, messages.CloseRun(run))
        finally:
            watcher.terminate()


def one_round(folder: Path, cgroup: Path, port: int, flags: list[str] | None) -> dict[str, tuple]:
    """By load: the agent's time and CPU, at their least, and the observer's CPU."""
    with ExitStack() as stack:
        watcher = flags is not None and stack.enter_context(observed(folder, cgroup, port, flags))
        agent = subprocess.Popen(
            [sys.executable, __file__, str(port)],
            cwd=folder,
            env={"SSL_CERT_FILE": "root.pem", "PATH": os.defpath},
            preexec_fn=partial((cgroup / "cgroup.procs").write_text, "0"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        stack.enter_context(agent)

        def ask(load: str) -> list[float]:
            agent.stdin.write(f"{load}\n".encode())
            return [*map(float, agent.stdout.readline().split())]

        def watchers_cpu() -> float:
            time.sleep(0.3)  # Until it has caught up.
            return sum(watcher.cpu_times()[:2]) if watcher else 0

        ask("agent")
        found = {}
        for load in LOADS:
            before, taken = watchers_cpu(), [ask(load) for _ in range(REPEATS)]
            found[load] = (*map(min, zip(*taken, strict=True)), (watchers_cpu() - before) / REPEATS)
    return found


def check(folder: Path) -> None:
    with closing(sqlite3.connect(f"file:{folder / 'data' / 'log.db'}?mode=ro", uri=True)) as db:
        query = "SELECT count(*) FROM rows WHERE json_extract(body, '$.kind') = 'dropped'"
        (drops,) = db.execute(query).fetchone()
        (answered,) = db.execute("SELECT count(*) FROM exchanges WHERE output_tokens").fetchone()
    if drops or answered != ROUNDS * CALLS * (1 + 2 * REPEATS):
        raise SystemExit("the observer dropped events, or the log lacks exchanges")


def main() -> None:
    if os.geteuid():
        return print("The kernel's benchmark needs root.")
    with ExitStack() as stack:
        folder = stack.enter_context(machine.scratch())
        port, cgroup = stack.enter_context(stand_in(folder)), cgroups.temporary()
        stack.enter_context(contenders.serving(folder, port, "--workers=1", home=folder))
        rounds, cgroup, names = defaultdict(list), stack.enter_context(cgroup), [*MODES]
        for number in range(ROUNDS):
            print(f"\rRound {number + 1} of {ROUNDS}", end="", file=sys.stderr, flush=True)
            for name in names[number % 3 :] + names[: number % 3]:
                rounds[name].append(one_round(folder, cgroup, port, MODES[name]))
        check(folder)
    print("\n\n| Load | Observer | Agent's time | Agent's CPU | Observer's CPU |")
    print("|---|---|---|---|---|")
    for load in LOADS:
        for name in names[1:]:
            pairs = [(a[load], b[load]) for a, b in zip(rounds[name], rounds["none"], strict=True)]
            each = (quantiles(a[i] / b[min(i, 1)] for a, b in pairs) for i in range(3))
            cells = (f"{middle:.3f} ({low:.2f} to {high:.2f})" for low, middle, high in each)
            print(f"| {load} | {name} | {' | '.join(cells)} |")
    return None


if __name__ == "__main__":
    work(sys.argv[1]) if sys.argv[1:] else main()
