import sqlite3
from contextlib import closing

import pytest

from ledgers.client_wire import judge, read
from replies import message

TABLE = "CREATE TABLE ledger (state_origin, input_hash, token_delta, pass_fail, created_at)"


def database(folder, *rows, schema=TABLE, name="ledger.db"):
    """Its files while it is open, with the schema and all rows still in the WAL."""
    with closing(sqlite3.connect(folder / name, isolation_level=None)) as db:
        db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; {schema}")
        for row in rows:
            db.execute("INSERT INTO ledger VALUES (?, printf('%064d', 0), ?, ?, NULL)", row)
        files = {path.name: path.read_bytes() for path in folder.glob(f"{name}*")}
    (folder / name).unlink()
    return files


@pytest.mark.parametrize(
    ("rows", "found"),
    [
        ([("llm", 52, 1), ("tool", 0, 1), ("circuit_breaker", 0, 0)], []),
        ([("llm", 51, 1)], ["contradicted llm total_tokens"]),
        ([("circuit_breaker", 52, 0)], ["unreported llm"]),
        ([("llm", 52, 1), ("llm", 52, 1)], ["unwitnessed llm"]),
        ([("llm", 52, 1), ("llm", "many", 1)], ["gap unreadable"]),
    ],
)
def test_turns_are_matched_by_their_one_count(world, tmp_path, rows, found):
    world.call(message(input_tokens=12, output_tokens=40))
    spec = database(tmp_path, schema="CREATE TABLE spec (done_looks_like)", name="spec.db")
    assert judge(world, beside=database(tmp_path, *rows) | spec) == found


def test_only_a_real_table_with_those_columns_is_this_format(tmp_path):
    assert read(database(tmp_path, ("llm", 1, 1))).format == "agent-loop"
    view = (
        "CREATE VIEW ledger AS SELECT 'llm' state_origin, 1 token_delta, 1 pass_fail, 1 created_at"
    )
    assert read(database(tmp_path, schema=view)).claims == []
    native = f"CREATE TABLE calls (response_id); INSERT INTO calls VALUES ('{TABLE}')"
    assert read(database(tmp_path, schema=native)).format == "native"
