"""Adds the judged ledgers to a bundle, with the salts under which they can be compared."""

import zipfile
from hashlib import sha256

import msgspec

from seamwitness.evidence import bundle
from seamwitness.evidence.bundle import Head, Recorded
from seamwitness.layout import DataFolder
from seamwitness.log.content import Content, agent_owner


class Ledgers:
    def __init__(self, folder: DataFolder, agent: str) -> None:
        self._content, self._agent = Content.for_reading(folder), agent
        self._salted: dict[tuple[str, str], int] = {}
        """A salt's owner and digest, to the first row that names it."""
        self._reach = 0
        self._written: set[str] = set()
        self._within: dict[str, str] = {}
        self._longest: dict[str, tuple[str, bytes]] = {}
        """By name, the file of the last report that was written whole."""
        self._gone: list[int] = []

    def see(self, head: Head, body: bytes) -> None:
        if head.kind in bundle.SALTED_KINDS:
            digest = msgspec.json.decode(body, type=bundle.Salted).salt_sha256
            self._salted.setdefault((head.run or agent_owner(self._agent), digest), head.seq)

    def write(self, archive: zipfile.ZipFile, recorded: Recorded) -> None:
        """All of a report's files, or none. The newest report comes first."""
        names = {file["sha256"]: file["name"] for file in recorded.files}
        found = {digest: self._content.ledger_file(digest) for digest in names}
        files = {digest: data for digest, data in found.items() if data is not None}
        if len(files) < len(names):
            return self._gone.append(recorded.report["id"])
        self._reach = max(self._reach, recorded.report["log_size"])
        self._longest = {n: self._longest[n] for n in names.values() if n in self._longest}
        for digest, data in files.items():
            if digest in self._written or digest in self._within:
                continue
            # A ledger grows at its end, and a period has one for each run.
            if (longer := self._longest.get(names[digest])) and longer[1].startswith(data):
                self._within[digest] = longer[0]
            else:
                archive.writestr(bundle.ledger_name(digest), data)
                self._written.add(digest)
                self._longest[names[digest]] = digest, data

    def finish(self, archive: zipfile.ZipFile) -> list[str]:
        """What the operator should know of them."""
        notes, salts = [], []
        if self._reach:
            for (owner, digest), row in self._salted.items():
                salt = self._content.salt(owner) if row < self._reach else None
                if salt and sha256(salt).hexdigest() == digest:
                    salts.append(salt)
            archive.writestr(bundle.INPUTS, msgspec.json.encode(bundle.Inputs(salts, self._within)))
            notes.append(
                "It holds ledgers as they came, with any prompt or secret in them, and salts with"
                " which a reader can test guesses at the arguments and results of all these runs."
            )
        if self._gone:
            listed = ", ".join(map(str, sorted(self._gone)[:10])) + ", …" * (len(self._gone) > 10)
            notes.append(f"The ledger is no longer kept for report {listed}.")
        self._content.db.close()
        return notes
