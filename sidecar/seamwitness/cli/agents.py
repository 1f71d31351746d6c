"""`agent` and `env`."""

import json
import shlex
from collections.abc import Callable
from datetime import timedelta

import click

from seamwitness import addresses, intake
from seamwitness.cli.common import reading_log, sign_off, with_settings
from seamwitness.cli.secret_options import proxy_url_file
from seamwitness.log.rows import AgentAssigned
from seamwitness.runs.admission import new_token, token_digest
from seamwitness.settings import Settings
from seamwitness.times import parse_span

FORMS: dict[str, Callable[[str, str], str]] = {
    "shell": lambda name, value: f"export {name}={shlex.quote(value)}",
    "env": lambda name, value: f"{name}={value}",
    "compose": lambda name, value: f"  {name}: {json.dumps(value.replace('$', '$$'))}",
}


@click.group()
def agent() -> None:
    """Name agents, and give or revoke their tokens."""


@agent.command()
@click.argument("name")
@with_settings("data", "proxy_address")
def add(settings: Settings, name: str) -> None:
    """Make a token for an agent, and print its proxy URL. It is shown only once.

    From the first named agent on, traffic without a token is refused.

    \b
    Example:
      export HTTPS_PROXY=$(seamwitness agent add coder)
    """
    click.echo(_new_url(settings, name))


@agent.command()
@click.argument("name")
@with_settings("data")
def revoke(settings: Settings, name: str) -> None:
    """End all of an agent's tokens, and close its runs.

    \b
    Example:
      seamwitness agent revoke coder
    """
    from seamwitness.audit.state_view import StateView
    from seamwitness.sink import client, messages

    if name not in StateView(settings.folder).current().named:
        with reading_log(settings) as view:
            view.scope(name, None)
    client.ask_or_write(settings, messages.RevokeAgent(name))
    click.echo(f"Revoked every token of {name}.", err=True)


@agent.command()
@click.argument("name")
@click.option("--owner", metavar="NAME", help="The person on the hook.  [default: nobody]")
@click.option(
    "--within",
    type=parse_span,
    metavar="SPAN",
    help="The time to sign a run off, such as 2d.  [default: the sidecar's]",
)
@with_settings("data")
def assign(settings: Settings, name: str, owner: str | None, within: timedelta | None) -> None:
    """Set the owner and the time for sign-off that an agent's later runs inherit.

    Each call replaces both.

    \b
    Example:
      seamwitness agent assign coder --owner "$(git config user.name)" --within 2d
    """
    seconds = None if within is None else int(within.total_seconds())
    new = AgentAssigned(agent=name, owner=owner, sign_off_seconds=seconds)
    row = sign_off(settings, new)
    click.echo(f"Row {row} gives the later runs of {name}: {_terms(new)}", err=True)


def _terms(row: AgentAssigned) -> str:
    within = timedelta(seconds=row.sign_off_seconds) if row.sign_off_seconds else "the usual time"
    return f"owner: {row.owner or 'nobody'}\tsign-off within: {within}"


@agent.command("list")
@with_settings("data")
def list_(settings: Settings) -> None:
    """List the agents, with their tokens and runs.

    \b
    Example:
      seamwitness agent list
    """
    with reading_log(settings) as view:
        for name, history in sorted(view.histories.items()):
            tokens = sum(t.agent == name and not t.run for t in view.state.tokens.values())
            terms = f"\t{_terms(row)}" if (row := view.state.signoffs.assigned.get(name)) else ""
            click.echo(f"{name}\ttokens: {tokens}\truns: {len(history.runs)}{terms}")


@click.command()
@click.argument("name", required=False)
@click.option(
    "--format", "form", type=click.Choice(list(FORMS)), default="shell", show_default=True
)
@click.option("--proxy-url", help="A URL that you already have, such as a run's.")
@proxy_url_file
@click.option("--ca-file", help="Where the agent finds ca.pem.  [default: in the certs folder]")
@click.option(
    "--base-urls",
    is_flag=True,
    help="Print ANTHROPIC_BASE_URL and the like instead, for clients that ignore proxies or CAs.",
)
@click.option("--otlp", is_flag=True, help="Also send OpenTelemetry exports to the intake.")
@with_settings("data", "certs", "proxy_address")
def env(
    settings: Settings,
    name: str | None,
    form: str,
    proxy_url: str | None,
    ca_file: str | None,
    base_urls: bool,
    otlp: bool,
) -> None:
    """Print the variables that send an agent through the proxy.

    With NAME, it makes a new token for that agent, as `agent add` does. Without, the variables
    carry no token.

    \b
    Examples:
      (eval "$(seamwitness env coder)"; python agent.py)
      seamwitness env coder --format env --ca-file /certs/ca.pem > coder.env
      (eval "$(seamwitness env coder --base-urls)"; python agent.py)
    """
    if name and proxy_url:
        raise click.UsageError("give an agent's name or --proxy-url, not both")
    if base_urls and not (name or "@" in (proxy_url or "")):
        raise click.UsageError("base URLs need a token: give an agent's name, or its --proxy-url")
    settings = addresses.as_served(settings)
    url = proxy_url or (_new_url(settings, name) if name else addresses.proxy_url(settings))
    ca = ca_file or ("/certs/ca.pem" if form == "compose" else settings.certs / "ca.pem")
    if form == "compose":
        click.echo("environment:")
    variables = addresses.base_urls(url) if base_urls else addresses.agent_variables(url, ca)
    if otlp:
        variables |= intake.otlp_variables(url)
    for variable, value in variables.items():
        click.echo(FORMS[form](variable, value))


def _new_url(settings: Settings, name: str) -> str:
    from seamwitness.sink import client, messages

    token = new_token()
    client.ask_or_write(settings, messages.AddAgent(name, token_digest(token)))
    return addresses.proxy_url(addresses.as_served(settings), (name, token))
