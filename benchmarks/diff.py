"""What a diff costs on a long log, and how that grows: `python benchmarks/diff.py --help`."""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import click
import histories
import job
from histories import Teller, Work

MOST_SECONDS, MOST_MIB, MOST_GROWTH = 10, 1024, 12
PARTS = ("ledger", "log", "compare", "report", "rest")
TALK = Work("talk")
TOOLS = Work("tools", tools=True)
RUNS = Work("runs", tools=True, run_length=50)

type Figures = dict[str, float]


@dataclass(frozen=True)
class Case:
    work: Work
    teller: Teller
    findings: float = 0
    """For each exchange."""


CASES = {
    "ids": Case(TALK, histories.with_ids),
    "tokens": Case(TALK, histories.with_tokens),
    "order": Case(TALK, histories.in_order),
    "omissions": Case(TALK, histories.with_omissions, 0.1),
    "tools": Case(TOOLS, histories.with_ids),
    "runs": Case(RUNS, histories.with_tokens),
    "inventions": Case(RUNS, histories.with_inventions, 0.2),
    "claude-code": Case(TOOLS, histories.as_claude_code),
}


def apart[T](function: Callable[..., T], *arguments: object) -> T:
    """In another process, since a child's peak memory starts at its parent's."""
    with multiprocessing.Pool(1) as pool:
        return pool.apply(function, arguments)


def recorded(cache: Path, work: Work, size: int) -> Path:
    folder = cache / f"{work.name}-{size}"
    if not folder.exists():
        click.echo(f"Recording {size:,} exchanges ({work.name})…", err=True)
        unfinished = Path(tempfile.mkdtemp(dir=cache))
        apart(work.record, unfinished, size)
        unfinished.rename(folder)
    return folder


def measure(cache: Path, case: Case, size: int, rounds: int) -> Figures:
    data = recorded(cache, case.work, size) / "data"
    with tempfile.NamedTemporaryFile(suffix=".jsonl") as ledger:
        histories.write(Path(ledger.name), case.work, case.teller, range(size))
        results = [diff(ledger.name, data, round(case.findings * size)) for _ in range(rounds)]
    return min(results, key=lambda figures: figures["total"])


def diff(ledger: str, data: Path, findings: int) -> Figures:
    command = [sys.executable, Path(__file__).with_name("timed.py"), "diff", ledger, "--data", data]
    start = _childrens_seconds()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if f"\n{findings:,} findings, 0 gaps" not in done.stdout:
        raise click.ClickException(f"{findings} findings were due:\n{done.stdout}{done.stderr}")
    figures = json.loads(done.stderr.splitlines()[-1]) | {"total": _childrens_seconds() - start}
    return figures | {"rest": figures["total"] - sum(figures[part] for part in PARTS[:-1])}


def _childrens_seconds() -> float:
    return os.times().children_user + os.times().children_system


def row(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def head(*names: str) -> None:
    row(*names)
    print("|---" * len(names) + "|")


def compare(cache: Path, names: list[str], size: int, rounds: int) -> None:
    head("Case", "CPU s", *(part.title() for part in PARTS), "MiB", "Growth", "Misses")
    for name in names:
        small, large = (measure(cache, CASES[name], n, rounds) for n in (size // 10, size))
        seconds, mib = large["total"], round(large["MiB"])
        growth = max(large[key] / small[key] for key in ("total", "MiB"))
        misses = {
            "time": seconds >= MOST_SECONDS,
            "memory": mib >= MOST_MIB,
            "growth": growth > MOST_GROWTH,
        }
        missed = ", ".join(filter(misses.get, misses)) or "none"
        row(name, seconds, *(large[part] for part in PARTS), mib, growth, missed)


def follow(cache: Path, size: int) -> None:
    print()
    head("The diff job", "Exchanges", "CPU s", "Rows read")
    for n in size // 10, size:
        for step, seconds, rows in apart(job.measure, recorded(cache, RUNS, n), RUNS, n):
            row(step, f"{n:,}", f"{seconds:.2f}", f"{rows:,}")


@click.command(help=f"CASES are any of: {', '.join(CASES)}, job.")
@click.argument("cases", nargs=-1, type=click.Choice([*CASES, "job"]), metavar="[CASES]...")
@click.option("--size", default=100_000, show_default=True, help="Exchanges in the larger log.")
@click.option("--rounds", default=3, show_default=True, help="The quickest counts.")
@click.option("--cache", type=click.Path(path_type=Path), help="Keep the logs here.")
def main(cases: tuple[str, ...], size: int, rounds: int, cache: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = cache or Path(scratch)
        folder.mkdir(exist_ok=True)
        if names := [name for name in cases or CASES if name != "job"]:
            compare(folder, names, size, rounds)
        if "job" in cases or not cases:
            follow(folder, size)


if __name__ == "__main__":
    main()
