"""`export`."""

import os
import sys
from datetime import datetime
from pathlib import Path
from tempfile import NamedTemporaryFile

import click

from seamwitness.cli.common import PATH, printable, row_progress, with_settings
from seamwitness.cli.reports import time_given
from seamwitness.cli.verify import kept_note
from seamwitness.errors import SeamwitnessError
from seamwitness.settings import Settings


@click.command()
@click.option("--run", help="The bundle of this run.")
@click.option("--agent", help="The bundle of this agent's runs in a period.")
@click.option("--since", callback=time_given, metavar="TIME", help="From then on.")
@click.option("--until", callback=time_given, metavar="TIME", help="Before then.  [default: now]")
@click.option("--output", required=True, type=PATH, help="The ZIP file to write; - for stdout.")
@click.option(
    "--ledger",
    is_flag=True,
    help="Add the judged ledgers and the salts, so that `verify` derives the reports again.",
)
@click.option("--all-reports", is_flag=True, help="Also the reports that were superseded.")
@click.option(
    "--to-now", is_flag=True, help="Add the agent's later rows, to show that no later report came."
)
@click.option(
    "--checkpoint",
    "kept",
    multiple=True,
    type=PATH,
    help="One that the auditor will check against.",
)
@click.option(
    "--wait-seconds",
    type=click.IntRange(0, 3600),
    default=45,
    show_default=True,
    metavar="N",
    help="How long to wait for the log's witnesses to cosign the last rows.",
)
@with_settings("data")
def export(
    settings: Settings,
    run: str | None,
    agent: str | None,
    since: datetime | None,
    until: datetime | None,
    output: Path,
    ledger: bool,
    all_reports: bool,
    to_now: bool,
    kept: tuple[Path, ...],
    wait_seconds: int,
) -> None:
    """Write one file from which an auditor can check a run or a period.

    It also has the rows of all the agent's earlier runs, and of any later ones up to its end:
    hosts, models, tool names, counts and digests. It has no row of another agent.

    \b
    Examples:
      seamwitness export --run run_8a41c07be25d9f36 --ledger --output run.zip
      seamwitness export --agent coder --since 2026-01-01 --until 2026-04-01 --output q1.zip
    """
    from seamwitness.audit.phrases import count
    from seamwitness.evidence import export as exporter
    from seamwitness.log.notes import Checkpoint

    wanted = exporter.Wanted(
        agent=agent,
        run=run,
        since=since,
        until=until,
        ledger=ledger,
        all_reports=all_reports,
        to_now=to_now,
        sizes=[Checkpoint.parse(kept_note(path)).size for path in kept],
        wait_seconds=wait_seconds,
    )
    if str(output) == "-":
        if (stdout := sys.stdout.buffer).isatty():
            raise SeamwitnessError("a bundle is a ZIP file; redirect the output, or give a file")
        done = exporter.export(settings.folder, wanted, stdout, row_progress)
    else:
        _check_place(output, settings.folder.root)
        # Only a whole bundle gets the name, and it starts out readable by its owner alone.
        with NamedTemporaryFile(
            dir=output.parent, prefix=".bundle-", delete_on_close=False
        ) as file:
            done = exporter.export(settings.folder, wanted, file, row_progress)
            file.close()
            Path(file.name).replace(output)

    summary, as_of = done.summary, f"{done.summary.as_of:%F %T} UTC"
    counts = count(len(summary.runs), "run"), count(len(summary.reports), "report")
    lines = [
        f"Wrote {'the bundle' if str(output) == '-' else output}: {', '.join(counts)} and"
        f" {count(done.rows, 'row')} of agent {summary.scope.agent}, complete as of {as_of}."
    ]
    if until and until > summary.as_of:
        lines.append("Nothing later is signed for it, so it covers the period only up to then.")
    if restore := summary.lacks_before:
        lines.append(
            f"What happened before {restore.time:%F %T} UTC is in the log {restore.previous_log},"
            " so `verify` will say unknown. Export from the data folder's earlier/N too."
        )
    if done.other_runs:
        others = count(done.other_runs, "other run")
        lines.append(f"It has the rows of {others} of this agent too: a report rests on them all.")
    if not summary.reports:
        lines.append("It has no report, since none was recorded.")
    elif not ledger:
        lines.append("Without --ledger, `verify` cannot derive its reports again.")
    if not done.cosigned:
        lines.append("No witness has cosigned all of its rows.")
    for line in (*lines, *done.notes):
        click.echo(printable(line), err=True)


def _check_place(output: Path, data: Path) -> None:
    """Before any long work."""
    if output.exists() and not output.is_file():
        raise SeamwitnessError(f"{output} is not a file; give a file's name, or - for stdout")
    if not (output.parent.is_dir() and os.access(output.parent, os.W_OK)):
        raise SeamwitnessError(f"cannot write the bundle: {output.parent} is no writable folder")
    if output.exists() and output.resolve().is_relative_to(data.resolve()):
        raise SeamwitnessError(f"{output} is part of the data folder; give another file")
