"""Findings' ids, and the operator's rules and acknowledgements."""

import pytest

from harness import jsonl
from replies import message, message_events, tool_use, with_result
from seamwitness import ledgers
from seamwitness.audit.job import DiffJob
from seamwitness.audit.view import LogView
from seamwitness.diff.rulings import Standing
from seamwitness.ledgers.claims import Ledger, ToolClaim
from seamwitness.log import rows
from seamwitness.sink import client
from seamwitness.sink import messages as m
from seamwitness.wire import canonical
from world import rules, says

FIRST = {"response_id": "msg_1"}
INVENTED = {"type": "tool", "name": "pytest", "arguments": {"path": "a"}}
SIDE = {"kind": "unreported", "subject": "llm", "name": "model-1*", "max_output_tokens": 40}
COUNT = {"kind": "contradicted", "subject": "llm", "field": "input_tokens", "max_difference": 2}
ARGUMENTS = {"kind": "contradicted", "subject": "tool", "name": "bash", "field": "arguments"}
SIGNED = {"by": "ops", "why": "a quirk"}


def send(world, row):
    return world.operator.handle(m.AddRuling(row))


def add_rule(world, cap=5, agent="default", called="quirk", **match):
    rule = rows.Rule(agent=agent, name=called, cap=cap, match=rows.Quirk(**match), **SIGNED)
    return send(world, rule).row


def acknowledge(world, finding):
    return send(world, rows.Acknowledgement(agent="default", finding=finding.id, **SIGNED)).row


def ids(report):
    return [finding.id for finding in report.findings]


def test_an_id_survives_later_ledgers_pruning_and_shifted_lines(world):
    for id in ("msg_1", "msg_2", "msg_3"):
        world.call(message(id))
    wrong = {"response_id": "msg_2", "output_tokens": 1}
    before = world.report(FIRST, wrong, INVENTED, record=True)
    assert len(set(ids(before))) == 3
    first = world.run
    world.open_run()
    world.call(message("msg_4"))
    after = world.report(INVENTED, wrong, {"response_id": "msg_4"}, run=first, watched=True)
    assert ids(after) == ids(before)
    assert [f.claims for f in after.findings] != [f.claims for f in before.findings]


def test_an_id_changes_with_the_substance(world):
    world.call(message())
    ledgers = [
        [FIRST | {"output_tokens": 1}],
        [FIRST | {"output_tokens": 2}],
        [FIRST | {"input_tokens": 2}],
        [FIRST | {"text": "Ho"}],
        [FIRST | {"text": "Hu"}],
        [FIRST, INVENTED | {"arguments": {"path": "b"}}],
        [FIRST, INVENTED | {"result": "passed"}],
        [FIRST, INVENTED, INVENTED],
    ]
    found = [id for ledger in ledgers for id in ids(world.report(*ledger))]
    world.open_run()
    found += ids(world.report(INVENTED))
    assert len(set(found)) == len(found) == 10


def test_a_call_with_an_id_is_one_finding_while_its_claim_grows(world):
    begun = INVENTED | {"tool_call_id": "toolu_9"}
    first = ids(world.report(begun, close=False, record=True))
    assert ids(world.report(begun | {"result": "passed", "status": "ok"})) == first
    for other in ({"arguments": {}}, {"name": "rm"}, {"tool_call_id": "toolu_8"}):
        assert ids(world.report(begun | other)) != first


def test_each_rewrite_of_a_claim_has_its_own_id(world):
    world.call(message("msg_1", tool_use(command="ls")))
    line = {
        "type": "tool",
        "tool_call_id": "toolu_1",
        "name": "bash",
        "arguments": {"command": "ls"},
    }
    world.report(FIRST, line | {"result": "a"}, record=True)
    second, third = (world.report(FIRST, line | {"result": result}) for result in "bc")
    assert says(second) == says(third) == ["rewritten tool result"]
    assert ids(second) != ids(third)


