"""Steps 1 to 5 of docs/bundles.md, with none of Seamwitness's code."""

import json
import zipfile
from base64 import b64decode
from hashlib import sha256
from io import BytesIO

from stranger import opens


def node(left, right):
    return sha256(b"\1" + left + right).digest()


def root(stack):
    *others, (_, found) = stack
    for _, left in reversed(others):
        found = node(left, found)
    return found


def climb(leaf, index, size, proof):
    if size == 1:
        assert not proof
        return leaf
    half = 1 << (size - 1).bit_length() - 1
    if index < half:
        return node(climb(leaf, index, half, proof[:-1]), proof[-1])
    return node(proof[-1], climb(leaf, index - half, size - half, proof[:-1]))


def verify(data, vkey):
    archive = zipfile.ZipFile(BytesIO(data))
    header, origin = json.loads(archive.read("bundle.json")), vkey.partition("+")[0]
    stack, size, own, general, found = [], 0, 0, 0, []
    for line in archive.read("log.jsonl").splitlines():
        entry = json.loads(line)
        if "checkpoint" in entry:
            name, count, signed = entry["checkpoint"].split("\n")[:3]
            assert (name, int(count), b64decode(signed)) == (origin, size, root(stack))
            assert opens(entry["checkpoint"].encode(), vkey)
            continue
        if "skip" in entry:
            width, hashed = entry["skip"], b64decode(entry["hash"])
            assert width.bit_count() == 1 and size % width == 0
        else:
            found.append(row := json.loads(entry["body"]))
            note = f"{entry['body']}\n\n{entry['signature']}"
            width, hashed = 1, sha256(b"\0" + note.encode()).digest()
            assert (row["log"], row["seq"]) == (origin, size)
            if row["kind"] == "key_rotated":
                assert (row["previous"], b64decode(row["root"])) == (vkey, root(stack))
                assert opens(note.encode(), vkey)
                assert opens(note.encode(), row["key"])
                vkey = row["key"]
            if size <= header["last"]:
                assert row["general_seq"] == general
                if "agent" in row:
                    assert (row["agent"], row["agent_seq"]) == (header["agent"], own)
                    own, last_leaf = own + 1, hashed
                elif row["kind"] == "tally":
                    proof = [b64decode(one) for one in header.get("tally_proof", [])]
                    reached = climb(last_leaf, header["tally_index"], row["agents"], proof)
                    assert (size, reached) == (header["last"], b64decode(row["root"]))
                else:
                    general += 1
        size += width
        while stack and stack[-1][0] == width:
            width, hashed = 2 * width, node(stack.pop()[1], hashed)
        stack.append((width, hashed))
    assert "checkpoint" in entry
    assert any(r["seq"] == header["last"] and ("agent" in r or r["kind"] == "tally") for r in found)
    return found
