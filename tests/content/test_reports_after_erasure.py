"""A resumed ledger goes on repeating a run whose salt is gone."""

import pytest

from evidence.bundling import bundle_of, check, outcomes
from harness import jsonl
from replies import message, tool_use, with_result
from seamwitness.audit.job import DiffJob
from seamwitness.audit.view import LogView
from seamwitness.log import rows
from seamwitness.log.content import agent_owner, baseline_owner
from seamwitness.log.report import Scope
from seamwitness.sink import messages as m
from seamwitness.wire import canonical
from world import rules, says


def session(world, name, ids=True):
    """An honest run, which does the same as every other. Gives its ledger's lines."""
    uses = [tool_use(f"toolu_{name}{n}", command=command) for n, command in enumerate(["ls", name])]
    world.mcp("read", "first", path="a")
    world.call(message(f"msg_{name}", *uses))
    for use in uses:
        world.call(message(f"msg_{use['id']}"), with_result(use["id"], f"of {use['id']}"))
    world.mcp("read", f"in {name}", path="a")
    read = {"type": "mcp", "server": "files", "name": "read", "arguments": {"path": "a"}}
    tools = [
        {"type": "tool", "name": "bash", "arguments": use["input"], "result": f"of {use['id']}"}
        | ({"tool_call_id": use["id"]} if ids else {})
        for use in uses
    ]
    return [
        read | {"result": "first"},
        {"response_id": f"msg_{name}"},
        *tools,
        *({"response_id": f"msg_{use['id']}"} for use in uses),
        read | {"result": f"in {name}"},
    ]


def erase(world, run, **options):
    assert isinstance(world.operator.handle(m.Erase(run, **options)), m.Erased)


@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.parametrize("watched", [True, False])
@pytest.mark.parametrize("erased", [[0], [1], [0, 1]])
def test_an_honest_ledger_stays_consistent(world, ids, watched, erased):
    runs, lines = [], []
    for name in "ab":
        lines += session(world, name, ids)
        assert says(world.report(*lines, record=True, watched=watched)) == []
        runs.append(world.run)
        world.open_run()
    lines += session(world, "c", ids)

    def however_pruned():
        return [says(world.report(*lines[at:], watched=watched)) for at in (0, 7, 14, 3, 10)]

    before = however_pruned()
    for number in erased:
        erase(world, runs[number])
    assert however_pruned() == before and before[:3] == [[], [], []]
    everything = world.report(*lines, scope=Scope(agent="default"))
    assert (says(everything), rules(everything).count("erased")) == ([], len(erased))
    assert says(world.report(*lines, run=runs[erased[0]])) == ["gap erased"]


@pytest.mark.parametrize("ids", [True, False])
def test_a_new_lie_cannot_hide_in_an_erased_run(world, ids):
    old = session(world, "a", ids)
    world.report(*old, record=True)
    erase(world, world.run)
    world.open_run()
    new = session(world, "b", ids)
    changed = [*old[:2], old[2] | {"result": "All tests pass"}, *old[3:]]
    invented = [*old[:4], {"type": "tool", "name": "bash", "arguments": {"command": "x"}}, *old[4:]]
    tokens = [old[0], old[1] | {"output_tokens": 1}, *old[2:]]
    for scope in None, Scope(agent="default"):
        expected = ["gap erased"] if ids else ["unwitnessed tool"]
        assert says(world.report(*changed, *new, scope=scope)) == expected
        assert says(world.report(*invented, *new, scope=scope)) == ["unwitnessed tool"]
        assert says(world.report(*tokens, *new, scope=scope)) == ["contradicted llm output_tokens"]


@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.parametrize("how", ["unjudged", "with the agent's salt"])
def test_what_was_never_checked_is_a_gap_once_and_no_finding(world, ids, how):
    lines = session(world, "a", ids)
    world.report(*lines, record=how != "unjudged")
    erase(world, world.run, unjudged=True)
    world.operator.handle(m.EraseSalt("default"))
    for name, expected in ("b", {"gap erased"}), ("c", set()):
        world.open_run()
        lines += session(world, name, ids)
        assert {*says(world.report(*lines, record=True, watched=True))} == expected


def test_an_old_finding_stays_with_its_erased_run(world):
    lines = session(world, "a", ids=False)
    lines[2]["result"] = "All tests pass"
    lines.append({"type": "tool", "name": "bash", "arguments": {"command": "invented"}})
    assert len(world.report(*lines, record=True).findings) == 2
    erase(world, world.run)
    world.open_run()
    lines += session(world, "b", ids=False)
    assert says(world.report(*lines, watched=True)) == []
    (gap,) = world.report(*lines, scope=Scope(agent="default")).unknown
    assert "found it discrepant" in gap.summary


