"""Seamwitness beside stock mitmdump and others, in interleaved rounds on loopback.

claude-tap and LiteLLM take part if they are on PATH or are named. All then runs in a network
namespace that has only loopback.
"""

import json
import shutil
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import uvloop
from rig import contenders, loads, machine
from rig.contenders import OURS, PEERS, STOCK, Contender
from rig.loads import LOADS, Load
from rig.replies import EVENTS
from rig.rounds import Rounds, interleave, print_head, print_row, ratios, spread, verdict
from rig.standin import stand_in

FIGURES = {"rate": "Requests a second", "latency": "Median latency, ms", "cpu": "CPU ms"}
TARGETS = [
    ("Requests a second", loads.SMALL, "rate", 1.2),
    ("CPU per exchange", loads.SMALL, "cpu", 1.0),
    ("CPU per exchange", loads.HISTORY, "cpu", 1.3),
    ("CPU per exchange", loads.AGENT, "cpu", 1.3),
    ("Median latency", loads.SINGLE, "latency", 1.5),
    ("CPU per streamed event", loads.PACED, "cpu", 1.0),
    ("CPU per streamed event", loads.BURST, "cpu", 1.0),
]
"""Ours over stock's: the least for a rate, and the most for the others."""


def print_load(load: Load, rounds: Rounds) -> None:
    size = median(one["request_kb"] for one in rounds[OURS])
    print(f"\n### {load.name}\n\nConnections: {load.connections}. Mean request: {size:.1f} KB.")
    titles = [title for name in FIGURES.values() for title in (name, "Over stock")]
    print_head("Contender", *titles, *["CPU µs per event", "Reads per stream"] * load.stream)
    for name, own in rounds.items():
        middle = {figure: median(one[figure] for one in own) for figure in own[0]}
        cells = [name]
        for figure in FIGURES:
            known = figure in middle
            cells.append(f"{middle[figure]:,.{0 if figure == 'rate' else 2}f}" if known else "")
            cells.append(
                spread(ratios(rounds, name, STOCK, figure)) * (name != STOCK) if known else ""
            )
        if load.stream:
            cells.append(f"{1000 * middle['cpu'] / EVENTS:.0f}" if "cpu" in middle else "")
            cells.append(f"{middle['reads']:.0f}")
        print_row(cells)


def print_targets(results: dict[str, Rounds]) -> None:
    print("\n### Targets")
    print_head("Figure", "Load", "Ours over stock", "Target", "Verdict")
    for title, load, figure, bound in TARGETS:
        if load.name in results:
            each = ratios(results[load.name], OURS, STOCK, figure)
            met = median(each) >= bound if figure == "rate" else median(each) <= bound
            target = f"at {'least' if figure == 'rate' else 'most'} {bound}"
            print_row([title, load.name, spread(each), target, verdict(met)])


async def compare(field: list[Contender], options: Namespace) -> dict[str, Rounds]:
    results = {}
    for load in (load for load in LOADS if any(word in load.name for word in options.loads)):
        able = [contender for contender in field if load.api not in contender.lacks]
        results[load.name] = await interleave(load, able, options.rounds, options.seconds)
        print_load(load, results[load.name])
        for contender in field:
            if contender not in able:
                print(f"\n{contender.name} is skipped: {contender.lacks[load.api]}.")
    return results


def parsed() -> Namespace:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.5, help="of a contender's round")
    parser.add_argument("--quick", action="store_true", help="only to see that it works")
    parser.add_argument("--loads", nargs="+", default=[""], help="parts of their names; else all")
    parser.add_argument("--save", type=Path, help="every round's figures, for chart.py")
    parser.add_argument("--no-peers", action="store_true", help="leave out " + " and ".join(PEERS))
    for program in PEERS:
        parser.add_argument(
            f"--{program}", dest=program, metavar="PROGRAM", default=shutil.which(program)
        )
    options = parser.parse_args()
    if options.quick:
        options.rounds, options.seconds = 1, 0.1
    return options


def main(options: Namespace) -> None:
    peers = {name: path for name in PEERS if not options.no_peers and (path := vars(options)[name])}
    if peers:
        machine.leave_the_network()
    with ExitStack() as stack:
        folder = stack.enter_context(machine.scratch())
        port, about = stack.enter_context(stand_in(folder)), machine.described(folder)
        starts = [contenders.stock, contenders.plain_addon, contenders.seamwitness]
        field = [contenders.direct(folder, port)]
        field += [stack.enter_context(start(folder, port)) for start in starts]
        for name, path in peers.items():
            field.append(stack.enter_context(PEERS[name](folder, port, Path(path).absolute())))
        print(f"{about}.\nMedians of {options.rounds} rounds of {options.seconds} s, with ranges.")
        for name in sorted(PEERS.keys() - peers):
            print(f"{name} is left out; --{name} names its program.")
        results = uvloop.run(compare(field, options))
    print_targets(results)
    if options.save:
        options.save.write_text(json.dumps({"machine": about, "loads": results}))


if __name__ == "__main__":
    main(parsed())
