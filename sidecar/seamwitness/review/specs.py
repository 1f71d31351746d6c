"""A promise and acceptance criteria from production-safe-agent-loop's `spec` table."""

from pathlib import Path

from seamwitness import ledgers
from seamwitness.errors import SeamwitnessError, TooLargeError
from seamwitness.ledgers import forms
from seamwitness.ledgers.agent_loop import Table
from seamwitness.ledgers.forms.records import Fault
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.sources import SQLITE_MAGIC

MAX_BYTES = 64 << 20
_NEEDED = ("what_it_does", "what_it_does_not", "done_looks_like")


def read(path: Path, session: str | None) -> tuple[str, list[str]]:
    with path.open("rb") as file:
        if file.read(len(SQLITE_MAGIC)) != SQLITE_MAGIC:
            raise SeamwitnessError(f"{path} is no SQLite database; for a text, give --promise")
    if path.stat().st_size > MAX_BYTES:
        raise TooLargeError(f"{path} is larger than the limit of 64 MiB for a spec")
    sources, table, specs = ledgers.collect([path]), Table("session_id", *_NEEDED), []
    for records in forms.read_files(sources.files, table, Notes(strict=True)):
        for record in records:
            if isinstance(record, Fault):
                why = record.reason if table.found else f"has no table with {', '.join(_NEEDED)}"
                raise SeamwitnessError(f"{record.place}: {why}")
            specs.append({name: str(cell or "").strip() for name, cell in record.fields})
    specs = [spec for spec in specs if session in (None, spec.get("session_id"))]
    found = {tuple(spec.get(name, "") for name in _NEEDED) for spec in specs}
    if not found:
        raise SeamwitnessError(f"{path} has no spec{f' of session {session!r}' if session else ''}")
    if len(found) > 1:
        how = "" if session else "; name one with --spec-session"
        raise SeamwitnessError(f"{path} has {len(found)} different specs{how}")
    [(does, does_not, done)] = found
    if not (does and done):
        raise SeamwitnessError(f"the spec in {path} lacks what_it_does or done_looks_like")
    return f"{does}\nOut of scope: {does_not}" if does_not else does, [done]
