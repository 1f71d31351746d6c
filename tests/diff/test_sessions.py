"""What clients' readers can say beyond plain claims, with accounts made by hand."""

from types import SimpleNamespace

import pytest

from replies import ASK, message, message_events, tool_use, with_result
from seamwitness.diff.rules import CAPS, MAX_NESTED
from seamwitness.ledgers import formats
from seamwitness.ledgers.claims import (
    Account,
    Hint,
    LlmClaim,
    McpClaim,
    Rewrites,
    Session,
    Tokens,
    ToolClaim,
    Totals,
)
from seamwitness.wire import canonical
from world import rules, says

TOOLS = {"tools": [{"name": name, "input_schema": {}} for name in ("Bash", "WebFetch")]}
TURN = ASK | TOOLS
SMALL = ASK | {"model": "small"}


@pytest.fixture
def judge(world, monkeypatch):
    def report(*accounts, **how):
        reader = SimpleNamespace(pick=lambda files: files, read=lambda *_: accounts)
        monkeypatch.setattr(formats, "chosen", lambda _: {"made": reader})
        return world.report(files={"made": b"by hand"}, **how)

    return report


def llm(id=None, **fields):
    return LlmClaim(places=[f"l:{id}"], response_id=id, **fields)


def tool(id="toolu_1", name="bash", arguments=(), result=None, kind=ToolClaim, **fields):
    digests = {
        "arguments": canonical.arguments(dict(arguments)),
        "result": result and canonical.result(result),
    }
    return kind(places=[f"l:{id}"], tool_call_id=id, name=name, **digests, **fields)


def account(*claims, kind="one", **fields):
    return Account(kind=kind, must_report=("llm", "tool", "mcp"), claims=[*claims], **fields)


def session(*claims, totals=None, client="claude-code", kind="one", **fields):
    """`totals` are input and output, by model."""
    own = Session(client=client, id="s", claims=[*claims], **{"is_open": not totals} | fields)
    if totals:
        by_model = {model: Tokens(*both) for model, both in totals.items()}
        covers = [claim for claim in claims if isinstance(claim, LlmClaim)]
        own.totals = [Totals(places=["l:totals"], by_model=by_model, covers=covers)]
    return account(*claims, kind=kind, sessions=[own])


def side_call(world, id="msg_side", ask=SMALL, **reply):
    world.call(message(id, **{"input_tokens": 5, "output_tokens": 7} | reply), ask)


MAIN = {"model-1": (12, 40)}
BOTH = MAIN | {"small": (5, 7)}


@pytest.mark.parametrize(
    ("known", "expected"),
    [
        ({"totals": BOTH}, []),
        ({"totals": {"a name of the client's": (17, 47)}}, []),
        ({"texts": [canonical.digest("Hi")]}, []),
        ({}, ["gap housekeeping"]),
        ({"totals": MAIN, "is_open": True}, ["gap housekeeping"]),
        ({"totals": MAIN}, ["unreported llm"]),
        ({"totals": MAIN, "texts": [canonical.digest("Other")]}, ["unreported llm"]),
        ({"totals": BOTH, "client": "another"}, ["unreported llm"]),
        ({"totals": MAIN | {"small": (5, 6)}}, ["unreported llm"]),
    ],
)
def test_housekeeping_must_be_accounted_for(world, judge, known, expected):
    side_call(world)
    world.call(message(), TURN)
    report = judge(session(llm("msg_1"), **known))
    assert says(report) == expected
    assert rules(report) == ([] if expected else ["title"])


@pytest.mark.parametrize(
    ("ask", "reply"),
    [
        (SMALL | TOOLS, message("msg_2")),
        (SMALL, message("msg_2", output_tokens=201)),
        (SMALL, message("msg_2", tool_use())),
        (SMALL, message("msg_2", {"type": "server_tool_use", "id": "s", "name": "code"})),
    ],
)
def test_real_work_has_no_rules_shape_though_the_totals_hold_it(world, judge, ask, reply):
    world.call(message(), TURN)
    world.call(reply, ask)
    totals = MAIN | {"small": (12, reply["usage"]["output_tokens"])}
    assert says(judge(session(llm("msg_1"), totals=totals)))[-1] == "unreported llm"


