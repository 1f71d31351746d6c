import sqlite3
from contextlib import closing

import pytest

from ledgers.ledger_samples import database, gaps, read, said
from seamwitness import ledgers
from seamwitness.errors import SeamwitnessError

CALLS = [{"response_id": "a"}]
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n"


def ids(ledger):
    return [claim.response_id for claim in ledger.claims]


@pytest.fixture
def live(tmp_path):
    """A database in use, in the folder of the agent `bot`."""
    (tmp_path / "bot").mkdir()
    with closing(sqlite3.connect(tmp_path / "bot/ledger.db", isolation_level=None)) as connection:
        yield connection


def test_a_live_wal_gives_its_committed_rows_and_the_folder_is_untouched(tmp_path, live):
    live.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA cache_size = 1; CREATE TABLE calls (response_id, x);"
        "INSERT INTO calls VALUES ('a', 1); BEGIN; INSERT INTO calls VALUES ('b', zeroblob(500000))"
    )
    folder = tmp_path / "bot"
    folder.chmod(0o555)

    def state():
        return {path: path.stat().st_ctime_ns for path in [folder, *folder.iterdir()]}

    before = state()
    for sources in (
        ledgers.collect_watched(tmp_path, "bot"),
        ledgers.collect([folder / "ledger.db"]),
        ledgers.collect(sorted(folder.iterdir())),
    ):
        ledger = ledgers.read(sources, strict=True)
        assert (ids(ledger), ledger.unreadable) == (["a"], [])
        assert [file.name for file in ledger.files].count("ledger.db-wal") == 1
    assert state() == before
    folder.chmod(0o755)


def test_a_write_that_may_be_rolled_back_is_a_gap(tmp_path, live):
    live.executescript(
        "PRAGMA cache_size = 1; CREATE TABLE calls (response_id, x);"
        "BEGIN; INSERT INTO calls VALUES ('b', zeroblob(500000))"
    )
    for path in (tmp_path / "bot", tmp_path / "bot/ledger.db"):
        assert "unfinished" in gaps(ledgers.read(ledgers.collect([path])))["ledger.db-journal"]


def test_a_wal_that_is_a_symlink_is_not_followed(tmp_path):
    (tmp_path / "secret").write_text("secret")
    (tmp_path / "l.db").write_bytes(database(calls=CALLS))
    (tmp_path / "l.db-wal").symlink_to(tmp_path / "secret")
    sources = ledgers.collect([tmp_path / "l.db"])
    assert [file.name for file in sources.files] == ["l.db"]
    assert [gap.place for gap in sources.unreadable] == ["l.db-wal"]


def test_only_real_tables_and_stored_columns_are_read():
    script = f"""
        CREATE VIEW endless (response_id) AS {ENDLESS};
        CREATE VIRTUAL TABLE search USING fts5(response_id);
        INSERT INTO search VALUES ('virtual');
        CREATE TABLE users (name, type, status);
        INSERT INTO users VALUES ('u', 'admin', 'active');
        ALTER TABLE calls ADD COLUMN model AS (hex(zeroblob(500000000)));
    """
    ledger = read(database(script, calls=CALLS), strict=True)
    assert [(claim.response_id, claim.model) for claim in said(ledger)] == [("a", None)]
    assert {"model", "table endless", "table search", "table users"} <= set(ledger.ignored_fields)


def test_a_view_dressed_as_a_table_is_not_run():
    script = f"""
        CREATE VIEW calls (response_id) AS {ENDLESS};
        PRAGMA writable_schema = ON;
        INSERT INTO sqlite_master VALUES
            ('table', 'calls', 'calls', 1, 'CREATE TABLE IF NOT EXISTS calls (response_id)');
    """
    ledger = read(database(script))
    assert (ledger.claims, list(gaps(ledger))) == ([], ["a"])


def test_a_small_file_cannot_give_endless_data():
    script = f"ALTER TABLE calls ADD COLUMN text DEFAULT '{'x' * 50_000}'"
    ledger = read(database(script, calls=[{"input_tokens": n} for n in range(1000)]))
    assert "far more data" in gaps(ledger)["a:calls"]


def test_odd_tables_and_cells():
    script = """
        CREATE TABLE "x`""; --" (response_id PRIMARY KEY) WITHOUT ROWID;
        INSERT INTO "x`""; --" VALUES ('a');
        CREATE TABLE calls (id INTEGER PRIMARY KEY, "Response ID");
        INSERT INTO calls VALUES (17, x'62'), (18, CAST(x'ff' AS TEXT)), (19, NULL), (20, 'c');
    """
    ledger = read(database(script))
    assert ids(ledger) == ["a", "b", "c"]
    assert ledger.claims[1].places == ["a:calls:17"]
    assert list(gaps(ledger)) == ["a:calls:18"]


def test_a_database_with_no_rows_yet_is_empty_but_another_kind_is_refused():
    for script in ("PRAGMA user_version = 1", "CREATE TABLE calls (response_id)"):
        assert said(read(database(script), strict=True)) == []
    with pytest.raises(SeamwitnessError, match="a: no ordinary table has a recognised column"):
        read(database(users=[{"name": "u"}]), strict=True)
