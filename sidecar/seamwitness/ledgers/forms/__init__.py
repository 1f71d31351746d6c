"""The forms that a file of records takes, told apart by content."""

import re
from collections.abc import Iterator

from charset_normalizer.utils import identify_sig_or_bom

from seamwitness.ledgers.forms import csv_text, json_text, sqlite
from seamwitness.ledgers.forms.records import Columns, Fault, Record
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.sources import SQLITE_MAGIC, Source, label

_BLANK = re.compile(rb"\s*+\Z")
_ARRAY = re.compile(rb"\s*+\[\s*+(?:[{\]]|\Z)")
# Rotation may have cut the first line. CSV doubles its quotes, so no line of it starts like this.
_OBJECTS = re.compile(rb'\s*+\{|(?:[^\n]*+\n){1,20}?[ \t]*+\{[ \t]*+"\w')
_JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")
_WAL_MAGIC = (bytes.fromhex("377f0682"), bytes.fromhex("377f0683"))


def read_files(
    files: list[Source], columns: Columns, notes: Notes
) -> Iterator[Iterator[Record | Fault]]:
    """The records of each file. A database's companions count as part of it."""
    databases = {file.name for file in files if file.data.startswith(SQLITE_MAGIC)}
    wals = {file.name: file.data for file in files if file.data.startswith(_WAL_MAGIC)}
    for file in files:
        name = label(file.name)
        owner, _, suffix = file.name.rpartition("-")
        if file.data.startswith(SQLITE_MAGIC):
            yield sqlite.read(name, file.data, wals.get(f"{file.name}-wal", b""), columns)
        elif owner in databases and suffix == "journal":
            # Never given to SQLite: a journal can name any path for it to open and delete.
            if file.data.startswith(_JOURNAL_MAGIC):
                reason = "a write to the database is unfinished, so its rows may not be committed"
                notes.unreadable(name, reason)
        elif not (owner in databases and (suffix == "shm" or file.name in wals)):
            yield _read_text(name, file.data, columns)


def read_json(file: Source) -> Iterator[Record | Fault]:
    """Nothing, if it is in another form."""
    data = _as_utf8(file.data)
    if _ARRAY.match(data):
        yield from json_text.read_array(label(file.name), data)
    elif _OBJECTS.match(data) and not data.startswith(SQLITE_MAGIC):
        yield from json_text.read_lines(label(file.name), data)


def _read_text(name: str, data: bytes, columns: Columns) -> Iterator[Record | Fault]:
    if data.startswith(_WAL_MAGIC):
        yield Fault(name, "is a SQLite WAL without its database", fatal=True)
        return
    data = _as_utf8(data)
    if _ARRAY.match(data):
        yield from json_text.read_array(name, data)
    elif _OBJECTS.match(data):
        yield from json_text.read_lines(name, data)
    elif not _BLANK.match(data):
        yield from csv_text.read(name, data, columns)


def _as_utf8(data: bytes) -> bytes:
    """Only a byte order mark decides.

    A guess from the content can be steered by a tool's output, and fails on a last line cut in
    mid-character. Either would change the digests of honest claims.
    """
    encoding, mark = identify_sig_or_bom(data[:8])
    if encoding in (None, "utf_8"):
        return data[len(mark) :]
    return data.decode(str(encoding), "replace").encode(errors="replace")