def test_a_fetch_excuses_one_call_while_it_waits(world, judge):
    world.call(message("msg_1", tool_use(name="WebFetch")), TURN)
    side_call(world, "msg_read", text="The page", output_tokens=9000)
    side_call(world, "msg_second", output_tokens=9000)
    world.call(message("msg_2"), with_result("toolu_1", "The page") | TOOLS)
    side_call(world, "msg_late", output_tokens=300)
    fetch = tool(name="WebFetch", result="The page")
    report = judge(session(llm("msg_1"), fetch, llm("msg_2")))
    assert rules(report) == ["web_fetch"]
    assert [f.summary.split()[3] for f in report.findings] == ["msg_second", "msg_late"]


@pytest.mark.parametrize(("words", "excused"), [("[SUGGESTION MODE: …", True), ("Go on", False)])
def test_a_call_that_offers_tools_must_be_worded_as_an_aside(world, judge, words, excused):
    world.call(message(), TURN)
    turns = [{"role": "user", "content": [{"type": "text", "text": words}]}]
    side_call(world, ask=SMALL | TOOLS | {"messages": turns})
    report = judge(session(llm("msg_1"), totals=BOTH))
    assert (says(report), rules(report)) == (
        ([], ["aside"]) if excused else (["unreported llm"], [])
    )


def test_a_start_passes_over_housekeeping(world, judge):
    side_call(world)
    world.call(message(), TURN)
    report = judge(session(llm(unfinished="open")))
    assert sorted(says(report)) == ["gap housekeeping", "gap unfinished"]


@pytest.mark.parametrize(("failed", "expected"), [(True, []), (False, ["unreported tool"])])
def test_only_a_failed_tool_may_have_been_refused(world, judge, failed, expected):
    world.call(message("msg_1", tool_use()))
    world.call(message("msg_2"), with_result("toolu_1", "no", is_error=failed))
    assert says(judge(account(llm("msg_1"), llm("msg_2"), omits_refused_tools=True))) == expected


def test_one_text_accounts_for_one_call(world, judge):
    side_call(world, "msg_a")
    side_call(world, "msg_b")
    world.call(message(), TURN)
    told = session(llm("msg_1"), totals=MAIN, texts=[canonical.digest("Hi")])
    assert says(judge(told)) == ["unreported llm"]


def test_tokens_that_another_account_has_spent_are_not_spent_again(world, judge):
    side_call(world, "msg_told")
    side_call(world, "msg_hidden")
    world.call(message(), TURN)
    report = judge(session(llm("msg_1"), totals=BOTH), session(llm("msg_told"), kind="two"))
    assert says(report) == ["unreported llm"]


def test_totals_count_across_the_end_of_a_run(world, judge):
    side_call(world)
    world.call(message(), TURN)
    first = world.run
    assert says(judge(session(llm("msg_1")), record=True)) == ["gap housekeeping"]
    world.open_run()
    world.call(message("msg_2"), TURN)
    whole = session(llm("msg_1"), llm("msg_2"), totals=BOTH | {"model-1": (24, 80)})
    assert says(judge(whole)) == says(judge(whole, run=first, close=False)) == []


def test_a_run_may_hold_nothing_but_housekeeping(world, judge):
    side_call(world)
    first = world.run
    world.next_run()
    world.call(message(), TURN)
    assert says(judge(session(llm("msg_1"), totals=BOTH), run=first)) == []


def test_another_sessions_housekeeping_takes_none_of_the_totals(world, judge):
    side_call(world, "msg_other")
    world.next_run()
    side_call(world)
    world.call(message(), TURN)
    assert says(judge(session(llm("msg_1"), totals=BOTH))) == []


