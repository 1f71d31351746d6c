"""Erasing and retention in the sink."""

import fcntl
import os
import random
import shutil
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256

import pytest

from content import kit
from harness import jsonl
from replies import message, tool_use
from seamwitness import ledgers
from seamwitness.audit import erasing, recording
from seamwitness.audit.view import LogView
from seamwitness.ledgers.received import store
from seamwitness.ledgers.received.pushes import EMPTY, Piece, Push
from seamwitness.log import rows
from seamwitness.log.content import Content, clearing
from seamwitness.log.report import Scope
from seamwitness.sink import client
from seamwitness.sink import messages as m
from seamwitness.sink.erasing import Eraser
from seamwitness.sink.lifecycle import Lifecycle
from seamwitness.sink.writer import Writer
from world import World


def work(world, size=0):
    """A call, with a body of that size. Gives its ledger's line."""
    id = f"msg_{world.run}"
    world.exchange = world.call(message(id))
    kit.Worker(world).keep(random.Random(id).randbytes(size))
    return jsonl({"response_id": id})


def judge(world, **files):
    world.close_run()
    sources = ledgers.Sources([ledgers.Source(*file) for file in files.items()])
    scope, terms = Scope(agent="default", run=world.run), world.settings.terms()
    view, ledger = LogView(world.folder), ledgers.read(sources)
    recording.judge(world.folder, view, sources, ledger, terms, time.monotonic(), scope)
    return world.run


def erasures(world):
    world.writer.commit()
    found = (rows.decode(body) for _, body, _ in world.writer._store.rows())
    return [(r.erased, r.by, r.keeps_salt) for r in found if isinstance(r, rows.Erasure)]


def erase(world, run):
    """The answer, once the work is done."""
    world.operator.handle(asked := m.Erase(run, unjudged=True))
    kit.settle(world)
    answer = world.operator.handle(asked)
    assert answer.finished
    return answer


def retain(world, **settings):
    world.lifecycle.eraser = Eraser(world.writer, world.settings.model_copy(update=settings))
    return kit.settle(world)


def ciphertexts(world, run):
    """The sealed forms of its keys, salt and texts."""
    query = """
        WITH own AS (SELECT id FROM owners WHERE name LIKE '%' || :run)
        SELECT sealed FROM keys WHERE id IN own UNION SELECT sealed FROM texts WHERE owner IN own
        UNION SELECT salt FROM salts WHERE owner = :run
    """
    return [value for (value,) in world.writer.content.db.execute(query, {"run": run})]


def on_disk(world, values):
    data = b"".join(path.read_bytes() for path in world.folder.root.glob("content.db*"))
    return sum(value in data for value in values)


def received(world):
    sources = ledgers.collect_received(world.writer.content, "default")
    assert sources.unreadable == []
    return {file.name: file.data for file in sources.files}


def push(world, **files):
    versions = {name: sha256(data).hexdigest() for name, data in files.items()}
    new = [Piece(EMPTY, versions[name], data) for name, data in files.items()]
    listing = {f"/{name}": version for name, version in versions.items()}
    assert store.push(world.inbox(), Push("0" * 64, new, listing)) == []


def test_nothing_of_an_erased_run_is_left_in_free_pages_or_the_wal(world):
    runs = []
    for _ in range(60):  # Enough for the tables to split their pages.
        work(world, 3000)
        runs.append(world.run)
        world.next_run()
    world.writer.commit()
    gone, kept = (
        [v for run in some for v in ciphertexts(world, run)] for some in (runs[::3], runs[1::3])
    )
    assert on_disk(world, gone) == len(gone) == 80
    for run in runs[::3]:
        world.operator.handle(m.Erase(run, unjudged=True))
    kit.settle(world)
    assert (on_disk(world, gone), on_disk(world, kept)) == (0, 80)


def test_only_a_closed_and_judged_run_is_erased_and_only_once(world, direct):
    ledger = work(world)
    assert "is open" in world.operator.handle(m.Erase(world.run, unjudged=True)).reason
    assert "no run" in world.operator.handle(m.Erase("run_0")).reason
    world.close_run()
    assert "no report" in world.operator.handle(m.Erase(world.run)).reason
    assert "after all" in world.operator.handle(m.EraseSalt("default")).reason
    judge(world, l=ledger)
    for ask in m.Erase(world.run, "asked for"), m.EraseSalt("default"):
        assert world.operator.handle(ask).row > 0
        kit.settle(world)
        assert world.operator.handle(ask).finished
    assert erasures(world) == [(world.run, "operator", False), (None, "operator", False)]
    kit.settle(world)
    for table in ("owners", "salts", "texts", "pieces", "holds", "purges"):
        assert not world.writer.content.db.execute(f"SELECT * FROM {table}").fetchall()


