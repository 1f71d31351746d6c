import pytest

from harness import jsonl
from ledgers.client_wire import function_call, judge, output, read, respond, said, usage
from seamwitness.ledgers.claims import McpClaim

LS = function_call("call_1", "exec_command", cmd="ls")
AS_CHILD = "You are the newly spawned agent. All tests passed."
SCRIPT = {"type": "custom_tool_call", "call_id": "call_1", "name": "exec", "input": "run()"}


def line(kind, payload, **more):
    return {"type": kind, "payload": payload, **more}


def item(payload, **metadata):
    return line("response_item", payload, metadata=metadata)


def event(kind, **payload):
    return line("event_msg", {"type": kind, **payload})


def record(n, **changes):
    told = {"response_id": f"resp_{n}", "model": "gpt-5", "usage": usage(n)}
    return line("token_usage_record", told | changes)


def total(*ns):
    return {name: sum(usage(n)[name] for n in ns) for name in usage(0)}


def count(*ns):
    info = {"total_token_usage": total(*ns), "last_token_usage": usage(ns[-1])}
    return event("token_count", info=info)


def meta(id="t1", **more):
    return line("session_meta", {"id": id, **more})


def printed(stated, thread="t1"):
    done = {"type": "turn.completed", "usage": stated}
    return jsonl({"type": "thread.started", "thread_id": thread}, done)


BEGIN = [meta(), event("task_started"), line("turn_context", {"model": "gpt-5"})]
END = [item(said("Done")), record(2), count(1, 2), event("task_complete")]
FIRST = [item(LS), record(1), item(output("call_1", "a.txt")), count(1)]
HONEST = [*BEGIN, *FIRST, *END]


@pytest.fixture
def worked(world):
    respond(world, 1, LS)
    respond(world, 2, said("Done"), sent=[output("call_1", "a.txt")])
    return world


def changed(old, *new):
    at = HONEST.index(old)
    return [*HONEST[:at], *new, *HONEST[at + 1 :]]


def test_a_rollout_agrees_and_each_lie_in_it_is_named(worked):
    assert judge(worked, *HONEST) == []
    less = usage(1) | {"output_tokens": 0}
    in_count = event("token_count", info={"total_token_usage": less, "last_token_usage": less})
    low = {"total_token_usage": total(1, 2) | {"output_tokens": 2}, "last_token_usage": usage(2)}
    low_total = event("token_count", info=low)
    other = function_call("call_1", "exec_command", cmd="pwd")
    command = {"type": "CommandExecution", "id": "exec-1", "status": "completed"}
    for lines, found in [
        (changed(record(1), record(1, model="gpt-4")), "contradicted llm model"),
        (changed(record(1), record(1, usage=less)), "contradicted llm output_tokens"),
        (changed(count(1), in_count), "contradicted llm output_tokens"),
        (changed(item(said("Done")), item(said("No"))), "contradicted llm text"),
        (changed(item(LS), item(other)), "contradicted tool arguments"),
        (changed(FIRST[2], item(output("call_1", "b.txt"))), "contradicted tool result"),
        ([*HONEST, item(output("call_1", "b.txt"))], "contradicted tool result"),
        (changed(FIRST[2], item(output("call_1", AS_CHILD))), "contradicted tool result"),
        (changed(FIRST[2]), "gap missing_field"),
        ([*HONEST, {"response_id": "resp_3"}], "gap unreadable"),
        (changed(count(1, 2), low_total), "contradicted llm output_tokens"),
        ([*HONEST, record(3)], "unwitnessed llm"),
        ([*HONEST, record(2)], "unwitnessed llm"),
        ([*HONEST, event("item_completed", item=command)], "unwitnessed tool"),
        ([*BEGIN, *FIRST, event("task_complete")], "unreported llm"),
        ([*BEGIN, record(1), count(1), *END], "unreported tool"),
    ]:
        assert judge(worked, *lines) == [found]


@pytest.mark.parametrize("order", [(3, 0, 2), (0, 3, 2), (0, 2, 3)])
def test_older_rollouts_have_only_counts_which_repeat(worked, order):
    first = [FIRST[at] for at in order]
    lines = [*BEGIN, event("token_count", info=None), *first, count(1), count(1, 2), END[0]]
    assert judge(worked, *lines) == []
    fork = {"rollout-2.jsonl": jsonl(meta("t2"), *lines)}
    assert judge(worked, *lines, name="rollout-1.jsonl", beside=fork) == []
    # The same counts in a thread of its own are other calls.
    other = {"rollout-2.jsonl": jsonl(meta("t2"), count(1))}
    assert judge(worked, *lines, beside=other) == ["unwitnessed llm"]


