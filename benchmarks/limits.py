"""The memory that many open streams take, and the disk that an exchange takes."""

import asyncio
from argparse import ArgumentParser
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import uvloop
from rig import contenders, framing, loads, machine
from rig.client import Connection, Route
from rig.contenders import OURS, Contender, Log, Sidecar
from rig.loads import Caller
from rig.rounds import print_head, print_row, verdict
from rig.standin import stand_in

MOST_MIB, MOST_BYTES = 400, 3000
STREAMS = {
    "4 KB": replace(loads.BURST, pace_ms=2000),
    "200 KB history": replace(loads.AGENT, pace_ms=2000),
}
"""Slow enough to stay open until the stand-in is told to hurry."""
OPENING_AT_ONCE = 16


async def memory_with_streams(
    contender: Contender, direct: Route, load: loads.Load, count: int
) -> tuple[float, float]:
    """The most of several samples, taken while every stream is open and carries events."""
    gate, end = asyncio.Semaphore(OPENING_AT_ONCE), contender.log and contender.log.end()

    async def finish(caller: Caller, connection: Connection, head: bytes) -> None:
        with closing(connection):
            caller.check((await framing.read_body(head, connection.reader))[0])

    async def begin(phase: float) -> asyncio.Task[None]:
        async with gate:
            caller = Caller(load, contender.route, phase)
            connection = await Connection.open(contender.route)
            connection.send("/v1/messages", caller.body())
            return asyncio.create_task(finish(caller, connection, await connection.head()))

    streams = await asyncio.gather(*(begin(n / count) for n in range(count)))
    samples = []
    for _ in range(4):
        await asyncio.sleep(1)
        samples.append(contender.family.memory())
    if ended := sum(stream.done() for stream in streams):
        raise SystemExit(
            f"{ended} streams through {contender.name} ended before they were measured"
        )
    with closing(await Connection.open(direct)) as control:
        await control.post("/hurry", b"")
    await asyncio.wait_for(asyncio.gather(*streams), 300)
    if contender.log:
        await contender.log.check(end, count)
    return max(samples)


def print_memory(folder: Path, port: int, count: int) -> None:
    print(f"\n### {count:,} open streams\n\nMiB in all processes. Target: PSS under {MOST_MIB}.")
    print_head("Request", "Contender", "Idle PSS", "PSS", "RSS", "KiB a stream", "Verdict")
    direct = contenders.direct(folder, port).route
    for name, load in STREAMS.items():
        for start in contenders.stock, contenders.seamwitness:
            with start(folder, port) as contender:
                idle, _ = contender.family.memory()
                pss, rss = uvloop.run(memory_with_streams(contender, direct, load, count))
            sizes = [f"{size:.0f}" for size in (idle, pss, rss, 1024 * (pss - idle) / count)]
            judged = verdict(pss < MOST_MIB) if contender.name == OURS else ""
            print_row([name, contender.name, *sizes, judged])


def stored_bytes(sidecar: Sidecar) -> list[int]:
    """Of the log and of the erasable content: whole pages, with indexes and those in the WAL."""
    query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    paths = sidecar.log.path, sidecar.log.path.with_name("content.db")
    return [Log(path, "true").number(query) for path in paths]


async def print_sizes(sidecar: Sidecar, exchanges: int) -> None:
    print(f"\n### Bytes for an exchange\n\nTarget: at most {MOST_BYTES:,} of log.")
    print_head("Load", "Exchanges", "Rows each", "Log", "Erasable content", "Verdict")
    for load in loads.SMALL, loads.HISTORY, loads.AGENT, loads.BURST, loads.MCP, loads.SOCKET:
        async with loads.callers(load, sidecar.route) as crowd:
            # A conversation's first request here has all its earlier results, as if resumed.
            end = sidecar.log.end()
            await sidecar.log.check(end, (await loads.apply(crowd, 0)).exchanges)
            await sidecar.family.settled_cpu_seconds()
            end, before, count = sidecar.log.end(), stored_bytes(sidecar), 0
            while count < exchanges:
                count += (await loads.apply(crowd, 0.2)).exchanges
            await sidecar.log.check(end, count)
            await sidecar.family.settled_cpu_seconds()
            log, content = (
                (b - a) / count for a, b in zip(before, stored_bytes(sidecar), strict=True)
            )
            rows = (sidecar.log.end() - end) / count
        sizes = f"{count:,}", f"{rows:.2f}", f"{log:,.0f}", f"{content:,.0f}"
        print_row([load.name, *sizes, verdict(log <= MOST_BYTES)])


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only to see that it works")
    streams, exchanges = (20, 30) if parser.parse_args().quick else (1000, 1000)
    with machine.scratch() as folder, stand_in(folder) as port:
        print(f"{machine.described(folder)}.")
        print_memory(folder, port, streams)
        with contenders.seamwitness(folder, port, home=folder / "sizes") as sidecar:
            uvloop.run(print_sizes(sidecar, exchanges))


if __name__ == "__main__":
    main()
