"""When each path below a folder was touched, by inotify."""

import ctypes
import os
import select
import struct
import sys
import threading
import time
from dataclasses import dataclass, field

from seamwitness.errors import SeamwitnessError
from seamwitness.observers.workspace.snapshot import FOLDER, MAX_DEPTH, open_folder

MAX_PATHS = 200_000
_MODIFY, _ATTRIB, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 2, 4, 0x40, 0x80, 0x100, 0x200
_UNMOUNT, _OVERFLOW, _IGNORED, _ISDIR = 0x2000, 0x4000, 0x8000, 0x40000000
_WANTED = _MODIFY | _ATTRIB | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE
_HEAD = struct.Struct("iIII")
_BURST_SECONDS, _BURSTS = 0.1, 64


@dataclass
class Touches:
    times: dict[str, list[float]] = field(default_factory=dict)
    """By path. With a slash at its end: when that folder was moved away."""
    overflow: bool = False

    def add(self, path: str, now: float) -> None:
        if path not in self.times and len(self.times) >= MAX_PATHS:
            self.overflow = True
        elif not (own := self.times.setdefault(path, [])) or now > own[-1] + _BURST_SECONDS:
            own.append(now)
            if len(own) > _BURSTS:
                del own[_BURSTS // 2]


class Events:
    """Every listener gets all events from when it was made."""

    def __init__(self, root: int) -> None:
        if sys.platform != "linux":
            raise SeamwitnessError("a workspace can be watched only on Linux")
        self._libc = ctypes.CDLL(None, use_errno=True)
        if (descriptor := self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)) < 0:
            cause = os.strerror(ctypes.get_errno())
            raise SeamwitnessError(
                f"cannot watch files: {cause}; see fs.inotify.max_user_instances"
            )
        self.unwatched = 0
        self._descriptor: int = descriptor
        self._root, self._lock, self._done = root, threading.RLock(), threading.Event()
        self._places: dict[int, tuple[int, str]] = {}
        """By watch, its parent's and its own name. The root's parent is 0."""
        self._watches: dict[tuple[int, str], int] = {}
        self._listeners: list[Touches] = []
        self._watch(root, ".", 0, "", None)
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def listen(self, like: Touches | None = None) -> Touches:
        with self._lock:
            self._read()
            times = {path: [*own] for path, own in like.times.items()} if like else {}
            self._listeners.append(touches := Touches(times, bool(like and like.overflow)))
        return touches

    def finish(self, touches: Touches) -> None:
        with self._lock:
            self._read()
            self._listeners = [one for one in self._listeners if one is not touches]

    def close(self) -> None:
        self._done.set()
        self._thread.join()
        os.close(self._descriptor)

    def _follow(self) -> None:
        waiting = select.poll()
        waiting.register(self._descriptor, select.POLLIN)
        while not self._done.is_set():
            if waiting.poll(100):
                with self._lock:
                    self._read()

    def _read(self) -> None:
        """All that is queued, which a mebibyte nearly always holds."""
        try:
            data, at, now = os.read(self._descriptor, 1 << 20), 0, time.time()
        except BlockingIOError:
            return
        while at < len(data):
            watch, mask, _, size = _HEAD.unpack_from(data, at)
            at += _HEAD.size + size
            self._take(watch, mask, os.fsdecode(data[at - size : at].rstrip(b"\0")), now)

    def _take(self, watch: int, mask: int, name: str, now: float) -> None:
        if mask & (_OVERFLOW | _UNMOUNT):
            for touches in self._listeners:
                touches.overflow = True
            self._watch(self._root, ".", 0, "", None)  # New folders may have been missed.
        elif mask & _IGNORED:
            if (place := self._places.pop(watch, None)) and self._watches.get(place) == watch:
                del self._watches[place]
        elif name and (folder := self._path(watch)) is not None:
            self._touched(folder + name, now)
            if mask & _ISDIR and mask & _MOVED_FROM:
                self._touched(f"{folder}{name}/", now)
                self._places.pop(self._watches.pop((watch, name), 0), None)
            elif mask & _ISDIR and mask & (_CREATE | _MOVED_TO):
                self._watch_new(watch, folder, name, now)

    def _touched(self, path: str, now: float) -> None:
        for touches in self._listeners:
            touches.add(path, now)

    def _path(self, watch: int) -> str | None:
        """None if it has been moved out."""
        path = ""
        for _ in range(MAX_DEPTH + 2):
            if watch not in self._places:
                break
            watch, name = self._places[watch]
            if not watch:
                return path
            path = f"{name}/{path}"
        return None

    def _watch_new(self, watch: int, folder: str, name: str, now: float) -> None:
        try:
            parent = open_folder(self._root, folder)
        except OSError:
            return  # It has moved, and an event for that follows.
        try:
            self._watch(parent, name, watch, f"{folder}{name}/", now)
        finally:
            os.close(parent)

    def _watch(self, parent: int, name: str, above: int, path: str, now: float | None) -> None:
        """With `now`, all that is in it is new."""
        try:
            folder = os.open(name, FOLDER, dir_fd=parent)
        except OSError:
            return  # It is gone, or the snapshot counts it as unread.
        try:
            link = b"/proc/self/fd/%d" % folder
            if (watch := self._libc.inotify_add_watch(self._descriptor, link, _WANTED)) < 0:
                raise OSError
            self._places[watch], self._watches[above, name] = (above, name), watch
            with os.scandir(folder) as found:
                entries = [(one.name, one.is_dir(follow_symlinks=False)) for one in found]
            for below, is_folder in entries:
                if now:
                    self._touched(path + below, now)
                if is_folder and path.count("/") < MAX_DEPTH:
                    self._watch(folder, below, watch, f"{path}{below}/", now)
        except FileNotFoundError:
            pass
        except OSError:
            self.unwatched += 1
        finally:
            os.close(folder)
