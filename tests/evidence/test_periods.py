"""What a bundle covers: which runs, as of when, and under whose checkpoints."""

import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from backups.test_restore import backed_up, restore
from evidence.bundling import (
    as_agent,
    bundle_of,
    check,
    entries,
    exported,
    hidden,
    judge,
    rows_in,
    serving,
    unpacked,
    with_entries,
    with_header,
)
from replies import message
from seamwitness import times
from seamwitness.errors import SeamwitnessError, TamperedError
from seamwitness.evidence import entries as entries_module
from seamwitness.evidence.witnessing.check import WitnessCheck
from seamwitness.layout import DataFolder
from seamwitness.log import policy, rows
from seamwitness.log import verify as whole_log
from seamwitness.log.cosignatures import Cosigner, SignedCheckpoint
from seamwitness.log.notes import Checkpoint, Signer, Verifier
from seamwitness.log.store import Store
from seamwitness.sink import lifecycle
from seamwitness.sink import messages as m
from seamwitness.sink.lifecycle import Lifecycle
from seamwitness.sink.sessions import ApiSession
from seamwitness.sink.writer import Writer
from world import World

SIGNED = {"by": "ops", "why": "a known fault"}


def now():
    return datetime.now(UTC)


def work(world, honest=True, report=True):
    """Ends the run with one call, and opens the next."""
    id = f"msg_{world.run}"
    world.call(message(id))
    world.close_run()
    found = report and judge(world, *[{"response_id": id}] * honest)
    world.open_run()
    return found


def newest(world):
    world.lifecycle.flush()
    with closing((store := Store.for_reading(world.folder.log)).db):
        return store.newest_checkpoint()


def copy_of(world, path):
    world.lifecycle.flush()
    return DataFolder(shutil.copytree(world.folder.root, path))


def test_a_period_has_each_run_that_touches_it(world):
    before = work(world, honest=False)
    since = now()  # Run 2 is open.
    work(world)
    lie = work(world, honest=False)
    cleared, id = world.run, f"msg_{world.run}"
    work(world, honest=False)
    judge(world, {"response_id": id}, run=cleared)
    world.proxy.end()
    world.start_worker()
    work(world, report=False)
    until = now()  # Run 6 is open.
    work(world)
    for report in (before, lie):
        row = rows.Acknowledgement(agent="default", finding=report.findings[0].id, **SIGNED)
        world.operator.handle(m.AddRuling(row))
    world.operator.handle(m.Tally())
    later = world.run
    work(world)

    members = unpacked(bundle_of(world, agent="default", since=since, until=until))
    result = check(world, members)
    summary, text = result.summary, members["summary.txt"].decode()
    assert result.status == "valid"
    assert [(run.number, run.verdict, run.exchanges) for run in summary.runs] == [
        (2, "consistent", 1),
        (3, "discrepant", 1),
        (4, "consistent", 1),
        (5, None, 1),
        (6, "consistent", 1),
    ]
    assert [ruling.about for ruling in summary.acknowledgements] == [lie.findings[0].id]
    assert [span.cause for span in summary.downtime] == ["worker"]
    assert sum(name.startswith("reports/") for name in members) == 5
    for phrase in (
        "Runs: 5 (3 consistent, 1 discrepant, 1 without a report)",
        f"was discrepant in report {summary.runs[2].earlier_discrepant}",
        "may have missed traffic: downtime",
        "by ops: a known fault",
        "no proxy worker was left",
    ):
        assert phrase in text
    # It ends with the first tally that will do, unless it is asked to go on.
    assert [row["kind"] for row in rows_in(members) if row.get("run") == later] == ["run_opened"]
    whole = check(world, bundle_of(world, agent="default", since=since, until=until, to_now=True))
    assert (whole.summary.runs, whole.rows > result.rows) == (summary.runs, True)

    for run in summary.runs:
        without = [hidden(e) if run.id in e.get("body", "") else e for e in entries(members)]
        assert "left out" in check(world, with_entries(members, without)).problems[0].message


def test_a_period_with_no_run_an_open_one_or_an_end_yet_to_come(world):
    world.close_run()
    since, until = now(), now()
    empty = check(world, bundle_of(world, agent="default", since=since, until=until))
    assert (empty.status, empty.summary.runs, empty.summary.downtime) == ("valid", [], [])

    world.open_run()
    future = now() + timedelta(days=90)
    members = unpacked(bundle_of(world, agent="default", since=since, until=future))
    result = check(world, members)
    assert (result.status, result.summary.scope.until) == ("valid", result.summary.as_of)
    assert f"{world.run}: still open" in result.not_checked[0]
    assert "still open" in check(world, bundle_of(world)).not_checked[0]

    # The header and the summary are anyone's to rewrite, but the rows are not.
    stated = f"to {result.summary.as_of:%F %T}.".encode()
    members["summary.txt"] = members["summary.txt"].replace(stated, f"to {future:%F %T}.".encode())
    claimed = check(world, with_header(members, until=future.isoformat()))
    assert (claimed.status, claimed.problems) == ("unknown", [])
    assert claimed.not_checked[0].startswith("Whether runs are missing after")


