"""Short rounds in rotating order, so that a machine's drift falls on all contenders alike."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack
from statistics import median

from rig import loads
from rig.contenders import Contender
from rig.loads import Caller, Load

type Round = dict[str, float]
type Rounds = dict[str, list[Round]]
"""By contender."""


def rotated[T](things: Sequence[T], turn: int) -> list[T]:
    at = turn % len(things)
    return [*things[at:], *things[:at]]


async def measure(contender: Contender, crowd: list[Caller], seconds: float) -> Round:
    family, log = contender.family, contender.log
    end, cpu = log and log.end(), family and family.cpu_seconds()
    tally = await loads.apply(crowd, seconds)
    found = {
        "rate": tally.exchanges / tally.seconds,
        "latency": 1000 * median(tally.latencies),
        "request_kb": tally.bytes_sent / tally.exchanges / 1000,
        "reads": tally.reads / tally.exchanges,
    }
    if family:
        found["cpu"] = 1000 * (await family.settled_cpu_seconds() - cpu) / tally.exchanges
    if log and (log.has_socket_calls or crowd[0].load.api != "socket"):
        await log.check(end, tally.exchanges)
    return found


async def interleave(load: Load, field: list[Contender], rounds: int, seconds: float) -> Rounds:
    """Connections are kept from the warm-up on, unless the load is about making them."""
    found: Rounds = {contender.name: [] for contender in field}
    async with AsyncExitStack() as stack:
        entries = [
            (contender, await stack.enter_async_context(loads.callers(load, contender.route)))
            for contender in field
        ]
        for turn in range(-1, rounds):
            for contender, crowd in rotated(entries, turn):
                try:
                    one = await measure(contender, crowd, seconds if turn >= 0 else seconds / 2)
                except Exception as error:
                    error.add_note(f"with {contender.name}, under {load.name}")
                    raise
                if turn >= 0:
                    found[contender.name].append(one)
        for contender, crowd in entries:  # A socket's close may be a row, and takes CPU.
            for caller in crowd:
                caller.close()
            if contender.family:
                await contender.family.settled_cpu_seconds()
    return found


def ratios(rounds: Rounds, name: str, base: str, figure: str) -> list[float]:
    """Each round against the same round."""
    return [a[figure] / b[figure] for a, b in zip(rounds[name], rounds[base], strict=True)]


def spread(values: list[float]) -> str:
    return f"{median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def verdict(met: bool) -> str:
    return "met" if met else "missed"


def print_head(*titles: str) -> None:
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")


def print_row(cells: Iterable[object]) -> None:
    print(f"| {' | '.join(map(str, cells))} |")
    sys.stdout.flush()
