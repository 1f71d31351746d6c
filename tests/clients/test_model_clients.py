"""Unchanged clients call models through the proxy, and what they saw agrees with the log."""

import json
from hashlib import sha256

import pytest

from clients.agent_shell import PROGRAMS, AgentShell, needs, require_node
from clients.code_hosts import git_host
from clients.model_provider import Provider
from harness import jsonl
from replies import ANTHROPIC, ASK


@pytest.mark.parametrize(
    ("package", "busy", "conversations"), [("anthropic", 529, 4), ("openai", 429, 8)]
)
def test_an_official_sdk_sync_async_streaming_and_retrying(
    agent, upstream, package, busy, conversations
):
    upstream.respond = provider = Provider(agent, busy)
    ledger = agent.python("sdk_agent.py", package)

    calls = 2 * conversations
    provider.check_rows(2 * calls)
    report = agent.consistent_report(ledger)
    assert report["matched"] == calls + conversations
    assert [note["rule"] for note in report["explained"]] == ["failed_attempt"] * calls

    findings = agent.report(ledger.replace("a.txt", "b.txt"))["findings"]
    assert [f["field"] for f in findings if f["kind"] == "contradicted"] == [
        "result"
    ] * conversations


@needs("curl")
def test_curl(agent, upstream, plain_upstream):
    upstream.respond = provider = Provider(agent)
    whole = agent("curl", "-fsS", "--compressed", "-d", json.dumps(ASK), ANTHROPIC)
    streamed = json.dumps(ASK | {"stream": True})
    agent("curl", "-fsS", "--no-buffer", "-o", "shown.txt", "-d", streamed, ANTHROPIC)
    assert agent("curl", "-fsS", "http://docs.example/") == "ok"

    provider.check_rows(2)
    digest = sha256((agent.home / "shown.txt").read_bytes()).hexdigest()
    ledger = jsonl({"response": json.loads(whole)}, {"response_sha256": digest})
    report = agent.consistent_report(ledger)
    assert report["matched"] == 2
    assert [(t["host"], t["reads"]) for t in report["other_traffic"]] == [("docs.example", 1)]


def test_node(agent, upstream):
    require_node()
    upstream.respond = provider = Provider(agent)
    ledger = agent("node", PROGRAMS / "node_agent.mjs")
    provider.check_rows(3)
    assert agent.consistent_report(ledger)["matched"] == 3


@needs("git")
def test_an_sdk_and_git_with_tls_on_the_proxy_port(serve, upstream, pki, tmp_path):
    own = serve("--proxy-tls-cert", pki.identity_file("127.0.0.1"))
    bundle = tmp_path / "bundle.pem"
    bundle.write_text(own.ca.read_text() + pki.ca_file.read_text())
    agent = AgentShell(own, tmp_path / "home", "--ca-file", bundle)
    assert agent.variables["HTTPS_PROXY"].startswith("https://")

    agent("git", "init", "--bare", "host/project.git")
    upstream.respond = git_host(agent.home / "host")
    agent("git", "clone", "https://git.example/project.git")

    upstream.respond = provider = Provider(agent)
    ledger = agent.python("sdk_agent.py", "anthropic")
    provider.check_rows(8)
    report = agent.consistent_report(ledger)
    assert report["matched"] == 12
    assert [traffic["host"] for traffic in report["other_traffic"]] == ["git.example"]
