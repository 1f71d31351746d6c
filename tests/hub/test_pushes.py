"""What the hub stores, and what it refuses."""

import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import msgspec
import psutil
import psycopg
import pytest

from harness import cli, wait_for
from hub.kit import ADMIN, Hub, notes_in, push_of
from replies import message
from seamwitness.fleet import protocol
from seamwitness.hub import alarms, logs
from seamwitness.layout import DataFolder
from seamwitness.log import rows
from seamwitness.log.cosignatures import SignedCheckpoint, WitnessKey
from seamwitness.sink import messages as m
from seamwitness.sink.writer import Writer
from world import World


def work(world, calls=3):
    for number in range(calls):
        world.call(message(f"msg_{world.writer.size}_{number}"))


def twin_of(world, folder):
    """Its data folder as it is now, in the hands of somebody who then writes another history."""
    world.writer.checkpoint()
    shutil.copytree(world.folder.root, folder)
    return SimpleNamespace(writer=Writer(DataFolder(folder)), folder=DataFolder(folder))


def invent(twin, count):
    for number in range(count):
        twin.writer.add(rows.AgentAdded(), "api", agent=f"other-{number}")


def test_rows_arrive_once_in_any_pieces_and_are_cosigned(hub, team, worlds, monkeypatch):
    monkeypatch.setattr(protocol, "MAX_ROWS", 7)
    work(world := worlds(), 20)
    while (push := team.next_push(world)).rows:
        with ThreadPoolExecutor(3) as pool:
            receipts = list(pool.map(team.ask, [push] * 3))
        assert {one["size"] for one in receipts} == {push.start + len(push.rows)}
    assert hub.notes(world.origin) == notes_in(world.folder.root)
    [cosigned] = [one["cosigned"] for one in receipts if one["cosigned"]]
    key = WitnessKey.parse(team.get("/v1/witness").text)
    assert key.cosignature(SignedCheckpoint.parse(push.head + cosigned["line"]))
    assert team.alarms(world.origin) == []


def test_a_push_that_comes_late_is_no_rollback(team, worlds):
    early = team.next_push(world := worlds())
    team.ask(early)
    heartbeat = team.next_push(world)
    work(world)
    team.push(world)
    assert [team.ask(late)["size"] for late in (early, heartbeat)] == [world.writer.size] * 2
    assert team.alarms(world.origin) == []


@pytest.mark.parametrize(("more", "kind"), [(0, "rollback"), (6, "fork"), (40, "fork")])
def test_a_rewritten_log_is_refused(hub, team, worlds, tmp_path, monkeypatch, more, kind):
    twin = twin_of(world := worlds(), tmp_path / "twin")
    work(world)
    team.push(world)
    invent(twin, more)
    monkeypatch.setattr(protocol, "MAX_ROWS", 5)  # So that no checkpoint ends among its rows.
    for _ in range(2):
        answer = team.send(offered := team.next_push(twin))
        assert (answer.status_code, answer.json()["detail"][:5]) == (409, "ALARM")
    assert hub.notes(world.origin) == notes_in(world.folder.root)
    [alarm] = team.items("/v1/alarms")
    assert (alarm["kind"], alarm["offered"].encode()) == (kind, offered.head)
    assert alarm["held"].encode() == push_of(world, None).head
    assert f"ALARM ({kind})" in hub.output
    assert f'hub_alarms{{kind="{kind}",team="{team.name}"}} 1' in team.get("/metrics").text
    team.api.post(f"/v1/alarms/{alarm['id']}/clear").raise_for_status()
    assert (team.alarms(world.origin), team.alarms(world.origin, cleared=True)) == ([], [kind])


def test_no_changed_byte_is_stored(hub, team, worlds):
    work(world := worlds())
    push, chance = team.next_push(world), random.Random(1)
    sound = msgspec.msgpack.encode(push)
    for _ in range(150):
        changed = bytearray(sound)
        changed[chance.randrange(len(sound))] ^= 1 << chance.randrange(8)
        assert team.api.post(protocol.PUSH, content=bytes(changed)).status_code < 500
        assert hub.notes(world.origin) in ([], notes_in(world.folder.root))
    team.push(world)
    assert hub.notes(world.origin) == notes_in(world.folder.root)


def test_a_row_that_was_changed_on_the_disk_is_named(team, worlds):
    work(world := worlds())
    push = team.next_push(world)
    push.rows[4] = push.rows[4][0].replace(b'"v":1', b'"v":2'), push.rows[4][1]
    assert "row 4 was changed" in team.send(push).json()["detail"]
    assert team.alarms(world.origin) == ["tampered"]


def test_it_follows_rotations_and_then_heeds_no_old_key(hub, team, worlds, tmp_path, monkeypatch):
    team.push(world := worlds())
    twin = twin_of(world, tmp_path / "twin")
    for _ in range(2):
        work(world)
        assert isinstance(world.operator.handle(m.RotateKey(1)), m.Done)
    monkeypatch.setattr(protocol, "MAX_ROWS", 3)
    team.push(world)
    assert hub.notes(world.origin) == notes_in(world.folder.root)
    assert len(team.items("/v1/exchanges")) == 6
    invent(twin, 50)
    assert team.send(team.next_push(twin)).status_code == 409
    assert team.alarms(world.origin) == ["fork"]


