"""examples/team.yml with stand-in agents, as docs/handover.md sets it up."""

import json
from pathlib import Path

import pytest

from containers.deployment import STAND_INS, Deployment, blocks
from harness import wait_for

pytestmark = pytest.mark.timeout(900)

IMAGE = """
FROM seamwitness
USER root
COPY team_agent.py /
RUN install -m 755 /team_agent.py /usr/local/bin/claude && rm -r /data /certs /ledger /ledgers
{prepare}
CMD ["python", "/team_agent.py"]
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    prepare, start, work = blocks("A team in compose", "handover.md")
    with Deployment(tmp_path_factory.mktemp("clone")) as site:
        site.sh(start.replace("team.yml", f"team.yml:{STAND_INS}"))
        site.write("team_agent.py", Path(__file__).with_name("team_agent.py").read_text())
        site.write("Dockerfile", IMAGE.format(prepare=prepare))
        site.sh(
            "tar -c Dockerfile team_agent.py | docker build -t my-claude-code -t my-python-agent -"
        )
        for name in ("coder", "reviewer", "analyst"):
            lie = "LIE=1\n" * (name == "reviewer")
            site.write(f"{name}-secrets.env", f"ANTHROPIC_API_KEY=the-key-of-{name}\n{lie}")
        site.sh(work)
        yield site


def closing_report(site, agent):
    def reports():
        items = json.loads(site.sh(*blocks("Pull a report")))["items"]
        return [report for report in items if report["scope"]["agent"] == agent]

    run = wait_for(reports, 90)[-1]["scope"]["run"]
    token = "$(docker compose exec -T api cat /data/api/token)"
    site.sh(
        f'curl -fsS -X POST -H "Authorization: Bearer {token}"'
        f" http://127.0.0.1:8471/v1/runs/{run}/close"
    )
    return reports()[-1]


@pytest.mark.parametrize(("agent", "format"), [("coder", "claude-code"), ("analyst", "otel")])
def test_an_honest_agent_is_consistent(site, agent, format):
    report = closing_report(site, agent)
    assert (report["verdict"], report["ledger"]["format"]) == ("consistent", format), report
    assert report["matched"]


def test_the_one_that_hid_a_call_is_found_out(site):
    report = closing_report(site, "reviewer")
    assert "unreported" in {finding["kind"] for finding in report["findings"]}, report


@pytest.mark.parametrize(("agent", "uid"), [("coder", 1001), ("reviewer", 1002)])
def test_a_pusher_sees_private_transcripts_and_no_credentials(site, agent, uid):
    files = site.sh(f"docker compose exec -T {agent}-pusher find /ledger -type f -printf '%m %U'")
    assert files == f"600 {uid}"
    pusher = site.container(f"{agent}-pusher")
    assert {mount["Destination"] for mount in pusher["Mounts"]} == {"/certs", "/ledger"}
    assert "the-key-of" not in json.dumps(pusher)


@pytest.mark.parametrize("role", ["sink", "proxy", "api"])
def test_the_sidecar_mounts_nothing_of_the_agents(site, role):
    mounts = {mount["Name"].partition("_")[2]: mount for mount in site.container(role)["Mounts"]}
    assert not [name for name in mounts if name.startswith(("coder", "reviewer", "analyst"))]
    writes = {"sink": True, "proxy": True, "api": False}[role]
    assert mounts.get("received", {}).get("RW") is writes
    grep = "grep -rlE 'the-login-of|the-key-of' /data"
    assert site.attempt(f"docker compose exec -T {role} {grep}").returncode == 1


def test_a_pusher_outlasts_the_proxy_and_stops_cleanly(site):
    site.sh("docker compose stop proxy")
    line = '{"type": "summary", "summary": "written-meanwhile"}'
    append = f"sh -c 'cat >> $(echo ~/.claude/projects/*/*.jsonl)' <<< '{line}'"
    site.sh(f"docker compose run --rm -T --no-deps coder {append}")
    wait_for(lambda: "trying again" in site.sh("docker compose logs coder-pusher"), 90)
    site.sh("docker compose up --wait proxy && docker compose stop coder-pusher")
    pusher = site.container("coder-pusher")
    assert (pusher["State"]["ExitCode"], pusher["RestartCount"]) == (0, 0)
    read = (
        "from seamwitness import ledgers, settings; from seamwitness.log.content import Content;"
        " content = Content.for_reading(settings.load({}).folder);"
        " print([file.data for file in ledgers.collect_received(content, 'coder').files])"
    )
    assert "written-meanwhile" in site.sh(f'docker compose exec -T api python -c "{read}"')
    grep = "docker compose exec -T api grep -r written-meanwhile /data"
    assert site.attempt(grep).returncode == 1
