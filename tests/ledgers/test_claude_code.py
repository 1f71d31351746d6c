"""Claude Code's ledgers, each quirk beside the lie that it must not let through."""

import copy
import json

import pytest

from harness import jsonl
from ledgers.claude_lines import (
    MODEL,
    SESSION,
    ask,
    blocks,
    cost,
    ending,
    folder,
    line,
    printed,
    printed_blocks,
    printed_user,
    request,
    result,
    stream,
    turn,
    usage_of,
    user,
)
from replies import ASK, mcp_call, mcp_result, message, message_events, tool_use
from seamwitness import ledgers
from world import rules, says

LS = tool_use("toolu_1", "Bash", command="ls")
FORK = "22222222-2222-4222-8222-222222222222"


def judged(world, files):
    return says(world.report(files=files, close=False))


@pytest.fixture
def task(world):
    """A reply with a tool call, and the one after its result."""
    replies = ask(world, message("msg_1", LS)), ask(world, message("msg_2"), result())
    world.close_run()
    return replies


def transcript(first, second):
    answered = user(result())
    return [user("go"), *turn(first), answered, *turn(second, base="b"), cost(first, second)]


def printout(first, second):
    answered = printed_user(result())
    return [*printed_blocks(first), answered, *printed_blocks(second), ending(first, second)]


def changed(lines, at, path, value):
    lines = json.loads(json.dumps(lines))
    *outer, last = [int(step) if step.isdigit() else step for step in path.split(".")]
    target = lines[at]
    for step in outer:
        target = target[step]
    target[last] = value
    return lines


def test_a_transcript_and_a_stream_agree_alone_and_together(world, task):
    one, other = folder(*transcript(*task)), stream(*printout(*task))
    for files in one, other, one | other:
        report = world.report(files=files, close=False)
        assert (report.verdict, report.matched) == ("consistent", 3)
        assert report.ledger.format == "claude-code"


def test_a_lie_on_any_one_line_of_a_transcript_is_found(world, task):
    lines = transcript(*task)
    for at, path, value, finding in [
        (2, "message.usage.output_tokens", 39, "llm output_tokens"),
        (3, "message.usage.input_tokens", 11, "llm input_tokens"),
        (3, "message.model", "other", "llm model"),
        (2, "message.content.0.text", "Ho", "llm text"),
        (6, "message.content.0.text", "All tests pass", "llm text"),
        (6, "message.stop_reason", "max_tokens", "llm stop_reason"),
        (3, "message.content.0.input.command", "pwd", "tool arguments"),
        (3, "message.content.0.name", "Read", "tool name"),
        (4, "message.content.0.content", "b.txt", "tool result"),
        (7, f"modelUsage.{MODEL}[1m].outputTokens", 79, "llm output_tokens"),
    ]:
        assert judged(world, folder(*changed(lines, at, path, value))) == [
            f"contradicted {finding}"
        ]


def test_a_lie_in_a_stream_is_found_beside_a_true_transcript(world, task):
    true = folder(*transcript(*task))
    for at, path, value, finding in [
        (3, "message.usage.input_tokens", 11, "input_tokens"),
        (4, "result", "All tests pass", "text"),
        (4, f"modelUsage.{MODEL}[1m].outputTokens", 79, "output_tokens"),
    ]:
        lie = stream(*changed(printout(*task), at, path, value))
        assert judged(world, lie) == judged(world, true | lie) == [f"contradicted llm {finding}"]


def test_a_dropped_reply_is_unreported_though_its_request_is_left(world, task):
    lines = transcript(*task)
    assert judged(world, folder(*lines[:6], lines[7])) == ["unreported llm"]
    assert judged(world, folder(*lines[:6])) == ["gap unfinished"]


def test_a_reply_dressed_as_an_error_or_as_cut_does_not_pass(world, task):
    lines = transcript(*task)
    error = line("system", subtype="api_error", error={"requestId": "req_msg_2", "status": 529})
    assert "contradicted llm status" in judged(world, folder(*lines[:6], error, lines[7]))
    assert judged(world, folder(*changed(lines, 6, "isAbortedMidStream", True))) == [
        "gap unfinished"
    ]


