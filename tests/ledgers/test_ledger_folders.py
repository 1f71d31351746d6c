import errno
import os
from pathlib import Path

import pytest

from ledgers.ledger_samples import gaps
from seamwitness import ledgers
from seamwitness.errors import SeamwitnessError, TooLargeError
from seamwitness.ledgers import limits

LINE = b'{"response_id": "a"}\n'


def write(path, data=LINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def names(sources):
    return [file.name for file in sources.files]


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "outside/secret", b"secret")
    return write(tmp_path / "bot/l.jsonl").parent


def watched(folder):
    return ledgers.collect_watched(folder.parent, folder.name)


def test_a_folder_is_walked_in_order_without_its_litter(folder):
    for name in ("z", "d/b", "d/a", ".DS_Store", ".l.jsonl.swp", "l.jsonl~", ".gitkeep", ".git/x"):
        write(folder / name)
    assert watched(folder) == ledgers.collect([folder])
    assert (names(watched(folder)), gaps(watched(folder))) == (["d/a", "d/b", "l.jsonl", "z"], {})


def test_links_and_fifos_are_gaps(folder):
    (folder / "file").symlink_to("../outside/secret")
    (folder / "folder").symlink_to("../outside")
    (folder / "loop").symlink_to("loop")
    os.mkfifo(folder / "pipe")
    for sources in (watched(folder), ledgers.collect([folder])):
        assert names(sources) == ["l.jsonl"]
        assert list(gaps(ledgers.read(sources, strict=True))) == ["file", "folder", "loop", "pipe"]


@pytest.mark.parametrize("agent", ["link", "file", "pipe", "..", "bot/../outside", "x" * 300])
def test_the_agents_own_folder_is_hostile_too(tmp_path, folder, agent):
    (tmp_path / "link").symlink_to("outside")
    write(tmp_path / "file")
    os.mkfifo(tmp_path / "pipe")
    sources = ledgers.collect_watched(tmp_path, agent)
    assert (sources.files, len(sources.unreadable)) == ([], 1)


def test_a_missing_folder_is_an_empty_ledger(tmp_path):
    assert ledgers.collect_watched(tmp_path, "bot") == ledgers.Sources([], [])
    assert ledgers.collect_watched(tmp_path / "none", "bot") == ledgers.Sources([], [])


@pytest.mark.parametrize("victim", ["d", "f"])
@pytest.mark.parametrize("swap", ["symlink", "fifo"])
def test_a_swap_between_the_check_and_the_open_leads_nowhere(folder, monkeypatch, victim, swap):
    (folder / "d").mkdir()
    write(folder / "f")
    real_open = os.open

    def racing_open(path, flags, **options):
        if path == victim:
            (folder / victim).rename(folder.parent / "moved")
            if swap == "fifo":
                os.mkfifo(folder / victim)
            else:
                (folder / victim).symlink_to("../outside" + ("/secret" if victim == "f" else ""))
        return real_open(path, flags, **options)

    monkeypatch.setattr(os, "open", racing_open)
    sources = watched(folder)
    assert list(gaps(sources)) == [victim]
    assert {file.data for file in sources.files} == {LINE}


def test_what_may_not_be_read_is_a_gap(folder, monkeypatch):
    locked = [write(folder / "private"), write(folder / "closed/l").parent]
    real_open = os.open

    def open_as_a_user(path, flags, dir_fd=None):
        # Root ignores modes, so they are enforced here for everyone.
        if not os.stat(path, dir_fd=dir_fd).st_mode & 0o444:
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_open(path, flags, dir_fd=dir_fd)

    for path in locked:
        path.chmod(0)
    with monkeypatch.context() as patch:
        patch.setattr(os, "open", open_as_a_user)
        sources = watched(folder)
        with pytest.raises(SeamwitnessError, match="private: Permission denied"):
            ledgers.collect([folder / "private"])
    for path in locked:
        path.chmod(0o700)
    assert names(sources) == ["l.jsonl"]
    assert gaps(sources) == dict.fromkeys(
        ["closed", "private"], "cannot be read: Permission denied"
    )


def test_a_ledger_past_the_limit_is_refused_unread(folder):
    os.truncate(write(folder / "huge"), ledgers.MAX_LEDGER_BYTES + 1)
    assert names(watched(folder)) == ["l.jsonl"]
    assert "1 GiB" in gaps(watched(folder))["huge"]
    for path in (folder, folder / "huge"):
        with pytest.raises(TooLargeError, match=r"huge: .*1 GiB"):
            ledgers.collect([path])


def test_depth_and_file_count_are_bounded(folder, monkeypatch):
    write(folder / ("d/" * 30) / "deep")
    assert names(watched(folder)) == ["l.jsonl"]
    assert "deeper" in watched(folder).unreadable[0].reason
    monkeypatch.setattr(limits, "MAX_FILES", 5)
    assert "files" in gaps(watched(folder))["bot"]
    with pytest.raises(TooLargeError, match="files"):
        ledgers.collect([folder])


def test_names_are_made_safe_and_short(folder):
    write(folder / ("\x1b[2J\n" + "x" * 240), LINE + b"oops\n")
    [place] = gaps(ledgers.read(watched(folder)))
    assert place.isprintable() and len(place) <= 128 and place.endswith(":2")


def test_the_operator_may_name_links_and_pipes(tmp_path, folder):
    (tmp_path / "link").symlink_to(folder)
    (tmp_path / "one").symlink_to(folder / "l.jsonl")
    assert names(ledgers.collect([tmp_path / "link"])) == ["l.jsonl"]
    assert names(ledgers.collect([tmp_path / "one"])) == ["one"]
    out, into = os.pipe()
    os.write(into, LINE)
    os.close(into)
    assert ledgers.collect([Path(f"/dev/fd/{out}")]).files[0].data == LINE
    os.close(out)


def test_each_file_is_taken_once_under_a_name_of_its_own(tmp_path, folder):
    other = write(tmp_path / "other/l.jsonl")
    assert names(ledgers.collect([folder, folder / "l.jsonl"])) == ["bot/l.jsonl"]
    assert len(set(names(ledgers.collect([folder / "l.jsonl", other])))) == 2


def test_a_missing_path_gives_one_line(tmp_path):
    with pytest.raises(SeamwitnessError, match=r"^cannot read the ledger .*nope: No such file.*$"):
        ledgers.collect([tmp_path / "nope"])


def test_the_stamp_follows_changes_but_not_litter(tmp_path, folder):
    stamps = [ledgers.stamp(tmp_path, "bot")]
    write(folder / ".DS_Store")
    assert ledgers.stamp(tmp_path, "bot") == stamps[0]
    for change in (
        lambda: write(folder / "l.jsonl", LINE * 2),
        lambda: write(tmp_path / "new", LINE * 2).rename(folder / "l.jsonl"),
        lambda: write(folder / "d/more"),
        lambda: (folder / "link").symlink_to("d"),
        lambda: (folder / "l.jsonl").unlink(),
    ):
        change()
        assert ledgers.stamp(tmp_path, "bot") not in stamps
        stamps.append(ledgers.stamp(tmp_path, "bot"))