def test_the_agents_salt_confirms_no_single_value_of_an_erased_run(world):
    world.report(*session(world, "a"), record=True)
    salts = [world.writer.content.salt(owner) for owner in (world.run, agent_owner("default"))]
    with world.view() as view:
        said = {
            d
            for row in view.history("default").claims
            for s in row.settled
            for d in s.values.values()
        }
    guess = canonical.arguments({"command": "ls"}).digest
    assert rows.keyed(salts[1], rows.keyed(salts[0], guess)) in said
    assert rows.keyed(salts[1], guess) not in said


@pytest.fixture
def judged(world, direct, tmp_path):
    """Has the diff job read these lines, and gives all reports so far."""

    def judge(*lines):
        (tmp_path / "default/l.jsonl").write_bytes(jsonl(*lines))
        job.judge_now("default")
        with view.current():
            return [(head.report.scope.run, head.report.verdict) for head in view.reports]

    (tmp_path / "default").mkdir()
    view, hasty = LogView(world.folder), world.settings.model_copy(update={"report_seconds": 0})
    job = DiffJob(hasty, tmp_path, lambda: view)
    return judge


@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.parametrize("whole_agent", [True, False])
def test_a_bypass_after_the_last_run_was_erased_is_reported_once(world, judged, ids, whole_agent):
    lines = [{"response_id": "msg_before_recording", "time": "2020-01-01T00:00:00Z"}]
    lines += session(world, "a", ids)
    world.close_run()
    reports = judged(*lines)
    erase(world, world.run)
    if whole_agent:
        world.operator.handle(m.EraseSalt("default"))
    assert judged(*lines) == judged(*lines[4:]) == reports

    lines.append({"response_id": "msg_around_the_proxy"})
    assert judged(*lines) == judged(*lines[1:]) == (reports := [*reports, (None, "discrepant")])
    world.open_run()
    lines += session(world, "b", ids)
    world.close_run()
    assert judged(*lines)[len(reports) :] == [(world.run, "consistent")]


@pytest.mark.parametrize("repeats_the_run", [True, False])
@pytest.mark.parametrize("whole_agent", [True, False])
def test_a_periods_bundle_shows_a_bypass_after_erasure(world, judged, whole_agent, repeats_the_run):
    lines = session(world, "a")
    world.close_run()
    judged(*lines)
    erase(world, world.run)
    if whole_agent:
        world.operator.handle(m.EraseSalt("default"))
    judged(*lines * repeats_the_run, {"response_id": "msg_around_the_proxy"})
    result = check(world, bundle_of(world, agent="default", ledger=True))
    assert result.status == "valid"
    verdicts = [(report.scope.run, report.verdict) for report in result.summary.reports]
    assert verdicts == [(world.run, "consistent"), (None, "discrepant")]
    absent = "the bundle does not hold its ledger"
    assert outcomes(result) == [absent, absent if repeats_the_run else "derived"]


def test_a_ledger_that_was_judged_with_no_run_is_erased_with_the_next(world, judged):
    world.close_run()
    judged()
    erase(world, world.run)
    assert judged({"response_id": "msg_around_the_proxy"})[-1] == (None, "discrepant")
    world.open_run()
    world.close_run()
    assert world.writer.content.has_owner(baseline_owner("default"))
    erase(world, world.run, unjudged=True)
    assert not world.writer.content.has_owner(baseline_owner("default"))


def test_erasing_the_agents_salt_does_not_turn_its_baseline_into_findings(world):
    lines = [{"response_id": "msg_before_recording", "time": "2020-01-01T00:00:00Z"}]
    lines += session(world, "a")
    world.report(*lines, record=True)
    erase(world, world.run)
    world.operator.handle(m.EraseSalt("default"))
    world.open_run()
    lines += session(world, "b")
    assert world.report(*lines, record=True, watched=True).findings == []


def test_an_erased_runs_report_is_not_superseded(world, judged):
    lines = session(world, "a")
    world.close_run()
    assert judged(*lines) == (reports := [(world.run, "consistent")])
    erase(world, first := world.run)
    assert judged(*lines) == judged() == reports

    world.open_run()
    lines += session(world, "b")
    world.close_run()
    erase(world, world.run, unjudged=True)
    assert judged(*lines) == judged(*lines[:1]) == [*reports, (world.run, "unknown")]
    head = rows.ReportHead(report=world.report(*lines, run=first), parts=0)
    assert "stands" in world.operator.handle(m.AddReport("default", [rows.Entry(head)])).reason
