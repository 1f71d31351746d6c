"""`ledger push`, through a running proxy."""

import fcntl
import itertools
import os
import random
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import msgspec
import pytest

from harness import COMMAND, cli, free_port, wait_for
from seamwitness import intake, ledgers
from seamwitness.cli import ledger as command
from seamwitness.errors import SeamwitnessError, TooLargeError
from seamwitness.ledgers import limits
from seamwitness.ledgers.received.pushes import EMPTY, Push
from seamwitness.log.content.received import Folder
from seamwitness.observers.intake_client import IntakeClient
from seamwitness.observers.push import Pusher, mirror
from seamwitness.observers.surroundings import Proxy


class Agent:
    def __init__(self, sidecar, run, home):
        self.sidecar, self.run, self.home = sidecar, run, home
        self.said, self.sent = [], []
        self.folder = sidecar.data / "received" / run["agent"]

    def pusher(self, *names, under=None):
        paths = [self.home / name for name in names or ["."]]
        return Pusher(Proxy.parse(self.run["proxy_url"], ""), None, paths, under, self.said.append)

    def write(self, name, data, mode="wb"):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.home / name).open(mode) as file:
            file.write(data)

    def sources(self):
        return ledgers.collect_received(self.sidecar.content(), self.folder.name)

    def received(self):
        return {f.name.replace(f"{self.home}/", ""): f.data for f in self.sources().files}

    def on_disk(self):
        files = (path for path in self.home.rglob("*") if path.is_file())
        return {str(path.relative_to(self.home)): path.read_bytes() for path in files}

    def push(self, pusher):
        """The bytes of files that it took."""
        self.sent.clear()
        pusher.flush(0)
        return b"".join(piece.data for push in self.sent for piece in push.pieces)

    @contextmanager
    def following(self, name):
        words = [COMMAND, "ledger", "push", "--follow", self.home / name]
        with subprocess.Popen(words, env=self.sidecar.environment(self.run)) as process:
            try:
                wait_for((self.folder / "index").exists)
                yield process
            finally:
                process.kill()


