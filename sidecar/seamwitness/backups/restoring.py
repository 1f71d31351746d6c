"""Makes a data folder go on from a backup, or from a folder that may be behind.

1. The copy is put beside the data folder's own files, and checked. Until then nothing else changes.
2. What is left of the old log moves to `earlier/N`. Nothing is overwritten.
3. The new log is written under another name, and gets its own last. A folder with log.vkey and no
   log.db is refused, so after a crash no sink starts afresh, and the restore can be run again.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from seamwitness import layout
from seamwitness.backups import archive, copies, succession
from seamwitness.backups.copies import CONTENT_KEY, FINGERPRINT_KEY, Progress, Secrets
from seamwitness.backups.guards import pin_texts
from seamwitness.errors import SeamwitnessError
from seamwitness.layout import DataFolder
from seamwitness.log.content import Content
from seamwitness.log.content.keys import load as load_content_key
from seamwitness.log.content.received import Folder
from seamwitness.log.notes import Verifier
from seamwitness.settings import Settings
from seamwitness.sink import lock
from seamwitness.sink.marks import Mark, Marks
from seamwitness.sink.writer import Writer

_ENDS = ("", "-wal", "-shm")


@dataclass
class Outcome:
    old: succession.Predecessor
    kept_in: Path
    key: Verifier
    has_content_key: bool


class _Unfinished(DataFolder):
    @property
    def log(self) -> Path:
        return self.root / ".new-log.db"

    @property
    def public_key(self) -> Path:
        return self.root / ".new-log.vkey"

    @property
    def sink_lock(self) -> Path:
        """The restore itself holds the sink's."""
        return self.root / ".new-log.lock"


def restore(
    source: Path | IO[bytes],
    settings: Settings,
    progress: Progress,
    *,
    key: Verifier | None = None,
    set_aside: bool = False,
) -> Outcome:
    """`source` is a data folder, which may be that of the settings, or a backup."""
    target = settings.folder
    origin = DataFolder(source) if isinstance(source, Path) else None
    in_place = bool(origin and origin.root.resolve() == target.root.resolve())
    with ExitStack() as held:
        if origin and not origin.log.is_file():
            raise SeamwitnessError(f"there is no log.db in {origin.root}")
        if target.content_key_file or target.content_key.exists():
            load_content_key(target)  # The new log needs it, by when the old one is set aside.
        held.enter_context(lock.take(target))
        if origin and not in_place and origin.sink_lock.exists():
            held.enter_context(lock.take(origin))
        if target.log.exists() and not (in_place or set_aside):
            raise SeamwitnessError(
                f"{target.root} holds a log; give another --data, or --set-aside to move that log"
                f" into {target.earlier}"
            )
        # (1)
        copy = target if in_place else held.enter_context(_draft(target, "copy"))
        if not isinstance(source, Path):
            secrets = archive.unpack(source, copy, progress)
        else:
            secrets = copies.secrets(DataFolder(source))
            if not in_place:
                copies.copy(DataFolder(source), copy, progress)
        _refuse_anothers_keys(target, secrets)
        key = key or Verifier.load(copy.public_key)
        copies.check(copy, key, progress)
        old = succession.read(copy, key, progress)
        if _opens(DataFolder(copy.root, target.content_key)):
            secrets.pop(CONTENT_KEY, None)  # One that is kept elsewhere must not come back here.
        _add_missing(target, secrets)
        old.measure_loss(copy, _marks(key.name, settings, origin))
        has_key = _opens(DataFolder(copy.root, target.content_key))
        if has_key:
            old.pin_texts = pin_texts(DataFolder(copy.root, target.content_key), old.state.guards)
        # (2)
        kept_in = _set_aside(target)
        layout.publish(target.public_key, old.row.previous_key)
        if not in_place:
            if has_key and not any(target.received.glob("*")):
                for folder in list(copy.received.glob("*")):
                    layout.make_private_folder(target.received)
                    copies.flush(Path(shutil.move(folder, target.received)))
            kept_in = _keep(copy, target)
        assert kept_in
        # (3)
        return Outcome(old, kept_in, _continue(old, settings), has_key)


