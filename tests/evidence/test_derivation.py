"""A report comes out the same from its bundle, and one that cannot is never called tampered."""

import json
import sys
import types
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from importlib.metadata import EntryPoint

import pytest
from msgspec.structs import replace

import samples
import telemetry
from accuracy import sessions
from content.test_reports_after_erasure import erase, session
from evidence.bundling import (
    as_agent,
    bundle_of,
    check,
    judge,
    outcomes,
    serving,
    unpacked,
)
from harness import jsonl
from replies import message, tool_use
from seamwitness import ledgers
from seamwitness.audit import inputs, recording
from seamwitness.audit.job import DiffJob
from seamwitness.audit.view import LogView
from seamwitness.diff import Comparison, comparison
from seamwitness.ledgers import Source, Sources, formats
from seamwitness.ledgers.claims import Unreadable
from seamwitness.log import rows
from seamwitness.running.earlier import Taken
from seamwitness.sink import messages as m
from world import rules, says

SIGNED = {"by": "ops", "why": "known"}


def derived(world, **wanted):
    result = check(world, bundle_of(world, ledger=True, all_reports=True, **wanted))
    assert result.status == "valid"
    return outcomes(result)


def call(world, id, *tools):
    world.call(message(id, *tools))
    return {"response_id": id}


def rule(world, row):
    return world.operator.handle(m.AddRuling(row)).row


def test_each_form_of_the_native_ledger(world):
    forms = set()
    for number in range(4):
        session = sessions.native(0, number)
        samples.play(world, session.wire)
        world.close_run()
        files = session.dump(session.entries)
        assert judge(world, files=files).verdict == "consistent"
        assert judge(world, files=session.dump(session.entries[1:])).findings
        forms |= files.keys()
        world.open_run()
    assert len(forms) == 4
    assert derived(world, agent="default") == ["derived"] * 8


def test_every_input_of_a_report_is_recorded(world):
    one, two = call(world, "msg_1"), call(world, "msg_2")
    judge(world, one)  # While the run is open, and its calls are young.
    world.close_run()
    long = "folder/" * 60 + "ledger.jsonl"
    assert judge(world, files={long: jsonl(one, {"response_id": "x"}), "empty": b""}).findings
    bad = [Unreadable(f"link{n}", "is a symlink") for n in range(1200)]
    assert judge(world, sources=Sources([Source("l", jsonl(one, two))], bad)).unknown
    assert judge(world, sources=Sources()).ledger_files == []
    assert "codex,otel" in judge(world, one, format="codex,otel").unknown[0].summary
    terms = {"columns": {"id": "response_id"}, "require": ["llm.model"], "must_report": ["llm"]}
    assert (
        says(judge(world, {"id": "msg_1"}, {"id": "msg_2"}, terms=terms))[0] == "gap missing_field"
    )
    old = jsonl({"response_id": "from_before"})
    taken = Taken(Sources([Source("l", old + jsonl(one, two))]), [Source("l", old)])
    assert judge(world, sources=taken.now, ledger=taken.read()).verdict == "unknown"
    judge(world, one, two, run=None, since=datetime.now(UTC) - timedelta(hours=1))
    assert derived(world, agent="default") == ["derived"] * 8


def test_rulings_count_as_they_stood_at_the_time(world):
    line = call(world, "msg_1", tool_use(name="ls"))
    call(world, "msg_2")
    world.close_run()
    first = judge(world, line)
    with as_agent(world, "other"):
        pass
    [finding] = (finding.id for finding in first.findings if finding.subject == "llm")
    misfiled = rule(world, rows.Acknowledgement(agent="other", finding=finding, **SIGNED))
    assert judge(world, line).findings == first.findings
    rule(world, rows.Withdrawal(ruling=misfiled, **SIGNED))
    accepted = rule(world, rows.Acknowledgement(agent="default", finding=finding, **SIGNED))
    quirk = rows.Quirk(kind="unreported", subject="tool", name="ls")
    rule(world, rows.Rule(name="listing", cap=1, match=quirk, **SIGNED))
    assert judge(world, line).verdict == "consistent"
    rule(world, rows.Withdrawal(agent="default", ruling=accepted, **SIGNED))
    assert says(judge(world, line)) == ["unreported llm"]
    assert derived(world) == ["derived"] * 4


def test_the_diff_jobs_reports(world, tmp_path, monkeypatch):
    (folder := tmp_path / "ledgers" / "default").mkdir(parents=True)
    settings = world.settings.model_copy(update={"report_seconds": 0, "settle_seconds": 0})
    view = LogView(world.folder)
    job = DiffJob(settings, folder.parent, lambda: view)

    def report(*lines):
        (folder / "ledger.jsonl").write_bytes(jsonl(*lines))
        with serving(world):
            job.judge_now("default")
        with view.current():
            return view.report(view.reports[-1].seq)

    one = call(world, "msg_1")
    assert report(one, *({"response_id": f"x{n}"} for n in range(150))).left_out == {"findings": 50}
    call(world, "msg_hidden")
    world.close_run()
    [hidden] = report(one).findings
    world.open_run()
    two = call(world, "msg_2")
    world.close_run()
    (folder / "link").symlink_to("/")
    assert says(report(two)) == ["gap unreadable"]
    (folder / "link").unlink()
    rule(world, rows.Acknowledgement(agent="default", finding=hidden.id, **SIGNED))
    report(two)
    world.open_run()
    call(world, "msg_3")
    world.close_run()
    changed = report(telemetry.span(telemetry.chat("msg_3")))
    assert "format was native and is now otel" in changed.unknown[-1].summary
    world.open_run()
    world.close_run()
    with monkeypatch.context() as patch:
        patch.setattr(ledgers, "read", lambda *_, **__: 1 / 0)
        assert "could not be judged" in str(report(one).unknown)
    assert any("pruned" in rules(view.report(head.seq)) for head in view.reports)
    assert derived(world, agent="default") == ["derived"] * len(view.reports)


