"""Clients that ignore proxies and CAs, and are given a base URL instead."""

import shlex
from urllib.parse import urlsplit

import anthropic
import httpx2
import openai
import pytest
from websockets.sync.client import connect

from harness import cli, wait_for
from replies import message
from seamwitness.addresses import base_urls


def base(run, host="a.example", scheme="https"):
    url = urlsplit(run["proxy_url"])
    return f"http://{url.hostname}:{url.port}/{scheme}/{url.username}:{url.password}@{host}"


def test_the_sdks_work_with_the_printed_variables(sidecar, run, upstream):
    printed = cli("env", "--base-urls", "--proxy-url", run["proxy_url"], "--data", sidecar.data)
    urls = dict(shlex.split(line)[1].split("=", 1) for line in printed.stdout.splitlines())
    options = {"api_key": "key-of-the-agent", "http_client": httpx2.Client(trust_env=False)}
    upstream.respond = lambda peer: peer.answer(message("msg_1"))
    client = anthropic.Anthropic(base_url=urls["ANTHROPIC_BASE_URL"], **options)
    assert client.messages.create(model="m", max_tokens=1, messages=[]).id == "msg_1"
    upstream.respond = lambda peer: peer.answer({"id": "r", "object": "response", "output": []})
    client = openai.OpenAI(base_url=urls["OPENAI_BASE_URL"], **options)
    assert client.responses.create(model="m", input="hi").id == "r"

    assert [(seen.headers["host"], seen.path) for seen in upstream.seen] == [
        ("api.anthropic.com", "/v1/messages"),
        ("api.openai.com", "/v1/responses"),
    ]
    assert upstream.seen[1].headers["authorization"] == "Bearer key-of-the-agent"
    assert [(e["url"], e["peer"]["server_name"]) for e in sidecar.exchanges(run)] == [
        ("https://api.anthropic.com/v1/messages", "api.anthropic.com"),
        ("https://api.openai.com/v1/responses", "api.openai.com"),
    ]
    assert all(row["base_url"] for row in sidecar.rows("request", run))
    assert "swt_" not in repr(upstream.seen)


def test_it_needs_a_token(sidecar):
    assert "need a token" in cli("env", "--base-urls", "--data", sidecar.data).stderr
    wrong = base_urls(f"http://coder:swt_0@127.0.0.1:{sidecar.proxy_port}")["OPENAI_BASE_URL"]
    answer = httpx2.get(f"{wrong}/models", trust_env=False)
    assert (answer.status_code, answer.json()["error"]["type"]) == (401, "seamwitness_wrong_token")
    bare = httpx2.get(f"{sidecar.proxy_url}/https/a.example/", trust_env=False)
    assert bare.status_code == 403
    assert "--base-urls" in bare.text


@pytest.mark.parametrize(
    ("host", "status", "reason"),
    [
        ("10.0.0.1:8443", 403, "private_destination"),
        ("a.example:99999", 400, "malformed"),
        ("a%0d%0aX:%201", 400, "malformed"),
    ],
)
def test_the_destination_rules_hold(sidecar, run, host, status, reason):
    assert httpx2.get(f"{base(run, host)}/", trust_env=False).status_code == status
    assert [row["reason"] for row in sidecar.rows("refusal", run)] == [reason]


def test_plain_http_a_query_and_a_client_that_also_uses_the_proxy(sidecar, run, plain_upstream):
    page = {"referer": f"{base(run)}/page"}
    with sidecar.client(run) as client:
        assert client.get(f"{base(run, scheme='http')}?q=1", headers=page).text == "ok"
    assert plain_upstream.seen[0].path == "/?q=1"
    assert "swt_" not in repr(plain_upstream.seen)


def test_a_websocket(sidecar, run, upstream):
    def respond(peer):
        with peer.websocket() as socket:
            socket.send(peer.path)

    upstream.respond = respond
    with connect(f"{base(run).replace('http', 'ws', 1)}/live", proxy=None) as socket:
        assert socket.recv() == "/live"
    assert wait_for(lambda: sidecar.rows("response", run))[0]["status"] == 101
