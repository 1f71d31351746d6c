"""Bytes in, a ledger out."""

import hashlib
from collections.abc import Mapping

from seamwitness.errors import TooLargeError
from seamwitness.ledgers import formats, limits, merging
from seamwitness.ledgers.claims import Account, Ledger, Unreadable
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.sources import Source, Sources, label
from seamwitness.log.report import LedgerFile, Report

_SUBJECTS = ("llm", "tool", "mcp", "http")


def read(
    sources: Sources,
    *,
    format: str | None = None,
    columns: Mapping[str, str] = {},
    strict: bool = False,
) -> Ledger:
    """With `strict`, a file that is no ledger at all raises instead of being listed."""
    chosen = formats.chosen(format)
    if sum(len(file.data) for file in sources.files) > limits.MAX_LEDGER_BYTES:
        raise TooLargeError(limits.LEDGER_TOO_LARGE)
    notes = Notes(strict, columns)
    for unreadable in sources.unreadable:
        notes.unreadable(unreadable.place, unreadable.reason)

    left = sources.files
    found: dict[str, list[Account]] = {}
    for name, reader in chosen.items():
        if own := reader.pick(left):
            accounts = list(reader.read(own, notes))
            # A client's empty file falls to the native reader, and must not bring its terms.
            if any(file.data.strip() for file in own):
                found[name] = accounts
            taken = set(map(id, own))
            left = [file for file in left if id(file) not in taken]
    for file in (file for file in left if file.data.strip()):
        reason = f"is not in the format {format}"
        notes.refuse(label(file.name), reason)
        notes.unreadable(label(file.name), reason)

    accounts = [account for some in found.values() for account in some]
    demanded = {subject for account in accounts for subject in account.must_report}
    says_anything = any(account.claims or account.sessions for account in accounts)
    with_tools = [account for account in accounts if "tool" in account.must_report]
    return Ledger(
        format=",".join(found) or format or "native",
        format_detected=format is None,
        format_given=format,
        must_report=_in_order(demanded) if says_anything else Ledger().must_report,
        files=[_describe(file) for file in sources.files],
        claims=merging.merge(accounts),
        sessions=[session for account in accounts for session in account.sessions],
        hints=[hint for account in accounts for hint in account.hints],
        tools_when_done=any(account.tools_when_done for account in with_tools),
        omits_refused_tools=bool(with_tools) and all(a.omits_refused_tools for a in with_tools),
        unreadable=notes.all_unreadable(),
        ignored_fields=notes.ignored_fields(),
    )


def pin(ledger: Ledger, first: Report) -> None:
    """Holds a ledger to the agent's first, so that a poorer format cannot ease its terms."""
    demanded = {*first.terms.must_report} - {"http"}  # No format demands that; a setting did.
    ledger.must_report = _in_order({*ledger.must_report, *demanded})
    pinned = first.ledger.format
    if ledger.claims and not {*pinned.split(",")} & {*ledger.format.split(",")}:
        reason = f"the agent's format was {pinned} and is now {ledger.format}; set --format"
        ledger.unreadable.append(Unreadable(first.scope.agent, reason))


def _in_order(subjects: set[str]) -> tuple[str, ...]:
    return tuple(subject for subject in _SUBJECTS if subject in subjects)


def _describe(file: Source) -> LedgerFile:
    digest = hashlib.sha256(file.data).hexdigest()
    return LedgerFile(name=label(file.name, 255), sha256=digest, size=len(file.data))
