"""`doctor`. Each test names its own loopback target, so that the default ones are never dialled."""

import json
import socket
import threading

import pytest

from harness import cli, free_port
from seamwitness.errors import SeamwitnessError
from seamwitness.observers.doctor import egress
from seamwitness.observers.doctor.egress import Target
from seamwitness.observers.doctor.examination import examine
from seamwitness.observers.doctor.reaching import check_trust
from seamwitness.observers.doctor.variables import check_exemptions
from seamwitness.observers.surroundings import CA_VARIABLES, PROXY_VARIABLES


def complaints(variables):
    checks = list(examine(variables, [Target("127.0.0.1", free_port())], 3))
    assert "s3cret" not in str(checks)
    return [" ".join(check) for check in checks if check.status != "ok"]


def token(run):
    return run["proxy_url"].partition("@")[0].rpartition(":")[2]


def test_the_printed_variables_pass_until_egress_is_open(sidecar, run, upstream, plain_upstream):
    variables = sidecar.environment(run)
    fine = cli("doctor", f"--probe=127.0.0.1:{free_port()}", **variables)
    assert fine.returncode == 0, fine.stdout + fine.stderr
    checks = ["variables", "proxy", "ca", "no_proxy", "egress"]
    assert [line.split()[:2] for line in fine.stdout.splitlines()] == [["ok", c] for c in checks]

    with socket.create_server(("127.0.0.1", 0)) as way_out:
        result = cli(
            "doctor", "--json", f"--probe=localhost:{way_out.getsockname()[1]}", **variables
        )
        with way_out.accept()[0] as probe:
            assert probe.recv(1) == b""
    found = json.loads(result.stdout)
    assert (result.returncode, found["status"]) == (1, "problem")
    assert [c["name"] for c in found["checks"] if c["status"] != "ok"] == ["egress"]
    assert token(run) not in fine.stdout + result.stdout
    assert not upstream.seen and not plain_upstream.seen


def test_variables_that_are_missing_or_differ(sidecar, run):
    good = sidecar.environment(run)
    wrong = good["HTTP_PROXY"].replace(token(run), "s3cret")
    for change, expected in [
        ({"http_proxy": ""}, ["variables problem not set: http_proxy"]),
        (
            {"http_proxy": "socks5://a:s3cret@b:1"},
            ["variables problem http_proxy is not of the form"],
        ),
        (
            {"http_proxy": "http://a:s3cret/x@b:1"},
            ["variables problem http_proxy is not of the form"],
        ),
        ({"https_proxy": wrong}, ["variables problem they differ", "wrong or revoked"]),
        ({"NODE_USE_ENV_PROXY": ""}, ["variables warning NODE_USE_ENV_PROXY"]),
        ({"NODE_EXTRA_CA_CERTS": ""}, ["ca problem NODE_EXTRA_CA_CERTS is not set"]),
        ({"GIT_SSL_CAINFO": "", "PIP_CERT": ""}, ["ca warning GIT_SSL_CAINFO is not set"]),
        (
            dict.fromkeys(PROXY_VARIABLES, f"http://a:s3cret@127.0.0.1:{free_port()}"),
            ["Connection refused", "ca unknown"],
        ),
        (dict.fromkeys(PROXY_VARIABLES, ""), ["variables problem HTTPS_PROXY is not set"]),
    ]:
        found = complaints(good | change)
        assert len(found) == len(expected), found
        assert all(part in line for part, line in zip(expected, found, strict=True)), found


def test_each_ca_file_is_tried(sidecar, run, pki, tmp_path, monkeypatch):
    (tmp_path / "empty.pem").touch()
    monkeypatch.chdir(sidecar.certs)
    files = {
        "SSL_CERT_FILE": (pki.ca_file, "is not trusted"),
        "NODE_EXTRA_CA_CERTS": (tmp_path / "missing.pem", "No such file"),
        "REQUESTS_CA_BUNDLE": (tmp_path / "empty.pem", "no PEM certificate"),
        "PIP_CERT": (tmp_path, "not a regular file"),
        "GIT_SSL_CAINFO": ("ca.pem", "give an absolute path"),
    }
    found = complaints(sidecar.environment(run) | {n: str(f) for n, (f, _) in files.items()})
    for line, (name, (_, reason)) in zip(found, files.items(), strict=True):
        assert f"({name})" in line and reason in line


def test_base_urls(sidecar, run):
    login = run["proxy_url"].partition("//")[2].partition("@")[0]
    url = f"{sidecar.proxy_url}/https/{login}@api.anthropic.com"
    (warning,) = complaints({"ANTHROPIC_BASE_URL": url, "OPENAI_BASE_URL": "https://a.example/v1"})
    assert "warning only the clients that read ANTHROPIC_BASE_URL are" in warning
    assert complaints(sidecar.environment(run) | {"ANTHROPIC_BASE_URL": url}) == []
    _, problem = complaints({"ANTHROPIC_BASE_URL": url.replace(token(run), "swt_s3cret")})
    assert problem.startswith("proxy problem") and "wrong or revoked" in problem


@pytest.mark.parametrize(
    ("entries", "status", "words"),
    [
        ("* 0.0.0.0/0 ::/0 .", "problem", "every host"),
        ("API.OpenAI.com:443 .anthropic.com *.amazonaws.com com x.ai", "problem", "model calls"),
        ("mcp.internal 10.0.0.0/8 notanthropic.com localhost.example", "problem", "--allow"),
        ("localhost 127.0.0.1:80 127.0.0.0/8 ::1 [::1]:80 .localhost", "warning", "this machine"),
    ],
)
def test_exemptions(entries, status, words):
    for entry in entries.split():
        for name in ("NO_PROXY", "no_proxy", "No_Proxy", "no_grpc_proxy", "NPM_CONFIG_NOPROXY"):
            (check,) = check_exemptions({name: f" {entry}, "})
            assert check.status == status and words in check.text and name in check.text, entry


@pytest.mark.parametrize(
    ("name", "ipv4", "ipv6", "status"),
    [
        ("untried", "closed", "closed", "ok"),
        ("untried", "untried", "closed", "unknown"),
        ("untried", "closed", "open", "problem"),
        ("closed", "closed", "closed", "ok"),
    ],
)
def test_a_failed_lookup_is_not_closed_egress(name, ipv4, ipv6, status):
    outcomes = {
        target: ipv6 if ":" in target.host else ipv4 if target.host[0].isdigit() else name
        for target in egress.DEFAULT_TARGETS
    }
    assert egress.judge(outcomes).status == status


def test_a_lookup_that_hangs_is_given_up(monkeypatch):
    over = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: over.wait() and [])
    try:
        assert egress.check_egress([Target("localhost", free_port())], 0.05).status == "unknown"
    finally:
        over.set()


@pytest.mark.parametrize("text", ["host", "host:0", "host:65536", "::1:80", "http://host:80"])
def test_a_bad_probe(text):
    with pytest.raises(SeamwitnessError, match="HOST:PORT"):
        Target.parse(text)


def test_each_ca_variable_that_is_handed_out_is_checked():
    variables = {name: f"/missing/{name}" for name in CA_VARIABLES}
    named = str(list(check_trust(None, variables)))
    assert [name for name in variables if name not in named] == ["GIT_PROXY_SSL_CAINFO"]
