"""HTTP/2: real gRPC on both sides, and a bare client and server for what gRPC will not do."""

import json
import queue
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from hashlib import sha256

import grpc
import h2.config
import h2.connection
import h2.errors
import h2.events
import h2.settings
import pytest
from hyperframe.frame import GoAwayFrame

from harness import Sidecar, free_port, read_rest, wait_for
from replies import ASK, message, message_events, tool_use

MIB = 2**20


def framed(*messages):
    return b"".join(b"\0" + len(m).to_bytes(4) + m for m in messages)


def body_of(data):
    return {"sha256": sha256(data).hexdigest(), "size": len(data)}


def flood(request, context):
    for _ in range(300):
        flood.sent += 1
        yield bytes(MIB)


METHODS = {
    "Echo": grpc.unary_unary_rpc_method_handler(lambda request, _: request),
    "Fail": grpc.unary_unary_rpc_method_handler(
        lambda _, c: c.abort(grpc.StatusCode.NOT_FOUND, "no")
    ),
    "Chat": grpc.stream_stream_rpc_method_handler(
        lambda requests, _: (m.upper() for m in requests)
    ),
    "Enough": grpc.stream_unary_rpc_method_handler(lambda requests, _: next(requests)),
    "Flood": grpc.unary_stream_rpc_method_handler(flood),
}


class Bare:
    """One end of an HTTP/2 connection."""

    def __init__(self, sock, client_side):
        self.sock, self.events = sock, []
        config = h2.config.H2Configuration(client_side=client_side, header_encoding="utf-8")
        self.h2 = h2.connection.H2Connection(config)
        self.h2.initiate_connection()

    def flush(self):
        self.sock.sendall(self.h2.data_to_send())

    def until(self, kind, stream_id=None):
        def fits(event):
            return isinstance(event, kind) and stream_id in (None, getattr(event, "stream_id", 0))

        while not (found := next(filter(fits, self.events), None)):
            self.flush()
            if not (data := self.sock.recv(65536)):
                raise ConnectionError
            self.events += self.h2.receive_data(data)
        self.events.remove(found)
        return found

    def begin(self, path="/", host="bare.example", headers=()):
        stream_id = self.h2.get_next_available_stream_id()
        head = {":method": "POST", ":scheme": "https", ":authority": host, ":path": path}
        self.h2.send_headers(stream_id, [*head.items(), *headers])
        return stream_id

    def ask(self, path="/", body=b"", host="bare.example"):
        stream_id = self.begin(path, host)
        self.h2.send_data(stream_id, body, end_stream=True)
        self.flush()
        return stream_id

    def answer(self, stream_id, body=b"ok", end=True):
        self.h2.send_headers(stream_id, [(":status", "200")])
        self.h2.send_data(stream_id, body, end_stream=end)
        self.flush()

    def status(self, stream_id):
        return dict(self.until(h2.events.ResponseReceived, stream_id).headers)[":status"]


@pytest.fixture(scope="module")
def stage(tmp_path_factory, pki, to_stand_ins):
    server = grpc.server(ThreadPoolExecutor(8))
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("test.Tools", METHODS)])
    pem = pki.identity_file("grpc.example").read_bytes()
    secure = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([(pem, pem)]))
    plain = server.add_insecure_port("127.0.0.1:0")
    server.start()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        ports = {"grpc.example:443": secure, "grpc.example:80": plain}
        ports |= {"bare.example:443": listener.getsockname()[1], "down.example:443": free_port()}
        flags = [f"--connect-to={name}:127.0.0.1:{port}" for name, port in ports.items()]
        flags += ["--http2", "--drain-seconds=600", *to_stand_ins]
        with Sidecar(tmp_path_factory.mktemp("http2"), *flags) as own:
            yield own, listener
    server.stop(0)
    assert "reset a connection after" not in own.output


@pytest.fixture
def sidecar(stage):
    return stage[0]


@pytest.fixture
def accept(stage, pki):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pki.identity_file("bare.example"))
    context.set_alpn_protocols(["h2"])
    made = []

    def one():
        sock = stage[1].accept()[0]
        sock.settimeout(30)
        made.append(context.wrap_socket(sock, server_side=True))
        return Bare(made[-1], client_side=False)

    yield one
    for sock in made:
        sock.close()


@contextmanager
def bare_client(sidecar, run, host="bare.example", offers=("h2",)):
    context = ssl.create_default_context(cafile=sidecar.ca)
    context.set_alpn_protocols(offers)
    with context.wrap_socket(sidecar.tunnel(f"{host}:443", run), server_hostname=host) as sock:
        yield Bare(sock, client_side=True)


def channel(sidecar, run, secure=True):
    options = [("grpc.http_proxy", run["proxy_url"]), ("grpc.http2.bdp_probe", 0)]
    if not secure:
        return grpc.insecure_channel("grpc.example:80", options)
    credentials = grpc.ssl_channel_credentials(sidecar.ca.read_bytes())
    return grpc.secure_channel("grpc.example:443", credentials, options)


