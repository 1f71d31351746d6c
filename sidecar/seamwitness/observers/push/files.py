"""The files to be pushed, as they are at one moment, while the agent goes on writing."""

import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from seamwitness.errors import SeamwitnessError, TooLargeError
from seamwitness.ledgers import collecting, folders, limits
from seamwitness.ledgers.claims import Unreadable
from seamwitness.ledgers.folders import File
from seamwitness.ledgers.sources import SQLITE_MAGIC, Sources, printable

_COMPANION = re.compile(r"-wal|-journal|[.-][0-9][0-9T:._-]*")
"""After a file's name: SQLite's, and what rotating it gives."""
_CREDENTIALS = re.compile(r"\.credentials\.json|auth\.json|oauth_creds\.json|\.env(\..*)?")
"""What clients keep near their ledgers."""
_TICK_NS = 50_000_000


class Stamp(NamedTuple):
    inode: int
    size: int
    modified: int
    changed: int

    def trusted(self, now_ns: int) -> "Stamp":
        """One that equals no other, if a further write could still get the same time."""
        return self._replace(changed=0) if abs(now_ns - self.changed) < _TICK_NS else self


type Scan = dict[str, Stamp | Unreadable]


class Files:
    def __init__(self, paths: Sequence[Path], say: Callable[[str], None]) -> None:
        self.paths = sorted({Path(os.path.abspath(path)) for path in paths})  # noqa: PTH100
        self._say = say

    def scan(self) -> Scan:
        found: Scan = {}
        for file in self._walk():
            if isinstance(file, File):
                found[printable(file.name)] = Stamp(*collecting.version(file.status))
            else:
                found[file.place] = file
        return found

    def read(self, names: set[str], scan: Scan, forced: bool) -> Sources | None:
        """None if they no longer fit the scan. If `forced`, only databases have to."""
        if len(scan) > limits.MAX_FILES:
            raise TooLargeError(limits.TOO_MANY_FILES)
        if sum(s.size for s in scan.values() if isinstance(s, Stamp)) > limits.MAX_LEDGER_BYTES:
            raise TooLargeError(limits.LEDGER_TOO_LARGE)
        collector = collecting.Collector()
        for file in self._walk():
            if isinstance(file, File) and printable(file.name) in names:
                collector.add(file)
        taken, after = collector.sources, self.scan()
        databases = [file.name for file in taken.files if file.data.startswith(SQLITE_MAGIC)]
        torn = any(scan.get(name) != after.get(name) for name in databases)
        if torn or any(item.reason == collecting.RESTLESS for item in taken.unreadable):
            return None
        return taken if forced or only_grew(scan, after) else None

    def _walk(self) -> Iterator[File | Unreadable]:
        for path in self.paths:
            for file in _below(path):
                if isinstance(file, File) and _CREDENTIALS.fullmatch(file.name.rpartition("/")[2]):
                    self._say(f"{printable(file.name)} is not sent, since it may hold credentials")
                else:
                    yield file


def only_grew(before: Scan, after: Scan) -> bool:
    """Anything else may be half of a change: a rewrite that has begun, a rotation under way."""
    return before.keys() == after.keys() and all(
        old == after[name] or name.endswith("-wal") or _grew(old, after[name])
        for name, old in before.items()
    )


def _grew(old: Stamp | Unreadable, new: Stamp | Unreadable) -> bool:
    if not (isinstance(old, Stamp) and isinstance(new, Stamp)):
        return False
    return old.inode == new.inode and old.size < new.size


def _below(path: Path) -> Iterator[File | Unreadable]:
    """A path that was named may be a symlink, and need not exist."""
    real = Path(os.path.realpath(path))
    try:
        if real.is_dir():
            yield from folders.walk(str(real), str(path), f"{path}/")
            return
        for entry in sorted(os.listdir(real.parent)):  # noqa: PTH208
            ending = entry.removeprefix(real.name)
            if entry == real.name or (ending != entry and _COMPANION.fullmatch(ending)):
                yield from _file(f"{path}{ending}", real.with_name(entry), named=not ending)
    except FileNotFoundError:
        return
    except OSError as error:
        yield folders.unreadable(str(path), error)


def _file(name: str, path: Path, named: bool) -> Iterator[File]:
    try:
        status = path.lstat()
    except FileNotFoundError:
        return
    if stat.S_ISREG(status.st_mode):
        yield File(name, None, str(path), status)
    elif named:
        raise SeamwitnessError(f"{printable(name)} is neither a file nor a folder")
