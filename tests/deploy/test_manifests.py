"""What the manifests mount and admit."""

from ipaddress import ip_address, ip_network
from typing import NamedTuple

import pytest
import yaml

from deploy.manifests import KUSTOMIZATIONS, ROOT, containers, objects, pod, variables, workloads
from seamwitness import cli
from seamwitness.settings import Settings

SIDECARS = ["sidecar", "sidecar-with-hub"]
WITH_PODS = [*SIDECARS, "example-agent", "hub"]


def shares(container):
    return {
        (mount.get("subPath", mount["name"]), mount["mountPath"], mount.get("readOnly", False))
        for mount in container["volumeMounts"]
    }


@pytest.mark.parametrize("role", ["proxy", "sink", "api"])
def test_each_role_mounts_the_share_that_it_has_in_compose(role):
    service = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"][role]
    mounts = [volume.split(":") for volume in service["volumes"]]
    expected = {(name, path, mode == ["ro"]) for name, path, *mode in mounts if name != "ledger"}
    assert shares(containers("sidecar")[role]) - {("api-tmp", "/tmp", False)} == expected


@pytest.mark.parametrize(
    ("share", "holders"),
    [("log-key", ["sink"]), ("ca", ["proxy"]), ("hub-token", ["api"]), ("data", [])],
)
def test_a_secret_is_mounted_only_where_it_is_used(share, holders):
    found = containers("sidecar-with-hub").values()
    assert [c["name"] for c in found if share in {name for name, *_ in shares(c)}] == holders
    # With one uid and one process namespace, /proc would show the others' mounts.
    assert not pod("sidecar-with-hub").get("shareProcessNamespace")


@pytest.mark.parametrize("name", SIDECARS)
def test_one_writer_stops_after_the_proxy_and_before_the_api(name):
    spec, defaults = pod(name), Settings()
    assert workloads(name)[0]["spec"]["replicas"] == 1
    assert [(c["name"], c.get("restartPolicy")) for c in spec["initContainers"]] == [
        ("folders", None),
        ("api", "Always"),
        ("sink", "Always"),
    ]
    patience = defaults.drain_seconds + 2 * defaults.commit_seconds
    assert spec["terminationGracePeriodSeconds"] > 3 * patience


@pytest.mark.parametrize("name", WITH_PODS)
def test_pods_get_nothing_from_the_cluster_and_cannot_change_their_image(name):
    assert pod(name)["automountServiceAccountToken"] is False
    assert pod(name)["enableServiceLinks"] is False
    for container in containers(name).values():
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert "/" in container["image"], "a bare name would be pulled from a public registry"


@pytest.mark.parametrize("name", [*SIDECARS, "hub"])
def test_each_variable_is_a_setting_of_its_command(name):
    """A misspelt one would be ignored."""
    for container in containers(name).values():
        if given := set(variables(container)):
            options = cli.cli.commands[container["command"][1]].params
            assert given <= {f"SEAMWITNESS_{option.name.upper()}" for option in options}


def test_the_agent_finds_the_proxy_without_dns():
    (service,) = [s for s in objects("Service", "sidecar") if s["metadata"]["name"] == "proxy"]
    host, port = variables(containers("sidecar")["api"])["SEAMWITNESS_PROXY_ADDRESS"].split(":")
    address = str(ip_address(service["spec"]["clusterIP"]))
    assert pod("example-agent")["hostAliases"] == [{"ip": address, "hostnames": [host]}]
    assert [found["port"] for found in service["spec"]["ports"]] == [int(port)]


@pytest.mark.parametrize("name", ["sidecar", "hub"])
def test_services_lead_to_a_port_of_their_pod(name):
    labels = workloads(name)[0]["spec"]["template"]["metadata"]["labels"]
    ports = {p["containerPort"] for c in containers(name).values() for p in c.get("ports", [])}
    services = [service["spec"] for service in objects("Service", name)]
    assert all(service["selector"].items() <= labels.items() for service in services)
    assert {p.get("targetPort", p["port"]) for s in services for p in s["ports"]} == ports


class Peer(NamedTuple):
    namespace: str | None
    labels: dict
    address: str = "10.244.0.9"
    is_operator: bool = False


