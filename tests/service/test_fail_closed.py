"""Promises 1 and 2: with no sink, nothing is completed that has no row."""

import json
import threading

import psutil

from harness import cli, jsonl, read_rest, read_until, wait_for
from replies import ANTHROPIC, ASK, mcp_call, mcp_result, message, message_events, sse, tool_use

EVENTS = message_events(message("msg_1", tool_use(command="rm -r /srv")))
PLAIN = json.dumps(message()).encode()
ANSWER = sse(mcp_result("done"))
MODEL = {}
MCP = {"path": "/mcp", "host": "tools.example", "body": mcp_call("wipe")}
# Each is a request, a framing, what may pass, and what must not.
CASES = {
    "a tool call": (MODEL, "chunked", b"".join(EVENTS[:-3]), EVENTS[-3]),
    "the last event": (MODEL, "close", b"".join(EVENTS[:-1]), EVENTS[-1]),
    "the last bytes": (MODEL, len(PLAIN), PLAIN[:-5], PLAIN[-5:]),
    "chunked JSON": (MODEL, "chunked", PLAIN[:30], PLAIN[30:]),
    "an MCP result": (MCP, "chunked", b": ping\n\n", ANSWER),
    "a download": ({"host": "a.example", "path": "/", "body": {}}, 8, b"half", b"rest"),
}


def stop_sink(own):
    [sink] = own.children("sink")
    sink.suspend()
    wait_for(lambda: sink.status() == psutil.STATUS_STOPPED)
    return sink.resume


def kill_sink(own):
    supervisor, [sink] = psutil.Process(own.process.pid), own.children("sink")
    supervisor.suspend()  # Or it would bring the sink back before the test could look.
    sink.kill()
    wait_for(lambda: sink.status() == psutil.STATUS_ZOMBIE)
    return supervisor.resume


def test_nothing_completes_without_a_row(serve, upstream):
    own = serve("--commit-seconds", 1)
    for fault in (stop_sink, kill_sink):
        nothing_completes(own, upstream, fault)
    assert own.stop() == 0
    assert own.verify().returncode == 0
    assert "Traceback" not in own.output


def nothing_completes(own, upstream, fault):
    earlier = refusals(own)
    run, broken, done = own.open_run(), threading.Event(), threading.Event()
    sockets = {}
    for name, (request, framing, start, end) in CASES.items():

        def respond(peer, framing=framing, start=start, end=end):
            peer.begin(framing=framing)
            peer.send(start)
            broken.wait(30)
            peer.send(end)
            done.wait(30)

        upstream.respond = respond
        sockets[name] = own.post(run, **request)
        read_until(sockets[name], start[-20:])

    with own.client(run) as connected:
        upstream.respond = lambda peer: peer.answer(message("msg_2"))
        connected.post(ANTHROPIC, json=ASK)
        seen, mend = len(upstream.seen), fault(own)
        try:
            broken.set()
            refused = [connected.post(ANTHROPIC, json=ASK), connected.get("http://a.example/")]
            leaked = {name: read_rest(sock) for name, sock in sockets.items()}
            healthy = own.healthy()
        finally:
            mend()
            done.set()
    assert [response.status_code for response in refused] == [503, 503]
    assert leaked == dict.fromkeys(CASES, b"")
    assert len(upstream.seen) == seen
    assert not healthy

    with own.client(run) as client:
        wait_for(lambda: client.get("http://a.example/").status_code == 200)
    own.close_run(run)
    assert "open" not in {exchange["outcome"] for exchange in own.exchanges(run)}
    assert refusals(own) >= earlier + 2
    assert "downtime" in {gap["rule"] for gap in own.report(run, b"")["unknown"]}


def refusals(own):
    return sum(row.get("count", 1) for row in own.rows("refusal") if row["reason"] == "sink_down")


def test_with_enforced_egress_a_restart_is_no_gap_and_agents_can_be_named_meanwhile(
    serve, upstream
):
    own = serve("--egress-enforced")
    run = own.open_run()
    upstream.respond = lambda peer: peer.answer(message())
    own.stop()
    url = cli("agent", "add", run["agent"], "--data", own.data).stdout.strip()
    own.start()
    with own.client({"proxy_url": url}) as client:
        client.post(ANTHROPIC, json=ASK)
    own.close_run(run)
    report = own.report(run, jsonl({"response_id": "msg_1"}))
    assert report["verdict"] == "consistent"
    assert {note["rule"] for note in report["explained"]} == {"egress_enforced"}
