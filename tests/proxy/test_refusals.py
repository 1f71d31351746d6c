"""What cannot be recorded, or may not be reached, is refused with a row."""

import gzip
import ssl

import httpx2
import pytest

from harness import proxy_authorization, read_rest, read_until, wait_for
from upstream import Pki, head

LIMIT = 128 * 2**20


def reasons(sidecar, run):
    return [row["reason"] for row in wait_for(lambda: sidecar.rows("refusal", run))]


@pytest.mark.parametrize("port", [22, 53, 443, 5353])
@pytest.mark.parametrize(
    "data", [b"SSH-2.0-OpenSSH_9.2\r\n", b"\x00\x1d\x12\x34\x01\x00\x00\x01" + bytes(23)]
)
def test_other_protocols_in_a_tunnel_go_nowhere(sidecar, run, upstream, port, data):
    before = upstream.connections
    with sidecar.tunnel(f"127.0.0.1:{port}", run) as sock:
        sock.sendall(data)
        assert read_rest(sock) == b""
    assert reasons(sidecar, run) == ["not_http"]
    assert upstream.connections == before


@pytest.mark.parametrize(
    ("sent", "status", "reason"),
    [
        ("GET / HTTP/1.1\r\nHost: a.example\r\nUpgrade: websocket\r\n\r\n", 426, "upgrade"),
        ("GET / HTTP/1.1\r\nHost: a.example\r\nUpgrade: spdy/3.1\r\n\r\n", 426, "upgrade"),
        ("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 505, "http2"),
        ("GET / HTTP/1.1\r\nHost: b.example\r\n\r\n", 421, "name_mismatch"),
        ("GET / HTTP/1.1\r\nHost: a.example\r\nHost: b.example\r\n\r\n", 421, "name_mismatch"),
        ("GET https://b.example/ HTTP/1.1\r\nHost: a.example\r\n\r\n", 421, "name_mismatch"),
        ("GET / HTTP/1.1\r\nX: a\rContent-Length: 0\r\n\r\n", 400, "malformed"),
        ("GET this is no request\r\n\r\n", 400, "malformed"),
        ("CONNECT b.example:443 HTTP/1.1\r\n\r\n", 400, "malformed"),
        ("POST / HTTP/1.1\r\nContent-Length: x\r\n\r\n", 400, "malformed"),
        (
            "POST / HTTP/1.1\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
            400,
            "malformed",
        ),
        (f"PUT / HTTP/1.1\r\nContent-Length: {LIMIT + 1}\r\n\r\n", 413, "too_large"),
    ],
)
def test_a_refused_request_gets_an_answer_and_a_row(sidecar, run, upstream, sent, status, reason):
    with sidecar.tunnel("a.example:443", run, "a.example") as sock:
        sock.sendall(sent.encode())
        assert read_until(sock, b"\r\n").startswith(b"HTTP/1.1 %d" % status)
    assert reasons(sidecar, run) == [reason]
    assert upstream.seen == []


def test_an_endless_head_is_cut_off(sidecar, run):
    with sidecar.tunnel("a.example:80", run) as sock:
        sock.sendall(b"GET / HTTP/1.1\r\nX: " + b"a" * 270_000)
        assert read_rest(sock) == b""
    assert reasons(sidecar, run) == ["head_too_large"]


def test_a_body_past_the_limit_is_refused_however_it_comes(sidecar, run, plain_upstream):
    bomb = gzip.compress(bytes(LIMIT + 1), 1)
    with sidecar.client(run) as client:
        chunked = client.put("http://a.example/", content=(bytes(2**20) for _ in range(129)))
        zipped = client.put("http://a.example/", content=bomb, headers={"content-encoding": "gzip"})
    assert (chunked.status_code, zipped.status_code) == (413, 413)
    assert "128 MiB" in chunked.text
    assert reasons(sidecar, run) == ["too_large"] * 2
    assert plain_upstream.seen == []


def test_a_stranger_is_refused_before_its_body_is_buffered(sidecar):
    with sidecar.connect() as sock:
        sock.sendall(b"PUT http://a.example/ HTTP/1.1\r\nContent-Length: 100000000\r\n\r\n")
        assert read_until(sock, b"\r\n").startswith(b"HTTP/1.1 407")


def test_a_request_that_names_no_host_leaves_a_row(sidecar):
    before = len(sidecar.rows("refusal"))
    with sidecar.connect() as sock:
        sock.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert read_rest(sock).startswith(b"HTTP/1.1 400")
    wait_for(lambda: "malformed" in [row["reason"] for row in sidecar.rows("refusal")[before:]])


def test_a_servers_endless_head_is_cut_off(sidecar, run, upstream):
    upstream.respond = lambda peer: peer.wfile.write(b"HTTP/1.1 200 OK\r\nX: " + b"a" * 300_000)
    with sidecar.post(run) as sock:
        assert read_rest(sock) == b""
    assert wait_for(lambda: sidecar.rows("response", run))[0]["outcome"] == "incomplete"


def test_an_offer_of_h2c_is_dropped(sidecar, run, plain_upstream):
    with sidecar.client(run) as client:
        headers = {"upgrade": "h2c", "connection": "Upgrade, HTTP2-Settings", "http2-settings": ""}
        assert client.get("http://a.example/", headers=headers).status_code == 200
    assert "upgrade" not in plain_upstream.seen[0].headers


def test_nothing_follows_a_switch_that_was_not_asked_for(sidecar, run, upstream):
    switch = head(101, {"upgrade": "websocket"}) + b"raw bytes"
    upstream.respond = lambda peer: peer.wfile.write(switch)
    with sidecar.post(run, host="a.example", path="/", body={}) as sock:
        assert b"raw bytes" not in read_rest(sock)
    assert sidecar.exchanges(run)[0]["status"] == 101


def test_another_server_name_than_the_tunnels_is_refused(sidecar, run):
    with pytest.raises(OSError, match=r"reset|EOF"):
        sidecar.tunnel("a.example:443", run, "b.example")
    [row] = wait_for(lambda: sidecar.rows("refusal", run))
    assert (row["reason"], row["host"], row["other_name"]) == (
        "name_mismatch",
        "a.example",
        "b.example",
    )


def test_a_client_that_does_not_trust_the_ca_leaves_a_row_and_a_hint(sidecar, run, pki):
    context = ssl.create_default_context(cafile=pki.ca_file)
    with sidecar.tunnel("a.example:443", run) as sock, pytest.raises(ssl.SSLCertVerificationError):
        context.wrap_socket(sock, server_hostname="a.example")
    assert reasons(sidecar, run) == ["client_tls"]
    assert "does the agent trust ca.pem?" in sidecar.output


def test_a_server_is_always_verified(sidecar, run, upstream, pki, tmp_path, monkeypatch):
    for impostor in (Pki(tmp_path).context("a.example"), pki.context("other.example")):
        monkeypatch.setattr(upstream, "tls", impostor)
        with sidecar.client(run) as client:
            assert client.get("https://a.example/").status_code == 502
    assert upstream.seen == []
    endings = [(row["cause"], row["sent"]) for row in sidecar.rows("response", run)]
    assert endings == [("tls", False)] * 2


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "127.1", "2130706433", "0.0.0.0", "[::ffff:127.0.0.1]"]
)
def test_loopback_is_refused_however_it_is_spelled(sidecar, run, plain_upstream, host):
    target = f"{host}:{plain_upstream.port}"
    with sidecar.connect() as sock:
        start = f"GET http://{target}/ HTTP/1.1\r\nHost: {target}\r\n"
        sock.sendall(f"{start}{proxy_authorization(run)}\r\n".encode())
        answer = read_rest(sock)
    assert answer.startswith(b"HTTP/1.1 403")
    assert b"--allow" in answer
    assert [exchange["outcome"] for exchange in sidecar.exchanges(run)] == ["refused"]
    assert plain_upstream.seen == []


