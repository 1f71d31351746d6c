"""Backups, and the log that goes on from one."""

import gc
import gzip
import io
import shutil
import tarfile
import time
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from content import kit
from harness import cli, jsonl
from replies import ASK, message, tool_use
from review.kit import attest, frame, granted, verified
from seamwitness import ledgers
from seamwitness.audit.view import LogView
from seamwitness.backups import archive, restoring
from seamwitness.errors import SeamwitnessError, TamperedError
from seamwitness.layout import DataFolder
from seamwitness.ledgers.received import store
from seamwitness.ledgers.received.pushes import EMPTY, Piece, Push
from seamwitness.log import rows
from seamwitness.log.notes import Signer, Verifier
from seamwitness.log.store import Store
from seamwitness.log.verify import verify
from seamwitness.runs.admission import admit
from seamwitness.settings import Settings
from seamwitness.sink import messages as m
from seamwitness.sink.marks import BehindError
from seamwitness.sink.writer import Writer
from world import World, says


def quiet(*_):
    return nullcontext(lambda _: None)


def backed_up(folder, keys=True):
    archive.write(folder, out := io.BytesIO(), keys, quiet)
    return out.getvalue()


def restore(source, root, content_key=None, **options):
    settings = Settings(data=root / "data", certs=root / "certs", content_key_file=content_key)
    source = io.BytesIO(source) if isinstance(source, bytes) else source
    return restoring.restore(source, settings, quiet, **options)


def rows_of(root):
    return [rows.decode(body) for _, body, _ in Store.for_reading(root / "log.db").rows()]


def files(root):
    found = (path for path in root.rglob("*") if not path.name.endswith("-shm"))
    return {path: path.read_bytes() for path in found if path.is_file()}


def repacked(backup, change):
    """`change` gets the members' contents by name."""
    with tarfile.open(fileobj=io.BytesIO(backup)) as tar:
        members = {member.name: tar.extractfile(member).read() for member in tar}
    change(members)
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w") as tar:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return out.getvalue()


@pytest.fixture
def old(tmp_path):
    """A world at work, with a call committed."""
    world = World(tmp_path / "old")
    world.call(message("msg_1", tool_use(command="ls")))
    world.writer.checkpoint()
    return world


def test_no_run_ends_in_silence_through_a_restore_and_the_same_people_sign(old, tmp_path):
    waiting, person = old.run, granted(old)
    carried = old.next_run(promise="Go on", owner=person.name)
    old.mcp("drop_table")
    old.writer.commit()
    restore(backed_up(old.folder), tmp_path)
    [ended] = [row for row in rows_of(tmp_path / "data") if isinstance(row, rows.RunEnded)]
    assert (ended.of, ended.state) == (waiting, "unresolved")

    new = World(tmp_path)
    new.run = carried
    new.close_run()
    assert (frame(new).promise, frame(new).unresolved[0].rule) == ("Go on", "restored")
    attest(new, person)
    assert verified(new).runs.states == {"attested": 1, "open": 1}
    new.stop()


