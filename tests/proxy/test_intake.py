"""The intake takes rows from the agent's side, and gives nothing back."""

import json

import pytest

from harness import wait_for
from replies import mcp_call, mcp_result
from seamwitness import intake

STDIO = f"http://{intake.HOST}{intake.STDIO_PATH}"
SESSION = {"server": "files", "session": "ab" * 16}


def tell(client, sender, message, **query):
    params = {**SESSION, "sender": sender, **query}
    return client.post(STDIO, params=params, content=json.dumps(message))


def test_a_call_is_durable_when_it_is_acknowledged(sidecar, run, plain_upstream):
    with sidecar.client(run) as client:
        answer = tell(client, "client", mcp_call("read", path="a"))
        assert (answer.status_code, answer.content, dict(answer.headers)) == (204, b"", {})
        assert [row["name"] for row in sidecar.rows("mcp_call", run)] == ["read"]
        tell(client, "server", mcp_result("text"))
        rows = sidecar.rows(run=run)[1:]
    assert [row["kind"] for row in rows] == ["request", "mcp_call", "mcp_result", "response"]
    assert {row["observer"] for row in rows} == {"agent"}
    assert (rows[0]["scheme"], rows[0]["host"], plain_upstream.seen) == ("stdio", "files", [])


@pytest.mark.parametrize(("says_so", "cause"), [(True, "upstream"), (False, "client")])
def test_an_unanswered_call_is_closed(sidecar, run, says_so, cause):
    with sidecar.client(run) as client:
        tell(client, "client", mcp_call("read"))
        if says_so:
            assert client.delete(STDIO, params=SESSION).status_code == 204
    [row] = wait_for(lambda: sidecar.rows("response", run))
    assert (row["outcome"], row["cause"]) == ("incomplete", cause)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_status_says_only_whether_the_caller_is_admitted(sidecar, run, scheme):
    with sidecar.client(run) as client:
        assert client.get(f"{scheme}://{intake.HOST}{intake.STATUS_PATH}").status_code == 204
    assert sidecar.exchanges(run) == []


def test_it_refuses_strangers_reads_and_bad_queries(sidecar, run):
    with sidecar.client() as stranger:
        assert tell(stranger, "client", mcp_call("read")).status_code == 407
        assert stranger.get(f"http://{intake.HOST}{intake.STATUS_PATH}").status_code == 407
    with sidecar.client(run) as client:
        refused = [
            client.get(f"http://{intake.HOST}/v1/exchanges"),
            client.get(STDIO, params=SESSION),
            tell(client, "proxy", {}),
            tell(client, "client", {}, server="a b"),
        ]
    assert [answer.status_code for answer in refused] == [400] * 4
    assert [row["reason"] for row in sidecar.rows("refusal", run)] == ["intake"] * 4
