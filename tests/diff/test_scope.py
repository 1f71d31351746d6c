"""Gaps, scopes, and what earlier reports mean for later ones."""

import random
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import msgspec
import pytest

from replies import message, tool_use, with_result
from seamwitness.audit.view import LogView
from seamwitness.log.report import Scope
from world import rules, says

FIRST, SECOND = {"response_id": "msg_1"}, {"response_id": "msg_2"}
INVENTED = {"type": "tool", "name": "pytest", "arguments": {}, "result": "passed"}
LONG_AGO = {"time": "2020-01-01T00:00:00Z"}


def two_runs(world):
    world.call(message("msg_1"))
    first = world.run
    world.next_run()
    world.call(message("msg_2"))
    return first


def test_no_calls_is_what_a_bypass_looks_like(world):
    world.call(b"page", None, method="GET", host="docs.example", path="/")
    assert says(world.report()) == ["gap no_calls"]
    assert says(world.report(FIRST)) == ["unwitnessed llm", "gap no_calls"]


def test_a_ledger_has_a_minute_in_an_open_run(world):
    world.call(message())
    assert says(world.report(close=False)) == ["gap young"]
    assert says(world.report(FIRST, close=False)) == []
    assert says(world.report(close=False, later=61)) == ["unreported llm"]


def test_a_host_that_the_agent_may_own_witnesses_nothing(world):
    world.call(message(), host="llm.example")
    assert says(world.report(FIRST, close=False)) == ["gap unknown_host"]
    assert says(world.report(FIRST, close=False, providers=["llm.example"])) == []
    world.next_run()
    world.call(message("msg_2"), host="llm.example", named=True)
    assert says(world.report(SECOND)) == []


def test_a_write_to_a_provider_that_cannot_be_read_is_a_gap(world):
    world.call(message())
    world.call({}, {}, host="api.openai.com", path="/v1/traces/ingest")
    world.call({}, {}, host="api.openai.com", path="/v1/unheard-of", status=404)
    assert says(world.report(FIRST, close=False)) == []
    world.call({}, {}, host="api.openai.com", path="/v1/unheard-of")
    assert says(world.report(FIRST)) == ["gap unrecognised"]


def test_gaps_cancel_no_finding(world):
    world.call(message())
    report = world.report({"type": "tool", "name": "bash"})
    assert (report.verdict, says(report)) == ("discrepant", ["unreported llm", "gap unreadable"])


def test_other_traffic_is_summed_up_writes_first_and_reported_on_demand(world):
    world.call(message())
    for _ in range(3):
        world.call(b"page", None, method="GET", host="a.example", path="/")
    world.call(b"ok", b"12345", host="b.example", path="/up?x=1", status=201)
    summed = [(t.host, t.writes, t.reads, t.bytes_sent) for t in world.report(FIRST).other_traffic]
    assert summed == [("b.example", 1, 0, 5), ("a.example", 0, 3, 0)]

    get = {"type": "http", "method": "GET", "url": "https://a.example/"}
    post = {"type": "http", "method": "POST", "url": "https://b.example/up?x=1"}
    assert says(world.report(get, get, get, post, must_report=["http"])) == []
    wrong = world.report(get, get, post | {"status_code": 500}, post, must_report=["http"])
    assert says(wrong) == ["unreported http", "unwitnessed http"]


def test_a_resumed_ledger_repeats_old_calls_without_harm(world):
    first = two_runs(world)
    assert says(world.report(FIRST, SECOND)) == says(world.report(SECOND)) == []
    assert says(world.report(FIRST, SECOND, run=first)) == []
    assert says(world.report(FIRST)) == ["unreported llm"]
    assert says(world.report(SECOND, scope=Scope(agent="default"))) == ["unreported llm"]


def test_a_scope_in_time(world):
    world.call(message("msg_1"))
    between = datetime.now(UTC)
    world.call(message("msg_2"))
    assert says(world.report(SECOND, scope=Scope(agent="default", since=between))) == []
    assert says(world.report(SECOND, scope=Scope(agent="default", until=between))) == [
        "unreported llm"
    ]


