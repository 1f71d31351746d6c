"""`mcp wrap` and `mcp host`."""

import click

from seamwitness import intake
from seamwitness.cli.secret_options import proxy_url_file
from seamwitness.errors import SeamwitnessError

# What follows the command's first word is the server's, with or without `--`.
_THEN_A_COMMAND = {"allow_interspersed_args": False}
_command = click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)


@click.group()
def mcp() -> None:
    """Record MCP servers that speak over stdio."""


@mcp.command(context_settings=_THEN_A_COMMAND)
@click.option("--name", metavar="SERVER", help="Its name in rows.  [default: from the command]")
@click.option(
    "--proxy-url",
    metavar="URL",
    help="Prefer the variable: other users can see flags.  [default: HTTPS_PROXY, here or in a"
    " parent process]",
)
@proxy_url_file
@click.option(
    "--ca-file",
    type=click.Path(exists=True, dir_okay=False),
    help="The proxy's ca.pem.  [default: SSL_CERT_FILE and the like, found the same way]",
)
@click.option(
    "--retry-seconds",
    type=click.FloatRange(min=0),
    metavar="N",
    default=10,
    show_default=True,
    help="How long to wait for a sidecar that cannot record.",
)
@_command
def wrap(
    name: str | None,
    proxy_url: str | None,
    ca_file: str | None,
    retry_seconds: float,
    command: tuple[str, ...],
) -> int:
    """Run a stdio server for a client, and record each message before passing it on.

    It runs on the agent's side, so its rows can contradict a claim but never witness one: a true
    claim is `unknown`. `mcp host` has no such limit. The wrapper ends as the server does, or with
    2 if a message cannot be recorded.

    \b
    Example:
      seamwitness mcp wrap --name files -- npx -y @modelcontextprotocol/server-filesystem /work
    """
    from seamwitness.observers.stdio import launch, naming, relay
    from seamwitness.observers.stdio.recorder import Recorder

    if name is not None and not intake.NAME.fullmatch(name):
        raise SeamwitnessError("--name takes 1 to 64 letters, digits, dots, `_` and `-`")
    relay.reserve_streams()
    route = launch.find_route(proxy_url, ca_file)
    name = name or naming.default_name(command)
    recorder = Recorder(route.proxy, route.ca_file, name, retry_seconds)
    recorder.check()
    if not route.ca_file:
        warning = "no CA file was found, so the server's own HTTPS may fail; give --ca-file"
        click.echo(f"seamwitness: {warning}", err=True)
    return relay.exit_like(relay.Relay(recorder).run(command, route.variables()))


@mcp.command(context_settings=_THEN_A_COMMAND)
@click.option("--host", default="127.0.0.1", show_default=True, help="Where it listens.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    default=8000,
    show_default=True,
    help="0 takes a free one.",
)
@click.option(
    "--max-sessions",
    type=click.IntRange(min=1),
    metavar="N",
    default=32,
    show_default=True,
    help="Each is a process of the server.",
)
@click.option(
    "--idle-seconds",
    type=click.FloatRange(min=0, min_open=True),
    metavar="N",
    default=900,
    show_default=True,
    help="End a session that has had no request and no open stream for this long.",
)
@click.option(
    "--allow-origin", multiple=True, metavar="ORIGIN", help="Admit requests with this Origin."
)
@_command
def host(
    host: str,
    port: int,
    max_sessions: int,
    idle_seconds: float,
    allow_origin: tuple[str, ...],
    command: tuple[str, ...],
) -> None:
    """Offer a stdio server over streamable HTTP, at /mcp.

    Run it where the agent can reach it only through the proxy, which then witnesses its calls. It
    asks for no password. The sidecar needs `--allow HOST:PORT` to reach it on a private address.

    \b
    Example:
      seamwitness mcp host --host 0.0.0.0 --port 8000 -- mcp-server-git --repository /work
    """
    from seamwitness.observers.hosting import endpoint, server
    from seamwitness.service import logs

    logs.configure("mcp host")
    server.run(endpoint.Options(command, max_sessions, idle_seconds, allow_origin), host, port)