@pytest.fixture
def agent(sidecar, run, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    made, send = Agent(sidecar, run, home), mirror.Mirror._send
    monkeypatch.setattr(mirror.Mirror, "_send", lambda m, p: made.sent.append(p) or send(m, p))
    yield made
    shutil.rmtree(made.folder)  # Or closing the run would wait for a ledger that agrees.


def test_only_what_the_sidecar_lacks_is_sent(agent):
    pusher = agent.pusher()
    agent.write("a/ledger", b"one\n")
    assert agent.push(pusher) == b"one\n"
    agent.write("a/ledger", b"two\n", "ab")
    assert agent.push(pusher) == b"two\n"
    agent.write("a/ledger", b"ONE\ntwo\nthree\n")
    assert agent.push(pusher) == b"ONE\ntwo\nthree\n"
    (agent.home / "a/ledger").rename(agent.home / "moved")
    assert agent.push(pusher) == agent.push(agent.pusher()) == b""
    assert agent.received() == {"moved": b"ONE\ntwo\nthree\n"}
    assert len(list(agent.folder.iterdir())) == 2
    assert [row["kind"] for row in agent.sidecar.rows(run=agent.run)] == ["run_opened"]


def test_the_copy_follows_any_changes_and_is_never_seen_half_made(agent, monkeypatch):
    monkeypatch.setattr(mirror, "_PIECE_BYTES", 8)
    rng, pusher, insist, seen = random.Random(1), agent.pusher(), IntakeClient.insist, []

    def unreliable(*arguments):
        answer = insist(*arguments)
        seen.append(agent.received())
        if rng.random() < 0.1:
            raise SeamwitnessError("the answer was lost")
        return answer

    monkeypatch.setattr(IntakeClient, "insist", unreliable)
    monkeypatch.setattr("time.sleep", lambda _: None)
    states = [{}]
    for _ in range(40):
        for _ in range(2):
            name, other = rng.sample(["a", "b", "c"], 2)
            data = rng.choice([b"", b"x", rng.randbytes(20)])
            agent.write(name, data, rng.choice(["ab", "ab", "wb"]))
            if (fate := rng.random()) < 0.2:
                (agent.home / name).unlink()
            elif fate < 0.4:
                (agent.home / name).replace(agent.home / other)
        states.append(agent.on_disk())
        pusher = agent.pusher() if rng.random() < 0.1 else pusher
        try:
            pusher.flush(10)
        except SeamwitnessError:
            continue
        assert agent.received() == states[-1]
    assert len(seen) > 60 and all(state in states for state in seen)


def test_files_that_start_alike_both_arrive(agent, monkeypatch):
    monkeypatch.setattr(mirror, "_PIECE_BYTES", 4)
    agent.write("session", b"same start, one end")
    agent.write("fork", b"same start, another")
    agent.push(agent.pusher())
    assert agent.received() == agent.on_disk()


def test_a_push_that_broke_off_is_not_in_the_way_of_the_next(agent, monkeypatch):
    monkeypatch.setattr(mirror, "_PIECE_BYTES", 4)
    agent.write("l", b"one two")
    agent.write("m", b"last")
    send = mirror.Mirror._send

    def break_off(self, push):
        if push.pieces and push.listing:
            raise SeamwitnessError("broke off")
        if push.pieces:  # What the last try left takes no room.
            key = agent.sidecar.content().received_key(agent.folder.name)
            with Folder.locked(agent.folder, key, fcntl.LOCK_SH) as folder:
                left.append(len(folder.load().staged))
        return send(self, push)

    for data in (b" three", b" four"):
        left = []
        with monkeypatch.context() as patch, pytest.raises(SeamwitnessError, match="broke off"):
            patch.setattr(mirror.Mirror, "_send", break_off)
            agent.push(agent.pusher())
        assert left[0] == 0
        agent.write("l", data, "ab")
    agent.push(agent.pusher())
    assert agent.received() == agent.on_disk()


def test_a_named_file_brings_what_rotating_it_leaves(agent):
    for name in ("l.jsonl", "l.jsonl.1", "l.jsonl-20260301", "l.jsonl.2.gz", "l.jsonl2", "other"):
        agent.write(name, name.encode())
    agent.push(agent.pusher("l.jsonl"))
    assert agent.received().keys() == {"l.jsonl", "l.jsonl.1", "l.jsonl-20260301"}


def test_a_pusher_removes_only_its_own_files(agent, monkeypatch):
    agent.write("first", b"1")
    agent.push(agent.pusher())
    agent.push(agent.pusher(under="replica"))
    (agent.home / "first").unlink()
    monkeypatch.setattr("socket.gethostname", lambda: "a fresh container")
    agent.write("second", b"2")
    agent.push(agent.pusher())
    assert agent.received() == {"first": b"1", "/replicafirst": b"1", "second": b"2"}


def test_a_sidecar_that_lost_its_copy_gets_it_again(agent):
    pusher = agent.pusher()
    agent.write("still", b"1")
    agent.write("growing", b"2")
    agent.push(pusher)
    for path in agent.folder.iterdir():
        path.unlink()
    agent.write("growing", b"3", "ab")
    agent.push(pusher)
    assert agent.received() == {"still": b"1", "growing": b"23"}


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_a_database_is_whole_whenever_its_writer_strikes(agent, monkeypatch, mode):
    pusher, pread, rng = agent.pusher("l.db"), os.pread, random.Random(2)
    with closing(sqlite3.connect(agent.home / "l.db", isolation_level=None)) as db:
        db.executescript(f"PRAGMA journal_mode={mode}; CREATE TABLE ledger(response_id)")

        def write():
            db.execute("INSERT INTO ledger VALUES (hex(randomblob(50)))")
            if rng.random() < 0.5:
                db.execute(f"PRAGMA wal_checkpoint({rng.choice(['RESTART', 'TRUNCATE'])})")

        def interrupted(*arguments):
            if rng.random() < 0.3:
                write()
            return pread(*arguments)

        for _ in range(12):
            write()
            [(least,)] = db.execute("SELECT count(*) FROM ledger")
            with monkeypatch.context() as patch:
                patch.setattr(os, "pread", interrupted)
                patch.setattr("time.sleep", lambda _: None)
                pusher.flush(10)
            ledger = ledgers.read(agent.sources())
            ids = [id for (id,) in db.execute("SELECT response_id FROM ledger")]
            assert ledger.unreadable == [] and len(ledger.claims) >= least
            assert [claim.response_id for claim in ledger.claims] == ids[: len(ledger.claims)]


def test_credentials_stay_and_what_cannot_be_read_is_a_gap(agent):
    agent.write(".claude/.credentials.json", b"secret")
    agent.write(os.fsdecode(b"odd\xff\x1b"), b"1")
    (agent.home / "link").symlink_to(agent.home / ".claude/.credentials.json")
    result = cli("ledger", "push", agent.home, HTTPS_PROXY=agent.run["proxy_url"])
    assert result.returncode == 2
    assert "may hold credentials" in result.stderr and "symlink" in result.stderr
    assert agent.received() == {"odd\\udcff\\x1b": b"1"}
    assert "could not read 1" in agent.sources().unreadable[0].reason
    (agent.home / "link").unlink()
    agent.push(agent.pusher())
    assert agent.sources().unreadable == []


def test_files_past_the_limit_are_refused_unread_and_the_stale_copy_is_a_gap(agent):
    pusher = agent.pusher()
    agent.write("l", b"1")
    agent.push(pusher)
    os.truncate(agent.home / "l", limits.MAX_LEDGER_BYTES + 1)
    with pytest.raises(TooLargeError, match="1 GiB"):
        agent.push(pusher)
    assert agent.received() == {"l": b"1"} and "1 GiB" in agent.sources().unreadable[0].reason
    os.truncate(agent.home / "l", 2)
    assert (agent.push(pusher), agent.sources().unreadable) == (b"\0", [])


def test_names_never_reach_the_file_system_and_answers_only_repeat_the_question(agent):
    def post(body):
        with agent.sidecar.client(agent.run) as client:
            return client.post(f"http://{intake.HOST}/v1/ledger", content=body)

    def listing(files):
        return post(msgspec.msgpack.encode(Push("0" * 64, listing=files)))

    assert listing({"/../../x": EMPTY}).status_code == 204
    assert [path.name for path in agent.folder.iterdir()] == ["index"]
    answer = listing({"/a": "1" * 64})
    assert (answer.status_code, answer.json()) == (409, ["1" * 64])
    bad = [listing({"otlp/bot.logs.jsonl": EMPTY}), listing({"/a": "../x"}), post(b"\xc1")]
    assert [answer.status_code for answer in bad] == [400] * 3


def test_following_waits_for_the_folder_and_outlasts_the_run(agent):
    with agent.following("not/yet") as process:
        agent.write("not/yet/l.jsonl", b"")
        wait_for(agent.received)
        agent.sidecar.close_run(agent.run)
        process.send_signal(signal.SIGSTOP)
        agent.write("not/yet/l.jsonl", b"\n")
        process.terminate()
        process.send_signal(signal.SIGCONT)
        assert process.wait() == 0
    assert agent.received() == agent.on_disk()


def test_a_costly_push_does_not_put_off_the_next_until_a_close_stops_waiting(agent, monkeypatch):
    pauses = []
    monkeypatch.setattr("time.thread_time", itertools.count(step=60).__next__)
    monkeypatch.setattr(Pusher, "_pause", lambda _, seconds, stopped: pauses.append(seconds))
    monkeypatch.setattr("seamwitness.observers.push.pusher._LINGER_SECONDS", 0)
    agent.pusher().follow(lambda: bool(pauses), 10)
    assert pauses == [2]


def push_to_nobody(*arguments):
    url = f"http://bot:swt_secret@127.0.0.1:{free_port()}"
    command.push(["--retry-seconds=0", f"--proxy-url={url}", *arguments], standalone_mode=False)


def test_following_under_nohup_outlasts_the_terminal(monkeypatch):
    handlers = {signal.SIGHUP: signal.SIG_IGN}
    with monkeypatch.context() as patch:
        patch.setattr(signal, "getsignal", handlers.get)
        patch.setattr(signal, "signal", handlers.__setitem__)
        patch.setattr(Pusher, "follow", lambda *_: None)
        push_to_nobody("--follow", "l.jsonl")
    assert handlers[signal.SIGHUP] is signal.SIG_IGN and callable(handlers[signal.SIGTERM])


@pytest.mark.parametrize(
    ("path", "words"),
    [("~nobody-at-all/l", "does not exist"), ("", "empty"), (".", "Connection refused")],
)
def test_a_failure_names_its_cause(tmp_path, monkeypatch, path, words):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SeamwitnessError, match=words) as failure:
        push_to_nobody(path)
    assert "swt_" not in str(failure.value)
