"""Log keys rotate, and the first still verifies everything."""

import json
import os
import shutil
from types import SimpleNamespace

import pytest

from changes import CHANGES, changed_copy, newest
from changes import check_twice as check
from harness import cli
from replies import message
from seamwitness.audit import keys
from seamwitness.audit.view import LogView
from seamwitness.errors import SeamwitnessError, TamperedError
from seamwitness.layout import DataFolder
from seamwitness.log import merkle
from seamwitness.log.notes import Checkpoint, NoteError, Signer, Verifier, row_note
from seamwitness.log.store import Store
from seamwitness.sink import messages as m
from seamwitness.sink.writer import Writer
from world import World


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """Three keys. The first is still in its overlap, and the second is retired."""
    root = tmp_path_factory.mktemp("rotated")
    world, signers, rotations, kept = World(root), [], [], []
    for overlap_days in (7, 0, None):
        world.call(message("msg_1"))
        world.writer.checkpoint()
        signers.append(world.writer.keys.signer)
        kept.append(newest(world.folder))
        if overlap_days == 7:
            shutil.copytree(world.folder.root, root / "before")
        if overlap_days is not None:
            rotations.append(world.operator.handle(m.RotateKey(overlap_days)).row)
    assert world.report(record=True).verdict == "discrepant"
    world.stop()
    return SimpleNamespace(
        folder=world.folder,
        before=DataFolder(root / "before"),
        signers=signers,
        rotations=rotations,
        kept=kept,
    )


@pytest.fixture
def copy(log, tmp_path):
    return lambda script="": changed_copy(log.folder, tmp_path / "data", script)


@pytest.fixture(params=[True, False], ids=["signatures", "tree"])
def checked(request):
    return lambda *given, **options: check(*given, every_signature=request.param, **options)


def private_keys(folder):
    files = [path for path in folder.log_key.parent.iterdir() if path.is_file()]
    texts = [path.read_text(errors="replace") for path in files]
    return {Signer.parse(text).verifier.vkey for text in texts if text.startswith("PRIVATE")}


def rewrite(folder, change, checkpoint_by=None):
    """`change` gives each row's body and signature. All checkpoints go."""
    store = Store.for_writing(folder.log)
    stored = [(seq, *(change(seq, body) or (body, sig))) for seq, body, sig in store.rows()]
    store.db.executescript("DELETE FROM rows; DELETE FROM checkpoints; DELETE FROM subtrees")
    store.append(stored)
    if checkpoint_by:
        root = merkle.root_of([merkle.leaf_hash(row_note(*row[1:])) for row in stored])
        store.add_checkpoint(len(stored), Checkpoint(len(stored), root).sign(checkpoint_by))
    return folder


def signed(body, *signers):
    return body, b"".join(signer.signature(body + b"\n") for signer in signers)


def refused_by_all(folder):
    with pytest.raises(TamperedError), LogView(folder).current():
        pass
    with pytest.raises(SeamwitnessError):
        Writer(folder)


def test_any_of_the_keys_verifies_everything_and_checkpoints_of_any_age(log, checked):
    vkeys = [signer.verifier.vkey for signer in log.signers]
    assert log.folder.public_key.read_text().strip() == vkeys[0]
    assert checked(log.folder, *log.kept).status == "valid"
    for signer in log.signers:
        result = checked(log.folder, *log.kept, key=signer.verifier)
        assert (result.status, result.keys) == ("valid", vkeys)


def test_a_kept_checkpoint_needs_only_the_old_key_during_its_overlap(log, checked):
    text, _, signatures = newest(log.folder).partition(b"\n\n")
    _, by_first = signatures.splitlines(keepends=True)
    assert checked(log.folder, text + b"\n\n" + by_first).status == "valid"
    with pytest.raises(SeamwitnessError, match="cannot be used"):
        checked(log.folder, text + b"\n\n" + log.signers[1].signature(text + b"\n"))


def test_a_later_key_cannot_judge_a_copy_from_before_it(log, checked):
    later = log.signers[1].verifier
    for kept in ([], log.kept[:1]):
        result = checked(log.before, *kept, key=later)
        assert (result.status, result.problems) == ("unknown", [])
        assert "log.vkey" in result.not_checked[0]
    # With a checkpoint from after the rotation, rows are missing under either key.
    for signer in log.signers[:2]:
        problems = checked(log.before, log.kept[1], key=signer.verifier).problems
        assert "cut off" in problems[-1].message
    # A first key that signed nothing has no such excuse.
    assert checked(log.folder, key=Signer.generate(later.name).verifier).status == "tampered"


def test_a_retired_key_signs_no_later_row_or_checkpoint(log, copy, checked):
    first, second, third = log.signers
    late = log.rotations[1] + 2
    for old in (first, second):
        by_old = lambda seq, body: seq == late and signed(body, old)  # noqa: B023, E731
        for voucher in (None, third):
            [problem] = checked(rewrite(copy(), by_old, voucher)).problems
            assert problem.row == late
            assert f"signed by key {old.verifier.key_id.hex()}" in problem.message
        refused_by_all(rewrite(copy(), by_old))

        folder = rewrite(copy(), lambda *_: None, checkpoint_by=old)
        assert checked(folder).status == "tampered"
        refused_by_all(folder)
        forged = Checkpoint(late, bytes(32)).sign(old)
        assert checked(log.folder, forged).status == "tampered"


@pytest.mark.parametrize("alone", [0, 1], ids=["old", "new"])
def test_a_rotation_needs_both_signatures(log, copy, checked, alone):
    at = log.rotations[0]
    one = lambda seq, body: seq == at and signed(body, log.signers[alone])  # noqa: E731
    folder = rewrite(copy(), one, checkpoint_by=log.signers[2])
    for key in (None, *(signer.verifier for signer in log.signers[1:])):
        result = checked(folder, key=key)
        assert result.status == "tampered"
        assert at in [problem.row for problem in result.problems]
        assert len(result.problems) <= 4
    refused_by_all(folder)


