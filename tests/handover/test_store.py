"""The received folder under limits, crashes and several writers."""

import fcntl
import os
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from seamwitness import ledgers
from seamwitness.errors import SeamwitnessError, TooLargeError
from seamwitness.layout import DataFolder
from seamwitness.ledgers import limits
from seamwitness.ledgers.received import apart, otlp, store
from seamwitness.ledgers.received.pushes import EMPTY, Piece, Push
from seamwitness.log.content import Content
from seamwitness.log.content.received import INDEX, Folder

RECORD = 32
"""What a length, a nonce and a tag add to each piece."""


@pytest.fixture
def inbox(world):
    return world.inbox()


def blobs(inbox):
    return [*inbox.path.glob("?" * 32)]


def held(inbox):
    sources = ledgers.collect_received(
        Content.for_reading(DataFolder(inbox.path.parents[1])), inbox.path.name
    )
    return {file.name: file.data for file in sources.files}, [u.reason for u in sources.unreadable]


def push(inbox, data, start=b"", origin="0" * 64, name="/l"):
    base, version = (sha256(some).hexdigest() for some in (start, start + data))
    listing = {name: version} if name else None
    return store.push(inbox, Push(origin, [Piece(base, version, data)], listing))


def test_writers_take_turns_and_a_reader_sees_whole_lines(inbox):
    def export(number):
        store.export(inbox, {"otlp": b"%d\n" % number}, str(number))
        return held(inbox)[0]["otlp"]

    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(export, range(40)))
    last = held(inbox)[0]["otlp"]
    assert sorted(map(int, last.split())) == list(range(40))
    assert all(data.endswith(b"\n") and last.startswith(data) for data in seen)


@pytest.mark.parametrize("failing", range(4))
def test_a_write_that_fails_at_any_sync_can_be_tried_again(inbox, monkeypatch, failing):
    store.export(inbox, {"otlp": b"1\n"}, "first")
    push(inbox, b"a")

    def fail_once(write):
        syncs = iter(range(10))

        def fsync(_):
            if next(syncs) == failing:
                raise OSError(28, "No space left on device")

        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            patch.setattr(os, "fsync", fsync)
            write()

    fail_once(lambda: store.export(inbox, {"otlp": b"2\n"}, "second"))
    fail_once(lambda: push(inbox, b"b", b"a"))
    assert held(inbox)[0] in ({"otlp": b"1\n", "/l": b"a"}, {"otlp": b"1\n2\n", "/l": b"ab"})
    store.export(inbox, {"otlp": b"2\n"}, "second")
    assert not (push(inbox, b"b", b"a") and push(inbox, b"ab"))
    assert held(inbox) == ({"otlp": b"1\n2\n", "/l": b"ab"}, [])
    assert len(list(inbox.path.iterdir())) == 3


def test_no_writer_can_take_a_blob_from_under_a_reader(inbox, monkeypatch):
    push(inbox, b"old")
    read, writing = Folder.read, fcntl.LOCK_EX | fcntl.LOCK_NB

    def contested(*arguments):
        with pytest.raises(BlockingIOError), Folder.locked(inbox.path, inbox.key, writing):
            pass
        return map(bytes.upper, read(*arguments))

    monkeypatch.setattr(Folder, "read", contested)
    assert held(inbox) == ({"/l": b"OLD"}, [])


@pytest.mark.parametrize("damage", ["empty", "escaping", "missing", "cut", "swapped", "another's"])
def test_a_damaged_folder_is_a_gap(inbox, damage):
    push(inbox, b"data")
    push(inbox, b"more", origin="1" * 64, name="/m")
    (first, second), index = blobs(inbox), inbox.path / INDEX
    escaping = inbox.key.seal(b'{"files": {"/l": [["../../secret", 1]]}}', INDEX)
    {
        "empty": lambda: index.write_bytes(b""),
        "escaping": lambda: index.write_bytes(escaping),
        "missing": first.unlink,
        "cut": lambda: first.write_bytes(first.read_bytes()[:-1]),
        "swapped": lambda: first.write_bytes(second.read_bytes()),
        "another's": lambda: index.write_bytes(inbox.key.below("other").seal(b"{}", INDEX)),
    }[damage]()
    files, [reason] = held(inbox)
    assert files == {} and "cannot be read" in reason


def test_an_agent_whose_folder_was_emptied_still_owes_a_ledger(inbox):
    assert ledgers.stamp_received(inbox.path.parent, inbox.path.name) is None
    push(inbox, b"data")
    for path in inbox.path.iterdir():
        path.unlink()
    assert ledgers.stamp_received(inbox.path.parent, inbox.path.name) and held(inbox) == ({}, [])


def test_the_limits_hold_for_all_that_an_agent_sends(inbox, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LEDGER_BYTES", 1000)
    monkeypatch.setattr(limits, "MAX_FILES", 3)
    push(inbox, b"123456" * 100)
    kept = b"abcdef" * 100
    assert push(inbox, kept) == []
    for number in range(5):  # Never listed.
        push(inbox, b"%d" % number * 600, origin=str(number + 1) * 64, name=None)
    assert sum(path.stat().st_size for path in blobs(inbox)) == 2 * (600 + RECORD)
    for too_much in (
        lambda: store.export(inbox, {"otlp": bytes(401)}, ""),
        lambda: push(inbox, bytes(401), kept),
        lambda: push(inbox, b"x" * 1001, name=None),
        lambda: store.push(inbox, Push("1" * 64, listing={f"/{n}": EMPTY for n in "abc"})),
    ):
        with pytest.raises(TooLargeError):
            too_much()
    files, reasons = held(inbox)
    assert files == {"/l": kept} and len(reasons) == 2


def test_bytes_that_no_file_names_take_room_too(inbox, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LEDGER_BYTES", 1000)
    listing = {}
    with pytest.raises(TooLargeError):
        for number in range(5):
            listing[f"/{number}"] = version = str(number) * 64
            pieces = [Piece(EMPTY, version, b"x"), Piece(version, "f" * 64, bytes(899))]
            store.push(inbox, Push("0" * 64, pieces, listing))
    assert sum(path.stat().st_size for path in blobs(inbox)) == 2 * (900 + 2 * RECORD)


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
