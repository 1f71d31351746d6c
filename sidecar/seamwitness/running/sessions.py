"""Which of the user's sessions are this run's.

Leaving a session out hides no call: whatever crossed the proxy must still be reported.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from seamwitness.ledgers import Source, Sources, folders, limits
from seamwitness.ledgers.claims import LlmClaim, Unreadable
from seamwitness.ledgers.sources import label, printable
from seamwitness.running import earlier
from seamwitness.running.clients import CLIENTS, Client
from seamwitness.running.earlier import Taken

_NEAR_SECONDS = 5
"""Between a client's note that it is making a call, and the call."""


class Seen(NamedTuple):
    """An exchange of the run."""

    time: datetime
    api: str | None
    ids: tuple[str | None, ...]
    outcome: str


class _File(NamedTuple):
    client: Client
    session: str
    name: str
    size: int
    changed: int


@dataclass(eq=False)
class _Session:
    client: Client | None
    key: str
    """From its files' names, since a file may have lost its header: its id, or the start of it."""
    taken: Taken
    names: set[str]
    ids: set[str]
    """Of the provider's making. Like `times`, only of calls that it gained during the run."""
    times: list[datetime]

    @classmethod
    def of(cls, client: Client | None, key: str, taken: Taken) -> "_Session":
        ledger = taken.read()
        calls = [c for c in ledger.claims if isinstance(c, LlmClaim) and not c.earlier]
        ids = {id for call in calls for id in (call.response_id, call.request_id) if id}
        times = [call.time for call in calls if call.time]
        return cls(client, key, taken, {session.id for session in ledger.sessions}, ids, times)


class Sessions:
    """Made before the agent starts."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._variables = variables
        self._began = datetime.now(UTC)
        self._before = dict(self._files())

    def of_run(self, exchanges: list[Seen], telemetry: Sources) -> tuple[Taken, int]:
        """With how many others told of calls meanwhile. `telemetry` is known to be the run's."""
        files = dict(self._files())
        known, changed = _Session.of(None, "", Taken(telemetry)), list(self._changed(files))
        on_wire = {id for exchange in exchanges for id in exchange.ids}
        named = [s for s in changed if any(name.startswith(s.key) for name in known.names)]
        own = [s for s in changed if s.ids & on_wire or s in named]
        told = known.ids.union(*(session.ids for session in own))
        listed = {session.client for session in named}
        nameless = [s for s in changed if s.times and not s.ids and s.client not in listed]
        for exchange in exchanges:
            if not told.intersection(exchange.ids):
                own += _nearest(exchange, nameless, own)
        found = sum((session.taken for session in own), Taken())
        found += self._parents(found.now.files, files)
        for client in CLIENTS:
            found.now.files += self._index(client, [s for s in own if s.client == client])
        return found, sum(bool(s.times or s.ids) for s in changed if s not in own)

    def _parents(self, own: list[Source], files: dict[Path, _File]) -> Taken:
        """A fork's totals go on from its parent's, which count calls that were not copied."""
        forks = sorted(filter(None, (earlier.parent_of(file.data) for file in own)))
        forked = {f"{session}.jsonl": time for session, time in forks}
        wanted = forked.keys() - {file.name for file in own}
        parents = [
            Source(source.name, earlier.until(source.data, forked[file.name]))
            for path, file in files.items()
            if file.name in wanted
            for source in self._take(path, file).now.files
        ]
        return Taken(Sources(parents), [*parents])

    def _index(self, client: Client, own: list[_Session]) -> list[Source]:
        """Only the lines on these sessions, since the log keeps what it judges."""
        names = [name.encode(errors="replace") for session in own for name in session.names]
        if not (client.index and names):
            return []
        path = client.home_for(self._variables) / client.index
        with suppress(OSError), folders.open_file(None, str(path)) as stream:
            lines = stream.read(limits.MAX_LINE_BYTES).split(b"\n")[:-1]
            kept = b"\n".join(line * any(name in line for name in names) for line in lines)
            return [Source(client.index, kept + b"\n")] if kept.strip() else []
        return []

    def _files(self) -> Iterator[tuple[Path, _File]]:
        for client in CLIENTS:
            for folder in client.folders(self._variables):
                for parent, _, entries in folder.walk():
                    for path in map(parent.joinpath, sorted(entries)):
                        name = str(path.relative_to(folder))
                        if (match := re.fullmatch(client.session, name)) and (now := _status(path)):
                            yield path, _File(client, match[1], name, now.st_size, now.st_mtime_ns)

    def _changed(self, files: dict[Path, _File]) -> Iterator[_Session]:
        found: dict[tuple[Client, str], Taken] = defaultdict(Taken)
        changed = {file[:2] for path, file in files.items() if file != self._before.get(path)}
        for path, file in files.items():
            if file[:2] in changed:
                found[file.client, file.session] += self._take(path, file)
        return (_Session.of(client, key, taken) for (client, key), taken in found.items())

    def _take(self, path: Path, file: _File) -> Taken:
        try:
            if file.size > limits.MAX_LEDGER_BYTES:
                bad = Unreadable(label(file.name), limits.LEDGER_TOO_LARGE)
                return Taken(Sources(unreadable=[bad]))
            with folders.open_file(None, str(path)) as stream:
                data = stream.read(file.size)
        except OSError as error:
            return Taken(Sources(unreadable=[folders.unreadable(file.name, error)]))
        size_before = self._before[path].size if path in self._before else 0
        name, old = printable(file.name), earlier.part_of(data, size_before, self._began)
        return Taken(Sources([Source(name, data)]), [Source(name, old)] if old else [])


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.lstat()
    except OSError:  # Another session is tidying up.
        return None


def _nearest(exchange: Seen, nameless: list[_Session], own: list[_Session]) -> list[_Session]:
    """A session that ended in its first call has no id to be known by, only that call's time."""
    distances = {
        session: min(abs((time - exchange.time).total_seconds()) for time in session.times)
        for session in nameless
        if session.client and (exchange.api or "").startswith(session.client.api)
    }
    best = min(distances, key=distances.__getitem__, default=None)
    if best is None or best in own:
        return []
    is_alone = all(session.client != best.client for session in own)
    was_cut = exchange.outcome != "complete" and distances[best] <= _NEAR_SECONDS
    return [best] if is_alone or was_cut else []
