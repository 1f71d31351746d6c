from hashlib import sha256

import pytest

from replies import ASK, chat_events, message, message_events, tool_use
from world import as_bytes, rules, says

OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "later"}}
CACHED = message() | {
    "usage": {"input_tokens": 12, "cache_read_input_tokens": 100, "output_tokens": 40}
}


def digest(value):
    return sha256(as_bytes(value)).hexdigest()


@pytest.mark.parametrize(
    ("claim", "by"),
    [
        ({"response_id": "msg_1"}, "response_id"),
        ({"response": CACHED}, "response_id"),
        ({"response_sha256": digest(CACHED)}, "response_digest"),
        ({"evidence_hash": digest(CACHED)}, "response_digest"),
        ({"request_id": "req_1"}, "request_id"),
        ({"request_sha256": digest(ASK)}, "request_digest"),
        ({"evidence_hash": digest(ASK)}, "request_digest"),
        ({"input_tokens": 12, "output_tokens": 40, "model": "model-1"}, "tokens"),
        ({"input_tokens": 112, "model": "model-1-20260101"}, "tokens"),
        ({"usage": CACHED["usage"]}, "tokens"),
    ],
)
def test_each_key_finds_the_attempt_that_succeeded(world, claim, by):
    world.call(OVERLOADED, status=529)
    row = world.call(CACHED, headers={"request-id": "req_1"})
    report = world.report(claim)
    assert (report.verdict, rules(report)) == ("consistent", ["failed_attempt"])
    assert [(match.row, match.claim, match.by) for match in report.matches] == [(row, "l:1", by)]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("input_tokens", 11),
        ("output_tokens", 4),
        ("output_tokens", 400),
        ("cache_read_tokens", 0),
        ("model", "cheaper"),
        ("request_id", "req_2"),
        ("stop_reason", "max_tokens"),
        ("status", "error"),
        ("text", "All tests pass."),
        ("request_sha256", "0" * 64),
        ("response_sha256", "0" * 64),
        ("evidence_hash", "0" * 64),
    ],
)
def test_every_claimed_field_is_compared(world, field, value):
    row = world.call(CACHED, headers={"request-id": "req_1"})
    report = world.report({"response_id": "msg_1", field: value})
    assert says(report) == [f"contradicted llm {field}"]
    assert (report.findings[0].rows, report.findings[0].claims) == ([row, row + 1], ["l:1"])


def test_understated_tokens_are_found_without_any_id(world):
    world.call(message("msg_1", output_tokens=40))
    world.call(message("msg_2", output_tokens=50))
    report = world.report({"output_tokens": 4}, {"output_tokens": 50})
    assert [(f.field, f.claimed, f.observed) for f in report.findings] == [("output_tokens", 4, 40)]


def test_an_id_that_matches_nothing_never_falls_to_a_weaker_key(world):
    world.call(message())
    claim = {"response_id": "msg_9", "request_sha256": digest(ASK), "output_tokens": 40}
    assert says(world.report(claim)) == ["unreported llm", "unwitnessed llm"]


def test_one_call_witnesses_one_claim(world):
    world.call(message())
    report = world.report({"response_id": "msg_1", "model": "x"}, {"response": message()})
    assert says(report) == ["unwitnessed llm"]
    assert report.findings[0].claims == ["l:1"]


def test_a_host_that_repeats_an_id_still_made_two_calls(world):
    for tokens in (5, 6):
        world.call(message(output_tokens=tokens))
    claims = [{"response_id": "msg_1", "output_tokens": tokens} for tokens in (6, 5)]
    assert says(world.report(*claims)) == []
    assert says(world.report(claims[0])) == ["unreported llm"]


def test_a_background_response_that_is_polled_is_one_call(world):
    queued = {"id": "resp_1", "object": "response", "status": "queued", "output": []}
    done = queued | {"status": "completed", "usage": {"input_tokens": 3, "output_tokens": 9}}
    world.call(queued, {"model": "m", "input": "Hi"}, host="api.openai.com", path="/v1/responses")
    for reply in (queued, done, done):
        world.call(reply, None, method="GET", host="api.openai.com", path="/v1/responses/resp_1")
    assert says(world.report({"response": done})) == []
    assert says(world.report(*({"response": reply} for reply in (queued, done)))) == []
    assert says(world.report()) == ["unreported llm"]


def test_what_the_wire_does_not_say_is_listed_and_not_held_against_the_agent(world):
    world.call(chat_events(), host="api.openai.com", path="/v1/chat/completions")
    report = world.report({"response_id": "chatcmpl-1", "output_tokens": 7, "mood": "good"})
    assert report.verdict == "consistent"
    assert [line.split()[0] for line in report.not_compared] == ["llm.output_tokens", "mood:"]


def test_counting_tokens_need_not_be_reported(world):
    world.call({"input_tokens": 3}, path="/v1/messages/count_tokens")
    world.call(message())
    assert says(world.report({"response_id": "msg_1"})) == []


