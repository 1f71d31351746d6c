"""Each call on the Responses socket is an exchange of its own."""

import pytest

from seamwitness.log import rows
from seamwitness.wire import canonical
from seamwitness.wire.sockets.errors import UNCLEAR
from seamwitness.wire.sockets.responses import OVERTAKEN
from wire.kit import ARGUMENTS, RESPONSE_EVENTS, answer, ask, item_event, responses, rpc, sse
from wire.socket_kit import RESPONSES_URL, Talk, body_of, create, failure, lifecycle, request_body

OUTPUT = {"type": "function_call_output", "call_id": "call_0", "output": "a.txt"}
TOOLS = [{"type": "function", "name": "bash"}]


@pytest.fixture
def talk():
    return Talk(RESPONSES_URL, [("authorization", "Bearer hunter2-hunter2")])


def test_a_call_has_the_rows_that_it_would_have_over_http(talk):
    sent = create(input=[OUTPUT], tools=TOOLS)
    talk.client(sent)
    talk.server(*RESPONSE_EVENTS)
    [seen] = talk.end()
    request, handshake = seen.request, talk.handshake.row
    assert (request.method, request.api, request.model) == ("WS", "openai.responses", "m")
    assert (request.host, request.target) == ("api.openai.com", handshake.target)
    assert request.credentials == handshake.credentials != {}
    assert seen.entries[0].content == RESPONSES_URL
    assert (request.tools, request.tool_count) == (ask(RESPONSES_URL, sent).row.tools, 1)
    assert [(r.id, r.digest) for r in seen.results] == [("call_0", canonical.result("a.txt"))]
    assert (request.body, seen.response.body) == (request_body(sent), body_of(*RESPONSE_EVENTS))
    assert (seen.response.status, seen.response.outcome) == (101, "complete")
    over_http = answer(responses(), sse(*RESPONSE_EVENTS))
    assert (seen.call, seen.tool_calls) == (over_http.call, over_http.tool_calls)
    assert seen.tool_calls[0].arguments == canonical.arguments(ARGUMENTS)
    assert talk.own.entries == []


def test_only_the_events_that_complete_something_wait_for_a_commit(talk):
    talk.client(create())
    due = [[type(row) for row in talk.server(event)] for event in RESPONSE_EVENTS]
    assert due == [[], [], [], [], [rows.ToolCall], [], [rows.Response]]


def test_a_prewarm_is_a_completed_call_without_output(talk):
    talk.client(create(generate=False))
    usage = {"input_tokens": 9, "output_tokens": 0, "total_tokens": 9}
    talk.server(lifecycle("created"), lifecycle("completed", output=[], usage=usage))
    [seen] = talk.end()
    assert (seen.call.stop_reason, seen.call.output_tokens) == ("completed", 0)
    assert (seen.call.text, seen.tool_calls, seen.response.unparsed) == (None, [], None)


def test_lanes_run_side_by_side_and_each_in_order(talk):
    talk.client(create(stream_id="a"), create(stream_id="b"), create(stream_id="a"), create())
    text = item_event("output_text.delta")
    talk.server(lifecycle("created", "b1", "b"), lifecycle("created", "a1", "a"))
    talk.server(text | {"stream_id": "b", "delta": "B"}, text | {"stream_id": "a", "delta": "A"})
    talk.server(lifecycle("completed", "a1", "a"), lifecycle("completed", "plain"))
    talk.server(lifecycle("completed", "a2", "a"), lifecycle("completed", "b1", "b"))
    calls = [seen.call for seen in talk.end()]
    assert [call.response_id for call in calls] == ["a1", "b1", "a2", "plain"]
    assert [call.text for call in calls[:2]] == [canonical.digest("A"), canonical.digest("B")]


@pytest.mark.parametrize(("stated", "status"), [(429, 429), (None, 101), (200, 101), ("x", 101)])
def test_an_error_ends_the_call_with_the_status_that_it_states(talk, stated, status):
    talk.client(create(), create())
    talk.server(failure(stated, code="slow_down"), lifecycle("completed"))
    refused, second = talk.end()
    assert (refused.response.status, refused.call.error) == (status, "slow_down")
    assert (second.call.response_id, second.call.error) == ("resp_1", None)


@pytest.mark.parametrize("nonsense", [{"type": "nonsense"}, b"{nonsense"])
def test_the_error_for_another_message_does_not_write_a_call_off(talk, nonsense):
    talk.client(nonsense, create())
    talk.server(failure(400), RESPONSE_EVENTS[0])
    talk.client(nonsense)
    talk.server(failure(400), *RESPONSE_EVENTS[1:])
    [seen] = [seen for seen in talk.end() if not seen.request.unparsed]
    assert (seen.response.status, seen.response.body) == (101, body_of(*RESPONSE_EVENTS))


PROCESSED = {"type": "response.processed", "response_id": "resp_0"}
"""Codex sends it, and nothing answers it."""


