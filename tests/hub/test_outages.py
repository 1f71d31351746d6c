"""Two hubs and real sidecars, while hubs and the database are killed."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness import cli, free_port, wait_for
from hub.kit import ADMIN, Balancer, Hub, notes_in
from replies import ASK, message

MODEL = "https://api.anthropic.com/v1/messages"


def joined(serve, url):
    own = serve("--hub", url, "--hub-token", ADMIN, "--hub-seconds=0.05")
    own.origin = own.rows()[0]["log"]
    return own


def test_nothing_is_lost_or_doubled(postgres, serve, upstream, tmp_path):
    upstream.respond = lambda peer: peer.answer(message("msg_1"))
    database, chance, done = postgres.new_database(), random.Random(1), threading.Event()

    def keep_calling(own):
        with own.client() as client:
            calls = 0
            while not done.wait(0.02):
                calls += client.post(MODEL, json=ASK).raise_for_status().is_success
        return calls

    with (
        Hub(tmp_path, database) as first,
        Hub(tmp_path, database) as second,
        Balancer(first, second) as balancer,
        ThreadPoolExecutor(3) as pool,
    ):
        sidecars, balancer.loses = [joined(serve, balancer.url) for _ in range(3)], 0.1
        calls = [pool.submit(keep_calling, own) for own in sidecars]
        try:
            for victim in first, postgres, second, postgres, first:
                before = second.sql("SELECT count(*) FROM rows")
                wait_for(lambda: second.sql("SELECT count(*) FROM rows") > before)  # noqa: B023
                time.sleep(chance.random() / 2)
                victim.kill()
                victim.start()
        finally:
            done.set()
        balancer.loses = 0
        for own, made in zip(sidecars, calls, strict=True):
            assert made.result() > 50
            wait_for(lambda own=own: first.notes(own.origin) == notes_in(own.data))
            wait_for(second.is_up)
            listed = second.items("/v1/exchanges", log=own.origin, limit=1000)
            assert [one["id"] for one in listed] == [row["seq"] for row in own.rows("request")]
            assert len(listed) == made.result()
        assert second.items("/v1/alarms", cleared=True) == []


def test_a_hub_that_went_back_to_a_backup_is_sent_the_rest_again(postgres, serve, tmp_path):
    def is_level():
        return hub.notes(own.origin) == notes_in(own.data)

    with Hub(tmp_path, postgres.new_database()) as hub:
        own = joined(serve, hub.url)
        wait_for(is_level)
        hub.kill()
        backup = postgres.new_database(like=hub.database.rpartition("/")[2])
        hub.start()
        run = own.open_run()
        wait_for(is_level)
        hub.kill()
        wait_for(lambda: "the hub cannot be reached" in own.api.get("/readyz").text)
        hub.database = backup
        hub.start()
        wait_for(is_level)
        assert hub.get(f"/v1/runs/{run['id']}").status_code == 200
        assert hub.items("/v1/alarms") == []
        wait_for(lambda: own.api.get("/readyz").json()["status"] == "ok")
        (witness := tmp_path / "hub.vkey").write_text(hub.get("/v1/witness").text)
        wait_for(lambda: own.verify("--witness", witness).returncode == 0)


def test_a_sidecar_says_what_is_wrong_with_its_hub(hub, serve, tmp_path):
    assert "--hub-token" in cli("serve", "--hub", hub.url, cwd=tmp_path).stderr
    own = serve("--hub", hub.url, "--hub-token", "mistyped")
    wait_for(lambda: "the hub answered 401" in own.output)
    assert own.healthy()
    assert "no effect without --hub" in serve("--hub-token", hub.token).output
    own = serve("--hub", f"http://127.0.0.1:{free_port()}", "--hub-token", f"{hub.token}\n")
    wait_for(lambda: "Connection refused" in own.output)
