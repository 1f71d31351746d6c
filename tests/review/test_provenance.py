"""Only what the rows show is backed, and only rows without a gap make a fact absent."""

from hashlib import sha256

import pytest

import samples
from billing.test_reports import bill
from recordings import needs_recordings
from replies import mcp_call, mcp_result, message, message_events, tool_use, with_result
from review import kit
from review.observing import read_by_the_kernel, traced
from seamwitness import times
from seamwitness.errors import SeamwitnessError, TooLargeError
from seamwitness.log import rows
from seamwitness.review import desk as desks
from seamwitness.review import provenance
from seamwitness.review.facts import Fact
from seamwitness.sink import messages as m
from world import World, as_bytes

TESTS = {"command": "make test", "timeout": 60}
STREAM = {"content-type": "text/event-stream"}


def check(world, **fact):
    with kit.desk(world) as desk:
        run, terms = desk.standing(world.run), world.settings.terms()
        terms.mcp_servers = {"tools": "tools.example"}
        return provenance.check(desk, run, Fact(**fact), terms, world.view)


def says(world, **fact):
    found = check(world, **fact)
    return " ".join([found.answer, found.basis or "", *(gap.rule for gap in found.gaps)]).split()


@pytest.fixture(scope="module")
def worked(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("worked"))
    world.call(message("msg_1", tool_use(**TESTS), tool_use("toolu_2", "lint")))
    world.call(message("msg_2", text="Two\nlines"), with_result("toolu_1", "3 passed\n"))
    world.call(message("msg_3"), with_result("toolu_2", "E501", is_error=True))
    world.call(message("msg_4"), with_result("toolu_1", "99 passed"))
    world.mcp("drop_table", text='{"rows": 1}', table="old")
    world.mcp("vacuum", extra={"isError": True})
    world.close_run()
    yield world
    world.stop()


@pytest.mark.parametrize(
    ("fact", "basis"),
    [
        ({"tool": "bash"}, "agent"),
        ({"tool": "bash", "arguments": {"timeout": 60.0, "command": "make test"}}, "agent"),
        ({"tool": "bash", "some_arguments": {"command": "make test"}}, "agent"),
        ({"tool": "bash", "result": "3 passed"}, "agent"),
        ({"tool": "lint", "status": "error"}, "agent"),
        ({"tool": "drop_table", "server": "Tools.example", "result": {"rows": 1}}, "server"),
        ({"tool": "vacuum", "status": "any", "arguments": {}}, "server"),
        ({"reply": "Two\r\nlines\r\n", "response_id": "msg_2"}, "provider"),
        ({"response_sha256": sha256(as_bytes(message("msg_3"))).hexdigest()}, "provider"),
        ({"tool": "deploy"}, None),
        ({"tool": "bash", "arguments": {"command": "make test"}}, None),
        ({"tool": "bash", "some_arguments": {"command": "make test", "cwd": "/"}}, None),
        ({"tool": "bash", "result": "99 passed"}, None),
        ({"tool": "bash", "result": None}, None),
        ({"tool": "bash", "server": "tools.example"}, None),
        ({"tool": "lint"}, None),
        ({"tool": "vacuum"}, None),
        ({"tool": "drop_table", "server": "other.example"}, None),
        ({"tool": "drop_table", "arguments": {"table": "customers"}}, None),
        ({"reply": "Two"}, None),
        ({"reply": "Hi", "response_id": "msg_2"}, None),
        ({"response_id": "msg_9"}, None),
    ],
)
def test_a_whole_run_backs_a_fact_or_lacks_it(worked, fact, basis):
    assert says(worked, **fact) == (["backed", basis] if basis else ["absent"])


def test_it_gives_the_rows(worked, monkeypatch):
    monkeypatch.setattr(desks, "_BATCH", 3)
    with kit.desk(worked) as desk:
        for tool, kinds in (
            ("bash", "tool_call tool_results"),
            ("drop_table", "mcp_call mcp_result"),
        ):
            found = map(desk.row, check(worked, tool=tool).rows)
            assert [row.__struct_config__.tag for row in found] == kinds.split()
    assert "it failed" in check(worked, tool="vacuum").summary


@pytest.mark.parametrize(
    "fact",
    [
        *({}, {"tool": ""}, {"reply": ""}, {"tool": "a", "reply": "b"}, {"result": "b"}),
        *({"reply": "a", "result": "b"}, {"written": ""}, {"written": "a", "deleted": "a"}),
        *({"written": "a", "tool": "b"}, {"deleted": "a", "result": "b"}, {"deleted": "a" * 4097}),
    ],
)
def test_a_fact_that_says_nothing_is_not_backed_by_everything(worked, fact):
    with pytest.raises(SeamwitnessError, match=r"give one|empty"):
        check(worked, **fact)


def test_a_run_past_the_limit_is_refused(worked, monkeypatch):
    monkeypatch.setattr(provenance, "MAX_ROWS", 5)
    with pytest.raises(TooLargeError):
        check(worked, tool="bash")


