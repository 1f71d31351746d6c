"""`show`."""

import codecs
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import click

from seamwitness.cli.common import (
    EXIT_CODES,
    PATH,
    json_option,
    print_json,
    printable,
    reading_log,
    row_progress,
    with_settings,
)
from seamwitness.settings import Settings

if TYPE_CHECKING:
    from pathlib import Path

    from seamwitness.api.exchanges import Exchange
    from seamwitness.audit.inspection import Inspection, Inspector, PartCheck

_SHOWN_BYTES = 4096
_SAID = {
    "matches": "matches its signed digest",
    "differs": "DOES NOT MATCH its signed digest",
    "masked": "masked or shortened, so not checked",
    "cut": "only its start was kept, so not checked",
    "erased": "erased",
    "never_kept": "never kept",
    "open": "the exchange is still open",
}
_VERDICTS = {
    "valid": ("green", "VALID: each body has the digest that its row was signed with."),
    "tampered": ("red", "TAMPERED: the content is not what was recorded."),
    "unknown": ("yellow", "UNKNOWN: the rows verify, but not every body could be checked."),
}


@click.command()
@click.argument("id", type=click.IntRange(0), metavar="EXCHANGE")
@click.option("--body", metavar="PART", help="Print only this: request, response or a number.")
@click.option("--all", "everything", is_flag=True, help="Print long bodies to their end.")
@click.option("--key", type=PATH, help="The log's public key.  [default: the data folder's]")
@json_option
@with_settings("data")
def show(
    settings: Settings,
    id: int,
    body: str | None,
    everything: bool,
    key: "Path | None",
    as_json: bool,
) -> int:
    """Print an exchange, and check its content against the signed digests.

    EXCHANGE is the number of any of its rows, as a report gives them. The exit code is 0 if every
    body matches, 1 if anything differs, and 3 if a body could not be checked.

    \b
    Examples:
      seamwitness show 42
      seamwitness show 42 --body request | jq .messages
    """
    from seamwitness.api import exchanges
    from seamwitness.audit.inspection import Inspector
    from seamwitness.log import rows

    if body and as_json:
        raise click.UsageError("--body prints bytes, and does not go with --json")
    with reading_log(settings, key) as view:
        seen = view.exchange(view.exchange_of(id))
    if isinstance(seen, rows.Refusal) and not body:
        refusal = exchanges.refusal(seen)
        print_json({"exchange": refusal, "content": None}) if as_json else _head(refusal)
        return 0
    inspector = Inspector(view, seen)
    assert not isinstance(seen, rows.Refusal)
    if body:
        return _print_body(inspector, body)
    with row_progress("Checking messages", None) as progress:
        found = inspector.inspect(progress)
    exchange = exchanges.exchange(seen, view.content, view.history(seen.request.agent or "").mcp)
    if as_json:
        print_json({"exchange": exchange, "content": found})
    else:
        _head(exchange)
        _content(inspector, exchange, found, None if everything else _SHOWN_BYTES)
    return EXIT_CODES[found.verdict]


def _print_body(inspector: "Inspector", part: str) -> int:
    from seamwitness.errors import GoneError

    try:
        body, check = inspector.readable(part)
    except GoneError as error:
        click.echo(f"seamwitness: {error}", err=True)
        return EXIT_CODES["unknown"]
    if sys.stdout.isatty():
        _print_text(inspector.read(body), "")
    else:
        sys.stdout.buffer.writelines(inspector.read(body))
    if check.status == "cut":
        click.echo(f"seamwitness: {_SAID['cut']}", err=True)
    return EXIT_CODES["valid" if check.status == "matches" else "unknown"]


def _head(exchange: "Exchange") -> None:
    whose = ", ".join(filter(None, (exchange.agent, exchange.run)))
    _line(f"Exchange {exchange.id}, {exchange.time:%F %T} UTC{whose and ', '}{whose}", bold=True)
    _line(" ".join(filter(None, (exchange.method, exchange.url))))
    cause = f" ({exchange.cause})" if exchange.cause else ""
    _line(f"{exchange.status or 'No status'}, {exchange.outcome}{cause}")
    for decision in exchange.decisions:
        _line(f"Rule {decision.rule}, {decision.outcome}: {decision.why}")
    if exchange.observer == "agent":
        _line("It was recorded on the agent's own side.")
    if call := exchange.call:
        counts = {"in": call.input_tokens, "out": call.output_tokens}
        tokens = [f"{count:,} tokens {way}" for way, count in counts.items() if count is not None]
        _line(", ".join(filter(None, (call.api, call.model, call.response_id, *tokens))))


def _content(
    inspector: "Inspector", exchange: "Exchange", found: "Inspection", most: int | None
) -> None:
    calls = [*exchange.call.tool_calls, *exchange.call.mcp_calls] if exchange.call else []
    names = {call.row: f"Arguments of {call.name}" for call in calls}
    titles = {"url": "URL", "arguments": "Arguments", "excerpt": "Reply's text", "end": "The rest"}
    for check in found.texts:
        _title(names.get(check.row, titles[check.part]), check)
        if check.text is not None:
            _print_text([check.text.encode()], "  | ")
    for check in found.bodies:
        is_message = check.part.isdigit()
        name = f"Message {check.part} from the {check.sender}" if is_message else check.part.title()
        _title(titles.get(check.part, name), check)
        if check.size and check.status in ("matches", "cut"):
            _print_start(inspector, check, most)
    if found.left_out:
        click.echo(f"\n{found.left_out:,} more messages were checked; --body prints any of them.")
    click.echo()
    if found.erasure is not None:
        _line(f"Row {found.erasure} records the erasure.")
    elif any(check.status == "never_kept" for check in found.bodies):
        _line("Bodies are kept only with `serve --keep-bodies`, and while there is room.")
    colour, verdict = _VERDICTS[found.verdict]
    click.secho(verdict, fg=colour, bold=True)


def _title(name: str, check: "PartCheck") -> None:
    size = "" if check.size is None else f", {check.size:,} bytes"
    click.echo()
    _line(f"{name} (row {check.row}{size}): {_SAID[check.status]}", bold=True)


def _print_start(inspector: "Inspector", check: "PartCheck", most: int | None) -> None:
    from seamwitness.audit.inspection import Body

    body = Body(check.part, check.row, check.sha256 or "", check.size or 0)
    chunks = inspector.read(body)
    _print_text(_start(_unframed(chunks) if inspector.is_framed(body) else chunks, most), "  | ")
    if most and body.size > most:
        _line(f"  ... --all or --body {check.part} prints the rest")


def _start(chunks: Iterable[bytes], left: int | None) -> Iterator[bytes]:
    for chunk in chunks:
        yield chunk[:left]
        if left is not None and (left := left - len(chunk)) <= 0:
            return


def _unframed(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A line for each message."""
    buffer = bytearray()
    for chunk in chunks:
        buffer += chunk
        while len(buffer) >= (end := 8 + int.from_bytes(buffer[:8])):
            yield bytes(buffer[8:end]) + b"\n"
            del buffer[:end]
    yield bytes(buffer[8:])


def _print_text(chunks: Iterable[bytes], margin: str) -> None:
    """The margin keeps an agent's line from passing for one of ours."""
    starts_line = True
    for text in codecs.iterdecode(chunks, "utf-8", "backslashreplace"):
        for at, line in enumerate(lines := text.split("\n"), 1):
            if (ends := at < len(lines)) or line:
                click.echo(margin * starts_line + printable(line), nl=ends)
                starts_line = ends
    if not starts_line:
        click.echo()


def _line(text: str, bold: bool = False) -> None:
    click.secho(printable(text), bold=bold or None)
