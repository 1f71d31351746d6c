"""The flags that `run` and `runs open` share: what a run is to do, and who answers for it."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from seamwitness.cli.common import PATH
from seamwitness.times import parse_moment

_OPTIONS = (
    click.option("--promise", help="What the agent is to do."),
    click.option("--accept", "acceptance", multiple=True, help="An acceptance criterion."),
    click.option("--assume", "assumptions", multiple=True, help="What nobody will verify."),
    click.option("--spec", type=PATH, help="A production-safe-agent-loop database with a spec."),
    click.option("--spec-session", metavar="ID", help="Which of its specs, if it has several."),
    click.option("--owner", metavar="NAME", help="The person on the hook.  [default: the agent's]"),
    click.option(
        "--deadline",
        type=parse_moment,
        metavar="WHEN",
        help="For the sign-off: a span such as 2d, or a time in UTC. A run still open then is cut.",
    ),
    click.option("--receipts", type=int, default=1, metavar="N", help="How many must attest it."),
    click.option("--parent", metavar="RUN", help="The run that this one is part of."),
    click.option("--max-calls", type=int, metavar="N", help="Model calls, with its children's."),
    click.option("--max-tokens", type=int, metavar="N", help="Tokens, likewise."),
    click.option("--max-usd", metavar="N", help="Dollars, likewise."),
)


def with_charter(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives a command these flags, and calls it with `charter`."""

    @functools.wraps(command)
    def call(spec: Path | None, spec_session: str | None, receipts: int, **options: Any) -> Any:
        from seamwitness.log.rows import Budget, Charter
        from seamwitness.runs.charters import tidied

        names = ("promise", "acceptance", "assumptions", "owner", "deadline", "parent")
        charter = Charter(receipts_required=receipts, **{name: options.pop(name) for name in names})
        charter.budget = Budget(**{n: options.pop(f"max_{n}") for n in ("calls", "tokens", "usd")})
        if spec and charter.promise:
            raise click.UsageError("give either --spec or --promise")
        if spec_session and not spec:
            raise click.UsageError("--spec-session needs --spec")
        if spec:
            from seamwitness.review import specs

            charter.promise, criteria = specs.read(spec, spec_session)
            charter.acceptance = [*criteria, *charter.acceptance]
        return command(charter=tidied(charter), **options)

    decorated: Callable[..., Any] = call
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
