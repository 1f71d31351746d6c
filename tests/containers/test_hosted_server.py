"""A stdio MCP server in a container of its own, as the page sets it up."""

import json
import shutil

import pytest

from containers.deployment import ROOT, Deployment, blocks
from harness import wait_for

pytestmark = pytest.mark.timeout(900)

AGENT = """
import asyncio, json
from mcp import Client

async def main():
    with open("/ledger/ledger.jsonl", "w") as ledger:
        for mode in ("auto", "legacy"):
            async with Client("http://tools:8000/mcp", mode=mode) as client:
                arguments = {"path": client.protocol_version}
                text = (await client.call_tool("read", arguments)).content[0].text
            claim = dict(type="mcp", server="tools", name="read", arguments=arguments, result=text)
            print(json.dumps(claim), file=ledger)
            print(text)

asyncio.run(main())
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    dockerfile, settings, start, _ = blocks("Host a stdio MCP server")
    write_variables, override, _ = blocks("Put your agent beside it")
    with Deployment(tmp_path_factory.mktemp("clone")) as site:
        site.sh(*blocks("Start the sidecar"))
        site.sh(f"docker tag seamwitness my-agent && {write_variables}")
        site.write("docker-compose.override.yml", override)
        site.write("mcp.Dockerfile", dockerfile)
        site.write(".env", settings)
        shutil.copy(ROOT / "tests/observers/sdk_server.py", site.folder / "server.py")
        site.sh(start)
        yield site


def test_the_proxy_witnesses_the_calls(site):
    said = site.sh("docker compose run --rm -T agent python -", AGENT)
    assert said.splitlines() == ["The text of 2026-07-28", "The text of 2025-11-25"]

    def reports():
        items = json.loads(site.sh(*blocks("Pull a report")))["items"]
        return [report for report in items if report["matched"] == 2]

    (report,) = wait_for(reports, 90)
    assert report["verdict"] == "consistent", report


def test_only_the_proxy_reaches_the_server_and_it_only_the_proxy(site):
    tools, api = (
        f"{site.address('tools', 'tools')}:8000",
        f"{site.address('api', 'operators')}:8471",
    )
    assert site.probe("agent", "connects", tools, "proxy:8080") == ["proxy:8080"]
    assert site.probe("proxy", "connects", tools) == [tools]
    outside = f"{site.address('proxy', 'outside')}:8080"
    assert site.probe("tools", "connects", api, outside, "proxy:8080") == ["proxy:8080"]


def test_doctor_finds_nothing_wrong_in_the_agent_or_the_server(site):
    def doctor(container):
        found = json.loads(site.sh(f"docker compose {container} seamwitness doctor --json"))
        assert {check["status"] for check in found["checks"]} == {"ok"}, found
        return str(found)

    assert "without a token" in doctor("run --rm -T agent")
    site.sh(blocks("Host a stdio MCP server")[-1])
    assert "accepts the token" in doctor("exec -T tools")


def test_it_stops_cleanly(site):
    site.sh("docker compose stop tools")
    assert site.container("tools")["State"]["ExitCode"] == 0
