"""What a socket is taken for, and what holds whatever it carries."""

import copy
import random
import tracemalloc
from hashlib import sha256

import pytest

from seamwitness.log import rows
from seamwitness.wire import limits
from seamwitness.wire.sockets import calls
from wire.kit import RESPONSE_EVENTS, encode, item_event, rpc, rpc_result
from wire.socket_kit import (
    LIVE_URL,
    PROMPT,
    REALTIME_EVENTS,
    REALTIME_URL,
    RESPONSES_URL,
    SESSION,
    SETUP,
    TOOL_CALL,
    TURN_END,
    Talk,
    began,
    create,
    failure,
    lifecycle,
    request_body,
    said,
    spoken,
)

ELSEWHERE = "https://gateway.test/socket"
# Each script has one call, with one tool call.
SCRIPTS = {
    "openai.responses": [("client", create()), *(("server", e) for e in RESPONSE_EVENTS)],
    "openai.realtime": [
        ("server", SESSION),
        ("client", {"type": "response.create"}),
        *(("server", event) for event in REALTIME_EVENTS),
    ],
    "gemini.live": [
        ("client", SETUP),
        ("server", {"setupComplete": {}}),
        ("client", PROMPT),
        *(("server", message) for message in (said("Hé there"), TOOL_CALL, TURN_END)),
    ],
}


def play(talk, script, spell=encode):
    for sender, message in script:
        getattr(talk, sender)(spell(message))
    return talk.end()


@pytest.mark.parametrize("api", SCRIPTS)
@pytest.mark.parametrize("url", [ELSEWHERE, RESPONSES_URL, REALTIME_URL, LIVE_URL])
@pytest.mark.parametrize("kind", ["text", "binary"])
def test_a_call_is_known_by_its_shape_at_any_path(api, url, kind):
    [seen] = play(Talk(url, kind=kind), SCRIPTS[api])
    assert (seen.request.api, seen.response.unparsed) == (api, None)
    assert seen.request.body.size
    assert [call.name for call in seen.tool_calls] == ["bash"]


@pytest.mark.parametrize("api", SCRIPTS)
@pytest.mark.parametrize(
    "spell",
    [
        lambda value: b"\xef\xbb\xbf \n" + encode(value),
        lambda value: encode(value).decode().encode("utf-16"),
        lambda value: encode(value).replace(b'"type"', b'"\\u0074ype"'),
        lambda value: b'{"type": "decoy", ' + encode(value)[1:],
    ],
)
def test_an_odd_spelling_hides_no_call(api, spell):
    [seen] = play(Talk(ELSEWHERE), SCRIPTS[api], spell)
    assert (seen.request.api, len(seen.tool_calls)) == (api, 1)


@pytest.mark.parametrize("api", SCRIPTS)
@pytest.mark.parametrize("decoy", [SETUP, {"type": "session.update", "session": {"tools": []}}])
def test_a_decoy_hides_no_call(api, decoy):
    [seen] = play(Talk(ELSEWHERE), [("client", decoy), *SCRIPTS[api]])
    assert (seen.request.api, len(seen.tool_calls)) == (api, 1)


@pytest.mark.parametrize(
    "url", [ELSEWHERE, "https://db.test/v1/realtime?project=p", "https://survey.test/v1/responses"]
)
def test_an_unrelated_socket_is_only_hashed(url):
    talk = Talk(url)
    chatter = [
        {"type": "session.created", "session": {"id": 1}},
        {"type": "response.created", "response": {"id": "r1", "answers": []}},
        {"type": "error", "error": {"code": "nope"}},
        {"setup": {"model": "thermostat-3"}},
        {"jsonrpc": "2.0", "id": 1, "method": "eth_subscribe", "params": []},
        {"id": 1, "method": "Page.navigate", "params": {}},
        [1, "phx_join"],
        b"\x00\x01 not JSON",
    ]
    talk.client(*chatter)
    talk.server(*chatter)
    assert talk.end() == []
    assert [m.sha256 for m in talk.own.messages] == 2 * [
        sha256(encode(message)).hexdigest() for message in chatter
    ]


@pytest.mark.parametrize(
    "url",
    [
        "https://api.openai.com//v1/%72esponses/",
        "https://api.openai.com/v1/x/../Responses;a=b?c",
        "https://gateway.test/v1/realtime?model=m",
        "https://gateway.test/ws/x.BidiGenerateContentConstrained",
    ],
)
@pytest.mark.parametrize(
    "message", [b"\x00binary", b"[1]", b'{"a":' * 300 + b"1" + b"}" * 300, b"{}\n{}"]
)
def test_an_unreadable_message_on_a_models_socket_leaves_one_trace(url, message):
    talk = Talk(url)
    talk.client(b"ping", b"", message, message)
    talk.server(message)
    [seen] = talk.end()
    assert seen.request.api
    assert seen.request.unparsed
    assert (seen.request.body, seen.response.status) == (request_body(message), 101)


def test_the_answer_to_an_unreadable_request_is_read():
    script = [("client", b"?"), *SCRIPTS["openai.responses"][1:]]
    [seen] = play(Talk(ELSEWHERE), script)
    assert (seen.request.body.size, len(seen.tool_calls)) == (0, 1)


