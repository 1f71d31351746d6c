"""The hub answers as the sidecars would, and only to their team."""

import re
import shutil
from contextlib import closing
from html import unescape

import httpx2
import psycopg
import pytest

from harness import Sidecar, cli, jsonl, wait_for
from hub.kit import Hub, notes_in, push_of
from replies import ASK, mcp_call, mcp_result, message, tool_use, with_result
from seamwitness.fleet import protocol
from seamwitness.guards.leases import Draw
from seamwitness.hub.database import LISTING
from seamwitness.hub.lists import ListedRun
from test_docs import page

MODEL = "https://api.anthropic.com/v1/messages"


@pytest.fixture(scope="module")
def fleet(hub, _servers, to_stand_ins, tmp_path_factory):
    """Two sidecars of the team `red`, each with a closed run. The second agent lies."""

    def respond(peer):
        is_mcp = peer.seen.path == "/mcp"
        reply = (
            message("msg_2")
            if b"toolu_1" in peer.seen.body
            else message("msg_1", tool_use(command="ls"))
        )
        peer.answer(mcp_result("done") if is_mcp else reply)

    _servers[0].respond = respond
    joining = "--hub", hub.url, "--hub-token", hub.given("enrol", "red").token, "--hub-seconds=0.1"
    first, second = (Sidecar(tmp_path_factory.mktemp("s"), *joining, *to_stand_ins) for _ in "12")
    with first, second:
        for own, agent in (first, "honest"), (second, "liar"):
            own.run, own.origin = own.open_run(agent), own.rows()[0]["log"]
            with own.client(own.run) as client:
                client.post(MODEL, json=ASK)
                client.post("https://tools.example/mcp", json=mcp_call("read"))
                client.post("https://tools.example/mcp", json=mcp_call("unanswered", 7))
                client.post(MODEL, json=with_result("toolu_1", "a.txt"))
                client.get("http://10.0.0.1/")
            own.close_run(own.run)
            claims = [{"response_id": "msg_1"}, {"response_id": "msg_2"}] * (own is first)
            own.judged = own.report(own.run, jsonl(*claims), must_report="llm")
            wait_for(lambda own=own: hub.notes(own.origin) == notes_in(own.data))
        yield first, second


def without_content(value):
    if isinstance(value, dict):
        return {
            k: without_content(v) for k, v in value.items() if k not in ("url", "arguments", "log")
        }
    return [*map(without_content, value)] if isinstance(value, list) else value


@pytest.mark.parametrize("route", ["/v1/exchanges", "/v1/runs", "/v1/reports"])
def test_a_list_is_that_of_each_sidecar(hub, fleet, route):
    every = hub.given("read", "red").items(route, limit=2)
    for own in fleet:
        its = [item for item in every if item["log"] == own.origin]
        due = without_content(own.items(route))
        if route == "/v1/runs":
            due = [{name: run[name] for name in ListedRun.__struct_fields__} for run in due]
        assert without_content(its) == due != []
        assert its == hub.items(route, log=own.origin) == hub.items(route, agent=own.run["agent"])


def test_filters(hub, fleet):
    def agents(route, **query):
        found = hub.items(route, team="red", **query)
        return [item.get("agent") or item["scope"]["agent"] for item in found]

    assert agents("/v1/reports", verdict="discrepant") == ["liar"]
    assert agents("/v1/reports", since=fleet[1].run["opened"], latest=True) == ["liar"]
    assert agents("/v1/runs", state="closed") == ["honest", "liar"]
    assert agents("/v1/runs", state="open") == []
    assert set(agents("/v1/exchanges", run=fleet[0].run["id"])) == {"honest"}
    assert hub.get("/v1/reports", verdikt="x").status_code == 422
    assert hub.get("/v1/reports", agent="\0").status_code == 400


@pytest.mark.parametrize(
    "route",
    [
        *("/v1/runs/{run}", "/v1/runs/{run}/frame", "/v1/reports/{report}", "/v1/exchanges/{id}"),
        *("/v1/keys", "/v1/receipts", "/v1/decisions", "/v1/stops", "/v1/rules"),
    ],
)
def test_a_single_answer_is_the_sidecars(hub, fleet, route):
    own = fleet[1]
    path = route.format(run=own.run["id"], report=own.judged["id"], id=own.exchanges()[0]["id"])
    due = without_content(own.api.get(path).raise_for_status().json())
    assert without_content(hub.get(path, log=own.origin).json()) == due
    unnamed = hub.get(path)
    assert without_content(unnamed.json()) == due if "{run}" in route else "`log`" in unnamed.text


def test_every_route_is_documented_and_shows_a_stranger_nothing(hub, team, fleet):
    own, paths = fleet[1], hub.get("/openapi.json").json()["paths"]
    for path, methods in paths.items():
        assert f"{path}`" in page("hub") or f"`GET {path}`" in page("api")
        named = path.replace("{id}", own.run["id"] if "/runs/" in path else str(own.judged["id"]))
        if get := methods.get("get"):
            takes = {one["name"] for one in get.get("parameters", ()) if one["in"] == "query"}
            asked = {"log": own.origin, "run": own.run["id"], "agent": "liar", "team": "red"}
            for query in {}, *({name: asked[name]} for name in takes & asked.keys()):
                answer = team.get(named, **query)
                is_empty = answer.status_code in (404, 422) or answer.text.startswith('{"items":[]')
                assert "red" not in re.findall(r"\w+", answer.text) or answer.is_error
                assert is_empty or path in ("/metrics", "/healthz", "/v1/witness", "/v1/tokens"), (
                    path,
                    query,
                )


