"""examples/guards.yml, as the page sets it up. Every request is refused, so none leaves."""

import pytest

from containers.deployment import Deployment, blocks
from harness import wait_for

pytestmark = pytest.mark.timeout(900)

POLICY = """
key = [{ name = "anthropic", host = "api.anthropic.com", file = "/run/secrets/anthropic_key" }]
spend = [{ name = "%s", per = "group", calls = 0 }]
"""
AGENT = """
import ssl, httpx2
trust = ssl.create_default_context(cafile="/certs/ca.pem")
with httpx2.Client(proxy="http://127.0.0.1:8080", verify=trust, trust_env=False) as client:
    ask, key = {"model": "m", "messages": []}, {"x-api-key": "seamwitness-anthropic"}
    print(client.post("https://api.anthropic.com/v1/messages", json=ask, headers=key).text)
"""


def test_the_sink_follows_the_policy_and_the_proxy_alone_has_the_key(tmp_path):
    with Deployment(tmp_path) as site:

        def refusal():
            return site.sh("docker compose exec -T proxy python -", AGENT)

        site.sh("mkdir -m 755 policy; echo secret > anthropic.key; chmod 644 anthropic.key")
        site.write("policy/policy.toml", POLICY % "first")
        assert "2 rules" in site.sh(*blocks("In compose", "guards.md"))
        assert "rule 'first'" in refusal()  # An unreadable key would be named before it.
        site.write("policy/new", POLICY % "second")
        site.sh("mv policy/new policy/policy.toml")
        wait_for(lambda: "rule 'second'" in refusal())
        site.sh("docker compose exec -T api seamwitness stop --all")
        assert "rule 'stop'" in refusal()
        for role in "sink", "api":
            site.sh(f"docker compose exec -T {role} test ! -e /run/secrets/anthropic_key")
