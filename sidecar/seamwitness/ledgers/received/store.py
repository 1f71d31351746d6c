"""Writing an agent's received folder. Each function returns once its change is durable."""

import fcntl
import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from seamwitness import layout
from seamwitness.errors import TooLargeError
from seamwitness.ledgers import limits
from seamwitness.ledgers.received.pushes import EMPTY, Piece, Push
from seamwitness.log.content.keys import Key
from seamwitness.log.content.received import INDEX, Content, Folder, Index

_OTLP = ""
_REMEMBERED = 100
"""Of exports, and of origins that lack something."""
_MAX_PARTS = 1000
"""Past this many, runs share a part of an OTLP file: each export rewrites the index."""
_NOTHING = Content("0" * 32, 0, version=EMPTY)


class Inbox(NamedTuple):
    """An agent's folder, with what the sink says of it now."""

    path: Path
    key: Key
    runs: tuple[int, int]


def export(inbox: Inbox, lines: Mapping[str, bytes], digest: str) -> None:
    """Adds to each of the named files."""
    with _changing(inbox, _OTLP) as (folder, held):
        if digest in held.exports:
            return
        _check_limits(held.files | {name: held.files.get(name, []) for name in lines}, lines)
        is_crowded = sum(len(parts) - 1 for parts in held.files.values()) >= _MAX_PARTS
        for name, line in lines.items():
            parts = held.files.setdefault(name, [])
            goes_on = parts and (is_crowded or parts[-1].runs == inbox.runs)
            parts.append(_extend(folder, parts.pop() if goes_on else _NOTHING, line, inbox.runs))
        _sync_blobs(folder, [held.files[name][-1] for name in lines])
        held.exports = [*held.exports, digest][-_REMEMBERED:]


def push(inbox: Inbox, sent: Push) -> list[str]:
    """The versions that it relies on and that are not here. With any, its listing is not taken."""
    with _changing(inbox, sent.origin) as (folder, held):
        if sent.too_large:
            raise TooLargeError(f"{limits.LEDGER_TOO_LARGE}, or has too many files")
        if sent.pieces:
            _make_room(folder, held, sent)
        known = {c.version: c for c in (*held.staged, *held.listed(), _NOTHING)}
        missing, written = [], []
        for piece in sent.pieces:
            if piece.version in known:
                continue
            if content := _stage(folder, known.get(piece.base), piece, inbox.runs):
                known[piece.version] = content = replace(content, origin=sent.origin)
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


def _stage(
    folder: Folder, base: Content | None, piece: Piece, runs: tuple[int, int]
) -> Content | None:
    # A blob that went on in another way cannot be used: another file may have those bytes.
    if base is None or (base.stored and folder.size(base.blob) != base.stored):
        return None
    return replace(_extend(folder, base, piece.data, runs), version=piece.version)


def _list(held: Index, sent: Push, listed: Mapping[str, Content]) -> None:
    files = {name: parts for name, parts in held.files.items() if parts[0].origin != sent.origin}
    files |= {name: [replace(content, origin=sent.origin)] for name, content in listed.items()}
    _check_limits(files, {})
    held.files = files
    held.staged = [content for content in held.staged if content.origin != sent.origin]
    held.lacking.pop(sent.origin, None)
    if sent.unread:
        _lack(held, sent.origin, f"`ledger push` could not read {sent.unread} files or folders")


def _make_room(folder: Folder, held: Index, sent: Push) -> None:
    """A whole ledger may wait beside the one that it replaces. Others' leftovers give way."""
    added = sum(len(piece.data) for piece in sent.pieces)
    sizes = folder.sizes()  # A blob can be longer than anything that names it.

    def taken(contents: Iterable[Content]) -> int:
        return added + sum(sizes.get(blob, 0) for blob in {content.blob for content in contents})

    own = [content for content in held.staged if content.origin == sent.origin]
    for staged in (held.staged, own):
        if (
            taken(staged) <= limits.MAX_LEDGER_BYTES
            and taken([*staged, *held.listed()]) <= 2 * limits.MAX_LEDGER_BYTES
            and len(staged) <= 2 * limits.MAX_FILES
        ):
            held.staged = staged
            return
    raise TooLargeError(limits.LEDGER_TOO_LARGE)


def _check_limits(files: Mapping[str, list[Content]], added: Mapping[str, bytes]) -> None:
    size = sum(part.size for parts in files.values() for part in parts)
    if size + sum(map(len, added.values())) > limits.MAX_LEDGER_BYTES:
        raise TooLargeError(limits.LEDGER_TOO_LARGE)
    if len(files) > limits.MAX_FILES:
        raise TooLargeError(limits.TOO_MANY_FILES)


def _lack(held: Index, origin: str, reason: str) -> None:
    held.lacking = dict([*held.lacking.items(), (origin, reason)][-_REMEMBERED:])


def _extend(folder: Folder, base: Content, data: bytes, runs: tuple[int, int]) -> Content:
    blob = base.blob if base.stored else secrets.token_hex(16)
    if base.stored:
        runs = min(base.runs[0], runs[0]), max(base.runs[1], runs[1])
    return Content(blob, base.size + len(data), folder.append(blob, base.stored, data), runs)


@contextmanager
def _changing(inbox: Inbox, origin: str) -> Iterator[tuple[Folder, Index]]:
    """The index, for one worker at a time."""
    if not inbox.path.is_dir():
        layout.make_private_folder(inbox.path)
        _sync(inbox.path.parent)
        _sync(inbox.path.parent.parent)
    with Folder.locked(inbox.path, inbox.key, fcntl.LOCK_EX) as folder:
        held = folder.load()
        before = msgspec.json.encode(held) if (inbox.path / INDEX).exists() else None
        try:
            yield folder, held
        except TooLargeError as error:
            held.staged = [content for content in held.staged if content.origin != origin]
            _lack(held, origin, f"the intake turned some of it away: {error}")
            _save(folder, held, before)
            raise
        except OSError:  # Each try would otherwise leave more on a full disk.
            folder.sweep(folder.load())
            raise
        _save(folder, held, before)


def _save(folder: Folder, held: Index, before: bytes | None) -> None:
    if msgspec.json.encode(held) != before:
        folder.save(held)
    folder.sweep(held)


def _sync_blobs(folder: Folder, contents: Iterable[Content]) -> None:
    """Side by side, so that the disk is waited for once for many."""
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(folder.sync, {content.blob for content in contents}))


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