def closed(sidecar, run, count):
    return wait_for(lambda: len(found := sidecar.rows("response", run)) == count and found)


@pytest.mark.parametrize("secure", [True, False])
def test_grpc_is_hashed_and_counts_as_unparsed(sidecar, run, secure):
    sent = [b"small", bytes(range(256)) * 12_000]
    with channel(sidecar, run, secure) as own:
        assert [own.unary_unary("/test.Tools/Echo")(m, timeout=30) for m in sent] == sent
        with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
            own.unary_unary("/test.Tools/Fail")(b"", timeout=30)
    requests, responses = sidecar.rows("request", run), closed(sidecar, run, 3)
    for data, request, response in zip(sent, requests, responses, strict=False):
        assert (request["api"], request["route"]) == ("grpc", "/test.Tools/Echo")
        assert request["unparsed"]
        whole = response.get("request_body", request["body"])
        assert whole == response["body"] == body_of(framed(data))
    assert {row["outcome"] for row in responses} == {"complete"}


def test_many_calls_share_a_connection(sidecar, run):
    with channel(sidecar, run) as own:
        echo = own.unary_unary("/test.Tools/Echo")
        calls = [echo.future(b"%d" % n, timeout=60) for n in range(220)]
        assert [call.result() for call in calls] == [b"%d" % n for n in range(220)]
    assert {row["outcome"] for row in closed(sidecar, run, 220)} == {"complete"}


def test_each_piece_of_an_open_request_has_its_row_before_it_leaves(sidecar, run):
    outgoing = queue.Queue()
    with channel(sidecar, run) as own:
        answers = own.stream_stream("/test.Tools/Chat")(iter(outgoing.get, None), timeout=30)
        wait_for(lambda: sidecar.rows("request", run))
        for data in (b"one", b"two"):
            outgoing.put(data)
            assert next(answers) == data.upper()
            [piece] = sidecar.rows("messages", run)[-1]["messages"]
            assert piece == {"sender": "client", "type": "data", **body_of(framed(data))}
        outgoing.put(None)
        assert list(answers) == []
    [response] = closed(sidecar, run, 1)
    assert response["request_body"] == body_of(framed(b"one", b"two"))
    assert response["body"] == body_of(framed(b"ONE", b"TWO"))


def test_a_server_may_finish_before_its_client(sidecar, run):
    outgoing = queue.Queue()
    outgoing.put(bytes(MIB))
    with channel(sidecar, run) as own:
        call = own.stream_unary("/test.Tools/Enough")
        assert call(iter(outgoing.get, None), timeout=30) == bytes(MIB)
        outgoing.put(None)
        assert own.unary_unary("/test.Tools/Echo")(b"next", timeout=30) == b"next"
    assert {row["outcome"] for row in closed(sidecar, run, 2)} == {"complete"}


def test_a_stalled_stream_holds_back_its_server_and_no_other_stream(sidecar, run):
    flood.sent = 0
    with channel(sidecar, run) as own:
        answers = own.unary_stream("/test.Tools/Flood")(b"", timeout=60)
        next(answers)
        stalled = None
        while stalled != (stalled := flood.sent):
            time.sleep(0.4)
        assert stalled < 30
        assert own.unary_unary("/test.Tools/Echo")(b"beside", timeout=30) == b"beside"
        for _ in range(stalled + 2):
            next(answers)
        answers.cancel()
        assert closed(sidecar, run, 2)[-1]["cause"] == "client"


def test_a_model_call_is_read_and_outlives_an_orderly_goaway(sidecar, run, accept):
    events = message_events(message("msg_1", tool_use()))
    with bare_client(sidecar, run) as client:
        first = client.ask("/v1/messages", json.dumps(ASK).encode())
        server = accept()
        stream_id = server.until(h2.events.StreamEnded).stream_id
        server.h2.send_headers(stream_id, [(":status", "103")])
        server.answer(stream_id, events[0], end=False)
        server.sock.sendall(GoAwayFrame(last_stream_id=stream_id).serialize())
        server.h2.send_data(stream_id, b"".join(events[1:]), end_stream=True)
        server.flush()
        client.until(h2.events.StreamEnded, first)
        second = client.ask()
        another = accept()
        another.answer(another.until(h2.events.StreamEnded).stream_id)
        assert client.status(second) == "200"
    call = sidecar.exchanges(run)[0]
    assert (call["outcome"], call["call"]["response_id"]) == ("complete", "msg_1")
    assert len(call["call"]["tool_calls"]) == 1


def test_requests_that_wait_for_a_stream_are_answered_when_the_server_goes(sidecar, run, accept):
    with bare_client(sidecar, run) as client:
        asked = [client.ask() for _ in range(3)]
        server = accept()
        server.h2.update_settings({h2.settings.SettingCodes.MAX_CONCURRENT_STREAMS: 1})
        wait_for(lambda: len(sidecar.rows("request", run)) == 3)
        server.until(h2.events.StreamEnded)
        server.sock.close()
        assert [client.status(stream_id) for stream_id in asked] == ["502"] * 3
    assert {row["outcome"] for row in closed(sidecar, run, 3)} == {"incomplete"}