def test_allow_admits_a_private_host_but_never_the_sidecars_own_ports(serve, plain_upstream):
    own = serve("--allow", "127.0.0.0/8,localhost,0.0.0.0")
    with own.client() as client:
        assert client.get(f"http://localhost:{plain_upstream.port}/").status_code == 200
        for host in ("127.0.0.1", "127.0.0.2", "localhost", "127.1", "0.0.0.0"):
            for port in (own.api_port, own.proxy_port):
                response = client.get(f"http://{host}:{port}/healthz")
                assert response.json()["error"]["type"] == "seamwitness_own_port"


def test_a_flood_of_refusals_is_counted_in_few_rows(sidecar, run):
    with sidecar.client(run) as client:
        for _ in range(100):
            client.get("http://127.0.0.1:9/")
    sidecar.close_run(run)
    rows = sidecar.rows("refusal", run)
    assert sum(row.get("count", 1) for row in rows) == 100
    assert len(rows) < 50


def test_a_server_that_is_down_is_a_502_whose_request_never_left(sidecar, run):
    with sidecar.client(run) as client:
        assert client.get("http://down.example/").status_code == httpx2.codes.BAD_GATEWAY
    with sidecar.tunnel("down.example:80", run) as sock:
        sock.sendall(b"PUT / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n")
        read_until(sock, b"100 Continue")
        sock.sendall(b"x")
        assert read_rest(sock).startswith(b"HTTP/1.1 502")
    assert [(row["cause"], row["sent"]) for row in sidecar.rows("response", run)] == [
        ("connect", False)
    ] * 2


def test_a_client_that_has_only_http2_leaves_a_row_and_a_hint(sidecar, run):
    context = ssl.create_default_context(cafile=sidecar.ca)
    context.set_alpn_protocols(["grpc-exp", "h2"])
    with sidecar.tunnel("a.example:443", run) as sock, pytest.raises(OSError, match=r"reset|EOF"):
        context.wrap_socket(sock, server_hostname="a.example")
    assert [row["reason"] for row in sidecar.rows("refusal", run)] == ["http2"]
    assert "--http2" in sidecar.output