def test_the_successor_names_the_old_log_and_carries_over_who_may_pass(old, tmp_path):
    ask, said = old.operator.handle, {"by": "a", "why": "b"}
    for agent in ("coder", "gone"):
        ask(m.AddAgent(agent, f"token of {agent}"))
    ask(m.RevokeAgent("gone"))
    ask(m.CloseRun(ask(m.OpenRun("coder", "spent")).run))
    run = ask(m.OpenRun("coder", "of a run", own_report=True)).run
    ask(m.RotateKey(1))
    old.writer.add(rows.ApiTokenAdded(name="ci", role="read", token_sha256="0"), "api")
    old.writer.add(rows.Rule(name="r", cap=1, match=rows.Quirk(gap="x"), **said), "api")
    old.writer.commit()
    backup, copied, root = backed_up(old.folder), rows_of(old.folder.root), old.writer.root()

    done = restore(gzip.compress(backup), tmp_path, key=old.writer.verifier)
    folder = DataFolder(tmp_path / "data")
    first = rows_of(folder.root)[0]
    assert (first.previous_key, first.size) == (old.writer.verifier.vkey, len(copied))
    assert (first.root, first.ended, first.lost) == (root, copied[-1].time, None)
    assert first.checkpoint.encode() == Store.for_reading(old.folder.log).newest_checkpoint()
    assert first.log == done.key.name != first.previous_log == old.writer.verifier.name
    assert verify(Store.for_reading(folder.log), done.key).status == "valid"
    assert rows_of(done.kept_in) == copied

    state = Writer(folder).state
    tried = ["token of coder", "of a run", "spent"]
    credentials = [*(("coder", token) for token in tried), ("gone", "token of gone"), None]
    found = [admit(state, c, allow_anonymous=False, require_run=False) for c in credentials]
    assert [a.refusal for a in found] == [None, None, "wrong_token", "wrong_token", "no_token"]
    assert (found[1].run.id, state.named) == (run, {"coder", "gone"})
    assert (state.api_tokens["0"].role, state.rulings.named("r").cap) == ("read", 1)
    with LogView(folder).current() as view:
        assert view.run(run).opened.own_report
        assert view.run(run).blind[0].since == first.ended
    assert restore(backup, tmp_path / "again").key.name != done.key.name


def test_a_backup_has_the_keys_only_if_asked_and_never_the_logs(old, tmp_path):
    old.folder.ca.parent.mkdir()
    old.folder.ca.write_text("the key of the CA")
    secrets = [old.folder.ca, old.folder.content_key, old.folder.fingerprint_key]
    bare, full = backed_up(old.folder, keys=False), backed_up(old.folder)
    for path in (*secrets, old.folder.log_key):
        held = [path.read_bytes().strip() in backup for backup in (bare, full)]
        assert held == [False, path in secrets]
    assert not restore(bare, tmp_path / "bare").has_content_key
    kept = DataFolder(restore(full, tmp_path).kept_in)
    assert DataFolder(tmp_path / "data").ca.read_text() == "the key of the CA"
    with LogView(kept).current() as view:
        assert view.salts("default").runs.keys() == {old.run}

    old.folder.received.mkdir()
    (old.folder.received / "planted").symlink_to(old.folder.log_key.parent)
    with pytest.raises(OSError, match="planted"):
        backed_up(old.folder, keys=False)


def test_a_content_key_from_a_file_stays_out_of_backups_and_data_folders(old, tmp_path):
    key = Path(shutil.copy(old.folder.content_key, tmp_path))
    assert key.read_bytes().strip() not in backed_up(DataFolder(old.folder.root, key))
    assert restore(backed_up(old.folder), tmp_path, key).has_content_key
    assert kit.found_in(tmp_path / "data", key.read_bytes().strip()) == []


def test_a_restore_that_lacked_the_content_key_can_be_made_again_with_it(old, tmp_path):
    bare = backed_up(old.folder, keys=False)
    assert not restore(bare, tmp_path).has_content_key
    assert restore(bare, tmp_path, old.folder.content_key, set_aside=True).has_content_key
    Writer(DataFolder(tmp_path / "data", old.folder.content_key)).close()


@pytest.mark.parametrize("key", ["missing", "short", "its own"])
def test_an_unusable_content_key_is_refused_before_the_log_is_set_aside(old, tmp_path, key):
    backup = backed_up(old.folder, keys=False)
    old.stop()
    given = None if key == "its own" else tmp_path / key
    (tmp_path / "short" if given else old.folder.content_key).write_text("short")
    before = files(tmp_path)
    with pytest.raises(SeamwitnessError, match="the content key"):
        restore(backup, tmp_path / "old", given, set_aside=True)
    assert files(tmp_path) == before


