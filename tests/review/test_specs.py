"""A promise and criteria from a spec table."""

import sqlite3
from contextlib import closing

import pytest

import samples
from recordings import needs_recordings
from seamwitness.errors import SeamwitnessError
from seamwitness.review import specs

COLUMNS = "session_id, what_it_does, what_it_does_not, done_looks_like"


def test_one_is_chosen_also_from_a_database_that_is_in_use(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "spec.db", autocommit=True)) as db:
        db.executescript(f"PRAGMA journal_mode = WAL; CREATE TABLE spec ({COLUMNS})")
        with pytest.raises(SeamwitnessError, match="has no spec"):
            specs.read(path, None)
        db.execute("INSERT INTO spec VALUES ('a', 'Sorts', 'Delete', 'In order')")
        assert specs.read(path, None) == ("Sorts\nOut of scope: Delete", ["In order"])
        db.execute("INSERT INTO spec VALUES ('b', 'Counts', '', 'A number')")
        with pytest.raises(SeamwitnessError, match="2 different specs; name one"):
            specs.read(path, None)
        assert specs.read(path, "b") == ("Counts", ["A number"])
        with pytest.raises(SeamwitnessError, match="no spec of session 'c'"):
            specs.read(path, "c")


def test_another_file_is_refused_with_the_cause(tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as db:
        db.execute("CREATE TABLE ledger (id)")
    (tmp_path / "notes.txt").write_text("Sort the files")
    for name, said in (("other.db", "no table with what_it_does"), ("notes.txt", "no SQLite")):
        with pytest.raises(SeamwitnessError, match=said):
            specs.read(tmp_path / name, None)


@needs_recordings
def test_a_real_one():
    found = specs.read(samples.FOLDER / "production-safe-agent-loop" / "spec.db", None)
    promise = "Answers a question\nOut of scope: Does not write files"
    assert found == (promise, ["One answer is given"])