def test_a_row_read_with_keys_from_before_a_rotation_is_no_alarm(hub, team, worlds):
    team.push(world := worlds())
    with psycopg.connect(hub.database, autocommit=True) as db:
        stale = logs.named(db, None, world.origin)
        world.operator.handle(m.RotateKey(1))
        team.push(world)
        current = alarms.sound_for_row(db, stale, "it does not verify")
        assert team.alarms(world.origin) == []
        assert alarms.sound_for_row(db, current, "it does not verify") is None
    assert team.alarms(world.origin) == ["tampered"]


def test_a_name_stays_with_its_key(team, worlds, tmp_path):
    team.push(world := worlds())
    folder = DataFolder(tmp_path / "other")
    invent(other := SimpleNamespace(writer=Writer(folder, world.origin), folder=folder), 1)
    assert "--origin" in team.send(push_of(other, None)).json()["detail"]
    assert team.alarms(world.origin) == ["other_key"]


@pytest.mark.parametrize(
    ("body", "status"), [(b"", 400), (b"{}", 400), (bytes(17 << 20), 413)], ids="eox"
)
def test_what_is_no_push(team, body, status):
    assert team.api.post(protocol.PUSH, content=body).status_code == status


def test_stored_rows_cannot_be_changed_and_a_change_shows(hub, team, worlds):
    work(world := worlds())
    team.push(world)
    edit = "UPDATE rows SET body = overlay(body placing 'X' from 30)"
    edit += " WHERE log = (SELECT max(id) FROM logs)"
    with pytest.raises(psycopg.errors.RaiseException):
        hub.sql(edit)
    hub.sql(f"SET session_replication_role = replica; {edit}")
    (sound := worlds()).call(message("msg_1"))
    team.push(sound)
    page = team.get("/v1/exchanges").json()
    assert [item["log"] for item in page["items"]] == [sound.origin]
    assert [item["log"] for item in page["unverified"]] == [world.origin] * 3
    assert team.get("/v1/exchanges/4", log=world.origin).status_code == 500
    assert team.alarms(world.origin) == ["tampered"]


def test_a_report_counts_only_with_its_last_part(team, worlds, monkeypatch):
    work(world := worlds(), 400)
    team.push(world)
    due = world.report(record=True)
    monkeypatch.setattr(protocol, "MAX_ROWS", 1)
    seen = []
    while (push := team.next_push(world)).rows:
        team.ask(push)
        single = team.get(f"/v1/reports/{due.id}")
        assert [single.json()] * single.is_success == [
            {name: value for name, value in item.items() if name != "log"}
            for item in team.items("/v1/reports")
        ]
        seen.append(len(single.json()["findings"]) if single.is_success else single.status_code)
    assert seen[:3] == [404] * 3 and set(seen) == {404, 400}


def test_a_copy_is_of_one_log_and_goes_when_it_is_pushed_out(postgres, worlds, tmp_path):
    with Hub(tmp_path, postgres.new_database(), "--history-rows=25") as own:
        first, second = worlds(), worlds()
        work(first, 4)
        work(second, 8)
        own.push(first)
        assert own.get("/v1/checkpoint").content == push_of(first, None).head
        # As after a restore, when they join again in another order.
        own.sql(
            "SET session_replication_role = replica;"
            " TRUNCATE logs, rows, checkpoints, listed RESTART IDENTITY CASCADE"
        )
        own.push(second)
        own.push(first)
        for world in [first, second] * 20:
            assert own.get("/v1/checkpoint", log=world.origin).content == push_of(world, None).head
        assert psutil.Process(own.process.pid).num_fds() < 80


def test_silence_is_an_alarm_unless_the_log_ends_with_a_stop(postgres, worlds, tmp_path):
    with Hub(tmp_path, postgres.new_database(), "--hub-silent-seconds=1") as own:
        (stopped := World(tmp_path / "stopped")).stop()
        stopped.writer.checkpoint = lambda: None
        own.push(stopped)
        own.push(gone := worlds())
        [alarm] = wait_for(lambda: own.items("/v1/alarms"))
        assert (alarm["log"], alarm["kind"]) == (gone.origin, "silent")
        assert [one["state"] for one in own.items("/v1/sidecars")] == ["stopped", "running"]

        own.ask(own.next_push(gone))
        wait_for(lambda: own.items("/v1/alarms", cleared=True)[0]["cleared"])
        wait_for(lambda: own.alarms(gone.origin))
        own.api.post("/v1/sidecars/retire", params={"log": gone.origin}).raise_for_status()
        assert own.items("/v1/alarms") == []
        assert own.send(push_of(gone, None)).status_code == 409


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ([], "give --database"),
        (["--database=postgresql://hub:hunter2@127.0.0.1:1/x"], "admin token"),
        (["--database=postgresql://hub:hunter2@127.0.0.1:1/x", f"--api-token={ADMIN}"], "refused"),
        (["--database=mysql://hub:hunter2@db/x", f"--api-token={ADMIN}"], "postgresql://"),
    ],
)
def test_a_hub_that_cannot_start_says_why(tmp_path, flags, said):
    result = cli("hub", *flags, cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert said in result.stderr and "hunter2" not in result.stderr


def test_a_later_schema_is_left_alone(postgres, tmp_path):
    with Hub(tmp_path, url := postgres.new_database()) as own:
        own.sql("INSERT INTO migrations VALUES ('9999.sql')")
    assert "upgrade" in cli("hub", "--database", url, SEAMWITNESS_API_TOKEN=ADMIN).stderr
