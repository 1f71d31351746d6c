import json
from datetime import UTC, datetime

import pytest
from mcp.types import CallToolResult, ImageContent, TextContent

from ledgers.ledger_samples import DIGEST, FORMS, claims, gaps, read, read_lines, said
from seamwitness.errors import SeamwitnessError
from seamwitness.wire import canonical

NOON = datetime(2026, 3, 14, 12, tzinfo=UTC)
TRACE = f"{'1' * 32}-{'2' * 16}"
TOOL = {"type": "tool", "name": "t", "arguments": {}}
USAGE = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5}
MESSAGE = {
    "type": "message",
    "id": "msg_1",
    "role": "assistant",
    "model": "claude-x-20260101",
    "stop_reason": "tool_use",
    "content": [
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": "toolu_1", "name": "bash", "input": {"command": "ls"}},
    ],
    "usage": USAGE,
}


@pytest.mark.parametrize(
    ("field", "expected", "spellings"),
    [
        ("input_tokens", 1234, [1234.0, "1234", " 1234 ", "1234,0", "1,234", "1.234", "1 234.00"]),
        ("total_tokens", 52, [52, "52"]),
        ("input_tokens", None, [None, "", float("nan")]),
        ("evidence_hash", DIGEST, [DIGEST.upper(), f"sha256:{DIGEST}", f"SHA256:{DIGEST}"]),
        ("status", "ok", ["OK", "Success", "completed", 200, "200 OK", 204.0]),
        ("status", "error", ["Failed", "timed out", 529, "404"]),
        ("request_id", "7", [7, 7.0, " 7"]),
        ("trace", TRACE, [TRACE, f"00-{TRACE}-01"]),
        ("text", canonical.digest(" a\n"), [" a\n"]),
        (
            "time",
            NOON,
            [
                *("2026-03-14 12:00", "2026-03-14T13:00:00+01:00", "2026-03-14t12:00:00,000z"),
                *("2026-03-14 07:00:00-0500", "2026-03-14T12:00:00.000000000Z"),
                *(1773489600, "1773489600.0", 1773489600_000),
            ],
        ),
    ],
)
def test_spellings(field, expected, spellings):
    for spelling in spellings:
        [claim] = claims({"response_id": "a", field: spelling})
        assert getattr(claim, field) == expected, spelling


@pytest.mark.parametrize(
    "time",
    [
        *("01/02/2026 12:00", "12:00", "2026-03-14 12:00 CST", "Mar 14 2026 13:00 GMT+0100"),
        *("20260314", "soon", 46095.5, 10**40, "9999-12-31T23:59:59-12:00", [], True),
    ],
)
def test_a_doubtful_time_is_not_guessed_and_loses_no_claim(time):
    ledger = read_lines({"response_id": "a", "time": time})
    assert [claim.time for claim in said(ledger)] == [None]
    assert ledger.ignored_fields == [
        "time that is neither ISO 8601 nor Unix seconds or milliseconds"
    ]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("input_tokens", bad) for bad in (-1, 1.5, True, "SECRET", "1,000", 10**30, [1])),
        *(("status", bad) for bad in ("SECRET", 0, True)),
        ("is_error", "SECRET"),
        ("request_sha256", "SECRET"),
        ("model", {"SECRET": 1}),
        ("usage", {"SECRET": 1}),
        ("response", {"SECRET": 1}),
        ("tool_calls", "SECRET"),
        ("tool_calls", [{"name": "SECRET"}]),
        ("tool_calls", ["SECRET"]),
    ],
)
def test_a_bad_value_is_a_gap_that_names_its_field(field, value):
    ledger = read_lines({"response_id": "a", field: value}, strict=True)
    assert [claim.response_id for claim in ledger.claims] == ["a"]
    assert gaps(ledger)["a:1"].startswith(field)
    assert "SECRET" not in gaps(ledger)["a:1"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"model": "m"}, "lacks response_id, request_id, a digest or token counts"),
        ({"name": "t", "arguments": {}}, "needs a type"),
        ({"type": "tool", "name": "t"}, "lacks arguments"),
        ({"type": "mcp", "arguments": {}}, "lacks name"),
        ({"type": "tool", "tool_call_id": "x", "result": "r"}, "lacks name and arguments"),
        (TOOL | {"arguments": "{'a': 1}"}, "Python dict"),
        ({"type": "http", "method": "GET"}, "lacks url"),
        ({"type": "http", "method": "GET", "url": "/a"}, "not a whole URL"),
    ],
)
def test_a_line_without_its_required_fields_is_no_claim(line, cause):
    ledger = read_lines(line, strict=True)
    assert ledger.claims == []
    assert cause in ledger.unreadable[0].reason


@pytest.mark.parametrize("failure", [{"status": "error"}, {"is_error": True}, {"status_code": 529}])
def test_a_failed_model_call_needs_nothing_else(failure):
    assert [claim.status for claim in claims(failure)] == ["error"]


def test_columns_are_mapped_and_unknown_ones_listed():
    line = {"Msg": "a", "status": "billed", "cost": 1, "promptTokens": 3, "server": "s"}
    for write in FORMS.values():
        ledger = read(write([line]), columns={"msg": "response_id", "status": ""})
        assert [(claim.response_id, claim.input_tokens) for claim in said(ledger)] == [("a", 3)]
        assert ledger.ignored_fields == ["cost", "llm.server", "status"]
    with pytest.raises(SeamwitnessError, match="cannot map the column msg to reply"):
        read(b"", columns={"msg": "reply"})