def test_a_gap_makes_it_unknown_but_takes_no_backing_away(world):
    assert says(world, tool="deploy") == ["unknown", "no_calls"]
    world.mcp("drop_table")
    assert says(world, tool="deploy") == ["absent"]
    world.call(b"", cut="open")
    assert says(world, tool="deploy") == ["unknown", "in_flight"]
    world.call(b"{")
    world.proxy.end(clean=False)
    world.start_worker()
    assert says(world, tool="deploy") == ["unknown", "downtime", "unparsed"]
    assert says(world, tool="drop_table") == ["backed", "server"]


def test_a_call_that_was_only_asked_for_is_not_backed(world):
    world.call(message("msg_1", tool_use(**TESTS)))
    world.call(b"", mcp_call("deploy"), host="tools.example", path="/mcp", status=502)
    world.mcp("drop_table", status=403)
    events = message_events(message("msg_2", text="Done"))[:3]
    world.call(events, headers=STREAM, cut="client")
    world.close_run()
    for fact in ({"tool": "bash"}, {"tool": "deploy"}, {"reply": "Done"}):
        assert says(world, **fact) == ["unknown", "unconfirmed"]
    assert says(world, tool="drop_table", status="any") == ["absent"]


def test_the_agent_cannot_back_a_fact_by_itself(world):
    world.call(message("msg_1", tool_use(**TESTS), text="Approved"), host="mine.example")
    world.call(message("msg_2"), with_result("toolu_1", "passed"))
    wrapper = world.wrapper()
    wrapper.client(mcp_call("deploy"))
    wrapper.server(mcp_result("done"))
    for fact in ({"tool": "bash"}, {"reply": "Approved"}, {"tool": "deploy"}):
        assert says(world, **fact) == ["unknown", "unconfirmed", "unknown_host"]


@pytest.mark.parametrize("how", [{"ask": b"{"}, {"cut": "open"}])
def test_another_gap_does_not_make_its_own_host_a_provider(world, how):
    events = message_events(message("msg_1", tool_use(), text="Approved"))
    world.call(events, host="mine.example", headers=STREAM, **how)
    world.call(message("msg_2"), with_result("toolu_1", "passed"))
    assert {check(world, **fact).answer for fact in ({"tool": "bash"}, {"reply": "Approved"})} == {
        "unknown"
    }


def test_an_mcp_host_counts_only_if_the_operator_names_it(world):
    world.call(mcp_result("ok"), mcp_call("bash"), host="mine.example", path="/mcp")
    assert says(world, tool="bash") == ["unknown", "unconfirmed"]
    assert says(world, tool="bash", server="mine.example") == ["backed", "server"]
    world.call(mcp_result("ok"), mcp_call("bash"), host="mcp.internal", path="/mcp", named=True)
    assert says(world, tool="bash") == ["backed", "server"]


@pytest.mark.parametrize("offered", ["drop_table", "mcp__tools__drop_table"])
def test_what_a_server_was_sent_outranks_what_a_model_was_told(world, offered):
    asked = [tool_use(f"toolu_{table}", offered, table=table) for table in ("old", "busy")]
    world.call(message("msg_1", *asked))
    for table in ("old", "busy"):
        world.call(message(f"msg_{table}"), with_result(f"toolu_{table}", "done"))
    world.mcp("drop_table", status=404)
    assert says(world, tool=offered, arguments={"table": "old"}) == ["backed", "agent"]
    world.mcp("drop_table", table="customers")
    world.mcp("drop_table", extra={"isError": True}, table="busy")
    assert says(world, tool=offered, arguments={"table": "old"}) == ["unknown", "unconfirmed"]
    assert says(world, tool=offered, arguments={"table": "busy"}) == ["absent"]


def test_a_call_that_its_server_refused_or_another_server_got_is_not_backed(world):
    for server, status in (("tools", 403), ("prod", 200)):
        name = f"mcp__{server}__deploy"
        world.call(message(f"msg_{server}", tool_use(server, name, to=server)))
        world.mcp("deploy", status=status, to=server)
        world.call(message(f"after_{server}"), with_result(server, "done"))
    assert says(world, tool="mcp__tools__deploy") == ["absent"]
    assert says(world, tool="mcp__prod__deploy") == ["unknown", "unconfirmed"]


def test_what_the_rows_cannot_rule_out_is_not_absent(world):
    world.mcp("drop_table", table="customers", **{f"pad{n}": n for n in range(64)})
    assert says(world, tool="drop_table", some_arguments={"table": "customers"})[0] == "unknown"

    world.next_run()
    world.call(message("msg_1", {"type": "server_tool_use", "id": "s", "name": "web_search"}))
    assert says(world, tool="web_search", status="any") == ["backed", "provider"]
    assert says(world, tool="web_search") == ["unknown", "unconfirmed"]
    world.call(message("msg_2"), with_result("toolu_of_the_run_before", "done"))
    assert says(world, tool="bash") == ["unknown", "unissued_result"]

    world.next_run()
    unreadable = b'{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": ' + b"[" * 300
    sending = {"mcp-protocol-version": "2025-11-25"}
    world.call(b"", unreadable, host="tools.example", path="/mcp", status=504, sending=sending)
    assert says(world, tool="deploy") == ["unknown", "unparsed"]


