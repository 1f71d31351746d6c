"""Calls on a WebSocket, the socket itself, and gRPC."""

import pytest

from replies import message
from seamwitness.log import rows
from world import request, rules, says

CALL = {"response_id": "msg_1"}
TEXT = {"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}
TOOL = {"type": "function_call", "call_id": "call_1", "name": "bash", "arguments": "{}"}


def respond(socket, id, *output, tokens=0):
    socket.client({"type": "response.create", "model": "m", "input": []})
    usage = {"input_tokens": 9, "output_tokens": tokens}
    whole = {"id": id, "object": "response", "status": "completed", "output": list(output)}
    socket.server({"type": "response.completed", "response": whole | {"usage": usage}})


def test_each_call_on_an_open_socket_must_be_reported_but_a_prewarm(world):
    socket = world.socket()
    respond(socket, "resp_0")
    respond(socket, "resp_1", TEXT, tokens=4)
    line = {"response_id": "resp_1", "output_tokens": 4, "status": "ok"}
    report = world.report(line, close=False, must_report=["llm", "http"])
    assert (says(report), rules(report)) == ([], ["prewarm"])
    assert (report.usage.calls, report.usage.input_tokens) == (2, 18)
    assert says(world.report(line | {"output_tokens": 3})) == ["contradicted llm output_tokens"]
    assert says(world.report()) == ["unreported llm"]


@pytest.mark.parametrize(("output", "tokens"), [([TEXT], 0), ([TOOL], 0), ([], 1)])
def test_a_call_with_any_output_is_no_prewarm(world, output, tokens):
    respond(world.socket(), "resp_0", *output, tokens=tokens)
    assert "unreported llm" in says(world.report())


def test_prewarms_have_a_cap(world):
    socket = world.socket()
    for number in range(101):
        respond(socket, f"resp_{number}")
    assert says(world.report()) == ["gap over_cap"]


def test_a_socket_on_a_host_that_the_agent_may_own_is_a_gap(world):
    respond(world.socket("mine.example"), "resp_1", TEXT, tokens=4)
    assert says(world.report({"response_id": "resp_1"})) == ["gap unknown_host"]


def test_data_on_a_providers_socket_that_holds_no_call_is_unrecognised(world):
    world.call(message())
    socket = world.socket(path="/v1/something-new")
    socket.client(b"", kind="ping")
    socket.server({"hello": 1})
    assert says(world.report(CALL, close=False)) == []
    socket.client({"prompt": "Hello"})
    assert says(world.report(CALL, close=False)) == ["gap unrecognised"]
    socket.close()
    assert says(world.report(CALL)) == ["gap unrecognised"]


def test_a_socket_is_a_write_once_the_client_sends_data(world):
    world.call(message())
    world.socket("feed.example", "/").server(b"news")
    world.socket("chat.example", "/").client(b"12345", b"678")
    report = world.report(CALL)
    assert says(report) == []
    assert [
        (t.host, t.writes, t.reads, t.bytes_sent, t.bytes_received) for t in report.other_traffic
    ] == [
        ("chat.example", 1, 0, 8, 0),
        ("feed.example", 0, 1, 0, 4),
    ]


@pytest.mark.parametrize("ended", [True, False])
def test_grpc_is_a_gap_on_any_host_and_may_be_a_reported_call(world, ended):
    exchange = world.begin(
        request("POST", "any.example", api="grpc", unparsed="gRPC", streamed=True)
    )
    if ended:
        world.add(exchange, rows.Response(status=200, outcome="complete"))
    assert says(world.report(close=False, later=600)) == ["gap unparsed"]
    assert says(world.report(CALL | {"model": "m"}, close=False)) == ["gap unparsed"]


def test_a_request_that_left_before_it_could_be_read_is_a_gap(world):
    world.call(message())
    world.begin(
        request("POST", "any.example", streamed=True, unparsed="still open"),
        rows.Response(status=200, outcome="complete"),
    )
    assert says(world.report(CALL)) == ["gap unparsed"]


def test_a_streamed_export_is_plain_traffic(world):
    world.call(message())
    piece = rows.Message(sender="client", type="data", sha256="0", size=30)
    start, route = rows.Body(sha256="0", size=0), "/opentelemetry.proto.collector.*"
    world.begin(
        request("POST", "otel.example", route=route, streamed=True, body=start),
        rows.Messages(messages=[piece]),
        rows.Response(status=200, outcome="complete", request_body=rows.Body(sha256="1", size=30)),
    )
    report = world.report(CALL)
    assert (says(report), report.other_traffic[0].bytes_sent) == ([], 30)


def test_a_transcription_may_be_reported_and_need_not_be(world):
    world.call(message())
    done = "conversation.item.input_audio_transcription.completed"
    usage = {"type": "tokens", "input_tokens": 7, "output_tokens": 2}
    socket = world.socket(path="/v1/realtime")
    socket.server({"type": done, "item_id": "item_1", "transcript": "Hi", "usage": usage})
    report = world.report(CALL)
    assert (says(report), report.usage.calls) == ([], 2)
    assert says(world.report(CALL, {"response_id": "item_1", "output_tokens": 2})) == []
    lie = {"response_id": "item_1", "output_tokens": 1}
    assert says(world.report(CALL, lie)) == ["contradicted llm output_tokens"]
    world.open_run()
    world.call(message("msg_2"))
    socket = world.socket("mine.example", "/v1/realtime")
    socket.server({"type": done, "item_id": "msg_3", "transcript": "Hi", "usage": usage})
    lines = [{"response_id": "msg_2"}, {"response_id": "msg_3", "text": "Hi"}]
    assert says(world.report(lines[0])) == []
    assert says(world.report(*lines)) == ["gap unknown_host"]


def test_an_empty_realtime_response_is_no_prewarm(world):
    whole = {"id": "resp_1", "object": "realtime.response", "status": "completed", "output": []}
    socket = world.socket(path="/v1/realtime")
    socket.client({"type": "response.create"})
    socket.server(*({"type": f"response.{end}", "response": whole} for end in ("created", "done")))
    assert says(world.report()) == ["unreported llm"]