@pytest.mark.parametrize("time", [{}, LONG_AGO])
def test_equal_runs_each_agree_with_a_ledger_that_has_no_ids(world, time):
    lines = [{"output_tokens": 40}, {"type": "mcp", "name": "read", "arguments": {}}]
    lines = [line | time for line in lines]
    runs = []
    for _ in range(3):
        runs.append(world.run)
        world.call(message())
        world.mcp("read")
        world.next_run()
    for run in runs:
        assert says(world.report(*lines, run=run)) == []
        assert says(world.report(*lines * 3, run=run)) == []


def test_an_invention_cannot_hide_among_an_earlier_runs_lines(world):
    first = two_runs(world)
    assert says(world.report(INVENTED, FIRST, SECOND)) == ["unwitnessed tool"]
    assert says(world.report(FIRST, SECOND, INVENTED, run=first)) == []


def test_an_invention_stays_with_its_run_unless_it_is_said_again(world):
    world.call(message("msg_1"))
    assert says(world.report(FIRST, INVENTED, record=True)) == ["unwitnessed tool"]
    world.open_run()
    world.call(message("msg_2"))
    assert says(world.report(FIRST, INVENTED, SECOND)) == []
    assert says(world.report(FIRST, INVENTED, SECOND, INVENTED)) == ["unwitnessed tool"]
    assert says(world.report(SECOND, INVENTED)) == ["unwitnessed tool"]


def test_only_the_first_ledger_can_date_a_claim_before_recording(world):
    old = {"response_id": "msg_0"} | LONG_AGO
    world.call(message("msg_1"))
    for _ in range(2):
        assert says(world.report(old, FIRST, record=True)) == ["gap before_recording"]
    world.open_run()
    world.call(message("msg_2"))
    assert says(world.report(old, FIRST, SECOND)) == says(world.report(old, SECOND)) == []
    assert says(world.report(old, INVENTED | LONG_AGO, FIRST, SECOND)) == ["unwitnessed tool"]


def test_a_settled_claim_that_changes_is_rewritten(world):
    world.call(message("msg_1", tool_use()))
    call = FIRST | {"model": "model-1", "output_tokens": 40}
    tool = {"type": "tool", "tool_call_id": "toolu_1", "name": "bash", "arguments": {}}
    first = world.report(call, tool, record=True)
    assert says(world.report(call, tool | {"result": "failed"}, record=True)) == []
    assert says(world.report(call | {"model": "model-1-20260101"}, tool)) == []
    assert says(world.report(call, tool | {"result": "passed"})) == ["rewritten tool result"]
    changed = world.report(call | {"output_tokens": 4}, tool, record=True)
    assert says(changed) == ["contradicted llm output_tokens", "rewritten llm output_tokens"]
    mended = world.report(call, tool)
    assert (mended.verdict, first.supersedes) == ("consistent", None)
    assert mended.supersedes == mended.earlier_discrepant == changed.id


def test_only_the_diff_job_lets_a_judged_run_be_pruned(world):
    world.call(message("msg_1"))
    world.report(FIRST, close=False, record=True)
    assert says(world.report(watched=True)) == ["unreported llm"]
    world.report(FIRST, record=True)
    assert rules(world.report(watched=True)) == ["pruned"]
    assert says(world.report()) == ["unreported llm"]


@pytest.mark.parametrize("id", [{"tool_call_id": "toolu_1"}, {}])
@pytest.mark.parametrize("damage", ["DELETE FROM salts", "UPDATE salts SET salt = x'00'"])
def test_without_its_salt_a_run_is_unknown(world, damage, id):
    world.call(message("msg_1", tool_use(command="ls")))
    world.writer.content.db.execute(damage)
    tool = {"type": "tool", "name": "bash", "arguments": {"command": "ls"}} | id
    assert says(world.report(FIRST, tool)) == ["gap no_salt"]