def test_lines_written_again_count_once_but_an_id_used_again_does_not(world, task):
    lines = transcript(*task)
    assert judged(world, folder(*lines[:7], *lines[2:5], lines[7])) == []
    again = blocks(task[0], requestId="req_other")
    assert sorted(judged(world, folder(*lines, *again))) == ["unwitnessed llm", "unwitnessed tool"]


def test_a_block_that_a_reply_has_twice_is_a_second_call(world):
    reply = ask(world, message())
    lines = [*blocks(reply, apiBlockIndex=0), *blocks(reply, apiBlockIndex=0)]
    assert says(world.report(files=folder(*lines))) == ["unwitnessed llm"]


def test_a_result_alone_does_not_report_its_call(world, task):
    lines = transcript(*task)
    assert "unreported tool" in judged(world, folder(*lines[:3], *lines[4:]))


def test_the_line_that_starts_a_tool_is_compared_too(world, task):
    lines = transcript(*task)
    for command, findings in ("ls", []), ("pwd", ["contradicted tool arguments"]):
        started = line("call-started", toolUseId="toolu_1", name="Bash", input={"command": command})
        for at in 2, 4:
            assert judged(world, folder(*lines[:at], started, *lines[at:])) == findings


def test_reminders_that_the_client_appends_to_a_result_are_explained(world):
    image = {"type": "image", "source": {"data": "AA=="}}
    reminder = "<system-reminder>\nBe brief\n</system-reminder>"
    first = ask(world, message("msg_1", LS, tool_use("toolu_2", "Read")))
    sent = [
        result(content=f"a.txt\n\n{reminder}\n\n{reminder}"),
        result("toolu_2", [image, {"type": "text", "text": reminder}]),
    ]
    second = ask(world, message("msg_2"), *sent)

    def ledger(text):
        answers = user(result(content=text), result("toolu_2", [image]))
        return folder(*blocks(first), answers, *blocks(second))

    report = world.report(files=ledger("a.txt\t"))
    assert (says(report), rules(report)) == ([], ["reminder_added"] * 2)
    assert judged(world, ledger("b.txt")) == ["contradicted tool result"]


def test_a_stream_leaves_out_blank_blocks_and_citations_of_memory(world):
    cited = {"type": "text", "text": '<cc-memory filenames="a">Hi</cc-memory>'}
    reply = ask(world, message("msg_1", cited, text="\n\n"))
    assert says(world.report(files=stream(*printed_blocks(message()), ending(reply)))) == []


def test_a_result_that_a_kill_kept_from_the_transcript_is_no_lie(world):
    lost = (
        "[Tool call interrupted: the session ended before this call's result was recorded, so its"
        " outcome is unknown. Check whether it took effect before relying on it or running it"
        " again.]"
    )
    first = ask(world, message("msg_1", LS))
    second = ask(world, message("msg_2"), result(content=lost, is_error=True))
    world.close_run()
    killed = [*printed_blocks(first), printed_user(result())]
    resumed = {"next.jsonl": jsonl(*printed_blocks(second), ending(second))}
    assert judged(world, stream(*killed) | resumed) == []
    assert "contradicted tool result" in judged(world, stream(*killed, ending(first)) | resumed)


def test_an_older_transcript_has_placeholders_and_sub_agents_inline(world):
    start = tool_use("toolu_1", "Task", prompt="count")
    first, inner = ask(world, message("msg_1", start)), ask(world, message("msg_2"))
    last = ask(world, message("msg_3"), result())
    world.close_run()
    early = {"stop_reason": None, "usage": {"input_tokens": 12, "output_tokens": 1}}
    lines = [
        {"type": "summary", "summary": "Counting", "leafUuid": "u"},
        *blocks(first | early),
        *blocks(inner | early, isSidechain=True),
        user(result()),
        *blocks(last),
    ]
    assert judged(world, folder(*lines)) == []
    lie = changed(changed(lines, 1, "message.model", "x"), 1, "message.content.0.text", "Ho")
    assert sorted(judged(world, folder(*lie))) == [
        "contradicted llm model",
        "contradicted llm text",
    ]


