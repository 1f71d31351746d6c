"""What a policy of 100 rules costs: two sidecars, with and without, under load at the same time.

A virtual machine's speed drifts by more than the difference, even from one second to the next.
"""

import asyncio
import sys
from contextlib import ExitStack
from dataclasses import replace
from statistics import median, quantiles

import uvloop
from rig import contenders, loads, machine
from rig.contenders import Sidecar
from rig.rounds import measure, print_head, print_row
from rig.standin import stand_in

from seamwitness import policies

ROUNDS, SECONDS = (2, 0.1) if "--quick" in sys.argv else (21, 2)
LOADS = [loads.SMALL, loads.HISTORY, loads.BURST]
EVERY_CALL = """
[[spend]]
name = "run"
per = "run"
tokens = 1000000000000
[[spend]]
name = "day"
per = "agent"
window = "1d"
usd = 100000000
[[spend]]
name = "minute"
per = "group"
window = "1m"
calls = 100000000
[[retry]]
name = "retries"
attempts = 5
[[loop]]
name = "loops"
repeats = 10
[[idempotency]]
name = "keys"
[[pin]]
name = "tools"
"""
FURTHER = [
    (20, 'spend]]\nagents = "team{n}-*"\nper = "group"\nwindow = "1d"\nusd = 100'),
    (20, 'effect]]\ntool = "other_{n}"\narguments = {{ command = "*word {n}*" }}'),
    (20, 'effect]]\nmcp = "verb{n}_*"'),
    (13, 'effect]]\nmethod = "POST"\npath = "/things/{n}/*"'),
    (10, 'irreversibility]]\nlimit = 100\nwindow = "1d"'),
    (5, 'hold]]\ntool = "deploy_{n}"'),
    (5, 'key]]\nhost = "api{n}.example"\nfile = "key"'),
]


def policy() -> str:
    texts = (text.format(n=n) for count, text in FURTHER for n in range(count))
    return EVERY_CALL + "".join(f'[[{text}\nname = "r{n}"\n' for n, text in enumerate(texts))


async def compare(bare: Sidecar, guarded: Sidecar) -> None:
    draws = replace(guarded.log, exchange="json_array_length(body, '$.passage.charges') = 3")
    print_head("Load", "No policy, CPU ms", "100 rules", "Ratio", "Quartiles")
    for load in LOADS:
        async with loads.callers(load, bare.route) as a, loads.callers(load, guarded.route) as b:
            _warm_up, *rounds = [
                await asyncio.gather(measure(bare, a, SECONDS), measure(guarded, b, SECONDS))
                for _ in range(1 + ROUNDS)
            ]
        if draws.count() != guarded.log.count():
            raise SystemExit("not every exchange drew on its three budgets")
        low, middle, high = quantiles(own["cpu"] / base["cpu"] for base, own in rounds)
        each = [f"{median(pair[who]['cpu'] for pair in rounds):.2f}" for who in (0, 1)]
        print_row([load.name, *each, f"{middle:.2f}", f"{low:.2f} to {high:.2f}"])


def main() -> None:
    with ExitStack() as stack:
        folder = stack.enter_context(machine.scratch())
        port = stack.enter_context(stand_in(folder))
        (folder / "key").write_text("sk-benchmark-" + "k" * 32)
        (folder / "policy.toml").write_text(policy())
        rules = len(policies.load(folder / "policy.toml").rules)
        pair = [
            stack.enter_context(contenders.seamwitness(folder, port, *flags, home=folder / name))
            for name, flags in (("bare", []), ("guarded", ["--policy=../policy.toml"]))
        ]
        print(f"{machine.described(folder)}; {rules} rules, {ROUNDS} rounds")
        uvloop.run(compare(*pair))


if __name__ == "__main__":
    main()
