"""`backup` and `restore`."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from seamwitness.cli.common import PATH, printable, row_progress, with_settings
from seamwitness.errors import SeamwitnessError
from seamwitness.settings import Settings

if TYPE_CHECKING:
    from seamwitness.backups.restoring import Outcome

_PIPE = Path("-")


@click.command()
@click.argument("file", type=PATH)
@click.option(
    "--keys",
    is_flag=True,
    help="Add the CA's key, the content key and the API's token. Never the log's key.",
)
@with_settings("data")
def backup(settings: Settings, file: Path, keys: bool) -> None:
    """Write a checked copy of the data folder, also while the sidecar runs.

    FILE must not exist; `-` is standard output.

    \b
    Example:
      seamwitness backup monday.tar --keys --data data
    """
    from seamwitness.backups import archive, copies

    if file != _PIPE:
        made = archive.save(settings.folder, file, keys, row_progress)
    elif sys.stdout.isatty():
        raise SeamwitnessError("a backup is not text; redirect it, or name a file")
    else:
        made = archive.write(settings.folder, sys.stdout.buffer, keys, row_progress)
        sys.stdout.buffer.flush()
    _say(f"Backed up {made.rows:,} rows of {made.log}, which verify, and their encrypted content.")
    if made.secrets:
        _say(f"Keep it secret. It holds, unencrypted: {', '.join(made.secrets)}.")
        if copies.CONTENT_KEY not in made.secrets:
            _say(f"The content key is not in it. Keep {settings.folder.content_key} elsewhere.")
    else:
        _say("It holds no key. Keep the content key and the CA elsewhere, or give --keys.")
    for earlier in sorted(settings.folder.earlier.glob("[0-9]*")):
        _say(f"The earlier log in {earlier} is not in it; give that as --data to back it up.")


@click.command()
@click.argument("source", type=PATH)
@click.option("--key", type=PATH, help="The old log's public key.  [default: the copy's own]")
@click.option("--set-aside", is_flag=True, help="If --data holds a log, move it into earlier/.")
@with_settings("data", "certs", "origin", "content_key_file")
def restore(settings: Settings, source: Path, key: Path | None, set_aside: bool) -> None:
    """Go on from a backup, as a new log with a new key.

    SOURCE is a backup, `-` for standard input, or a data folder, which may be --data itself.
    Agents, tokens and rules are carried over, and the old log stays readable.

    \b
    Example:
      seamwitness restore monday.tar --data data --key certs/log.vkey
    """
    from seamwitness.backups import restoring
    from seamwitness.log.notes import Verifier

    known = Verifier.load(key) if key else None
    with ExitStack() as stack:
        copy: Path | IO[bytes] = source
        if source == _PIPE:
            copy = sys.stdin.buffer
        elif not source.is_dir():
            copy = stack.enter_context(source.open("rb"))
        done = restoring.restore(copy, settings, row_progress, key=known, set_aside=set_aside)
    for line in _told(done, settings, bool(key)):
        click.echo(printable(line))


def _say(line: str) -> None:
    """Not on standard output, where the backup may be."""
    click.echo(printable(line), err=True)


def _told(done: "Outcome", settings: Settings, key_was_given: bool) -> Iterator[str]:
    row, state = done.old.row, done.old.state
    whose = "the key that you gave" if key_was_given else "the copy's own key"
    yield (
        f"{row.size:,} rows of {row.previous_log}, up to {row.ended:%F %T} UTC, verify under"
        f" {whose}. They are kept in {done.kept_in}."
    )
    if row.diverged:
        yield "A mark has other rows than this copy: its key has signed two histories."
    if row.lost:
        yield f"Lost: at least {row.lost:,} later rows."
    else:
        yield "No mark shows later rows, but there may have been some."
    yield (
        f"Carried over: agents {len(state.named)}, API tokens {len(state.api_tokens)},"
        f" rules {len(state.rulings.rules)}, open runs {len(done.old.open_runs)}."
        " Revoke, remove and close again whatever you did after that time."
    )
    if state.guards.policy or state.guards.stops:
        yield (
            f"So are the guards' stops ({len(state.guards.stops)}), pins, spend and effects in"
            " doubt. What was spent after that time is not counted. Give `serve` your --policy."
        )
    yield (
        "Content that you erased after that time is back, and `erase` does not reach the old log."
        f" To be rid of all its content, delete content.db and received/ in {done.kept_in}."
    )
    if not done.has_content_key:
        yield (
            "The old content key is not here, so the old content and handed-over ledgers are"
            " unread. If you have it, restore again with --content-key-file and --set-aside."
        )
    if not settings.folder.ca.exists():
        yield "No CA is here. Unless you give `serve` your own, agents must trust a new ca.pem."
    yield "`serve` goes on under this key. Give it to witnesses, and to whoever verifies:"
    yield done.key.vkey
