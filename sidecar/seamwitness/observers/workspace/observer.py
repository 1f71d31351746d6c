"""Observes a folder for runs, and has the sink write what it saw."""

import glob
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import batched
from math import inf
from pathlib import Path

from seamwitness.errors import SeamwitnessError
from seamwitness.layout import DataFolder
from seamwitness.log import rows
from seamwitness.observers.workspace import changes, snapshot
from seamwitness.observers.workspace.changes import Folder
from seamwitness.observers.workspace.events import Events, Touches
from seamwitness.sink import client
from seamwitness.sink import messages as m

_CHANGES_A_ROW, _ROWS_AT_ONCE = 25, 50


@dataclass
class Baseline:
    snapshot: snapshot.Snapshot
    touches: Touches
    """Since just before it was taken."""


@contextmanager
def opened(
    path: Path,
    ignore: Sequence[str],
    own: Sequence[Path] = (),
    seen_as: Sequence[str] = (),
    works_in: str | None = None,
) -> Iterator[Folder]:
    """The operator's path may be a symlink. `own` has what we write, and the ledger."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise SeamwitnessError(f"cannot watch the folder {path}: {error.strerror}") from None
    given = os.path.normpath(path.absolute())
    root = path.resolve()
    known_as = [*dict.fromkeys(seen_as or (given, str(root)))]
    inside = (one for one in map(Path.resolve, own) if root in one.parents)
    names = [glob.escape(str(one.relative_to(root))) for one in inside]
    ours = [name + end for name in names for end in ("", "-wal", "-shm", "-journal")]
    try:
        yield Folder(given, descriptor, known_as, works_in, [*ignore, *ours])
    finally:
        os.close(descriptor)


class Observer:
    def __init__(self, folder: Folder, data: DataFolder, agent: str, agent_side: bool) -> None:
        self._folder, self._data, self._agent, self._agent_side = folder, data, agent, agent_side
        self._name = rows.cap(folder.path)
        self.events = Events(folder.descriptor)

    def baseline(
        self, earlier: Baseline | None = None, progress: Callable[[int], None] = lambda _: None
    ) -> Baseline:
        touches = self.events.listen()
        known, touched = (earlier.snapshot, earlier.touches.times) if earlier else (None, {})
        return Baseline(snapshot.take(self._folder.descriptor, known, touched, progress), touches)

    def begin(self, run: str, baseline: Baseline, late: bool = False) -> None:
        row = rows.Watching(of=run, folder=self._name, entries=len(baseline.snapshot), late=late)
        row.agent_side = self._agent_side
        self.send([row])

    def end(
        self,
        run: str,
        baseline: Baseline,
        span: tuple[float, float] = (-inf, inf),
        exit_code: int | None = None,
        shared: bool = False,
    ) -> list[m.ObservedRow]:
        """What to `send`."""
        folder, before, touches = self._folder, baseline.snapshot, baseline.touches
        after = snapshot.take(folder.descriptor, before, touches.times)
        self.events.finish(touches)
        found, left_out, unlisted = changes.between(folder, before, after, touches, span)
        unread = [path for path in before.unread | after.unread if not folder.is_ignored(path)]
        last = rows.Watched(
            of=run,
            folder=self._name,
            exit_code=exit_code,
            roots=folder.roots(),
            links=folder.links(before, after),
            overflow=touches.overflow,
            unread=len(unread) + self.events.unwatched + self._has_moved(),
            left_out=left_out,
            unlisted=unlisted,
            shared=shared,
        )
        groups = batched(found, _CHANGES_A_ROW, strict=False)
        return [*(rows.FileChanges(of=run, folder=self._name, changes=[*g]) for g in groups), last]

    def _has_moved(self) -> bool:
        """Then what stands in its place was not watched."""
        try:
            return not os.path.samestat(
                Path(self._folder.path).stat(), os.fstat(self._folder.descriptor)
            )
        except OSError:
            return True

    def send(self, seen: Sequence[m.ObservedRow]) -> None:
        for some in batched(seen, _ROWS_AT_ONCE, strict=False):
            client.ask(self._data, m.AddObserved(self._agent, [*some]))