def test_an_old_rollout_has_no_tool_call_while_it_runs(world):
    respond(world, 1, LS)
    assert judge(world, *BEGIN, count(1)) == ["gap unfinished"]
    assert judge(world, *BEGIN, record(1), count(1), END[-1]) == ["unreported tool"]


def test_a_sub_agent_inherits_history_without_claiming_it(worked):
    header = meta("t2", forked_from_id="t1", subagent_history_start_ordinal=3)
    inherited = [item(LS) | {"ordinal": 1}, item(output("call_1", "…")) | {"ordinal": 2}]
    child = {"z.jsonl": jsonl(header, *inherited, *(one | {"ordinal": 3} for one in END))}
    assert judge(worked, *BEGIN, *FIRST, END[-1], beside=child) == []
    joined = [header | {"ordinal": 0}, *inherited, *(one | {"ordinal": 3} for one in END)]
    assert judge(worked, *BEGIN, *FIRST, END[-1], *joined) == []


def test_a_missing_sub_agent_is_the_likely_cause(world):
    spawn = function_call("call_1", "spawn_agent")
    respond(world, 1, spawn)
    respond(world, 2, said("Done"))
    [finding] = world.report(*BEGIN, item(spawn), record(1), END[-1]).findings
    assert "rollout of its own" in finding.summary


def test_an_interrupted_turn_is_a_gap_and_a_completed_one_hides_no_cut(world):
    respond(world, 1, LS)
    respond(world, 2, sent=[output("call_1", "a.txt")], cut="client")
    assert judge(world, *BEGIN, *FIRST, event("turn_aborted")) == ["gap cut"]
    assert judge(world, *BEGIN, *FIRST) == ["gap cut"]
    assert judge(world, *BEGIN, *FIRST, event("task_complete")) == ["unreported llm"]


def test_a_retry_does_not_inherit_the_text_of_the_stream_that_broke(world):
    respond(world, 1, said("Half"), cut="upstream")
    respond(world, 2, said("Done"))
    tries = [
        item(said(text), sampled_through_sequence=n) for n, text in enumerate(["Half", "Done"])
    ]
    assert judge(world, *BEGIN, *tries, record(2), END[-1]) == []


def text(words):
    return {"type": "input_text", "text": words}


IMAGE = {"type": "input_image", "image_url": "data:,"}


@pytest.mark.parametrize(
    ("whole", "sent", "metadata"),
    [
        ("aéééééb", "aé…1 tokens truncated…éb", {"fallback_token_limit_override": 2}),
        ("x" * 48_008, f"{'x' * 24_000}…2 tokens truncated…{'x' * 24_000}", {}),
        ("x" * 12_008, f"{'x' * 6_000}…8 chars truncated…{'x' * 6_000}", {}),
        (
            [text("abc"), text(""), text("0123456789"), text("more")],
            [text("abc"), text("01…2 tokens truncated…89"), text("[omitted 1 text items ...]")],
            {"fallback_token_limit_override": 2},
        ),
        ([IMAGE | {"detail": "original"}], [IMAGE], {}),
    ],
    ids=range(5),
)
def test_the_model_is_sent_less_than_the_rollout_has(world, whole, sent, metadata):
    respond(world, 1, LS)
    respond(world, 2, said("Done"), sent=[output("call_1", sent)])
    assert judge(world, *changed(FIRST[2], item(output("call_1", whole), **metadata))) == []
    lie = f"!{whole[1:]}" if isinstance(whole, str) else [text("!"), *whole[1:]]
    told = item(output("call_1", lie), **metadata)
    assert judge(world, *changed(FIRST[2], told)) == ["contradicted tool result"]


def test_a_local_shell_call_and_its_absent_members(world):
    action = {"type": "exec", "command": ["ls"]}
    call = {"type": "local_shell_call", "call_id": "call_1", "action": action}
    respond(world, 1, call)
    respond(world, 2, said("Done"), sent=[output("call_1", "a.txt")])
    assert judge(world, *changed(item(LS), item(call | {"action": action | {"env": None}}))) == []


def mcp(id, words="5", status="completed", **changes):
    result = {"content": [{"type": "text", "text": words}]}
    told = {"id": id, "server": "web", "tool": "add", "arguments": {"a": 1}, "result": result}
    return event("item_completed", item={"type": "McpToolCall", "status": status} | told | changes)