def selects(selector, labels):
    expressions = selector.get("matchExpressions", [])
    assert all(expression["operator"] == "NotIn" for expression in expressions)
    excluded = any(labels.get(e["key"]) in e["values"] for e in expressions)
    return selector.get("matchLabels", {}).items() <= labels.items() and not excluded


def is_meant(entry, peer, home):
    if block := entry.get("ipBlock"):
        ranges = [block["cidr"], *block.get("except", [])]
        inside, *excepted = (ip_address(peer.address) in ip_network(text) for text in ranges)
        return inside and not any(excepted)
    if not peer.namespace:
        return False
    labels = {"kubernetes.io/metadata.name": peer.namespace}
    labels |= {"seamwitness/operators": "true"} if peer.is_operator else {}
    same = {"matchLabels": {"kubernetes.io/metadata.name": home}}
    in_namespace = selects(entry.get("namespaceSelector", same), labels)
    return in_namespace and selects(entry.get("podSelector", {}), peer.labels)


def admits(direction, own, other, protocol, port):
    """NetworkPolicy's rules, for one end of a connection."""
    policies = [
        policy["spec"]
        for policy in objects("NetworkPolicy", *KUSTOMIZATIONS)
        if policy["metadata"]["namespace"] == own.namespace
        and direction in policy["spec"]["policyTypes"]
        and selects(policy["spec"]["podSelector"], own.labels)
    ]

    def fits(rule):
        entries, ports = rule.get("to" if direction == "Egress" else "from"), rule.get("ports")
        return (not entries or any(is_meant(e, other, own.namespace) for e in entries)) and (
            not ports
            or any(
                p["protocol"] == protocol and p.get("port", 0) <= port <= last_port(p)
                for p in ports
            )
        )

    return not policies or any(fits(r) for p in policies for r in p.get(direction.lower(), []))


def last_port(entry):
    return entry.get("endPort", entry.get("port", 65535))


PORTS = [(kind, port) for kind in ("TCP", "UDP", "SCTP") for port in (53, 443, 5432, 8080, 8471)]


@pytest.fixture
def peers():
    def of(name):
        (workload,) = workloads(name)
        labels = workload["spec"]["template"]["metadata"]["labels"]
        return Peer(workload["metadata"]["namespace"], labels)

    sidecar, agent = of("sidecar"), of("example-agent")
    return {
        "sidecar": sidecar,
        "hub": of("hub"),
        "agent": agent,
        "unlabelled agent": agent._replace(labels={}),
        "mislabelled agent": agent._replace(labels=sidecar.labels, is_operator=True),
        "operator": Peer("monitoring", {}, is_operator=True),
        "stranger": Peer("default", sidecar.labels),
        "dns": Peer("kube-system", {"k8s-app": "kube-dns"}),
        "internet": Peer(None, {}, "203.0.113.7"),
        "private": Peer(None, {}, "192.168.1.1"),
        "link-local": Peer(None, {}, "169.254.1.1"),
    }


def admitted(direction, own, peers):
    return {
        (name, *port)
        for name, other in peers.items()
        for port in PORTS
        if admits(direction, peers[own], other, *port)
    }


AGENTS = ["agent", "unlabelled agent", "mislabelled agent"]


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_reaches_only_the_proxy_and_nothing_reaches_it(agent, peers):
    assert admitted("Egress", agent, peers) == {("sidecar", "TCP", 8080)}
    assert admitted("Ingress", agent, peers) == set()


def test_the_sidecar_admits_agents_to_the_proxy_and_operators_to_the_api(peers):
    expected = {("operator", "TCP", 8471), *((agent, "TCP", 8080) for agent in AGENTS)}
    assert admitted("Ingress", "sidecar", peers) == expected


def test_the_sidecar_reaches_dns_the_hub_and_public_addresses(peers):
    expected = {("dns", "UDP", 53), ("dns", "TCP", 53), ("hub", "TCP", 8471)}
    expected |= {("internet", kind, port) for kind, port in PORTS if kind == "TCP"}
    assert admitted("Egress", "sidecar", peers) == expected


def test_the_hub_admits_sidecars_and_operators_and_reaches_its_database(peers):
    assert admitted("Ingress", "hub", peers) == {(n, "TCP", 8471) for n in ("sidecar", "operator")}
    expected = {("dns", "UDP", 53), ("dns", "TCP", 53), *((name, "TCP", 5432) for name in peers)}
    assert admitted("Egress", "hub", peers) == expected