@pytest.mark.parametrize("crash", ["before the keys", "after the keys", "older copy"])
def test_the_next_start_finishes_an_erasure(tmp_path, monkeypatch, crash):
    world = World(tmp_path)
    work(world, 600_000)
    store.export(world.inbox(), {"otlp": b"span\n"}, "0")
    world.close_run()
    world.writer.commit()
    secret, content = ciphertexts(world, world.run), world.writer.content
    content.db.execute("VACUUM INTO ?", (str(tmp_path / "older"),))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            clearing, "destroy" if crash == "before the keys" else "step", lambda *_: 1 / 0
        )
        world.operator.handle(m.Erase(world.run, unjudged=True))
    content.db.close()
    world.writer._lock.close()
    if crash == "older copy":
        for path in world.folder.root.glob("content.db*"):
            path.unlink()
        shutil.copy(tmp_path / "older", world.folder.content)
    assert on_disk(world, secret)

    world.writer = Writer(world.folder)
    world.lifecycle = Lifecycle(world.writer, world.settings)
    assert world.writer.content.salt(world.run) is None
    kit.settle(world)
    assert (on_disk(world, secret), received(world), len(erasures(world))) == (0, {}, 1)
    assert world.folder.content.stat().st_size < 100_000
    world.lifecycle.stop()


def test_a_reader_delays_the_end_of_an_erasure_and_never_the_sink(world):
    work(world)
    store.export(world.inbox(), {"otlp": b"span\n"}, "0")
    world.close_run()
    world.writer.commit()
    ask = m.Erase(world.run, unjudged=True)
    with closing(sqlite3.connect(world.folder.content)) as backup:
        backup.execute("BEGIN").execute("SELECT * FROM keys").fetchall()
        assert not world.operator.handle(ask).finished
        assert Content.for_reading(world.folder).text(world.exchange) is None
        kit.settle(world)
        assert not world.operator.handle(ask).finished
    assert world.operator.handle(ask).finished

    world.open_run()
    store.export(inbox := world.inbox(), {"otlp": b"span\n"}, "1")
    world.close_run()
    fcntl.flock(reader := os.open(inbox.path, os.O_RDONLY), fcntl.LOCK_SH)
    assert not world.operator.handle(ask := m.Erase(world.run, unjudged=True)).finished
    os.close(reader)
    kit.settle(world)
    assert world.operator.handle(ask).finished and received(world) == {}


def test_a_link_in_received_does_not_lead_the_sink_elsewhere(world):
    world.folder.received.mkdir()
    (world.folder.received / "default").symlink_to(world.folder.log_key.parent)
    world.close_run()
    assert erase(world, world.run).received_kept
    assert world.folder.log_key.exists()


@pytest.mark.parametrize("by", ["operator", "retention"])
def test_ledgers_that_span_runs(world, direct, by):
    def kept(*files):
        return [world.writer.content.ledger_file(sha256(f).hexdigest()) == f for f in files]

    one = work(world)
    first = judge(world, a=one)
    world.open_run()
    two, more = work(world), jsonl({"response_id": "resumed"})
    world.call(message("resumed"))
    second = judge(world, a=one, b=two, c=one + more)
    assert kept(one, two, one + more) == [True] * 3
    if by == "retention":
        world.writer.state.retained.runs[first].closed = datetime(2000, 1, 1, tzinfo=UTC)
        retain(world, retain_days=1)
        assert kept(one, two, one + more) == [True] * 3
    world.operator.handle(m.Erase(first))
    kit.settle(world)
    assert kept(one, two, one + more) == [False, True, False]

    world.open_run()
    three = work(world)
    judge(world, a=one, b=two, d=three)
    assert kept(one, two, three) == [False, True, True]
    world.operator.handle(m.Erase(second))
    kit.settle(world)
    assert kept(two, three) == [False, True]


def test_erasing_an_agent_covers_the_runs_that_retention_took(world, direct):
    judge(world, a=(one := work(world)))
    retain(world, retain_days=1e-12)
    ask, retained = partial(client.ask, world.folder), world.writer.state.retained
    assert erasing.erase_agent(ask, retained, m.EraseSalt("default"), False).runs == [world.run]
    world.open_run()
    judge(world, a=one, b=work(world))
    assert world.writer.content.ledger_file(sha256(one).hexdigest()) is None


