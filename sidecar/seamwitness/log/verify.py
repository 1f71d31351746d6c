"""Checks a log with a public key alone, and names what is wrong with it.

1. Each row's note opens under the key of its time; a rotation's, under both keys.
2. The numbers signed into the rows count up from 0, and are those they are stored under.
3. Each checkpoint opens under the key of its time, and its root is that of the rows below its size.
4. The same holds for checkpoints kept elsewhere, and each witness's newest is one of all these.
5. Whatever could not be checked is said.

A root that is signed stands in for the signatures below it, unless every signature is asked for.
"""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain

import msgspec

from seamwitness.log import database
from seamwitness.log.keyring import Keyring, first_key
from seamwitness.log.notes import Verifier
from seamwitness.log.store import Store
from seamwitness.log.walk import Kept, Walk, size_of, span
from seamwitness.log.walk import Problem as Problem
from seamwitness.log.witnessed import Status, Witnessed

SMALL_LOG = 2000
"""Up to this many rows, checking every signature takes too little time to be worth sparing."""


class Overdue(msgspec.Struct):
    run: str
    agent: str
    owner: str | None
    due: datetime
    matters: bool
    """Somebody asked for its sign-off, or the log went on past the deadline."""


class Lifecycles(msgspec.Struct):
    states: dict[str, int]
    """How many runs are in each."""
    receipts: int
    overdue: list[Overdue]
    """Past their deadlines, with no row that says how they ended."""


class Verification(msgspec.Struct):
    status: Status
    log: str
    rows: int
    checkpoints: int
    problems: list[Problem]
    more_problems: int
    not_checked: list[str]
    keys: list[str] = []
    """The log's public keys, oldest first."""
    witnessed: Witnessed | None = None
    runs: Lifecycles | None = None


def verify(
    store: Store,
    verifier: Verifier,
    kept: Sequence[Kept] = (),
    progress: Callable[[int], None] = lambda _: None,
    *,
    every_signature: bool | None = None,
    witnessed: Witnessed | None = None,
) -> Verification:
    """`verifier` is any of the log's keys. A small log has every signature checked."""
    walk = Walk(store, Keyring(verifier), progress)
    cosigned = [seen for seen in witnessed.witnesses if seen.size] if witnessed else []
    walk.roots = {seen.size: None for seen in cosigned}
    try:
        with database.snapshot(store.db):
            walk.keyring = Keyring(first_key(store, verifier))
            if every_signature is None:
                every_signature = not any(store.rows(SMALL_LOG, 1))
            walk.run(kept, every_signature=every_signature)
        if walk.rows and not (walk.signed and walk.keyring.find(verifier.vkey)):
            if verifier.is_successor and not _is_named(verifier, store, kept):
                return _under_a_later_key(verifier, walk.rows)
            hint = "this key signed no row: is it this log's key? A restored log has a new one"
            walk.problems.insert(0, Problem(None, hint))
    except sqlite3.DatabaseError as error:
        walk.problem(None, f"the database is damaged after {walk.rows} rows: {error}")
    if not (walk.problems or (witnessed and witnessed.problems)):
        # (4) The notes came from the owner's database, which may have another history's too.
        for seen in cosigned:
            if walk.roots[seen.size] != seen.root:
                walk.problem(None, f"{span(0, seen.size)}: not as {seen.witness} cosigned them")
    status: Status = "tampered" if walk.problems else "valid" if walk.covered else "unknown"
    if witnessed:
        status = witnessed.settle(status, walk.rows)
        for message in witnessed.problems:
            walk.problem(None, message)
    not_checked = list(_not_checked(walk, kept, witnessed.size if witnessed else 0))
    if witnessed:
        not_checked += witnessed.not_checked
    elif _has_cosignatures(store):
        not_checked.append("The cosignatures. Give --witness or --policy.")
    return Verification(
        status=status,
        log=verifier.name,
        rows=walk.rows,
        checkpoints=walk.checkpoints,
        problems=walk.problems,
        more_problems=walk.more_problems,
        not_checked=not_checked,
        keys=[key.verifier.vkey for key in walk.keyring.keys],
        witnessed=witnessed,
    )


def _has_cosignatures(store: Store) -> bool:
    with suppress(sqlite3.DatabaseError):  # Only a policy makes anything rest on them.
        return any(store.db.execute("SELECT 1 FROM cosignatures LIMIT 1"))
    return False


def _is_named(verifier: Verifier, store: Store, kept: Sequence[Kept]) -> bool:
    notes = chain(kept, (b"\n" + signature for _, _, signature in store.rows()))
    return any(isinstance(note, bytes) and verifier.is_named_in(note) for note in notes)


def _under_a_later_key(verifier: Verifier, rows: int) -> Verification:
    """An honest copy from before the rotation looks just so, and a forged log too."""
    reason = (
        f"Anything: key {verifier.key_id.hex()} comes of a rotation, and no row here hands over"
        " to it. This may be a copy from before that rotation, a fork, or another log."
        " Give the log's first key, log.vkey."
    )
    return Verification("unknown", verifier.name, rows, 0, [], 0, [reason])


def _not_checked(walk: Walk, kept: Sequence[Kept], cosigned: int) -> Iterator[str]:
    # (5)
    size, held = walk.rows, max(map(size_of, kept), default=0)
    if not size:
        yield "The log is empty, as it would be if it had been wiped."
    elif not walk.problems and walk.covered < size:
        yield f"No checkpoint covers {span(walk.covered, size)}."
    if walk.skimmed_rows:
        yield (
            f"The signatures of {walk.skimmed_rows} rows and {walk.skimmed_checkpoints}"
            " checkpoints: signed roots vouch for their text. Give --every-signature."
        )
    if size and not (walk.last and (walk.last.kind, walk.last.role) == ("stop", "sink")):
        yield "The log does not end with a stop: the sidecar is running, crashed, or rows were cut."
    if not kept:
        yield "Whether rows were cut from the end. Keep a checkpoint elsewhere; give --checkpoint."
    elif held < size:
        yield f"Whether rows were cut from the end: the kept checkpoint has {held} of {size} rows."
    if (pinned := max(held, cosigned)) < size:
        yield f"Whether the key's owner signed {span(pinned, size)} again with other contents."
