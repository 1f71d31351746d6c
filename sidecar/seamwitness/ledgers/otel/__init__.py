"""OpenTelemetry spans and log records. docs/formats/otel.md says what each dialect claims."""

from seamwitness.ledgers import objects
from seamwitness.ledgers.claims import Account, Hint
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.otel import claude_code, codex, containers, gemini_cli, hints, instrumented
from seamwitness.ledgers.sources import Source


def pick(files: list[Source]) -> list[Source]:
    return [file for file in files if any(map(containers.is_telemetry, objects.head(file)))]


def read(files: list[Source], notes: Notes) -> list[Account]:
    signals = containers.read(files, notes)
    accounts: list[Account] = []
    for client in claude_code, gemini_cli, codex:
        if own := [signal for signal in signals if client.owns(signal)]:
            accounts += client.read(own, notes)
            signals = [signal for signal in signals if not client.owns(signal)]
    accounts += instrumented.read(signals, notes)
    # Also with no model call in it: leaving all of them out must not ease the terms.
    accounts = accounts or [Account(kind="otel", must_report=())]
    accounts[-1].must_report += ("llm",)
    accounts[-1].hints.append(Hint(cause=hints.LOST))
    return accounts
