"""`cosign`, and `verify` under a policy, with real witnesses."""

import json
import shutil
import sqlite3
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from harness import free_port
from seamwitness.cli import cli
from seamwitness.errors import SeamwitnessError
from seamwitness.log import rows
from seamwitness.log.cosignatures import ML_DSA_44, Cosigner, SignedCheckpoint
from seamwitness.log.notes import Checkpoint, Signer
from seamwitness.sink import messages as m
from seamwitness.sink.client import ask_or_write
from witnessing.kit import StandIn, witness_in_a_thread
from world import World


def command(*arguments):
    result = CliRunner().invoke(
        cli, list(map(str, arguments)), catch_exceptions=False, standalone_mode=False
    )
    return result.return_value, result.stdout


def flags(*witnesses):
    return [f"--witness={witness}" for witness in witnesses]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A stopped log that `a` and `b` cosigned at `early` rows, and `a` alone at its end."""
    folder = tmp_path_factory.mktemp("witnessed")
    world = World(folder)
    world.stop()
    key = world.folder.public_key
    with ExitStack() as stack:
        a = stack.enter_context(witness_in_a_thread(folder / "a", key, "a.example"))
        b = stack.enter_context(witness_in_a_thread(folder / "b", key, "b.example", ML_DSA_44))
        down = f"{Cosigner.generate('c.example').key.vkey}@http://127.0.0.1:{free_port()}"
        cosign = ["cosign", "--data", world.folder.root]
        status, first = command(*cosign, *flags(a, b, down), "--witness-quorum=2")
        assert status == 0 and first.count("\n— ") == 3
        ask_or_write(world.settings, m.AddAgent("late", "token"))
        status, last = command(*cosign, *flags(a, down))
        assert status == 3
        early, size = (int(note.split("\n")[1]) for note in (first, last))
        yield SimpleNamespace(
            folder=world.folder, a=a, b=b, down=down, early=early, size=size, last=last
        )


def verify(site, *options, log=None):
    arguments = [log or site.folder.root, "--key", site.folder.public_key, "--json", *options]
    status, output = command("verify", *arguments)
    result = json.loads(output)
    assert status == {"valid": 0, "tampered": 1, "unknown": 3}[result["status"]]
    return SimpleNamespace(**result, text=output)


def edited(site, tmp_path, script):
    copy = shutil.copy(site.folder.log, tmp_path)
    with closing(sqlite3.connect(copy)) as db:
        for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE type='trigger'").fetchall():
            db.execute(f"DROP TRIGGER {name}")
        db.executescript(script)
    return copy


def test_it_says_how_far_the_log_is_witnessed_and_by_whom(site):
    whole = verify(site, *flags(site.a), "--max-tail-seconds=0")
    assert (whole.status, whole.rows, whole.witnessed["tail"]) == ("valid", site.size, 0)
    assert "What is held now by a.example" in whole.text

    three = flags(site.a, site.b, site.down)
    two = verify(site, *three, "--quorum=2")
    assert (two.status, two.witnessed["size"]) == ("valid", site.early)
    assert [w["size"] for w in two.witnessed["witnesses"]] == [site.size, site.early, 0]
    when = datetime.fromisoformat(two.witnessed["witnesses"][1]["time"])
    assert timedelta(0) <= datetime.now(UTC) - when < timedelta(minutes=10)
    _, shown = command(
        "verify", site.folder.root, "--key", site.folder.public_key, *three, "--quorum=2"
    )
    assert f"b.example cosigned {site.early} rows at {when:%F %T} UTC" in shown
    assert f"tail: {site.size - site.early} rows (rows {site.early} to {site.size - 1})" in shown

    assert verify(site, *three, "--quorum=2", "--max-tail-seconds=0").status == "unknown"
    assert verify(site, *three).status == "unknown"
    asked = verify(site, *three, "--quorum=2", "--ask-witnesses")
    assert asked.status == "valid" and "What is held now by" not in asked.text
    assert "What c.example holds now: it cannot be reached" in asked.text
    assert "The cosignatures." in verify(site).text
    with pytest.raises(SeamwitnessError, match="needs --witness"):
        verify(site, "--ask-witnesses")


def test_a_tail_is_short_only_by_the_times_of_all_its_rows(world, tmp_path, monkeypatch):
    cosigner = Cosigner.generate("w.example")
    world.writer.checkpoint()
    line = cosigner.cosign(SignedCheckpoint.parse(world.writer.cosignatures.note(3)), 1)
    world.operator.handle(m.AddCosignature(3, cosigner.key.vkey, line))
    encode = rows.encode

    def status_after_a_row_at(seconds):
        def dated(row):
            row.time = datetime.now(UTC) + timedelta(seconds=seconds)
            return encode(row)

        with monkeypatch.context() as patch:
            patch.setattr(rows, "encode", dated)
            world.writer.add(rows.AgentAdded(), "api", agent="a")
        world.writer.checkpoint()
        return verify(world, *flags(cosigner.key.vkey)).status

    found = [status_after_a_row_at(seconds) for seconds in (9000, 9100, 9400, 9000)]
    assert found == ["valid", "valid", "unknown", "unknown"]


def test_a_log_cut_back_to_an_older_cosignature_is_caught_by_the_witness(site, tmp_path):
    cut = f"""DELETE FROM rows WHERE seq >= {site.early};
        DELETE FROM checkpoints WHERE size > {site.early};"""
    careless = verify(site, *flags(site.a), log=edited(site, tmp_path, cut))
    assert careless.status == "tampered" and "was cosigned, and is gone" in careless.text

    log = edited(site, tmp_path, f"{cut} DELETE FROM cosignatures WHERE size > {site.early}")
    offline = verify(site, *flags(site.a), log=log)
    assert offline.status == "valid" and "may have cut the log back" in offline.text
    (tmp_path / "kept").write_text(site.last, "utf-8-sig", newline="\r\n")
    for option in ("--ask-witnesses", f"--checkpoint={tmp_path / 'kept'}"):
        result = verify(site, *flags(site.a), option, log=log)
        assert result.status == "tampered" and "cut off" in result.text
        assert not result.witnessed["met"]


def test_only_a_named_witnesss_bad_cosignature_is_tampering(site, tmp_path):
    swap = """UPDATE cosignatures SET line = (
        SELECT line FROM cosignatures ORDER BY size DESC LIMIT 1) WHERE witness LIKE 'a.%'"""
    log = edited(site, tmp_path, swap)
    bad = verify(site, *flags(site.a), log=log)
    assert bad.status == "tampered" and "a.example does not match" in bad.text
    assert verify(site, *flags(site.b), log=log).status == "valid"

    log = edited(site, tmp_path, "DELETE FROM cosignatures")
    assert verify(site, *flags(site.a), log=log).status == "unknown"
    assert verify(site, *flags(site.a), "--ask-witnesses", log=log).status == "valid"


def test_a_hostile_witness_cannot_make_a_log_look_tampered(site, tmp_path):
    hostile, origin = Cosigner.generate("h.example"), site.last.partition("\n")[0]
    invented = SignedCheckpoint.parse(Checkpoint(10**6, bytes(32)).sign(Signer.generate(origin)))
    real = SignedCheckpoint.parse(site.last.encode())
    spoilt = [line[:-9] + line[-9:-3].swapcase()[::-1] + line[-3:] for line in real.lines]
    with StandIn() as stand_in:
        options = [*flags(site.a, f"{hostile.key.vkey}@{stand_in.url}"), "--ask-witnesses"]
        for note, status in [
            (invented.note + hostile.cosign(invented, 1), "unknown"),
            (real.note + hostile.cosign(invented, 1), "unknown"),
            (real.note + b"".join(spoilt) + hostile.cosign(real, 1), "valid"),
        ]:
            stand_in.answer = lambda _, note=note: (200, [note])
            assert verify(site, *options).status == status

    policy = tmp_path / "policy"
    policy.write_text(f"log {Signer.generate(origin).verifier.vkey}\nquorum none\n")
    with pytest.raises(SeamwitnessError, match="none of this log's keys"):
        verify(site, "--policy", policy)


@pytest.mark.parametrize(
    "smuggling",
    [
        "INSERT INTO cosignatures VALUES (999, 'a', :note)",
        "INSERT INTO cosignatures VALUES (:size, 'a', :note);"
        "DELETE FROM checkpoints WHERE size = :size",
    ],
    ids=["under a size of its own", "in a checkpoint's place"],
)
def test_a_cosignature_of_another_history_stands_for_nothing(tmp_path, smuggling):
    world, cosigner = World(tmp_path / "rewritten"), Cosigner.generate("w.example")
    world.writer.checkpoint()
    size = 3
    other = world.writer.keys.sign_checkpoint(Checkpoint(size, bytes(32)))
    note = other + cosigner.cosign(SignedCheckpoint.parse(other), 1)
    world.stop()
    script = smuggling.replace(":size", str(size)).replace(":note", f"x'{note.hex()}'")
    result = verify(world, *flags(cosigner.key.vkey), log=edited(world, tmp_path, script))
    assert (result.status, result.witnessed["met"]) == ("tampered", False)


def test_a_kept_checkpoint_is_no_answer_from_a_witness_that_was_asked(site, tmp_path):
    (tmp_path / "kept").write_text(site.last)
    with StandIn() as silent:
        options = flags(f"{site.a.partition('@')[0]}@{silent.url}")
        options.append(f"--checkpoint={tmp_path / 'kept'}")
        assert verify(site, *options).status == "valid"
        assert verify(site, *options, "--ask-witnesses").status == "unknown"
