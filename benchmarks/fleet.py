"""How many rows one hub takes from 200 simulated sidecars, and how quickly it then answers.

It needs PostgreSQL's server programs, and about 3 KB of disk for each row.
"""

import asyncio
import pickle
import time
from argparse import ArgumentParser, Namespace
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import psutil
import simulated
import uvloop
from rig import framing, machine
from rig.rounds import print_head, print_row, verdict

from hub.kit import Client, Hub
from postgres import Postgres
from seamwitness.fleet import protocol

LEAST_RATE, MOST_MS, TEAMS, TIMES = 10_000, 300, 4, 9
STAGES = {"Catching up": 1000, "Busy": 50, "Light": 3, "Heartbeats": 0}
"""Rows in a push, in this order. A busy sidecar's 50 a second make 10,000 in all."""


def plan(size: int) -> dict[str, list[int]]:
    counts = {"Busy": size // 250, "Light": 20, "Heartbeats": 20}
    later = {name: [STAGES[name]] * count for name, count in counts.items()}
    whole, rest = divmod(size - sum(map(sum, later.values())), STAGES["Catching up"])
    return {"Catching up": [STAGES["Catching up"]] * whole + [rest]} | later


def prepare(folder: Path, bodies: list[bytes], number: int) -> None:
    sizes = [size for stage in plan(len(bodies)).values() for size in stage]
    with (path := folder / f"{number}.part").open("wb") as file:
        for push in simulated.pushes(bodies, number, sizes):
            pickle.dump(push, file)
    path.rename(path.with_suffix(".pushes"))


async def send(hub: Hub, token: str, file: object, count: int) -> None:
    """Each as soon as the last was answered."""
    reader, writer = await asyncio.open_connection("127.0.0.1", hub.port)
    head = f"POST {protocol.PUSH} HTTP/1.1\r\nHost: hub\r\nAuthorization: Bearer {token}\r\n"
    for _ in range(count):
        body = pickle.load(file)
        writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        answer, _ = await framing.read_body(start := await reader.readuntil(b"\r\n\r\n"), reader)
        if start[9:12] != b"200":
            raise SystemExit(answer.decode())
    writer.close()


async def ingest(hub: Hub, database: Postgres, folder: Path, options: Namespace) -> None:
    tokens = [hub.given("enrol", f"team-{n}").token for n in range(TEAMS)]
    files = [(folder / f"{n}.pushes").open("rb") for n in range(options.sidecars)]
    families = machine.Family(psutil.Process(hub.process.pid)), machine.Family(database.process)
    titles = "Rows a second", "Pushes a second", "Hub's CPU, ms a push", "PostgreSQL's", "Hub's MiB"
    print_head("Pushes", "Rows each", *titles, "Target")
    for name, sizes in plan(options.rows // options.sidecars).items():
        before, began = [one.cpu_seconds() for one in families], time.perf_counter()
        await asyncio.gather(
            *(send(hub, tokens[n % TEAMS], f, len(sizes)) for n, f in enumerate(files))
        )
        took, count = time.perf_counter() - began, len(sizes) * len(files)
        cpu = [
            1000 * (one.cpu_seconds() - was) / count
            for one, was in zip(families, before, strict=True)
        ]
        rate = sum(sizes) * len(files) / took
        cells = [f"{rate:,.0f}", f"{count / took:,.0f}", *(f"{ms:.2f}" for ms in cpu)]
        judged = verdict(rate >= LEAST_RATE) if name == "Busy" else ""
        print_row([name, STAGES[name], *cells, f"{families[0].memory()[0]:.0f}", judged])
    if (stored := sum(one["rows"] for one in hub.items("/v1/sidecars"))) != options.rows:
        raise SystemExit(f"the hub has {stored:,} of {options.rows:,} rows")
    [(counted, size)] = hub.sql("SELECT count(*), pg_database_size(current_database()) FROM rows")
    print(f"\n{counted:,} rows take {size / counted:,.0f} bytes each, with their indexes.")


def query(hub: Hub, sidecars: int) -> None:
    [(middle,)] = hub.sql("SELECT max(place) / 2 FROM listed")
    runs = dict(hub.sql("SELECT DISTINCT ON (agent) agent, run FROM listed WHERE kind = 'run'"))
    team, agents = hub.given("read", "team-1"), [f"agent-{n % sidecars}" for n in range(TIMES)]
    asked: dict[str, tuple[Client, list[str]]] = {
        "Exchanges, from the middle": (
            hub,
            [f"/v1/exchanges?cursor={middle + 999 * n}" for n in range(TIMES)],
        ),
        "A team's exchanges": (team, ["/v1/exchanges"] * TIMES),
        "An agent's exchanges": (hub, [f"/v1/exchanges?agent={agent}" for agent in agents]),
        "A run's exchanges": (hub, [f"/v1/exchanges?run={runs[agent]}" for agent in agents]),
        "Discrepant reports": (hub, ["/v1/reports?verdict=discrepant&latest=true"] * TIMES),
        "Sidecars": (hub, ["/v1/sidecars"] * TIMES),
        "Runs": (hub, ["/v1/runs"] * TIMES),
        "Open runs": (hub, ["/v1/runs?state=open"] * TIMES),
        "One run's frame, each of another log": (
            hub,
            [
                f"/v1/runs/{runs[f'agent-{sidecars - 1 - n % sidecars}']}/frame"
                for n in range(TIMES)
            ],
        ),
    }
    print_head("Query", "Items", "First, ms", "Median", "Worst", f"Under {MOST_MS}")
    for title, (client, paths) in asked.items():
        times = []
        for path in paths:
            began = time.perf_counter()
            answer = client.api.get(path, timeout=600).raise_for_status()
            times.append(1000 * (time.perf_counter() - began))
        cells = (f"{ms:,.0f}" for ms in (times[0], median(times), max(times)))
        items = answer.json().get("items")  # The target is for queries across the fleet.
        print_row(
            [title, len(items or "1"), *cells, verdict(max(times) < MOST_MS) if items else ""]
        )


def main(options: Namespace) -> None:
    with machine.scratch() as folder:
        kept = options.cache or folder
        kept.mkdir(exist_ok=True)
        if missing := [n for n in range(options.sidecars) if not (kept / f"{n}.pushes").exists()]:
            print(f"Signing the rows of {len(missing)} sidecars.", flush=True)
            bodies = simulated.template(options.rows // options.sidecars)
            with ProcessPoolExecutor() as pool:
                list(pool.map(partial(prepare, kept, bodies), missing))
        if options.only_sign:
            return
        print(f"{machine.described(folder)}.")
        with Postgres(parent="/var/tmp") as database, Hub(folder, database.new_database()) as hub:
            uvloop.run(ingest(hub, database, kept, options))
            query(hub, options.sidecars)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--sidecars", type=int, default=200)
    parser.add_argument("--cache", type=Path, help="keeps the signed rows, of one size")
    parser.add_argument("--only-sign", action="store_true")
    main(parser.parse_args())
