"""No run ends in silence."""

import time
from datetime import UTC, datetime

import pytest

from replies import message
from review import kit
from review.kit import attest, granted, standing, verified
from seamwitness.log import rows
from seamwitness.review import hook
from seamwitness.sink.lifecycle import Lifecycle
from seamwitness.sink.writer import Writer
from world import World

START = round(time.time())
HOUR, WEEK = 3600, 7 * 86400


def at(seconds):
    return datetime.fromtimestamp(START + seconds, UTC)


@pytest.fixture
def clock(set_clock):
    set_clock(START)
    return lambda seconds: set_clock(START + seconds)


@pytest.fixture
def world(clock, world):
    return world


def state_at(world, clock, seconds):
    clock(seconds)
    world.lifecycle.tick()
    return standing(world).state


def test_a_closed_run_is_unresolved_at_its_deadline_and_a_late_receipt_is_only_noted(world, clock):
    world.next_run(owner="First Reviewer", deadline=at(HOUR))
    world.close_run()
    receipt = kit.signed(world, granted(world))
    assert (state_at(world, clock, HOUR - 1), standing(world).need) == ("closed", "waiting")
    clock(HOUR)  # No tick comes between the deadline and the receipt.
    kit.write(world, receipt)
    run = standing(world)
    assert (run.state, run.need, run.ending_row < run.receipts[0].row) == ("unresolved", None, True)
    assert hook.told(run, run.receipts[0]).endswith("after it had ended.")
    assert hook.outcome([run], run.receipts[0].row) == "The run had already ended unresolved."
    assert verified(world).status == "valid"


def test_a_run_that_was_never_closed_is_cut_and_ended(world, clock):
    world.next_run(deadline=at(HOUR))
    exchange = world.call(message(), cut="open")
    assert (state_at(world, clock, HOUR), standing(world).need) == ("unresolved", "overdue")
    with world.view() as view:
        assert view.run(world.run).closed.by == "deadline"
        assert view.exchange(exchange).cause == "run_closed"
    assert (world.writer.state.tokens["token"].run, verified(world).status) == (world.run, "valid")


def test_without_a_deadline_a_run_that_goes_on_working_is_not_cut(world, clock):
    assert state_at(world, clock, WEEK - 1) == "open"
    world.call(message())
    assert state_at(world, clock, 2 * WEEK - 2) == "open"
    assert verified(world).runs.overdue == []
    assert state_at(world, clock, 2 * WEEK) == "unresolved"
    assert (standing(world).need, verified(world).status) == (None, "valid")


def test_a_short_span_begins_only_when_an_idle_run_closes(world, clock):
    world.close_run()
    kit.write(world, rows.AgentAssigned(agent="default", sign_off_seconds=60))
    world.call(message())
    [world.run] = world.writer.state.runs
    states = [state_at(world, clock, seconds) for seconds in (899, 901, 960, 962)]
    assert states == ["open", "closed", "closed", "unresolved"]


def test_a_machine_that_slept_makes_no_run_overdue(world, clock):
    world.next_run(owner="First Reviewer")
    clock(6 * 86400)
    world.call(message())
    step = rows.Clock(time=at(30 * 86400), machine=at(30 * 86400), jump=24 * 86400, step=24 * 86400)
    clock(30 * 86400)
    world.writer.add(step, "sink")
    assert state_at(world, clock, 36 * 86400) == "open"
    assert (verified(world).runs.overdue, verified(world).status) == ([], "valid")


def test_a_deadline_that_passes_while_the_sidecar_is_down(clock, tmp_path):
    world = World(tmp_path)
    closed = world.next_run(owner="First Reviewer", deadline=at(HOUR))
    left_open = world.next_run(deadline=at(HOUR))
    world.stop()
    assert verified(world).status == "valid"

    clock(2 * HOUR)
    result = verified(world)
    assert (result.status, result.problems) == ("unknown", [])
    overdue = [(run.run, run.owner) for run in result.runs.overdue]
    assert overdue == [(closed, "First Reviewer"), (left_open, None)]

    Lifecycle(Writer(world.folder), world.settings).stop()
    result = verified(world)
    assert (result.status, result.runs.states) == ("valid", {"unresolved": 2, "closed": 1})


def test_an_old_copy_of_runs_that_nobody_asked_to_sign_is_still_valid(world):
    world.close_run()
    result = verified(world, days_later=8)
    assert (result.status, [run.run for run in result.runs.overdue]) == ("valid", [world.run])


def test_verify_names_a_run_that_the_log_went_on_past(world, clock, monkeypatch):
    world.close_run()
    monkeypatch.setattr(Lifecycle, "end_overdue", lambda _: None)
    clock(WEEK + HOUR)
    first = world.run
    world.open_run()
    result = verified(world)
    assert (result.status, [run.run for run in result.runs.overdue]) == ("unknown", [first])


@pytest.mark.parametrize("lie", ["early", "twice", "backdated"])
def test_verify_names_an_ending_that_was_not_due(world, clock, monkeypatch, lie):
    world.close_run()
    if lie == "twice":
        attest(world, granted(world))
    if lie == "backdated":
        monkeypatch.setattr(Lifecycle, "end_overdue", lambda _: None)
        clock(WEEK + HOUR)
        row = attest(world, granted(world)) + 1
    else:
        ended = rows.RunEnded(of=world.run, state="unresolved")
        row = world.writer.add(ended, "sink", agent="default")
    assert [problem.row for problem in verified(world).problems] == [row]


def test_who_is_on_the_hook(world):
    def names():
        return hook.of(standing(world), at(0)).names

    owner, other = granted(world), granted(world, kit.Passkey("Second Reviewer"))
    assert names() == "Nobody"
    for signers, due in (
        ([], "First Reviewer"),
        ([(other, "attest")], "Second Reviewer"),
        ([(owner, "attest"), (other, "attest")], "First Reviewer and Second Reviewer"),
        ([(other, "repudiate")], "First Reviewer"),
        ([(owner, "repudiate")], "Nobody"),
        ([(owner, "attest"), (owner, "repudiate")], "Nobody"),
    ):
        world.next_run(owner="First Reviewer")
        world.close_run()
        for person, stance in signers:
            attest(world, person, stance=stance, note="Because")
        assert names() == due


def test_a_receipt_that_no_longer_counts_leaves_the_owner_on_the_hook(world, clock):
    world.next_run(owner="First Reviewer", receipts_required=2)
    world.close_run()
    attest(world, granted(world, kit.Passkey("Second Reviewer")))
    world.report(record=True)
    assert state_at(world, clock, WEEK + 1) == "unresolved"
    assert hook.of(standing(world), at(WEEK)).names == "First Reviewer"
