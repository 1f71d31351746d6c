"""`rule` and `acknowledge`."""

from typing import TYPE_CHECKING, Any, get_args

import click

from seamwitness.cli.common import json_option, print_json, reading_log, with_reason, with_settings
from seamwitness.log import rows
from seamwitness.log.report import FindingKind, Subject
from seamwitness.log.rulings import who
from seamwitness.runs.ruling_checks import GAPS, ruling_problem
from seamwitness.settings import Settings, comma_separated, flag

if TYPE_CHECKING:
    from seamwitness.audit.view import LogView

_NUMBER = click.IntRange(0, 2**31)


@click.group()
def rule() -> None:
    """Excuse a client's quirk, up to a cap for each run."""


@rule.command()
@click.argument("rule_name", metavar="RULE")
@click.option("--agent", help="Whose runs it is for.")
@click.option("--all-agents", is_flag=True, help="It is for every agent's.")
@click.option(
    "--cap", type=_NUMBER, metavar="N", required=True, help="How often it applies in a run."
)
@click.option("--kind", type=click.Choice(get_args(FindingKind.__value__)), help="Of the finding.")
@click.option("--subject", type=click.Choice(get_args(Subject.__value__)), help="Of the finding.")
@click.option("--name", help="The model's, the tool's or the host's. A model's may end in *.")
@click.option("--field", help="The one that is contradicted.")
@click.option("--argument", "arguments", multiple=True, help="One that may differ.")
@click.option("--max-output-tokens", type=_NUMBER, metavar="N", help="Of a call, or of an excess.")
@click.option("--max-difference", type=_NUMBER, metavar="N", help="Of a contradicted count.")
@click.option("--gap", help=f"A gap instead of a finding: {', '.join(GAPS)}.")
@with_reason
@with_settings("data")
def add(
    settings: Settings,
    rule_name: str,
    agent: str | None,
    all_agents: bool,
    cap: int,
    why: str,
    by: str,
    **match: Any,
) -> None:
    """Add a rule. It applies to past runs too, and reports list what it excuses.

    \b
    Example:
      seamwitness rule add titles --agent coder --cap 2 --why "2.3 names each session" \\
        --kind unreported --subject llm --name "claude-haiku-*" --max-output-tokens 40
    """
    if (agent is not None) == all_agents:
        raise click.UsageError("give either --agent or --all-agents")
    quirk = rows.Quirk(**match | {"arguments": comma_separated(match["arguments"])})
    row = rows.Rule(agent=agent, name=rule_name, cap=cap, match=quirk, by=by, why=why)
    with reading_log(settings) as view:
        _check(view, row)
    click.echo(f"Added the rule {rule_name} as row {_write(settings, row)}.", err=True)


@rule.command("list")
@json_option
@with_settings("data")
def list_(settings: Settings, as_json: bool) -> None:
    """List the rules in force, oldest first.

    \b
    Example:
      seamwitness rule list
    """
    with reading_log(settings) as view:
        rules = list(view.state.rulings.rules.values())
    if as_json:
        return print_json(rules)
    for row in rules:
        about = f"row {row.seq}\t{row.agent or 'all agents'}\tcap {row.cap}"
        reason = f"{who(row.by, row.token)}: {row.why}"
        click.echo(f"{row.name}\t{about}\t{_as_flags(row.match)}\t{reason}")


@rule.command()
@click.argument("name", metavar="RULE")
@with_reason
@with_settings("data")
def remove(settings: Settings, name: str, why: str, by: str) -> None:
    """Remove a rule. What it excused stands again.

    \b
    Example:
      seamwitness rule remove titles --why "the client reports them now"
    """
    from seamwitness.audit import ruling

    with reading_log(settings) as view:
        row = ruling.removal(view, name, by, why)
        _check(view, row)
    click.echo(f"Removed the rule {name} with row {_write(settings, row)}.", err=True)


@click.command()
@click.argument("findings", metavar="ID...", nargs=-1, required=True)
@click.option("--agent", help="Whose they are. Needed for those that only `diff` has shown.")
@click.option("--undo", is_flag=True, help="Withdraw the acknowledgement.")
@with_reason
@with_settings("data")
def acknowledge(
    settings: Settings, findings: tuple[str, ...], agent: str | None, undo: bool, why: str, by: str
) -> None:
    """Accept findings. Reports still show them, and are no longer discrepant for them.

    \b
    Example:
      seamwitness acknowledge 3f9c1e07a2b4d865 --why "our own test call"
    """
    from seamwitness.audit import ruling

    with reading_log(settings) as view:
        made = {
            id: ruling.retraction(view, id, by, why)
            if undo
            else ruling.acknowledgement(view, id, agent, by, why)
            for id in dict.fromkeys(id.strip().lower() for id in findings)
        }
        _check(view, *made.values())
    for id, row in made.items():
        done = "Withdrew the acknowledgement of" if undo else "Acknowledged"
        known = undo or id in view.state.announcements.agents
        doubt = "" if known else " No recorded report has it, so its id was not checked."
        click.echo(f"{done} {id} with row {_write(settings, row)}.{doubt}", err=True)


def _check(view: "LogView", *made: rows.Ruling) -> None:
    """The sink decides. Asking here first leaves the log untouched if any would be refused."""
    for row in made:
        if problem := ruling_problem(row, view.state):
            raise click.UsageError(problem)


def _write(settings: Settings, row: rows.Rule | rows.Acknowledgement | rows.Withdrawal) -> int:
    from seamwitness.sink import client, messages

    return client.ask_or_write(settings, messages.AddRuling(row)).row


def _as_flags(quirk: rows.Quirk) -> str:
    values = {name: getattr(quirk, name) for name in quirk.__struct_fields__}
    values["argument"] = ",".join(values.pop("arguments")) or None
    return " ".join(f"{flag(name)} {value}" for name, value in values.items() if value is not None)
