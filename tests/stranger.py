"""A second verifier, of docs/log-format.md. It shares no code with the product.

python tests/stranger.py log.db log.vkey [CHECKPOINT…]
"""

import base64
import hashlib
import json
import sqlite3
import sys
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


def demand(condition, what):
    if not condition:
        raise ValueError(what)


def sha256(*parts):
    return hashlib.sha256(b"".join(parts)).digest()


def root(leaves):
    if len(leaves) < 2:
        return leaves[0] if leaves else sha256()
    left = 1
    while left * 2 < len(leaves):
        left *= 2
    return sha256(b"\1", root(leaves[:left]), root(leaves[left:]))


def spelled(digest):
    return base64.b64encode(digest).decode()


def opens(note, vkey):
    name, key_id, typed = vkey.split("+", 2)
    typed, key_id = base64.b64decode(typed, validate=True), bytes.fromhex(key_id)
    demand(typed[0] == 1 and sha256(name.encode(), b"\n", typed)[:4] == key_id, "a bad key")
    demand(
        all(byte >= 0x20 or byte == 0x0A for byte in note) and note.endswith(b"\n"), "a bad note"
    )
    end = note.rindex(b"\n\n") + 1
    found = False
    for line in note[end + 1 : -1].decode().split("\n"):
        dash, signer, payload = line.split(" ")
        demand(dash == "—", "a bad signature line")
        payload = base64.b64decode(payload, validate=True)
        if (signer, payload[:4]) == (name, key_id):
            Ed25519PublicKey.from_public_bytes(typed[1:]).verify(payload[4:], note[:end])
            found = True
    return found


def check(stored, own, kept, first):
    origin, keys, retired = first.split("+")[0], [first], set()
    leaves, counts, last, general = [], Counter(), {}, 0
    due = defaultdict(list)
    for size, note in own:
        due[size].append((note, False))
    for note in kept:
        due[int(note.split(b"\n")[1])].append((note, True))

    for position, (seq, body, signature) in enumerate(stored):
        # 1
        note = body + b"\n\n" + signature
        demand(opens(note, keys[-1]), f"row {position} is not the current key's")
        row = json.loads(body)
        demand((row["log"], row["seq"], seq) == (origin, position, position), "out of place")
        # 2, 3
        if row["kind"] == "key_rotated":
            new = row["key"]
            demand(row["previous"] == keys[-1] and new not in keys, "a wrong rotation")
            demand(new.split("+")[0] == origin and opens(note, new), "a one-sided rotation")
            demand(row["root"] == spelled(root(leaves)), "a rotation from other rows")
            keys.append(new)
        elif row["kind"] == "key_retired":
            demand(row["key"] in set(keys[:-1]) - retired, "a wrong retirement")
            retired.add(row["key"])
        elif row["kind"] == "run_closed" and "root" in row:
            demand(row["root"] == spelled(root(leaves)), "a run closed over other rows")
        leaves.append(sha256(b"\0", note))
        # 4
        demand(row.get("general_seq", general) == general, "a false general_seq")
        if agent := row.get("agent"):
            demand(row.get("agent_seq") == counts[agent], "a false agent_seq")
            counts[agent], last[agent] = counts[agent] + 1, position
        elif row["kind"] == "tally":
            ends = [leaves[at] for at in sorted(last.values())]
            demand(
                (row["agents"], row["root"]) == (len(ends), spelled(root(ends))), "a false tally"
            )
        elif "general_seq" in row:
            general += 1
        # 5
        for checkpoint, is_kept in due.pop(len(leaves), ()):
            signers = set(keys) - retired if is_kept else {keys[-1]}
            demand(any(opens(checkpoint, key) for key in signers), "another key's checkpoint")
            text = f"{origin}\n{len(leaves)}\n{spelled(root(leaves))}\n\n"
            demand(checkpoint.startswith(text.encode()), "a checkpoint of other rows")
    # 6
    demand(not due, "rows were cut off")


def verdict(log, vkey, kept=()):
    with closing(sqlite3.connect(f"{Path(log).resolve().as_uri()}?mode=ro", uri=True)) as db:
        db.text_factory = bytes
        stored = db.execute("SELECT seq, body, signature FROM rows ORDER BY seq").fetchall()
        own = db.execute("SELECT size, note FROM checkpoints").fetchall()
    try:
        check(stored, own, kept, vkey.strip())
    except (ValueError, KeyError, InvalidSignature):
        return "tampered"
    return "valid" if own or kept else "unknown"


if __name__ == "__main__":
    log, key, *kept = map(Path, sys.argv[1:])
    print(verdict(log, key.read_text(), [path.read_bytes() for path in kept]))
