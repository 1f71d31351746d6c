"""A bundle shows nothing of other agents, and nothing can be taken out of it or changed."""

import json
import zipfile
from base64 import b64encode
from contextlib import suppress
from io import BytesIO

import pytest

from evidence import second_verifier
from evidence.bundling import (
    as_agent,
    bundle_of,
    check,
    entries,
    hidden,
    judge,
    outcomes,
    packed,
    rows_in,
    unpacked,
    with_entries,
    with_header,
)
from replies import message, tool_use
from seamwitness.cli import cli
from seamwitness.errors import SeamwitnessError
from seamwitness.evidence import summary_text, verify
from seamwitness.evidence.bundle import Recorded, decode_head
from seamwitness.evidence.summary import Summariser
from seamwitness.log import rows
from seamwitness.log.content import agent_owner
from seamwitness.log.notes import Signer
from seamwitness.log.report import Scope
from seamwitness.sink import messages as m
from world import World

SIGNED = {"by": "ops", "why": "known"}
QUIRK = rows.Quirk(kind="unreported", subject="tool", name="ls")


def others_work(world, name):
    with as_agent(world, name) as run:
        world.call(message(f"msg_{name}", tool_use(name=f"tool_of_{name}")), host=f"{name}.example")
    report = judge(world, {"response_id": f"made_up_by_{name}"}, agent=name, run=run)
    finding = report.findings[0].id
    for row in (
        rows.Acknowledgement(agent=name, finding=finding, by=name, why="theirs"),
        rows.Rule(agent=name, name=f"rule-of-{name}", cap=1, match=QUIRK, **SIGNED),
    ):
        assert isinstance(world.operator.handle(m.AddRuling(row)), m.Done)
    salts = (world.writer.content.salt(owner) for owner in (run, agent_owner(name)))
    secrets = [name, run, finding, report.ledger.sha256]
    return [*secrets, *(s for salt in salts for s in (salt.hex(), b64encode(salt).decode()))]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("tampered"))
    world.call(message("msg_1"))
    theirs = others_work(world, "stranger")
    world.operator.handle(m.AddRuling(rows.Rule(name="all", cap=1, match=QUIRK, **SIGNED)))
    world.operator.handle(m.RotateKey(1))
    world.call(message("msg_2"))
    world.close_run()
    report = judge(world, {"response_id": "msg_1"})
    accepted = rows.Acknowledgement(agent="default", finding=report.findings[0].id, **SIGNED)
    world.operator.handle(m.AddRuling(accepted))
    theirs += others_work(world, "outsider")
    bundle_of(world)
    world.operator.handle(m.RotateKey(0))
    members = unpacked(bundle_of(world, ledger=True))
    world.stop()
    return world, members, theirs


def status(made, members):
    return check(made[0], members).status


def test_it_is_valid_and_holds_nothing_of_other_agents(made):
    world, members, theirs = made
    result = check(world, members, every_signature=True)
    assert (result.status, outcomes(result), len(result.keys)) == ("valid", ["derived"], 3)
    everything = b"\n".join([*map(str.encode, members), *members.values()]).decode()
    assert [secret for secret in theirs if secret in everything] == []
    assert {row.get("agent") for row in rows_in(members)} == {None, "default"}
    assert {row["kind"] for row in rows_in(members) if "agent" not in row} == {
        *("start", "rule", "key_rotated", "tally")
    }


def test_no_row_can_be_hidden_behind_its_hash(made):
    """The tree still has its root, so only the counters and the tally can tell."""
    _, members, _ = made
    lines, last = entries(members), json.loads(members["bundle.json"])["last"]
    tried = 0
    for at, entry in enumerate(lines):
        if row := json.loads(entry.get("body", "{}")):
            result = check(
                made[0], with_entries(members, [*lines[:at], hidden(entry), *lines[at + 1 :]])
            )
            assert result.status == "tampered", row
            assert row["seq"] > last or "left out" in result.problems[0].message
            tried += 1
    assert tried > 15


def test_a_verifier_written_from_the_manual_agrees(made):
    world, members, _ = made
    vkey, lines = world.folder.public_key.read_text().strip(), entries(members)
    assert second_verifier.verify(packed(members), vkey) == rows_in(members)
    last = json.loads(members["bundle.json"])["last"]
    for at, entry in enumerate(lines):
        if "body" in entry and json.loads(entry["body"])["seq"] <= last:
            cut = with_entries(members, [*lines[:at], hidden(entry), *lines[at + 1 :]])
            with pytest.raises(AssertionError):
                second_verifier.verify(packed(cut), vkey)


