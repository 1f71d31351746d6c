"""Ways to tamper with a log. Each also removes what would give it away, as far as it can."""

import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from changes import CHANGES
from faults import oracle
from faults.histories import size
from seamwitness.log.notes import Checkpoint, Signer


class Forgery(NamedTuple):
    change: Callable
    """Given a copy of the current folder, the histories, and the number of a tool call's row."""
    marks: bool = True
    """Whether the sink's marks are still there."""
    split: bool = False
    """Whether the auditor relies on the witness that was shown the fork, too."""


def _database(folder):
    db = sqlite3.connect(folder / "data" / "log.db", isolation_level=None)
    for [name] in db.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
        db.execute(f"DROP TRIGGER {name}")
    return closing(db)


def _sql(script):
    def change(folder, histories, row):
        with _database(folder) as db:
            db.executescript(script(row))

    return change


def _edit(row):
    return f"""UPDATE rows SET body = replace(body, '"bash"', '"dash"') WHERE seq = {row}"""


def _swap(row):
    moves = [(row, -1), (row + 1, row), (-1, row + 1)]
    return "".join(f"UPDATE rows SET seq = {new} WHERE seq = {old};" for old, new in moves)


def _forget(row):
    return (
        f"DELETE FROM checkpoints WHERE size > {row}; DELETE FROM cosignatures WHERE size > {row};"
        f"DELETE FROM subtrees WHERE stop > {row};"
    )


def _cut(row):
    return f"{_forget(row)} DELETE FROM rows WHERE seq >= {row};"


def _splice(other):
    def change(folder, histories, row):
        with _database(folder) as db:
            db.execute("ATTACH ? AS other", [str(getattr(histories, other) / "data" / "log.db")])
            db.executescript(
                f"{_cut(row)} INSERT INTO rows SELECT * FROM other.rows WHERE seq >= {row};"
                f"INSERT INTO checkpoints SELECT * FROM other.checkpoints WHERE size > {row};"
            )

    return change


def _put_back(other):
    def change(folder, histories, row):
        for path in (getattr(histories, other) / "data").glob("*.db*"):
            shutil.copy(path, folder / "data")

    return change


def _sign_again(folder, histories, row):
    signer = Signer.parse((folder / "data" / "keys" / "log.key").read_text())
    with _database(folder) as db:
        db.executescript(f"{_forget(row)} {_edit(row)}")
        [[body]] = db.execute("SELECT body FROM rows WHERE seq = ?", [row])
        signature = signer.signature(f"{body}\n".encode()).decode()
        db.execute("UPDATE rows SET signature = ? WHERE seq = ?", [signature, row])
        notes, rows = oracle.Log(folder / "data" / "log.db").notes, size(folder)
        checkpoint = Checkpoint(rows, oracle.roots(notes, {rows})[rows]).sign(signer)
        db.execute("INSERT INTO checkpoints VALUES (?, ?)", [rows, checkpoint.decode()])


def _nothing(folder, histories, row):
    pass


CONTROL = "Untouched"
FORGERIES = {
    CONTROL: Forgery(_nothing),
    "Edit a row": Forgery(_sql(_edit)),
    "Delete a row": Forgery(_sql(CHANGES["delete and renumber"])),
    "Insert a row": Forgery(_sql(CHANGES["insert a copy"])),
    "Reorder two rows": Forgery(_sql(_swap)),
    "Cut the tail": Forgery(_sql(_cut)),
    "Empty the log": Forgery(_sql(lambda _: _cut(0))),
    "Splice in another key's log": Forgery(_splice("foreign")),
    "Splice in a fork, same key": Forgery(_splice("fork")),
    "Roll back the databases": Forgery(_put_back("old")),
    "Roll back, and remove the marks": Forgery(_put_back("old"), marks=False),
    "Re-sign with the real key": Forgery(_sign_again),
    "Re-sign, and remove the marks": Forgery(_sign_again, marks=False),
    "Two histories: audit the first": Forgery(_nothing, split=True),
    "Two histories: audit the second": Forgery(_put_back("fork"), marks=False, split=True),
}
