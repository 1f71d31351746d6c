import json

import pytest

from harness import jsonl
from ledgers.client_wire import generate, judge, read

HEADER = {"sessionId": "s1", "projectHash": "p"}
PROMPT = {"id": "u1", "type": "user", "content": [{"text": "Go"}]}


def at(second):
    return f"2099-01-01T00:00:{second:02}Z"


def asks(name="read_file", **args):
    return {"functionCall": {"name": name, "args": args or {"file_path": "a"}}}


def gives(id="made_1", name="read_file", **response):
    return {"functionResponse": {"id": id, "name": name, "response": response or {"output": "A"}}}


def reply(n, *calls, **changes):
    tokens = {"input": 100 + n, "output": n, "cached": 0, "thoughts": 7, "total": 107 + 2 * n}
    told = {"id": f"m{n}", "timestamp": at(n), "type": "gemini", "content": "", "model": "flash"}
    return told | {"tokens": tokens, "toolCalls": calls} | changes


def call(status="success", id="read_file__made_1", **changes):
    told = {"id": id, "name": "read_file", "args": {"file_path": "a"}, "status": status}
    return told | ({} if status == "scheduled" else {"result": [gives(id)]}) | changes


ANSWER = {"id": "u2", "type": "user", "content": [gives("read_file__made_1")]}
FIRST = [HEADER, PROMPT, reply(1), reply(1, call("scheduled")), reply(1, call()), ANSWER]
HONEST = [*FIRST, {"$set": {"lastUpdated": at(1)}}, reply(2)]


@pytest.fixture
def worked(world):
    generate(world, 1, asks())
    generate(world, 2, {"text": "Done\n"}, sent=[gives()])
    return world


def test_a_session_agrees_and_a_lie_in_any_revision_is_named(worked):
    assert judge(worked, *HONEST) == []
    less = reply(1)["tokens"] | {"output": 0}
    other = [gives("read_file__made_1", output="B")]
    for lines, found in [
        ([*HONEST, reply(1, model="pro")], "contradicted llm model"),
        ([*HONEST, reply(1, tokens=less)], "contradicted llm output_tokens"),
        ([*HONEST, reply(1, call(args={"file_path": "b"}))], "contradicted tool arguments"),
        ([*HONEST, reply(1, call(result=other))], "contradicted tool result"),
        ([*FIRST[:-1], ANSWER | {"content": other}, reply(2)], "contradicted tool result"),
        ([*HONEST, reply(3)], "unwitnessed llm"),
        ([HEADER, PROMPT, reply(1, call(result=None)), reply(2)], "gap missing_field"),
        ([*HONEST, reply(2, call(id="made_2"))], "unwitnessed tool"),
        ([HEADER, PROMPT, reply(1), reply(2)], "unreported tool"),
    ]:
        assert judge(worked, *lines) == [found]
    assert "unreported llm" in judge(worked, HEADER, PROMPT, ANSWER, reply(2))


def test_a_failure_cannot_be_told_as_a_success(world):
    generate(world, 1, asks())
    generate(world, 2, {"text": "Done"}, sent=[gives(error="no")])
    result = [gives("read_file__made_1", error="no")]
    assert judge(world, HEADER, reply(1, call("error", result=result)), reply(2)) == []
    told = reply(1, call(result=result))
    assert judge(world, HEADER, told, reply(2)) == ["contradicted tool status"]


def test_a_cancelled_call_is_given_two_reasons_and_the_model_the_last(world):
    generate(world, 1, asks())
    generate(world, 2, {"text": "Done"}, sent=[gives(error="two")])
    one, two = (
        reply(1, call("cancelled", result=[gives("read_file__made_1", error=reason)]))
        for reason in ("one", "two")
    )
    assert judge(world, HEADER, one, two, reply(2)) == []
    assert judge(world, HEADER, two, one, reply(2)) == ["contradicted tool result"]


