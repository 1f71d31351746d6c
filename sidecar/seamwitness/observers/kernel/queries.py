"""Reads a run's trace back, each part checked against its row."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

import msgspec

from seamwitness.diff import kernel
from seamwitness.errors import GoneError, TamperedError
from seamwitness.log import rows
from seamwitness.log.content import Content
from seamwitness.log.history import Run
from seamwitness.observers.kernel.trace import Line
from seamwitness.wire import canonical

_decode = msgspec.json.Decoder(Line).decode_lines


def lines(run: Run, content: Content) -> Iterator[Line]:
    id = run.opened.run or ""
    salt = content.vouched_salt(id, run.opened.salt_sha256)
    traces = [row for cgroup in run.cgroups.values() for row in cgroup.traces]
    for row in sorted(traces, key=attrgetter("seq")):
        if not salt or (text := content.text(row.seq)) is None:
            raise GoneError(f"the trace of {id} was erased; its counts are in the run's report")
        if rows.keyed(salt, canonical.digest(text)) != row.digest:
            raise TamperedError(f"the trace that is kept for row {row.seq} is not the one it names")
        yield from sorted(_decode(text), key=attrgetter("time"))


def of_family(some: Iterable[Line], pid: int | None) -> Iterator[Line]:
    family = {pid}
    for line in some:
        if line.event == "fork" and line.parent in family:
            family.add(line.pid)
        elif line.event == "fork" and line.pid != pid:  # Its number is in use again.
            family.discard(line.pid)
        if pid is None or line.pid in family:
            yield line


def detail(line: Line) -> str:
    match line.event:
        case "fork":
            return f"from {line.parent}"
        case "exit":
            status = line.status or 0
            return f"signal {-status}" if status < 0 else f"status {status}"
        case "leave":
            return "the cgroup"
    words = (line.path, line.arguments, line.peer, line.name, line.program and f"by {line.program}")
    place = f"({line.place})" if line.place in ("proxy", "direct") else None
    return " ".join(filter(None, (*words, place)))


def gaps(run: Run) -> Iterator[str]:
    """What the trace itself may lack."""
    notes = (note for cgroup in run.cgroups.values() for note in kernel.gaps(run, cgroup))
    return (note.summary for note in notes if note.rule not in ("kernel_unread", "kernel_unsure"))
