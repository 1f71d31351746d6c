"""The options that say which witnesses `verify` demands, and how it shows what it found."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seamwitness.cli.common import PATH, printable
from seamwitness.errors import SeamwitnessError

if TYPE_CHECKING:
    from seamwitness.log.witnessed import Witnessed

_OPTIONS = (
    click.option(
        "--witness",
        multiple=True,
        metavar="KEY[@URL]",
        help="A witness that must have cosigned: its public key, or a file that holds it.",
    ),
    click.option(
        "--quorum",
        type=click.IntRange(min=1),
        metavar="N",
        help="How many of them must have.  [default: all]",
    ),
    click.option("--policy", type=PATH, help="Instead of those two, a C2SP tlog-policy file."),
    click.option(
        "--ask-witnesses", is_flag=True, help="Also check against what the witnesses hold now."
    ),
    click.option(
        "--max-tail-seconds",
        type=click.IntRange(min=0),
        metavar="N",
        help="A log's unwitnessed rows must span less than this; 0 allows none.  [default: 300]",
    ),
)


def with_policy(command: Callable[..., Any]) -> Callable[..., Any]:
    """Calls a command with `witnesses`: a WitnessCheck, or None if no policy was given."""

    @functools.wraps(command)
    def call(
        witness: tuple[str, ...],
        quorum: int | None,
        policy: Path | None,
        ask_witnesses: bool,
        max_tail_seconds: int | None,
        **options: Any,
    ) -> Any:
        from seamwitness.evidence.witnessing.check import MAX_TAIL_SECONDS, WitnessCheck
        from seamwitness.log.policy import chosen

        if terms := chosen(witness, quorum, policy):
            tail = MAX_TAIL_SECONDS if max_tail_seconds is None else max_tail_seconds
            return command(witnesses=WitnessCheck(terms, ask_witnesses, tail), **options)
        if ask_witnesses or max_tail_seconds is not None:
            given = "--ask-witnesses" if ask_witnesses else "--max-tail-seconds"
            raise SeamwitnessError(f"{given} needs --witness or --policy")
        return command(witnesses=None, **options)

    decorated: Callable[..., Any] = call
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def show_witnessed(found: "Witnessed") -> None:
    """Its `problems` and `not_checked` are left to be shown with the caller's own."""
    from seamwitness.audit.phrases import count

    lines = [f"Policy {'met' if found.met else 'NOT met'}: {found.policy}", *found.unmet]
    for seen in found.witnesses:
        when = f" at {seen.time:%Y-%m-%d %H:%M:%S} UTC" if seen.time else ""
        what = f"cosigned {count(seen.size, 'row')}{when}" if seen.size else "cosigned nothing"
        lines.append(f"{seen.witness} {what}")
    if found.tail:
        last = found.size + found.tail - 1
        rows = f"row {last}" if found.tail == 1 else f"rows {found.size} to {last}"
        lines.append(f"Unwitnessed tail: {count(found.tail, 'row')} ({rows})")
    else:
        lines.append("Unwitnessed tail: none")
    click.echo("\n" + click.style("Witnesses", bold=True))
    for line in lines:
        click.echo(f"  {printable(line)}")