def test_no_tail_of_the_agents_rows_can_be_hidden(made):
    _, members, _ = made
    lines = entries(members)
    own = [at for at, entry in enumerate(lines) if '"agent":"default"' in entry.get("body", "")]
    for first in own:
        cut = [
            hidden(entry) if at in own and at >= first else entry for at, entry in enumerate(lines)
        ]
        assert status(made, with_entries(members, cut)) == "tampered"


def test_it_cannot_end_within_a_report(made):
    """Its exporter may end it on any row of the agent's, and write the other members to fit."""
    world, members, _ = made
    lines, found = entries(members), rows_in(members)
    [head] = (row for row in found if row["kind"] == "report")
    assert head["parts"] > 1

    def ending_at(last):
        def is_later(entry):
            row = json.loads(entry.get("body", "{}"))
            return row.get("seq", 0) > last and row["kind"] != "key_rotated"

        cut = with_entries(members, [hidden(e) if is_later(e) else e for e in lines])
        cut = with_header(cut, last=last, tally_index=None, tally_proof=[])
        bodies = [e["body"].encode() for e in entries(cut) if "body" in e]
        bodies = [body for body in bodies if decode_head(body).seq <= last]
        summariser = Summariser(Scope(agent="default", run=head["report"]["scope"]["run"]))
        for body in bodies:
            summariser.add(row := decode_head(body), body)
        report = Recorded([body for body in bodies if decode_head(body).seq >= head["seq"]])
        return {name: cut[name] for name in ("bundle.json", "log.jsonl")} | {
            "summary.txt": summary_text.render(summariser.summary(row)).encode(),
            f"reports/{head['seq']}.json": report.member(),
        }

    ends = range(head["seq"], head["seq"] + head["parts"] + 1)
    results = [check(world, ending_at(last)) for last in ends]
    assert results.pop().status == "valid"
    assert all("within report" in result.problems[0].message for result in results)


def test_each_entry_removed_edited_doubled_moved_or_cut_is_caught(made):
    world, members, _ = made
    lines = entries(members)
    for at, entry in enumerate(lines):
        before, after = lines[:at], lines[at + 1 :]
        if "body" in entry:
            edited = entry | {"body": entry["body"].replace('"v":1', '"v":2')}
            [first, *_] = check(world, with_entries(members, [*before, edited, *after])).problems
            assert first.row == json.loads(entry["body"])["seq"] or "key_r" in entry["body"]
            edited = entry | {"signature": lines[at == 0]["signature"]}
        elif "hash" in entry:
            edited = entry | {"hash": b64encode(bytes(32)).decode()}
        else:
            edited = {"checkpoint": entry["checkpoint"].replace("\n\n", "\nmore\n\n")}
        changes = [[*before, edited, *after], [*before, *after], before]
        if after:
            changes += [[*before, entry, entry, *after], [*before, after[0], entry, *after[1:]]]
        assert {status(made, with_entries(members, change)) for change in changes} == {"tampered"}