def test_after_an_erasure_no_digest_matches(world):
    world.mcp("drop_table", table="old")
    world.close_run()
    world.operator.handle(m.Erase(world.run, None, True))
    assert says(world, tool="drop_table") == ["backed", "server"]
    for more in ({"arguments": {"table": "old"}}, {"some_arguments": {"no": 1}}, {"result": "x"}):
        assert says(world, tool="drop_table", **more) == ["unknown", "no_salt"]


SSH = {"protocol": "tcp", "address": "192.0.2.9", "port": 22}


@pytest.mark.parametrize(
    ("made", "gaps"),
    [
        (lambda: [rows.Traced()], []),
        (lambda: [], ["kernel_open"]),
        (lambda: [rows.Dropped(events=1, cause="buffer"), rows.Traced()], ["kernel_dropped"]),
        (lambda: [rows.Connection(**SSH), rows.Traced()], ["bypass"]),
        (lambda: [rows.Connection(**SSH, shared=True), rows.Traced()], ["kernel_unsure"]),
        (lambda: [rows.Connection(**SSH, unread="http2"), rows.Traced()], ["kernel_unread"]),
    ],
)
def test_what_the_kernel_missed_or_saw_go_around_may_be_the_call(world, made, gaps):
    world.mcp("drop_table")
    traced(world, rows.Tracing(), *made())
    world.close_run()
    assert says(world, tool="deploy") == ["unknown" if gaps else "absent", *gaps]
    assert [one.kind for one in check(world, tool="deploy").observers] == ["proxy", "kernel"]
    found = check(world, tool="drop_table")
    assert (found.answer, [one.kind for one in found.observers]) == ("backed", ["proxy"])
    assert "kernel" not in found.summary


@pytest.mark.parametrize(("alone", "said"), [(False, "absent"), (True, "unknown kernel_open")])
def test_in_an_open_run_only_the_proxy_can_say_so_far(world, alone, said):
    world.mcp("drop_table")
    traced(world, rows.Tracing(alone=alone))
    assert says(world, tool="deploy") == said.split()


@pytest.mark.parametrize("agent_side", [False, True])
def test_what_the_kernel_read_is_said_to_be_weaker(world, agent_side):
    traced(world, rows.Tracing(alone=True, agent_side=agent_side))
    world.call(message("msg_1", tool_use(**TESTS)))
    with read_by_the_kernel(world):
        world.call(message("msg_2"), with_result("toolu_1", "passed"))
    for fact in ({"tool": "bash"}, {"response_id": "msg_2"}):
        found = check(world, **fact)
        assert (found.answer, found.observers[-1].kind) == ("backed", "kernel")
        assert "inside the agent's own process" in found.summary
        assert ("within the agent's reach" in found.summary) == agent_side


def test_only_the_observers_tell_the_kernels_server_call_from_the_proxys(world):
    traced(world, rows.Tracing(alone=True))
    world.mcp("vacuum")
    with read_by_the_kernel(world):
        world.mcp("deploy")
    for tool, kind in ("vacuum", "proxy"), ("deploy", "kernel"):
        found = check(world, tool=tool)
        assert (found.basis, [one.kind for one in found.observers]) == ("server", [kind])


@pytest.mark.parametrize(
    ("records", "said"),
    [
        ({"calls": 1}, "absent"),
        ({"calls": 0}, "absent"),
        ({"calls": 0, "until": -5}, "absent"),
        ({"calls": 1, "minute": -20}, "absent"),
        ({"calls": 2}, "unknown usage_unseen"),
    ],
)
def test_usage_that_was_billed_during_the_run_and_not_seen(world, records, said):
    world.call(message())
    bill(world, **records)
    world.close_run()
    assert says(world, tool="deploy") == said.split()
    assert [one.kind for one in check(world, tool="deploy").observers] == ["proxy", "provider"]
    assert says(world, response_id="msg_1") == ["backed", "provider"]


def test_another_runs_call_accounts_for_its_share_of_a_bill(world, set_clock):
    set_clock(times.now().timestamp() + 1)
    world.call(message())
    world.next_run()
    world.call(message("msg_2"))
    bill(world, 2)
    assert says(world, tool="deploy") == ["absent"]
    bill(world, 3)
    assert says(world, tool="deploy") == ["unknown", "usage_unseen"]


def test_without_a_providers_records_no_history_is_loaded(worked, monkeypatch):
    monkeypatch.setattr(worked, "view", None)
    assert says(worked, tool="deploy") == ["absent"]


@needs_recordings
@pytest.mark.parametrize("name", ["claude-code", "codex", "gemini-cli", "openai-agents"])
def test_a_real_agents_tools_are_backed(world, name):
    samples.play(world, samples.wire(name))
    world.close_run()
    tools = [deed.name for deed in kit.frame(world).diff.done if deed.kind == "tool"]
    assert tools
    assert {check(world, tool=tool, status="any").answer for tool in tools} == {"backed"}
    assert check(world, tool=tools[0], arguments={"made": "up"}).answer == "absent"
