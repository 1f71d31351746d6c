"""The received folder under limits, crashes and several writers."""

import fcntl
import os
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from seamwitness import ledgers
from seamwitness.errors import SeamwitnessError, TooLargeError
from seamwitness.ledgers import limits
from seamwitness.ledgers.received import apart, index, otlp, store
from seamwitness.ledgers.received.pushes import EMPTY, Piece, Push


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "received" / "bot"


def held(folder):
    sources = ledgers.collect_received(folder.parent, folder.name)
    return {file.name: file.data for file in sources.files}, [u.reason for u in sources.unreadable]


def push(folder, data, start=b"", origin="0" * 64, name="/l"):
    base, version = (sha256(some).hexdigest() for some in (start, start + data))
    listing = {name: version} if name else None
    return store.push(folder, Push(origin, [Piece(base, version, data)], listing))


def test_writers_take_turns_and_a_reader_sees_whole_lines(folder):
    def export(number):
        store.export(folder, {"otlp": b"%d\n" % number}, str(number))
        return held(folder)[0]["otlp"]

    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(export, range(40)))
    last = held(folder)[0]["otlp"]
    assert sorted(map(int, last.split())) == list(range(40))
    assert all(data.endswith(b"\n") and last.startswith(data) for data in seen)


@pytest.mark.parametrize("failing", range(4))
def test_a_write_that_fails_at_any_sync_can_be_tried_again(folder, monkeypatch, failing):
    store.export(folder, {"otlp": b"1\n"}, "first")
    push(folder, b"a")

    def fail_once(write):
        syncs = iter(range(10))

        def fsync(_):
            if next(syncs) == failing:
                raise OSError(28, "No space left on device")

        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            patch.setattr(os, "fsync", fsync)
            write()

    fail_once(lambda: store.export(folder, {"otlp": b"2\n"}, "second"))
    fail_once(lambda: push(folder, b"b", b"a"))
    assert held(folder)[0] in ({"otlp": b"1\n", "/l": b"a"}, {"otlp": b"1\n2\n", "/l": b"ab"})
    store.export(folder, {"otlp": b"2\n"}, "second")
    assert not (push(folder, b"b", b"a") and push(folder, b"ab"))
    assert held(folder) == ({"otlp": b"1\n2\n", "/l": b"ab"}, [])
    assert len(list(folder.iterdir())) == 3


def test_no_writer_can_take_a_blob_from_under_a_reader(folder, monkeypatch):
    push(folder, b"old")
    pread = os.pread

    def contested(*arguments):
        with pytest.raises(BlockingIOError), index.locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            pass
        return pread(*arguments).upper()

    monkeypatch.setattr(os, "pread", contested)
    assert held(folder) == ({"/l": b"OLD"}, [])


@pytest.mark.parametrize("damage", [b"", b'{"files": {"/l": ["../../secret", 1]}}', None])
def test_a_damaged_folder_is_a_gap(folder, damage):
    push(folder, b"data")
    if damage is None:
        (folder / index.load(folder).files["/l"].blob).unlink()
    else:
        (folder / index.NAME).write_bytes(damage)
    files, [reason] = held(folder)
    assert files == {} and "cannot be read" in reason


def test_an_agent_whose_folder_was_emptied_still_owes_a_ledger(folder):
    assert ledgers.stamp_received(folder.parent, folder.name) is None
    push(folder, b"data")
    for path in folder.iterdir():
        path.unlink()
    assert ledgers.stamp_received(folder.parent, folder.name) and held(folder) == ({}, [])


def test_the_limits_hold_for_all_that_an_agent_sends(folder, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LEDGER_BYTES", 10)
    monkeypatch.setattr(limits, "MAX_FILES", 3)
    push(folder, b"123456")
    assert push(folder, b"abcdef") == []
    for number in range(5):  # Never listed.
        push(folder, b"%d" % number * 6, origin=str(number + 1) * 64, name=None)
    assert sum(path.stat().st_size for path in folder.glob("?" * 32)) == 12
    for too_much in (
        lambda: store.export(folder, {"otlp": b"12345"}, ""),
        lambda: push(folder, b"12345", b"abcdef"),
        lambda: push(folder, b"x" * 11, name=None),
        lambda: store.push(folder, Push("1" * 64, listing={f"/{n}": EMPTY for n in "abc"})),
    ):
        with pytest.raises(TooLargeError):
            too_much()
    files, reasons = held(folder)
    assert files == {"/l": b"abcdef"} and len(reasons) == 2


def test_bytes_that_no_file_names_take_room_too(folder, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LEDGER_BYTES", 100)
    listing = {}
    with pytest.raises(TooLargeError):
        for number in range(5):
            listing[f"/{number}"] = version = str(number) * 64
            pieces = [Piece(EMPTY, version, b"x"), Piece(version, "f" * 64, bytes(89))]
            store.push(folder, Push("0" * 64, pieces, listing))
    assert sum(path.stat().st_size for path in folder.glob("?" * 32)) == 180


def test_a_large_export_is_decoded_by_another_process(monkeypatch):
    text = b"x" * (1 << 20)
    body = b'{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"eventName":"%s"}]}]}]}' % text
    monkeypatch.delattr(otlp, "lines")
    assert apart.lines("logs", otlp.JSON, body) == {"otlp/unknown_service.logs.jsonl": body + b"\n"}
    with pytest.raises(SeamwitnessError, match="not an OTLP export of logs"):
        apart.lines("logs", otlp.JSON, body[:-1])
    monkeypatch.setattr("sys.executable", "false")
    with pytest.raises(OSError, match=r"Broken pipe|status 1"):
        apart.lines("logs", otlp.JSON, body)


def test_an_export_is_limited_by_its_parts_and_not_by_its_text(monkeypatch):
    monkeypatch.setattr(otlp, "MAX_CONTAINERS", 20)
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    spans.add(name="\x12\0" * 200, kind=3, start_time_unix_nano=2**64 - 1, flags=2**32 - 1)
    for _ in range(13):
        spans.add()
    assert otlp.lines("traces", otlp.PROTOBUF, request.SerializeToString())
    spans.add()
    for kind, body in [(otlp.PROTOBUF, request.SerializeToString()), (otlp.JSON, b"[]" * 21)]:
        with pytest.raises(TooLargeError):
            otlp.lines("traces", kind, body)
