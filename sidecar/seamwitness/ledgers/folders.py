"""Walking a folder whose owner may change it at any moment.

Every step is taken from an open folder, so swapping a folder for a symlink leads nowhere.
"""

import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import BinaryIO

from seamwitness.errors import TooLargeError
from seamwitness.ledgers import limits
from seamwitness.ledgers.claims import Unreadable
from seamwitness.ledgers.sources import label

_UNFOLLOWED = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_LITTER = re.compile(
    r"\.DS_Store|Thumbs\.db|desktop\.ini|__MACOSX|lost\+found|\._.*|\.nfs[0-9a-f]+"
    r"|\.git|\.gitkeep|\.gitignore|\.keep"
    r"|.*\.sw[a-p]|.*~|#.*#|\.#.*|~\$.*|\.~lock\..*"
    r"|.*-shm"  # SQLite's index of a WAL, which it rebuilds and which every reader changes
)


@dataclass(slots=True, frozen=True)
class File:
    """Can be opened until the walk moves on."""

    name: str
    folder: int | None
    entry: str
    status: os.stat_result


def open_file(folder: int | None, entry: str) -> BinaryIO:
    """Raises OSError for anything but a regular file."""
    if stat.S_ISREG(os.stat(entry, dir_fd=folder, follow_symlinks=False).st_mode):
        descriptor = os.open(entry, _UNFOLLOWED, dir_fd=folder)
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            return os.fdopen(descriptor, "rb")
        os.close(descriptor)
    raise OSError(0, "not a regular file")


def unreadable(name: str, error: OSError) -> Unreadable:
    return Unreadable(label(name), f"cannot be read: {error.strerror}")


def walk(path: str, name: str, prefix: str = "") -> Iterator[File | Unreadable]:
    """All below `path`, sorted. `name` stands for the folder, and `prefix` starts other names.

    Raises TooLargeError past the limit on files.
    """
    return _Walk().folder(None, path, name, prefix, depth=0)


class _Walk:
    def __init__(self) -> None:
        self._left = limits.MAX_FILES

    def folder(
        self, parent: int | None, entry: str, name: str, prefix: str, depth: int
    ) -> Iterator[File | Unreadable]:
        if depth > limits.MAX_FOLDER_DEPTH:
            reason = f"folders nest deeper than the limit of {limits.MAX_FOLDER_DEPTH}"
            yield Unreadable(label(name), reason)
            return
        try:
            folder = os.open(entry, _UNFOLLOWED | os.O_DIRECTORY, dir_fd=parent)
        except OSError as error:
            yield unreadable(name, error)
            return
        try:
            for child in self._list(folder, name):
                yield from self._entry(folder, child, prefix + child, depth)
        except OSError as error:
            yield unreadable(name, error)
        finally:
            os.close(folder)

    def _list(self, folder: int, name: str) -> list[str]:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in islice(entries, self._left + 1)]
        self._left -= len(names)
        if self._left < 0:
            raise TooLargeError(f"{label(name)}: {limits.TOO_MANY_FILES}")
        return sorted(name for name in names if not _LITTER.fullmatch(name))

    def _entry(self, folder: int, entry: str, name: str, depth: int) -> Iterator[File | Unreadable]:
        try:
            status = os.stat(entry, dir_fd=folder, follow_symlinks=False)
        except OSError as error:
            yield unreadable(name, error)
            return
        if stat.S_ISREG(status.st_mode):
            yield File(name, folder, entry, status)
        elif stat.S_ISDIR(status.st_mode):
            yield from self.folder(folder, entry, name, f"{name}/", depth + 1)
        elif stat.S_ISLNK(status.st_mode):
            yield Unreadable(label(name), "is a symlink, which is not followed")
        else:
            yield Unreadable(label(name), "is a FIFO, socket or device, which is not opened")