def test_a_long_report_comes_back_whole_from_rows_that_hold_no_content(world):
    world.call(message())
    lines = [INVENTED | {"arguments": {"n": f"secret-{n}"}} for n in range(600)]
    report = world.report(*lines, record=True)
    world.lifecycle.flush()
    with LogView(world.folder).current() as view:
        assert view.report(report.id) == report
        bodies = [body for _, body, _ in view.store.rows()]
        assert view.reports[0].parts > 2
    assert max(map(len, bodies)) <= 60_000
    assert not any(b"secret-" in body for body in bodies)


@pytest.mark.parametrize("seed", range(6))
def test_an_honest_ledger_agrees_in_any_order_and_no_dropped_line_goes_unseen(world, seed):
    rng, lines = random.Random(seed), []
    with_ids = seed % 2
    for turn in range(10):
        tokens, command, result = rng.randint(1, 3), rng.choice("ab"), rng.choice("xy")
        world.call(message(f"a{turn}", tool_use(f"t{turn}", command=command), output_tokens=tokens))
        world.call(message(f"b{turn}", output_tokens=tokens), with_result(f"t{turn}", result))
        world.mcp("read", result, path=command)
        tool = {"type": "tool", "name": "bash", "arguments": {"command": command}, "result": result}
        lines += [
            {"output_tokens": tokens, "response_id": f"a{turn}" if with_ids else None},
            tool | {"tool_call_id": f"t{turn}" if with_ids else None},
            {"output_tokens": tokens, "response_id": f"b{turn}" if with_ids else None},
            tool | {"type": "mcp", "name": "read", "arguments": {"path": command}},
        ]
    rng.shuffle(lines)
    report = world.report(*lines)
    assert (says(report), report.matched) == ([], 40)
    again = world.report(*lines)
    assert msgspec.structs.replace(again, time=report.time) == report
    for dropped in rng.sample(range(40), 8):
        short = world.report(*lines[:dropped], *lines[dropped + 1 :])
        assert says(short) == [f"unreported {lines[dropped].get('type', 'llm')}"]


@pytest.mark.parametrize("seed", range(4))
def test_a_hostile_ledger_still_gets_a_report_that_fits_into_rows(world, seed):
    rng = random.Random(seed)
    world.call(message("msg_1", tool_use(command="ls")))
    world.mcp("read", path="a")
    odd = [None, True, -1, 2**70, 1e308, "", "\ud800", "\0" * 70_000, "0001-01-01T00:00:00+23:00"]
    odd += ["9999-12-31T23:59:59-23:00", [], {}, {"\udfff" * 99: 1}, [[{"type": None}]], "msg_1"]
    tool = {"name": "bash", "arguments": {"command": "ls"}, "result": "x", "status": "ok"}
    lines = [
        FIRST | {"model": "m", "output_tokens": 1, "stop_reason": "x", "text": "t", "usage": None},
        {"request_id": "r", "tool_calls": [], "response": None, "trace": None, "\ud800": 1},
        {"type": "tool", "tool_call_id": "toolu_1"} | tool,
        {"type": "mcp", "server": "s"} | tool,
        {"type": "http", "method": "GET", "url": "https://a.example/", "status_code": 200},
    ]
    for _ in range(25):
        spoiled = [line | LONG_AGO for line in lines]
        for line in spoiled:
            line.update({name: rng.choice(odd) for name in rng.sample(sorted(line), 2)})
        report = world.report(*spoiled, record=True)
        assert report.verdict != "consistent"
    world.lifecycle.flush()
    with LogView(world.folder).current() as view:
        assert view.report(report.id) == report


@pytest.mark.parametrize(
    ("id", "finding"),
    [
        ({}, "unwitnessed tool"),
        ({"tool_call_id": "toolu_1", "result": "x"}, "contradicted tool result"),
    ],
)
def test_an_old_runs_call_does_not_witness_a_new_runs_invention(world, id, finding):
    world.call(message("old_1", tool_use(name="pytest")))
    world.call(message("old_2"), with_result("toolu_1", "passed"))
    world.next_run()
    world.call(message("msg_2"))
    assert says(world.report(INVENTED | id, SECOND)) == [finding]
    assert says(world.report(INVENTED, {"response_id": "old_2"}, SECOND)) == []