def test_one_of_a_runs_two_sessions_may_be_pruned(world, judge):
    side_call(world, "msg_a", output_tokens=6)
    world.call(message("msg_0"), TURN)
    side_call(world, "msg_b")
    world.call(message(), TURN)
    old = session(llm("msg_0"), totals=MAIN | {"small": (5, 6)})
    old.sessions[0].id, new = "old", session(llm("msg_1"), totals=BOTH)
    assert says(judge(old, new, record=True, watched=True)) == []
    assert says(judge(new, close=False, watched=True)) == []


@pytest.mark.parametrize(
    ("file", "tokens", "expected"),
    [("m", 40, []), ("m", 4, ["contradicted llm output_tokens"]), ("l", 40, ["unwitnessed llm"])],
)
def test_two_files_may_each_have_one_id_of_a_call(world, judge, file, tokens, expected):
    world.call(message(), headers={"request-id": "req_1"})
    event = LlmClaim(places=[f"{file}:1"], request_id="req_1", output_tokens=tokens)
    assert says(judge(account(llm("msg_1")), account(event, kind="two"))) == expected


def test_a_judged_session_may_be_pruned_but_not_close_without_its_housekeeping(world, judge):
    side_call(world)
    world.call(message(), TURN)
    judge(session(llm("msg_1")), record=True, watched=True)
    assert says(judge(account(), close=False, watched=True)) == []
    closed = session(llm("msg_1"), totals=MAIN)
    assert says(judge(closed, close=False, watched=True)) == ["unreported llm"]


@pytest.mark.parametrize(
    ("totals", "expected"),
    [
        (MAIN, []),
        ({"model-1": (12, 39)}, ["contradicted llm output_tokens"]),
        ({None: (11, 40)}, ["contradicted llm input_tokens"]),
        ({"model-1": (12, 41)}, ["gap totals_exceed"]),
        ({"model-1": (12, 4), "small": (0, 36)}, ["contradicted llm output_tokens"]),
    ],
)
def test_totals_are_compared(world, judge, totals, expected):
    world.call(message(), TURN)
    assert says(judge(session(llm("msg_1"), totals=totals)))[:1] == expected


def test_a_client_may_estimate_a_cut_stream(world, judge):
    world.call(message_events(message("msg_0"))[:3], TURN, cut="upstream")
    world.call(message(), TURN)
    report = judge(session(llm("msg_1"), totals={"model-1": (24, 71)}))
    assert (says(report), sorted(rules(report))) == ([], ["cut_usage", "provider_cut"])


@pytest.mark.parametrize(
    ("totals", "expected"),
    [
        (None, ["gap totals_only"] * 2),
        ({None: (24, 80)}, ["gap totals_only"] * 2),
        ({None: (24, 79)}, ["unreported llm", "gap totals_only"]),
    ],
)
def test_totals_alone_are_never_consistent(world, judge, totals, expected):
    world.call(message(), TURN)
    world.call(message("msg_2"), TURN)
    assert says(judge(session(totals=totals, itemised=False))) == expected


def test_bare_totals_cloud_no_finding_beside_lines(world, judge):
    world.call(message(), TURN)
    world.call(message("msg_2"), TURN)
    report = judge(account(llm("msg_1")), session(itemised=False, kind="two"))
    assert says(report) == ["unreported llm"]


@pytest.mark.parametrize(
    ("unfinished", "cut", "expected"),
    [
        ("cut", "client", ["gap cut"]),
        ("open", "client", ["gap cut"]),
        ("open", None, ["gap unfinished"]),
        ("cut", None, ["unreported llm"]),
        ("cut", "upstream", []),
    ],
)
def test_a_start_alone(world, judge, unfinished, cut, expected):
    events = message_events(message())
    world.call(events[:3] if cut else events, TURN, cut=cut)
    started = llm(unfinished=unfinished, model="model-1")
    assert says(judge(account(started))) == expected