def test_each_member_changed_or_added_is_caught(made):
    world, members, _ = made
    assert len(members) == 6
    for name, data in members.items():
        without = {other: kept for other, kept in members.items() if other != name}
        if name.startswith("ledgers/"):
            assert outcomes(check(world, without)) == ["the bundle does not hold its ledger"]
        else:
            assert status(made, without) == "tampered", name
        for changed in (data[: len(data) // 2], data + data, data.replace(b"s", b"z", 1), b""):
            assert status(made, members | {name: changed}) == "tampered", name
    for name in ("README.txt", "reports/1.json", f"ledgers/{'0' * 64}", "../x"):
        assert status(made, members | {name: b"All is well."}) == "tampered"
    inputs = json.loads(members["ledgers.json"])
    inputs["salts"][0] = b64encode(bytes(32)).decode()
    assert status(made, members | {"ledgers.json": json.dumps(inputs).encode()}) == "tampered"
    [report] = (name for name in members if name.startswith("reports/"))
    for name in (report, "summary.txt"):
        cleared = members[name].replace(b"discrepant", b"consistent")
        [problem] = check(world, members | {name: cleared}).problems
        assert problem.message == f"{name} is not what the signed rows say"


@pytest.mark.parametrize(
    "fields",
    [
        {"agent": "stranger"},
        {"run": "run_0000000000000000"},
        {"run": None},
        {"run": None, "until": "2999-01-01T00:00:00Z"},
        {"until": "2999-01-01T00:00:00Z"},
        {"run": None, "until": "0001-01-01T00:00:00+01:00"},
        {"last": 3},
        {"last": 10**6},
        {"tally_index": None, "tally_proof": []},
        {"tally_index": 2},
        {"format": 0},
        {"verdict": "consistent"},
    ],
    ids=str,
)
def test_the_unsigned_header_cannot_claim_more_than_the_rows_show(made, fields):
    assert status(made, with_header(made[1], **fields)) == "tampered"


def test_another_key_opens_nothing(made):
    world, members, _ = made
    for name in ("other", world.writer.verifier.name):
        key = Signer.generate(name).verifier
        [problem] = verify.verify(BytesIO(packed(members)), key).problems
        assert "key" in problem.message
    later = Signer.generate(world.writer.verifier.name, successor=True).verifier
    assert verify.verify(BytesIO(packed(members)), later).status == "unknown"
    newest = world.writer.keys.keyring.current
    assert verify.verify(BytesIO(packed(members)), newest).status == "valid"


def test_a_damaged_or_hostile_file_is_refused_cleanly(made):
    world, members, _ = made
    data = packed(members, zipfile.ZIP_DEFLATED)
    whole = check(world, data)
    directory = data.index(b"PK\x01\x02")
    for at in (*range(0, directory, 97), *range(directory, len(data), 3)):
        assert check(world, data[:at]).status == "tampered"
        # Dates and the like may change, since nothing rests on them.
        with suppress(SeamwitnessError):
            result = check(world, data[:at] + bytes([data[at] ^ 0x81]) + data[at + 1 :])
            assert result.status == "tampered" or result.summary == whole.summary

    with zipfile.ZipFile(twice := BytesIO(data), "a") as archive, pytest.warns(match="Duplicate"):
        archive.writestr("summary.txt", members["summary.txt"])
    assert "2 members named" in check(world, twice.getvalue()).problems[0].message
    for name in members:
        bomb = packed(members | {name: b"[" * (3 << 20)}, zipfile.ZIP_DEFLATED)
        assert check(world, bomb).status == "tampered"
    deep = {"body": '{"x":' + "[" * 100_000, "signature": ""}
    assert status(made, with_entries(members, [deep])) == "tampered"

    with pytest.raises(SeamwitnessError, match="no bundle"):
        check(world, {"photo.jpg": b""})
    with pytest.raises(SeamwitnessError, match="upgrade"):
        check(world, with_header(members, format=2, novelty=1))


@pytest.mark.parametrize("top", ["", "./", "run/", "Downloads/run 2/"])
@pytest.mark.parametrize("slash", ["/", "\\"])
def test_it_may_be_unpacked_and_packed_again(made, top, slash):
    world, members, _ = made
    folders = dict.fromkeys(("reports/", "ledgers/", *[""] * bool(top)), b"")
    litter = {".DS_Store": b"\0", "reports/._7.json": b"\0"}
    beside = {"__MACOSX/": b"", f"__MACOSX/{top}._bundle.json": b"\0"}

    def again(changed, outside=()):
        inside = {top + name: data for name, data in reversed(changed.items())}
        return check(world, {n.replace("/", slash): d for n, d in (inside | dict(outside)).items()})

    assert again(folders | members) == check(world, members)
    result = again(folders | members | litter, beside)
    assert (result.status, outcomes(result)) == ("valid", ["derived"])
    assert any(".DS_Store" in line for line in result.not_checked)
    for name in ("summary.txt", "copy/summary.txt", "__MACOSX/summary.txt", "reports/"):
        assert again(members | {name: b"All is well."}).status == "tampered"
    [report] = (name for name in members if name.startswith("reports/"))
    twin = {top + report.replace("/", "\\"): b"All is well."}
    assert status(made, {top + name: data for name, data in members.items()} | twin) == "tampered"


def test_a_file_that_cannot_be_unpacked_here_gets_no_verdict(made, tmp_path):
    world, members, _ = made
    locked = bytearray(packed(members))
    locked[locked.index(b"PK\x01\x02") + 8] |= 1
    for data in (bytes(locked), packed(members, zipfile.ZIP_BZIP2)):
        with pytest.raises(SeamwitnessError, match="pack it again"):
            check(world, data)
    (tmp_path / "bundle.json").write_bytes(members["bundle.json"])
    arguments = ["verify", str(tmp_path), "--key", str(world.folder.public_key)]
    with pytest.raises(SeamwitnessError, match="unpacked bundle"):
        cli.main(arguments, standalone_mode=False)
