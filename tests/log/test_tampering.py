"""Promise 7: any change to a log is caught and named, with the public key alone."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

from changes import CHANGES, SIZE, changed_copy, newest
from changes import check_twice as check
from harness import cli
from replies import message, tool_use
from seamwitness.audit.view import LogView
from seamwitness.errors import SeamwitnessError, TamperedError
from seamwitness.log import merkle, rows, walk
from seamwitness.log.notes import Checkpoint, Signer, row_note
from seamwitness.log.store import Store
from seamwitness.sink.writer import Writer
from world import World


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("original"))
    for _ in range(3):
        world.call(message("msg_1", tool_use()))
        world.lifecycle.tick()
    world.close_run()
    world.stop()
    return world.folder


@pytest.fixture
def copy(original, tmp_path):
    return lambda script="": changed_copy(original, tmp_path / "copy", script)


def test_an_untouched_log_is_valid_and_says_what_was_not_checked(original):
    result = check(original)
    assert (result.status, result.rows, len(result.not_checked)) == ("valid", SIZE, 2)
    assert check(original, newest(original)).not_checked == []


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_any_row_is_named(copy, change, monkeypatch):
    monkeypatch.setattr(walk, "STRETCH", 4)
    for number in range(SIZE):
        result = check(folder := copy(CHANGES[change](number)))
        by_tree = check(folder, every_signature=False)
        assert (by_tree.problems, by_tree.rows) == (result.problems, result.rows)
        assert result.rows == Store.for_reading(folder.log).count()
        assert result.status == "tampered"
        if change == "reorder":
            assert {problem.row for problem in result.problems} <= {number, (number + 1) % SIZE}
        else:
            assert [problem.row for problem in result.problems] == [number]


@pytest.mark.parametrize("change", ["edit", "delete", "insert a copy", "reorder"])
@pytest.mark.parametrize("checkpoints", ["", "; DELETE FROM checkpoints"])
def test_nothing_rests_on_a_changed_log_or_is_added_to_it(copy, change, checkpoints):
    folder = copy(CHANGES[change](5) + checkpoints)
    with pytest.raises(TamperedError), LogView(folder).current():
        pass
    with pytest.raises(TamperedError):
        Writer(folder)


def test_a_cut_tail_is_caught_against_a_kept_checkpoint(original, copy):
    cut = copy("DELETE FROM rows WHERE seq >= 9; DELETE FROM checkpoints WHERE size > 9")
    assert any("does not end with a stop" in line for line in check(cut).not_checked)
    [problem] = check(cut, newest(original)).problems
    assert problem.message.startswith("rows 9 to 15: cut off")


def test_an_empty_log_is_never_valid(original, copy):
    empty = copy("DELETE FROM rows; DELETE FROM checkpoints")
    assert check(empty).status == "unknown"
    assert check(empty, newest(original)).status == "tampered"


def test_an_edited_checkpoint_is_caught(copy):
    assert (
        check(copy("UPDATE checkpoints SET note = 'x' || note WHERE size = 1")).status == "tampered"
    )


def test_the_tree_spares_signatures_and_says_so(original, copy, monkeypatch):
    result = check(original, newest(original), every_signature=False)
    [unchecked] = result.not_checked
    assert (result.status, result.checkpoints) == ("valid", 7)
    assert unchecked.startswith(f"The signatures of {SIZE} rows and 6 checkpoints")

    # Every checkpoint's text is compared all the same.
    for size in (1, 6, SIZE):
        edit = (
            f"UPDATE checkpoints SET note = replace(note, x'3d0a0a', x'410a0a') WHERE size = {size}"
        )
        [problem] = check(copy(edit), every_signature=False).problems
        assert f"checkpoint of {size} rows was edited" in problem.message

    # Rows that no checkpoint covers have only their signatures.
    bare = copy("DELETE FROM checkpoints WHERE size > 9;" + CHANGES["edit"](13))
    assert [problem.row for problem in check(bare, every_signature=False).problems] == [13]

    # What the tree cannot see: the key's owner signed a root over a row that it did not sign.
    forged = copy("DELETE FROM checkpoints;" + CHANGES["edit"](15))
    store, signer = Store.for_writing(forged.log), Signer.parse(original.log_key.read_text())
    root = merkle.root_of([merkle.leaf_hash(row_note(*row[1:])) for row in store.rows()])
    store.add_checkpoint(SIZE, Checkpoint(SIZE, root).sign(signer))
    assert check(forged, every_signature=False).status == "valid"
    assert [problem.row for problem in check(forged).problems] == [15]
    monkeypatch.setattr("seamwitness.log.verify.SMALL_LOG", SIZE - 1)
    assert check(forged).status == "valid"
    assert check(forged, every_signature=True).status == "tampered"


def test_after_a_fault_the_tree_takes_over_again(tmp_path, monkeypatch):
    monkeypatch.setattr(walk, "STRETCH", 32)
    world = World(tmp_path)
    for _ in range(100):
        world.call(message("msg_1", tool_use()))
        world.writer.checkpoint()
    world.stop()
    changes = ";".join([CHANGES["edit"](5), CHANGES["delete"](140), CHANGES["edit"](299)])
    result = check(changed_copy(world.folder, tmp_path / "copy", changes), every_signature=False)
    assert [problem.row for problem in result.problems] == [5, 140, 299]
    assert result.rows == check(world.folder).rows - 1
    assert int(result.not_checked[0].split()[3]) > 150


def test_a_false_counter_is_caught_though_it_is_signed(original, copy):
    forged, signer = copy("DELETE FROM checkpoints"), Signer.parse(original.log_key.read_text())
    store = Store.for_writing(forged.log)
    number, body, _ = next(row for row in store.rows() if b'"agent_seq":3' in row[1])
    body = body.replace(b'"agent_seq":3', b'"agent_seq":2')
    change = (body.decode(), signer.signature(body + b"\n").decode(), number)
    store.db.execute("UPDATE rows SET body = ?, signature = ? WHERE seq = ?", change)
    root = merkle.root_of([merkle.leaf_hash(row_note(*row[1:])) for row in store.rows()])
    store.add_checkpoint(SIZE, Checkpoint(SIZE, root).sign(signer))
    for every_signature in (True, False):
        first = check(forged, every_signature=every_signature).problems[0]
        assert (first.row, "agent_seq 2 instead of 3" in first.message) == (number, True)


def test_the_keys_owner_is_caught_by_a_kept_checkpoint(original, copy):
    forged, signer = copy("DELETE FROM checkpoints"), Signer.parse(original.log_key.read_text())
    store = Store.for_writing(forged.log)
    bodies = [body.replace(b'"bash"', b'"dash"') for _, body, _ in store.rows()]

    def rewrite(with_closing_row):
        signed, tree = [], merkle.Tree()
        for body in bodies:
            if isinstance(row := rows.decode(body), rows.RunClosed):
                body = rows.encode(replace(row, root=tree.root())) if with_closing_row else body
                last = merkle.leaf_hash(row_note(body, signer.signature(body + b"\n")))
            elif isinstance(row, rows.Tally):
                body = rows.encode(replace(row, root=last))
            signed.append((tree.size, body, signer.signature(body + b"\n")))
            tree.append(merkle.leaf_hash(row_note(*signed[-1][1:])))
        store.db.executescript("DELETE FROM rows; DELETE FROM checkpoints")
        store.append(signed)
        store.add_checkpoint(SIZE, Checkpoint(SIZE, tree.root()).sign(signer))

    # A receipt covers the closing row's root, so the owner cannot keep both it and the edit.
    rewrite(with_closing_row=False)
    assert "closes its run over other rows" in check(forged).problems[0].message
    rewrite(with_closing_row=True)
    assert check(forged).status == "valid"
    assert check(forged, newest(original)).status == "tampered"


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE rows SET body = ''",
        "DELETE FROM rows",
        "INSERT OR REPLACE INTO rows VALUES (1, '', '')",
        "DELETE FROM checkpoints",
    ],
)
def test_triggers_refuse_changes(original, tmp_path, statement):
    path = shutil.copy(original.log, tmp_path)
    with closing(sqlite3.connect(path)) as db, pytest.raises(sqlite3.IntegrityError):
        db.execute(statement)


def test_the_views_show_the_rows(original, tmp_path):
    with closing(sqlite3.connect(shutil.copy(original.log, tmp_path))) as db:
        found = db.execute("SELECT host, outcome, output_tokens FROM exchanges").fetchall()
        assert found == [("api.anthropic.com", "complete", 40)] * 3
        assert db.execute("SELECT name FROM tool_calls").fetchall() == [("bash",)] * 3
        assert db.execute("SELECT exchanges FROM runs").fetchall() == [(3,)]


@pytest.mark.parametrize("lost", ["log", "log_key"])
def test_a_log_and_its_key_are_not_replaced_in_silence(copy, lost):
    folder = copy()
    getattr(folder, lost).unlink()
    with pytest.raises(SeamwitnessError, match="is missing"):
        Writer(folder)


def test_the_command_needs_only_the_log_and_the_key(original, copy, tmp_path):
    alone, kept = tmp_path / "alone", tmp_path / "kept"
    alone.mkdir()
    shutil.copy(original.log, alone)
    kept.write_bytes(b"\xef\xbb\xbf" + newest(original).replace(b"\n", b"\r\n").strip())
    valid = cli("verify", alone, "--key", original.public_key, "--checkpoint", kept)
    assert (valid.returncode, valid.stdout.split()[0]) == (0, "VALID")
    assert [path.name for path in alone.iterdir()] == ["log.db"]

    edited = cli("verify", copy(CHANGES["edit"](4)).root, "--key", original.public_key, "--json")
    assert (edited.returncode, json.loads(edited.stdout)["problems"][0]["row"]) == (1, 4)

    (tmp_path / "other.vkey").write_text(Signer.generate("other").verifier.vkey)
    assert "is it this log's key?" in cli("verify", alone, "--key", tmp_path / "other.vkey").stdout
