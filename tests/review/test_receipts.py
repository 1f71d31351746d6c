"""Which receipts the log takes, and what `verify` makes of one that it should not have."""

import time
from datetime import timedelta

import pytest
from msgspec.structs import replace

from evidence import bundling
from replies import message
from review import kit
from review.kit import ONE_CALL, Passkey, attest, granted, send, signed, standing, verified, write
from review.security_key import SecurityKey
from seamwitness import times
from seamwitness.errors import ConflictError, ForbiddenError, SeamwitnessError
from seamwitness.log import rows
from seamwitness.review import hook, receipt_forms, receipts
from seamwitness.runs.people import key_of
from world import World


@pytest.fixture
def world(world):
    world.call(message())
    world.report(ONE_CALL, record=True)
    return world


def refused(world, receipt, error, said):
    size = world.writer.state.chains.ends.copy()
    with pytest.raises(error, match=said):
        send(world, receipt)
    assert world.writer.state.chains.ends == size


def test_a_receipt_ends_the_run_and_outlasts_its_grant(world):
    person = granted(world)
    id = attest(world, person, note="Read twice")
    write(world, rows.GrantRevoked(grant=person.grant))
    with kit.desk(world) as desk:
        found, ended = receipts.read(desk, id), desk.row(id + 1)
    assert (found.person, found.grant, found.note) == (person.name, person.grant, "Read twice")
    assert found.statement.splitlines() == [
        "seamwitness receipt 1",
        "I have read this and answer for it. This is not an approval.",
        f"log: {found.log}",
        "agent: default",
        "note: Read twice",
        f"frame: {world.run} {kit.frame(world).digest}",
    ]
    assert (ended.of, ended.state, ended.receipts) == (world.run, "attested", [id])
    result = verified(world)
    assert (result.status, result.runs.states, result.runs.receipts) == (
        "valid",
        {"attested": 1},
        1,
    )
    refused(world, signed(world, person, stance="repudiate", note="No"), ForbiddenError, "revoked")


def test_a_key_without_authority_is_refused(world, monkeypatch):
    refused(world, signed(world, Passkey()), ForbiddenError, "no authority")
    with bundling.as_agent(world, "other"):
        pass
    refused(world, signed(world, granted(world, agent="other")), ForbiddenError, "no authority")

    expiring = granted(world, Passkey("Second"), expires=times.now() + timedelta(hours=1))
    receipt = signed(world, expiring)
    forged = Passkey().sign(replace(receipt), "another key, under that one's id")
    forged.passkey = replace(receipt.passkey, signature=forged.passkey.signature)
    refused(world, forged, ForbiddenError, "not that passkey's")
    later = times.now() + timedelta(hours=2)
    monkeypatch.setattr(world.writer.clock, "now", lambda: later)
    refused(world, receipt, ForbiddenError, "expired")


def test_a_receipt_for_another_frame_is_refused(world):
    person, first = granted(world), world.run
    receipt = signed(world, person)
    world.open_run()
    world.close_run()
    moved = replace(receipt, frames=[kit.frame(world).name()])
    refused(world, moved, ForbiddenError, "not over this statement")
    relabelled = replace(moved.frames[0], sha256=receipt.frames[0].sha256)
    moved = kit.signed_anew(world, person, replace(receipt, frames=[relabelled]))
    refused(world, moved, ConflictError, "not the frame")
    for change in ({"stance": "repudiate", "note": "No"}, {"note": "Approved"}):
        refused(world, replace(receipt, **change), ForbiddenError, "not over this statement")

    # It changes between the sender's check and the sink's.
    world.report(run=first, record=True)
    refused(world, receipt, ConflictError, "not the frame")
    with pytest.raises(ConflictError, match="not the frame"):
        write(world, receipt)
    world.open_run()
    with pytest.raises(ConflictError, match="still open"):
        signed(world, person)


