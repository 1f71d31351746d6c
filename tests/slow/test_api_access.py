"""Tokens and their roles, against every route that the API says it has."""

import json
import os
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import httpx2
import pytest
from starlette.datastructures import QueryParams
from starlette.testclient import TestClient

from harness import cli, jsonl, wait_for
from seamwitness.api import app
from seamwitness.api.access import built_in_token, role_needed
from seamwitness.api.common import Sidecar
from seamwitness.log import rows
from seamwitness.log.store import Store
from seamwitness.runs import access
from seamwitness.runs.admission import token_digest
from seamwitness.settings import Settings
from seamwitness.sink import messages as m
from world import World

ROLES = ["read", "operate", "admin"]


def make(sidecar, role, **more):
    new = {"name": f"{role}-{os.urandom(4).hex()}", "role": role, **more}
    return sidecar.api.post("/v1/tokens", json=new).raise_for_status().json()


def about_to_expire(sidecar):
    """On a busy machine the time may be past when the request arrives, which is refused."""
    for seconds in (0.5, 3, 20):
        with suppress(httpx2.HTTPStatusError):
            soon = datetime.now(UTC) + timedelta(seconds=seconds)
            return make(sidecar, "admin", expires=soon.isoformat())
    pytest.fail("no token with an expiry was made")


def bearer(secret):
    return {"authorization": f"Bearer {secret}"}


@pytest.fixture
def stranger(sidecar):
    with httpx2.Client(base_url=sidecar.api_url, trust_env=False, timeout=30) as client:
        yield client


def operations(sidecar):
    """Each with its role, and again with each parameter that needs a stronger one."""
    for path, methods in sidecar.api.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            role = operation["security"][0]["token"][0] if operation["security"] else None
            yield method.upper(), path, role
            for parameter in operation.get("parameters", []):
                if "x-role" in parameter:
                    yield method.upper(), f"{path}?{parameter['name']}=true", parameter["x-role"]


def test_every_route_but_health_refuses_a_missing_wrong_revoked_or_weak_token(
    sidecar, stranger, run
):
    expired, revoked = about_to_expire(sidecar), make(sidecar, "admin")
    secrets = {role: make(sidecar, role)["secret"] for role in ROLES}
    assert stranger.get("/v1/tokens", headers=bearer(revoked["secret"])).status_code == 200
    assert sidecar.api.post(f"/v1/tokens/{revoked['name']}/revoke").json()["state"] == "revoked"
    assert stranger.get("/v1/tokens", headers=bearer(revoked["secret"])).status_code == 401
    wait_for(lambda: stranger.get("/v1/tokens", headers=bearer(expired["secret"])).is_error)
    bad = [
        ({}, "Authorization: Bearer"),
        (bearer(access.new_api_token()), "wrong or revoked"),
        (bearer(revoked["secret"]), "wrong or revoked"),
        (bearer(token_digest(secrets["admin"])), "wrong or revoked"),
        (bearer(httpx2.URL(run["proxy_url"]).password), "wrong or revoked"),
        (bearer(expired["secret"]), "expired at"),
    ]

    found = list(operations(sidecar))
    assert {path for _, path, role in found if not role} == {"/healthz"}
    strongest = re.compile(
        r"/tokens|/erase|/forget|/content|/bod|/keys/|/clock/|ledger=|POST /v1/grants"
    )
    for method, path, role in found:
        assert (role == "admin") == bool(strongest.search(f"{method} {path}")), path
    posted_by_readers = {path for method, path, role in found if (method, role) == ("POST", "read")}
    assert posted_by_readers == {"/v1/receipts", "/v1/drafts", "/v1/runs/{id}/provenance"}
    for method, route, needed in [*found, ("GET", "/docs", "read"), ("GET", "/unknown", "read")]:
        # The unknown parameter stops a request that is let in, so that it changes nothing.
        url = re.sub(r"{\w+}", "0", route) + ("&" if "?" in route else "?") + "unknown=1"
        if not needed:
            assert stranger.request(method, route).status_code == 200
            continue
        for headers, advice in bad:
            answer = stranger.request(method, url, headers=headers)
            assert (answer.status_code, advice in answer.json()["detail"]) == (401, True), route
            assert answer.headers["www-authenticate"]
        for role, secret in secrets.items():
            answer = stranger.request(method, url, headers=bearer(secret))
            if ROLES.index(role) < ROLES.index(needed):
                assert answer.status_code == 403, (route, role)
                assert answer.headers["content-type"] == "application/problem+json"
                assert f"--role {needed}" in answer.json()["detail"]
            else:
                assert answer.status_code in (200, 404, 422), (route, role)


@pytest.mark.parametrize("path", ["/v1/tokens/", "/v1/tokens%0A", "/v1/%74okens", "/v1%2Ftokens"])
def test_another_spelling_of_a_path_needs_the_same_role(sidecar, stranger, path):
    assert stranger.get(path, headers=bearer(make(sidecar, "operate")["secret"])).status_code == 403