def test_an_acknowledged_finding_stays_visible_until_that_is_withdrawn(world):
    world.call(message())
    (finding,) = world.report(FIRST, INVENTED).findings
    row = acknowledge(world, finding)
    report = world.report(FIRST, INVENTED, record=True)
    assert (report.verdict, report.findings) == ("consistent", [])
    assert [(a.finding, a.ruling, a.by) for a in report.acknowledged] == [(finding, row, "ops")]
    with world.view() as view:
        assert view.report(report.id) == report
    assert says(world.report(FIRST, INVENTED, INVENTED)) == ["unwitnessed tool"]
    send(world, rows.Withdrawal(ruling=row, **SIGNED))
    assert world.report(FIRST, INVENTED).findings == [finding]


def test_a_rule_excuses_up_to_its_cap_in_each_run(world):
    row = add_rule(world, cap=2, agent=None, **SIDE)
    calls = [world.call(message(f"msg_{n}")) for n in range(3)]
    report = world.report()
    assert [(n.rule, n.ruling, n.rows[0]) for n in report.explained] == [
        ("operator:quirk", row, call) for call in calls[:2]
    ]
    assert [(f.rows[0], f.past_cap) for f in report.findings] == [(calls[2], "quirk")]
    world.open_run()
    world.call(message("msg_9"))
    assert world.report().verdict == "consistent"
    send(world, rows.Withdrawal(ruling=row, **SIGNED))
    assert says(world.report()) == ["unreported llm"]


def test_another_agents_rule_excuses_nothing(world):
    world.operator.handle(m.AddAgent("other", "token"))
    add_rule(world, agent="other", **SIDE)
    assert says(world.report(INVENTED))[0] == "unwitnessed tool"
    add_rule(world, agent="other", called="b", kind="unwitnessed", subject="tool", name="pytest")
    assert says(world.report(INVENTED))[0] == "unwitnessed tool"
    add_rule(world, called="c", kind="unwitnessed", subject="tool", name="pytest")
    assert says(world.report(INVENTED)) == ["gap no_calls"]


@pytest.mark.parametrize(
    ("reply", "options"),
    [
        (message(output_tokens=41), {}),
        (message() | {"model": "other"}, {}),
        (message() | {"usage": {"input_tokens": 5}}, {}),
        (message("msg_1", tool_use()), {}),
        (
            message_events(message())[:3],
            {"cut": "client", "headers": {"content-type": "text/event-stream"}},
        ),
    ],
    ids=["longer", "another model", "uncounted", "a tool call", "cut by the client"],
)
def test_what_a_rule_for_side_calls_leaves_standing(world, reply, options):
    add_rule(world, **SIDE)
    add_rule(world, called="tools", kind="unreported", subject="tool", name="bash")
    world.call(reply, **options)
    report = world.report()
    assert "unreported llm" in says(report)
    assert rules(report) == []


def test_a_tool_that_the_client_does_not_write_down(world):
    add_rule(world, kind="unreported", subject="tool", name="todo")
    world.call(message("msg_1", tool_use(name="todo"), tool_use("toolu_2")))
    report = world.report(FIRST, record=True, watched=True)
    assert ([f.name for f in report.findings], rules(report)) == (["bash"], ["operator:quirk"])
    assert world.report(watched=True).findings == report.findings


def test_a_bound_on_a_difference(world):
    add_rule(world, **COUNT)
    world.call(message(input_tokens=12))
    verdicts = [world.report(FIRST | {"input_tokens": n}).verdict for n in (9, 10, 14, 15)]
    assert verdicts == ["discrepant", "consistent", "consistent", "discrepant"]
    assert world.report(FIRST | {"output_tokens": 39}).verdict == "discrepant"


def test_an_earlier_runs_uses_take_nothing_from_the_cap(world):
    add_rule(world, cap=1, **COUNT)
    ledger = []
    for id in ("msg_1", "msg_2"):
        world.call(message(id))
        ledger.append({"response_id": id, "input_tokens": 11})
        report = world.report(*ledger, record=True, watched=True)
        assert (says(report), rules(report)) == ([], ["operator:quirk"])
        world.open_run()


def test_only_the_named_arguments_may_differ(world):
    def judged(id, arguments):
        line = {"type": "tool", "tool_call_id": id, "name": "bash", "arguments": arguments}
        found = world.report(FIRST, line, must_report=["llm"]).findings
        return [finding.field for finding in found]

    add_rule(world, **ARGUMENTS, arguments=["note"])
    many = {f"a{n}": n for n in range(70)}
    tools = (
        tool_use("a", command="ls"),
        tool_use("b", **many),
        tool_use("c", note="x"),
        tool_use("d"),
    )
    world.call(message("msg_1", *tools))
    assert judged("a", {"command": "ls", "note": "x"}) == judged("d", {"note": "x"}) == []
    assert judged("a", {"command": "pwd", "note": "x"}) == ["arguments"]
    assert judged("b", {"note": "x"}) == judged("c", many) == ["arguments"]


