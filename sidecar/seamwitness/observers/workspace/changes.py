"""Turns two snapshots, and the events between them, into rows."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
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
    *(".git/index", ".git/index.lock", ".claude/settings.local.json*"),
)
"""What an agent's own program writes, with no tool call."""
_LINKS, _SUFFIXES, _TIMES = 200, 6, 4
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

    def roots(self) -> list[rows.Digest]:
        is_within = any(f"{self.works_in}/".startswith(f"{root}/") for root in self.seen_as)
        return [*map(path_digest, (*self.seen_as, *["."] * is_within))]

    def names(self, path: str, suffixes: int = _SUFFIXES) -> list[rows.Digest]:
        """A tool may take a relative path from a folder of its own."""
        whole = [posixpath.join(root, path) for root in self.seen_as]
        parts = path.split("/")
        ends = ["/".join(parts[-count:]) for count in range(1, suffixes + 1)]
        own = [posixpath.relpath(one, self.works_in) for one in whole if self.works_in]
        return [*map(path_digest, dict.fromkeys([*whole, path, *ends, *own]))]

    def links(self, *snapshots: Snapshot) -> list[rows.Digest]:
        found = {
            folder + name
            for snapshot in snapshots
            for folder, listing in snapshot.folders.items()
            for name, entry in listing.items()
            if entry.state.type == "symlink"
        }
        first = nsmallest(_LINKS, found, key=_shallow_first)
        return [name for path in first for name in self.names(path, 0)]


def between(
    folder: Folder, before: Snapshot, after: Snapshot, touches: Touches, span: tuple[float, float]
) -> tuple[list[rows.FileChange], int]:
    """With the number left out. What has events only outside `span` is not the run's."""
    found, unread = [], before.unread | after.unread
    for path in before.differing(after) | touches.times.keys():
        old, new = before.entry(path), after.entry(path)
        above = [*_upwards(path)]
        if any(f"{one}/" in unread for one in above[1:]) or "" in unread:
            continue
        if path not in touches.times and _are_alike(old, new):
            continue
        # What is in a folder that was moved has no events of its own.
        times = next((touches.times[one] for one in above if one in touches.times), [])
        if (within := [time for time in times if span[0] <= time <= span[1]]) or not times:
            found.append((folder.is_ignored(path), _shallow_first(path), old, new, within))
    found.sort(key=lambda one: one[:2])
    changes, masker = [], Masker()
    for is_ignored, (_, path), old, new, within in found[:MAX_CHANGES]:
        within[_TIMES:-_TIMES] = []
        change = rows.FileChange(
            path=_shown(path, masker),
            before=old and replace(old.state),
            after=new and replace(new.state),
            times=[datetime.fromtimestamp(time, UTC) for time in within],
            names=folder.names(path),
            ignored=is_ignored,
        )
        if new and new.state.type == "file" and new.state.size <= _MAX_TEXT_BYTES:
            change.text = _text(folder, path)
        changes.append(change)
    return changes, len(found) - len(changes)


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


def _text(folder: Folder, path: str) -> rows.Digest | None:
    above, _, name = path.rpartition("/")
    with suppress(OSError):
        parent = open_folder(folder.descriptor, above)
        try:
            with os.fdopen(open_file(parent, name), "rb") as file:
                return text_digest(file.read(_MAX_TEXT_BYTES).decode(errors="replace"))
        finally:
            os.close(parent)
    return None
