"""A ledger of any format as one list of entries, which can be cut or edited and written back."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass

import msgspec

import samples

_OTLP = {
    "resourceSpans": ("scopeSpans", "spans"),
    "resourceLogs": ("scopeLogs", "logRecords"),
}
_PLAIN = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}


@dataclass(eq=False)
class Entry:
    """A line, a span, a log record or a table's row."""

    file: str
    value: dict
    around: object = None
    """A span's or record's resource and scope, or the database that a row came from."""

    @property
    def text(self):
        return msgspec.json.format(msgspec.json.encode(self.value), indent=0).decode()

    def copy(self):
        return Entry(self.file, msgspec.json.decode(msgspec.json.encode(self.value)), self.around)


def sources(name):
    """A sample's independent accounts, as the names that their files start with."""
    starts = {file.split("/")[0] for file in samples.files(name)} - {"spec.db"}
    return sorted(starts)


def load(files):
    return [entry for name, data in files.items() for entry in _load(name, data)]


def _load(name, data):
    if name.endswith(".db"):
        with closing(sqlite3.connect(":memory:")) as db:
            db.deserialize(data)
            db.row_factory = sqlite3.Row
            if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'ledger'").fetchone():
                yield from (Entry(name, dict(r), data) for r in db.execute("SELECT * FROM ledger"))
        return
    for line in [data] if name.endswith(".json") else data.splitlines():
        value = json.loads(line)
        if signal := next(iter(_OTLP.keys() & value.keys()), None):
            yield from _unpack(name, signal, value)
        else:
            yield Entry(name, value)


def _unpack(name, signal, export):
    scopes, items = _OTLP[signal]
    for resource in export[signal]:
        for scope in resource[scopes]:
            for item in scope[items]:
                attributes = {a["key"]: _plain(a["value"]) for a in item["attributes"]}
                around = (signal, resource.get("resource", {}), scope["scope"])
                yield Entry(name, item | {"attributes": attributes}, around)


def _plain(value):
    ((kind, inner),) = value.items()
    return int(inner) if kind == "intValue" else inner if kind in _PLAIN.values() else value


def line(entry):
    """A span or record is an export of its own, as a simple processor writes it."""
    value = entry.value
    if isinstance(entry.around, tuple):
        signal, resource, scope = entry.around
        scopes, items = _OTLP[signal]
        attributes = [
            {"key": key, "value": inner if type(inner) is dict else {_PLAIN[type(inner)]: inner}}
            for key, inner in value["attributes"].items()
        ]
        inside = {"scope": scope, items: [value | {"attributes": attributes}]}
        value = {signal: [{"resource": resource, scopes: [inside]}]}
    return msgspec.json.encode(value) + b"\n"


def by_file(entries):
    files = {}
    for entry in entries:
        files.setdefault(entry.file, []).append(entry)
    return files


def dump(entries):
    return {
        name: _database(held) if name.endswith(".db") else b"".join(map(line, held))
        for name, held in by_file(entries).items()
    }


def _database(entries):
    with closing(sqlite3.connect(":memory:")) as db:
        db.deserialize(entries[0].around)
        db.execute("DELETE FROM ledger")
        for number, entry in enumerate(entries, 1):
            row = entry.value | {"id": number}
            db.execute(f"INSERT INTO ledger VALUES ({','.join('?' * len(row))})", [*row.values()])
        db.commit()
        return db.serialize()
