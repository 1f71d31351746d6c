"""A frame follows from the rows alone, and nothing in it is settled by the agent's word."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import msgspec
import pytest

import samples
from recordings import needs_recordings
from replies import message, tool_use
from review import kit
from review.kit import ONE_CALL, frame, write
from seamwitness.audit import report_rows
from seamwitness.diff import usage
from seamwitness.errors import ConflictError, NotFoundError, TamperedError
from seamwitness.log import rows
from seamwitness.review import signing, steps
from seamwitness.sink import messages as m
from world import request

REASON = {"by": "the operator", "why": "looked at it"}


def still_open(world):
    return [item.rule or item.id for item in frame(world).unresolved]


def resolve(world, item):
    row = rows.Resolution(of=world.run, item=item, **REASON)
    with kit.desk(world) as desk:
        signing.check_resolution(desk, row)
    return write(world, row)


def test_it_has_what_was_asked_done_and_spent_and_the_evidence(world):
    world.next_run(promise=" Tidy up\r\nthe logs ", acceptance=["Fewer files"], assumptions=["A"])
    world.call(message("msg_1", tool_use(command="rm a"), tool_use("toolu_2", command="rm b")))
    world.mcp("drop_table", table="old")
    world.call(b"", {"to": "prod"}, host="hooks.example", path="/deploy")
    world.call(b"", None, method="GET", host="docs.example", path="/")
    assert frame(world).digest is None
    assert frame(world).diff.exchanges == 4

    report = world.report(ONE_CALL, record=True)
    found = frame(world)
    assert (found.promise, found.acceptance) == ("Tidy up\nthe logs", ["Fewer files"])
    assert list(map(msgspec.structs.astuple, found.diff.done)) == [
        ("mcp", "drop_table", "tools.example", 1),
        ("tool", "bash", None, 2),
        ("write", "hooks.example", None, 1),
        ("read", "docs.example", None, 1),
        ("model", "model-1-20260101", "api.anthropic.com", 1),
    ]
    assert found.diff.spent == rows.Spent(1, 12, 40, "0", 1)
    assert (found.evidence.report.id, found.evidence.report.verdict) == (report.id, "discrepant")
    assert found.evidence.rows == found.evidence.last_row - found.evidence.first_row + 1
    assert [i.id for i in found.unresolved] == [*(f.id for f in report.findings), "assumption-1"]


def test_the_digest_is_of_its_json_and_only_its_own_rows_change_it(world):
    run = world.next_run(promise="Größe ändern")
    world.call(message())
    world.report(ONE_CALL, record=True)
    before = frame(world)
    served = json.loads(msgspec.json.encode(before))
    digest = served.pop("digest")
    spelled = json.dumps(served, sort_keys=True, separators=(",", ":"))
    assert sha256(spelled.encode()).hexdigest() == digest

    world.open_run()
    world.call(message("msg_2"))
    world.report({"response_id": "msg_2"}, record=True)
    world.operator.handle(m.RotateKey(1))
    kit.attest(world, kit.granted(world), runs=[run])
    assert isinstance(world.operator.handle(m.Erase(run, None, False)), m.Erased)
    assert frame(world, run) == before


def test_an_assumption_or_a_gap_stays_until_a_row_addresses_it(world):
    world.next_run(assumptions=["The backup works", "Nobody else writes"])
    world.call(message())
    world.call(b"{", path="/v1/messages")
    assert still_open(world) == ["no_report", "assumption-1", "assumption-2"]
    world.report(ONE_CALL, close=False, record=True, later=100)
    world.close_run()
    assert still_open(world)[0] == "early_report"

    world.report(ONE_CALL | {"assumptions": "all verified"}, record=True)
    [gap] = [item for item in frame(world).unresolved if item.kind == "gap"]
    digests = {frame(world).digest}
    for item in ("assumption-2", gap.id):
        row = resolve(world, item)
        digests.add(frame(world).digest)
        assert (row, item) in [(done.row, done.item.id) for done in frame(world).addressed]
    assert len(digests) == 3
    assert [i.id for i in frame(world).unresolved if i.kind != "finding"] == ["assumption-1"]
    with pytest.raises(ConflictError, match="addresses assumption-2 already"):
        resolve(world, "assumption-2")
    with pytest.raises(NotFoundError, match="no item 'assumption-3'"):
        resolve(world, "assumption-3")


def test_a_better_ledger_does_not_take_a_finding_back(world):
    world.call(message())
    [finding] = world.report(ONE_CALL | {"output_tokens": 1}, record=True).findings
    assert world.report(ONE_CALL, record=True).verdict == "consistent"
    [item] = frame(world).unresolved
    assert (item.id, item.dropped, kit.standing(world).need) == (finding.id, True, "findings")

    said = rows.Acknowledgement(agent="default", finding=finding.id, **REASON)
    ruling = world.operator.handle(m.AddRuling(said)).row
    assert (still_open(world), kit.standing(world).need) == ([], None)
    world.operator.handle(m.AddRuling(rows.Withdrawal(agent="default", ruling=ruling, **REASON)))
    assert (still_open(world), kit.standing(world).need) == (["contradicted"], "findings")


def acknowledge(world, finding, agent="default"):
    row = rows.Acknowledgement(agent=agent, finding=finding.id, **REASON)
    ruling = world.operator.handle(m.AddRuling(row)).row
    withdrawal = rows.Withdrawal(agent=agent, ruling=ruling, **REASON)
    return lambda: world.operator.handle(m.AddRuling(withdrawal)).row


def test_a_ruling_reaches_each_run_that_has_the_finding(world):
    world.call(message())
    world.report(ONE_CALL, record=True)
    runs, lie = [world.run, world.open_run()], ONE_CALL | {"output_tokens": 1}
    world.call(message("msg_2"))
    for run in reversed(runs):
        [finding] = world.report(lie, {"response_id": "msg_2"}, run=run, record=True).findings
    withdraw = acknowledge(world, finding)
    assert [frame(world, run).unresolved for run in runs] == [[], []]
    withdraw()
    assert [[i.id for i in frame(world, run).unresolved] for run in runs] == [[finding.id]] * 2


def test_a_finding_that_opens_again_after_the_signature_needs_attention(world):
    world.call(message())
    [finding] = world.report(ONE_CALL | {"output_tokens": 39}, record=True).findings
    withdraw = acknowledge(world, finding)
    kit.attest(world, kit.granted(world))
    withdraw()
    assert kit.standing(world).need == "findings"

    quirk = rows.Quirk(kind="contradicted", subject="llm", field="output_tokens", max_difference=5)
    world.operator.handle(m.AddRuling(rows.Rule(name="r", cap=1, match=quirk, **REASON)))
    for tokens, left, need in ((39, [], None), (40, ["contradicted"], "findings")):
        world.report(ONE_CALL | {"output_tokens": tokens}, record=True)
        assert (still_open(world), kit.standing(world).need) == (left, need)


def test_an_acknowledgement_counts_that_came_while_the_report_was_made(world):
    world.call(message())
    report = world.report()
    acknowledge(world, report.findings[0])
    world.operator.handle(m.AddReport("default", [*map(rows.Entry, report_rows.split(report, []))]))
    assert (len(frame(world).addressed), still_open(world)) == (1, [])


def test_another_agents_rulings_change_no_frame(world):
    world.call(message())
    [finding] = world.report().findings
    world.operator.handle(m.AddAgent("other", "token of other"))
    withdraw = acknowledge(world, finding, "other")
    world.report(record=True)
    before = frame(world)
    withdraw()
    assert (frame(world), still_open(world)) == (before, ["unreported"])


def test_downtime_is_a_gap_with_or_without_a_report(world):
    world.call(message())
    world.proxy.end(clean=False)
    world.start_worker()
    world.close_run()
    assert still_open(world) == ["downtime", "no_report"]
    kit.attest(world, kit.granted(world))
    world.report(ONE_CALL, record=True)
    assert (still_open(world), kit.verified(world).status) == (["downtime"], "valid")


def test_no_disguise_hides_a_host(world):
    world.call(b"", host="as-a-model.example", path="/")
    world.call(b"", {"jsonrpc": "2.0", "id": 1, "method": "ping"}, host="as-mcp.example", path="/")
    world.call(b"", host="as-a-count.example", path="/v1/messages/count_tokens")
    world.call(b"", host="as-a-failure.example", status=400)
    world.close_run()
    with kit.desk(world) as desk:
        on_timeline = {step.host for step in steps.of(desk.all_rows(desk.standing(world.run)))}
    hosts = {deed.server or deed.name for deed in frame(world).diff.done}
    assert (len(hosts), on_timeline) == (4, {*hosts, None})


def test_a_flood_of_names_hides_no_tool_and_fits_the_closing_row(world):
    for n in range(400):
        exchange = world.begin(request("POST", f"{n:0>100}.example"))
        world.add(exchange, rows.Response(status=200, outcome="complete"))
    world.mcp("drop_table")
    world.close_run()
    done = frame(world).diff.done
    assert (done[0].name, done[-1].name) == ("drop_table", None)
    assert sum(deed.count for deed in done if deed.kind == "write") == 400


@pytest.mark.parametrize(
    ("charter", "said"),
    [
        ({"promise": "x" * 4001}, "1 to 4,000 characters"),
        ({"promise": "a\x1b[2J"}, "control code"),
        ({"owner": "a\nb"}, "one line"),
        ({"owner": " "}, "one line"),
        ({"assumptions": ["a"] * 33}, "at most 32"),
        ({"acceptance": ["\U0001f600" * 1000] * 32}, "exceed 40,000 bytes"),
        ({"receipts_required": 0}, "1 to 16"),
        ({"deadline": datetime(2020, 1, 1, tzinfo=UTC)}, "has passed"),
        ({"parent": "run_0"}, "no run 'run_0'"),
    ],
)
def test_a_bad_charter_opens_nothing(world, charter, said):
    before = world.writer.state.chains.ends.copy()
    refused = world.operator.handle(m.OpenRun("new", "token", charter=rows.Charter(**charter)))
    assert said in refused.reason
    assert (world.writer.state.named, world.writer.state.chains.ends) == (set(), before)


def test_a_run_inherits_from_its_parent_and_its_agent(world):
    write(world, rows.AgentAssigned(agent="default", owner="On Call", sign_off_seconds=60))
    parent = world.next_run(owner="First Reviewer")
    child = kit.standing(world, world.next_run(parent=parent))
    assert (child.owner, kit.standing(world, parent).children) == ("First Reviewer", [child.id])
    world.close_run()
    assert child.due == frame(world).closed + timedelta(seconds=60)

    world.call(message())
    [by_traffic] = world.writer.state.runs
    assert (frame(world, by_traffic).owner, frame(world, by_traffic).parent) == ("On Call", None)


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE rows SET body = replace(body, 'drop_table', 'list_table')",
        "DELETE FROM rows WHERE body LIKE '%mcp_call%'",
        "DELETE FROM rows WHERE body LIKE '%run_closed%'",
        "DELETE FROM rows WHERE body LIKE '%run_opened%'",
    ],
)
def test_a_row_that_is_changed_under_a_reader_is_not_shown(world, change):
    world.mcp("drop_table")
    world.close_run()
    with kit.desk(world) as desk, closing(sqlite3.connect(world.folder.log)) as db:
        run = desk.standing(world.run)
        assert len(list(desk.all_rows(run))) == 6
        db.executescript(f"DROP TRIGGER rows_no_update; DROP TRIGGER rows_no_delete; {change}")
        with pytest.raises(TamperedError):
            list(desk.all_rows(run))


@needs_recordings
@pytest.mark.parametrize("name", samples.NAMES)
def test_what_a_real_agent_spent_is_what_its_report_says(world, name):
    samples.play(world, samples.wire(name))
    world.close_run()
    with world.view() as view:
        totals = usage.totals(view.run(world.run).exchanges, view.history("default"))
    spent = frame(world).diff.spent
    assert (spent.input_tokens, spent.output_tokens) == (totals.input_tokens, totals.output_tokens)
    assert (spent.calls, spent.usd) == (totals.calls, totals.cost_usd or "0")
