"""Turns two snapshots, and the events between them, into rows."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from hashlib import sha256
from heapq import nsmallest

from msgspec.structs import replace

from seamwitness.log import rows
from seamwitness.observers.workspace.events import Touches
from seamwitness.observers.workspace.snapshot import Entry, Snapshot, open_file, open_folder
from seamwitness.wire.file_tools import path_digest, text_digest
from seamwitness.wire.masking import Masker

MAX_CHANGES = 20_000
OF_CLIENTS = (
    *("__pycache__", "*/__pycache__"),
    *("*.git/index", "*.git/index.lock", "*.git/*/index", "*.git/*/index.lock"),
    ".claude/settings.local.json*",
)
"""What an agent's own program writes, with no tool call."""
_TIMES = rows.TIMES_PER_CHANGE // 2
_MAX_TEXT_BYTES = 4 << 20


@dataclass(frozen=True)
class Folder:
    path: str
    descriptor: int
    seen_as: Sequence[str]
    """Its absolute paths, as the agent knows them."""
    works_in: str | None
    """The agent's working folder, if that is known."""
    ignore: Sequence[str]

    def is_ignored(self, path: str) -> bool:
        patterns = (*OF_CLIENTS, *(pattern.strip("/") for pattern in self.ignore))
        return any(fnmatchcase(path, p) or fnmatchcase(path, f"{p}/*") for p in patterns)

    @property
    def _is_worked_in(self) -> bool:
        return any(f"{self.works_in}/".startswith(f"{root}/") for root in self.seen_as)

    def roots(self) -> list[rows.Digest]:
        return [*map(path_digest, (*self.seen_as, *["."] * self._is_worked_in))]

    def names(self, path: str) -> list[rows.Digest]:
        """An agent that works elsewhere may have tools that take paths from the root."""
        whole = [posixpath.join(root, path) for root in self.seen_as]
        own = [posixpath.relpath(one, self.works_in) for one in whole if self.works_in]
        return [
            *map(path_digest, dict.fromkeys([*whole, *own, *[path] * (not self._is_worked_in)]))
        ]

    def links(self, *snapshots: Snapshot) -> list[rows.Digest]:
        found = {
            folder + name
            for snapshot in snapshots
            for folder, listing in snapshot.folders.items()
            for name, entry in listing.items()
            if entry.state.type == "symlink"
        }
        first = nsmallest(rows.MAX_LINKS, found, key=_shallow_first)
        return [name for path in first for name in self.names(path)][: rows.MAX_LINKS]


def between(
    folder: Folder, before: Snapshot, after: Snapshot, touches: Touches, span: tuple[float, float]
) -> tuple[list[rows.FileChange], int, int]:
    """With the numbers left out: of those to be judged, and of those ignored."""
    found = dict(_changed(before, after, touches, span))
    ignored = {path for path in found if folder.is_ignored(path)}
    above = {one for path in ignored for one in _upwards(path) if one in found}
    ignored |= {path for path in above if not before.entry(path)}  # Made only to hold them.
    paths = sorted(found, key=lambda path: (path in ignored, _shallow_first(path)))
    changes, masker = [], Masker()
    for path in paths[:MAX_CHANGES]:
        old, new, (within, is_blurred) = before.entry(path), after.entry(path), found[path]
        within[_TIMES:-_TIMES] = []
        change = rows.FileChange(
            path=_shown(path, masker),
            before=old and replace(old.state),
            after=new and replace(new.state),
            times=[datetime.fromtimestamp(time, UTC) for time in within],
            names=folder.names(path),
            ignored=path in ignored,
            blurred=is_blurred,
        )
        if new and new.state.type == "file" and new.state.size <= _MAX_TEXT_BYTES:
            change.text = _text(folder, path, new.state.digest)
        changes.append(change)
    unlisted = len(ignored.intersection(paths[MAX_CHANGES:]))
    return changes, len(paths) - len(changes) - unlisted, unlisted


def _changed(
    before: Snapshot, after: Snapshot, touches: Touches, span: tuple[float, float]
) -> Iterator[tuple[str, tuple[list[float], bool]]]:
    """Each with its times in `span`, and whether it has others. With only those it is left out."""
    events = touches.times
    for path in before.differing(after) | {path for path in events if not path.endswith("/")}:
        above = [*_upwards(path)]
        if _is_hidden(before, above) or _is_hidden(after, above):
            continue
        if path not in events and _are_alike(before.entry(path), after.entry(path)):
            continue
        times = next((events[one] for one in above if one in events), [])
        # What is in a folder that was moved away has no event for that.
        times = sorted({*times, *(time for one in above[1:] for time in events.get(f"{one}/", ()))})
        if (within := [time for time in times if span[0] <= time <= span[1]]) or not times:
            yield path, (within, len(within) < len(times))


def _is_hidden(snapshot: Snapshot, upwards: list[str]) -> bool:
    """Then the lack of an entry does not mean that nothing is there."""
    unread = snapshot.unread
    is_unlisted = "" in unread or any(f"{one}/" in unread for one in upwards[1:])
    return is_unlisted or any(one in unread and not snapshot.entry(one) for one in upwards)


def _shown(path: str, masker: Masker) -> str:
    """Two paths that are masked alike stay two."""
    masked = masker.field(path)
    return masked if masked == rows.cap(path) else f"{masked}…{path_digest(path)[:8]}"


def _are_alike(old: Entry | None, new: Entry | None) -> bool:
    if not (old and new and old.state == new.state):
        return False
    is_unhashed = new.state.type == "file" and not new.state.digest
    return not is_unhashed or old.ctime == -1 or old[:2] == new[:2]


def _upwards(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]


def _shallow_first(path: str) -> tuple[int, str]:
    return path.count("/"), path


def _text(folder: Folder, path: str, digest: str | None) -> rows.Digest | None:
    """None if it has changed again since the snapshot."""
    above, _, name = path.rpartition("/")
    with suppress(OSError):
        parent = open_folder(folder.descriptor, above)
        try:
            with os.fdopen(open_file(parent, name), "rb") as file:
                if sha256(data := file.read(_MAX_TEXT_BYTES)).hexdigest() == digest:
                    return text_digest(data.decode(errors="replace"))
        finally:
            os.close(parent)
    return None
