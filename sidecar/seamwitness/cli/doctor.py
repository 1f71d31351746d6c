"""`doctor`."""

import os

import click

from seamwitness.cli.common import json_option, print_json, printable

_EXIT_CODES = {"ok": 0, "problem": 1, "unknown": 3}
_COLOURS = {"ok": "green", "warning": "yellow", "unknown": "yellow", "problem": "red"}


@click.command()
@click.option(
    "--probe",
    multiple=True,
    metavar="HOST:PORT",
    help="Try direct egress to this.  [default: three providers and four public addresses]",
)
@click.option(
    "--probe-seconds",
    type=click.FloatRange(0, 600, min_open=True),
    metavar="N",
    default=3,
    show_default=True,
    help="How long a lookup or a direct connection may take.",
)
@json_option
def doctor(probe: tuple[str, ...], probe_seconds: float, as_json: bool) -> int:
    """Check, from the agent's side, that its traffic is recorded.

    Run it where the agent runs, with the agent's variables. The exit code is 0 if all is well, 1
    for a problem and 3 if it could not tell. Unless --probe names other targets, it opens direct
    connections to public addresses, and sends nothing on them.

    \b
    Example:
      (eval "$(seamwitness env coder)"; seamwitness doctor)
    """
    from seamwitness.observers.doctor import checks, egress, examination

    targets = [egress.Target.parse(text) for text in probe] or egress.DEFAULT_TARGETS
    found = []
    for check in examination.examine(os.environ, targets, probe_seconds):
        found.append(check)
        if not as_json:
            status = click.style(f"{check.status:8}", fg=_COLOURS[check.status])
            click.echo(f"{status} {check.name:10} {printable(check.text)}")
    overall = checks.overall(found)
    if as_json:
        items = [check._replace(text=printable(check.text))._asdict() for check in found]
        print_json({"status": overall, "checks": items})
    return _EXIT_CODES[overall]
