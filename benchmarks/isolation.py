"""What a quiet agent's calls suffer from another agent, and from heavy work in the API."""

import asyncio
import multiprocessing
import time
from argparse import ArgumentParser, Namespace
from collections import Counter, defaultdict
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from statistics import median, quantiles

import uvloop
from rig import contenders, loads, machine
from rig.client import FAILURES, Route
from rig.contenders import Sidecar
from rig.loads import Caller, Tally
from rig.neighbours import FLOODING, Neighbour
from rig.rounds import print_head, print_row, rotated, verdict
from rig.standin import stand_in

RATE, NEW_CONNECTION_EVERY, KEPT = 50, 25, 8
PATIENCE = 20
"""Seconds, after which a call has failed."""
MOST_RISE, STARVED_MS = 1.5, 1000
OF_THE_API = ("diff", "export", "pages")
TITLES = {
    "nothing": "Nothing",
    "busy": "Some other program that keeps a core busy",
    "diff": "Diffs of {calls:,} calls",
    "flood": f"A flood on {FLOODING} connections",
    "export": "Exports of {calls:,} calls",
    "huge_bodies": "Bodies of {megabytes} MB",
    "pages": "The page of a run of {calls:,} calls",
    "idle": "{idle_connections:,} idle connections",
}
"""By the neighbour's method."""


@dataclass
class Seen:
    """Milliseconds from when each call was due, so that a stall counts against all that it held."""

    kept: list[float] = field(default_factory=list)
    new: list[float] = field(default_factory=list)
    failures: Counter[str] = field(default_factory=Counter)
    done: Counter[str] = field(default_factory=Counter)

    @property
    def p99(self) -> float:
        return quantiles(self.kept, n=100, method="inclusive")[98]


async def call_steadily(route: Route, kept: list[Caller], until: asyncio.Future, seen: Seen) -> int:
    """On time, whether or not earlier calls were answered. Gives how many were."""
    free, tally, began = asyncio.Queue(), Tally(), time.perf_counter()
    for caller in kept:
        free.put_nowait(caller)

    async def call(due: float, new: bool) -> None:
        caller = Caller(loads.HANDSHAKES, route) if new else await free.get()
        try:
            async with asyncio.timeout(due + PATIENCE - time.perf_counter()):
                await caller.call(tally)
        except FAILURES as error:
            caller.close()
            seen.failures[repr(error)[:100]] += 1
        (seen.new if new else seen.kept).append(1000 * (time.perf_counter() - due))
        if not new:
            free.put_nowait(caller)

    async with asyncio.TaskGroup() as group:
        for n in count():
            due = began + n / RATE
            await asyncio.sleep(due - time.perf_counter())
            if until.done():
                break
            group.create_task(call(due, new=n % NEW_CONNECTION_EVERY == 0))
    return tally.exchanges


async def suffer(
    sidecar: Sidecar, neighbour: Neighbour, pool: Executor, cases: list[str], rounds: int
) -> dict[str, Seen]:
    found, loop = defaultdict(Seen), asyncio.get_running_loop()
    agent = sidecar.route.login.partition(":")[0]
    log = replace(
        sidecar.log, exchange=f"body ->> 'agent' = '{agent}' AND ({sidecar.log.exchange})"
    )
    await loop.run_in_executor(pool, neighbour.prepare)
    async with loads.callers(replace(loads.SMALL, connections=KEPT), sidecar.route) as kept:
        # Each worker loads the prices at its first call, which would spoil the baseline.
        await call_steadily(
            sidecar.route, kept, loop.run_in_executor(pool, neighbour.flood), Seen()
        )
        for turn in range(rounds):
            for case in rotated(cases, 2 * turn):
                end = log.end()
                await log.check(end, (await loads.apply(kept, 0)).exchanges)
                await sidecar.family.settled_cpu_seconds()
                end, seen = log.end(), found[case]
                noise = loop.run_in_executor(pool, getattr(neighbour, case))
                answered = await call_steadily(sidecar.route, kept, noise, seen)
                seen.done += noise.result()
                # A call that the client gave up may still be in the log.
                await log.check(end, max(answered, log.count(end)) if seen.failures else answered)
    return found


def print_table(found: dict[str, Seen], neighbour: Neighbour) -> None:
    print(
        f"\nThe quiet agent makes {RATE} calls of 4 KB a second, one in {NEW_CONNECTION_EVERY} on a"
        " new connection. Times are ms.\nTargets: the API's work leaves p99 within"
        f" {MOST_RISE} times its baseline;"
        f" another agent makes no call fail or take {STARVED_MS:,} ms."
    )
    titles = "Calls", "p50", "p99", "Worst", "p99 over baseline", "New connection, worst", "Failed"
    print_head("Beside it", "Which did", *titles, "Verdict")
    for case, title in TITLES.items():
        if seen := found.get(case):
            rise, failed = seen.p99 / found["nothing"].p99, seen.failures.total()
            met = (
                rise <= MOST_RISE if case in OF_THE_API else max(seen.kept + seen.new) < STARVED_MS
            )
            done = ", ".join(f"{n:,} {what}" for what, n in seen.done.items())
            times = [f"{ms:,.1f}" for ms in (median(seen.kept), seen.p99, max(seen.kept))]
            cells = [title.format(**vars(neighbour)), done, len(seen.kept) + len(seen.new), *times]
            cells += [f"{rise:.2f}", f"{max(seen.new):,.1f}", failed]
            print_row([*cells, "" if case in ("nothing", "busy") else verdict(met and not failed)])
    for case, seen in found.items():
        for error, times in seen.failures.items():
            print(f"{case}: {times} times {error}")


def record_history(home: Path, ledger: Path, calls: int) -> str:
    """Gives its run. It has a process of its own, which then gives the memory back."""
    import histories

    work = histories.Work("tools", tools=True)
    histories.write(ledger, work, histories.with_ids, range(calls))
    world = histories.World(home)
    work.play(world, range(calls))
    world.close_run()
    world.stop()
    return world.run


def main(options: Namespace) -> None:
    scale, rounds, seconds = (100, 1, 1) if options.quick else (1, options.rounds, 5)
    calls, spawn = options.calls // scale, multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        folder = stack.enter_context(machine.scratch())
        # With one stand-in, its own delays would count against the proxy.
        port, other = (stack.enter_context(stand_in(folder)) for _ in range(2))
        print(f"{machine.described(folder)}. {rounds} rounds, pooled.", flush=True)
        home, ledger = folder / "sidecar", folder / "ledger.jsonl"
        with ProcessPoolExecutor(1, spawn) as pool:
            run = pool.submit(record_history, home, ledger, calls).result()
        sidecar = stack.enter_context(contenders.seamwitness(folder, port, home=home))
        neighbour = Neighbour(
            replace(sidecar.for_new_agent("noisy"), port=other),
            sidecar.api_url,
            sidecar.api_token,
            ledger,
            calls,
            run,
            megabytes=100 // scale,
            idle_connections=2000 // scale,
            seconds=seconds,
        )
        pool = stack.enter_context(ProcessPoolExecutor(1, spawn))
        cases = ["nothing", *(options.cases or [*TITLES][1:])]
        found = uvloop.run(suffer(sidecar, neighbour, pool, cases, rounds))
    print_table(found, neighbour)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=[*TITLES][1:], help="by default, all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--calls", type=int, default=25_000, help="for the API to work on")
    parser.add_argument("--quick", action="store_true", help="only to see that it works")
    main(parser.parse_args())
