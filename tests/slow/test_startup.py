"""Settings, certificates, and what a bad start says."""

import socket
import ssl
import subprocess
from importlib.metadata import version
from pathlib import Path

import httpx2
import mitmproxy
import pytest

from harness import cli
from seamwitness import settings
from seamwitness.authority import load_certificates
from seamwitness.errors import SeamwitnessError

FREE_PORTS = ["--proxy-port=0", "--api-port=0", "--workers=1"]


def one_line(result, cause):
    assert (result.returncode, result.stdout) == (2, "")
    [line] = result.stderr.splitlines()
    assert cause in line


def test_flags_win_over_variables_and_variables_over_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "seamwitness.toml").write_bytes(
        b'\xef\xbb\xbfworkers = 3\r\nproxy-port = 1\r\napi_port = 2\r\nallow = ["a", 8000]\r\n'
        b'[mcp_server]\r\nfiles = "tools.example"\r\n'
    )
    monkeypatch.setenv("SEAMWITNESS_PROXY_PORT", "11")
    monkeypatch.setenv("SEAMWITNESS_API_PORT", "12")
    monkeypatch.setenv("SEAMWITNESS_MUST_REPORT", "llm, tool")
    found = settings.load({"api_port": "22", "allow": ()})
    assert (found.workers, found.proxy_port, found.api_port) == (3, 11, 22)
    assert (found.allow, found.must_report) == (["a", "8000"], ["llm", "tool"])
    assert found.mcp_server == {"files": "tools.example"}
    assert settings.Settings.model_validate_json(found.model_dump_json()).sha256() == found.sha256()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"proxy_port": "70000"}, "--proxy-port"),
        ({"workers": "0"}, "--workers"),
        ({"role": "both"}, "'sink'"),
        ({"allow": ["https://a.example"]}, "HOST:PORT"),
        ({"allow": ["10.0.0.300"]}, "network"),
        ({"connect_to": ["a:443"]}, "HOST:PORT:ADDR:PORT"),
        ({"upstream_ca": "missing.pem"}, "no such file"),
        ({"must_report": ["everything"]}, "--must-report"),
        ({"require": ["llm.mood"]}, "llm.model"),
        ({"format": "xml"}, "native"),
        ({"column": ["theirs"]}, "NAME=VALUE"),
        ({"column": ["theirs=unheard_of"]}, "unheard_of"),
        ({"idle_seconds": "nan"}, "--idle-seconds"),
        ({"ca_key": __file__}, "needs --ca-cert"),
        ({"proxy_port": "1", "api_port": "1"}, "must differ"),
        ({"data": "certs/data"}, "outside --certs"),
    ],
)
def test_a_bad_setting_is_named(flags, cause):
    with pytest.raises(SeamwitnessError, match=cause):
        settings.load(flags)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("worker = 2", "did you mean workers"),
        ("workers =", "line 1"),
        ("workers = -1", "workers in"),
    ],
)
def test_a_bad_settings_file_is_named(tmp_path, text, cause):
    (tmp_path / "own.toml").write_text(text + "\n")
    with pytest.raises(SeamwitnessError, match=cause):
        settings.load({}, tmp_path / "own.toml")


def test_a_setting_that_another_role_enforces_is_pointed_out():
    given = {"require_run": True, "allow": ["a.example"]}
    ignored = [
        settings.load(given | {"role": role}).meant_for_another_role()
        for role in ("all", "proxy", "sink")
    ]
    assert ignored == [[], ["require_run"], ["allow"]]


def test_a_taken_port_is_one_line_and_nothing_is_written(tmp_path):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        port = taken.getsockname()[1]
        result = cli("serve", "--api-port=0", "--proxy-port", port, cwd=tmp_path)
    one_line(result, f"127.0.0.1:{port}: Address already in use")
    assert list(tmp_path.iterdir()) == []


def test_bad_input_is_one_line(sidecar, tmp_path):
    (tmp_path / "junk").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0")
    data = ["--data", sidecar.data]
    for arguments, cause in [
        (["serve", "--ledgers", "absent"], "absent is not a folder"),
        (["serve", "--no-such-flag"], "--no-such-flag"),
        (["serve", *FREE_PORTS, "--data", "junk"], "junk"),
        (["serve", *FREE_PORTS, "--upstream-ca", "junk"], "junk holds no PEM certificate"),
        (["serve", *FREE_PORTS, *data], "another sink"),
        (["diff", "absent.jsonl", *data], "absent.jsonl"),
        (["diff", "junk", "--agent", "first", *data], "junk"),
        (["verify", ".", "--key", sidecar.key], "no log.db"),
        (["verify", "junk", "--key", sidecar.key], "not a database"),
        (["verify", sidecar.data, "--key", sidecar.ca], "not a log's public key"),
        (["agent", "add", "no/slash", *data], "letters"),
    ]:
        one_line(cli(*arguments, cwd=tmp_path), cause)
    one_line(cli("serve", cwd=tmp_path, SEAMWITNESS_WORKERS="many"), "SEAMWITNESS_WORKERS")
    assert sidecar.healthy()


def openssl_ca(folder, name, *extensions, issuer=None):
    signed_by = ["-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key"] if issuer else []
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}"]
    command += ["-keyout", f"{name}.key", "-out", f"{name}.pem", *signed_by]
    command += [part for extension in extensions for part in ("-addext", extension)]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / f"{name}.pem"


def test_an_operators_intermediate_ca_and_tls_on_both_ports(serve, pki, upstream, tmp_path):
    usage = "keyUsage=critical,keyCertSign"
    root = openssl_ca(tmp_path, "root", usage)
    chain = openssl_ca(
        tmp_path, "team", usage, "nameConstraints=critical,permitted;DNS:example", issuer="root"
    )
    key = ["--ca-key", tmp_path / "team.key"]
    one_line(cli("serve", *FREE_PORTS, "--ca-cert", chain, *key, cwd=tmp_path), "up to the root")
    chain.write_text(chain.read_text() + root.read_text())

    identity = pki.identity_file("127.0.0.1")
    flags = ["--ca-cert", chain, *key, "--proxy-tls-cert", identity, "--api-tls-cert", identity]
    own = serve(*flags, api_ca=pki.ca_file)
    run = own.open_run()
    assert own.api_url.startswith("https://")
    assert run["proxy_url"].startswith("https://")
    strict = ssl.create_default_context(cafile=root)
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    proxy = httpx2.Proxy(
        run["proxy_url"], ssl_context=ssl.create_default_context(cafile=pki.ca_file)
    )
    with httpx2.Client(proxy=proxy, verify=strict, trust_env=False) as client:
        assert client.get("https://a.example/").status_code == 200
    with (
        own.client({"proxy_url": run["proxy_url"].replace("https", "http")}) as client,
        pytest.raises(httpx2.TransportError),
    ):
        client.get("https://a.example/")
    assert [(e["outcome"], e["cause"]) for e in own.exchanges()] == [
        ("complete", None),
        ("refused", "proxy_tls"),
    ]
    assert not (own.data / "ca" / "ca-with-key.pem").exists()


def test_its_own_ca_is_p256(sidecar):
    [certificate] = load_certificates(sidecar.ca)
    assert certificate.public_key().curve.name == "secp256r1"


def test_the_pinned_mitmproxy_has_no_option_that_signs_with_a_bundled_key():
    assert version("mitmproxy") == "12.2.3"
    files = list(Path(mitmproxy.__path__[0]).rglob("*.py"))
    assert len(files) > 100
    assert not any(b"emudhra" in path.read_bytes().lower() for path in files)
