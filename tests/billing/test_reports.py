"""What a key's records do to reports, pages' words and bundles."""

from datetime import timedelta
from hashlib import sha256

import pytest

from evidence.bundling import bundle_of, check, judge, outcomes
from replies import message, message_events
from seamwitness import times
from seamwitness.log import rows
from seamwitness.log.report import Scope
from seamwitness.observers.billing.pages import snapped
from seamwitness.sink import messages as m
from world import says

TOLD, FOUND = {"response_id": "msg_1"}, "unwitnessed llm billed"


def bill(world, calls, minute=0, until=5, key=None, batch=False):
    """`calls` is their number in that `minute`, or their numbers by minute."""
    now, buckets = snapped(times.now(), 60), []
    for at, count in calls.items() if isinstance(calls, dict) else [(minute, calls)] * bool(calls):
        bucket = rows.Bucket(start=now + timedelta(minutes=at), model="model-1", batch=batch)
        bucket.input_tokens, bucket.output_tokens = 12 * count, 40 * count
        buckets.append(bucket)
    row = rows.Billed(
        source="anthropic",
        key_id="key_1",
        credential=key and sha256(key.encode()).hexdigest(),
        since=now - timedelta(minutes=30),
        until=now + timedelta(minutes=until),
        width=60,
        buckets=buckets,
    )
    sent = m.frame(1, m.AddObserved("default", [row]))
    assert world.operator.handle(m.DECODERS["api"](sent[4:])[1]) == m.Done()


@pytest.fixture
def world(world):
    """With one call."""
    world.call(message(), sending={"x-api-key": "sk-own"})
    return world


def test_an_honest_run_stays_consistent_and_its_report_names_the_observer(world):
    bill(world, 1)
    report = world.report(TOLD)
    observer = report.observers[-1]
    assert (report.verdict, observer.name) == ("consistent", "anthropic key key_1")
    assert (observer.exchanges, observer.pending, observer.kind) == (1, 0, "provider")


def test_an_unsettled_call_is_pending(world):
    bill(world, 0, until=-5)
    report = world.report(TOLD)
    assert (report.verdict, report.observers[-1].pending) == ("consistent", 1)


def test_a_bypass_is_the_runs_finding_which_a_bundle_derives_again(world):
    bill(world, 2)
    world.close_run()
    report = judge(world, TOLD)
    assert says(report) == [FOUND]
    assert outcomes(check(world, bundle_of(world, ledger=True))) == ["derived"]
    bill(world, 2, until=9)
    assert judge(world, TOLD).findings[0].id == report.findings[0].id


def test_use_between_runs_is_the_agents_finding(world):
    bill(world, 1, minute=-20, until=-5)
    assert says(world.report(TOLD)) == []
    assert says(world.report(TOLD, close=False, scope=Scope(agent="default"))) == [FOUND]


def test_of_two_runs_in_one_bucket_neither_is_accused(world, set_clock):
    set_clock(times.now().timestamp() + 1)
    first = world.run
    world.next_run()
    world.call(message("msg_2"))
    bill(world, 3)
    lines = TOLD, {"response_id": "msg_2"}
    assert says(world.report(*lines, run=first)) == ["gap usage_unseen"]
    assert FOUND in says(world.report(*lines, close=False, scope=Scope(agent="default")))


def test_the_gaps_of_a_busy_stretch_do_not_pile_up_in_its_first_runs(world, set_clock):
    start, runs, lines = snapped(times.now(), 60).timestamp(), [], [TOLD]
    for minute in range(1, 9):
        set_clock(start + 60 * minute + 30)
        runs.append(world.next_run())
        world.call(message(f"msg_{minute}_"))
        lines.append({"response_id": f"msg_{minute}_"})
    world.close_run()
    set_clock(start + 1200)
    bill(world, {minute - 20: 2 for minute in range(9)})
    for run in runs:
        gaps = says(world.report(*lines, run=run, close=False))
        assert gaps in (["gap usage_unseen"], ["gap usage_unseen"] * 2)
    report = world.report(*lines, close=False, scope=Scope(agent="default"))
    assert says(report).count(FOUND) > 5


@pytest.mark.parametrize(("key", "found"), [(None, "gap usage_unbilled"), ("sk-own", None)])
def test_calls_with_another_key_do_not_count_if_the_key_is_known(world, key, found):
    world.call(message("msg_2"), sending={"x-api-key": "sk-other"})
    bill(world, 1, key=key)
    assert says(world.report(TOLD, {"response_id": "msg_2"})) == [found] * bool(found)


@pytest.mark.parametrize(
    ("other", "is_excuse"),
    [
        ({"reply": message_events(message("msg_2", input_tokens=0))[:2], "cut": "client"}, True),
        ({"reply": b"", "status": 504}, True),
        ({"reply": {}, "ask": {}, "path": "/v2/unheard-of"}, True),
        ({"reply": b"", "status": 429}, False),
        ({"reply": b"", "status": 529}, False),
        ({"reply": message("msg_2"), "host": "elsewhere.example"}, False),
        ({"reply": {"input_tokens": 12}, "path": "/v1/messages/count_tokens"}, False),
    ],
)
def test_what_may_have_been_billed_without_saying_so(world, other, is_excuse):
    world.call(**other)
    bill(world, 2)
    found = says(world.report(TOLD))
    assert (FOUND in found, "gap usage_unsure" in found) == (not is_excuse, is_excuse)


@pytest.mark.parametrize("batch", [True, False])
def test_a_batch_may_account_only_for_a_batchs_usage(world, batch):
    accepted = {"id": "msgbatch_1", "type": "message_batch", "processing_status": "in_progress"}
    world.call(accepted, {"requests": []}, path="/v1/messages/batches")
    bill(world, 2, batch=batch)
    assert (FOUND in says(world.report(TOLD))) != batch


def trace(world, alone=True, drops=True):
    dropped = [rows.Dropped(events=1, cause="buffer")] * drops
    for row in rows.Tracing(alone=alone), *dropped, rows.Traced():
        world.writer.add(row, "kernel", run=world.writer.state.runs[world.run])


@pytest.mark.parametrize(
    ("alone", "drops", "found"),
    [
        (True, True, ["gap kernel_dropped", "gap usage_unsure"]),
        (True, False, [FOUND]),
        (False, True, [FOUND, "gap kernel_dropped"]),
    ],
)
def test_what_only_the_kernel_could_have_seen_and_may_have_missed(world, alone, drops, found):
    trace(world, alone, drops)
    bill(world, 2)
    assert says(world.report(TOLD)) == found


@pytest.mark.parametrize(("minute", "is_found"), [(0, False), (-9, True), (9, True)])
def test_a_blind_run_excuses_its_own_time_whatever_runs_beside_it(world, minute, is_found):
    trace(world)
    world.next_run()
    bill(world, 2, minute, until=15)
    assert (FOUND in says(world.report(TOLD, scope=Scope(agent="default")))) == is_found


@pytest.mark.parametrize(("minute", "found"), [(0, []), (9, ["usage_unsure", "usage_unbilled"])])
def test_sleep_accuses_nobody_and_nor_does_a_clock_that_was_behind(world, minute, found):
    bill(world, 1, minute, until=15)
    world.writer.add(rows.Clock(machine=times.now(), jump=540, step=0), "sink")
    report = world.report(TOLD, scope=Scope(agent="default"))
    assert (report.findings, [n.rule for n in report.unknown]) == ([], found)
