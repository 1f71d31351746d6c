"""One small account, and ways to write it in each form."""

import csv
import dataclasses
import io
import json
import sqlite3
from contextlib import closing

from seamwitness import ledgers

DIGEST = "ab" * 32
LS = {"command": "ls 'a b'; echo \"café\" \\ | wc"}
LINES = [
    {
        "type": "llm",
        "time": "2026-03-01T12:00:00Z",
        "response_id": "msg_1",
        "model": "m",
        "input_tokens": 1234,
        "output_tokens": 40,
        "request_sha256": DIGEST,
        "tool_calls": [{"id": "toolu_1", "name": "bash", "arguments": LS}],
    },
    {"type": "tool", "tool_call_id": "toolu_1", "result": "  naïve, 日本語", "status": "ok"},
    {"type": "mcp", "server": "files", "name": "read", "arguments": {"n": 1}, "status": "error"},
    {"type": "http", "method": "POST", "url": "https://example.com/a?b=1", "status_code": 201},
]


def jsonl(lines):
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines).encode()


def array(lines):
    return json.dumps(lines, indent=2, ensure_ascii=False).encode()


def table(lines):
    names = list(dict.fromkeys(name for line in lines for name in line))
    cell = lambda value: json.dumps(value) if isinstance(value, (dict, list)) else value  # noqa: E731
    return names, [[cell(line.get(name)) for name in names] for line in lines]


def as_csv(lines, **dialect):
    names, rows = table(lines)
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([names, *rows])
    return text.getvalue().encode()


def database(script="", **tables):
    with closing(sqlite3.connect(":memory:")) as connection:
        for name, lines in tables.items():
            names, rows = table(lines)
            connection.execute(f"CREATE TABLE {name} ({', '.join(names)})")
            marks = ", ".join("?" * len(names))
            connection.executemany(f"INSERT INTO {name} VALUES ({marks})", rows)
        connection.executescript(script)
        return connection.serialize()


FORMS = {"jsonl": jsonl, "array": array, "csv": as_csv, "db": lambda lines: database(calls=lines)}


def read(*files, **options):
    """The files are named a, b, c."""
    sources = [ledgers.Source(chr(ord("a") + n), data) for n, data in enumerate(files)]
    return ledgers.read(ledgers.Sources(sources, []), **options)


def read_lines(*lines, **options):
    return read(jsonl(lines), **options)


def claims(*lines):
    ledger = read_lines(*lines)
    assert ledger.unreadable == []
    return ledger.claims


def placeless(claim):
    changes = {"places": []}
    if getattr(claim, "issued_by", None):
        changes["issued_by"] = placeless(claim.issued_by)
    return dataclasses.replace(claim, **changes)


def said(ledger):
    assert ledger.unreadable == []
    return [placeless(claim) for claim in ledger.claims]


def gaps(ledger):
    return {gap.place: gap.reason for gap in ledger.unreadable}