def test_a_leaked_key_cannot_change_the_rows_of_its_own_time(log, copy, checked):
    def change(seq, body):
        return seq < log.rotations[0] and signed(body.replace(b"msg_1", b"msg_2"), log.signers[0])

    [problem] = checked(folder := rewrite(copy(), change)).problems
    assert problem.message.startswith(f"rows 0 to {log.rotations[0] - 1}: not as the new key")
    refused_by_all(folder)


@pytest.mark.parametrize("change", ["edit", "delete", "delete and renumber", "insert a copy"])
def test_a_change_at_a_rotation_is_named(log, copy, checked, change):
    for number in range(log.rotations[0] - 1, log.rotations[1] + 3):
        folder = copy(CHANGES[change](number))
        problems = checked(folder).problems
        assert problems[0].row in (number, number + (change == "delete")), problems
        assert len(problems) <= 2, problems


def test_a_log_that_hides_its_rotation_from_the_index_is_not_believed(log, copy):
    at = log.rotations[1]
    folder = copy(f"UPDATE rows SET body = CAST(body AS BLOB) WHERE seq >= {at}")
    with pytest.raises(TamperedError):
        keys.listed(folder)


def test_the_sink_does_not_go_on_with_the_wrong_key(log, copy, tmp_path):
    folder = copy()
    folder.log_key.write_text(log.signers[1].skey)
    with pytest.raises(SeamwitnessError, match=f"was replaced by key .* in row {log.rotations[1]}"):
        Writer(folder)

    older = DataFolder(shutil.copytree(log.before.root, tmp_path / "older"))
    shutil.copytree(log.folder.log_key.parent, older.log_key.parent, dirs_exist_ok=True)
    with pytest.raises(SeamwitnessError, match="copy"):
        Writer(older)
    assert private_keys(older) == private_keys(log.folder)


def test_old_keys_sign_checkpoints_until_their_overlap_ends(log, copy, tmp_path, monkeypatch):
    def signing():
        world.call(message("msg_1"))
        world.lifecycle.tick()
        found = set()
        for key in keys.listed(world.folder):
            try:
                Checkpoint.open(newest(world.folder), Verifier.parse(key.vkey))
                found.add(key.vkey)
            except NoteError:
                assert key.state == "retired"
        assert found == private_keys(world.folder)
        return len(found)

    copy()
    world = World(tmp_path)
    assert signing() == 2
    answers = [world.operator.handle(m.RotateKey(days)) for days in (1e-9, 30, 30, 30, -1)]
    assert [type(answer) for answer in answers] == [m.Done] * 3 + [m.Denied] * 2
    assert signing() == 4
    assert isinstance(world.operator.handle(m.RetireKeys()), m.Done)
    assert signing() == 1
    assert isinstance(world.operator.handle(m.RetireKeys()), m.Denied)
    world.stop()
    assert check(world.folder).status == "valid"


@pytest.mark.parametrize("overlap_days", [0, 7])
def test_a_crash_at_any_step_of_a_rotation_leaves_a_log_that_starts(
    tmp_path, monkeypatch, overlap_days
):
    """What a kill would leave is copied around each call that changes a file."""
    world, copies = World(tmp_path / "live"), []

    def watched(function):
        def call(*arguments, **options):
            result = function(*arguments, **options)
            copies.append(tmp_path / str(len(copies)))
            shutil.copytree(world.folder.root, copies[-1] / "data")
            return result

        return call

    world.writer.checkpoint()
    with monkeypatch.context() as patch:
        for owner, names in (
            (os, "fchmod fsync link replace unlink"),
            (Store, "append add_checkpoint"),
        ):
            for name in names.split():
                patch.setattr(owner, name, watched(getattr(owner, name)))
        world.operator.handle(m.RotateKey(overlap_days))
    outcomes = []
    for root in copies:
        again = World(root)
        again.stop()
        listed = keys.listed(again.folder)
        assert private_keys(again.folder) == {k.vkey for k in listed if k.state != "retired"}
        assert check(again.folder).status == "valid"
        outcomes.append([key.state for key in listed])
    assert len(copies) >= 8
    assert outcomes[0] == ["current"]
    assert outcomes[-1] == ["overlap" if overlap_days else "retired", "current"]


def test_the_commands(log, copy, tmp_path):
    data = ("--data", copy().root)
    rotated = cli("key", "rotate", "--overlap-days", "0", *data)
    assert "is destroyed" in rotated.stderr
    assert cli("key", "retire", *data).returncode == 0
    listed = json.loads(cli("key", "list", "--json", *data).stdout)
    assert [key["state"] for key in listed] == ["retired"] * 3 + ["current"]
    assert listed[-1]["vkey"] == rotated.stdout.strip()

    (new := tmp_path / "new.vkey").write_text(rotated.stdout)
    (kept := tmp_path / "kept").write_bytes(log.kept[0])
    assert cli("verify", data[1], "--key", new, "--checkpoint", kept).returncode == 0
    assert cli("key", "rotate", "--data", tmp_path / "typo").returncode == 2
    assert not (tmp_path / "typo").exists()


def test_a_kept_checkpoint_with_a_broken_signature_is_bad_input(log, checked):
    text, _, signature = log.kept[0].rpartition(b" ")
    broken = text + b" " + signature[:20] + signature[20:60][::-1] + signature[60:]
    with pytest.raises(SeamwitnessError, match="cannot be used"):
        checked(log.folder, broken)