def test_a_tally_that_a_wrong_clock_dated_does_not_end_a_period(world, monkeypatch):
    period = {"agent": "default", "since": now(), "until": now() + timedelta(days=30)}
    world.close_run()
    with monkeypatch.context() as patch:
        patch.setattr(times, "now", lambda: now() + timedelta(days=2000))
        early = bundle_of(world, **period)
    assert any("period is over" in line for line in check(world, early).not_checked)
    world.lifecycle.tick()
    assert isinstance(world.operator.handle(m.ResetClock()), m.Done)
    result = check(world, bundle_of(world, **period))
    assert result.summary.scope.until < now()
    assert [event.kind for event in result.summary.events] == ["clock"] * 3
    assert any("clock went back" in line for line in result.not_checked)


def test_a_copy_signs_nothing_and_says_how_far_it_is_complete(world, tmp_path):
    closed = world.run
    work(world)
    world.call(message())
    hot = copy_of(world, tmp_path / "hot")
    shutil.rmtree(hot.log_key.parent)
    size = Store.for_reading(hot.log).count()
    found = [
        check(world, exported(hot, **one))
        for one in ({"run": closed}, {"run": world.run}, {"agent": "default", "until": now()})
    ]
    assert [(one.status, one.summary.tallied) for one in found] == [
        ("valid", False),
        ("unknown", False),
        ("unknown", False),
    ]
    assert Store.for_reading(hot.log).count() == size


def test_tallies_come_at_a_stop_and_now_and_then_and_a_crash_is_downtime(tmp_path, monkeypatch):
    monkeypatch.setattr(lifecycle, "TALLY_SECONDS", 0)
    world = World(tmp_path)
    world.call(message())
    for _ in range(3):
        world.lifecycle.tick()
    seen = now()
    world.writer._lock.close()
    world.writer = Writer(world.folder)
    world.lifecycle = Lifecycle(world.writer, world.settings)
    world.operator = ApiSession(world.writer, world.lifecycle)
    world.start_worker()
    world.stop()

    kinds = [rows.decode(body) for _, body, _ in Store.for_reading(world.folder.log).rows()]
    assert sum(isinstance(row, rows.Tally) for row in kinds) == 2
    result = check(world, exported(world.folder, agent="default"))
    assert (result.status, result.summary.as_of_row) == ("valid", kinds[-2].seq)
    crash, stop = result.summary.downtime
    assert (crash.cause, stop.cause) == ("crash", "stopped")
    assert crash.since < seen < crash.until
    with pytest.raises(SeamwitnessError, match="before the period begins"):
        exported(world.folder, agent="default", since=now())


def test_a_kept_checkpoint_holds_a_bundle_to_its_history(world, monkeypatch):
    with as_agent(world, "other"):
        for _ in range(9):
            world.call(message())
        early = newest(world)
        for _ in range(9):
            world.call(message())
    work(world)
    bundle = bundle_of(world)
    last = newest(world)
    assert any("signed rows 0 to" in line for line in check(world, bundle).not_checked)
    result = check(world, bundle, early, last)
    assert result.status == "valid"
    assert not any("owner" in line for line in result.not_checked)

    fork = world.writer.keys.sign_checkpoint(Checkpoint(Checkpoint.parse(early).size, bytes(32)))
    assert "not as the kept checkpoint" in check(world, bundle, fork).problems[0].message
    work(world)
    assert check(world, bundle, newest(world)).status == "unknown"

    monkeypatch.setattr(entries_module, "RECENT_CHECKPOINTS", 1)
    assert check(world, bundle_of(world), early).status == "unknown"
    sizes = [Checkpoint.parse(early).size]
    assert check(world, bundle_of(world, sizes=sizes), early).status == "valid"


def test_a_kept_checkpoint_under_another_key_counts_as_it_does_for_the_log(world):
    old, stranger = world.writer.keys.signer, Signer.generate(world.writer.verifier.name)
    world.operator.handle(m.RotateKey(1))
    work(world)
    bundle, true = bundle_of(world), Checkpoint.parse(newest(world))
    false = Checkpoint(true.size, bytes(32))

    def of_log(note):
        with closing((store := Store.for_reading(world.folder.log)).db):
            return whole_log.verify(store, old.verifier, [note]).status

    for status in (of_log, lambda note: check(world, bundle, note).status):
        notes = true.sign(old), false.sign(old), false.sign(stranger)
        assert [*map(status, notes)] == ["valid", "tampered", "tampered"]
        with pytest.raises(SeamwitnessError, match="kept checkpoint"):
            status(true.sign(stranger))