def test_a_replay_is_refused_and_changes_nobodys_mind(world):
    world.next_run(receipts_required=2)
    world.close_run()
    person = granted(world)
    row = send(world, receipt := signed(world, person))
    refused(world, receipt, ConflictError, f"signed this already, in row {row}")
    second_key = granted(world, Passkey("first reviewer"))
    refused(world, signed(world, second_key, note="Again"), ConflictError, "signed this already")
    attest(world, person, stance="repudiate", note="I was wrong")
    refused(world, receipt, ConflictError, "signed this already")
    assert (standing(world).state, verified(world).status) == ("repudiated", "valid")


@pytest.mark.parametrize(
    ("how", "said"),
    [
        ({"origin": "https://review.example:8443"}, "not made on"),
        ({"host": "evil.example"}, "not made on"),
        ({"crossOrigin": True}, "not made on"),
        ({"type": "webauthn.create"}, "not over this statement"),
        ({"flags": 1}, "not unlocked"),
        ({"flags": 4}, "not unlocked"),
    ],
)
def test_a_passkey_must_be_unlocked_on_the_pages(world, how, said):
    refused(world, signed(world, granted(world), how), ForbiddenError, said)


def test_several_receipts_must_be_of_one_frame_and_of_different_people(world):
    world.next_run(receipts_required=2, assumptions=["It is so"])
    world.close_run()
    first, second = granted(world), granted(world, Passkey("Second Reviewer"))
    with pytest.raises(ConflictError, match="grants this key to First Reviewer"):
        write(world, rows.Grant(person="Third Reviewer", key=first.line))
    attest(world, first)
    write(world, rows.Resolution(of=world.run, item="assumption-1", by="a", why="b"))
    decisive = [attest(world, second)]
    run = standing(world)
    assert (run.state, hook.told(run, run.receipts[0]).endswith("counts.")) == ("closed", True)
    assert "only 1 of the 2 receipts" in hook.outcome([run], decisive[0])
    decisive.append(attest(world, first))
    with kit.desk(world) as desk:
        assert desk.row(standing(world).ending_row).receipts == decisive
    assert (standing(world).state, verified(world).runs.receipts) == ("attested", 3)


def test_one_receipt_covers_a_period_and_its_bundle_says_who_signed(world, monkeypatch):
    monkeypatch.setattr(rows, "FRAMES_PER_ROW", 2)
    person, since = granted(world), times.now()
    runs = [world.next_run() for _ in range(5)]
    world.close_run()
    time.sleep(0.002)
    period = {"agent": "default", "since": since, "until": times.now()}
    receipt = signed(world, person, **period)
    assert [name.run for name in receipt.frames] == runs
    short = kit.signed_anew(world, person, replace(receipt, frames=receipt.frames[1:]))
    refused(world, short, ConflictError, "not all the runs")
    with pytest.raises(SeamwitnessError, match="be over"):
        signed(world, person, **period | {"until": times.now() + timedelta(days=1)})

    id = send(world, receipt)
    assert verified(world).runs.states == {"attested": 5, "closed": 1}
    members = bundling.unpacked(bundling.bundle_of(world, **period))
    assert bundling.check(world, members).problems == []
    summary = members["summary.txt"].decode()
    assert summary.count(f"attested by First Reviewer (row {id})") == 5
    assert key_of(person.line).fingerprint in summary
    one = bundling.unpacked(bundling.bundle_of(world, run=runs[-1]))
    assert bundling.check(world, one).problems == []
    assert "attested by First Reviewer" in one["summary.txt"].decode()


def by_a_dishonest_sink(world, receipt, person, changes):
    receipt = replace(receipt, **{"grant": person.grant, "person": person.name} | changes)
    return world.writer.add(receipt, "api", agent="default")


@pytest.mark.parametrize(
    "lie", ["revoked", "other name", "other words", "other digest", "replay", "no receipt"]
)
def test_verify_names_what_the_logs_own_key_made_up(world, lie):
    person = granted(world)
    receipt, changes = signed(world, person), {}
    match lie:
        case "revoked":
            grants = world.writer.state.signoffs.people.grants
            kept = grants[person.grant]
            write(world, rows.GrantRevoked(grant=person.grant))
            grants[person.grant] = kept
        case "other name":
            changes = {"person": "Second Reviewer"}
        case "other words":
            changes = {"note": "Approved"}
        case "other digest":
            receipt.frames[0].sha256 = "0" * 64
            kit.signed_anew(world, person, receipt)
        case "replay":
            send(world, receipt)
    if lie == "no receipt":
        row = world.writer.add(
            rows.RunEnded(of=world.run, state="attested"), "sink", agent="default"
        )
    else:
        row = by_a_dishonest_sink(world, receipt, person, changes)
    for result in (verified(world), bundling.check(world, bundling.bundle_of(world))):
        assert (result.status, [problem.row for problem in result.problems]) == ("tampered", [row])


