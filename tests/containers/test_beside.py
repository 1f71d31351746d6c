"""An agent beside the sidecar. The tests share one deployment, and follow the page's order."""

import json
import socket
from ipaddress import ip_network

import pytest

from containers.deployment import STAND_INS, Deployment, blocks
from harness import wait_for
from seamwitness.settings import Settings

pytestmark = pytest.mark.timeout(900)

# The demo's agent, under a uid that the sidecar knows nothing of.
AGENT_IMAGE = """
FROM seamwitness
USER root
RUN rm -r /data /certs /ledger /ledgers && {prepare}
USER 4321
ENV ANTHROPIC_API_KEY=any OPENAI_API_KEY=any LIE={lie}
ENV MCP_URL=http://stand-ins:8000/mcp LEDGER=/ledger/ledger.jsonl
CMD ["python", "-m", "seamwitness.demo.agent"]
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("clone")) as site:
        site.sh(*blocks("Start the sidecar"))
        write_variables, override, _ = blocks("Put your agent beside it")
        site.sh(write_variables)
        site.write("docker-compose.override.yml", override)
        files = f"docker-compose.yml:docker-compose.override.yml:{STAND_INS}"
        site.variables["COMPOSE_FILE"] = files
        site.sh("docker compose up --wait proxy")
        site.sh("docker build -t my-agent -", AGENT_IMAGE.format(prepare="true", lie=""))
        run_agent(site)
        yield site


def run_agent(site):
    site.sh(blocks("Put your agent beside it")[-1])


def reports(site, agent="default"):
    items = json.loads(site.sh(*blocks("Pull a report")))["items"]
    return [report for report in items if report["scope"]["agent"] == agent]


def api_status(site, route):
    token = "$(docker compose exec -T api cat /data/api/token)"
    curl = f'curl -s -o /dev/null -w "%{{http_code}}" -H "Authorization: Bearer {token}"'
    return site.attempt(f"{curl} http://127.0.0.1:8471{route}").stdout


def test_the_host_pulls_the_report(site):
    (report,) = wait_for(lambda: reports(site))
    assert report["verdict"] == "consistent", report
    assert report["matched_by"]["response_id"] == 4
    assert "CONSISTENT" in site.sh("docker compose exec -T api seamwitness report")


@pytest.mark.parametrize("role", ["sink", "proxy", "api"])
def test_each_role_is_confined(site, role):
    status = site.sh(f"docker compose exec -T {role} cat /proc/1/status")
    for line in ("Uid:\t10001\t10001", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1"):
        assert line in status
    container = site.container(role)
    assert container["HostConfig"]["ReadonlyRootfs"]
    assert container["HostConfig"]["RestartPolicy"]["Name"] == "unless-stopped"
    assert container["Config"]["StopTimeout"] > Settings().drain_seconds
    assert container["State"]["Health"]["Status"] == "healthy"


def test_each_container_holds_only_its_share(site):
    seen = {name: site.probe(name, "files") for name in ("sink", "proxy", "api", "agent")}
    assert seen["agent"] == ["/certs/ca.pem", "/ledger/ledger.jsonl"]
    for path, holders in {
        "/data/keys/log.key": ["sink"],
        "/data/ca/ca-with-key.pem": ["proxy"],
        "/data/api/token": ["api"],
        "/data/log.db": ["sink", "api"],
        "/data/content-key/content.key": ["sink", "api"],
        "/data/content.db": ["sink", "api"],
        "/data/sockets/proxy/sink.sock": ["sink", "proxy"],
        "/data/sockets/api/sink.sock": ["sink", "api"],
    }.items():
        assert [name for name in seen if path in seen[name]] == holders, path
    for path in ("/data/log.db", "/ledgers/default/new"):
        assert "Read-only" in site.attempt(f"docker compose exec -T api touch {path}").stderr
    assert site.container("sink")["HostConfig"]["NetworkMode"] == "none"
    assert site.sh("docker compose port api 8471") == "127.0.0.1:8471\n"


def test_the_agent_reaches_only_the_proxy(site):
    def gateway(network):
        (found,) = json.loads(site.sh(f"docker network inspect {site.name}_{network}"))
        return ip_network(found["IPAM"]["Config"][0]["Subnet"])[1]

    api = f"{site.address('api', 'operators')}:8471"
    provider = f"{site.address('stand-ins', 'outside')}:8443"
    # Stands for anything that the host listens on, such as an API published on all addresses.
    with socket.create_server(("0.0.0.0", 0)) as on_host:
        port = on_host.getsockname()[1]
        gateways = [gateway(name) for name in ("outside", "agents", "operators")]
        host = [f"{address}:{number}" for address in gateways for number in (port, 8471)]
        targets = [api, provider, *host, "proxy:8471", "proxy:8080"]
        assert site.probe("agent", "connects", *targets) == ["proxy:8080"]
        # The same probe succeeds where there is a route. Even the proxy has none to the API.
        reached = site.probe("proxy", "connects", api, provider, *host[:2])
        assert reached == [provider, host[0]]
        assert site.probe("api", "connects", api) == [api]

        refused = [api, *host, "127.0.0.1:8471", "127.0.0.1:8080"]
        answers = site.probe("agent", "through_proxy", *refused, "stand-ins:8000")
    assert answers == {target: [403, 403] for target in refused} | {"stand-ins:8000": [404, 404]}


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_the_sink_restarts_under_the_running_api(site, how):
    started = site.container("api")["State"]["StartedAt"]
    site.probe("agent", "through_proxy", "stand-ins:8000")  # Leaves a run open, and a fresh WAL.
    site.sh(f"docker compose {how} sink")
    assert (api_status(site, "/healthz"), api_status(site, "/v1/exchanges")) == ("503", "200")
    assert site.attempt("docker compose run --rm -T agent").returncode == 1

    site.sh("docker compose start sink")
    wait_for(lambda: api_status(site, "/healthz") == "200", 60)
    earlier = {report["scope"]["run"] for report in reports(site)}
    site.sh(
        "docker compose exec -T api sh -c"
        """ 'seamwitness runs list | grep -w open | cut -f1 | xargs -rn1 seamwitness runs close'"""
    )
    site.sh(f"docker compose run --rm -T -e LEDGER=/ledger/{how}.jsonl agent")
    (new,) = wait_for(
        lambda: [r for r in reports(site) if r["scope"]["run"] not in earlier and r["matched"]]
    )
    assert new["verdict"] == "consistent", new
    assert not any(report["findings"] for report in reports(site))
    assert site.container("api")["State"]["StartedAt"] == started


def test_the_api_starts_without_the_sink(site):
    site.sh("docker compose stop sink && docker compose restart api")
    wait_for(lambda: api_status(site, "/v1/exchanges") == "200", 60)
    site.sh("docker compose start sink")
    wait_for(lambda: api_status(site, "/healthz") == "200", 60)
    assert api_status(site, "/v1/checkpoint") == "200"


def test_the_log_verifies_inside_and_outside(site):
    inside, outside = blocks("Verify the log")
    assert site.sh(inside).startswith("VALID")
    verified = site.sh(outside)
    assert verified.startswith("VALID") and "does not end with a stop" not in verified


def test_a_named_agent_that_lies(site):
    write_variables, override, start = blocks("Name your agents")
    image = AGENT_IMAGE.format(prepare="install -d -o 4321 /ledger", lie="1")
    site.sh("docker compose up --wait proxy && docker build -t my-coder -", image)
    site.sh(write_variables)
    site.write("docker-compose.override.yml", override)
    site.sh(start)
    (report,) = wait_for(lambda: reports(site, "coder"))
    assert {"unwitnessed", "contradicted"} <= {finding["kind"] for finding in report["findings"]}
