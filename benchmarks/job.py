"""What one change costs the diff job. The sink runs in the same process, and its time counts."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from time import process_time
from unittest.mock import patch

import histories
from histories import Work, World

from seamwitness.audit.job import DiffJob
from seamwitness.audit.view import LogView
from seamwitness.log.store import StoredRow
from seamwitness.sink import client
from seamwitness.sink import messages as m


def measure(log: Path, work: Work, size: int) -> list[tuple[str, float, int]]:
    """Each step, its seconds and the rows that it read."""
    with tempfile.TemporaryDirectory() as scratch:
        world = World(shutil.copytree(log, Path(scratch, "log")))

        def ask(_: object, message: m.FromApi) -> object:
            answer = world.operator.handle(message)
            world.writer.commit()
            return answer

        with patch.object(client, "ask", ask):
            return list(_steps(world, Path(scratch, "ledgers"), work, size))


def _steps(world: World, root: Path, work: Work, size: int) -> Iterator[tuple[str, float, int]]:
    view, ledger = LogView(world.folder), root / "default" / "ledger.jsonl"
    job, stored, read = DiffJob(world.settings, root, lambda: view), view.store.rows, 0
    ledger.parent.mkdir(parents=True)

    def counted(*span: int) -> Iterator[StoredRow]:
        nonlocal read
        for row in stored(*span):
            read += 1
            yield row

    def step(name: str, calls: range) -> tuple[str, float, int]:
        histories.write(ledger, work, histories.with_ids, calls)
        world.close_run()
        world.writer.checkpoint()
        before, start = read, process_time()
        job.judge_now("default")
        figures = name, process_time() - start, read - before
        world.writer.checkpoint()
        with view.current():
            last = next(run for run in reversed(view.runs.values()) if run.exchanges)
            assert last.reports[-1].report.verdict == "consistent"
        return figures

    def one_more_run(number: int) -> range:
        calls = range(size + number * work.run_length, size + (number + 1) * work.run_length)
        work.play(world, calls)
        return calls

    view.store.rows = counted
    yield step("At its start, with no report yet", range(size))
    yield step("The next run", one_more_run(0))
    yield step("A later run", one_more_run(1))
    ledger.unlink()
    yield step("A later run, with a pruned ledger", one_more_run(2))
