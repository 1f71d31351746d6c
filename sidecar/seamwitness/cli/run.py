"""`run`."""

import shlex
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from seamwitness import addresses
from seamwitness.cli.charters import with_charter
from seamwitness.cli.common import (
    EXIT_CODES,
    PATH,
    check_agent,
    printable,
    reading_log,
    row_progress,
    with_settings,
)
from seamwitness.cli.kernel import Tracing, tracing_options
from seamwitness.cli.workspace import ignore_option
from seamwitness.errors import SeamwitnessError
from seamwitness.log.rows import Charter
from seamwitness.running import ROUTING
from seamwitness.settings import SECRETS, Settings, flag
from seamwitness.times import not_before

if TYPE_CHECKING:
    from seamwitness.audit.view import LogView

_TERMS = ("require", "provider", "mcp_server", "column")
_SECRET_FILES = [name for name in SECRETS if name.endswith("_file")]


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@click.option("--agent", help="The agent's name in the log.  [default: the command's]")
@click.option(
    "--ledger",
    type=PATH,
    multiple=True,
    help="The ledger's file or folder.  [default: this run's sessions of known clients]",
)
@click.option(
    "--report",
    "report_file",
    type=PATH,
    help="Save the report: as .md, .xml or .csv, else as JSON.",
)
@click.option("--isolate", is_flag=True, help="Leave the agent the proxy as its only network.")
@click.option("--workspace", "folder", type=PATH, metavar="DIR", help="Observe what changes in it.")
@ignore_option
@click.option("--kernel", is_flag=True, help="Observe it from the kernel too. It needs root.")
@tracing_options
@click.option("--all", "everything", is_flag=True, help="Do not shorten long lists.")
@click.option(
    "--api-url",
    metavar="URL",
    envvar="SEAMWITNESS_API_URL",
    help="Use the sidecar with this API. It needs a token, and ca.pem in --certs.",
)
@with_charter
@with_settings("data", "certs", "format", "must_report", *_TERMS, *ROUTING, *_SECRET_FILES)
def run(
    settings: Settings,
    command: tuple[str, ...],
    agent: str | None,
    ledger: tuple[Path, ...],
    report_file: Path | None,
    isolate: bool,
    folder: Path | None,
    ignore: tuple[str, ...],
    kernel: bool,
    tracing: Tracing,
    everything: bool,
    api_url: str | None,
    charter: Charter,
) -> int:
    """Run an agent through a sidecar, find its ledger and print the report.

    It starts a sidecar unless one serves the data folder. The report goes to standard error, and
    the exit code is the verdict's. Here, --data defaults to ~/.local/share/seamwitness.

    \b
    Examples:
      seamwitness run -- claude -p "Fix the failing test"
      seamwitness run --isolate --ledger ledger.jsonl --report report.json -- python agent.py
    """
    from seamwitness import policies
    from seamwitness.cli.display import show_report
    from seamwitness.running import conduct, defaults, guarding, holds
    from seamwitness.running.local import LocalRun

    if not shutil.which(command[0]):
        raise SeamwitnessError(f"cannot run {command[0]}: no such program, or not executable")
    agent = agent or defaults.agent_name(command[0])
    check_agent(agent)
    if (folder and api_url) or (ignore and not folder):
        raise click.UsageError("--ignore needs --workspace, and that a sidecar on this machine")
    if (kernel and api_url) or (tracing.is_set and not kernel):
        raise click.UsageError(f"{tracing.FLAGS} need --kernel, and that a sidecar on this machine")
    if tracing.alone and (isolate or settings.policy):
        raise click.UsageError("--isolate and --policy need the proxy, so not --no-proxy")
    save = guarding.saver(report_file) if report_file else None
    placeholders = policies.placeholders(settings.policy, agent)
    remarks: list[str] = []
    with ExitStack() as stack, redirect_stdout(sys.stderr):
        open_run: conduct.Opener
        view = None
        if api_url:
            from seamwitness.running.remote import RemoteRun

            _say_unused((*_TERMS, *ROUTING))
            open_run, content = partial(RemoteRun, settings, api_url, agent, isolate, charter), None
        else:
            settings, view = stack.enter_context(_sidecar(settings))
            open_run, content = (
                partial(LocalRun, settings, view, agent, isolate, charter),
                view.content,
            )
        if settings.policy:
            _check_policy(settings, view or api_url or "")
        elif view and not view.state.guards.policy and settings.folder.policy("").parent.exists():
            click.echo(
                "seamwitness: this log had a policy, and without --policy its guards are off"
            )
        config = click.get_current_context().params["config"]
        sandbox = guarding.sandbox_for(settings, config) if isolate else None
        observing = traced = None
        if kernel:
            from seamwitness.running.kernel import tracing_command

            traced = stack.enter_context(
                tracing_command(settings, command[0], agent, isolate, tracing.plan)
            )
        if folder:
            from seamwitness.running import workspace

            progress = row_progress("Reading the workspace", None)
            observing = stack.enter_context(
                workspace.observing(folder, ignore, ledger, settings, agent, isolate, progress)
            )
        with guarding.against_new_settings(remarks) if isolate else ExitStack():
            beside = partial(holds.announced, settings, api_url, view)
            status, report = conduct.conduct(
                command, ledger, sandbox, open_run, remarks, placeholders, beside, observing, traced
            )
        if save:  # Also if the terminal has gone.
            stack.callback(save, report)
        click.echo()
        show_report(report, content, everything)
        remarks += [f"The log is in {settings.data}."] * (not api_url)
        for remark in (*remarks, _ending(command[0], status)):
            click.echo(printable(remark))
        with suppress(SeamwitnessError):  # The exit code stays the verdict's.
            _say_who_answers(settings, view or api_url or "", report.scope.run or "")
    return EXIT_CODES[report.verdict]