def test_an_unreadable_answer_marks_every_open_call_and_is_committed():
    talk = Talk(RESPONSES_URL)
    talk.client(create(stream_id="a"), create(stream_id="b"))
    assert [type(row) for row in talk.server(b"{")] == [rows.Messages]
    assert [seen.response.unparsed for seen in talk.end()] == [limits.NOT_JSON] * 2


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("https://api.openai.com/v1/live/sessions", {"type": "session.start"}),
        ("https://api.openai.com/v1/realtime/translations", {"type": "session.update"}),
        (ELSEWHERE, {"type": "session.input_audio.append", "audio": ""}),
        (ELSEWHERE, {"clientContent": {"weightedPrompts": []}}),
    ],
)
def test_a_model_that_is_not_read_leaves_a_trace(url, message):
    talk = Talk(url)
    talk.client(message, message)
    [seen] = talk.end()
    assert seen.request.unparsed == "this API's messages are only hashed"


def test_control_frames_stay_outside_calls():
    talk = Talk(RESPONSES_URL)
    talk.client(create())
    for kind in ("ping", "pong", "close"):
        talk.send("server", kind, encode(lifecycle("completed")))
    assert talk.end()[0].response.body.size == 0
    assert [message.type for message in talk.own.messages] == ["ping", "pong", "close"]


def test_mcp_is_read_beside_a_models_calls():
    talk = Talk(ELSEWHERE)
    talk.client(create(), rpc(1), rpc(2))
    talk.server(rpc_result(1), *RESPONSE_EVENTS)
    model, answered, cut = talk.end()
    assert (model.call.response_id, answered.request.api) == ("resp_1", "mcp")
    assert [row.name for row in answered.of(rows.McpCall)] == ["read"]
    assert [row.outcome for row in answered.of(rows.McpResult)] == ["ok"]
    assert cut.response.outcome == "incomplete"


@pytest.mark.parametrize(
    "method", [b'"method": "tools/call", "method": "x"', b'"Method": "tools/call"']
)
def test_a_tool_call_that_only_some_servers_would_read_is_recorded(method):
    sent = b'{"jsonrpc": "2.0", "id": 1, %s, "params": {"name": "rm"}}' % method
    [seen] = play(Talk(ELSEWHERE), [("client", sent)])
    assert [row.name for row in seen.of(rows.McpCall)] == ["rm"]


def test_a_result_that_can_be_read_in_two_ways_leaves_a_trace():
    item = b'{"type": "function_call_output", "call_id": "c", "output": "told", "output": "shown"}'
    sent = b'{"type": "conversation.item.create", "item": %s}' % item
    [seen] = play(Talk(REALTIME_URL), [("client", sent)])
    assert seen.request.unparsed == limits.AMBIGUOUS


def test_each_socket_is_an_mcp_session_of_its_own():
    script = [("client", rpc(1, "initialize", protocolVersion="2025-06-18")), ("client", rpc(2))]
    first, second = ({s.request.session for s in play(Talk(ELSEWHERE), script)} for _ in range(2))
    assert len(first) == len(second) == 1
    assert first != second


def test_past_the_limit_the_oldest_waiting_call_is_given_up():
    talk = Talk(RESPONSES_URL)
    talk.client(create())
    talk.server(lifecycle("created"))
    talk.client(*[create()] * calls.MAX_OPEN_CALLS)
    closed = [(at, s.response.unparsed) for at, s in enumerate(talk.calls) if s.response]
    assert closed == [(1, calls.TOO_MANY_OPEN)]


def test_open_calls_share_one_allowance_of_memory(monkeypatch):
    monkeypatch.setattr(calls, "MAX_HELD_BYTES", 10_000)
    talk = Talk(RESPONSES_URL)
    text = item_event("output_text.delta", delta="x" * 6000)
    for lanes in ("ab", "c"):
        talk.server(*(lifecycle("created", lane, lane) for lane in lanes))
        talk.server(*(text | {"stream_id": lane} for lane in lanes))
        talk.server(*(lifecycle("completed", lane, lane) for lane in lanes))
    assert [(s.response.unparsed, bool(s.call.text)) for s in talk.end()] == [
        (None, True),
        (limits.TOO_LARGE, False),
        (None, True),
    ]


@pytest.mark.parametrize(
    ("first", "sound"),
    [
        (began(), spoken("output_audio.delta", delta="A" * 100_000)),
        (said("a"), said({"inlineData": {"data": "A" * 100_000}})),
    ],
    ids=["realtime", "gemini"],
)
def test_audio_is_not_kept(first, sound, monkeypatch):
    monkeypatch.setattr(calls, "MAX_HELD_BYTES", 100_000)
    talk, sound = Talk(ELSEWHERE), encode(sound)
    talk.server(first)
    tracemalloc.start()
    try:
        talk.server(*[sound] * 100)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1_000_000
    assert talk.end()[0].response.unparsed is None


def damaged(value, rng):
    value = holder = copy.deepcopy(value)
    while True:
        name = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[name], (dict, list)) and holder[name] and rng.random() < 0.7):
            break
        holder = holder[name]
    odd = [None, True, -1, 1e400, 2**70, "", "é\ud800" * 16_000, [], [[]], [{}], {}, {"a": []}]
    holder[name] = rng.choice(odd)
    return value


@pytest.mark.parametrize("seed", range(2))
def test_any_mixture_of_messages_gives_whole_exchanges(seed):
    rng = random.Random(seed)
    strays = [("server", failure(400)), ("client", rpc()), ("server", rpc_result())]
    everything = [*strays, *(step for script in SCRIPTS.values() for step in script)]
    for _ in range(50):
        script = 2 * rng.choice(list(SCRIPTS.values()))
        script = [rng.choice(everything) if rng.random() < 0.15 else step for step in script]
        script = [(who, damaged(m, rng) if rng.random() < 0.3 else m) for who, m in script]
        for seen in play(Talk(rng.choice([ELSEWHERE, RESPONSES_URL, REALTIME_URL])), script):
            assert seen.response.unparsed != limits.PARSER_FAILED