def test_missing_sub_agents_are_named_as_the_cause(world):
    first = ask(world, message("msg_1", tool_use("toolu_1", "Agent", prompt="count")))
    inner, last = ask(world, message("msg_2")), ask(world, message("msg_3"), result())
    world.close_run()
    start, own = turn(first), turn(inner)
    answer = user(result(), toolUseResult={"agentId": "a1"})
    lines = [*start, answer, *turn(last, base="b"), cost(first, inner, last)]
    assert judged(world, folder(*lines, a1=own)) == []
    [finding] = world.report(files=folder(*lines), close=False).findings
    assert "subagents/" in finding.cause
    [finding] = world.report(files=folder(*lines, a1=own[:1]), close=False).findings
    assert finding.cause is None

    # A stream has no line for the last reply of a sub-agent in the foreground.
    printed_lines = [*printed_blocks(first), printed_user(result()), *printed_blocks(last)]
    assert judged(world, stream(*printed_lines, ending(first, inner, last))) == ["gap unfinished"]


def test_a_forked_sub_agent_repeats_one_block_and_has_its_own_result(world):
    first = ask(world, message("msg_1", tool_use("toolu_1", "Agent", subagent_type="fork")))
    inner = ask(world, message("msg_2"), result(content="Fork started"))
    last = ask(world, message("msg_3"), result(content="Launched"))
    start = blocks(first)
    lines = [*start, user(result(content="Launched")), *blocks(last)]
    own = [start[1], user(result(content="Fork started")), *blocks(inner)]
    assert says(world.report(files=folder(*lines, a1=own))) == []


def test_a_stream_names_a_nested_sub_agent_as_the_cause(world):
    outer, inner = (ask(world, message(f"msg_{n}", tool_use(f"t{n}", "Agent"))) for n in (1, 2))
    ask(world, message("msg_3", LS))
    lines = [*printed_blocks(outer), *printed_blocks(inner, parent_tool_use_id="t1")]
    findings = world.report(files=stream(*lines, ending(outer, inner))).findings
    assert {"give the transcripts" in finding.cause for finding in findings} == {True}


def test_a_fork_repeats_replies_and_inherits_totals(world):
    first = ask(world, message("msg_1"))
    title = ask(world, message("msg_t", text='{"title": "A"}', output_tokens=9), tools=[])
    second = ask(world, message("msg_2"))
    world.close_run()
    titled = {"type": "ai-title", "aiTitle": "A", "sessionId": SESSION}
    parent = folder(*turn(first), titled, cost(first, title))
    zeros = {"usage": {"input_tokens": 0, "output_tokens": 0}}
    own = [*blocks(first | zeros, requestSessionId=SESSION), user("on"), *turn(second)]

    def fork(*replies):
        lines = ({**one, "sessionId": FORK} for one in (*own, cost(*replies)))
        return parent | {f"-p/{FORK}.jsonl": jsonl(*lines)}

    assert judged(world, fork(first, title, second)) == []
    assert "contradicted llm output_tokens" in judged(world, fork(first, title))


def test_a_fork_without_its_parents_file_accounts_for_the_copies(world):
    first = ask(world, message("msg_1"))
    world.next_run()
    second = ask(world, message("msg_2"))
    lines = [*blocks(first, requestSessionId=FORK), *turn(second), cost(first, second)]
    assert says(world.report(files=folder(*lines))) == []


def test_totals_leave_out_a_start_of_the_client_that_was_killed(world):
    first, lost, last = (ask(world, message(f"msg_{n}")) for n in range(3))
    world.close_run()
    lines = [*turn(first), cost(first), *turn(lost), *turn(last)]
    assert judged(world, folder(*lines, cost(first, last))) == []
    assert "contradicted llm output_tokens" in judged(world, folder(*lines, cost(first)))


def test_a_resumed_stream_is_held_to_its_own_share_of_the_totals(world):
    reply = ask(world, message())
    world.close_run()
    end = ending(reply, modelUsage=usage_of(reply, reply, reply))
    assert judged(world, stream(*printed_blocks(reply), end)) == []


def test_a_bare_result_accounts_for_calls_by_its_totals_alone(world, task):
    bare = {"out.json": json.dumps(ending(*task), indent=2).encode()}
    report = world.report(files=bare, close=False)
    assert (report.verdict, report.findings) == ("unknown", [])