@pytest.mark.parametrize(("ask", "expected"), [(SMALL, "gap cut"), (TURN, "unreported llm")])
def test_a_call_that_the_client_cut_at_once(world, judge, ask, expected):
    world.call(message(), TURN)
    world.call(b"", ask, cut="client")
    assert says(judge(session(llm("msg_1")))) == [expected, "gap unparsed"]


def test_a_start_hides_no_tool_call(world, judge):
    world.call(message("msg_1", tool_use()), TURN)
    assert says(judge(account(llm(unfinished="open")))) == ["unreported tool", "gap unfinished"]


def test_streams_left_before_any_output_are_capped(world, judge):
    ids = [f"msg_{n}" for n in range(CAPS["abandoned"] + 1)]
    for id in ids:
        world.call(message_events(message(id))[:1], cut="client")
    report = judge(account(*map(llm, ids)))
    assert (says(report), set(rules(report))) == (["gap over_cap"], {"abandoned"})


@pytest.mark.parametrize(("told", "expected"), [(40, []), (39, ["contradicted llm output_tokens"])])
def test_each_account_is_compared(world, judge, told, expected):
    world.call(message(), headers={"request-id": "req_1"})
    report = judge(
        account(llm("msg_1", request_id="req_1", output_tokens=40)),
        account(llm(request_id="req_1", output_tokens=told), kind="two"),
    )
    assert (says(report), report.matched) == (expected, 1)


def test_accounts_without_ids_merge_only_across_kinds(world, judge):
    world.call(message())
    counts = {"input_tokens": 12, "output_tokens": 40}
    assert says(judge(account(llm(**counts)), account(llm("msg_1", **counts), kind="two"))) == []
    twice = judge(account(llm(**counts)), account(llm(**counts)), close=False)
    assert says(twice) == ["unwitnessed llm"]


def test_one_account_cannot_use_an_id_twice(world, judge):
    world.call(message())
    report = judge(account(llm("msg_1")), account(llm("msg_1"), llm("msg_1"), kind="two"))
    assert says(report) == ["unwitnessed llm"]


@pytest.mark.parametrize(
    ("fields", "agrees"),
    [
        ({"output_tokens": 41, "counts_start": True}, True),
        ({"output_tokens": 42, "counts_start": True}, False),
        ({"output_tokens": 41}, False),
        ({"total_tokens": 52}, True),
        ({"total_tokens": 51}, False),
    ],
)
def test_other_ways_to_count(world, judge, fields, agrees):
    world.call(message_events(message()))
    assert judge(account(llm("msg_1", **fields))).verdict == (
        "consistent" if agrees else "discrepant"
    )


KNOWN = Rewrites(
    before={
        "command": [(canonical.digest("cd /work && ls"), "cd_removed")],
        "all": [(None, "default_filled")],
    },
    trimmed=("text",),
    takes=frozenset({"command", "text", "all", "path"}),
)


@pytest.mark.parametrize(
    ("issued", "written", "rule"),
    [
        ({"command": "cd /work && ls"}, {"command": "ls"}, "cd_removed"),
        ({"command": "cd /prod && ls"}, {"command": "ls"}, None),
        ({}, {"all": False}, "default_filled"),
        ({"all": True}, {"all": False}, None),
        ({"text": " a \t\r\nb c \n "}, {"text": " a\r\nb c\n"}, "spaces_trimmed"),
        ({"text": "a \nb"}, {"text": "a\nc"}, None),
        ({"path": "a "}, {"path": "a"}, None),
        ({"path": "a", "why": "b"}, {"path": "a"}, "argument_dropped"),
        ({"path": "a", "text": "b"}, {"path": "a"}, None),
        ({"command": "cd /work && ls", "path": "a"}, {"command": "ls", "path": "b"}, None),
        ({f"k{n}": n for n in range(65)}, {"all": False}, None),
    ],
)
def test_only_known_rewrites_are_undone(world, judge, issued, written, rule):
    world.call(message("msg_1", tool_use() | {"input": issued}))
    report = judge(account(llm("msg_1"), tool(arguments=written, rewrites=KNOWN)))
    expected = ([], [rule]) if rule else (["contradicted tool arguments"], [])
    assert (says(report), rules(report)) == expected


