"""`attest`."""

import shutil
import subprocess
import sys
from collections import Counter
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click
import msgspec

from seamwitness import times
from seamwitness.cli.common import (
    PATH,
    api_url_option,
    at_desk,
    printable,
    row_progress,
    sign_off,
    with_settings,
)
from seamwitness.errors import ForbiddenError, SeamwitnessError
from seamwitness.log import rows
from seamwitness.review import signing
from seamwitness.review.person_view import PersonView
from seamwitness.review.receipt_forms import still_open
from seamwitness.review.receipts import Receipt, read
from seamwitness.runs import receipts
from seamwitness.runs.frames import Frame
from seamwitness.runs.people import key_of
from seamwitness.runs.signatures.ssh import NAMESPACE
from seamwitness.settings import Settings


@click.command()
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@click.option("--agent", help="All the runs that this agent opened in a period.")
@click.option("--since", type=times.parse_time, metavar="TIME", help="From then on.")
@click.option("--until", type=times.parse_time, metavar="TIME", help="Before then.  [default: now]")
@click.option(
    "--key",
    type=PATH,
    default="~/.ssh/id_ed25519",
    show_default=True,
    help="Your SSH key, or its .pub if ssh-agent holds it.",
)
@click.option("--repudiate", is_flag=True, help="Refuse to answer for it. Needs --note.")
@click.option("--note", help="One line, which you sign too.")
@click.option("--yes", is_flag=True, help="Do not ask before signing.")
@api_url_option
@with_settings("data", "api_token_file")
def attest(
    settings: Settings,
    runs: tuple[str, ...],
    agent: str | None,
    since: datetime | None,
    until: datetime | None,
    key: Path,
    repudiate: bool,
    note: str | None,
    yes: bool,
    api_url: str | None,
) -> None:
    """Read a run's frame, and sign with your SSH key that you answer for it.

    That is not an approval: a run that went wrong can be attested too.

    \b
    Examples:
      seamwitness attest run_0123456789abcdef
      seamwitness attest --agent coder --since 2026-03-01 --until 2026-04-01
    """
    from seamwitness.cli.frame_display import show_run

    if not shutil.which("ssh-keygen"):
        raise SeamwitnessError("attest signs with ssh-keygen; install OpenSSH's client")
    if not (key := key.expanduser()).is_file():
        raise SeamwitnessError(f"there is no key {key}; name yours with --key")
    if not (yes or sys.stdin.isatty()):
        raise click.UsageError("there is no terminal to ask on; give --yes")
    ask = signing.Ask(runs=[*runs], agent=agent, since=since, until=until)
    ask.stance = "repudiate" if repudiate else "attest"
    ask.note = receipts.tidied_note(ask.stance, note)
    ask.until = until or (times.now().replace(microsecond=0) if since else None)

    log = _Remote(settings, api_url) if api_url else _Local(settings)
    frames, views, grants = log.read(ask)
    signer = _signer(key, grants, frames[0].agent)
    for frame, view in zip(frames, views, strict=True):
        show_run(frame, view)
    receipt = signing.unsigned(frames, ask)
    statement = receipts.statement(receipt, frames[0].log)
    click.secho(printable(f"You sign{signer}:"), bold=True)
    click.echo("".join(f"  {printable(line)}\n" for line in statement.splitlines()))
    if len(frames) > 1:
        states = Counter(f"{view.state} and {view.verdict or 'not compared'}" for view in views)
        click.echo(f"Of these runs: {', '.join(f'{n:,} {state}' for state, n in states.items())}.")
    click.echo(f"Unresolved: {still_open(frames)}. No signature covers the arguments shown.")
    if not (yes or click.confirm("Sign it?")):
        raise SeamwitnessError("nothing was signed")
    receipt.ssh = _signature(key, statement)
    recorded = log.record(receipt)
    click.echo(f"Recorded receipt {recorded.id}. {recorded.outcome}")


def _signer(key: Path, grants: dict[str, str], agent: str) -> str:
    """To spare somebody the reading. The sink decides, also for a key without a .pub."""
    public = key if key.suffix == ".pub" else key.with_name(f"{key.name}.pub")
    if not public.is_file():
        return ""
    own = key_of(public.read_text(errors="replace"))
    if own.line not in grants:
        raise ForbiddenError(
            f"the key {own.fingerprint} has no authority to sign for agent {agent};"
            " `seamwitness person add` gives it"
        )
    return f" as {grants[own.line]}, with {own.fingerprint}"


def _signature(key: Path, statement: str) -> str:
    # From a file, so that ssh-keygen can ask for a passphrase on the terminal.
    with TemporaryDirectory() as folder:
        (file := Path(folder, "statement")).write_bytes(statement.encode())
        command = ["ssh-keygen", "-q", "-Y", "sign", "-n", NAMESPACE, "-f", str(key), str(file)]
        if subprocess.run(command, stdout=sys.stderr).returncode:
            raise SeamwitnessError(f"ssh-keygen could not sign with {key}")
        return file.with_suffix(".sig").read_text()


class _Read(NamedTuple):
    frames: list[Frame]
    views: list[PersonView]
    grants: dict[str, str]
    """The keys that may sign them, each with its person."""


class _Local:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def read(self, ask: signing.Ask) -> _Read:
        with at_desk(self._settings) as desk, row_progress("Reading frames", None) as progress:
            draft = signing.draft(desk, ask, progress)
            with desk.state() as state:
                grants = state.signoffs.people.in_force(draft.receipt.agent, desk.now())
        return _Read(draft.frames, draft.views, {grant.key: grant.person for grant in grants})

    def record(self, receipt: rows.Receipt) -> Receipt:
        id = sign_off(self._settings, receipt)
        # Anew: with no sidecar running, the first reading was of a file that does not change.
        with at_desk(self._settings) as desk:
            return read(desk, id)


class _Remote:
    def __init__(self, settings: Settings, url: str) -> None:
        from seamwitness.api_client import ApiClient

        self._api = ApiClient(settings, url, "read")

    def read(self, ask: signing.Ask) -> _Read:
        """The server is not trusted to have you sign what it showed."""
        draft = self._api.ask("POST", "drafts", json=msgspec.to_builtins(ask))
        frames = msgspec.convert(draft["frames"], list[Frame])
        if any(frame.digest != frame.own_digest() for frame in frames):
            raise SeamwitnessError("a frame does not have its digest; is that another version?")
        views = msgspec.convert(draft["views"], list[PersonView])
        grants = (g for g in self._api.items("grants") if g["agent"] in (None, frames[0].agent))
        return _Read(frames, views, {grant["key"]: grant["person"] for grant in grants})

    def record(self, receipt: rows.Receipt) -> Receipt:
        body = msgspec.to_builtins(receipt)
        del body["kind"]
        return msgspec.convert(self._api.ask("POST", "receipts", json=body), Receipt)