def test_rewinds_masking_and_compression_take_no_call_back_and_add_none(worked):
    masked = reply(1, call(result=[gives("read_file__made_1", output="<tool_output_masked>")]))
    anew = {"id": "c1", "type": "gemini", "content": [asks()]}
    shortened = ANSWER | {"id": "c2", "content": [gives("read_file__made_1", output="…")]}
    later = [
        {"$rewindTo": "u1"},
        {"$patch": {"updates": [masked], "removeIds": ["m2"]}},
        {"$set": {"messages": [reply(1, call(result=[gives("read_file__made_1", output="…")]))]}},
        masked,
        shortened,
        anew,
    ]
    assert judge(worked, *HONEST, *later) == []


def test_the_older_form_is_one_object_and_lives_on_as_a_copy(worked):
    whole = json.dumps(HEADER | {"messages": [PROMPT, reply(1, call()), reply(2)]}, indent=2)
    older = {"ledger.json": whole.encode()}
    assert judge(worked, beside=older) == []
    assert judge(worked, *HONEST, beside=older) == []


def test_older_versions_add_a_reply_without_text_to_the_one_before(world):
    generate(world, 1, asks())
    generate(world, 2, asks(file_path="b"), sent=[gives()])
    generate(world, 3, {"text": "Done"}, sent=[gives(), gives("made_2")])
    second = call(id="made_2", args={"file_path": "b"}, timestamp=at(2))
    folded = reply(1, call(timestamp=at(1)), second)
    assert judge(world, HEADER | {"messages": [PROMPT, folded, reply(3)]}) == ["gap unfinished"]


def test_an_interrupted_reply_is_a_gap(world):
    generate(world, 1, asks())
    generate(world, 2, {"text": "Hal"}, sent=[gives()], cut="client")
    generate(world, 3, {"text": "Done"}, sent=[gives()])
    again = [{"$rewindTo": "u1"}, PROMPT | {"id": "u3"}]
    assert judge(world, *FIRST, *again, reply(3)) == ["gap cut"]
    assert judge(world, *FIRST, reply(3)) == ["unreported llm"]


@pytest.mark.parametrize("over_http", [True, False])
def test_an_mcp_tool_has_another_name_and_a_wrapped_result(world, over_http):
    wrapped = gives(name="mcp_web_add", output="<untrusted_context>5</untrusted_context>")
    generate(world, 1, asks("mcp_web_add", a=1))
    if over_http:
        world.mcp("add", "5", a=1)
    generate(world, 2, {"text": "Done"}, sent=[wrapped])
    told = call(id="made_1", name="mcp_web_add", args={"a": 1}, result=[wrapped])
    told["displayName"] = "add (web MCP Server)"
    assert judge(world, HEADER, reply(1, told), reply(2)) == []
    lie = reply(1, told | {"result": [gives()]})
    assert judge(world, HEADER, lie, reply(2)) == ["contradicted tool result"]


def stats(*ns, less=0):
    given, made = sum(100 + n for n in ns), sum(ns) - less
    return {
        "input_tokens": given,
        "output_tokens": made,
        "total_tokens": given + made + 7 * len(ns),
    }


def streamed(start, end, *lines, **models):
    begin = {"type": "init", "timestamp": at(start), "session_id": "s1", "model": "auto"}
    result = {"type": "result", "timestamp": at(end), "status": "success"}
    sums = {name: sum(one[name] for one in models.values()) for name in stats()}
    return jsonl(begin, *lines, result | {"stats": sums | {"models": models}})


def route(world, n):
    generate(world, n, {"text": "{}"}, model="lite", tools=False)


