"""Replaces the containers under traffic, as docs/operations.md says, and then accounts for all."""

import json
import re
import shutil
import time

import pytest

from containers.deployment import Deployment, blocks
from harness import wait_for
from seamwitness import __version__, authority

pytestmark = pytest.mark.timeout(1200)

OVERRIDE = """
x-load: &load {image: load, pull_policy: never, init: true}
services:
  provider:
    <<: *load
    command: python /load/load.py provider
    networks: [outside]
    volumes: ["./load:/load:ro"]
  clients:
    <<: *load
    command: python /load/load.py clients
    env_file: [{path: agent.env, required: false}]
    networks: [agents]
    dns: 127.0.0.1
    volumes: ["./load:/load:ro", "certs:/certs:ro"]
  proxy:
    environment:
      SEAMWITNESS_UPSTREAM_CA: /load/ca.pem
      SEAMWITNESS_CONNECT_TO: api.anthropic.com:443:provider:8443
    volumes: ["./load:/load:ro"]
"""
ROWS = """
import sqlite3
db = sqlite3.connect("file:/data/log.db?mode=ro", uri=True)
for (body,) in db.execute("SELECT body FROM rows"):
    print(body)
"""


def steps(heading):
    return blocks(heading, "operations.md")


def edit(site, name, pattern, replacement):
    text, count = re.subn(pattern, replacement, (site.folder / name).read_text(), count=1)
    assert count
    site.write(name, text)


def release(site, version):
    edit(site, "sidecar/seamwitness/__init__.py", r'(?<=__version__ = ")[^"]+', version)


def lines(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def seen_by(site, service):
    return lines(site.sh(f"docker logs $(docker compose ps -aq {service})"))


def traffic_flows(site):
    now = time.time()
    wait_for(
        lambda: sum("response" in c and c["began"] > now for c in seen_by(site, "clients")) >= 30,
        120,
    )


def start(site):
    ca = authority.new_ca()
    (site.folder / "load").mkdir()
    site.write("load/ca.pem", ca.public_pem())
    site.write("load/provider.pem", authority.issue(ca, "api.anthropic.com").pem())
    for name in ("tests/containers/load.py", "tests/replies.py"):
        shutil.copy(site.folder / name, site.folder / "load")
    site.write("docker-compose.override.yml", OVERRIDE)
    site.sh("docker compose build sink && docker tag seamwitness load")
    site.sh("docker compose up --wait sink proxy api provider")
    command = "docker compose exec -T api seamwitness"
    site.sh(f"{command} env coder --format env --ca-file /certs/ca.pem > agent.env")
    site.sh(f"{command} runs open coder && docker compose up -d clients")


def test_an_upgrade_a_misfit_and_going_back_lose_nothing(tmp_path):
    build, do_they_fit = steps("Build the new release")
    with Deployment(tmp_path) as site:
        start(site)
        traffic_flows(site)

        release(site, "7.1")
        site.sh(build)
        assert site.sh(do_they_fit) == "ready\n"
        began = time.time()
        site.sh(*steps("Replace the containers"))
        upgraded = time.time()
        traffic_flows(site)

        # A release whose proxy records one more fact, which the sink of 7.1 would drop.
        release(site, "8.0")
        edit(
            site,
            "sidecar/seamwitness/log/rows/exchanges.py",
            "\n    port: int\n",
            r"\g<0>    more: int = 0\n",
        )
        site.sh(build)
        names_both = re.compile(r"version 8\.0.*sink \(version 7\.1.*install one release").search
        assert names_both(site.attempt(do_they_fit).stdout)
        site.sh("docker compose up -d --no-deps proxy")
        wait_for(lambda: any(names_both(c.get("error", "")) for c in seen_by(site, "clients")), 120)
        received = len(seen_by(site, "provider"))
        token = "$(docker compose exec -T api cat /data/api/token)"
        for script in (
            "docker compose logs proxy",
            "docker compose logs sink",
            "docker compose exec -T proxy seamwitness health --role proxy",
            f'curl -s -H "Authorization: Bearer {token}" http://127.0.0.1:8471/readyz',
        ):
            assert names_both(site.attempt(script).stdout), script
        assert len(seen_by(site, "provider")) == received

        site.sh(*steps("Go back"))
        traffic_flows(site)
        site.sh("docker compose stop clients")
        calls, received = seen_by(site, "clients"), seen_by(site, "provider")
        rows = lines(site.sh("docker compose exec -T api python -", ROWS))
        complete = {call["request"]: call["response"] for call in calls if "response" in call}
        ledger = "".join(json.dumps({"response_id": f"msg_{digest}"}) + "\n" for digest in complete)
        [run] = {row["run"] for row in rows if "run" in row}
        site.sh(f"docker compose exec -T api seamwitness runs close {run}")
        diff = f"docker compose exec -T api seamwitness diff /dev/stdin --run {run} --json"
        report = json.loads(site.attempt(diff, ledger).stdout)
        site.sh("docker compose exec -T api seamwitness verify /data --key /data/log.vkey")

    requests = {row["seq"]: row["body"]["sha256"] for row in rows if row["kind"] == "request"}
    ends = [row for row in rows if row["kind"] == "response"]
    assert sorted(row["exchange"] for row in ends) == sorted(requests)
    recorded = {
        requests[row["exchange"]]: row["body"]["sha256"]
        for row in ends
        if row["outcome"] == "complete"
    }
    # Nothing was cut either: what reached the provider came back whole, and was recorded so.
    assert sorted(line["request"] for line in received) == sorted(complete)
    assert recorded == complete
    assert (report["verdict"], report["matched"]) == ("consistent", len(complete)), report

    starts = [(row["role"], row["version"]) for row in rows if row["kind"] == "start"]
    assert set(starts) == {(r, v) for r in ("sink", "proxy") for v in (__version__, "7.1")}
    assert all(row["clean"] for row in rows if row["kind"] == "stop")
    failed = [call for call in calls if "error" in call and began < call["began"] < upgraded]
    first, last = failed[0]["began"], failed[-1]["ended"]
    assert any("response" in c and c["began"] < first < c["ended"] for c in calls), "none drained"
    print(f"{len(complete)} calls; the upgrade turned clients away for {last - first:.1f} s")