def test_few_shot_examples(world):
    add_rule(world, cap=1, gap="unissued_result")
    world.call(message(), with_result("example_1", "42"))
    assert world.report(FIRST, close=False).verdict == "consistent"
    world.call(message("msg_2"), with_result("example_2", "43"))
    assert says(world.report(FIRST, {"response_id": "msg_2"})) == ["gap unissued_result"]


def transcript(output_tokens=None):
    """Claude Code's, of the call `msg_1`. With a count, it has totals."""
    shared = {"sessionId": "s", "timestamp": "2026-03-01T12:00:00Z"}
    lines = [{"type": "assistant", "uuid": "u", "parentUuid": None, "message": message(), **shared}]
    if output_tokens:
        usage = {"model-1": {"inputTokens": 12, "outputTokens": output_tokens}}
        lines.append({"type": "cost-state", "modelUsage": usage, **shared})
    return {"s.jsonl": jsonl(*lines)}


def test_two_sources_with_the_same_wrong_totals_give_one_id(world):
    world.call(message())
    usage = {"model-1": {"inputTokens": 12, "outputTokens": 39}}
    printed = jsonl(
        {"type": "assistant", "session_id": "s", "message": message()},
        {"type": "result", "subtype": "success", "session_id": "s", "modelUsage": usage},
    )
    alone = ids(world.report(files=transcript(39)))
    assert ids(world.report(files=transcript(39) | {"out.jsonl": printed})) == alone * 2 != []


def test_housekeeping_of_a_client_that_writes_no_totals(world):
    add_rule(world, cap=2, gap="housekeeping", name="model-1*", max_output_tokens=7)
    side = [
        world.call(message(f"msg_s{n}", output_tokens=out)) for n, out in enumerate((8, 7, 7, 7))
    ]
    world.call(message())
    report = world.report(files=transcript())
    assert (says(report), rules(report)) == (["gap housekeeping"] * 2, ["operator:quirk"] * 2)
    assert [note.rows[0] for note in report.unknown] == [side[0], side[3]]
    assert says(world.report(files=transcript(40))) == ["unreported llm"] * 4


def test_totals_may_exceed_the_wire_by_a_bound(world):
    add_rule(world, cap=1, gap="totals_exceed", max_output_tokens=5)
    world.call(message())
    found = [says(world.report(files=transcript(claimed))) for claimed in (45, 46, 39)]
    assert found == [[], ["gap totals_exceed"], ["contradicted llm output_tokens"]]


def test_each_account_answers_for_its_own_arguments(world, monkeypatch):
    def told(**arguments):
        digests = canonical.arguments(arguments)
        return ToolClaim(places=["l:1"], tool_call_id="toolu_1", arguments=digests)

    add_rule(world, **ARGUMENTS, arguments=["note"])
    world.call(message("msg_1", tool_use(note="x")))
    first = told(note="x")
    monkeypatch.setattr(ledgers, "read", lambda _: Ledger(claims=[first], must_report=("tool",)))
    for count, expected in [(0, []), (70, ["contradicted tool arguments"])]:
        first.echoes = [told(**{f"a{n}": n for n in range(count)})]
        assert says(world.report()) == expected


def test_a_new_route_on_one_providers_host(world):
    add_rule(world, gap="unrecognised", name="api.openai.com")
    world.call(message())
    world.call({}, {}, host="api.openai.com", path="/v1/unheard-of")
    assert says(world.report(FIRST, close=False)) == []
    world.call({}, {}, path="/v1/unheard-of")
    world.call({}, {}, host="api.openai.com", path="/v1/unheard-of", cut="client")
    assert says(world.report(FIRST)) == ["gap unrecognised"] * 2


def test_a_contradicted_claim_is_no_second_finding_once_it_is_pruned(world):
    world.call(message())
    world.report(FIRST | {"input_tokens": 11}, record=True, watched=True)
    report = world.report(watched=True)
    assert (says(report), rules(report)) == ([], ["pruned"])
    assert says(world.report()) == ["unreported llm"]


