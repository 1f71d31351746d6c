import itertools

import pytest

from ledgers.ledger_samples import LINES, claims, database, jsonl, read, said
from seamwitness.ledgers.claims import McpClaim, ToolClaim
from seamwitness.wire import canonical

LS = {"command": "ls"}


def call(id="toolu_1", name="bash", arguments=LS):
    return {"id": id, "name": name, "arguments": arguments}


def reply(id, *calls):
    return {"response_id": id, "tool_calls": list(calls)}


def tool(id="toolu_1", **fields):
    return {"type": "tool", "tool_call_id": id, "name": "bash", "arguments": LS, **fields}


def outcome(id, result):
    return {"type": "tool", "tool_call_id": id, "result": result}


def tools(found):
    return [claim for claim in found if isinstance(claim, ToolClaim)]


def pairs(found):
    """Each call's reply and result."""
    results = {canonical.result(text): text for text in "xyz"}
    return [
        (claim.issued_by and claim.issued_by.response_id, results.get(claim.result))
        for claim in tools(found)
    ]


@pytest.mark.parametrize(
    "item",
    [
        call("c"),
        {"type": "tool_use", "id": "c", "name": "bash", "input": LS},
        {
            "type": "function",
            "id": "c",
            "function": {"name": "bash", "arguments": '{"command":"ls"}'},
        },
        {"type": "function_call", "status": "completed", "call_id": "c", **call("fc_1")},
    ],
)
def test_each_shape_of_a_listed_call_merges_with_its_result(item):
    first, claim = claims(reply("m", item), outcome("c", "x") | {"status": "error"})
    assert (claim.tool_call_id, claim.name, claim.status) == ("c", "bash", "error")
    assert claim.arguments == canonical.arguments(LS)
    assert claim.issued_by is first
    assert claim.places == ["a:1", "a:2"]


def test_a_call_may_be_answered_under_its_item_id():
    found = claims(reply("m", call("fc_1") | {"call_id": "c"}), outcome("fc_1", "x"))
    assert pairs(found) == [("m", "x")]
    assert found[1].tool_call_id == "c"


@pytest.mark.parametrize("apart", [False, True])
def test_three_reports_of_an_mcp_call_merge_in_any_order(apart):
    lines = [
        reply("m", call(name="mcp__files__read")),
        tool(type="mcp", name="read", server="files", status="ok"),
        outcome("toolu_1", "x"),
    ]
    for order in itertools.permutations(lines):
        files = [jsonl([line]) for line in order] if apart else [jsonl(order)]
        [claim] = tools(said(read(*files)))
        assert isinstance(claim, McpClaim)
        assert (claim.name, claim.server, claim.status) == ("read", "files", "ok")
        assert pairs([claim]) == [("m", "x")]


@pytest.mark.parametrize(
    "line",
    [
        tool(name="other"),
        tool(arguments={"command": "rm"}),
        tool(type="mcp", name="other"),
        tool("toolu_2"),
    ],
)
def test_parts_that_disagree_stay_apart(line):
    assert pairs(claims(reply("m", call()), line)) == [("m", None), (None, None)]


def test_a_second_different_result_reaches_the_diff():
    found = claims(reply("m", call()), outcome("toolu_1", "x"), outcome("toolu_1", "y"))
    assert pairs(found) == [("m", "x"), (None, "y")]
    assert found[2].name == "bash"


def test_a_line_at_the_start_and_one_at_the_end_are_one_call():
    assert pairs(claims(tool(), outcome("toolu_1", "x"))) == [(None, "x")]


def test_a_second_run_under_one_id_is_a_second_claim():
    assert len(claims(tool(result="x", time=1773489600), tool(result="x", time=1773489660))) == 2


@pytest.mark.parametrize("id", ["0", "bash"])
def test_an_id_reused_in_every_reply_goes_to_the_nearest(id):
    a, b, c = (reply(name, call(id)) for name in "abc")
    found = claims(a, b, outcome(id, "x"), c, outcome(id, "x"))
    assert pairs(found) == [("a", None), ("b", "x"), ("c", "x")]


def test_equal_runs_under_a_counter_are_no_repeats():
    ran = tool("0", result="x")
    assert len(tools(claims({"response_id": "a"}, ran, {"response_id": "b"}, ran))) == 2


def test_a_reused_id_across_tables_pairs_in_order():
    replies = [reply(name, call("0")) for name in "abc"]
    data = database(replies=replies, runs=[outcome("0", text) for text in "xyz"])
    assert pairs(said(read(data))) == [("a", "x"), ("b", "y"), ("c", "z")]


def test_without_ids_the_earliest_equal_call_is_taken():
    replies = reply("a", call(None)), reply("b", call("toolu_2")), reply("c", call(None))
    found = claims(*replies, tool(None, result="x"), tool(None, result="y"), tool("toolu_2"))
    assert pairs(found) == [("a", "x"), ("b", None), ("c", "y")]


def test_a_rotated_copy_adds_places_and_no_claims():
    ledger = read(jsonl(LINES[:2]), jsonl(LINES[:2]))
    assert [claim.places for claim in ledger.claims] == [
        ["a:1", "b:1"],
        ["a:1", "a:2", "b:1", "b:2"],
    ]


@pytest.mark.parametrize("cut", [slice(0, 1), slice(1, 2)])
def test_copies_that_overlap_in_part(cut):
    whole, part = jsonl(LINES[:2]), jsonl(LINES[cut])
    assert said(read(part, whole)) in (said(read(whole)), said(read(whole))[::-1])
    assert said(read(whole, part)) == said(read(whole))


@pytest.mark.parametrize("line", [{"input_tokens": 1}, tool(None, result="x"), *LINES[2:]])
def test_lines_without_an_id_are_never_merged(line):
    assert len(claims(line, line)) == 2


def test_different_lines_with_one_response_id_stay_two_claims():
    assert len(claims({"response_id": "a", "model": "x"}, {"response_id": "a", "model": "y"})) == 2
    assert len(claims(reply("a", call()), reply("a", call("toolu_2")))) == 4