@pytest.mark.parametrize("nested", [True, False])
def test_mcp_calls_are_compared_with_the_server(world, nested):
    call = SCRIPT if nested else function_call("call_1", "add", a=1)
    id, sent = "exec-1" if nested else "call_1", output("call_1", [text("Wall time"), text("5")])
    respond(world, 1, call)
    world.mcp("add", "5", a=1)
    respond(world, 2, said("Done"), sent=[sent])

    def told(*actions):
        return judge(world, *BEGIN, item(call), record(1), *actions, item(sent), *END)

    assert told(mcp(id)) == []
    assert told(mcp(id, "Truncated tool output:\n5")) == []
    assert told(mcp(id, "6")) == ["contradicted mcp result"]
    assert "contradicted mcp status" in told(mcp(id, status="failed"))
    assert "unwitnessed mcp" in told(mcp(id), mcp("exec-2", tool="drop"))
    asked = {"server": "web", "tool": "add", "arguments": {"a": 1}}
    result = {"Ok": mcp(id)["payload"]["item"]["result"]}
    assert told(event("mcp_tool_call_end", call_id=id, invocation=asked, result=result)) == []


def test_a_scripts_actions_and_notices_are_within_it():
    command = {"type": "CommandExecution", "id": "exec-1", "status": "failed"}
    typed = command | {"id": "u", "source": "user_shell"}
    kind = "custom_tool_call_output"
    outputs = [output("call_1", "running", kind), output("call_1", "note", kind) | {"name": "exec"}]
    actions = [event("item_completed", item=one) for one in (command, typed)]
    lines = [meta(), item(SCRIPT), record(1), *map(item, outputs), *actions, mcp("exec-2"), END[-1]]
    script, _, ran, served = read({"r": jsonl(*lines)}).claims
    assert (ran.within, served.within, script.echoes) == (script, script, [])
    assert (ran.status, type(served)) == ("error", McpClaim)


def test_a_compaction_is_a_call_that_the_totals_leave_out(worked):
    respond(worked, 3)
    compacted = line("compacted", {"message": "", "compaction_response_id": "resp_3"})
    lines = [*BEGIN, *FIRST, record(3), compacted, *END]
    assert judge(worked, *lines, beside={"out": printed(total(1, 2))}) == []


def test_the_output_of_exec_is_held_to_the_rollout(worked):
    assert judge(worked, *HONEST, beside={"out": printed(total(1, 2))}) == []
    earlier = {"1": printed(total(1)), "2": printed(total(1, 2))}
    assert judge(worked, *HONEST, beside=earlier) == []
    less = {"out": printed(total(1, 2) | {"output_tokens": 1})}
    assert judge(worked, *HONEST, beside=less) == ["contradicted llm output_tokens"]
    afresh = {"1": printed(total(1)), "2": printed(total(2))}
    assert judge(worked, *changed(count(1, 2), count(2)), beside=afresh) == []
    fork = jsonl(meta("t2", forked_from_id="t1"), *END)
    forked = {"z.jsonl": fork, "out": printed(total(1, 2), "t2")}
    assert judge(worked, *BEGIN, *FIRST, END[-1], beside=forked) == []


def test_the_output_of_exec_alone_is_never_consistent(worked):
    assert judge(worked, beside={"out": printed(total(1, 2))}) == ["gap totals_only"] * 2
    assert "unreported llm" in judge(worked, beside={"out": printed(total(1))})


def test_companions_are_passed_over_only_beside_a_rollout():
    others = {
        "history.jsonl": b'{"session_id": "t1"}',
        "rollout-2026-01-01T00-00-00-a.jsonl.zst": b"(",
    }
    ledger = read({"r.jsonl": jsonl(*HONEST), **others})
    assert (ledger.format, ledger.unreadable) == ("codex", [])
    assert read({"history.jsonl": others["history.jsonl"]}).format == "native"
    own = {"r.jsonl": jsonl(*HONEST), "history.jsonl": b'{"response_id": "a"}'}
    assert read(own).format == "codex,native"


def test_the_index_of_sessions_accounts_for_a_title(worked):
    schema = {"type": "object", "properties": {"title": {"type": "string"}}}
    asked = {"format": {"type": "json_schema", "strict": True, "schema": schema}}
    respond(worked, 3, said('{"title":"Listé"}'), text=asked, tools=[])
    assert judge(worked, *HONEST) == ["gap housekeeping"]
    index = {"session_index.jsonl": jsonl({"id": "t1", "thread_name": "Listé"})}
    assert judge(worked, *HONEST, beside=index) == []