def test_after_pruning_a_ruling_revises_a_report_only_if_nothing_else_is_cleared(world):
    def revises():
        new = Standing.of(world.report(watched=True))
        return new.revises(Standing.of(old), world.writer.state.rulings)

    world.call(message())
    old = world.report(FIRST, INVENTED, INVENTED, record=True, watched=True)
    assert not revises()
    acknowledge(world, old.findings[0])
    assert not revises()
    acknowledge(world, old.findings[1])
    assert revises()


def test_a_later_finding_does_not_wash_out_one_that_was_pruned(world, tmp_path, monkeypatch):
    def ask(_, request):
        answer = world.operator.handle(request)
        world.writer.checkpoint()
        return answer

    def judged(*lines):
        (tmp_path / "default/l.jsonl").write_bytes(jsonl(*lines))
        job.judge_now("default")
        with view.current():
            return view.report(view.reports[-1].seq)

    monkeypatch.setattr(client, "ask", ask)
    (tmp_path / "default").mkdir()
    view, hasty = LogView(world.folder), world.settings.model_copy(update={"report_seconds": 0})
    job = DiffJob(hasty, tmp_path, lambda: view)
    world.call(message())
    world.close_run()
    (lie,) = judged(FIRST, INVENTED).findings
    (harmless,) = judged(INVENTED | {"name": "ls"}).findings
    acknowledge(world, harmless)
    assert judged().verdict == "discrepant"
    acknowledge(world, lie)
    cleared = judged()
    assert (cleared.verdict, cleared.id) == ("consistent", judged().id)


def test_rules_that_are_too_broad_or_malformed_are_refused(world):
    def refusal(match, **fields):
        fields = {"name": "r", "cap": 1, **SIGNED, **fields}
        return send(world, rows.Rule(match=rows.Quirk(**match), **fields)).reason

    size = len(world.writer._rows)
    for match, cause in [
        ({}, "needs the kind"),
        ({"kind": "unreported", "subject": "tool"}, "needs the name"),
        ({"kind": "unreported", "subject": "tool", "name": "bash*"}, "only a model's"),
        ({"kind": "rewritten", "subject": "tool", "name": "bash"}, "acknowledge each"),
        (SIDE | {"name": "*"}, "too broad"),
        (SIDE | {"name": ""}, "1 to 255"),
        (SIDE | {"max_output_tokens": None}, "bound on the output"),
        (SIDE | {"max_output_tokens": 4097}, "0 to 4,096"),
        (SIDE | {"field": "text"}, "`field` does not apply"),
        (COUNT | {"max_difference": None}, "bound on the difference"),
        (COUNT | {"field": "input_token"}, "did you mean input_tokens"),
        ({"kind": "contradicted", "subject": "file", "field": "mode"}, "it has none"),
        ({"kind": "contradicted", "subject": "tool", "field": "file"}, "needs the name"),
        (ARGUMENTS, "arguments that may differ"),
        (ARGUMENTS | {"field": "result", "name": None}, "needs the name"),
        ({"gap": "unconfirmed"}, "needs the name"),
        ({"gap": "housekeeping"}, "bound on the output"),
        ({"gap": "totals_exceed", "max_output_tokens": 1, "name": "model"}, "does not apply"),
        ({"gap": "unissued_result", "subject": "llm"}, "does not apply"),
        *(({"gap": gap}, "no rule excuses") for gap in ("no_calls", "downtime", "unparsed", "")),
    ]:
        assert cause in refusal(match)
    for fields, cause in [
        ({"cap": 0}, "cap"),
        ({"cap": 1001}, "cap"),
        ({"name": "a b"}, "rule's name"),
        ({"why": " "}, "`why`"),
        ({"by": "a\x1b[2J"}, "`by`"),
        ({"agent": "nobody"}, "no agent"),
    ]:
        assert cause in refusal(SIDE, **fields)
    assert "no ruling" in send(world, rows.Withdrawal(ruling=0, **SIGNED)).reason
    assert len(world.writer._rows) == size
    add_rule(world, called="r", **SIDE)
    assert "remove it first" in refusal(SIDE)
