"""An older copy of a log signs nothing, and a current one starts."""

import gc
import os
import shutil
from pathlib import Path

import pytest

from seamwitness.layout import DataFolder
from seamwitness.log import rows
from seamwitness.log.notes import Checkpoint, Signer
from seamwitness.log.store import Store
from seamwitness.sink import rotation
from seamwitness.sink.marks import BehindError
from seamwitness.sink.writer import Writer


def grow(folder, certs=None, count=3):
    writer = Writer(folder, certs=certs)
    for _ in range(count):
        writer.add(rows.AgentAdded(), "api", agent="a")
    writer.close()
    return Store.for_reading(folder.log).newest_checkpoint()


def copied(folder, name):
    return DataFolder(shutil.copytree(folder.root, folder.root.with_name(name)))


def put_back(old, folder):
    shutil.rmtree(folder.root)
    shutil.copytree(old.root, folder.root)


def refused(folder, certs=None, why="behind its mark"):
    before = list(Store.for_reading(folder.log).rows())
    with pytest.raises(BehindError, match=why) as caught:
        Writer(folder, certs=certs)
    assert "seamwitness restore" in str(caught.value)
    assert list(Store.for_reading(folder.log).rows()) == before
    del caught  # Its traceback holds the lock.
    gc.collect()


@pytest.fixture
def certs(tmp_path):
    return tmp_path / "certs"


@pytest.fixture
def folder(tmp_path, certs):
    made = DataFolder(tmp_path / "data")
    grow(made, certs)
    return made


def test_an_old_log_beside_its_key_is_refused_until_the_current_one_is_back(folder, certs):
    old = copied(folder, "old")
    grow(folder, certs)
    current = copied(folder, "current")
    shutil.rmtree(certs)
    shutil.copy(old.log, folder.log)
    refused(folder, why="keys/log.mark: it has 3 rows of 6")
    shutil.copy(current.log, folder.log)
    grow(folder)


@pytest.mark.parametrize("given", ["certs", "elsewhere", None])
def test_an_old_copy_of_the_whole_folder_is_refused(folder, tmp_path, given):
    """Also where a command, which is not given --certs, wrote the later rows."""
    old = copied(folder, "old")
    grow(folder)
    put_back(old, folder)
    refused(folder, given and tmp_path / given, why="certs/log-")
    refused(old, given and tmp_path / given, why="certs/log-")


def test_a_current_folder_may_be_moved_or_copied(folder, certs, tmp_path):
    grow(copied(folder, "scratch"))
    grow(copied(folder, "other host"), tmp_path / "other certs")
    grow(DataFolder(folder.root.rename(tmp_path / "moved")), certs)


def test_rows_that_were_acknowledged_and_torn_from_the_wal_are_missed(folder):
    writer = Writer(folder)
    writer.add(rows.AgentAdded(), "api", agent="a")
    writer.commit()
    whole, torn = copied(folder, "whole"), copied(folder, "torn")
    wal = Path(f"{torn.log}-wal")
    os.truncate(wal, wal.stat().st_size - 1)
    Path(f"{torn.log}-shm").unlink()
    refused(torn, why="3 rows of 4")
    grow(whole)


def test_of_two_copies_that_are_served_at_once_only_one_signs_a_checkpoint(folder, certs):
    twin = copied(folder, "twin")
    first, second = Writer(folder, certs=certs), Writer(twin, certs=certs)
    for writer in (first, second):
        writer.add(rows.AgentAdded(), "api", agent="a")
    first.checkpoint()
    with pytest.raises(BehindError, match="first 4 rows are not those"):
        second.checkpoint()
    assert Checkpoint.parse(Store.for_reading(twin.log).newest_checkpoint()).size == 3


def test_the_mark_in_the_certs_folder_shows_nothing(folder, certs):
    [mark] = certs.iterdir()
    before = mark.read_bytes()
    root = Checkpoint.parse(grow(folder, certs, 300)).root
    after = mark.read_bytes()
    assert len(after) == len(before)
    assert root[:4] not in after and (303).to_bytes(4) not in after
    assert sum(a == b for a, b in zip(before, after, strict=True)) < 8


@pytest.mark.parametrize("harm", ["flipped", "cut", "foreign", "fifo", "link", "folder"])
def test_what_else_lies_in_the_place_of_that_mark_stops_nothing(folder, certs, harm, caplog):
    [mark] = certs.iterdir()
    sealed, victim = mark.read_bytes(), folder.log_key.read_bytes()
    mark.unlink()
    if harm == "foreign":  # Of a longer log under the same name.
        other = DataFolder(folder.root.with_name("other"))
        Writer(other, Signer.parse(victim.decode()).verifier.name).close()
        grow(other, certs, 10)
        assert list(certs.iterdir()) == [mark]
    else:
        {
            "flipped": lambda: mark.write_bytes(
                sealed[:20] + bytes([sealed[20] ^ 1]) + sealed[21:]
            ),
            "cut": lambda: mark.write_bytes(sealed[:9]),
            "fifo": lambda: os.mkfifo(mark),
            "link": lambda: mark.symlink_to(folder.log_key),
            "folder": mark.mkdir,
        }[harm]()
    grow(folder, certs)
    assert mark.name in caplog.text or "cannot keep a mark" in caplog.text
    assert folder.log_key.read_bytes() == victim


def test_an_old_key_has_a_say_only_during_its_overlap(folder):
    writer = Writer(folder)
    ahead = Checkpoint(1000, bytes(32)).sign(writer.keys.signer)
    rotation.rotate(writer, 1)
    with pytest.raises(BehindError):
        writer.take_mark(ahead)
    rotation.retire(writer)
    assert not writer.take_mark(ahead)


def test_only_a_checkpoint_under_the_logs_own_key_stops_it(folder, certs):
    old = copied(folder, "old")
    early = Store.for_reading(old.log).newest_checkpoint()
    later = grow(folder, certs, 100)
    shutil.rmtree(certs)
    fork = Checkpoint.parse(grow(old, count=100))

    writer = Writer(old)
    # Stored subtree roots are not signed, so a damaged one proves nothing.
    writer._store.db.execute("UPDATE subtrees SET root = zeroblob(32)")
    assert writer.take_mark(early)
    impostor = Signer.generate(writer.verifier.name)
    assert not writer.take_mark(Checkpoint(fork.size + 1, fork.root).sign(impostor))
    assert not writer.take_mark(b"1000\n")
    with pytest.raises(BehindError):
        writer.take_mark(later)
    writer._lock.close()
    refused(old, why="witness.mark: its first 103 rows")
