"""examples/kernel.yml, as the page sets it up. The tests share one deployment, in this order."""

import json
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from containers.deployment import STAND_INS, Deployment, blocks
from harness import wait_for
from kernel.rig import says

pytestmark = [
    pytest.mark.timeout(900),
    pytest.mark.skipif(not Path("/sys/kernel/btf/vmlinux").exists(), reason="needs BTF"),
]

HEADING = "Add the kernel's observer"
SEAMWITNESS = "docker compose exec -T api seamwitness"
AGENT_IMAGE = """
FROM seamwitness
ENV ANTHROPIC_API_KEY=any OPENAI_API_KEY=any
ENV MCP_URL=http://stand-ins:8000/mcp LEDGER=/ledger/ledger.jsonl
CMD ["python", "-m", "seamwitness.demo.agent"]
"""
WITH_IPV6 = """
services:
  agent: {sysctls: {net.ipv6.conf.all.disable_ipv6: 0}}
  neighbour:
    image: seamwitness
    init: true
    command: python -m http.server 8000
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8000))"]
      interval: 1s
      start_period: 1m
    networks: [agents]
"""
# Before Docker 23, BPF and PERFMON are unknown names. SYS_ADMIN includes both.
OLD_ENGINE = "services: {kernel: {cap_add: !override [SYS_ADMIN, NET_ADMIN, DAC_OVERRIDE]}}"
DIRECT = """
services:
  stand-ins: {networks: {outside: {aliases: [api.openai.com]}}}
  kernel:
    environment: {SEAMWITNESS_UPSTREAM_CA: /demo/ca.pem, SEAMWITNESS_ALLOW: "api.openai.com:8443"}
    volumes: ["stand-in-certs:/demo:ro"]
  agent:
    env_file: !reset []
    environment: {SSL_CERT_FILE: /demo/ca.pem, OPENAI_BASE_URL: "https://api.openai.com:8443/v1"}
    networks: !override [outside]
    volumes: ["stand-in-certs:/demo:ro"]
"""
ONE_CALL = """
import json, openai
messages = [{"role": "user", "content": "Sum up: []"}]
reply = openai.OpenAI().chat.completions.create(model="gpt-stand-in", messages=messages)
print(json.dumps({"response": reply.model_dump()}))
"""


def add(site, name, text):
    site.write(name, text)
    site.variables["COMPOSE_FILE"] += f":{name}"


@contextmanager
def own_cgroup(site):
    """Even a throwaway engine shares the machine's cgroups, so the name is new."""
    name = f"{site.name.replace('-', '_')}.slice"
    is_systemd = site.sh("docker info -f '{{.CgroupDriver}}'") == "systemd\n"
    site.variables["KERNEL_CGROUP"] = name if is_systemd else f"/{name}"
    try:
        yield
    finally:
        top = Path("/sys/fs/cgroup")
        for folder in (top / name, *top.glob(f"*/{name}")):
            with suppress(OSError):
                folder.rmdir()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Deployment(tmp_path_factory.mktemp("clone"))
    with own_cgroup(site), site:
        site.write("sidecar/seamwitness/observers/kernel/bpf/probes-stale.o", "")
        site.sh(*blocks("Start the sidecar"))
        write_variables, agent, _ = blocks("Put your agent beside it")
        settings, more, start, _ = blocks(HEADING)
        site.sh(write_variables)
        site.sh("docker build -t my-agent -", AGENT_IMAGE)
        site.write("docker-compose.override.yml", agent + more)
        site.write(".env", settings)
        files = dict(line.split("=") for line in settings.split())["COMPOSE_FILE"]
        site.variables["COMPOSE_FILE"] = f"{files}:{STAND_INS}"
        add(site, "ipv6.yml", WITH_IPV6)
        if int(site.sh("docker version -f '{{.Server.Version}}'").split(".")[0]) < 23:
            add(site, "old-engine.yml", OLD_ENGINE)
        site.sh(start.splitlines()[0])
        yield site


