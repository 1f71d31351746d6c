"""Compares what was seen outside the sidecar with its rows. It uses none of the product's code."""

import json
import sqlite3
import time
from base64 import b64decode
from collections import Counter, defaultdict
from contextlib import closing
from hashlib import sha256


class Seen:
    """Facts, each a kind and a unique name, and when the upstream or a client first saw each."""

    def __init__(self):
        self.facts = {}
        self.checkpoints = set()

    def add(self, kind, name):
        if isinstance(name, bytes):
            name = sha256(name).hexdigest()
        self.facts.setdefault((kind, name), time.time())


class Log:
    def __init__(self, path):
        with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
            stored = db.execute("SELECT body, signature FROM rows ORDER BY seq").fetchall()
        self.notes = [f"{body}\n\n{signature}".encode() for body, signature in stored]
        self.rows = [json.loads(body) for body, _ in stored]

    def facts(self):
        """The rows that state each fact."""
        found = defaultdict(list)
        for row in self.rows:
            for fact in facts_in(row):
                found[fact].append(row)
        return found

    def of(self, kind):
        return [row for row in self.rows if row["kind"] == kind]


def facts_in(row):
    match row:
        case {"kind": "request", "body": {"sha256": digest}, "method": method} if method != "GET":
            yield "request", digest
        case {"kind": "reply"} | {"kind": "response", "outcome": "complete"}:
            if "body" in row:
                yield "body", row["body"]["sha256"]
            if "response_id" in row.get("call", {}):
                yield "reply", row["call"]["response_id"]
        case {"kind": "tool_call", "id": name} if not row.get("partial"):
            yield "tool call", name
        case {"kind": "mcp_call" | "mcp_result" as kind, "rpc_id": name}:
            yield kind, json.loads(name)
        case {"kind": "run_opened", "run": name}:
            yield "run", name
        case {"kind": "messages", "messages": messages}:
            yield from ((f"{m['sender']} message", m["sha256"]) for m in messages)


def lost(seen, log):
    stated = log.facts()
    return [f"no row has the {k} {name}" for k, name in seen.facts if (k, name) not in stated]


def wrong(seen, log):
    """Everything else that a fault must not do to a log."""
    return [*_repeats(seen, log), *_loose_ends(log), *_denials(seen, log), *forks(seen, log)]


def _repeats(seen, log):
    for (kind, name), rows in log.facts().items():
        # A stream's `reply` row is followed by its `response` row, which says the same.
        places = {row["exchange"] if kind in ("body", "reply") else row["seq"] for row in rows}
        if len(places) > 1 and (kind, name) in seen.facts:
            yield f"the {kind} {name} is recorded {len(places)} times"


def _loose_ends(log):
    for first, last, field in [("request", "response", "exchange"), ("start", "stop", "start")]:
        ends = Counter(row[field] for row in log.of(last))
        for row in log.of(first):
            if (count := ends[row["seq"]]) != 1:
                yield f"the {first} in row {row['seq']} has {count} {last} rows"


def _denials(seen, log):
    requests = {row["seq"]: row["body"]["sha256"] for row in log.of("request")}
    for row in log.of("response"):
        if row.get("sent") is False and ("request", requests.get(row["exchange"])) in seen.facts:
            yield f"row {row['seq']} says that a request never left, but the upstream has it"


def forks(seen, log):
    heads = {(int(size), b64decode(root)) for size, root in map(_head, seen.checkpoints)}
    found = roots(log.notes, {size for size, _ in heads})
    for size, root in sorted(heads):
        if found.get(size) != root:
            yield f"the log does not extend the checkpoint of {size} rows that was served"


def _head(checkpoint):
    return checkpoint.split("\n")[1:3]


def roots(notes, sizes):
    """RFC 6962's root at each of these sizes."""
    found, peaks = {}, []
    for size, note in enumerate(notes, 1):
        peaks.append(sha256(b"\0" + note).digest())
        while len(peaks) > size.bit_count():
            peaks[-2:] = [sha256(b"\1" + peaks[-2] + peaks[-1]).digest()]
        if size in sizes:
            found[size] = peaks[-1]
            for peak in reversed(peaks[:-1]):
                found[size] = sha256(b"\1" + peak + found[size]).digest()
    return found