def test_a_scripts_actions_need_their_script_and_their_server(world, judge):
    world.call(message("msg_1", tool_use(name="exec")))
    script, invented = tool(name="exec"), tool("toolu_2", "exec")
    actions = [tool(f"exec-{n}", within=script) for n in range(MAX_NESTED + 1)]
    served = tool("exec-m", kind=McpClaim, server="db", within=script)
    claims = llm("msg_1"), script, *actions, served, invented, tool("exec-x", within=invented)
    report = judge(account(*claims), mcp_servers={"db": "tools.example"})
    assert says(report) == ["unwitnessed mcp", *["unwitnessed tool"] * 2, "gap over_cap"]
    assert rules(report) == ["nested_action"] * MAX_NESTED


def test_a_tool_that_has_not_ended_is_a_gap_only_where_ledgers_wait_for_that(world, judge):
    world.call(message("msg_1", tool_use()))
    waiting = account(llm("msg_1"), tools_when_done=True)
    assert says(judge(waiting, close=False, later=600)) == ["gap unfinished"]
    world.call(message("msg_2"), with_result("toolu_1", "done"))
    waiting.claims.append(llm("msg_2"))
    assert says(judge(waiting)) == ["unreported tool"]


def test_a_stream_that_was_given_up_clouds_only_its_own_tools(world, judge):
    world.call(message("msg_1", tool_use()))
    world.call(message("msg_2", tool_use("toolu_2")))
    report = judge(account(llm("msg_1", given_up=True), llm("msg_2")))
    assert says(report) == ["unreported tool", "gap unfinished"]


def test_a_result_does_not_report_its_call(world, judge):
    world.call(message("msg_1", tool_use()))
    bare = ToolClaim(places=["l:2"], tool_call_id="toolu_1", result=canonical.result("ok"))
    assert says(judge(account(llm("msg_1"), bare))) == ["gap missing_field"]


def test_a_hint_names_a_cause_and_excuses_nothing(world, judge):
    world.call(message("msg_0"))
    world.call(message("msg_1", tool_use(name="Agent")))
    world.call(message("msg_2"))
    agent = tool(name="Agent")
    hints = [Hint(cause="elsewhere", api="openai.responses"), Hint(cause="a folder", after=agent)]
    report = judge(account(llm("msg_1"), agent, hints=hints))
    assert [finding.cause for finding in report.findings] == [None, "a folder"]


def test_what_was_written_before_the_run_is_a_gap_and_takes_no_call(world, judge):
    world.call(message())
    report = judge(account(llm(output_tokens=3, earlier=True)))
    assert says(report) == ["unreported llm", "gap before_recording"]


def named(name, *claims, **known):
    made = session(*claims, **known)
    made.sessions[0].id = name
    return made


def test_the_sessions_of_a_run_account_for_its_housekeeping_together(world, judge):
    for n, given in enumerate((3, 9)):
        side_call(world, f"msg_side{n}", input_tokens=given)
        world.call(message(f"msg_{n}"), TURN)
    world.close_run()
    for second, expected in (9, []), (8, ["unreported llm"]):
        one = named("a", llm("msg_0"), totals=MAIN | {"small": (3, 7)})
        other = named("b", llm("msg_1"), totals=MAIN | {"small": (second, 7)})
        assert says(judge(other, one, close=False)) == expected


def test_each_start_of_a_session_accounts_for_its_own_housekeeping(world, judge):
    for n in range(2):
        side_call(world, f"msg_side{n}")
        world.call(message(f"msg_{n}"), TURN)
    assert says(judge(*(session(llm(f"msg_{n}"), totals=BOTH) for n in range(2)))) == []


