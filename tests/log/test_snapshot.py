"""A start from the snapshot gives what a replay of every row gives."""

import dataclasses
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from guards.kit import Guarded
from replies import ASK, mcp_call, message, tool_use, with_result
from review.kit import attest, granted
from seamwitness.errors import TamperedError
from seamwitness.layout import DataFolder
from seamwitness.log import rows
from seamwitness.log.notes import Checkpoint, NoteError, Verifier
from seamwitness.log.store import Store
from seamwitness.runs.state import State
from seamwitness.sink import messages as m
from seamwitness.sink import snapshot
from seamwitness.sink.replay import Replay
from seamwitness.sink.writer import Writer
from world import World

RESULT = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_1"}]}


@pytest.fixture(autouse=True)
def _every_log_is_large(monkeypatch):
    monkeypatch.setattr(snapshot, "LARGE", 1)
    monkeypatch.setattr(snapshot, "EVERY", 1)


def replayed(folder):
    return Replay(folder, Store.for_reading(folder.log), Verifier.load(folder.public_key))


def laid_out(value, seen=None):
    """With types, the order of mappings, and which parts are one and the same object."""
    seen = {} if seen is None else seen
    if dataclasses.is_dataclass(value):
        if not value.__dataclass_params__.frozen:
            if id(value) in seen:
                return "same as", seen[id(value)]
            seen[id(value)] = len(seen)
        names = [field.name for field in dataclasses.fields(value)]
        return type(value), [(name, laid_out(getattr(value, name), seen)) for name in names]
    if isinstance(value, dict):
        return dict, [(key, laid_out(item, seen)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [laid_out(item, seen) for item in value]
    return type(value), value


def under_guards(world):
    example = Path(__file__).parents[2] / "examples" / "policy.toml"
    guards = Guarded(
        world, example.read_text().replace("observe = true", "[reserve]\nunpriced = 'allow'")
    )
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    yield guards.become("buyer-1", budget=rows.Budget(calls=9))
    yield guards.call(reply=message("msg_3", tool_use(command="git push")))
    yield guards.send(with_result("toolu_1", "pushed"))
    yield guards.call({}, {}, url="api.stripe.com/", headers={"idempotency-key": "k"})
    yield guards.call(listing, {"result": {"tools": [{"name": "a"}]}}, url="db.internal/mcp")
    yield guards.call(mcp_call("a"), b"", 202, url="db.internal/mcp")
    yield guards.send(mcp_call("drop_a"), "db.internal/mcp")
    yield guards.order(rows.Switch(stopped=True, agent="buyer-1"))


def busy(world):
    """Yields after each step. Between them, the steps give every field of State a value."""
    ask, add = world.operator.handle, world.writer.add
    said = {"by": "a", "why": "b"}
    yield world.call(message("msg_1", tool_use()))
    yield (open_call := world.call(message("msg_2"), ASK | {"messages": [RESULT]}, cut="open"))
    yield from under_guards(world)
    yield ask(m.OpenRun("coder", "run token"))
    yield ask(m.AddAgent("coder", "token"))
    yield add(rows.Start(role="sink", version="", settings_sha256="", egress_enforced=True), "sink")
    yield add(rows.ApiTokenAdded(name="ci", role="read", token_sha256="0"), "api")
    yield add(rows.Certificates(certificates=[]), "proxy")
    yield (rule := add(rows.Rule(name="r", cap=1, match=rows.Quirk(gap="x"), **said), "api"))
    yield world.add(open_call, rows.Response(outcome="complete"))
    yield (report := world.report(record=True))
    yield (seen := add(rows.Acknowledgement(finding=report.findings[0].id, **said), "api"))
    yield (person := granted(world))
    yield ask(m.SignOff(rows.AgentAssigned(agent="coder", owner=person.name)))
    yield ask(m.SignOff(rows.Resolution(of=world.run, item=report.findings[0].id, **said)))
    yield attest(world, person)
    yield ask(m.StartWebhook(report.time))
    yield ask(m.RotateKey(1))
    yield add(
        rows.Clock(time=world.writer.clock.now(), machine=report.time, jump=-1, step=0), "sink"
    )
    yield add(rows.Withdrawal(ruling=rule, **said), "api")
    yield add(rows.Withdrawal(ruling=seen, **said), "api")
    yield ask(m.Delivered(report.id))
    yield ask(m.Erase(world.run))
    yield ask(m.RevokeAgent("coder"))


def test_any_snapshot_and_the_rows_after_it_equal_a_full_replay(tmp_path):
    world, taken, unused = World(tmp_path), [], {f.name for f in dataclasses.fields(State)}
    folder, live = world.folder, world.writer.state
    for _ in busy(world):
        world.writer.checkpoint()
        resumed = replayed(folder)
        assert resumed.resumed_at == resumed.follower.tree.size
        assert laid_out(resumed.state) == laid_out(live)
        taken.append(resumed)
        unused -= {name for name in unused if getattr(live, name) != getattr(State(), name)}
    assert not unused, "add a step to `busy` that gives these fields a value"

    folder.snapshot.unlink()
    full = replayed(folder)
    assert full.resumed_at == 0
    for resumed in taken:
        assert laid_out(resumed.catch_up()) == laid_out(full.state)
        assert resumed.follower.tree.root() == full.follower.tree.root()


@pytest.mark.parametrize(
    ("harm", "why"),
    [
        ("missing", "cannot be read"),
        ("edited", "damaged"),
        ("cut", "not signed"),
        ("foreign", "not signed"),
        ("of a retired key", "not signed by the log's current key"),
        ("of a fork", "does not have"),
        ("of another version", "another version"),
    ],
)
def test_one_that_cannot_be_trusted_means_a_full_replay(tmp_path, harm, why, caplog, monkeypatch):
    world = World(tmp_path)
    world.writer.checkpoint()
    folder, path = world.folder, world.folder.snapshot
    early = path.read_bytes()
    world.operator.handle(m.RotateKey(1))
    world.operator.handle(m.AddAgent("coder", "token"))
    world.stop()
    whole = path.read_bytes()
    if harm == "missing":
        path.unlink()
    elif harm == "foreign":
        shutil.copy(World(tmp_path / "other").folder.snapshot, path)
    elif harm == "of a fork":
        fork = DataFolder(shutil.copytree(folder.root, tmp_path / "fork"))
        for writer in map(Writer, (folder, fork)):
            writer.add(rows.AgentAdded(), "api", agent="a")
            writer.close()
        shutil.copy(fork.snapshot, path)
    elif harm == "of another version":
        monkeypatch.setattr(snapshot, "_form", lambda: "0")
    else:
        changed = {"edited": whole.replace(b'"token"', b'"taken"'), "cut": whole[:99]}
        path.write_bytes(changed.get(harm, early))
    again = replayed(folder)
    assert (again.resumed_at, again.state.tokens["token"].agent) == (0, "coder")
    assert why in caplog.text


def test_it_is_neither_a_row_nor_a_checkpoint(world):
    note = world.folder.snapshot.read_bytes().rpartition(b"\n")[0]
    text = world.writer.verifier.open(note)
    with pytest.raises(NoteError):
        Checkpoint.open(note, world.writer.verifier)
    with pytest.raises(msgspec.DecodeError):
        rows.decode(text)


def test_only_a_large_log_is_spared_the_check_of_its_old_rows(tmp_path, monkeypatch):
    world = World(tmp_path)
    world.stop()
    with closing(sqlite3.connect(world.folder.log)) as db:
        db.executescript("DROP TRIGGER rows_no_update; UPDATE rows SET body = '{}' WHERE seq = 1")
    assert replayed(world.folder).follower.tree.root() == world.writer.root()
    monkeypatch.undo()
    with pytest.raises(TamperedError):
        Writer(world.folder)
