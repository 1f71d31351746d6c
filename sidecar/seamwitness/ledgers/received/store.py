"""Writing an agent's received folder. Each function returns once its change is durable."""

import fcntl
import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from seamwitness import layout
from seamwitness.errors import TooLargeError
from seamwitness.ledgers import limits
from seamwitness.ledgers.received import index
from seamwitness.ledgers.received.index import Content, Index
from seamwitness.ledgers.received.pushes import EMPTY, Piece, Push

_OTLP = ""
_REMEMBERED = 100
"""Of exports, and of origins that lack something."""
_NOTHING = Content("0" * 32, 0, EMPTY)


def export(folder: Path, lines: Mapping[str, bytes], digest: str) -> None:
    """Adds to each of the named files."""
    with _changing(folder, _OTLP) as held:
        if digest in held.exports:
            return
        _check_limits(held.files.values(), sum(map(len, lines.values())), lines.keys() - held.files)
        for name, line in lines.items():
            old = held.files.get(name, _NOTHING)
            if old.size:  # Past the end lies only what a crash kept from being listed.
                os.truncate(folder / old.blob, old.size)
            held.files[name] = _extend(folder, old, line)
        _sync_blobs(folder, [held.files[name] for name in lines])
        held.exports = [*held.exports, digest][-_REMEMBERED:]


def push(folder: Path, sent: Push) -> list[str]:
    """The versions that it relies on and that are not here. With any, its listing is not taken."""
    with _changing(folder, sent.origin) as held:
        if sent.too_large:
            raise TooLargeError(f"{limits.LEDGER_TOO_LARGE}, or has too many files")
        if sent.pieces:
            _make_room(folder, held, sent)
        known = {c.version: c for c in (*held.staged, *held.files.values(), _NOTHING)}
        missing, written = [], []
        for piece in sent.pieces:
            if piece.version in known:
                continue
            if content := _stage(folder, known.get(piece.base), piece, sent.origin):
                known[piece.version] = content
                written.append(content)
            else:
                missing.append(piece.base)
        _sync_blobs(folder, written)
        held.staged += written
        if sent.listing is not None and not missing:
            missing = [version for version in sent.listing.values() if version not in known]
            if missing:  # The sender starts those files again.
                whole = {*sent.listing.values()}
                held.staged = [
                    c for c in held.staged if c.origin != sent.origin or c.version in whole
                ]
            else:
                _list(held, sent, {name: known[version] for name, version in sent.listing.items()})
        return missing


def _stage(folder: Path, base: Content | None, piece: Piece, origin: str) -> Content | None:
    # A blob that went on in another way cannot be used: another file may have those bytes.
    if base is None or (base.size and (folder / base.blob).stat().st_size != base.size):
        return None
    return replace(_extend(folder, base, piece.data), version=piece.version, origin=origin)


def _list(held: Index, sent: Push, listed: Mapping[str, Content]) -> None:
    files = {name: c for name, c in held.files.items() if c.origin != sent.origin}
    files |= {name: replace(content, origin=sent.origin) for name, content in listed.items()}
    _check_limits(files.values())
    held.files = files
    held.staged = [content for content in held.staged if content.origin != sent.origin]
    held.lacking.pop(sent.origin, None)
    if sent.unread:
        _lack(held, sent.origin, f"`ledger push` could not read {sent.unread} files or folders")


def _make_room(folder: Path, held: Index, sent: Push) -> None:
    """A whole ledger may wait beside the one that it replaces. Others' leftovers give way."""
    added = sum(len(piece.data) for piece in sent.pieces)
    with os.scandir(folder) as entries:  # A blob can be longer than anything that names it.
        sizes = {entry.name: entry.stat().st_size for entry in entries}

    def taken(contents: Iterable[Content]) -> int:
        return added + sum(sizes.get(blob, 0) for blob in {content.blob for content in contents})

    own = [content for content in held.staged if content.origin == sent.origin]
    for staged in (held.staged, own):
        if (
            taken(staged) <= limits.MAX_LEDGER_BYTES
            and taken([*staged, *held.files.values()]) <= 2 * limits.MAX_LEDGER_BYTES
            and len(staged) <= 2 * limits.MAX_FILES
        ):
            held.staged = staged
            return
    raise TooLargeError(limits.LEDGER_TOO_LARGE)


def _check_limits(files: Iterable[Content], added: int = 0, new: Iterable[str] = ()) -> None:
    sizes = [content.size for content in files] + [0 for _ in new]
    if sum(sizes) + added > limits.MAX_LEDGER_BYTES:
        raise TooLargeError(limits.LEDGER_TOO_LARGE)
    if len(sizes) > limits.MAX_FILES:
        raise TooLargeError(limits.TOO_MANY_FILES)


def _lack(held: Index, origin: str, reason: str) -> None:
    held.lacking = dict([*held.lacking.items(), (origin, reason)][-_REMEMBERED:])


def _extend(folder: Path, base: Content, data: bytes) -> Content:
    blob = base.blob if base.size else secrets.token_hex(16)
    _write(folder / blob, "ab", data)
    return Content(blob, base.size + len(data))


@contextmanager
def _changing(folder: Path, origin: str) -> Iterator[Index]:
    """The index, for one worker at a time."""
    if not folder.is_dir():
        layout.make_private_folder(folder)
        _sync(folder.parent)
        _sync(folder.parent.parent)
    with index.locked(folder, fcntl.LOCK_EX) as held:
        before = msgspec.json.encode(held) if (folder / index.NAME).exists() else None
        try:
            yield held
        except TooLargeError as error:
            held.staged = [content for content in held.staged if content.origin != origin]
            _lack(held, origin, f"the intake turned some of it away: {error}")
            _save(folder, held, before)
            raise
        except OSError:  # Each try would otherwise leave more on a full disk.
            _sweep(folder, index.load(folder))
            raise
        _save(folder, held, before)


def _save(folder: Path, held: Index, before: bytes | None) -> None:
    if (text := msgspec.json.encode(held)) != before:
        _write(folder / "draft", "wb", text)
        _sync(folder / "draft")
        _sync(folder)  # New blobs, before the index that names them.
        (folder / "draft").replace(folder / index.NAME)
    _sync(folder)
    _sweep(folder, held)


def _sweep(folder: Path, held: Index) -> None:
    kept = {index.NAME, *(content.blob for content in (*held.files.values(), *held.staged))}
    for name in {*os.listdir(folder)} - kept:  # noqa: PTH208
        (folder / name).unlink()


def _write(path: Path, mode: str, data: bytes) -> None:
    with open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(data)


def _sync_blobs(folder: Path, contents: Iterable[Content]) -> None:
    """Side by side, so that the disk is waited for once for many."""
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(_sync, {folder / content.blob for content in contents}))


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
