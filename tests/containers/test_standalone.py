"""The sidecar as another team's project, with the agent outside it."""

import json
import sys

import pytest

from containers.deployment import STAND_INS, Deployment, blocks
from seamwitness import authority

pytestmark = pytest.mark.timeout(900)

AGENT = f"""#!/bin/sh
ANTHROPIC_API_KEY=any OPENAI_API_KEY=any MCP_URL=http://stand-ins:8000/mcp LEDGER=ledger.jsonl \\
    exec {sys.executable} -m seamwitness.demo.agent
"""


def here(block):
    """On loopback, and with the stand-ins."""
    block = block.replace("witness.example.com", "localhost")
    return block.replace("docker-compose.yml:", f"docker-compose.yml:{STAND_INS}:")


def test_with_tls_on_the_api_and_then_on_the_proxy(tmp_path):
    settings, start, operate = map(here, blocks("On another team's host"))
    ca = authority.new_ca()
    server = authority.issue(ca, "localhost")
    with Deployment(tmp_path) as site:
        site.write(".env", settings)
        site.write("root.pem", ca.public_pem())
        site.write("chain.pem", server.public_pem())
        site.write("key.pem", server.pem().removesuffix(server.public_pem()))
        site.write("my-agent", AGENT)
        (tmp_path / "my-agent").chmod(0o755)
        site.variables["CURL_CA_BUNDLE"] = "root.pem"

        def run_is_consistent(scheme):
            report = json.loads(site.sh(operate))
            assert report["verdict"] == "consistent" and report["matched"], report
            run = json.loads((tmp_path / "run.json").read_text())
            assert run["proxy_url"].startswith(f"{scheme}://coder:")

        site.sh(start)
        status = "curl -s -o /dev/null -w %{http_code}"
        assert site.attempt(f"{status} http://localhost:8471/healthz").stdout == "000"
        assert site.sh(f"{status} https://localhost:8471/v1/reports") == "401"
        anonymous = f"{status} --noproxy '' -x http://localhost:8080 http://stand-ins:8000/"
        assert site.sh(anonymous) == "407"
        run_is_consistent("http")

        # A run that is open while the proxy is replaced.
        site.sh("docker compose exec -T api seamwitness runs open remote")
        site.sh("".join(map(here, blocks("TLS on the proxy's port"))))
        run_is_consistent("https")
        assert site.attempt(anonymous).stdout == "000"
        diff = site.attempt("docker compose exec -T api seamwitness diff /dev/stdin --agent remote")
        assert "the agent may have gone around it" in diff.stdout, diff