@contextmanager
def _draft(target: DataFolder, name: str) -> Iterator[DataFolder]:
    root = target.earlier / f".{name}"
    shutil.rmtree(root, ignore_errors=True)
    layout.make_private_folder(root)
    try:
        yield DataFolder(root)
    finally:
        shutil.rmtree(root, ignore_errors=True)


def _keep(draft: DataFolder, target: DataFolder) -> Path:
    """With a link to the content key, since a copy of it would lie beside what it protects."""
    keys = Path(CONTENT_KEY).parent
    (draft.root / keys).symlink_to(Path("../..") / keys)
    copies.flush(draft.root)
    kept = next(path for n in count(1) if not (path := target.earlier / str(n)).exists())
    draft.root.rename(kept)
    layout.sync_folder(target.earlier)
    layout.sync_folder(target.root)
    return kept


def _refuse_anothers_keys(target: DataFolder, secrets: Secrets) -> None:
    """A folder's own keys win, since they may be newer. That holds only for the same log."""
    own = copies.secrets(target)
    for name in (FINGERPRINT_KEY, CONTENT_KEY):
        if name in own and secrets.get(name, own[name]).strip() != own[name].strip():
            raise SeamwitnessError(f"{target.root / name} is another log's; give another --data")


def _add_missing(target: DataFolder, secrets: Secrets) -> None:
    # The CA's files belong together.
    has_ca = target.ca.exists()
    for name, data in secrets.items():
        path = target.root / name
        if not (path.exists() or (has_ca and path.parent == target.ca.parent)):
            layout.make_private_folder(path.parent)
            layout.replace(path, data)


def _marks(log: str, settings: Settings, origin: DataFolder | None) -> list[Mark]:
    folders = {folder.root.resolve(): folder for folder in (settings.folder, origin) if folder}
    return [
        mark
        for folder in folders.values()
        if folder.fingerprint_key.exists()
        for mark in Marks(folder, log, settings.certs).found
    ]


def _opens(folder: DataFolder) -> bool:
    content = Content.for_reading(folder)
    with closing(content.db):
        try:
            return bool(content.key)
        except SeamwitnessError:
            return False


def _set_aside(target: DataFolder) -> Path | None:
    """By links, so that a database is never apart from its WAL."""
    databases = [Path(f"{db}{end}") for db in (target.log, target.content) for end in _ENDS]
    found = [path for path in (*databases, target.snapshot) if path.exists()]
    kept = None
    if found:
        with _draft(target, "own") as draft:
            for path in filter(Path.exists, [*found, target.public_key]):
                os.link(path, draft.root / path.name)
            kept = _keep(draft, target)
        for path in found:
            path.unlink()
        layout.sync_folder(target.root)
    keys = target.log_key.parent
    if private := [*keys.glob("log*.key"), *keys.glob("*.mark")]:
        aside = next(path for n in count(1) if not (path := keys / f"earlier-{n}").exists())
        layout.make_private_folder(aside)
        for path in private:
            path.rename(aside / path.name)
        copies.flush(keys)
    return kept


def _continue(old: succession.Predecessor, settings: Settings) -> Verifier:
    target = settings.folder
    new = _Unfinished(target.root, target.content_key_file)

    def clear() -> None:
        for path in target.root.glob(".new-log.*"):
            path.unlink()

    clear()
    writer = Writer(new, succession.origin_after(old.row.previous_log, settings.origin))
    _renumber_received(writer.content)
    succession.begin(writer, old, settings)
    new.public_key.replace(target.public_key)
    layout.sync_folder(target.root)
    new.log.rename(target.log)
    layout.sync_folder(target.root)
    clear()
    return writer.verifier


def _renumber_received(content: Content) -> None:
    """Runs count from 1 again, and erasing goes by their numbers. So it all goes with the first."""
    for path in content.folder.received.glob("*/"):
        key = content.received_key(path.name)
        # A folder that cannot be read is named by each report on its agent.
        with suppress(OSError), Folder.locked(path, key, fcntl.LOCK_EX) as folder:
            held = folder.load()
            for parts in (*held.files.values(), held.staged):
                parts[:] = [replace(part, runs=(1, 1)) for part in parts]
            folder.save(held)
