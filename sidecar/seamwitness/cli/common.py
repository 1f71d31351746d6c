"""What the commands share: options made from the settings, exit codes, progress.

Every command imports this, so each function imports its own libraries.
"""

import functools
import getpass
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seamwitness.text import printable as printable

if TYPE_CHECKING:
    from seamwitness.audit.view import LogView
    from seamwitness.review.desk import Desk
    from seamwitness.settings import Settings
    from seamwitness.sink.messages import OrderRow, SignoffRow

BAD_INPUT = 2
EXIT_CODES = {
    "consistent": 0,
    "valid": 0,
    "backed": 0,
    "discrepant": 1,
    "tampered": 1,
    "absent": 1,
    "unknown": 3,
}
PATH = click.Path(path_type=Path)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
api_url_option = click.option(
    "--api-url",
    metavar="URL",
    envvar="SEAMWITNESS_API_URL",
    help="Use the sidecar with this API, and the token in SEAMWITNESS_API_TOKEN.",
)

_PLACEHOLDERS = {
    "DIR": ("data", "certs", "ledgers"),
    "FILE": ("cert", "key", "ca", "prices", "file", "policy"),
    "N": ("port", "workers", "days", "seconds", "rows", "percent", "hours", "quorum"),
}


def with_settings(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Gives a command flags for these settings, and calls it with `settings`."""
    from seamwitness import settings as settings_module

    if "data" in names and "content_key_file" not in names:
        names += ("content_key_file",)

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def call(config: Path | None, **options: Any) -> Any:
            flags = {name: options.pop(name) for name in names}
            return command(settings=settings_module.load(flags, config), **options)

        options = [_option(name) for name in names]
        config_help = "The settings file.  [default: seamwitness.toml, if there is one]"
        options.append(
            click.option("--config", type=PATH, envvar="SEAMWITNESS_CONFIG", help=config_help)
        )
        decorated: Callable[..., Any] = call
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


def _option(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    from seamwitness.settings import Settings, flag, is_repeatable

    field = Settings.model_fields[name]
    text = (
        f"{field.description}  [default: {field.default}]" if field.default else field.description
    )
    if field.annotation is bool:
        return click.option(f"{flag(name)}/--no-{flag(name)[2:]}", default=None, help=text)
    last_word = name.rpartition("_")[2]
    metavar = next((p for p, words in _PLACEHOLDERS.items() if last_word in words), "TEXT")
    return click.option(flag(name), multiple=is_repeatable(name), metavar=metavar, help=text)


def with_name(command: Callable[..., Any]) -> Callable[..., Any]:
    """Like `with_reason`, for what may be too urgent for one."""
    return with_reason(command, required=False)


def with_reason(command: Callable[..., Any], required: bool = True) -> Callable[..., Any]:
    why = click.option("--why", required=required, help="The reason, which goes into the log.")
    by = click.option(
        "--by", default=getpass.getuser, help="Who says so.  [default: your user name]"
    )
    return why(by(command))


def print_cells(*cells: object) -> None:
    click.echo("\t".join(printable(str(cell)) for cell in cells))


def print_json(value: object, compact: bool = False) -> None:
    import msgspec

    # Escaped to ASCII, so that an agent's text cannot steer a terminal.
    layout: dict[str, Any] = {"separators": (",", ":")} if compact else {"indent": 2}
    click.echo(json.dumps(msgspec.to_builtins(value), **layout))


@contextmanager
def row_progress(doing: str, total: int | None) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(doing, total=total)
        shown = 0

        def advance(done: int) -> None:
            nonlocal shown
            if done - shown >= min(2000, (total or 10**6) // 100):
                bar.update(task, completed=(shown := done))

        yield advance


@contextmanager
def reading_log(
    settings: "Settings", key: Path | None = None, only: str | None = None
) -> Iterator["LogView"]:
    from seamwitness.audit.view import LogView

    view = LogView(settings.folder, key, only)
    with row_progress("Checking the log", view.store.size()) as progress, view.current(progress):
        pass
    yield view


def check_agent(name: str) -> None:
    from seamwitness.runs.admission import AGENT_NAME

    if not AGENT_NAME.fullmatch(name):
        raise click.UsageError("--agent takes 1 to 64 letters, digits, '.', '_' or '-'")


def at_desk(settings: "Settings") -> "Desk":
    from seamwitness.audit.state_view import StateView
    from seamwitness.review.desk import Desk

    return Desk(StateView(settings.folder))


def sign_off(settings: "Settings", row: "SignoffRow") -> int:
    from seamwitness.sink import client, messages

    return client.ask_or_write(settings, messages.SignOff(row)).row


def give_order(settings: "Settings", row: "OrderRow") -> int:
    from seamwitness.sink import client, messages

    return client.ask_or_write(settings, messages.GiveOrder(row)).row
