"""Mixed traffic for half an hour. Memory, descriptors and the WALs must stay flat."""

import asyncio
import time
from argparse import ArgumentParser
from contextlib import AsyncExitStack, closing
from dataclasses import replace
from statistics import median

import uvloop
from rig import bodies, contenders, loads, machine
from rig.client import Connection, Route
from rig.contenders import Sidecar
from rig.loads import Caller
from rig.rounds import print_head, print_row, verdict
from rig.standin import stand_in

MIX = [replace(load, connections=4) for load in loads.LOADS if load != loads.SINGLE]
PAUSE, SPELLS = 0.1, 60
"""Seconds between a connection's calls. All connections are made anew for each spell."""
MOST_GROWTH = {"PSS, MiB": 1.05, "Descriptors": 1.05, "WALs, MiB": 1.25}

type Sample = dict[str, float]


def sample(sidecar: Sidecar) -> Sample:
    pss, rss = sidecar.family.memory()
    wals = sum(path.stat().st_size for path in sidecar.log.path.parent.glob("*-wal"))
    return {
        "PSS, MiB": pss,
        "RSS, MiB": rss,
        "Descriptors": sidecar.family.descriptors(),
        "WALs, MiB": wals / machine.MIB,
    }


async def walk_away(route: Route, seconds: float) -> None:
    """Leaves a stream each second, as an agent does that is interrupted."""
    for _ in range(round(seconds)):
        with closing(await Connection.open(route)) as connection:
            connection.send("/v1/messages", bodies.question(stream=True, pace_ms=1000))
            await connection.head()
        await asyncio.sleep(1)


async def spell(sidecar: Sidecar, crowd: list[Caller], seconds: float) -> Sample:
    async def midway() -> Sample:
        await asyncio.sleep(seconds / 2)
        return sample(sidecar)

    end, cpu = sidecar.log.end(), sidecar.family.cpu_seconds()
    tally, taken, _ = await asyncio.gather(
        loads.apply(crowd, seconds, PAUSE), midway(), walk_away(sidecar.route, seconds - 1)
    )
    cpu = sidecar.family.cpu_seconds() - cpu
    await sidecar.log.check(end, tally.exchanges)
    for caller in crowd:
        caller.close()
    with sidecar.api() as api:
        api.get("/metrics").raise_for_status()
    speed = {"Requests a second": tally.exchanges / tally.seconds}
    return taken | speed | {"CPU ms each": 1000 * cpu / tally.exchanges}


async def soak(sidecar: Sidecar, spells: int, seconds: float) -> list[Sample]:
    """Each load has an agent of its own, whose one run lasts throughout."""
    samples = []
    async with AsyncExitStack() as stack:
        crowd = []
        for load in MIX:
            route = sidecar.for_new_agent("agent")
            crowd += await stack.enter_async_context(loads.callers(load, route))
        began = time.monotonic()
        for _ in range(spells):
            samples.append(taken := await spell(sidecar, crowd, seconds))
            if len(samples) == 1:
                print_head("Minute", "Rows", *taken)
            minute = f"{(time.monotonic() - began) / 60:.1f}"
            print_row([minute, f"{sidecar.log.end():,}", *(f"{n:.1f}" for n in taken.values())])
    return samples


def print_verdicts(samples: list[Sample]) -> None:
    """The first sixth is the warm-up."""
    sixth = len(samples) // 6
    print_head("Median of", "Second sixth", "Last sixth", "Ratio", "Target", "Verdict")
    for name in samples[0]:
        early, late = (
            median(one[name] for one in part)
            for part in (samples[sixth : 2 * sixth], samples[-sixth:])
        )
        most = MOST_GROWTH.get(name)
        judged = [f"at most {most}", verdict(late <= most * early)] if most else ["", ""]
        print_row([name, f"{early:.1f}", f"{late:.1f}", f"{late / early:.2f}", *judged])


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--quick", action="store_true", help="only to see that it works")
    options = parser.parse_args()
    spells, seconds = (6, 2) if options.quick else (SPELLS, 60 * options.minutes / SPELLS)
    with (
        machine.scratch() as folder,
        stand_in(folder) as port,
        contenders.seamwitness(folder, port) as sidecar,
    ):
        print(f"{machine.described(folder)}.")
        print_verdicts(uvloop.run(soak(sidecar, spells, seconds)))


if __name__ == "__main__":
    main()
