"""git and the package managers work through the proxy, and disturb no verdict."""

import json
import random
import sys
from hashlib import sha256

import pytest

from clients import code_hosts
from clients.agent_shell import AgentShell, needs
from clients.model_provider import Provider
from harness import jsonl
from replies import ANTHROPIC, ASK

pytestmark = needs("curl")


def judge_beside_a_model_call(agent, upstream, host):
    """Every request that `host` saw has its row and is summed up, and the verdict stands."""
    seen = list(upstream.seen)
    assert {request.headers["host"] for request in seen} == {host}
    exchanges = agent.exchanges()
    assert sorted((e["method"], e["request"]["sha256"], e["outcome"]) for e in exchanges) == sorted(
        (request.method, sha256(request.body).hexdigest(), "complete") for request in seen
    )

    upstream.respond = Provider(agent)
    reply = json.loads(agent("curl", "-fsS", "-d", json.dumps(ASK), ANTHROPIC))
    report = agent.consistent_report(jsonl({"response": reply}))
    assert report["matched"] == 1
    writes = sum(request.method == "POST" for request in seen)
    assert report["other_traffic"] == [
        {
            "host": host,
            "writes": writes,
            "reads": len(seen) - writes,
            "refused": 0,
            "bytes_sent": sum(len(request.body) for request in seen),
            "bytes_received": sum(e["response"]["size"] for e in exchanges),
        }
    ]


def clone_and_push(agent, upstream):
    upstream.clear()
    agent("git", "init", "--bare", "host/project.git")
    upstream.respond = code_hosts.git_host(agent.home / "host")
    url = "https://git.example/project.git"
    content = random.Random(1).randbytes(3 << 20)  # Git sends a pack in chunks from 1 MiB on.

    agent("git", "clone", url, "first")
    (agent.home / "first" / "large.bin").write_bytes(content)
    git = ("git", "-C", "first", "-c", "user.name=Agent", "-c", "user.email=agent@example.com")
    agent(*git, "add", "large.bin")
    agent(*git, "commit", "-m", "Add a large file")
    agent(*git, "push", "origin", "HEAD")
    agent("git", "clone", url, "second")

    assert (agent.home / "second" / "large.bin").read_bytes() == content
    [push] = [request for request in upstream.seen if len(request.body) > len(content)]
    assert push.headers["transfer-encoding"] == "chunked"
    judge_beside_a_model_call(agent, upstream, "git.example")


@needs("git")
def test_git_clone_and_a_chunked_push_with_and_without_a_challenge(serve, upstream, tmp_path):
    own = serve()
    clone_and_push(AgentShell(own, tmp_path / "direct"), upstream)
    assert own.rows("refusal") == []

    challenged = AgentShell(own, tmp_path / "challenged")
    del challenged.variables["GIT_HTTP_PROXY_AUTHMETHOD"]
    clone_and_push(challenged, upstream)
    assert {row["reason"] for row in own.rows("refusal")} == {"no_token"}


@pytest.mark.parametrize(
    "install",
    [("pip", "install", "--disable-pip-version-check"), ("uv", "pip", "install")],
    ids=["pip", "uv"],
)
def test_a_python_installer(agent, upstream, install):
    upstream.respond = code_hosts.python_index("TEXT = 'hello'\n")
    index = ("--index-url", "https://python.example/simple")
    agent(sys.executable, "-m", *install, *index, "--target", "lib", "greeting")
    assert (agent.home / "lib" / "greeting.py").read_text() == "TEXT = 'hello'\n"
    judge_beside_a_model_call(agent, upstream, "python.example")


@needs("npm")
def test_npm_even_with_a_cafile_of_its_own(agent, upstream, pki):
    registry = "https://npm.example"
    upstream.respond = code_hosts.npm_registry(registry, "exports.text = 'hello'\n")
    settings = [f"registry={registry}", f"cafile={pki.ca_file}", "fetch-retries=0"]
    settings += ["audit=false", "fund=false", "update-notifier=false"]
    (agent.home / ".npmrc").write_text("\n".join(settings))
    (agent.home / "package.json").write_text("{}")
    agent("npm", "install", "greeting")
    installed = agent.home / "node_modules" / "greeting" / "index.js"
    assert installed.read_text() == "exports.text = 'hello'\n"
    judge_beside_a_model_call(agent, upstream, "npm.example")