def test_what_began_before_a_restore_is_not_whole_in_the_new_log(tmp_path):
    old, began = World(tmp_path / "old"), now()
    work(old)
    old.call(message())
    old.lifecycle.flush()
    ended = now()
    restore(backed_up(old.folder), tmp_path)
    world, after = World(tmp_path), now()

    def said(**wanted):
        result = check(world, bundle_of(world, **wanted))
        return result.status, any(old.writer.verifier.name + "." in s for s in result.not_checked)

    assert said(run=old.run) == ("unknown", True)
    assert said(agent="default", since=after) == ("unknown", True)  # That run is still open.
    world.operator.handle(m.CloseRun(old.run))
    after = now()
    assert said(run=world.run) == said(agent="default", since=after) == ("valid", False)
    for period in ({"since": began}, {"since": began, "until": ended}, {"until": ended}):
        assert said(agent="default", **period) == ("unknown", True)


def test_a_policy_demands_cosignatures_over_all_of_its_rows(world):
    one, two = (Cosigner.generate(f"witness.example/{n}") for n in (1, 2))

    def cosign(*witnesses):
        note = SignedCheckpoint.parse(newest(world))
        for witness in witnesses:
            line = witness.cosign(note, 1_800_000_000)
            world.operator.handle(m.AddCosignature(note.size, witness.key.vkey, line))

    def under(bundle, quorum):
        terms = policy.chosen((one.key.vkey, two.key.vkey), quorum, None)
        return check(world, bundle, witnesses=WitnessCheck(terms))

    run = world.run
    cosign(one, two)
    work(world)
    assert under(bundle_of(world, run=run, wait_seconds=0), 1).status == "unknown"
    cosign(one)
    work(world)
    bundle = bundle_of(world, run=run, wait_seconds=0)
    assert [under(bundle, quorum).status for quorum in (1, 2)] == ["valid", "unknown"]
    members = unpacked(bundle_of(world, run=world.run, hurry=lambda: cosign(one, two)))
    assert under(members, 2).status == "valid"

    other = SignedCheckpoint.parse(world.writer.keys.sign_checkpoint(Checkpoint(1, bytes(32))))
    *lines, last = entries(members)
    forged = {"checkpoint": last["checkpoint"] + two.cosign(other, 1_800_000_001).decode()}
    assert under(with_entries(members, [*lines, forged]), 1).status == "tampered"


@pytest.mark.parametrize("cheat", ["agent_seq", "general_seq", "tally", "uncounted"])
def test_the_whole_log_shows_counters_that_were_signed_to_cheat_a_bundle(world, cheat):
    chains = world.writer.state.chains
    end = chains.ends["default"]
    world.call(message())
    if cheat == "general_seq":
        chains.general -= 1
    elif cheat == "uncounted":
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(rows.Start, "general", False)
            world.start_worker()
    else:
        chains.ends["default"] = end
    if cheat != "tally":
        world.call(message())
    world.operator.handle(m.Tally())
    store, key = Store.for_reading(world.folder.log), Verifier.load(world.folder.public_key)
    [problem] = whole_log.verify(store, key).problems
    assert "a bundle could leave" in problem.message


def test_no_bundle_is_made_of_a_changed_log_or_of_nothing(world, tmp_path):
    work(world)
    for wanted, cause in [
        ({}, "name a run"),
        ({"run": "run_0"}, "no run 'run_0'"),
        ({"agent": "nobody"}, "no row of an agent"),
        ({"run": world.run, "agent": "other"}, "is agent default's"),
        ({"run": world.run, "since": now()}, "not both"),
        (
            {"agent": "default", "since": (later := now() + timedelta(days=1)), "until": later},
            "must be before",
        ),
        ({"agent": "default", "sizes": [10**6]}, "older copy"),
    ]:
        with serving(world), pytest.raises(SeamwitnessError, match=cause):
            exported(world.folder, **wanted)
    for number, change in enumerate(
        [
            "DELETE FROM rows",
            "UPDATE rows SET body = replace(body, 'POST', 'PUT')",
            "UPDATE rows SET body = x'ff'",
        ]
    ):
        folder = copy_of(world, tmp_path / str(number))
        with closing(sqlite3.connect(folder.log)) as db:
            db.executescript(
                "DROP TRIGGER rows_no_update; DROP TRIGGER rows_no_delete;"
                f'{change} WHERE body LIKE \'%"kind":"request"%\''
            )
        with pytest.raises(TamperedError):
            exported(folder, agent="default")
