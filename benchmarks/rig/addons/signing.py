"""The plain way to keep a signed log: hash, sign, insert and commit in each hook.

It reads no facts, masks nothing and builds no tree.
"""

import json
import sqlite3
import time
from hashlib import sha256

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey


class Signing:
    def __init__(self):
        self.key = Ed25519PrivateKey.generate()
        self.db = sqlite3.connect("log.db", autocommit=True)
        self.db.execute("PRAGMA journal_mode = WAL")
        self.db.execute("PRAGMA synchronous = FULL")
        self.db.execute("CREATE TABLE rows (seq INTEGER PRIMARY KEY, body TEXT, signature BLOB)")

    def request(self, flow):
        self.add("request", flow, sha256(flow.request.content))

    def responseheaders(self, flow):
        if "event-stream" in flow.response.headers.get("content-type", ""):
            digest = flow.metadata["digest"] = sha256()
            flow.response.stream = lambda piece: digest.update(piece) or piece

    def response(self, flow):
        kind = "upgrade" if flow.response.status_code == 101 else "response"
        self.add(kind, flow, flow.metadata.get("digest") or sha256(flow.response.content))

    def websocket_message(self, flow):
        message = flow.websocket.messages[-1]
        self.add("sent" if message.from_client else "received", flow, sha256(message.content))

    def add(self, kind, flow, digest):
        row = {"kind": kind, "time": time.time(), "flow": flow.id, "url": flow.request.url}
        body = json.dumps(row | {"sha256": digest.hexdigest()})
        self.db.execute(
            "INSERT INTO rows VALUES (NULL, ?, ?)", (body, self.key.sign(body.encode()))
        )


addons = [Signing()]
