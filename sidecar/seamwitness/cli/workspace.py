"""`workspace watch` and `workspace changes`."""

import posixpath
from contextlib import closing
from pathlib import Path

import click

from seamwitness.cli.common import (
    PATH,
    check_agent,
    json_option,
    print_json,
    printable,
    reading_log,
    row_progress,
    with_settings,
)
from seamwitness.cli.sidecars import with_sidecar
from seamwitness.errors import NotFoundError
from seamwitness.log.workspaces import what
from seamwitness.runs.admission import DEFAULT_AGENT
from seamwitness.settings import Settings

ignore_option = click.option(
    "--ignore",
    multiple=True,
    metavar="PATTERN",
    help="Paths in the workspace whose changes are listed, but not judged.",
)


@click.group()
def workspace() -> None:
    """Observe what changes in a folder during runs."""


@workspace.command()
@click.argument("folder", type=PATH)
@click.option("--agent", default=DEFAULT_AGENT, show_default=True, help="Whose folder it is.")
@click.option("--seen-as", metavar="PATH", help="Its path for the agent.  [default: the same]")
@click.option("--apart", is_flag=True, help="Declare that the agent cannot reach this process.")
@ignore_option
@with_settings("data")
def watch(
    settings: Settings,
    folder: Path,
    agent: str,
    seen_as: str | None,
    apart: bool,
    ignore: tuple[str, ...],
) -> None:
    """Keep watching a folder, and write each run's changes to the log.

    \b
    Example:
      seamwitness workspace watch /srv/project --agent coder --seen-as /work
    """
    from seamwitness.audit.state_view import StateView
    from seamwitness.observers.workspace import following, observer

    check_agent(agent)
    if seen_as and not seen_as.startswith("/"):
        raise click.UsageError("--seen-as takes a path that starts with /")
    view, known_as = StateView(settings.folder), [posixpath.normpath(seen_as)] if seen_as else []
    with observer.opened(folder, ignore, [settings.data, settings.certs], known_as) as opened:
        watcher = observer.Observer(opened, settings.folder, agent, agent_side=not apart)
        with closing(watcher.events):
            with row_progress("Reading the workspace", None) as progress:
                follower = following.Follower(watcher, view, agent, progress)
            click.echo(printable(f"Watching {opened.path} for the runs of {agent}."), err=True)
            follower.run()


@workspace.command()
@click.argument("run", required=False)
@json_option
@with_sidecar("data")
def changes(settings: Settings, run: str | None, as_json: bool) -> None:
    """List all that changed in a run; without RUN, in the newest that was observed.

    \b
    Example:
      seamwitness workspace changes run_0123456789abcdef
    """
    with reading_log(settings) as view:
        runs = [view.run(run)] if run else view.runs.values()
        if not (observed := [one for one in runs if one.workspaces]):
            raise NotFoundError(f"no workspace was observed in {run or 'any run'}")
    found = [
        (folder, change)
        for folder, one in observed[-1].workspaces.items()
        for _, change in one.changes.values()
    ]
    if as_json:
        return print_json([{"folder": at, "what": what(one), "change": one} for at, one in found])
    for folder, change in found:
        click.echo(f"{what(change)}\t{printable(posixpath.join(folder, change.path))}")
    return None
