"""Ways to save an honest ledger. None may give a finding."""

import json
import re
from datetime import datetime, timedelta

from accuracy.truth import edit


def _skewed(hours):
    def change(key, value):
        if (key or "").endswith("UnixNano"):
            return str(int(value) + hours * 3600 * 10**9)
        if isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)", value):
            return (datetime.fromisoformat(value) + timedelta(hours=hours)).isoformat()
        return value

    return change


def _sorted(_, value):
    return dict(sorted(value.items())) if isinstance(value, dict) else value


def _edited(session, change):
    told = [entry.copy() for entry in session.entries]
    for entry in told:
        entry.value = edit(entry.value, change)
    return session.dump(told)


def variants(session):
    clean = session.dump(session.entries)
    yield "as written", clean
    yield "clock ahead", _edited(session, _skewed(5))
    yield "clock behind", _edited(session, _skewed(-30))
    if any(data.startswith(b"SQLite") for data in clean.values()):
        return
    yield "keys sorted", _edited(session, _sorted)
    savings = {
        "CRLF": lambda data: re.sub(rb"\r?\n", b"\r\n", data),
        "BOM": lambda data: b"\xef\xbb\xbf" + data,
        "UTF-16": lambda data: data.decode().encode("utf-16"),
        "empty lines": lambda data: data.replace(b"\n", b"\n\n"),
        "no last newline": bytes.rstrip,
    }
    for name, save in savings.items():
        yield name, {file: save(data) for file, data in clean.items()}
    if session.format != "native":
        new = json.dumps({"type": "from-a-later-version"}).encode() + b"\n"
        yield "a new kind of line", {f: data + new * ("meta" not in f) for f, data in clean.items()}
        yield "a backup beside it", clean | {f"backup/{f}": data for f, data in clean.items()}