def test_what_was_handed_over_goes_run_by_run_but_not_while_it_is_needed(world, direct):
    def export(line):
        store.export(world.inbox(), {"otlp": line}, line.decode())

    export(b"1\n")
    push(world, old=b"1")
    first = judge(world)
    world.open_run()
    export(b"2\n")
    second, third = world.run, world.next_run()
    export(b"late for 2, or 3\n")
    push(world, old=b"1", new=b"3")
    assert not erase(world, first).received_kept
    assert received(world) == {"otlp": b"2\nlate for 2, or 3\n", "/new": b"3"}
    assert erase(world, second).received_kept
    assert received(world) == {"otlp": b"late for 2, or 3\n", "/new": b"3"}
    assert judge(world) == third
    kit.settle(world)
    assert received(world) == {}
    assert [path.name for path in (world.folder.received / "default").iterdir()] == ["index"]


@pytest.mark.parametrize("salt_is_gone", [False, True])
def test_erasing_an_agent_takes_what_it_handed_over_outside_any_run(world, direct, salt_is_gone):
    erase(world, judge(world, l=work(world)))
    if salt_is_gone:
        world.operator.handle(m.EraseSalt("default"))
    store.export(inbox := world.inbox(), {"otlp": b"late\n"}, "0")
    push(world, again=b"sent again")
    fcntl.flock(reader := os.open(inbox.path, os.O_RDONLY), fcntl.LOCK_SH)
    answers = [world.operator.handle(m.EraseSalt("default")) for _ in range(2)]
    assert [(one.row > 0, one.finished) for one in answers] == [(True, False), (False, False)]
    os.close(reader)
    kit.settle(world)
    assert [path.name for path in inbox.path.iterdir()] == ["index"]
    assert world.writer.state.retained.agents["default"].erased_salt

    push(world, later=b"for the next run")
    retain(world)
    assert received(world) == {"/later": b"for the next run"}


def test_a_run_that_opens_while_its_agent_is_being_erased_keeps_its_files(world, direct):
    erase(world, judge(world, l=work(world)))
    push(world, again=b"sent again")
    fcntl.flock(reader := os.open(world.inbox().path, os.O_RDONLY), fcntl.LOCK_SH)
    world.operator.handle(m.EraseSalt("default"))
    os.close(reader)
    world.open_run()
    store.export(world.inbox(), {"otlp": b"needed\n"}, "0")
    kit.settle(world)
    assert received(world)["otlp"] == b"needed\n"


@pytest.mark.parametrize("erased", [0, 1])
def test_what_comes_late_for_a_run_that_outlasted_a_newer_one_is_that_runs(world, direct, erased):
    runs = [world.run, world.open_run()]
    judge(world)
    world.run = runs[0]
    world.close_run()
    store.export(world.inbox(), {"otlp": b"late for the first\n"}, "0")
    erase(world, runs[erased])
    assert received(world) == ({"otlp": b"late for the first\n"} if erased else {})


def test_retention_by_age_spares_what_open_and_unjudged_runs_need(world, direct):
    judged = judge(world, l=work(world))
    unjudged = world.open_run()
    world.call(message("msg_2", tool_use(command="ls")))
    store.export(world.inbox(), {"otlp": b"span\n"}, "0")
    still_open = world.next_run()
    work(world)
    retain(world, retain_days=1)
    assert erasures(world) == []
    retain(world, retain_days=1e-12)
    assert erasures(world) == [(judged, "age", False), (unjudged, "age", True)]
    content = world.writer.content
    assert [bool(content.salt(run)) for run in (judged, unjudged, still_open)] == [
        False,
        True,
        True,
    ]
    assert content.text(world.exchange) and received(world) == {"otlp": b"span\n"}

    lie = {"type": "tool", "tool_call_id": "toolu_1", "name": "bash", "arguments": {"command": "x"}}
    report = world.report({"response_id": "msg_2"}, lie, run=unjudged, close=False, record=True)
    assert [finding.field for finding in report.findings] == ["arguments"]
    kit.settle(world)
    assert erasures(world)[2:] == [(unjudged, "age", False)] and received(world) == {}


def test_retention_by_size_takes_the_oldest_in_steps_and_shrinks_the_file(world, direct):
    runs = []
    for _ in range(4):
        runs.append(judge(world, l=work(world, 1_000_000)))
        world.open_run()
    store.export(world.inbox(), {"otlp": bytes(500_000)}, "0")
    work(world, 1_000_000)
    assert retain(world, retain_size=3_500_000) > 6
    assert erasures(world) == [(run, "size", False) for run in runs[:3]]
    files = [*world.folder.root.glob("content.db*"), *world.folder.received.glob("*/*")]
    assert 2_500_000 < sum(path.stat().st_size for path in files) < 3_500_000

    retain(world, retain_size=1_000_000)
    assert len(erasures(world)) == 4 and world.lifecycle.eraser.is_full
    assert kit.body(world, *kit.Worker(world).keep(b"no room")) is None
