"""What the sink accepts, and what it makes of it."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest

from replies import ASK, message
from seamwitness import wire
from seamwitness.audit import report_rows
from seamwitness.log import rows
from seamwitness.sink import messages as m
from seamwitness.sink.sessions import ApiSession
from seamwitness.sink.writer import Writer
from seamwitness.wire import canonical
from world import World

FORGED = rows.AgentAdded(token_sha256="0" * 64)


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


def request(body=ASK):
    data = json.dumps(body).encode()
    return wire.read_request("POST", "https", "a.example", 443, "/v1/messages", [], data)


def committed(world):
    world.writer.commit()
    return [rows.decode(body) for _, body, _ in world.writer._store.rows()]


def test_a_commit_waits_for_the_disk(world):
    """No kill can show this, since the kernel outlives the process."""
    world.call(message())
    world.writer.commit()
    found = [
        world.writer._store.db.execute(f"PRAGMA {p}").fetchone()
        for p in ("synchronous", "journal_mode")
    ]
    assert found == [(2,), ("wal",)]


def test_content_is_flushed_where_it_must_be(world):
    content = world.writer.content
    for durable in (True, False, False, True, True, False):
        with content.transaction(durable=durable):
            assert content.db.execute("PRAGMA synchronous").fetchone() == (2 if durable else 1,)


def test_no_two_marks_share_a_key(world):
    salts = set()
    for _ in range(100):
        world.writer._marks.committed(world.writer._tree)
        salts.add(world.folder.log_key.with_name("log.mark").read_bytes()[:16])
    assert len(salts) == 100


def test_a_resent_result_is_recorded_once_in_each_run_under_its_salt(world):
    rng, expected = random.Random(0), []
    for _ in range(3):
        salt, had = world.writer.content.salt(world.run), set()
        for _ in range(20):
            sent = {f"t{rng.randrange(6)}": f"text {rng.randrange(3)}" for _ in range(4)}
            blocks = [
                {"type": "tool_result", "tool_use_id": id, "content": text}
                for id, text in sent.items()
            ]
            world.call(message(), ASK | {"messages": [{"role": "user", "content": blocks}]})
            new = [(id, text) for id, text in sent.items() if (id, text) not in had]
            expected += [(id, rows.keyed(salt, canonical.result(text))) for id, text in new]
            had.update(new)
        world.next_run()
    kept = [row for row in committed(world) if isinstance(row, rows.ToolResults)]
    assert [(result.id, result.digest) for row in kept for result in row.results] == expected

    world.writer.forget_salts([])
    assert not world.writer._keyed_result.cache_info().currsize


def test_a_worker_cannot_say_whose_row_it_is(world):
    facts = request()
    facts.row.observer, facts.row.agent, facts.row.run, facts.row.seq = "api", "other", "run_0", 0
    number = world.proxy.handle(m.Open(None, facts.entries)).row
    row = committed(world)[number]
    assert (row.observer, row.agent, row.run, row.seq) == ("proxy", "default", world.run, number)


def test_each_socket_adds_only_its_own_kinds_of_row(world):
    with pytest.raises(msgspec.ValidationError):
        m.DECODERS["proxy"](m.frame(1, m.AddAgent("x", "0"))[4:])
    exchange = world.proxy.handle(m.Open(None, request().entries)).row
    huge = request()
    huge.row.model = "x" * rows.MAX_BODY_BYTES
    before = len(committed(world))
    answers = [
        world.proxy.handle(m.Open(None, [rows.Entry(FORGED)])),
        world.proxy.handle(m.Open(None, huge.entries)),
        world.operator.handle(m.AddReport("default", request().entries)),
        world.proxy.handle(m.Append(exchange + 1, [])),
        world.proxy.handle(m.Append(exchange, [rows.Entry(FORGED)])),
    ]
    assert {type(answer) for answer in answers} == {m.Denied}
    [closing] = committed(world)[before:]
    assert (closing.exchange, closing.outcome) == (exchange, "incomplete")


def test_text_of_a_row_that_a_crash_lost_does_not_stick_to_its_number(world):
    world.stop()
    writer = Writer(world.folder)
    lost = writer.add(FORGED, "api", agent="lost")
    writer.content.add_texts([(lost, world.run, "of a row that was never committed")])
    writer._lock.close()
    assert Writer(world.folder).content.text(lost) is None


def test_a_request_cannot_flood_the_log_with_results():
    results = [{"type": "tool_result", "tool_use_id": f"t{n}"} for n in range(20_000)]
    facts = request({**ASK, "messages": [{"role": "user", "content": results}]})
    kept = [result.id for entry in facts.entries[1:] for result in entry.row.results]
    assert (len(kept), kept[-1], bool(facts.row.unparsed)) == (10_000, "t19999", True)


def test_threads_reach_a_socket_whose_path_is_too_long_for_an_address(tmp_path):
    (folder := tmp_path / ("long" * 30)).mkdir()
    before = Path.cwd()

    def dial(_):
        m.unix_socket(folder / "sink.sock").close()
        return Path.cwd()

    with m.unix_socket(folder / "sink.sock", listen=True) as server, ThreadPoolExecutor(8) as pool:
        server.listen(128)
        assert set(pool.map(dial, range(120))) == {before}


def test_a_report_that_comes_in_parts_is_written_whole_or_not_at_all(world):
    world.call(reply := message())
    head, *rest = map(rows.Entry, report_rows.split(world.report({"response": reply}), []))
    before, other = world.writer.size, ApiSession(world.writer, world.lifecycle)
    for session in other, world.operator:
        assert session.handle(m.AddReport("default", [head], more=True)) == m.Done()
    assert world.writer.size == before
    assert world.operator.handle(m.AddReport("default", rest)).row == before
    with world.view() as view:
        assert [view.report(one.seq).matched for one in view.reports] == [1]
