"""`run`."""

import shutil
import signal
import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

import click

from seamwitness.cli.common import EXIT_CODES, PATH, printable, reading_log, with_settings
from seamwitness.errors import SeamwitnessError
from seamwitness.settings import Settings


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@click.option("--agent", help="The agent's name in the log.  [default: the command's]")
@click.option(
    "--ledger",
    type=PATH,
    multiple=True,
    help="The ledger's file or folder.  [default: this run's sessions of known clients]",
)
@click.option("--report", "report_file", type=PATH, help="Save the report there too.")
@with_settings(
    *("data", "format", "must_report", "require", "provider", "mcp_server", "column"),
    *("allow", "allow_public", "connect_to", "upstream_ca", "upstream_proxy", "upstream_direct"),
    *("http2", "prices"),
)
def run(
    settings: Settings,
    command: tuple[str, ...],
    agent: str | None,
    ledger: tuple[Path, ...],
    report_file: Path | None,
) -> int:
    """Run an agent through a sidecar, find its ledger and print the report.

    \b
    Example:
      seamwitness run -- claude -p "Fix the failing test"
    """
    import msgspec

    from seamwitness import addresses
    from seamwitness.cli.display import show_report
    from seamwitness.running import conduct, defaults, keeper
    from seamwitness.running.local import LocalRun

    if not shutil.which(command[0]):
        raise SeamwitnessError(f"cannot run {command[0]}: there is no such program")
    name = agent or defaults.agent_name(command[0])
    with ExitStack() as stack, redirect_stdout(sys.stderr):
        own = defaults.for_own_sidecar(settings)
        stack.enter_context(keeper.using(own))
        served = addresses.as_served(settings.model_copy(update={"data": own.data}))
        view = stack.enter_context(reading_log(served))
        task = conduct.Task(command, ledger)
        ending = conduct.conduct(task, lambda: LocalRun(served, view, name, False))
        click.echo()
        show_report(ending.report, view.content)
        for remark in (*ending.remarks, _status(command[0], ending.status)):
            click.echo(printable(remark))
        if report_file:
            report_file.write_bytes(msgspec.json.encode(ending.report))
    return EXIT_CODES[ending.report.verdict]


def _status(program: str, status: int) -> str:
    if status < 0:
        return f"{program} was ended by signal {-status} ({signal.strsignal(-status)})."
    return f"{program} exited with status {status}."
