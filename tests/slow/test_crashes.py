"""A few kills under load, and an orderly stop. `make faults` does the first in depth."""

import copy
import random
import threading

import pytest

from faults import oracle, signals
from faults.trial import Trial
from harness import read_rest, read_until
from replies import message, message_events

FACTS = [
    *("request", "body", "reply", "tool call", "mcp_call", "mcp_result"),
    *("client message", "server message"),
]


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    with Trial(tmp_path_factory.mktemp("crashes")) as trial:
        trial.start()
        rng = random.Random(7)
        with trial.load():
            for step in (signals.sink_at_work, signals.sink_recovering, signals.worker_at_work):
                assert step(trial, rng)
                trial.count(step.__name__)
        trial.judge()
    return trial


@pytest.fixture
def log(trial):
    return oracle.Log(trial.data / "log.db")


def test_no_row_is_lost_when_the_sink_or_a_worker_is_killed(trial):
    assert (trial.outcome.lost, trial.outcome.wrong) == ([], [])
    assert {kind for kind, _ in trial.traffic.seen.facts} == set(FACTS)


@pytest.mark.parametrize("kind", FACTS)
def test_the_oracle_notices_a_missing_row_and_a_repeated_one(trial, log, kind):
    seen = trial.traffic.seen
    fact = next(fact for fact in seen.facts if fact[0] == kind)
    rows = log.facts()[fact]
    log.rows.append({**rows[0], "seq": len(log.rows), "exchange": -1})
    assert f"the {kind} {fact[1]} is recorded 2 times" in oracle.wrong(seen, log)
    log.rows = [row for row in log.rows[:-1] if row not in rows]
    assert f"no row has the {kind} {fact[1]}" in oracle.lost(seen, log)


def test_the_oracle_notices_a_loose_end_a_denial_and_a_fork(trial, log):
    def wrong(change):
        changed = copy.deepcopy(log)
        change(changed)
        return " ".join(oracle.wrong(trial.traffic.seen, changed))

    plain = next(row["seq"] for row in log.of("response") if "call" in row)
    assert "has 0 response rows" in wrong(lambda log: log.rows.pop(plain))
    assert "has 0 stop rows" in wrong(lambda log: log.rows.pop())
    assert "never left" in wrong(lambda log: log.rows[plain].update(sent=False))
    assert "does not extend" in wrong(lambda log: log.notes.pop(plain))
    assert "does not extend" in wrong(lambda log: log.notes.clear())


def test_sigterm_lets_a_stream_finish_and_cuts_one_that_will_not(serve, upstream):
    own = serve("--drain-seconds", 3)
    events, go_on, never = message_events(message()), threading.Event(), threading.Event()

    def begin(gate, start=own.post):
        def respond(peer):
            peer.begin()
            peer.send(events[0])
            gate.wait(30)
            peer.send(b"".join(events[1:]))
            peer.end()

        upstream.respond = respond
        sock = start()
        read_until(sock, events[0])
        return sock

    def listen():
        sock = own.tunnel("tools.example:443", None, "tools.example")
        sock.sendall(b"GET /mcp HTTP/1.1\r\nMcp-Session-Id: 1\r\nAccept: text/event-stream\r\n\r\n")
        return sock

    with (
        begin(go_on) as finishing,
        begin(never) as stuck,
        begin(never, listen) as standing,
        own.tunnel("a.example:443") as idle,
    ):
        own.process.terminate()
        assert read_rest(idle) == read_rest(standing) == b""
        go_on.set()
        assert events[-1] in read_rest(finishing)
        assert read_rest(stuck) == b""
    never.set()
    assert own.process.wait(30) == 0
    endings = [(row["outcome"], row.get("cause")) for row in own.rows("response")]
    assert endings == [("incomplete", "sidecar"), ("complete", None), ("incomplete", "sidecar")]
    assert [row["clean"] for row in own.rows("stop")] == [True, True]
    assert own.rows("blind") == []
    assert [row["by"] for row in own.rows("run_closed")] == ["shutdown"]