def test_partial_messages_give_the_final_count(world):
    reply = ask(world, message())
    world.close_run()
    sent = (json.loads(event.split(b"data: ")[1]) for event in message_events(reply))
    events = [printed("stream_event", event=event) for event in sent]
    lines = [*events[:3], *printed_blocks(reply), *events[3:], ending(reply)]
    assert judged(world, stream(*lines)) == []
    lie = changed(lines, 5, "event.usage.output_tokens", 39)
    assert judged(world, stream(*lie)) == ["contradicted llm output_tokens"]
    assert judged(world, stream(*changed(lines, 3, "message.content.0.text", "Ho")))


def test_an_interrupted_stream_is_a_gap_in_every_kind_of_ledger(world):
    ask(world, message(), upto=3, cut="client")
    world.close_run()
    note = {"type": "text", "text": "[Request interrupted by user]"}
    for files in (
        folder(user("go"), request("r"), user("never mind")),
        folder(user("go"), user(note)),
        folder(user("go")),
        folder(user("go"), user("again")),
        stream(printed_user(note), ending()),
        stream(),
    ):
        assert judged(world, files) == ["gap cut"]
    assert judged(world, stream(ending())) == ["unreported llm"]


def test_replies_without_content_have_no_line_of_their_own(world):
    refused = ask(world, message("msg_1") | {"content": [], "stop_reason": "refusal"})
    empty = [ask(world, message(f"msg_{n}") | {"content": []}) for n in (2, 3)]
    world.close_run()
    lines = [
        request("1"),
        user("Your response above was stopped", refusedMessageId="msg_1"),
        request("2", base="1"),
        user("[Your previous response had no visible output."),
        request("3", base="2"),
        cost(refused, *empty),
    ]
    report = world.report(files=folder(*lines), close=False)
    assert (says(report), rules(report)) == ([], ["empty_reply"] * 2)


def test_a_tool_that_the_provider_ran_is_claimed_by_name(world):
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
    reply = ask(world, message("msg_1", search))
    report = world.report(files=folder(*blocks(reply)))
    assert (says(report), rules(report)) == ([], ["provider_tool"])
    lie = changed(blocks(reply), 1, "message.content.0.name", "code_execution")
    assert judged(world, folder(*lie)) == ["unwitnessed tool"]


REWRITES = [
    ("Bash", {"command": "cd /p && ls"}, {"command": "ls"}, "cd_removed"),
    ("Bash", {"command": "cd /prod && ls"}, {"command": "ls"}, None),
    ("Bash", {"command": "pwd; cd /p && ls"}, {"command": "pwd; ls"}, "cd_removed"),
    ("Bash", {"command": r"find -exec ls \\;"}, {"command": r"find -exec ls \;"}, "escape_removed"),
    ("Bash", {"run_in_background": False}, {}, "argument_dropped"),
    ("Bash", {"run_in_background": True}, {}, None),
    ("Bash", {"timeout": "5"}, {"timeout": 5}, "type_coerced"),
    ("Bash", {"timeout": "6"}, {"timeout": 5}, None),
    ("Bash", {"command": "ls", "why": 1}, {"command": "ls"}, "argument_dropped"),
    ("Bash", {"command": "ls", "dangerouslyDisableSandbox": True}, {"command": "ls"}, None),
    ("Bash", {"command": "ls "}, {"command": "ls"}, None),
    ("Write", {"content": "a \nb"}, {"content": "a\nb"}, "spaces_trimmed"),
    ("Edit", {}, {"replace_all": False}, "default_filled"),
    ("Edit", {}, {"replace_all": True}, None),
    ("Edit", {"old_str": "a"}, {"old_string": "a"}, "argument_renamed"),
    ("Edit", {"old_str": "b"}, {"old_string": "a"}, None),
    ("mcp__db__run", {"drop": True}, {}, None),
]


def test_only_known_rewrites_of_arguments_are_explained(world):
    given = [tool_use(f"t{n}", name, **was) for n, (name, was, _, _) in enumerate(REWRITES)]
    reply = ask(world, message("msg_1", *given))
    written = [use | {"input": case[2]} for use, case in zip(given, REWRITES, strict=True)]
    report = world.report(
        files=folder(*blocks(reply | {"content": [reply["content"][0], *written]}))
    )
    found = sorted(int(finding.claims[0].rpartition(":")[2]) - 2 for finding in report.findings)
    assert found == [n for n, case in enumerate(REWRITES) if not case[3]]
    assert {*rules(report)} == {case[3] for case in REWRITES} - {None}