def test_a_growing_ledger_is_carried_once_and_other_runs_ledgers_not_at_all(world):
    lines, runs = [], []
    for number in range(3):
        lines.append(call(world, f"msg_{number}"))
        runs.append(world.run)
        world.close_run()
        judge(world, *lines)
        world.open_run()

    def carried(**wanted):
        members = unpacked(bundle_of(world, **wanted))
        return [data for name, data in members.items() if name.startswith("ledgers")]

    assert carried(agent="default") == []
    assert carried(agent="default", ledger=True)[:-1] == [jsonl(*lines)]
    assert derived(world, agent="default") == ["derived"] * 3
    ledger, index = carried(run=runs[0], ledger=True, to_now=True)
    assert (ledger, len(json.loads(index)["salts"])) == (jsonl(lines[0]), 1)


def test_what_is_missing_or_other_is_not_derived_again_and_no_tampering(world, monkeypatch):
    line = call(world, "msg_1", tool_use(command="ls"))
    line["tool_calls"] = [{"id": "toolu_1", "name": "bash", "arguments": {"command": "rm"}}]
    world.close_run()
    assert judge(world, line).findings

    def why(bundle):
        result = check(world, bundle)
        [said] = (line for line in result.not_checked if "not derived again" in line)
        assert result.status == "valid"
        return said

    assert "does not hold its ledger" in why(bundle_of(world))
    members = unpacked(bundle_of(world, ledger=True))
    assert "salt" in why(members | {"ledgers.json": b'{"salts":[],"within":{}}'})
    with monkeypatch.context() as patch:
        patch.setattr(comparison, "LIMITS", ["Reworded by a later version."])
        assert "but not its limits" in why(members)
    with monkeypatch.context() as patch:
        patch.setattr(comparison, "RULES_VERSION", 0)
        judge(world, line, run=None)
    assert "under rules 0" in why(bundle_of(world, agent="default", ledger=True))


def test_a_reader_from_another_package_is_never_held_against_a_report(world, monkeypatch):
    module = types.ModuleType("own_reader")
    module.recognises = lambda name, data: True
    module.lines = lambda name, data: [{"response_id": data.decode()}]
    monkeypatch.setitem(sys.modules, module.__name__, module)
    point = EntryPoint("own", module.__name__, formats.GROUP)
    call(world, "msg_1")
    world.close_run()
    with monkeypatch.context() as patch:
        patch.setattr(formats, "_added", lambda: {"own": point})
        assert judge(world, files={"own.log": b"msg_1"}).verdict == "consistent"
        assert derived(world) == ["derived"]
        module.lines = lambda name, data: [{"response_id": "read otherwise"}]
        assert "another package" in derived(world)[0]
    assert "no ledger format own" in derived(world)[0]


@pytest.mark.parametrize(("program", "status"), [(inputs.PROGRAM, "tampered"), ("0", "unknown")])
def test_a_signed_report_that_does_not_follow(world, monkeypatch, program, status):
    call(world, "msg_1")
    world.close_run()
    honest = Comparison.report
    with monkeypatch.context() as patch:
        patch.setattr(inputs, "PROGRAM", program)
        cleared = {"verdict": "consistent", "findings": []}
        patch.setattr(recording.Comparison, "report", lambda *a: replace(honest(*a), **cleared))
        judge(world)
    result = check(world, bundle_of(world, ledger=True))
    assert result.status == status
    assert "says consistent" in result.derivations[0].why


@pytest.mark.parametrize("erased", [0, 1])
def test_an_erasure_takes_its_salt_and_ledger_from_later_bundles_and_spoils_none(world, erased):
    runs, lines, salts = [], [], []
    for name in "ab":
        lines.append(session(world, name))
        runs.append(world.run)
        salts.append(b64encode(world.writer.content.salt(world.run)))
        world.close_run()
        judge(world, *lines[-1])
        world.open_run()
    scopes = [{"agent": "default"}, *({"run": run, "to_now": True} for run in runs)]
    before = [bundle_of(world, ledger=True, **scope) for scope in scopes]
    erase(world, runs[erased])
    assert {*(why for bundle in before for why in outcomes(check(world, bundle)))} == {"derived"}
    for scope in scopes:
        for ledger in (True, False):
            members = unpacked(bundle_of(world, ledger=ledger, **scope))
            assert check(world, members).status == "valid"
            everything = b"".join(members.values())
            assert salts[erased] not in everything and jsonl(*lines[erased]) not in everything
    assert derived(world, run=runs[erased]) == ["the bundle does not hold its ledger"]
    assert derived(world, run=runs[1 - erased]) == ["derived"]
