"""Whose traffic it is: agents, tokens and runs."""

import httpx2
import pytest

from harness import cli, jsonl, read_rest, wait_for
from replies import ANTHROPIC, ASK, message


def status(sidecar, url=None):
    with sidecar.client(url and {"proxy_url": url}) as client:
        return client.get("http://a.example/").status_code


def add_agent(sidecar, name):
    return cli("agent", "add", name, "--data", sidecar.data).stdout.strip()


def test_tokens_are_needed_from_the_first_named_agent_on(serve, plain_upstream):
    own = serve()
    assert status(own) == 200
    with own.tunnel("a.example:80") as early:
        url = add_agent(own, "coder")
        early.sendall(b"GET / HTTP/1.1\r\nHost: a.example\r\n\r\n")
        assert read_rest(early).startswith(b"HTTP/1.1 407")
    with own.client() as client, pytest.raises(httpx2.ProxyError, match=r"407.*seamwitness env"):
        client.get("https://a.example/")
    assert status(own, url) == 200
    assert status(own, url.replace("swt_", "swt_0")) == 407
    assert status(own, url.replace("coder", "default")) == 407
    assert [row["agent"] for row in own.rows("request")] == ["default", "coder"]

    assert cli("agent", "revoke", "coder", "--data", own.data).returncode == 0
    assert status(own, url) == 407
    assert [row["by"] for row in own.rows("run_closed")] == ["revocation"]
    assert len(plain_upstream.seen) == 2


def test_a_closed_runs_token_is_refused_even_on_an_open_connection(sidecar, run, upstream):
    with sidecar.client(run) as client:
        assert client.get("https://a.example/").status_code == 200
        sidecar.close_run(run)
        assert client.get("https://a.example/").status_code == 407
    assert len(upstream.seen) == 1


def test_an_agents_own_token_is_no_way_around_its_open_run(sidecar, run):
    assert status(sidecar, add_agent(sidecar, run["agent"])) == 200
    assert len(sidecar.exchanges(run)) == 1


def test_require_run_admits_nothing_outside_a_run(serve, plain_upstream):
    own = serve("--require-run")
    assert status(own) == 407
    url = add_agent(own, "coder")
    assert status(own, url) == 407
    run = own.open_run("coder")
    assert status(own, url) == status(own, run["proxy_url"]) == 200
    own.close_run(run)
    assert status(own, url) == status(own, run["proxy_url"]) == 407
    assert len(plain_upstream.seen) == 2


def test_an_anonymous_model_call_is_a_gap_in_the_runs_that_it_overlaps(serve, upstream):
    own = serve("--allow-anonymous")
    upstream.respond = lambda peer: peer.answer(message())
    verdicts = []
    for hidden_url in ("https://a.example/", ANTHROPIC):
        run = own.open_run(f"coder{len(verdicts)}")
        with own.client(run) as named, own.client() as anonymous:
            named.post(ANTHROPIC, json=ASK)
            anonymous.post(hidden_url, json=ASK if hidden_url == ANTHROPIC else {})
        own.close_run(run)
        report = own.report(run, jsonl({"response_id": "msg_1"}))
        verdicts.append((report["verdict"], [gap["rule"] for gap in report["unknown"]]))
    assert verdicts == [("consistent", []), ("unknown", ["anonymous"])]


def test_runs_are_cut_by_idle_time(serve):
    own = serve("--idle-seconds", 0.2)
    for count in (1, 2):
        assert status(own) == 200
        wait_for(lambda count=count: len(own.rows("run_closed")) == count)
    assert [row["number"] for row in own.rows("run_opened")] == [1, 2]
    assert {row["by"] for row in own.rows("run_closed")} == {"idle"}
