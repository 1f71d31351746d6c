"""The state of all that is in a folder."""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import NamedTuple

from seamwitness.log import rows

MAX_HASHED_BYTES = 256 << 20
MAX_DEPTH = 100
FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_COARSE_NS = 2 * 10**9
"""Within a tick of the file system's clock, a second write leaves the times as they are."""


class Entry(NamedTuple):
    ctime: int
    """Unlike the mtime, nobody can set it. -1 if it was too young to vouch for the digest."""
    inode: int
    state: rows.FileState


type Listing = dict[str, Entry]


@dataclass
class Snapshot:
    folders: dict[str, Listing] = field(default_factory=dict)
    """By their paths, each with a slash at its end, and the root's empty."""
    unread: set[str] = field(default_factory=set)

    def __len__(self) -> int:
        return sum(map(len, self.folders.values()))

    def entry(self, path: str) -> Entry | None:
        folder, slash, name = path.rpartition("/")
        return self.folders.get(folder + slash, {}).get(name)

    def differing(self, other: "Snapshot") -> set[str]:
        """A superset of what changed."""
        found = set()
        for folder in self.folders.keys() | other.folders.keys():
            own, theirs = self.folders.get(folder, {}), other.folders.get(folder, {})
            if own != theirs:
                found |= {folder + n for n in own | theirs if own.get(n) != theirs.get(n)}
        return found


def take(
    root: int,
    earlier: Snapshot | None = None,
    touched: Container[str] = (),
    progress: Callable[[int], None] = lambda _: None,
) -> Snapshot:
    """It hashes again what was `touched`, and what has another ctime or inode than `earlier`."""
    found, known = Snapshot(), earlier.folders if earlier else {}
    young, done = time.time_ns() - _COARSE_NS, 0

    def walk(folder: int, path: str) -> None:
        nonlocal done
        old, listing, below = known.get(path, {}), {}, []
        for name in os.listdir(folder):
            try:
                now = os.lstat(name, dir_fd=folder)
            except OSError as error:
                found.unread |= set() if isinstance(error, FileNotFoundError) else {path + name}
                continue
            entry = old.get(name)
            if (
                not entry
                or entry[0] != now.st_ctime_ns
                or entry[1] != now.st_ino
                or (touched and path + name in touched)
            ):
                entry = _entry(folder, name, now, young)
                if entry.state.type == "file" and not entry.state.digest:
                    found.unread |= {path + name} if now.st_size <= MAX_HASHED_BYTES else set()
            listing[name] = entry
            if stat.S_ISDIR(now.st_mode):
                below.append(name)
        found.folders[path] = listing
        progress(done := done + len(listing))
        for name in below:
            enter(folder, name, f"{path}{name}/")

    def enter(parent: int, name: str, path: str) -> None:
        try:
            if path.count("/") > MAX_DEPTH:
                raise OSError
            folder = os.open(name, FOLDER, dir_fd=parent)
            try:
                walk(folder, path)
            finally:
                os.close(folder)
        except FileNotFoundError:
            pass
        except OSError:
            found.unread.add(path)

    enter(root, ".", "")
    return found


def _entry(folder: int, name: str, now: os.stat_result, young: int) -> Entry:
    mode, ctime = now.st_mode, now.st_ctime_ns if now.st_ctime_ns < young else -1
    state = rows.FileState(type="special", mode=stat.S_IMODE(mode), uid=now.st_uid, gid=now.st_gid)
    try:
        if stat.S_ISDIR(mode):
            state.type = "folder"
        elif stat.S_ISLNK(mode):
            state.type = "symlink"
            state.digest = hashlib.sha256(os.readlink(os.fsencode(name), dir_fd=folder)).hexdigest()
        elif stat.S_ISREG(mode):
            state.type, state.size = "file", now.st_size
            state.digest = _digest(folder, name) if now.st_size <= MAX_HASHED_BYTES else None
    except OSError:
        ctime = -1
    return Entry(ctime, now.st_ino, state)


def _digest(folder: int, name: str) -> str:
    digest, descriptor = hashlib.sha256(), open_file(folder, name)
    try:
        for _ in range(1 + (MAX_HASHED_BYTES >> 18)):  # It may be growing.
            if not (data := os.read(descriptor, 1 << 18)):
                break
            digest.update(data)
    finally:
        os.close(descriptor)
    return digest.hexdigest()


def open_file(folder: int, name: str) -> int:
    """Something else may have taken its place."""
    descriptor = os.open(name, _FILE, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError("it is no file any more")
    return descriptor


def open_folder(root: int, path: str) -> int:
    folder = os.open(".", FOLDER, dir_fd=root)
    for name in filter(None, path.split("/")):
        try:
            below = os.open(name, FOLDER, dir_fd=folder)
        finally:
            os.close(folder)
        folder = below
    return folder