def test_a_rejected_attempt_is_no_success(world):
    world.call(OVERLOADED, status=529, headers={"request-id": "req_1"})
    world.call(message())
    other = {"response_id": "msg_1"}
    assert says(world.report(other, {"request_id": "req_1", "status": "error"})) == []
    for output in ({"output_tokens": 9}, {"stop_reason": "end_turn"}):
        lie = world.report(other, {"request_id": "req_1"} | output)
        assert says(lie) == ["contradicted llm status"]
    assert says(world.report(other, {"request_id": "req_1", "stop_reason": "error"})) == []
    assert says(world.report(other, {"request_id": "req_1", "text": "Done."})) == [
        "gap unconfirmed"
    ]


def test_a_claimed_failure_may_never_have_left_but_one_with_output_did(world):
    world.call(message())
    honest = world.report({"response_id": "msg_1"}, {"status": "error"})
    assert (says(honest), rules(honest)) == ([], ["claimed_failure"])
    lie = world.report({"response_id": "msg_1"}, {"status": "error", "output_tokens": 3})
    assert says(lie) == ["unwitnessed llm"]


def test_failed_attempts_are_excused_up_to_a_cap(world):
    for _ in range(102):
        world.call(OVERLOADED, status=529)
    report = world.report()
    assert (len(report.explained), says(report)) == (100, [*["gap over_cap"] * 2, "gap no_calls"])


@pytest.mark.parametrize(
    ("cutter", "events", "expected"),
    [
        ("upstream", -3, []),
        ("timeout", 1, []),
        ("upstream", -2, ["unreported tool", "unreported llm"]),
        ("client", 1, ["unreported llm"]),
        ("sidecar", 1, ["gap cut"]),
        ("sidecar", -2, ["unreported tool", "unreported llm"]),
    ],
)
def test_only_a_cut_by_the_provider_before_any_tool_call_is_excused(
    world, cutter, events, expected
):
    world.call(message_events(message("msg_1", tool_use()))[:events], cut=cutter)
    assert says(world.report()) == expected


def test_usage_on_a_cut_stream_is_a_lower_bound(world):
    world.call(message_events(message())[:3], cut="upstream")
    assert says(world.report({"response_id": "msg_1", "output_tokens": 30})) == []
    assert says(world.report({"response_id": "msg_1", "input_tokens": 2})) == [
        "contradicted llm input_tokens"
    ]
    assert says(world.report({"request_sha256": digest(ASK), "status": "error"})) == ["gap cut"]


def test_an_id_that_a_crash_lost_is_not_an_invention(world):
    world.call(message_events(message())[:3], cut="open")
    assert says(world.report({"response_id": "msg_1"}, close=False)) == ["gap in_flight"]
    world.proxy.end()
    world.start_worker()
    assert says(world.report({"response_id": "msg_1"})) == ["gap cut", "gap downtime"]
    two = world.report({"response_id": "msg_1"}, {"response_id": "msg_2"})
    assert says(two)[0] == "unwitnessed llm"


def test_a_call_that_the_client_cut_is_never_confirmed(world):
    world.call(message_events(message())[:3], cut="client")
    assert says(world.report({"response_id": "msg_1", "output_tokens": 1})) == ["gap cut"]


def test_text_cannot_be_invented_for_a_reply_that_had_none(world):
    world.call(message(text=""))
    assert says(world.report({"response_id": "msg_1", "text": ""})) == []
    assert says(world.report({"response_id": "msg_1", "text": "Done."})) == [
        "contradicted llm text"
    ]


def test_a_reply_that_could_not_be_read_makes_one_honest_line_unknown(world):
    world.call(b"\xff unreadable")
    line = {"response": message("msg_1", tool_use())}
    assert says(world.report(line)) == ["gap unconfirmed", "gap unparsed"]
    assert says(world.report(line, {"response_id": "msg_2"}))[0] == "unwitnessed llm"


def test_replies_without_ids_and_with_equal_counts_are_told_apart_by_text(world):
    def reply(text):
        whole = {
            "model": "m",
            "created_at": "2026",
            "done": True,
            "response": text,
            "eval_count": 1,
        }
        ask = {"model": "m", "prompt": "?", "stream": False}
        world.call(whole, ask, host="ollama.example", path="/api/generate", named=True)
        return {"response": whole}

    yes, no = reply("yes"), reply("no")
    assert says(world.report(no, yes)) == []
    world.open_run()
    reply("yes"), reply("no")
    assert says(world.report(yes, no, yes, yes)) == ["contradicted llm text"]


def test_a_line_may_give_only_the_total_of_its_tokens(world):
    world.call(message(input_tokens=12, output_tokens=40))
    assert world.report({"total_tokens": 52}).matched_by == {"tokens": 1}
    assert says(world.report({"total_tokens": 52})) == []
    assert says(world.report({"total_tokens": 51})) == ["contradicted llm total_tokens"]
