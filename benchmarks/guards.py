"""What a policy of 100 rules costs: two sidecars, with and without, under load at the same time.

A virtual machine's speed drifts by more than the difference, even from one second to the next.
"""

import os
import sqlite3
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from statistics import median, quantiles

from traffic import Load

import proxy
from seamwitness import policies

ROUNDS = 21
LOADS = [
    Load("4 KB, 32 connections", 32, 1200),
    Load("200 KB history, 32 connections", 32, 300, tool_results=100),
    Load("100 events, 32 connections", 32, 320, stream=True),
]
PRICES = '[[price]]\nmodel = "m"\ninput_mtok = 3\noutput_mtok = 15\n'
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
    (20, 'effect]]\ntool = "tool_{n}"\narguments = {{ command = "*word {n}*" }}'),
    (20, 'effect]]\nmcp = "verb{n}_*"'),
    (13, 'effect]]\nmethod = "POST"\npath = "/things/{n}/*"'),
    (10, 'irreversibility]]\nlimit = 100\nwindow = "1d"'),
    (5, 'hold]]\ntool = "deploy_{n}"'),
    (5, 'key]]\nhost = "api{n}.example"\nfile = "key"'),
]


def policy() -> str:
    texts = (text.format(n=n) for count, text in FURTHER for n in range(count))
    return EVERY_CALL + "".join(f'[[{text}\nname = "r{n}"\n' for n, text in enumerate(texts))


def guarded(folder: Path) -> int:
    query = "SELECT count(*) FROM rows WHERE json_array_length(body, '$.passage.charges') = 3"
    with closing(sqlite3.connect(f"file:{folder / 'data' / 'log.db'}?mode=ro", uri=True)) as db:
        return int(db.execute(query).fetchone()[0])


def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=proxy.ON_DISK)))
        port = stack.enter_context(proxy.stand_in(folder))
        (folder / "prices.toml").write_text(PRICES)
        (folder / "key").write_text("sk-benchmark-" + "k" * 32)
        (folder / "policy.toml").write_text(policy())
        rules = len(policies.load(folder / "policy.toml").rules)
        serve = ["seamwitness", "serve", "--allow=localhost", "--upstream-ca=../root.pem"]
        serve += ["--prices=../prices.toml", "--quota-rows=0", "--api-port=0"]
        pair, pool = [], stack.enter_context(ThreadPoolExecutor(2))
        for name, flags in ("bare", []), ("guarded", ["--policy=../policy.toml"]):
            (folder / name).mkdir()
            command = [*serve, *flags, "--proxy-port"]
            pair.append(stack.enter_context(proxy.started(command, folder / name, "certs/ca.pem")))

        print(f"{os.cpu_count()} cores, {rules} rules, {ROUNDS} rounds\n")
        print("| Load | No policy, CPU ms | 100 rules | Ratio | Quartiles |\n|---|---|---|---|---|")
        for load in LOADS:
            for contender in pair:
                contender.measure(replace(load, requests=100), port)  # Warm-up.
            before, rounds = guarded(folder / "guarded"), []
            for _ in range(ROUNDS):
                both = [pool.submit(one.measure, load, port) for one in pair]
                rounds.append([one.result()[1] for one in both])
            if guarded(folder / "guarded") - before != ROUNDS * load.requests:
                raise SystemExit("not every exchange drew on its three budgets")
            low, middle, high = quantiles(own / bare for bare, own in rounds)
            each = " | ".join(f"{median(column):.2f}" for column in zip(*rounds, strict=True))
            print(f"| {load.name} | {each} | {middle:.2f} | {low:.2f} to {high:.2f} |", flush=True)


if __name__ == "__main__":
    main()