@pytest.mark.parametrize(
    ("status", "code"), [(429, "slow_down"), (400, "previous_response_not_found")]
)
def test_a_message_without_an_answer_does_not_take_the_providers_refusal(talk, status, code):
    talk.client(PROCESSED, create())
    talk.server(failure(status, code=code))
    [seen] = talk.end()
    assert (seen.response.status, seen.call.error) == (status, code)
    assert (seen.response.outcome, seen.response.unparsed) == ("complete", None)


def test_a_request_that_the_server_passes_over_was_refused(talk):
    talk.client(PROCESSED, create())
    talk.server(failure(400))
    talk.client(create(input="again"))
    talk.server(lifecycle("created"), failure(400))
    assert [(s.response.status, s.response.unparsed, s.call.response_id) for s in talk.calls] == [
        (400, None, None),
        (101, None, "resp_1"),
    ]


@pytest.mark.parametrize("nonsense", [{"type": "nonsense"}, b"", rpc(method="tools/list")])
@pytest.mark.parametrize("sequence_number", [None, 0])
@pytest.mark.parametrize("begun", [0, 2])
def test_leaving_on_a_provoked_error_is_not_excused(talk, nonsense, sequence_number, begun):
    talk.client(create())
    talk.server(*RESPONSE_EVENTS[:begun])
    talk.client(nonsense)
    talk.server(failure(400) | {"sequence_number": sequence_number})
    response = talk.end()[0].response
    assert (response.status, response.unparsed) == (101, UNCLEAR)


@pytest.mark.parametrize("lane", [{}, {"stream_id": "no good"}])
def test_the_refusal_of_a_later_request_leaves_the_running_call_alone(talk, lane):
    talk.client(create())
    talk.server(*RESPONSE_EVENTS[:2])
    talk.client(create(**lane))
    talk.server(failure(400), *RESPONSE_EVENTS[2:])
    running, refused = talk.end()
    assert (running.response.body, running.call.error) == (body_of(*RESPONSE_EVENTS), None)
    assert refused.response.status == 400


def test_responses_that_overlap_on_one_lane_are_not_trusted(talk):
    talk.server(lifecycle("created"), lifecycle("created", "resp_2"))
    assert talk.end()[0].response.unparsed == OVERTAKEN


def test_a_failure_that_repeats_an_error_is_not_the_next_calls(talk):
    talk.client(create(), create())
    talk.server(lifecycle("created"), failure() | {"sequence_number": 1}, lifecycle("failed"))
    talk.server(lifecycle("completed", "resp_2"))
    assert [seen.call.response_id for seen in talk.end()] == ["resp_1", "resp_2"]


def test_the_successor_of_a_steered_response_is_a_call_that_the_server_began(talk):
    queued = create(previous_response_id="older")
    talk.client(create(), queued)
    talk.server(lifecycle("created"))
    talk.client({"type": "response.steer", "previous_response_id": "resp_1", "input": "stop"})
    talk.server({"type": "response.steer.accepted", "steer": {"previous_response_id": "resp_1"}})
    talk.server(
        lifecycle("incomplete"), lifecycle("created", "auto", previous_response_id="resp_1")
    )
    talk.server(lifecycle("completed", "auto"), lifecycle("completed", "resp_2"))
    assert [(s.request.body, s.call.response_id) for s in talk.end()[1:]] == [
        (request_body(queued), "resp_2"),
        (request_body(), "auto"),
    ]


def test_injected_results_go_on_the_sockets_own_exchange(talk):
    talk.client({"type": "response.inject", "response_id": "resp_1", "input": [OUTPUT]})
    assert talk.end() == []
    assert [result.id for result in talk.own.results] == ["call_0"]


def test_a_cut_leaves_the_running_and_the_queued_call_incomplete(talk):
    talk.client(create(), create())
    talk.server(*RESPONSE_EVENTS[:4])
    running, queued = talk.end("upstream")
    assert {(s.response.outcome, s.response.cause) for s in (running, queued)} == {
        ("incomplete", "upstream")
    }
    assert [(call.id, call.partial) for call in running.tool_calls] == [("call_1", True)]
    assert (running.call.response_id, queued.call.response_id) == ("resp_1", None)


def test_a_call_whose_end_was_unreadable_does_not_swallow_the_next(talk):
    talk.client(create())
    talk.server(*RESPONSE_EVENTS[:2], b'{"type": "response.completed", ')
    talk.client(create())
    talk.server(lifecycle("created", "resp_2"), lifecycle("completed", "resp_2"))
    first, second = talk.end()
    assert (first.response.outcome, first.call.text) == ("incomplete", None)
    assert first.response.unparsed
    assert (second.call.response_id, second.response.unparsed) == ("resp_2", None)


def test_the_sockets_credential_is_masked_in_its_calls(talk):
    talk.client(create(model="hunter2-hunter2"))
    talk.server(item_event("output_text.delta", delta="it is hunter2-hunter2"))
    [seen] = talk.end()
    assert "hunter2" not in repr(seen.entries)
    assert seen.entries[-1].content == "it is [masked]"
