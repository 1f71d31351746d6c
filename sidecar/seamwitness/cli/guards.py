"""`policy`."""

from pathlib import Path

import click

from seamwitness.cli.common import (
    PATH,
    at_desk,
    json_option,
    print_cells,
    print_json,
    printable,
    reading_log,
    row_progress,
)
from seamwitness.cli.sidecars import with_sidecar
from seamwitness.errors import SeamwitnessError
from seamwitness.settings import Settings


@click.group()
def policy() -> None:
    """Check and try a policy of guards, and see what it decided."""


@policy.command()
@click.argument("file", type=PATH)
def check(file: Path) -> None:
    """Say whether a policy file is valid, and list its rules.

    \b
    Example:
      seamwitness policy check policy.toml
    """
    from seamwitness import policies
    from seamwitness.guards.rules import Budget

    found = policies.load(file)
    for rule in found.rules.values():
        mode = "enforced" if found.bites(rule) else "observes"
        mode += "" if rule.observe or found.bites(rule) else ", since no enforced limit counts it"
        mode += ", shared through a hub" * (isinstance(rule, Budget) and rule.shared)
        click.echo(f"{rule.name}\t{type(rule).__name__.lower()}\t{mode}")
    for path in (path for path in policies.key_files(file) if not path.is_file()):
        click.echo(printable(f"warning: the proxy needs {path}, which is not here"), err=True)
    click.echo(printable(f"{file} is valid. Its digest is {found.sha256}."), err=True)


@policy.command()
@click.argument("file", type=PATH)
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@json_option
@with_sidecar("data", "prices")
def test(settings: Settings, file: Path, runs: tuple[str, ...], as_json: bool) -> int:
    """Replay past runs, with their children, against a policy; without RUN, the newest.

    It writes nothing. The exit code is 1 if anything would have been refused or held, else 3 if
    something could not be checked, else 0.

    \b
    Example:
      seamwitness policy test policy.toml run_0123456789abcdef
    """
    from seamwitness import policies
    from seamwitness.audit.phrases import count
    from seamwitness.prices import Prices
    from seamwitness.review.rehearsal import rehearse

    tried = policies.load(file)
    with at_desk(settings) as desk, row_progress("Replaying", None) as progress:
        with desk.state() as state:
            chosen = [*runs] or [*state.signoffs.runs][-1:]
        if not chosen:
            raise SeamwitnessError("the log has no run to replay")
        found = rehearse(desk, chosen, tried, Prices.load(settings.prices), progress)
    if as_json:
        print_json(found)
    else:
        for one in found.decisions:
            print_cells(one.exchange, one.outcome, one.rule, f"{one.what}: {one.why}")
        for skipped in found.not_checked:
            click.echo(f"Not checked: {skipped}")
        if found.unused:
            click.echo(f"Fitted nothing: {', '.join(found.unused)}")
        outcomes = [one.outcome for one in found.decisions]
        sums = ", ".join(f"{outcomes.count(o):,} {o}" for o in ("refused", "held", "observed"))
        click.echo(f"{count(found.exchanges, 'exchange')} of {', '.join(found.runs)}: {sums}.")
    return (
        1 if any(d.outcome != "observed" for d in found.decisions) else 3 * bool(found.not_checked)
    )


@policy.command()
@json_option
@with_sidecar("data")
def status(settings: Settings, as_json: bool) -> None:
    """Show the policy in force, the stops, and how much of each budget is used.

    \b
    Example:
      seamwitness policy status
    """

    from seamwitness.audit.phrases import count
    from seamwitness.review import guards

    with at_desk(settings) as desk:
        now, stops, accounts = guards.status(desk), guards.stops(desk), guards.accounts(desk)
        with desk.state() as state:
            waiting = state.guards.waiting()
    if as_json:
        return print_json({"policy": now, "stops": stops, "budgets": accounts})
    observing = sum(rule.observe for rule in now.rules)
    lines = ["No policy is in force."]
    if now.since:
        rules = f"{count(len(now.rules), 'rule')}, {observing:,} only observing"
        lines = [f"Policy {now.sha256}, since {now.since:%F %T} UTC: {rules}."]
    lines += [f"Warning: {now.problem}"] * bool(now.problem)
    lines += [f"Stopped: {s.agent or 'all agents'}, by {s.by}, since {s.time:%F %T}" for s in stops]
    for kind, command in ("holds", "hold"), ("pins", "pin"), ("effects", "effect"):
        if waiting[kind]:
            lines.append(
                f"Waiting for you: {count(waiting[kind], command)}; `seamwitness {command} list`"
            )
    for line in lines:
        click.echo(printable(line))
    for one in accounts:
        used = f"{one.used} of {one.limit} {one.unit}" + (f" in {one.window}" if one.window else "")
        print_cells(one.rule, one.scope, used + "; this sidecar's part, shared" * one.shared)


@policy.command()
@click.option("--agent", help="Only this agent's.")
@click.option("--run", help="Only this run's.")
@json_option
@with_sidecar("data")
def decisions(settings: Settings, agent: str | None, run: str | None, as_json: bool) -> None:
    """List what the guards refused, held, or would have refused, oldest first.

    \b
    Example:
      seamwitness policy decisions --agent coder
    """
    from seamwitness.review.guards import Decision

    with reading_log(settings) as view:
        if agent or run:
            view.scope(agent, run)
        found = [
            Decision.of(row)
            for row in view.decisions
            if agent in (None, row.agent) and run in (None, row.run)
        ]
    if as_json:
        return print_json(found)
    for one in found:
        why = f"{one.why} (hold {one.hold})" if one.hold else one.why
        when, about = f"{one.time:%F %T}", (one.rule or "", why or "")
        print_cells(f"exchange {one.exchange}", when, one.agent, one.outcome, *about)
