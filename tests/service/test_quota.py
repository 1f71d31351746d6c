"""An agent's quota: what counts, what stops, and what the diff makes of it."""

import json
import os
import time
from hashlib import sha256

import pytest

from replies import ASK, message, message_events, tool_use, with_result
from seamwitness import wire
from seamwitness.audit import thrift
from seamwitness.log import rows
from seamwitness.log.content import pieces
from seamwitness.sink import messages as m
from seamwitness.sink.floods import Floods
from seamwitness.sink.quota import LEAST_BY_DISK, Quota
from seamwitness.sink.usage import NOBODY, Usage
from world import request, says

LIMIT = 100
DENIED = m.Denied("quota")
PING = rows.Message(sender="client", type="ping", sha256="0" * 64, size=0)


@pytest.fixture
def world(world):
    settings = world.settings.model_copy(update={"quota_rows": LIMIT, "agent_quota": {"free": 0}})
    world.lifecycle.quota = Quota(settings, world.writer.usage, world.lifecycle.disk)
    return world


def use(world, count, agent="default"):
    world.writer.usage.charge(agent, 1024 * (count - world.writer.usage.totals[agent]))


def opening(world, credentials=None, by_agent=False, **fields):
    entries = [rows.Entry(request("GET", "a.example", **fields))]
    return world.proxy.handle(m.Open(credentials, entries, by_agent))


def append(world, exchange, *made):
    return world.proxy.handle(m.Append(exchange, [rows.Entry(row) for row in made]))


def test_large_rows_and_their_content_count_by_size(world):
    exchange, totals = opening(world).row, world.writer.usage.totals
    costs = []
    for count, content in ((1, None), (256, None), (1, "é" * 2048)):
        before, row = totals["default"], rows.Messages(messages=[PING] * count)
        world.proxy.handle(m.Append(exchange, [rows.Entry(row, content)]))
        costs.append(totals["default"] - before)
    assert costs == [1, 31, 5]


def test_a_kept_ledger_counts_and_only_the_operators_is_kept_past_the_quota(world):
    def keep(unasked):
        data = os.urandom(60 << 10)
        tree = pieces.Tree(pieces.FIXED, lambda _: False)
        new, (root, last) = list(tree.feed(data)), tree.root()
        whole = pieces.Whole(sha256(data).hexdigest(), root, len(data))
        world.operator.handle(m.KeepLedger("default", world.run, new + last, [whole], unasked))
        return world.writer.content.ledger_file(whole.sha256) == data

    assert [keep(True), keep(True), keep(True), keep(False)] == [True, True, False, True]
    assert 180 < world.writer.usage.totals["default"] < 200


def test_nothing_new_begins_and_what_has_begun_is_cut_a_tenth_later(world):
    socket, download = opening(world).row, opening(world).row
    use(world, LIMIT - 1)
    call = opening(world).row
    assert [opening(world), opening(world, by_agent=True)] == [DENIED] * 2
    assert isinstance(opening(world, socket=socket), m.Done)
    answers = [append(world, socket, rows.Messages(messages=[PING])) for _ in range(10)]
    assert answers == [m.Done()] * 9 + [DENIED]
    tool = rows.ToolCall(index=0, name="bash", arguments=rows.Arguments(digest="0"))
    assert append(world, call, tool, rows.Response(outcome="complete")) == DENIED
    assert append(world, download, rows.Response(outcome="complete")) == m.Done()
    with world.view() as view:
        found = view.history("default").exchanges
        ends = [(found[n].outcome, found[n].cause) for n in (socket, call, download)]
    assert ends == [("incomplete", "quota"), ("incomplete", "quota"), ("complete", None)]


def test_a_new_run_brings_no_new_quota_and_other_agents_go_on(world):
    use(world, LIMIT)
    world.next_run()
    assert opening(world) == DENIED
    for name in ("other", "free"):
        world.operator.handle(m.AddAgent(name, name))
    use(world, 10 * LIMIT, "free")
    assert {type(opening(world, (name, name))) for name in ("other", "free")} == {m.Done}
    use(world, LIMIT, "other")
    world.operator.handle(m.CloseRun(world.writer.state.current_run("other").id))
    assert opening(world, ("other", "other")) == DENIED
    assert world.writer.state.current_run("other") is None


def test_refusals_past_the_quota_are_counted_in_two_rows_and_cost_nothing(world):
    use(world, LIMIT)
    for _ in range(50):
        answer = world.proxy.handle(m.Refuse(None, rows.Refusal(reason="quota")))
        world.operator.handle(m.Flush())
    assert 24 * 3600 - 60 < answer.retry_after <= 25 * 3600
    world.lifecycle._write_floods(everything=True)
    assert world.writer.usage.totals["default"] == LIMIT
    with world.view() as view:
        assert [row.count for row in view.history("default").refusals] == [1, 49]