@contextmanager
def _sidecar(settings: Settings) -> Iterator[tuple[Settings, "LogView"]]:
    from seamwitness.running import defaults, keeper, local

    own = defaults.for_own_sidecar(settings)
    with keeper.using(own) as is_own:
        if not is_own:
            _say_unused(ROUTING)
        served = addresses.as_served(settings.model_copy(update={"data": own.data}))
        if is_own:  # It chose its port, and another run may have chosen its certs folder.
            its = addresses.as_served(Settings(data=own.data))
            served = served.model_copy(update=its.model_dump(include={"proxy_address", "certs"}))
        with reading_log(served) as view:
            yield served, view
            if is_own and own.webhook_url:
                local.wait_for_webhook(view)


def _check_policy(settings: Settings, log: "LogView | str") -> None:
    """A sidecar that was running already may have another, and the agent would be unguarded."""
    from seamwitness import policies
    from seamwitness.api_client import ApiClient

    assert settings.policy
    if isinstance(log, str):
        theirs = ApiClient(settings, log, "operate").ask("GET", "policy")["sha256"]
    else:
        with log.current():
            theirs = log.state.guards.policy and log.state.guards.policy.sha256
    if theirs != policies.load(settings.policy).sha256:
        raise SeamwitnessError(f"that sidecar does not have the policy in {settings.policy}")


def _say_who_answers(settings: Settings, log: "LogView | str", run: str) -> None:
    """`log` is the view that has just judged the run, or the API's URL."""
    from seamwitness.api_client import ApiClient
    from seamwitness.review import hook

    if isinstance(log, str):
        shown = ApiClient(settings, log, "operate").ask("GET", f"runs/{run}/views/person")
        state, found, where = shown["state"], hook.Hook(**shown["hook"]), ["--api-url", log]
    else:
        with log.current():
            standing = log.state.signoffs.find(run)
            state, found = standing.state, hook.of(standing, not_before(log.state.last_time))
        where = ["--data", str(settings.data)]
    if state == "unresolved":
        click.echo(f"{found.sentence} Any call after that was refused.")
    elif found.people:
        click.echo(f"{found.names} {found.verb} on the hook. {found.sentence}")
        click.echo(f"To read and sign: {shlex.join(['seamwitness', 'attest', run, *where])}")


def _say_unused(names: tuple[str, ...]) -> None:
    given = click.get_current_context().params
    if flags := ", ".join(flag(name) for name in names if given[name]):
        click.echo(f"seamwitness: {flags}: no effect, since that sidecar has its own settings")


def _ending(program: str, status: int) -> str:
    if status < 0:
        return f"{program} was ended by signal {-status} ({signal.strsignal(-status)})."
    return f"{program} exited with status {status}."