@pytest.mark.parametrize(
    ("line", "field"),
    [
        ({"input_tokens": 1, "prompt_tokens": 2}, "input_tokens"),
        (TOOL | {"status": "ok", "is_error": True}, "status"),
        (TOOL | {"status": "ok", "result": {"content": [], "isError": True}}, "status"),
    ],
)
def test_a_line_that_contradicts_itself_is_a_gap(line, field):
    assert gaps(read_lines(line))["a:1"].startswith(field)


def test_an_empty_result_is_claimed_in_json_but_not_in_a_cell():
    line = TOOL | {"result": ""}
    results = [said(read(write([line])))[0].result for write in FORMS.values()]
    assert results == [canonical.result(""), canonical.result(""), None, None]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("by_alias", [False, True])
def test_a_dumped_mcp_result_is_unwrapped(form, by_alias):
    image = {"type": "image", "data": "AA==", "mimeType": "image/png"}
    content = [TextContent(type="text", text="no"), ImageContent.model_validate(image)]
    dumped = CallToolResult(content=content, is_error=True).model_dump(by_alias=by_alias)
    [claim] = said(read(FORMS[form]([TOOL | {"type": "mcp", "result": dumped}])))
    assert claim.result == canonical.result([{"type": "text", "text": "no"}, image])
    assert claim.status == "error"


@pytest.mark.parametrize(
    "result", [{"content": "a"}, {"content": ["a"]}, {"content": [], "path": "p"}]
)
def test_other_results_with_a_content_stay_whole(result):
    assert claims(TOOL | {"result": result})[0].result == canonical.result(result)


@pytest.mark.parametrize(
    ("url", "target"),
    [
        ("https://u:p@Example.com:8443", "/"),
        ("http://example.com/é b?q=%20#x", "/%C3%A9%20b?q=%20"),
    ],
)
def test_a_url_is_read_as_it_is_sent(url, target):
    [claim] = claims({"type": "HTTP", "method": "get", "url": url, "status": 404})
    assert (claim.method, claim.host, claim.status_code) == ("GET", "example.com", 404)
    assert claim.target == canonical.digest(target)


@pytest.mark.parametrize("form", FORMS)
def test_a_dumped_response(form):
    reply, call = said(read(FORMS[form]([{"response": MESSAGE}])))
    assert (reply.response_id, reply.input_tokens, reply.cache_read_tokens) == ("msg_1", 100, 90)
    assert reply.text == canonical.digest("Looking.")
    assert (call.tool_call_id, call.name, call.issued_by) == ("toolu_1", "bash", reply)


@pytest.mark.parametrize("dumped", [{"usage": USAGE}, {"response": MESSAGE}])
def test_flat_counts_beside_dumped_ones(dumped):
    for honest in (10, 100):
        assert claims(dumped | {"input_tokens": honest})[0].input_tokens == honest
    ledger = read_lines(dumped | {"input_tokens": 7})
    assert ledger.claims[0].input_tokens == 7
    assert gaps(ledger)["a:1"].startswith("input_tokens disagrees")


@pytest.mark.parametrize(
    ("model", "agrees"),
    [
        ("claude-x", True),
        ("claude-x-latest", True),
        ("claude", False),
        ("claude-x-20250101", False),
    ],
)
def test_a_flat_model_may_be_the_alias_of_the_dumped_one(model, agrees):
    ledger = read_lines({"model": model, "response": MESSAGE})
    assert ledger.claims[0].model == model
    assert (ledger.unreadable == []) == agrees


def test_calls_both_listed_and_dumped_merge_only_when_they_agree():
    call = {"id": "toolu_1", "name": "bash", "arguments": {"command": "ls"}}
    assert len(claims({"response": MESSAGE, "tool_calls": [call]})) == 2
    assert len(claims({"response": MESSAGE, "tool_calls": [call | {"arguments": {}}]})) == 3


@pytest.mark.parametrize(
    "odd", [None, True, -1, 1e400, 10**400, "", "\ud800", "http://[", "{", [], [[]], [{}], {"": {}}]
)
def test_no_value_in_any_field_raises(odd):
    names = "type time status status_code is_error trace response_id input_tokens evidence_hash"
    names += " text usage response tool_calls tool_call_id name arguments result server method url"
    lines = [
        {"type": kind, "request_id": "a", name: odd}
        for kind in ("llm", "tool", "mcp", "http")
        for name in names.split()
    ]
    call = {"name": "t", "arguments": {}}
    lines += [{"tool_calls": [call | {name: odd}]} for name in [*names.split(), "id", "function"]]
    lines += [{"response": MESSAGE | {name: odd}} for name in MESSAGE]
    lines += [{"usage": USAGE | {name: odd}} for name in USAGE]
    lines += [TOOL | {"result": {"content": [{"type": odd}], "isError": odd}}]
    ledger = read(json.dumps(lines).encode())
    assert ledger.claims
    assert all(gap.reason.isprintable() for gap in ledger.unreadable)