def test_a_team_cannot_write_to_anothers_log(hub, team, worlds):
    team.push(world := worlds())
    other = hub.given("admin", "blue")
    world.call(message("msg_1"))
    assert other.send(team.next_push(world)).status_code == 409
    asking = protocol.Asking(world.writer.verifier.vkey, 0, [Draw("r", "s", None, *[[0] * 4] * 6)])
    assert other.send(asking, protocol.LEASE).status_code == 404
    assert other.api.post("/v1/sidecars/retire", params={"log": world.origin}).status_code == 404
    assert (
        other.api.post(
            "/v1/tokens", json={"name": "x", "role": "read", "team": team.name}
        ).status_code
        == 403
    )
    assert {token["team"] for token in other.items("/v1/tokens")} == {"blue"}
    assert (team.items("/v1/exchanges"), team.items("/v1/alarms")) == ([], [])


def test_roles(team, worlds):
    enrol, reader, push = team.given("enrol"), team.given("read"), push_of(worlds(), None)
    assert (enrol.get("/v1/sidecars").status_code, reader.send(push).status_code) == (403, 403)
    assert (enrol.send(push).status_code, reader.get("/v1/sidecars").status_code) == (200, 200)
    assert reader.api.post("/v1/alarms/1/clear").status_code == 403
    assert team.given("operate").get("/v1/tokens").status_code == 403
    team.api.post(f"/v1/tokens/{team.items('/v1/tokens')[1]['name']}/revoke").raise_for_status()
    assert enrol.send(push).status_code == 401


def test_a_list_ends_before_a_push_that_is_still_being_stored(hub, team, worlds):
    (world := worlds()).call(message("msg_1"))
    team.push(world)
    assert len(team.items("/v1/exchanges")) == 1
    with psycopg.connect(hub.database) as slow:
        slow.execute("SELECT pg_advisory_xact_lock_shared(%s)", [LISTING])
        columns = "kind, team, log, seq, time"
        copy = f"INSERT INTO listed ({columns}) SELECT {columns} FROM listed WHERE team = %s"
        slow.execute(copy, [team.name])
        world.call(message("msg_2"))
        team.push(world)
        assert len(team.items("/v1/exchanges")) == 1
    assert len(team.items("/v1/exchanges")) == 3


def test_pages_with_a_login_that_each_copy_knows(hub, team, fleet, tmp_path):
    with Hub(tmp_path, hub.database) as other, closing(httpx2.Client(trust_env=False)) as browser:
        browser.headers["host"], browser.follow_redirects = "hub.example", True
        browser.post(f"{hub.url}/review/login", data={"token": hub.given("read", "red").token})
        seen, waiting = {}, ["/review", f"/review/runs/{fleet[1].run['id']}"]
        while waiting:
            if (path := waiting.pop()) not in seen:
                seen[path] = browser.get(other.url + path).raise_for_status().text
                waiting += map(unescape, re.findall(r'href="(/[^"#]*)', seen[path]))
        assert "liar" in seen["/review"].partition('id="findings"')[2].partition("</section>")[0]
        assert any("/exchanges/" in path for path in seen)
        assert not any("/draft" in text or "Log in" in text for text in seen.values())

        browser.post(f"{other.url}/review/login", data={"token": team.token})
        assert "liar" not in browser.get(f"{hub.url}/review").text
        for path in (path for path in seen if "/logs/" in path or "/runs/" in path):
            assert browser.get(hub.url + path).status_code == 404


def test_a_bundle_outlives_its_sidecar(hub, serve, upstream, tmp_path):
    upstream.respond = lambda peer: peer.answer(message("msg_1"))
    own = serve("--hub", hub.url, "--hub-token", hub.token, "--hub-seconds=30")
    with own.client(run := own.open_run("mortal")) as client:
        client.post(MODEL, json=ASK)
    own.close_run(run)
    own.report(run, jsonl({"response_id": "msg_1"}))
    assert own.stop() == 0
    key = shutil.copy(own.key, tmp_path)
    shutil.rmtree(own.folder)

    (witness := tmp_path / "hub.vkey").write_text(hub.get("/v1/witness").text)
    for scope in {"run": run["id"]}, {"agent": "mortal"}:
        (bundle := tmp_path / "run.zip").write_bytes(hub.get("/v1/bundle", **scope).content)
        result = cli("verify", bundle, "--key", key, "--witness", witness)
        assert result.returncode == 0, result.stdout + result.stderr
    assert hub.get("/v1/bundle", run=run["id"], ledger=True).status_code == 410
    assert hub.items("/v1/sidecars")[-1]["state"] == "stopped"