@pytest.mark.parametrize("other", [[], [named("killed", llm("msg_other"))]])
def test_a_session_without_totals_takes_none_that_a_later_run_needs(world, judge, other):
    side_call(world, "msg_its")
    world.call(message("msg_other"), TURN)
    world.call(message("msg_0"), TURN)
    for _ in range(4):
        world.next_run()
    side_call(world)
    world.call(message(), TURN)
    resumed = session(llm("msg_0"), llm("msg_1"), totals=BOTH | {"model-1": (24, 80)})
    assert says(judge(resumed, *other)) == []


def test_an_idle_sessions_housekeeping_may_fall_into_anothers_run(world, judge):
    world.call(message("msg_0"), TURN)
    world.next_run()
    side_call(world)
    world.call(message(), TURN)
    idle, busy = named("idle", llm("msg_0"), totals=BOTH), session(llm("msg_1"), totals=MAIN)
    assert says(judge(idle, busy)) == []


@pytest.mark.parametrize("totals", [None, {"small": (900, 900)}])
def test_a_session_from_before_the_recording_accounts_for_nothing(world, judge, totals):
    side_call(world)
    world.call(message(), TURN)
    old = named("old", llm("msg_old", earlier=True), totals=totals)
    assert says(judge(old, session(llm("msg_1"), totals=MAIN)))[0] == "unreported llm"


def test_a_session_of_nothing_but_housekeeping_is_held_to_its_totals(world, judge):
    side_call(world)
    world.call(message(), TURN)
    world.close_run()
    for given, expected in (5, []), (900, ["gap totals_exceed"]):
        bare = named("bare", totals={"small": (given, 7)})
        assert says(judge(bare, session(llm("msg_1"), totals=MAIN), close=False)) == expected


def test_each_session_of_a_run_may_have_a_title(world, judge):
    for n in range(52):
        side_call(world, f"msg_side{n}")
        world.call(message(f"msg_{n}"), TURN)
    assert says(judge(*(named(f"{n}", llm(f"msg_{n}"), totals=BOTH) for n in range(52)))) == []


def test_a_check_before_a_search_leaves_the_search_its_rule(world, judge):
    world.call(message("msg_1", tool_use(name="WebSearch")), TURN)
    side_call(world, "msg_check")
    side_call(world, "msg_search", ask=SMALL | {"tools": [{"name": "web_search"}]})
    told = session(llm("msg_1"), tool(name="WebSearch"), totals=MAIN | {"small": (10, 14)})
    report = judge(told)
    assert (says(report), rules(report)) == ([], ["permission_check", "web_search"])


def test_a_bypass_keeps_its_findings_when_an_honest_run_follows(world, judge):
    first = world.run
    assert says(judge(account(tool()), record=True, watched=True))[0] == "unwitnessed tool"
    world.open_run()
    world.call(message())
    both = account(tool(), llm("msg_1"))
    assert says(judge(both, watched=True)) == []
    assert says(judge(both, watched=True, run=first))[0] == "unwitnessed tool"


def test_a_ledger_that_says_nothing_has_the_terms_of_an_empty_one(world, judge):
    world.call(message("msg_1", tool_use()))
    silent = Account(kind="one", must_report=("llm",))
    assert says(judge(silent)) == ["unreported tool", "unreported llm"]


def test_a_missing_session_leaves_no_surplus_in_the_others(world, judge):
    world.call(message("msg_pruned"), TURN)
    for n in range(3):
        world.next_run() if n else side_call(world, "msg_side")
        world.call(message(f"msg_{n}"), TURN)
        if n == 1:
            side_call(world, "msg_late")
            world.call(message("msg_3"), TURN)
    twice = BOTH | {"model-1": (24, 80)}
    early = named("early", llm("msg_0"), llm("msg_1"), totals=twice)
    late = named("late", llm("msg_3"), llm("msg_2"), totals=twice)
    assert says(judge(early, late)) == []
