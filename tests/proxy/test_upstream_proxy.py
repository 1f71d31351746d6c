"""A corporate proxy between the sidecar and the servers."""

import asyncio
import select
import socket
from base64 import b64encode
from types import SimpleNamespace

import pytest

from harness import Sidecar, cli
from replies import ASK, message
from seamwitness.destinations import Destinations
from seamwitness.hosts import UpstreamProxy
from seamwitness.settings import Settings
from seamwitness_addons import router
from upstream import Upstream

PASSWORD = "c0rp:p@ss/word"
LOGIN = "Basic " + b64encode(f"staff:{PASSWORD}".encode()).decode()
ENCODED = "c0rp%3Ap%40ss%2Fword"


def tunnel(peer):
    if peer.seen.headers.get("proxy-authorization") != LOGIN:
        return peer.answer(b"who are you?", 407)
    host, port = peer.path.split(":")
    assert host == "127.0.0.1"
    with socket.create_connection((host, int(port))) as server:
        peer.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        other, peer.close_connection = {server: peer.connection, peer.connection: server}, True
        while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
            other[ready].sendall(data)


@pytest.fixture(scope="module")
def _behind(tmp_path_factory, to_stand_ins, pki):
    with Upstream(pki) as corporate:
        url = f"https://staff:{ENCODED}@127.0.0.1:{corporate.port}"
        flags = ["--upstream-proxy", url, "--upstream-direct", "direct.example", *to_stand_ins]
        with Sidecar(tmp_path_factory.mktemp("behind"), *flags) as own:
            yield own, corporate
    kept = own.output.encode() + b"".join(
        p.read_bytes() for p in own.data.rglob("*.*") if p.is_file()
    )
    assert not any(secret.encode() in kept for secret in (PASSWORD, ENCODED, LOGIN[6:]))


@pytest.fixture
def behind(_behind):
    _behind[1].clear()
    _behind[1].respond = tunnel
    return _behind


def test_its_password_reaches_no_server(behind, upstream, plain_upstream):
    own, corporate = behind
    upstream.respond = lambda peer: peer.answer(message("msg_1"))
    with own.client() as client:
        headers = {"authorization": "Bearer own"}
        client.post("https://api.anthropic.com/v1/messages", json=ASK, headers=headers)
        client.get("http://a.example/")
        client.get("https://direct.example/")
    assert [(seen.method, seen.path) for seen in corporate.seen] == [
        ("CONNECT", f"127.0.0.1:{upstream.port}"),
        ("CONNECT", f"127.0.0.1:{plain_upstream.port}"),
    ]
    assert upstream.seen[0].headers["authorization"] == "Bearer own"
    assert LOGIN[6:] not in repr(upstream.seen + plain_upstream.seen)
    call, plain, direct = own.exchanges()[-3:]
    assert (call["call"]["response_id"], call["peer"]["server_name"]) == (
        "msg_1",
        "api.anthropic.com",
    )
    assert (plain["status"], plain["peer"]["is_proxy"]) == (200, True)
    assert direct["peer"]["address"] == f"127.0.0.1:{upstream.port}"


@pytest.mark.parametrize(("status", "says"), [(403, "403"), (407, "407; check the user")])
def test_its_error_page_does_not_reach_the_agent(behind, upstream, status, says):
    own, corporate = behind
    corporate.respond = lambda peer: peer.answer(repr(peer.seen).encode(), status)
    with own.client() as client:
        answer = client.get("https://a.example/")
    assert answer.status_code == 502
    assert f"the upstream proxy failed: it answered {says}" in answer.text
    assert LOGIN[6:] not in answer.text
    last = own.rows("response")[-1]
    assert (last["cause"], last["sent"], upstream.seen) == ("connect", False, [])


@pytest.mark.parametrize(
    ("host", "port", "addresses", "expected"),
    [
        ("public.example", 443, ["93.184.216.34"], "public.example:443"),
        ("no-dns.example", 443, None, "no-dns.example:443"),
        ("no-dns.example", 8471, None, 403),
        ("intranet.example", 443, ["10.0.0.5"], 403),
        ("both.example", 443, ["93.184.216.34", "10.0.0.5"], 403),
        ("mcp.internal", 443, ["10.0.0.5"], ["10.0.0.5"]),
    ],
)
def test_which_way_a_destination_goes(monkeypatch, host, port, addresses, expected):
    """Nothing is looked up or dialled."""

    async def resolve(route):
        if addresses is None:
            raise socket.gaierror
        return addresses

    monkeypatch.setattr(router, "_resolve", resolve)
    own = router.Router(Destinations(Settings(upstream_proxy="p:3128", allow="mcp.internal")), None)
    conn = SimpleNamespace(vetted={})
    flow = SimpleNamespace(request=SimpleNamespace(host=host, port=port))
    refusal = asyncio.run(own.vet(conn, flow, own.route(flow)))
    way = conn.vetted.get((host, port))
    assert (
        refusal.status_code if refusal else getattr(way, "target", None) or way.addresses
    ) == expected


@pytest.mark.parametrize("url", [f"http://staff:{PASSWORD}@p:1", "socks5://staff:c0rp@p:1"])
def test_a_bad_url_is_not_echoed(url):
    result = cli("serve", "--upstream-proxy", url)
    assert (result.returncode, "c0rp" in result.stderr) == (2, False)
    assert "percent-encoded" in result.stderr


def test_the_settings_digest_says_nothing_of_the_password():
    one, two, other = (Settings(upstream_proxy=u).sha256() for u in ("a:1@p:1", "a:2@p:1", "q:1"))
    assert one == two != other
    assert "c0rp" not in repr(UpstreamProxy.parse("staff:c0rp@p:1"))
