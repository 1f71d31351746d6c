"""A clock that jumps reorders nothing, makes no false finding and hides none."""

import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from changes import check
from harness import cli, jsonl
from replies import message
from seamwitness import times
from seamwitness.audit import keys
from seamwitness.audit.job import DiffJob
from seamwitness.audit.view import LogView
from seamwitness.log import rows
from seamwitness.log.report import Scope
from seamwitness.log.store import Store
from seamwitness.runs.admission import may_hand_over
from seamwitness.sink import client
from seamwitness.sink import messages as m
from world import World, says

HOUR, YEARS = 3600, 5 * 365 * 86400
JUMPS = pytest.mark.parametrize("jump", [-YEARS, -HOUR, -90, 90, HOUR, YEARS])
FIRST, SECOND = {"response_id": "msg_1"}, {"response_id": "msg_2"}
INVENTED = {"type": "tool", "name": "pytest", "arguments": {}}


class Machine:
    """Time passes on both of its clocks, and jumps on one."""

    def __init__(self, monkeypatch):
        self.passed = self.jumped = 0
        monotonic = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + self.passed)
        monkeypatch.setattr(times, "now", self.now)

    def now(self, jumps=True):
        return datetime.now(UTC) + timedelta(seconds=self.passed + self.jumped * jumps)


@pytest.fixture
def machine(monkeypatch):
    return Machine(monkeypatch)


@pytest.fixture
def world(machine, tmp_path):
    return World(tmp_path)


def stored(world):
    world.writer.commit()
    return [rows.decode(body) for _, body, _ in Store.for_reading(world.folder.log).rows()]


def reset(world):
    return world.operator.handle(m.ResetClock())


def near(one, other):
    return abs(one - other) < timedelta(seconds=20)


@JUMPS
@pytest.mark.parametrize("restart", [False, True])
def test_times_keep_their_order_and_never_stand_still(machine, world, tmp_path, jump, restart):
    world.call(message("msg_1"))
    if restart:
        world.stop()
    machine.jumped += jump
    if restart:
        world = World(tmp_path)
    world.call(message("msg_2"))  # Before the sink has looked at the clock.
    world.lifecycle.tick()
    before = world.call(message("msg_3"))
    machine.passed += 100
    after = world.call(message("msg_4"))

    log = stored(world)
    assert all(one.time < other.time for one, other in pairwise(log))
    assert 89 < (log[after].time - log[before].time).total_seconds() < 120
    jumps = [row.jump for row in log if isinstance(row, rows.Clock)]
    # A sink that was down cannot tell a jump ahead from time that passed.
    assert jumps == ([] if restart and jump > 0 else [pytest.approx(jump, abs=20)])

    machine.passed += 10 * abs(jump)
    world.lifecycle.tick()
    assert near(world.writer.clock.now(), machine.now())
    world.stop()
    assert check(world.folder).status == "valid"
    with closing(sqlite3.connect(world.folder.log)) as db:
        by_time = db.execute("SELECT seq FROM events ORDER BY time").fetchall()
    assert by_time == sorted(by_time)


def test_a_clock_that_was_years_ahead_is_noticed_and_can_be_left_behind(
    machine, world, tmp_path, caplog
):
    assert isinstance(reset(world), m.Denied)
    for jump in (YEARS, -YEARS):
        machine.jumped += jump
        world.lifecycle.tick()
        world.call(message("msg_1"))
    assert "run `seamwitness clock reset`" in caplog.text
    world.stop()
    assert "1825 days" in cli("clock", "list", "--data", world.folder.root).stdout
    assert cli("clock", "reset", "--data", world.folder.root).returncode == 0

    caplog.clear()
    world = World(tmp_path)
    world.lifecycle.tick()
    log = stored(world)
    assert near(log[-1].time, machine.now())
    [back] = [other for one, other in pairwise(log) if other.time <= one.time]
    assert (type(back), back.jump, back.step < -YEARS + HOUR) == (rows.Clock, 0, True)
    assert "clock" not in caplog.text


@JUMPS
@pytest.mark.parametrize("then_reset", [False, True])
def test_a_ledger_has_its_minute_and_no_more(machine, world, jump, then_reset):
    world.call(message("msg_1"))
    machine.jumped += jump
    world.lifecycle.tick()
    world.call(message("msg_2"))
    if then_reset:
        reset(world)
    assert says(world.report(close=False)) == ["gap young"] * 2
    machine.passed += 61
    assert says(world.report(close=False)) == ["unreported llm"] * 2
    assert says(world.report(FIRST, SECOND, close=False)) == []