def judged(site, script, input=""):
    """The report on a run of the script, which prints its ledger."""
    run = json.loads(site.sh(f"{SEAMWITNESS} runs open default"))["id"]
    try:
        ledger = site.sh(script, input)
    finally:
        site.sh(f"{SEAMWITNESS} runs close {run}")
    diff = site.attempt(f"{SEAMWITNESS} diff /dev/stdin --run {run} --json", ledger)
    return json.loads(diff.stdout)


def traced(site, event):
    lines = site.sh(f"{SEAMWITNESS} kernel trace --json --event {event}").splitlines()
    return [json.loads(line) for line in lines]


def test_an_honest_run_has_no_finding_and_no_gap(site):
    work = "python -m seamwitness.demo.agent >&2; grep Icmp6OutMsgs /proc/net/snmp6 > /ledger/icmp"
    report = judged(site, f"docker compose run --rm -T agent sh -ec '{work}; cat $LEDGER'")
    assert (report["verdict"], says(report)) == ("consistent", []), report
    (kernel,) = (one for one in report["observers"] if one["kind"] == "kernel")
    assert (kernel["agent_side"], kernel["dropped"]) == (False, 0)
    assert kernel["counts"]["program starts"] >= 4 and kernel["counts"]["name lookups"]
    assert int(site.sh("docker compose exec -T api cat /ledgers/default/icmp").split()[1])
    assert any("demo.agent" in one["arguments"] and one["pid"] for one in traced(site, "start"))
    assert {one["place"] for one in traced(site, "connect")} == {"proxy"}


def test_a_connection_to_another_container_is_a_finding(site):
    site.sh("docker compose up --wait neighbour")
    get = "import http.client as h; h.HTTPConnection('neighbour', 8000).request('GET', '/')"
    report = judged(site, "docker compose run --rm -T agent python -", get)
    (found,), address = report["findings"], site.address("neighbour", "agents")
    assert (found["kind"], found["subject"], found["name"]) == ("unreported", "connection", address)
    assert f"of python to {address}:8000 " in found["summary"]


def test_the_observer_holds_only_its_share(site):
    socket = "/data/sockets/kernel/sink.sock"
    assert site.probe("kernel", "files") == [socket]
    assert [one for one in ("sink", "proxy", "api") if socket in site.probe(one, "files")] == [
        "sink"
    ]
    inside = "docker compose exec -T kernel"
    assert site.attempt(f"{inside} sh -c 'command -v clang'").returncode == 127
    (probes,) = site.sh(f"{inside} find /usr/local -name 'probes-*.o'").split()
    assert "stale" not in probes
    tables = site.sh(f"{inside} cat /proc/net/tcp /proc/net/tcp6 /proc/net/udp /proc/net/udp6")
    bound = {line.split()[1][:8] for line in tables.splitlines() if "local_address" not in line}
    assert bound == {"0B00007F"}  # 127.0.0.11, Docker's resolver.


def test_it_is_healthy_only_while_the_sink_hears_it(site):
    def checks_pass():
        return site.container("kernel")["State"]["Health"]["Log"][-1]["ExitCode"] == 0

    site.sh("docker compose stop sink")
    wait_for(lambda: not checks_pass())
    site.sh("docker compose start sink")
    wait_for(checks_pass, 60)
    site.sh("docker compose up --wait sink proxy api kernel")


def test_with_no_proxy_it_reads_the_tls_of_the_agents_image(site):
    add(site, "alone.yml", blocks(HEADING)[-1])
    add(site, "direct.yml", DIRECT)
    # A copy is another file than the observer's own, though both images have one base.
    copy = r"find /usr -name 'libssl.so*' -type f -exec sh -c 'cp $0 /tmp/c && mv /tmp/c $0' {} \;"
    site.sh("docker build -t my-agent -", f"{AGENT_IMAGE}USER root\nRUN {copy}\nUSER 10001")
    site.sh("docker compose up --wait sink api stand-ins kernel")
    report = judged(site, "docker compose run --rm -T agent python -", ONE_CALL)
    assert (report["verdict"], says(report), report["matched"]) == ("consistent", [], 1), report
    assert {one["kind"]: one["exchanges"] for one in report["observers"]}["kernel"] == 1
