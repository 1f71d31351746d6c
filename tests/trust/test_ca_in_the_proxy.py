"""One running sidecar, whose CA ages, rotates, is constrained and is retired."""

import json
import re
import ssl
from datetime import timedelta

import httpx2
import pytest

from harness import cli, free_port, read_until, wait_for
from pkis import aged, make_ca, strict
from seamwitness import authority
from seamwitness.addresses import agent_variables
from seamwitness.observers.doctor.egress import Target
from seamwitness.observers.doctor.examination import examine


def test_a_cas_life_without_a_restart(serve, pki, upstream, plain_upstream, tmp_path):
    api_cert = tmp_path / "api.pem"
    api_cert.write_text(aged(authority.issue(pki.ca, "127.0.0.1"), timedelta(5), pki.ca).pem())
    own = serve("--api-tls-cert", api_cert, api_ca=pki.ca_file)
    workers = own.children("proxy")

    def ca(*arguments, **options):
        done = cli("ca", *arguments, "--data", own.data, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    def get(trusted, url="https://a.example/"):
        with httpx2.Client(proxy=own.proxy_url, verify=strict(trusted), trust_env=False) as client:
            return client.get(url).status_code

    def doctor(trusted):
        (file := tmp_path / "agent.pem").write_text(trusted)
        variables = agent_variables(own.proxy_url, file)
        checks = examine(variables, [Target("127.0.0.1", free_port())], 3)
        return " ".join(" ".join(check) for check in checks if check.status != "ok")

    def warnings():
        return " ".join(own.api.get("/v1/certificates").json()["warnings"])

    # It ages.
    file = own.data / "ca" / "ca-with-key.pem"
    ageing = aged(authority.load_ca(file), timedelta(days=50))
    file.write_text(ageing.pem())
    wait_for(lambda: "rotate it" in warnings() and "renew --api-tls-cert" in warnings())
    assert "rotate it" in own.output and "renew --api-tls-cert" in own.output
    notices = own.api.get("/readyz").json()["warnings"]
    assert [notice["about"] for notice in notices].count("certificate") == 2
    assert re.search(r'certificate_expiry.*use="ca"', own.api.get("/metrics").text)
    assert "warning tell the sidecar's operator that the proxy's CA" in doctor(ageing.public_pem())
    api_cert.write_text(authority.issue(pki.ca, "127.0.0.1").pem())
    wait_for(lambda: "--api-tls-cert" not in warnings())
    served = ssl.get_server_certificate(("127.0.0.1", own.api_port))
    assert served in api_cert.read_text()
    ca("retire")

    # It rotates to a constrained one, under an open connection.
    old = own.ca.read_text()
    with own.tunnel("a.example:443", server_name="a.example") as sock:
        assert "it or the old one" in ca("rotate", "--permit", "a.example")
        new = authority.as_pem(authority.load_certificates(own.ca)[:1])
        assert own.ca.read_text() == new + old
        assert [get(trusted) for trusted in (new, old, new + old)] == [200] * 3
        sock.sendall(b"GET / HTTP/1.1\r\nHost: a.example\r\n\r\n")
        assert read_until(sock, b"\r\n\r\n").startswith(b"HTTP/1.1 200")
    assert "has only the old CA" in doctor(old)
    assert doctor(new) == ""
    assert "permits a.example" in ca("show")
    assert own.rows("refusal") == []

    for host in ("b.example", "192.0.2.1"):
        with pytest.raises(httpx2.ProxyError, match=r"403 .*name constraints"):
            get(new, f"https://{host}/")
    with pytest.raises(httpx2.TransportError):
        get(new, "https://c.example:8443/")
    with own.tunnel("b.example:80") as sock:
        sock.sendall(b"GET / HTTP/1.1\r\nHost: b.example\r\n\r\n")
        assert read_until(sock, b"\r\n\r\n").startswith(b"HTTP/1.1 200")
    assert [(row["reason"], row["host"]) for row in own.rows("refusal")] == [
        ("ca_constraints", host) for host in ("b.example", "192.0.2.1", "c.example")
    ]
    wait_for(lambda: own.rows("certificates")[-1]["certificates"][0]["not_after"] > "2030")
    assert [c["use"] for c in own.rows("certificates")[-1]["certificates"]] == ["ca", "previous_ca"]
    assert "permits a.example" in ca("rotate", "--ca-overlap-days", "0")
    with pytest.raises(httpx2.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
        get(old + new)

    # An intermediate, whose root's constraints leave out the intake.
    make_ca(tmp_path, "root", "nameConstraints=critical,permitted;DNS:example")
    team = make_ca(tmp_path, "team", issuer="root", pathlen=0)
    ca("rotate", "--from", "/dev/stdin", "--ca-overlap-days", "0", input=team.read_text())
    root = (tmp_path / "root.pem").read_text()
    assert (get(root, "https://b.example/"), doctor(root)) == (200, "")
    assert "problem" in doctor(new)
    shown = json.loads(ca("show", "--json"))["certificates"]
    wait_for(lambda: own.rows("certificates")[-1]["certificates"] == shown)
    assert [c["subject"] for c in shown] == ["CN=team", "CN=root"]
    assert own.children("proxy") == workers
    assert "Traceback" not in own.output