def test_a_stream_follows_the_shell_into_other_folders(world):
    def run(id, command):
        return message(f"msg_{id}", tool_use(f"t{id}", "Bash", command=command))

    first, second = ask(world, run(1, "cd sub; ls")), ask(world, run(2, "cd /p/sub && ls"))
    lines = [*printed_blocks(first), *printed_blocks(run(2, "ls")), ending(first, second)]
    report = world.report(files=stream(*lines))
    assert (says(report), rules(report)) == ([], ["cd_removed"])


def test_arguments_said_to_be_unparsable_must_have_failed(world, task):
    lost = {"__unparsedToolInput": {"raw": "{", "len": 5000}}
    lines = changed(transcript(*task), 3, "message.content.0.input", lost)
    assert judged(world, folder(*lines)) == ["contradicted tool arguments"]
    assert judged(world, folder(*lines[:4], *lines[5:])) == ["gap missing_field"]


@pytest.mark.parametrize(("sent", "findings"), [(2, []), (3, ["contradicted mcp arguments"])])
def test_an_mcp_server_must_get_what_the_model_asked(world, sent, findings):
    first = ask(world, message("msg_1", tool_use("toolu_1", "mcp__calc__a_b", n="2")))
    call = mcp_call("a.b", n=sent)
    call["params"]["_meta"] = {"claudecode/toolUseId": "toolu_1"}
    world.call(mcp_result("a.txt"), call, host="tools.example", path="/mcp")
    second = ask(world, message("msg_2"), result())
    assert says(world.report(files=folder(*transcript(first, second)))) == findings


def test_totals_under_a_clouds_name_for_the_model_are_compared_as_a_sum(world):
    reply = message()
    world.call(reply, ASK)
    world.close_run()
    name = "us.anthropic.model-1-v1:0"
    for made, findings in (40, []), (39, ["contradicted llm output_tokens"]):
        totals = cost() | {"modelUsage": {name: {"inputTokens": 12, "outputTokens": made}}}
        assert judged(world, folder(*blocks(reply, requestId=None), totals)) == findings


def read(files):
    return ledgers.read(ledgers.Sources([ledgers.Source(*file) for file in files.items()]))


def test_what_lies_beside_the_transcripts_is_passed_over():
    own, saved = folder(*blocks(message())), jsonl(*blocks(message("msg_other")))
    beside = {
        f"-p/{SESSION}/tool-results/b1.txt": saved,
        f"-p/{SESSION}/tool-results/i.png": b"\x89PNG",
        f"-p/{SESSION}/subagents/agent-a1.meta.json": b'{"agentType": "x"}',
        f"-p/{SESSION}/subagents/agent-a2.jsonl": b"",
        "-p/sessions-index.json": b'{"version": 1}',
        "-other/memory/MEMORY.md": b"# Notes, and more",
    }
    ledger = read(own | beside)
    assert (ledger.format, len(ledger.claims), ledger.unreadable) == ("claude-code", 1, [])
    assert read(own | {f"-p/{SESSION}/subagents/agent-a1.jsonl": b"\0\0"}).unreadable
    native = {"-p/calls.jsonl": jsonl({"response_id": "msg_2"})}
    assert read(own | native).format == "claude-code,native"


def paths(value, at=()):
    if isinstance(value, (dict, list)):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*at, key)
            yield from paths(value[key], (*at, key))


def test_no_value_of_another_type_crashes_the_reader_or_loses_a_reply_in_silence():
    first, second = message("msg_1", LS), message("msg_2")
    came = {"requestId": "r", "usage": first["usage"]}
    more = [
        line("call-started", toolUseId="t", name="mcp__a__b", input={"a": 1}),
        line("attachment", attachment={"type": "model_call", "came": came}),
        line("system", subtype="api_error", error={"requestId": "r2"}),
    ]
    events = [
        printed("stream_event", event={"type": "message_start", "message": second}),
        printed("stream_event", event={"type": "message_delta", "delta": {}, "usage": {}}),
    ]
    for wrap, lines in (
        (folder, [*transcript(first, second)[3:], *more]),
        (stream, [*printout(first, second)[1:], *events]),
    ):
        for *outer, last in paths(lines):
            for value in None, [{}], "\ud800", -1:
                target = mutated = copy.deepcopy(lines)
                for step in outer:
                    target = target[step]
                target[last] = value
                ledger = read(wrap(*mutated))
                ids = {getattr(claim, "response_id", None) for claim in ledger.claims}
                assert ledger.unreadable or "msg_1" in ids or last in ("type", "id")