def test_only_the_outputs_totals_account_for_routing(worked):
    route(worked, 9)
    assert judge(worked, *HONEST) == ["gap housekeeping"]
    use = {"type": "tool_use", "tool_name": "read_file", "tool_id": "read_file__made_1"}

    def beside(flash, path="a", **lite):
        out = streamed(0, 5, use | {"parameters": {"file_path": path}}, flash=flash, **lite)
        return judge(worked, *HONEST, beside={"out": out})

    assert beside(stats(1, 2), lite=stats(9)) == []
    assert beside(stats(1, 2)) == ["unreported llm"]
    assert beside(stats(1, 2, less=1), lite=stats(9)) == ["contradicted llm output_tokens"]
    assert beside(stats(1, 2), "b", lite=stats(9)) == ["contradicted tool arguments"]
    lowered = streamed(0, 5, flash=stats(1, 2), lite=stats(9)).replace(b" 312,", b" 12,")
    assert judge(worked, *HONEST, beside={"out": lowered}) == ["gap unreadable"]

    def printed(candidates):
        flash = {"prompt": 203, "candidates": candidates, "thoughts": 14}
        lite = {"prompt": 109, "candidates": 9, "thoughts": 7}
        models = {"flash": {"tokens": flash}, "lite": {"tokens": lite}}
        whole = {"session_id": "s1", "stats": {"models": models, "tools": {}}}
        return judge(worked, *HONEST, beside={"out": json.dumps(whole, indent=2).encode()})

    assert (printed(3), printed(2)) == ([], ["contradicted llm output_tokens"])


def test_each_start_has_its_own_totals_with_its_sub_agents(worked):
    route(worked, 8)
    route(worked, 9)
    generate(worked, 4, {"text": "Found"})
    files = {
        "p/chats/s1/kid.jsonl": jsonl(HEADER | {"sessionId": "kid", "kind": "subagent"}, reply(4)),
        "1": streamed(0, 1, flash=stats(1), lite=stats(8)),
        "2": streamed(2, 5, flash=stats(2, 4), lite=stats(9)),
    }
    assert judge(worked, *HONEST, beside=files) == []
    del files["2"]
    assert judge(worked, *HONEST, beside=files) == ["gap housekeeping"]


def test_companions_are_passed_over_and_a_ledger_beside_them_is_not():
    names = ("logs.json", ".project_root", "shell_history", "tool-outputs/s/a.txt", "s1/plans/a.md")
    files = {f"tmp/p/{name}": b"[{}]" for name in names}
    files["tmp/p/chats/session-2026-01-01T00-00-s1.jsonl"] = jsonl(*HONEST)
    ledger = read(files)
    assert (ledger.format, ledger.unreadable) == ("gemini-cli", [])
    assert read(files | {"logs/own.jsonl": b'{"response_id": "a"}'}).format == "gemini-cli,native"
    own = b'{"response_id": "a"}'
    assert read({"copy.jsonl": jsonl(*HONEST), "logs/own.jsonl": own}).format == "gemini-cli,native"
    assert read({"session-2026-01-01T00-00-s1.jsonl": own}).format == "native"


def test_a_session_file_that_is_being_rewritten_is_a_gap():
    ledger = read({"session-2026-01-01T00-00-s1.json": b'{\n  "sessionId": "s1",\n  "mess'})
    assert ledger.format == "gemini-cli"
    assert ledger.unreadable


def test_a_dropped_last_reply_is_a_finding_if_the_output_ended_well(worked):
    lines = [*FIRST[:-1], ANSWER | {"timestamp": at(1)}]
    assert judge(worked, *lines) == ["gap unfinished"]
    assert judge(worked, *lines, beside={"out": streamed(0, 5, flash=stats(1, 2))}) == [
        "unreported llm"
    ]


def test_the_older_form_may_lack_its_last_reply_though_the_output_ended_well(worked):
    whole = HEADER | {"messages": [PROMPT, reply(1, call(timestamp=at(1)))]}
    assert judge(worked, whole, beside={"out": streamed(0, 5, flash=stats(1, 2))}) == [
        "gap unfinished"
    ]


def test_a_result_does_not_report_its_call(worked):
    assert judge(worked, HEADER, PROMPT, reply(1), ANSWER, reply(2)) == ["unreported tool"]


def test_a_routing_call_with_equal_counts_does_not_take_a_replys_place(world):
    generate(world, 1, {"text": "{}"}, model="lite", tools=False)
    generate(world, 1, {"text": "Done"})
    told = {"event.name": "gemini_cli.api_response", "input_token_count": 101}
    events = (
        {"hrTime": None, "attributes": told | {"output_token_count": 1, "model": model}}
        for model in ("lite", "flash")
    )
    assert judge(world, HEADER, reply(1), beside={"telemetry": jsonl(*events)}) == []