def test_refusals_and_failures_leave_the_connection_usable(sidecar, run):
    with bare_client(sidecar, run, "down.example") as client:
        assert client.status(client.ask(host="other.example")) == "421"
        # More attempts than a connection may have servers at once.
        assert {client.status(client.ask(host="down.example")) for _ in range(201)} == {"502"}
    with bare_client(sidecar, run, "a.example") as client:  # Whose server has only HTTP/1.
        assert client.status(client.ask(host="a.example")) == "502"
    assert {(r["cause"], r["sent"]) for r in closed(sidecar, run, 202)} == {("connect", False)}


def test_a_client_that_leaves_ends_all_its_exchanges(sidecar, run, accept):
    with bare_client(sidecar, run) as client:
        client.ask(), client.ask()
        server = accept()
        server.until(h2.events.StreamEnded), server.until(h2.events.StreamEnded)
    assert [row["cause"] for row in closed(sidecar, run, 2)] == ["client"] * 2


def test_data_that_crosses_a_reset_harms_no_other_stream(sidecar, run, accept):
    [sink] = sidecar.children("sink")
    with bare_client(sidecar, run) as client:
        duplex = client.begin(headers=[("content-type", "application/grpc")])
        client.flush()
        server = accept()
        doomed = server.until(h2.events.RequestReceived).stream_id
        beside = client.ask()
        stream_id = server.until(h2.events.StreamEnded).stream_id
        sink.suspend()
        server.h2.reset_stream(doomed)
        server.h2.ping(bytes(8))
        server.until(h2.events.PingAckReceived)
        client.h2.send_data(duplex, b"late")
        client.h2.ping(bytes(8))
        client.until(h2.events.PingAckReceived)
        sink.resume()
        assert client.status(duplex) == "502"
        server.answer(stream_id)
        assert client.status(beside) == "200"
    assert [row.get("cause") for row in closed(sidecar, run, 2)] == ["upstream", None]


def test_a_window_may_fall_below_zero(sidecar, run, accept):
    with bare_client(sidecar, run) as client:
        asked, server = client.ask(), accept()
        stream_id = server.until(h2.events.StreamEnded).stream_id
        server.answer(stream_id, b"first", end=False)
        client.until(h2.events.DataReceived)
        client.h2.update_settings({h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: 1})
        client.h2.ping(bytes(8))
        client.until(h2.events.PingAckReceived)
        server.h2.send_data(stream_id, b"second", end_stream=True)
        server.flush()
        closed(sidecar, run, 1)
        client.h2.increment_flow_control_window(100, asked)
        assert client.until(h2.events.DataReceived).data == b"second"
        client.until(h2.events.StreamEnded)


def test_a_flood_of_resets_cannot_blame_the_sidecar_for_a_cut_call(sidecar, run, accept):
    with bare_client(sidecar, run) as client:
        client.ask("/v1/messages", json.dumps(ASK).encode())
        accept().until(h2.events.StreamEnded)
        for _ in range(201):
            client.h2.reset_stream(client.begin())
        goodbye = client.until(h2.events.ConnectionTerminated)
    assert goodbye.error_code == h2.errors.ErrorCodes.ENHANCE_YOUR_CALM
    assert closed(sidecar, run, 1)[0]["cause"] == "client"


def test_a_worker_that_stops_waits_for_a_reply_that_is_short_of_window(sidecar, run, accept):
    [worker] = sidecar.children("proxy")
    with bare_client(sidecar, run) as client, sidecar.tunnel("bare.example:443", run) as idle:
        client.h2.update_settings({h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: 1})
        asked, server = client.ask(), accept()
        server.answer(server.until(h2.events.StreamEnded).stream_id)
        closed(sidecar, run, 1)
        client.until(h2.events.DataReceived, asked)
        worker.terminate()
        assert read_rest(idle) == b""
        client.h2.increment_flow_control_window(100, asked)
        client.until(h2.events.StreamEnded, asked)
    wait_for(lambda: worker not in sidecar.children() and sidecar.healthy())


@pytest.mark.parametrize(
    ("content_type", "api"), [("application/grpc", None), ("application/grpc; x/json", "grpc")]
)
def test_only_real_telemetry_is_plain_traffic(sidecar, run, accept, content_type, api):
    with bare_client(sidecar, run) as client:
        path = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
        client.begin(path, headers=[("content-type", content_type)])
        client.flush()
        accept().until(h2.events.RequestReceived)
    assert [row.get("api") for row in sidecar.rows("request", run)] == [api]


def test_a_client_that_can_do_without_http2_does(sidecar, run):
    with bare_client(sidecar, run, offers=["h2", "http/1.1"]) as client:
        assert client.sock.selected_alpn_protocol() == "http/1.1"
