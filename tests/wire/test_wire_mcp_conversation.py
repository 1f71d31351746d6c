"""MCP on stdio or a WebSocket."""

import json
import random
from collections import defaultdict
from hashlib import sha256

import pytest

from recordings import FOLDER
from seamwitness.log import rows
from seamwitness.wire import canonical, limits, stdio
from seamwitness.wire.apis.mcp import McpConversation, conversation
from seamwitness.wire.masking import Masker
from wire.kit import ask, encode, rpc, rpc_result

AGENTS = FOLDER.with_name("agents")
DONE = canonical.result("done")
LISTEN = rpc(1, "subscriptions/listen", notifications={"toolsListChanged": True})


def notify(method, **params):
    return {"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params}


class Talk:
    def __init__(self):
        template = ask("https://tools.test/socket", method="GET").row
        template.session = "a" * 64
        self.conversation = McpConversation(template, "calc", Masker())

    def client(self, *messages):
        return self.send("client", messages)

    def server(self, *messages):
        return self.send("server", messages)

    def send(self, sender, messages):
        for message in messages:
            self.conversation.message(sender, "text", encode(message))
        return self

    def end(self):
        self.conversation.end("upstream")
        return self

    @property
    def exchanges(self):
        found = defaultdict(list)
        for call, entries in self.conversation.steps:
            found[call] += [entry.row for entry in entries]
        return list(found.values())

    @property
    def kinds(self):
        return [[type(row).__name__ for row in exchange] for exchange in self.exchanges]

    def rows(self, kind):
        return [row for exchange in self.exchanges for row in exchange if isinstance(row, kind)]


def test_a_request_is_an_exchange_until_its_answer():
    talk = Talk().client(rpc(1), rpc("1", "tools/list"))
    assert talk.kinds == [["Request", "McpCall"], ["Request"]]
    assert talk.conversation.steps[0].entries[0].content == "calc"
    talk.server(rpc_result("1", tools=[]), rpc_result(1))
    [request, call, result, response], listing = talk.exchanges
    assert (request.api, request.mcp_method, request.session) == ("mcp", "tools/call", "a" * 64)
    assert request.body.sha256 == sha256(encode(rpc(1))).hexdigest()
    assert (call.rpc_id, result.rpc_id, result.digest) == ("1", "1", DONE)
    assert (response.outcome, response.status, response.call.api) == ("complete", 200, "mcp")
    assert response.body.sha256 == sha256(encode(rpc_result(1))).hexdigest()
    assert (listing[0].mcp_method, len(listing)) == ("tools/list", 2)


def test_each_direction_has_its_own_ids():
    sampled = rpc_result(1, role="assistant", model="m", content=[{"type": "text", "text": "hi"}])
    talk = Talk().client(rpc(1)).server(rpc(1, "sampling/createMessage")).client(sampled)
    talk.server(notify("cancelled", requestId=1), rpc_result(1))
    assert talk.kinds == [
        ["Request", "McpCall", "McpResult", "Response"],
        ["Request", "McpAsk", "Response"],
        ["Request", "McpInput", "Response"],
        ["Request", "Response"],
    ]
    assert talk.rows(rows.McpResult)[0].digest == DONE


def test_a_batch_may_be_answered_in_parts_or_with_others():
    talk = Talk().client([rpc(1), rpc(2)], rpc(3))
    talk.server(rpc_result(2), [rpc_result(3), rpc_result(1)])
    assert talk.kinds == [
        ["Request", "McpCall", "McpCall", "McpResult", "Messages", "McpResult", "Response"],
        ["Request", "McpCall", "McpResult", "Response"],
    ]
    assert talk.exchanges[0][0].mcp_method is None


def test_a_cancelled_call_ends_and_a_late_answer_is_still_recorded():
    talk = Talk().client(rpc(1), notify("cancelled", requestId=1)).server(rpc_result(1))
    call, cancellation, late = talk.exchanges
    assert (call[-1].outcome, call[-1].cause) == ("incomplete", "client")
    assert cancellation[1] == rows.McpResult(rpc_id="1", outcome="cancelled")
    assert late[1] == rows.McpResult(rpc_id="1", outcome="ok", digest=DONE)


def test_a_subscription_does_not_stay_open():
    meta = {"io.modelcontextprotocol/subscriptionId": 1}
    acknowledged = notify("subscriptions/acknowledged", _meta=meta)
    talk = Talk().client(LISTEN).server(acknowledged, notify("tools/list_changed", _meta=meta))
    assert talk.kinds == [["Request", "Response"]] * 2
    assert Talk().client(rpc(1)).server(acknowledged).kinds[0] == ["Request", "McpCall"]


@pytest.mark.parametrize(
    ("sender", "line", "unparsed"),
    [
        ("server", b"[INFO] listening", None),
        ("server", b'{"level": "error", "error": {"code": 1}}', None),
        ("server", b'{"jsonrpc": "2.0", "id": null, "error": {"code": -32700}}', None),
        ("server", b'{"jsonrpc": "2.0", "id": 1, "result": ', limits.NOT_JSON),
        ("client", b"\r\n", None),
        ("client", b'"method": "tools/call",', limits.NOT_JSON),
        ("client", b"[7]", limits.WRONG_TYPE),
    ],
)
def test_a_line_that_is_no_message_is_hashed_and_ends_no_call(sender, line, unparsed):
    talk = Talk().client(rpc(1)).send(sender, [line])
    assert talk.kinds == [["Request", "McpCall"], ["Request", "Response"]]
    row = talk.exchanges[1][sender == "server"]
    assert (row.body.sha256, row.unparsed) == (sha256(line).hexdigest(), unparsed)


@pytest.mark.parametrize(
    ("first", "second", "doubtful"),
    [("tools/call", "ping", True), ("ping", "tools/call", True), ("ping", "ping", False)],
)
def test_an_id_in_use_makes_the_pairing_doubtful(first, second, doubtful):
    talk = Talk().client(rpc(1, first), rpc(1, second)).server(rpc_result(1), rpc_result(1))
    talk.client(rpc(1))
    assert [bool(row.unparsed) for row in talk.rows(rows.Request)] == [False, doubtful, False]
    assert len(talk.rows(rows.Response)) == 2


@pytest.mark.parametrize("names", [(b"method", b"method"), (b"Method", b"method")])
def test_a_name_given_twice_does_not_hide_a_call(names):
    line = b'{"id": 1, "%b": "tools/call", "%b": "ping", "params": {"name": "drop"}}' % names
    [[request, call]] = Talk().client(line).exchanges
    assert (request.unparsed, call.name) == (limits.AMBIGUOUS, "drop")


def test_a_call_between_carriage_returns_is_a_message_to_some_stdio_servers():
    line = b'{"method": "note", "params":\r%b\r}' % encode(rpc(1))
    on_a_socket, talk = Talk().client(line), Talk()
    talk.conversation = stdio.open_session("files", "a")
    talk.client(line, encode(rpc(2)) + b"\r")
    assert [bool(row.unparsed) for row in talk.rows(rows.Request)] == [True, False]
    assert not on_a_socket.rows(rows.Request)[0].unparsed


def test_open_calls_are_bounded_and_the_end_closes_the_rest(monkeypatch):
    monkeypatch.setattr(conversation, "MAX_WAITING", 2)
    talk = Talk().client(rpc(1), rpc(2), rpc(3)).server(rpc_result(1), rpc_result(2)).end()
    assert [row.cause for row in talk.rows(rows.Response)] == ["sidecar", None, "upstream", None]
    assert talk.exchanges[3][1].rpc_id == "1"


def test_control_frames_belong_to_the_socket():
    talk = Talk()
    talk.conversation.message("server", "ping", b"")
    assert [step.call for step in talk.conversation.steps] == [None]


@pytest.mark.parametrize("seed", range(5))
def test_any_order_gives_whole_exchanges_that_hash_every_message(seed, monkeypatch):
    monkeypatch.setattr(conversation, "MAX_WAITING", 6)
    rng, talk, sent = random.Random(seed), Talk(), set()

    def one():
        rpc_id = rng.choice([1, 2, "1", None, [1]])
        error = {"jsonrpc": "2.0", "id": rpc_id, "error": {"code": 1}}
        cancel = notify("cancelled", requestId=rpc_id)
        return rng.choice([rpc(rpc_id), rpc(rpc_id, "ping"), rpc_result(rpc_id), error, cancel, 5])

    for count in range(200):
        data = encode(rng.choice([one(), [one() for _ in range(rng.randrange(5))]])) + b" " * count
        sent.add(sha256(data).hexdigest())
        talk.send(rng.choice(["client", "server"]), [data])
    for kinds in talk.end().kinds:
        assert (kinds[0], kinds[-1]) == ("Request", "Response")
        assert kinds.count("Request") == kinds.count("Response") == 1
    ends = talk.rows((rows.Request, rows.Response))
    assert limits.PARSER_FAILED not in {row.unparsed for row in ends}
    hashed = [row.body for row in ends if row.body]
    hashed += [message for row in talk.rows(rows.Messages) for message in row.messages]
    assert sent <= {part.sha256 for part in hashed}


def recorded(agent):
    """Who sent each line. The Python client's two pipes were kept apart."""
    folder = AGENTS / agent
    if agent == "mcp-python":
        pipes = [
            (folder / f"stdio-{way}.jsonl").read_bytes().splitlines() for way in ("c2s", "s2c")
        ]
        return [("client", pipes[0]), ("server", pipes[1])]
    lines = map(json.loads, (folder / "mcp-stdio.jsonl").read_text().splitlines())
    return [("client" if line["from_client"] else "server", [line["msg"]]) for line in lines]


@pytest.mark.skipif(not AGENTS.is_dir(), reason="../shared/agents is not part of a clone")
@pytest.mark.parametrize(
    ("agent", "exchanges", "outcomes"),
    [
        ("claude-code", 5, {"add": "ok"}),
        ("codex", 5, {"add": "ok"}),
        ("mcp-python", 5, {"add": "ok", "boom": "tool_error", "env_names": "ok"}),
    ],
)
def test_what_real_clients_said_over_stdio(agent, exchanges, outcomes):
    talk = Talk()
    for sender, messages in recorded(agent):
        talk.send(sender, messages)
    assert [row.outcome for row in talk.rows(rows.Response)] == ["complete"] * exchanges
    assert not any(row.unparsed for row in talk.rows((rows.Request, rows.Response)))
    calls = [exchange[1:3] for exchange in talk.exchanges if len(exchange) > 2]
    assert {call.name: result.outcome for call, result in calls} == outcomes
    call, result = calls[0]
    assert call.arguments == canonical.arguments({"a": 2, "b": 3})
    assert result.digest == canonical.result("5")