def test_refusals_too_slow_to_be_a_flood_use_up_the_quota_of_strangers(world):
    for _ in range(5):
        world.proxy.handle(m.Refuse(("nobody", "0"), rows.Refusal(reason="wrong_token")))
    assert world.writer.usage.totals[NOBODY] == 2
    floods = Floods()
    written = 0
    for second in range(600):
        written += len(floods.take(second, early=True))
        written += not floods.absorb(rows.Refusal(reason="wrong_token"), second, spent=True)
    assert written == 19


def test_a_quota_is_at_most_a_quarter_of_the_room_on_the_disk(world):
    disk = world.lifecycle.disk
    quota, limits = Quota(world.settings, world.writer.usage, disk), []
    for disk.free in (2**40, 300 << 20, 0):
        limits.append(quota.limit("default"))
    assert limits == [500_000, 100 << 10, LEAST_BY_DISK]


def test_use_is_kept_and_expires_hour_by_hour(tmp_path, caplog):
    path, now = tmp_path / "quota.json", time.time() // 3600 * 3600
    usage = Usage(path)
    for hours, count in ((0, 7), (2, 3)):
        usage.advance(now + hours * 3600)
        usage.charge("coder", count * 1024)
    waits = [usage.seconds_until_below("coder", limit, now + 7200) / 3600 for limit in (10, 3)]
    assert waits == [23, 25]
    usage.save()
    left = []
    for hours in (24, 25, 27):
        usage.advance(now + hours * 3600)
        left.append(usage.totals["coder"])
    assert left == [10, 3, 0]

    # To this one, the clock was set back by two hours.
    again = Usage(path)
    assert again.totals["coder"] == 10
    again.advance(now + 26 * 3600)
    assert not again.totals
    path.write_text('{"1": ')
    assert not Usage(path).totals
    assert "quota.json is damaged" in caplog.text


@pytest.mark.parametrize("was_run", [False, True])
def test_a_reply_that_the_quota_cut_is_a_gap_unless_its_tool_was_run(world, was_run):
    events = message_events(message("msg_1", tool_use(command="ls"), tool_use("toolu_2")))
    exchange = world.call(events[:7], cut="open")
    use(world, 2 * LIMIT)
    assert append(world, exchange, rows.Reply()) == DENIED
    lines = [{"type": "llm", "status": "error", "model": "model-1"}]
    if was_run:
        world.writer.usage.advance(time.time() + 2 * 86400)
        world.call(message("msg_2"), with_result("toolu_1", "a.txt"))
        lines = [{"response_id": "msg_2"}]
    found = set(says(world.report(*lines)))
    assert found == ({"unreported llm", "unreported tool"} if was_run else {"gap cut"})


def test_a_call_that_ended_as_its_socket_was_cut_may_not_have_arrived(world):
    socket = world.socket()
    socket.client({"type": "response.create", "model": "m"})
    done = {"id": "resp_1", "object": "response", "status": "completed", "output": []}
    done["usage"] = {"input_tokens": 1, "output_tokens": 5}
    socket.server({"type": "response.completed", "response": done})
    assert says(world.report(close=False, later=600))[0] == "unreported llm"
    use(world, 2 * LIMIT)
    assert append(world, socket.exchange, rows.Messages(messages=[PING])) == DENIED
    assert says(world.report()) == ["gap cut"]


def test_a_refused_call_that_the_ledger_reports_as_failed_is_no_finding(world):
    world.call(message())
    use(world, LIMIT)
    facts = wire.read_request(
        "POST", "https", "api.anthropic.com", 443, "/v1/messages", [], json.dumps(ASK).encode()
    )
    assert world.proxy.handle(m.Open(None, facts.entries)) == DENIED
    failed = [
        {"type": "llm", "status": "error", "request_sha256": facts.row.body.sha256},
        {"type": "http", "method": "GET", "url": "https://a.example/", "status": 429},
    ]
    assert world.report({"response_id": "msg_1"}, *failed).findings == []


def test_only_a_report_that_says_nothing_worse_waits_for_the_quota(world):
    def waits(*lines, close=False):
        report = world.report(*lines, close=close, later=600)
        with world.view() as view:
            answer = thrift.can_wait(report, view.history("default"))
        world.report(*lines, close=False, later=600, record=True)
        return answer

    world.call(message())
    true, lie, more = {"response_id": "msg_1"}, {"response_id": "a"}, {"response_id": "b"}
    assert [waits(true), waits(true), waits(true, lie)] == [False, True, False]
    assert waits(true, lie, more)
    world.close_run()
    with world.view() as view:
        history = view.history("default")
        history.runs[world.run].reports[-1].report.time = history.runs[world.run].opened.time
        assert not thrift.can_wait(world.report(true, lie, close=False), history)