def test_a_lie_about_an_old_run_counts_in_the_run_that_first_tells_it(world):
    world.call(message("msg_1"))
    world.report(FIRST, record=True)
    lines, findings = [FIRST | {"output_tokens": 1}], []
    for number in (2, 3):
        world.open_run()
        world.call(message(f"msg_{number}"))
        lines.append({"response_id": f"msg_{number}"})
        findings.append(says(world.report(*lines, record=True)))
    assert findings == [["contradicted llm output_tokens"], []]


def test_where_an_invention_stands_does_not_hide_it(world):
    world.call(message("msg_1"))
    first = world.run
    world.close_run()
    since = Scope(agent="default", since=datetime.now(UTC))
    world.open_run()
    world.call(message("msg_2"))
    assert says(world.report(FIRST, INVENTED, SECOND, scope=since)) == ["unwitnessed tool"]
    assert rules(world.report(FIRST, SECOND, INVENTED, run=first)) == ["later_run"]


def test_an_invention_from_a_run_without_calls_cannot_be_repeated_for_free(world):
    world.report(INVENTED, record=True)
    world.open_run()
    world.call(message("msg_1"))
    assert says(world.report(FIRST, INVENTED)) == ["unwitnessed tool"]


def test_losing_the_agents_salt_is_a_gap_and_no_rewrite(world):
    world.call(message("msg_1", tool_use(name="pytest")))
    lines = [FIRST, INVENTED | {"tool_call_id": "toolu_1"}]
    world.report(*lines, record=True)
    world.writer.content.db.execute("DELETE FROM salts WHERE owner LIKE 'agent:%'")
    world.writer._salts.clear()
    assert says(world.report(FIRST | {"model": "model-1"}, lines[1], record=True)) == [
        "gap no_salt"
    ]
    assert says(world.report(*lines)) == []


def test_http_lines_with_equal_bodies_and_a_false_status(world):
    world.call(message())
    lines = []
    for host, status in (("a.example", 200), ("b.example", 500)):
        world.call(b"ok", None, method="GET", host=host, path="/", status=status)
        url, digest = f"https://{host}/", sha256(b"ok").hexdigest()
        lines.insert(0, {"type": "http", "method": "GET", "url": url, "response_sha256": digest})
    assert says(world.report(FIRST, *lines)) == []
    assert says(world.report(FIRST, lines[0] | {"status": "ok"})) == ["contradicted http status"]


def test_an_orderly_stop_of_the_proxy_within_a_run_is_a_gap(world):
    world.call(message())
    world.proxy.end(clean=True)
    world.start_worker()
    assert says(world.report(FIRST)) == ["gap downtime"]


@pytest.mark.parametrize("hours", [-9000, -1, 0, 1, 9000])
def test_a_wrong_clock_changes_nothing(world, hours):
    def dated(line, days_ago=0):
        time = datetime.now(UTC) + timedelta(days=-days_ago, hours=hours)
        return line | {"time": time.isoformat()}

    old = dated({"response_id": "msg_0"}, days_ago=1)
    world.call(message("msg_1"))
    first = dated(FIRST)
    world.next_run()
    world.call(message("msg_2"))
    assert says(world.report(first, dated(SECOND))) == []
    assert says(world.report(old, first, dated(SECOND))) == ["gap before_recording"]
    assert says(world.report(first, dated(SECOND), dated(INVENTED))) == ["unwitnessed tool"]


@pytest.mark.parametrize("hours", [-9, 9])
def test_the_time_that_a_first_call_took_is_not_before_recording(world, hours):
    world.call(message("msg_1"))
    began = datetime.now(UTC) + timedelta(hours=hours)
    ended = FIRST | {"time": (began + timedelta(seconds=30)).isoformat()}
    assert says(world.report(INVENTED | {"time": began.isoformat()}, ended)) == ["unwitnessed tool"]