@JUMPS
def test_a_closed_run_stays_closed_and_is_judged_once(machine, world, tmp_path, monkeypatch, jump):
    def ask(folder, said):
        answer = world.operator.handle(m.DECODERS["api"](m.frame(1, said)[4:])[1])
        world.writer.commit()
        return answer

    def collect(agent):
        machine.jumped += jump  # While the ledger is being read.
        return read(agent)

    monkeypatch.setattr(client, "ask", ask)
    ledger = tmp_path / "ledgers" / "default" / "ledger.jsonl"
    ledger.parent.mkdir(parents=True)
    ledger.write_bytes(jsonl(FIRST))
    world.call(message("msg_1"))
    world.call(message("msg_2"))
    closed = world.run
    world.next_run()
    world.call(message("msg_3"))
    world.lifecycle.flush()
    view = LogView(world.folder)
    job = DiffJob(world.settings, ledger.parents[1], lambda: view)
    read, job._collect = job._collect, collect
    for _ in range(2):
        job.judge_now("default")
        with view.current():
            [head] = view.reports
            assert view.runs[closed].is_judged
            assert (head.report.scope.run, says(view.report(head.seq))) == (
                closed,
                ["unreported llm"],
            )


def test_a_reader_whose_clock_is_behind_still_sees_a_closed_run(machine, world):
    world.call(message("msg_1"))
    world.close_run()
    world.stop()
    machine.jumped -= HOUR
    with LogView(world.folder).current() as view:
        history, now = view.history("default"), view.moment(time.monotonic())
        assert history.was_closed(view.runs[world.run], now, history.log_size)


@JUMPS
def test_idle_time_grace_and_overlap_are_time_that_passed(machine, world, jump):
    world.close_run()
    world.call(message("msg_1"))
    world.operator.handle(m.RotateKey(world.settings.idle_seconds / 86400))
    state = world.writer.state

    def going_on():
        world.lifecycle.tick()
        grace = may_hand_over(state, ("default", "token"), world.writer.clock.now())
        return [bool(state.runs), keys.listed(world.folder)[0].state == "overlap", grace]

    machine.jumped += jump
    assert going_on() == [True] * 3
    reset(world)
    assert going_on() == [True] * 3
    machine.passed += world.settings.idle_seconds + 1
    assert going_on()[:2] == [False] * 2
    machine.passed += HOUR
    assert going_on() == [False] * 3


@JUMPS
@pytest.mark.parametrize("shared", [True, False], ids=["one clock", "the agent's own"])
def test_what_a_ledgers_times_decide_is_not_changed(machine, world, jump, shared):
    def dated(line, ago=0):
        return line | {"time": (machine.now(shared) - timedelta(seconds=ago)).isoformat()}

    old = dated({"response_id": "msg_0"}, ago=80)
    machine.passed += 20
    machine.jumped += jump
    world.lifecycle.tick()
    world.call(message("msg_1"))
    first = dated(FIRST)
    assert says(world.report(old, first, close=False)) == ["gap before_recording"]
    machine.jumped += jump
    world.lifecycle.tick()
    assert says(world.report(first, dated(INVENTED), close=False)) == ["unwitnessed tool"]

    # Only time tells which of these calls the ledger lacks.
    lines, calls = [], []
    for number in range(5):
        machine.passed += 200
        machine.jumped += jump * (number == 0)
        world.lifecycle.tick()
        calls.append(world.call(message(f"like_{number}", output_tokens=7)))
        lines.append(dated({"input_tokens": 12, "output_tokens": 7}))
    world.close_run()
    for lacking in (0, 2, 4):
        report = world.report(first, *lines[:lacking], *lines[lacking + 1 :], close=False)
        assert [finding.rows[0] for finding in report.findings] == [calls[lacking]]


@pytest.mark.parametrize("jump", [HOUR, YEARS])
def test_a_period_is_not_called_consistent_for_calls_that_were_dated_outside_it(
    machine, world, jump
):
    def period(since, until, *lines):
        scope = Scope(agent="default", since=since, until=until)
        return says(world.report(*lines, scope=scope, close=False, later=61))

    began = machine.now() - timedelta(seconds=30)
    world.call(message("msg_1"))
    machine.passed += 60
    between = machine.now() - timedelta(seconds=30)
    for number, by in enumerate((jump, -jump)):
        machine.jumped += by
        world.lifecycle.tick()
        world.call(message(f"hidden_{number}"))
    machine.passed += 60
    assert period(began, between, FIRST) == []
    assert period(began, machine.now(), FIRST) == ["gap clock"]
    assert period(began, None, FIRST) == ["unreported llm"] * 2
    later = machine.now() + timedelta(seconds=jump / 2)
    assert period(later, None) == ["gap clock"]


def test_a_pause_while_the_clocks_are_read_does_not_date_a_report_before_the_close(
    world, monkeypatch
):
    world.close_run()
    pauses, now = [0.2], times.now

    def descheduled():
        read = now()
        time.sleep(pauses.pop()) if pauses else None
        return read

    with world.view() as view:
        began = time.monotonic()
        monkeypatch.setattr(times, "now", descheduled)
        assert view.moment(began) > view.run(world.run).closed.time