def test_verify_names_a_closing_row_that_hides_a_deed_from_the_signer(world):
    world.next_run()
    world.mcp("drop_table")
    world.writer.state.doings[world.run]._done.clear()
    world.close_run()
    attest(world, granted(world))
    [problem] = verified(world).problems
    assert (problem.row, "misstates" in problem.message) == (standing(world).closing_row, True)


def test_a_receipt_means_nothing_in_another_log(world, tmp_path):
    person = granted(world)
    receipt, other = signed(world, person), World(tmp_path / "other")
    granted(other, person)
    with pytest.raises(ForbiddenError, match="not over this statement"):
        write(other, receipt)
    other.stop()


@kit.needs_ssh
@pytest.mark.parametrize("kind", ["ed25519 256", "ecdsa 256", "ecdsa 384", "ecdsa 521", "rsa 2048"])
def test_what_ssh_keygen_signs_is_taken(world, tmp_path, kind):
    name, bits = kind.split()
    person = granted(world, kit.SshKey(tmp_path, "First Reviewer", "-t", name, "-b", bits))
    assert key_of(person.line).fingerprint in kit.keygen("-l", "-f", person.public)
    refused(world, signed(world, person, {"namespace": "git"}), ForbiddenError, "not made with")
    refused(world, signed(world, kit.SshKey(tmp_path, "Other")), ForbiddenError, "no authority")
    receipt = signed(world, person)
    refused(world, replace(receipt, note="Other"), ForbiddenError, "not over this statement")
    lines = receipt.ssh.splitlines()
    for at in range(1, len(lines) - 1):
        cut = "\n".join(lines[:at] + lines[at + 1 :])
        refused(world, replace(receipt, ssh=cut), ForbiddenError, "is refused|no authority")
    send(world, replace(receipt, ssh=receipt.ssh.replace("\n", "\r\n")))
    assert verified(world).runs.states == {"attested": 1}


@kit.needs_ssh
def test_only_one_sound_public_key_is_granted(world, tmp_path):
    own = kit.SshKey(tmp_path)
    weak = kit.SshKey(tmp_path, "Weak", "-t", "rsa", "-b", "1024")
    for key, said in (
        (own.file.read_text(), "private key"),
        (own.line + weak.line, "one key at a time"),
        (weak.line, "2048 bits"),
        (own.line[:50], "damaged"),
        (Passkey().line[:-8], "damaged"),
        ("", "no public key"),
    ):
        with pytest.raises(SeamwitnessError, match=said):
            write(world, rows.Grant(person="First Reviewer", key=key))
    assert key_of(f'no-pty,from="a" {own.line}\r\n') == key_of(own.line)


@kit.needs_ssh
@pytest.mark.parametrize("kind", ["sk-ssh-ed25519", "sk-ecdsa-sha2-nistp256"])
def test_a_security_key_must_be_touched(world, tmp_path, kind):
    person = granted(world, SecurityKey(f"{kind}@openssh.com"))
    refused(world, signed(world, person, {"flags": 0}), ForbiddenError, "not touched")
    with kit.desk(world) as desk:
        id = attest(world, person)
        world.writer.commit()
        desk.catch_up()
        found = receipts.read(desk, id)
    for name, data in receipt_forms.ssh_files(found, []).items():
        (tmp_path / name).write_bytes(data)
    check = "-Y verify -f allowed_signers -I First_Reviewer -n seamwitness-receipt"
    said = kit.keygen(
        *check.split(), "-s", "statement.txt.sig", input=found.statement, cwd=tmp_path
    )
    assert said.startswith("Good") and found.fingerprint in said
