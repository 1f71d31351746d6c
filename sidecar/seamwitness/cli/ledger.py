"""`ledger push`."""

import os
import signal
from pathlib import Path

import click

from seamwitness import intake
from seamwitness.cli.common import BAD_INPUT, printable
from seamwitness.cli.secret_options import proxy_url_file
from seamwitness.errors import SeamwitnessError
from seamwitness.observers import surroundings


@click.group()
def ledger() -> None:
    """Hand an agent's ledger over to the sidecar."""


@ledger.command()
@click.option("--follow", is_flag=True, help="Go on sending changes, until SIGTERM or Ctrl-C.")
@click.option(
    "--under", metavar="NAME", help="Keeps apart an agent's replicas that write the same paths."
)
@click.option(
    "--proxy-url",
    metavar="URL",
    help="Prefer the variable: other users can see flags.  [default: HTTPS_PROXY]",
)
@proxy_url_file
@click.option(
    "--ca-file",
    type=click.Path(exists=True, dir_okay=False),
    help="The CA of an https:// proxy URL.  [default: SSL_CERT_FILE and the like]",
)
@click.option(
    "--retry-seconds",
    type=click.FloatRange(min=0),
    metavar="N",
    default=10,
    show_default=True,
    help="How long the last push waits for a sidecar that is down.",
)
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(readable=False)
)
def push(
    follow: bool,
    under: str | None,
    proxy_url: str | None,
    ca_file: str | None,
    retry_seconds: float,
    paths: tuple[str, ...],
) -> int:
    """Send files and folders of any format through the intake, for the diff job to judge.

    Run it as the agent's own user, with the agent's variables. It ends with 0 once the sidecar
    durably holds all of the files, and with 2 otherwise.

    \b
    Examples:
      seamwitness ledger push ledger.jsonl
      seamwitness ledger push --follow ~/.claude/projects
    """
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP) if follow else ():
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            signal.signal(number, lambda number, _: signals.append(number))
    from seamwitness.observers.push import Pusher

    if under is not None and not intake.NAME.fullmatch(under):
        raise SeamwitnessError("--under takes 1 to 64 letters, digits, dots, `_` and `-`")
    if "" in paths:  # An unset variable would otherwise stand for the whole working folder.
        raise SeamwitnessError("a PATH is empty")
    found = [Path(os.path.expanduser(path)) for path in paths]  # noqa: PTH111 (never raises)
    ca_file = ca_file or next(iter(surroundings.ca_files(os.environ).values()), None)
    pusher = Pusher(_proxy(proxy_url), ca_file, found, under, _say)
    for path in (path for path in found if not path.exists()):
        if not follow:
            raise SeamwitnessError(f"{path} does not exist; --follow would wait for it")
        _say(f"waiting for {path}, which does not exist yet")
    if follow:
        pusher.follow(lambda: bool(signals), retry_seconds)
    else:
        pusher.flush(retry_seconds)
    _say(f"files handed over: {pusher.count}; could not be read: {len(pusher.unread)}")
    return BAD_INPUT if pusher.unread else 0


def _proxy(url: str | None) -> surroundings.Proxy:
    if url:
        return surroundings.Proxy.parse(url, "--proxy-url")
    if proxy := surroundings.proxy_in(os.environ):
        return proxy
    raise SeamwitnessError("set HTTPS_PROXY, as `seamwitness env` does, or give --proxy-url")


def _say(message: str) -> None:
    click.echo(f"seamwitness: {printable(message)}", err=True)