@pytest.mark.parametrize("in_place", [False, True])
def test_what_was_handed_over_before_a_restore_can_be_erased_after_it(old, tmp_path, in_place):
    for _ in range(3):
        old.next_run()
    first, staged, longer = "1" * 64, "2" * 64, "3" * 64
    store.export(old.inbox(), {"otlp": b"span\n"}, "0")
    store.push(old.inbox(), Push(EMPTY, [Piece(EMPTY, first, b"old")], {"/file": first}))
    store.push(old.inbox(), Push(first, [Piece(EMPTY, staged, b"never listed")]))
    old.close_run()
    old.stop()
    home = tmp_path / "old" if in_place else tmp_path
    restore(old.folder.root if in_place else backed_up(old.folder), home)

    new = World(home)
    store.push(new.inbox(), Push(EMPTY, [Piece(first, longer, b", new")], {"/file": longer}))
    taken = ledgers.collect_received(new.writer.content, "default")
    assert [file.data for file in taken.files] == [b"old, new", b"span\n"]
    new.close_run()
    new.operator.handle(m.Erase(new.run, unjudged=True))
    kit.settle(new)
    assert [path.name for path in new.folder.received.glob("*/*")] == ["index"]


def test_an_unpacked_backup_signs_nothing_even_beside_its_key(old, tmp_path):
    folder = DataFolder(tmp_path / "data")
    with tarfile.open(fileobj=io.BytesIO(backed_up(old.folder))) as tar:
        tar.extractall(folder.root, filter="data")
    shutil.copy(old.folder.log_key, folder.log_key)
    with pytest.raises(SeamwitnessError, match="is a backup"):
        Writer(folder)
    gc.collect()
    assert rows_of(restore(folder.root, tmp_path).kept_in) == rows_of(old.folder.root)
    Writer(folder).close()