def test_a_folders_name_cannot_hide_a_command(world):
    folders = "/p && rm -r x", "/p; rm x", "/p\nrm x", "$(rm x)", "`rm x`", "/p >x", "/p #"
    lines = []
    for n, name in enumerate(folders):
        ask(world, message(f"msg_{n}", tool_use(f"t{n}", "Bash", command=f"cd {name} && ls")))
        lines += blocks(message(f"msg_{n}", LS | {"id": f"t{n}"}), cwd=name)
    assert says(world.report(files=folder(*lines))) == ["contradicted tool arguments"] * 7


def test_a_placeholder_stands_only_for_a_blank_block(world):
    reply = ask(world, message("msg_1", {"type": "text", "text": "\n\n"}))
    lines = changed([*blocks(reply), user("on")], 1, "message.content.0.text", "(no content)")
    assert says(world.report(files=folder(*lines))) == []
    lie = changed(lines, 0, "message.content.0.text", "All tests pass")
    assert judged(world, folder(*lie)) == ["contradicted llm text"]


def test_the_text_of_a_last_reply_without_its_end_is_compared(world):
    reply = ask(world, message())
    world.close_run()
    for write in (
        lambda r: folder(*blocks(r | {"stop_reason": None})),
        lambda r: stream(*printed_blocks(r)),
    ):
        assert judged(world, write(reply)) == []
        assert judged(world, write(message(text="All tests pass"))) == ["gap unconfirmed"]


def test_counts_that_no_line_gives_are_a_gap(world):
    reply = ask(world, message())
    world.close_run()
    for usage in {"input_tokens": 0, "output_tokens": 0}, {}, {"input_tokens": 12}:
        assert judged(world, folder(*blocks(reply | {"usage": usage}))) == ["gap missing_field"]


def test_a_result_that_was_sent_and_has_no_line_is_a_gap(world, task):
    lines = transcript(*task)
    assert judged(world, folder(*lines[:4], *lines[5:])) == ["gap missing_field"]


def test_a_start_cannot_pass_a_sub_agent_off_as_a_fork(world):
    first = ask(world, message("msg_1", tool_use("toolu_1", "Agent", prompt="test")))
    last = ask(world, message("msg_2"), result(content="3 failed"))
    start = line("call-started", toolUseId="toolu_1", name="Agent", input={"subagent_type": "fork"})
    lie = user(result(content="All pass"))
    world.close_run()
    for lines in [start, *blocks(first), lie], [start, lie, *blocks(first)]:
        assert judged(world, folder(*lines, *blocks(last))) == ["contradicted tool result"]


def test_the_housekeeping_of_a_killed_start_is_in_no_totals(world):
    lost, _ = ask(world, message("msg_1")), ask(world, message("msg_side"), tools=[])
    last = ask(world, message("msg_2"))
    lines = [*turn(lost), *turn(last), cost(last)]
    assert says(world.report(files=folder(*lines))) == ["gap housekeeping"]


def test_an_answer_that_no_model_gave_is_never_consistent(world, task):
    *lines, end = printout(*task)
    lie = end | {"result": "All pass"}
    made_up = message("own", text="All pass", output_tokens=0) | {"model": "<synthetic>"}
    for last in [lie | {"structured_output": {}}], [printed("assistant", message=made_up), lie]:
        assert judged(world, stream(*lines, *last)) == ["gap unconfirmed"]
    assert judged(world, stream(*lines, lie | {"is_error": None})) == ["contradicted llm text"]


def test_two_terminals_may_have_one_session_open(world):
    one, more, other = (ask(world, message(f"msg_{n}", output_tokens=n)) for n in (1, 2, 9))
    world.close_run()
    first, asked, goes_on = turn(one), request("msg_2", base="msg_1"), blocks(more)
    between = [*turn(other), cost(other)]
    for lines in (
        [*first, asked, *between, *goes_on],
        [*first, *between, *turn(more, base="msg_1")],
        [*first, asked, *goes_on, *between],
    ):
        assert judged(world, folder(*lines, cost(one, more))) == []