@pytest.mark.parametrize(
    ("method", "path", "query", "role"),
    [
        ("GET", "/healthz\n", "", "read"),
        ("POST", "/healthz", "", "operate"),
        ("GET", "*", "", "admin"),
        ("DELETE", "/v1/new", "", "operate"),
        ("GET", "/v1/bundle", "ledger=false", "read"),
        ("GET", "/v1/bundle", "ledger=false&ledger=on", "admin"),
        ("GET", "/v1/bundle", "%6Cedger=1", "admin"),
    ],
)
def test_the_table_is_closed_by_default(method, path, query, role):
    assert role_needed(method, path, QueryParams(query)) == role


def test_a_ruling_records_the_token_beside_the_callers_word(sidecar, stranger, run):
    token = make(sidecar, "operate")
    ledger = jsonl({"response_id": "msg_invented"})
    sidecar.close_run(run)
    [finding] = sidecar.report(run, ledger)["findings"]
    new = {"finding": finding["id"], "by": "ops", "why": "a test"}
    made = stranger.post("/v1/acknowledgements", json=new, headers=bearer(token["secret"])).json()
    assert (made["by"], made["token"]) == ("ops", token["name"])
    assert sidecar.report(run, ledger)["acknowledged"][0]["token"] == token["name"]
    assert sidecar.rows("acknowledgement")[-1]["token"] == token["name"]
    assert sidecar.api.post("/v1/acknowledgements", json=new | {"token": "x"}).status_code == 422
    sidecar.api.post(f"/v1/acknowledgements/{new['finding']}/remove", json={"by": "a", "why": "b"})
    assert sidecar.rows("withdrawal")[-1]["token"] == "built-in"


def test_named_tokens_alone_across_a_restart(serve):
    own = serve("--no-built-in-token")

    def token(*arguments):
        return cli("token", *arguments, "--data", own.data)

    def status(secret):
        return own.api.get("/v1/runs", headers=bearer(secret)).status_code

    assert own.api.get("/v1/runs").status_code == 401
    admin = token("add", "ops", "--role", "admin", "--expires", "90d").stdout.strip()
    new = {"name": "board", "role": "read"}
    reader = own.api.post("/v1/tokens", json=new, headers=bearer(admin)).json()["secret"]
    assert own.api.post("/v1/tokens", json=new, headers=bearer(admin)).status_code == 409
    listed = own.api.get("/v1/tokens", headers=bearer(admin)).json()["items"]
    assert [(t["name"], t["added_with"]) for t in listed] == [("ops", None), ("board", "ops")]
    life = datetime.fromisoformat(listed[0]["expires"]) - datetime.fromisoformat(listed[0]["added"])
    assert timedelta(days=89) < life <= timedelta(days=90)
    assert "not revoked: board" in token("revoke", "ops").stderr
    assert (status(admin), status(reader)) == (401, 200)
    own.stop()
    own.start()
    assert (status(admin), status(reader)) == (401, 200)
    assert [t["name"] for t in json.loads(token("list", "--json").stdout)] == ["board"]
    stored = b"".join(path.read_bytes() for path in own.folder.rglob("*") if path.is_file())
    assert token_digest(reader).encode() in stored
    assert not any(secret.encode() in stored for secret in (admin, reader))


def test_a_named_token_never_becomes_the_built_in_one(tmp_path):
    settings = Settings(data=tmp_path, api_token=access.new_api_token())
    assert built_in_token(settings) == settings.folder.api_token.read_text().strip()


def test_the_sink_refuses_a_change_that_makes_no_sense(world):
    def added(name, **more):
        digest = token_digest(access.new_api_token())
        return rows.ApiTokenAdded(**{"name": name, "role": "admin", "token_sha256": digest} | more)

    first = added("first")
    for row in (first, added("gone"), rows.ApiTokenRevoked(name="gone")):
        assert isinstance(world.operator.handle(m.ChangeToken(row)), m.Done)
    for row, cause in [
        (added("first"), "another name"),
        (added("built-in"), "--no-built-in-token"),
        (added("two\nlines"), "1 to 64"),
        (added("twin", token_sha256=first.token_sha256), "in use"),
        (added("late", expires=datetime.now(UTC)), "future"),
        (added("heir", token="gone"), "has been revoked"),
        (rows.ApiTokenRevoked(name="gone"), "no token is named gone"),
    ]:
        assert cause in world.operator.handle(m.ChangeToken(row)).reason
    assert list(world.writer.state.api_tokens.values()) == [first]


def test_named_tokens_fail_closed_and_do_not_wait_for_the_view(tmp_path):
    world = World(tmp_path)
    secret = access.new_api_token()
    row = rows.ApiTokenAdded(name="board", role="read", token_sha256=token_digest(secret))
    world.operator.handle(m.ChangeToken(row))
    world.writer.checkpoint()
    behind = Sidecar(world.settings)
    client = TestClient(app.make(behind, "own"))

    def status(token):
        return client.get("/openapi.json", headers=bearer(token)).status_code

    with behind.log():  # No sink listens either.
        assert status(secret) == 200

    forged, store = access.new_api_token(), Store.for_writing(world.folder.log)
    [(_, body, signature)] = store.rows(row.seq, 1)
    body = body.replace(row.token_sha256.encode(), token_digest(forged).encode())
    store.append([(store.count(), body, signature)])
    assert [status(token) for token in (forged, secret, "own")] == [503, 503, 200]