def test_a_bad_backup_is_named_and_changes_nothing(old, tmp_path):
    good = backed_up(old.folder)

    def edit(name, was, now):
        return repacked(good, lambda all: all.update({name: all[name].replace(was, now)}))

    other = {"key": Signer.generate(old.writer.verifier.name).verifier}
    for bad, options, cause in [
        (b"", {}, "not a whole backup"),
        (good[: len(good) // 2], {}, "not a whole backup"),
        (gzip.compress(good)[:-2000], {}, "not a whole backup"),
        (repacked(good, lambda all: all.pop("backup.json")), {}, "not a backup"),
        (repacked(good, lambda all: all.pop("content.db")), {}, "'content.db' is missing"),
        (repacked(good, lambda all: all.update({"../x": b""})), {}, "no backup has"),
        (edit("content.db", b"salts", b"Salts"), {}, "not as it was written"),
        (edit("backup.json", b'"format":1', b'"format":2'), {}, "later Seamwitness"),
        (good, other, "does not verify"),
    ]:
        with pytest.raises(SeamwitnessError, match=cause):
            restore(bad, tmp_path, **options)
        assert [path.name for path in files(tmp_path / "data")] == ["sink.lock"]

    old.writer._store.db.executescript(
        "DROP TRIGGER rows_no_update; UPDATE rows SET body = body || ' ' WHERE seq = 2"
    )
    with pytest.raises(TamperedError, match="row 2"):
        archive.save(old.folder, tmp_path / "copy.tar", False, quiet)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "old"]


def test_nothing_is_overwritten_and_no_running_sink_is_passed_by(old, tmp_path):
    backup, home = backed_up(old.folder), tmp_path / "old"
    for source, into in [(backup, home), (old.folder.root, tmp_path)]:
        with pytest.raises(SeamwitnessError, match="another sink"):
            restore(source, into, set_aside=True)
    old.stop()
    stranger = World(tmp_path / "stranger")
    stranger.stop()
    before, later = files(tmp_path), rows_of(old.folder.root)
    with pytest.raises(SeamwitnessError, match="holds a log"):
        restore(backup, home)
    with pytest.raises(SeamwitnessError, match="another log's"):
        restore(backup, tmp_path / "stranger", set_aside=True)
    with pytest.raises(SeamwitnessError, match="overwrites nothing"):
        archive.save(old.folder, old.folder.log_key, False, quiet)
    assert files(tmp_path) == before

    done = restore(backup, home, set_aside=True)
    assert done.old.row.lost == len(later) - done.old.row.size > 0
    assert rows_of(old.folder.earlier / "1") == later
    assert before[old.folder.log_key] in files(old.folder.log_key.parent).values()


@pytest.mark.parametrize("dated", [True, False])
def test_claims_from_before_are_gaps_and_a_new_lie_is_still_found(old, tmp_path, dated):
    def at(seconds):
        time = datetime.now(UTC) + timedelta(seconds=seconds)
        return {"time": time.isoformat()} if dated else {}

    call = {"id": "toolu_1", "name": "bash", "arguments": {"command": "ls"}}
    before = [
        {"response_id": "msg_1", "tool_calls": [call], **at(-9)},
        {"response_id": "msg_lost", **at(-5)},
    ]
    restore(backed_up(old.folder), tmp_path)
    new = World(tmp_path)
    new.call(message("msg_2"), ASK)
    honest = [*before, {"response_id": "msg_2", **at(0)}]
    assert set(says(new.report(*honest, record=True))) == {"gap before_recording"}

    new.open_run()
    new.call(message("msg_3"))
    honest.append({"response_id": "msg_3", **at(0)})
    assert says(new.report(*honest, close=False)) == []
    lie = {"response_id": "msg_made_up", **at(90)}
    assert says(new.report(*honest, lie, close=False)) == ["unwitnessed llm"]
    if dated:
        resumed = {"response_id": "msg_of_an_old_session", **at(-900)}
        assert says(new.report(resumed, *honest)) == ["gap before_recording"]


@pytest.mark.parametrize("lead", [0, 120])
def test_a_tool_may_run_across_a_restore_and_the_agents_clock_be_ahead(
    old, tmp_path, lead, set_clock
):
    began = time.time()

    def line(seconds, **said):
        return {"time": datetime.fromtimestamp(began + lead + seconds, UTC).isoformat(), **said}

    def tool(seconds, id):
        return line(seconds, type="tool", tool_call_id=id, name="bash", arguments={"command": "ls"})

    set_clock(began)
    restore(backed_up(old.folder), tmp_path)
    new = World(tmp_path)
    new.call(message("msg_aside"))
    set_clock(began + 300)
    new.call(message("msg_2"), {**ASK, "tools": [{"name": "bash"}]})
    ledger = [line(-2, response_id="msg_1"), line(0, response_id="msg_aside")]
    ledger += [tool(299, "toolu_old"), line(300, response_id="msg_2")]
    assert set(says(new.report(*ledger))) == {"gap before_recording"}
    for lie in (tool(400, "toolu_made_up"), line(100, response_id="msg_made_up")):
        assert [f.kind for f in new.report(*ledger, lie, close=False).findings] == ["unwitnessed"]


def test_the_commands_lead_out_of_a_refused_folder(old, tmp_path):
    data, path = old.folder.root, tmp_path / "copy.tar"
    made = cli("backup", path, "--data", data)
    assert (made.returncode, path.stat().st_mode & 0o077) == (0, 0)
    assert "holds no key" in made.stderr
    old.stop()
    older = shutil.copy(old.folder.log, tmp_path)
    later = World(tmp_path / "old")
    later.stop()
    lost = len(rows_of(data)) - len(rows_of(tmp_path))
    shutil.copy(older, old.folder.log)
    with pytest.raises(BehindError) as caught:
        Writer(old.folder)
    advice = str(caught.value).split("`")[1].split()[1:]
    del caught
    gc.collect()

    done = cli(*advice, cwd=tmp_path)
    assert f"Lost: at least {lost} later rows" in done.stdout, done.stderr
    assert done.stdout.split()[-1] == Verifier.load(old.folder.public_key).vkey
    Writer(old.folder).close()
    tool = {"type": "tool", "name": "bash", "arguments": {"command": "ls"}}
    (tmp_path / "ledger").write_bytes(jsonl({"response_id": "msg_1"}, tool))
    judged = cli("diff", tmp_path / "ledger", "--data", data / "earlier" / "1", "--json")
    assert '"matched": 2' in judged.stdout and "no_salt" not in judged.stdout
