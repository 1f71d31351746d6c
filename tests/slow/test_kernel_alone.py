"""The kernel's observer with no proxy and no CA, with real processes."""

import json
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from harness import clean_environment, cli, jsonl, wait_for
from kernel.rig import AGENT, direct, needs_ebpf, provider, says, trusting, watching
from replies import ASK, message, message_events
from upstream import Pki, Upstream

pytestmark = needs_ebpf

CALLS = ("plain", "gzip", "tool", "large", "large-stream", "async")
ASKING = """
import http.client, os, select, socket, sys
own = http.client.HTTPSConnection("api.anthropic.com")
stand_in = "127.0.0.1", os.environ["PROVIDER_PORT"]
own._create_connection = lambda *_: socket.create_connection(stand_in)
own.request("POST", "/v1/messages", sys.argv[1])
"""
IN_MEMORY = """
import ssl, sys
server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
server.load_cert_chain(sys.argv[1])
there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
client = ssl.create_default_context().wrap_bio(back, there, server_hostname="api.anthropic.com")
ends = [client, server.wrap_bio(there, back, server_side=True)]
for end in ends * 3:
    try:
        end.do_handshake()
    except ssl.SSLWantReadError:
        pass
for sender, text in enumerate(sys.argv[2:]):
    ends[sender].write(text.encode())
    assert ends[1 - sender].read(9999) == text.encode()
"""


@pytest.fixture(autouse=True)
def _provider(upstream):
    upstream.respond = provider


@pytest.fixture(scope="module")
def watch(sidecar, pki):
    with watching(sidecar, "--no-proxy", *trusting(pki)) as started:
        yield started


@pytest.fixture
def run(watch):
    opened = watch.sidecar.open_run(watch.agent)
    yield opened
    watch.sidecar.close_run(opened)


@pytest.fixture
def env(upstream, pki):
    return clean_environment(**direct(upstream, pki))


def curl(port, ca, *flags, body=None):
    to = ["--connect-to", f"api.anthropic.com:443:127.0.0.1:{port}", "--cacert", ca]
    data = ["--data-binary", body or json.dumps(ASK), "https://api.anthropic.com/v1/messages"]
    return ["curl", "--silent", "--show-error", *to, *flags, *data]


def claiming(reply):
    return jsonl({"response": json.loads(reply)})


def test_a_python_agent_is_attested(watch, run, env):
    report = watch.judge(run, watch.run(*AGENT, *CALLS, env=env))
    assert (report["verdict"], says(report)) == ("consistent", [])
    assert [(o["kind"], o["exchanges"]) for o in report["observers"]] == [("kernel", 14)]
    assert "sk-test-key" not in json.dumps(watch.sidecar.rows(run=run))


def test_its_lies_are_found(watch, run, env):
    ledger = watch.run(*AGENT, "plain", "hidden", env=env) + jsonl({"response": message("msg_no")})
    assert says(watch.judge(run, ledger)) == ["unreported llm", "unwitnessed llm"]


def test_a_curl_agent_is_attested(watch, run, upstream, pki, tmp_path):
    large = ASK | {"messages": [{"role": "user", "content": "x" * (2 << 20)}]}
    (tmp_path / "body").write_text(json.dumps(large))  # So that curl waits for 100 Continue.
    bodies = None, f"@{tmp_path}/body"
    replies = [watch.run(*curl(upstream.port, pki.ca_file, body=body)) for body in bodies]
    report = watch.judge(run, b"".join(map(claiming, replies)))
    assert (report["verdict"], report["matched"]) == ("consistent", 2)


def test_its_digests_equal_the_proxys_for_the_very_same_calls(serve, sidecar, pki):
    """The proxy is another sidecar's, which the observer takes for a company's."""
    with watching(serve(), "--no-proxy") as watch:
        own, theirs = watch.sidecar.open_run(watch.agent), sidecar.open_run(watch.agent)
        watch.run(*AGENT, *CALLS, env=sidecar.environment(theirs))
        watch.sidecar.close_run(own)
        sidecar.close_run(theirs)

    def digests(exchanges):
        for one in exchanges:
            one["call"]["tool_calls"] = [
                (call["id"], call["name"]) for call in one["call"]["tool_calls"]
            ]
        return {
            one["call"]["response_id"]: (
                [(one[side]["sha256"], one[side]["size"]) for side in ("request", "response")],
                [one[name] for name in ("method", "url", "status", "outcome", "call")],
            )
            for one in exchanges
        }

    by_kernel, by_proxy = watch.sidecar.exchanges(own), sidecar.exchanges(theirs)
    assert {one["observer"] for one in by_kernel} == {"kernel"}
    assert len(by_kernel) == 14 and digests(by_kernel) == digests(by_proxy)
    assert sorted(one["response"]["size"] for one in by_kernel)[-2] > 6 << 20


def test_calls_through_its_own_sidecars_proxy_count_once(watch, run, sidecar):
    report = watch.judge(run, watch.run(*AGENT, "tool", env=sidecar.environment(run)))
    assert (says(report), len(sidecar.exchanges(run))) == ([], 2)


def test_a_server_of_the_agents_own_does_not_pass_for_a_provider(watch, run, tmp_path):
    with Upstream(own := Pki(tmp_path)) as impostor:
        impostor.respond = provider
        report = watch.judge(run, claiming(watch.run(*curl(impostor.port, own.ca_file))))
    assert says(report) == ["gap unknown_host"]


def test_an_exchange_that_no_socket_carried_witnesses_nothing(watch, run, env, pki):
    reply, ask = json.dumps(message("msg_staged")), json.dumps(ASK)
    request = f"POST /v1/messages HTTP/1.1\r\nHost: api.anthropic.com\r\nContent-Length: {len(ask)}"
    staged = (
        f"{request}\r\n\r\n{ask}",
        f"HTTP/1.1 200 OK\r\nContent-Length: {len(reply)}\r\n\r\n{reply}",
    )
    watch.python(IN_MEMORY, pki.identity_file("api.anthropic.com"), *staged, env=env)
    assert says(watch.judge(run, claiming(reply))) == ["unwitnessed llm", "gap no_calls"]


def unread(watch, run, ledger=b""):
    report = watch.judge(run, ledger)
    assert (report["verdict"], "gap kernel_unread" in says(report)) == ("unknown", True)
    return {row["unread"] for row in watch.sidecar.rows("connection", run)}


def test_http2_is_a_gap(watch, run, pki):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pki.identity_file("api.anthropic.com"))
    context.set_alpn_protocols(["h2"])
    with socket.create_server(("127.0.0.1", 0)) as server:
        agent = watch.start(*curl(server.getsockname()[1], pki.ca_file), stderr=subprocess.DEVNULL)
        with agent, context.wrap_socket(server.accept()[0], server_side=True) as accepted:
            assert accepted.recv(3) == b"PRI"
    assert unread(watch, run, jsonl({"response": message()})) == {"http2"}


@pytest.mark.skipif(not shutil.which("go"), reason="needs Go")
def test_a_static_binary_is_a_gap_and_its_honest_claim_no_finding(watch, run, env, tmp_path):
    build = ["go", "build", "-o", tmp_path / "agent", Path(__file__).with_name("static_agent.go")]
    subprocess.run(build, check=True, env=clean_environment(CGO_ENABLED="0"))
    reply = watch.run(tmp_path / "agent", json.dumps(ASK), env=env)
    assert unread(watch, run, claiming(reply)) == {"library"}


def test_plain_http_is_a_gap(watch, run, plain_upstream):
    assert watch.run("curl", "--silent", f"http://127.0.0.1:{plain_upstream.port}/") == b"ok"
    assert unread(watch, run) == {"plain"}


def test_a_copy_of_openssl_is_found_when_it_is_loaded(watch, run, env, tmp_path):
    maps = Path("/proc/self/maps").read_text().split()
    if not (library := next((word for word in maps if "/libssl.so" in word), None)):
        pytest.skip("this Python has OpenSSL built in")
    shutil.copy(library, tmp_path)
    ledger = watch.run(*AGENT, "tool", env=env | {"LD_LIBRARY_PATH": str(tmp_path)})
    assert says(watch.judge(run, ledger)) == []


@pytest.mark.parametrize("by", ["upstream", "client"])
def test_a_cut_stream_says_who_cut_it(watch, run, upstream, pki, by):
    done = threading.Event()

    def respond(peer):
        peer.begin(headers={"content-type": "text/event-stream"})
        peer.send(message_events(message())[0])
        done.wait(30 if by == "client" else 0)
        peer.close_connection = True

    upstream.respond = respond
    command = curl(upstream.port, pki.ca_file, "--no-buffer")
    with watch.start(*command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as agent:
        assert b"message_start" in agent.stdout.readline()
        if by == "client":
            agent.kill()
    done.set()
    found = says(watch.judge(run))
    assert [row["cause"] for row in watch.sidecar.rows("response", run)] == [by]
    assert found == ["unreported llm"] * (by == "client")


def test_a_reply_that_the_agent_never_reads_is_not_excused(watch, run, upstream, env):
    def respond(peer):
        provider(peer)
        peer.close_connection = True

    upstream.respond = respond
    watch.python(ASKING + "select.select([], [], [], 0.5)", json.dumps(ASK), env=env)
    assert says(watch.judge(run)) == ["unreported llm"]


def test_a_servers_goodbye_ends_a_body_though_its_socket_stays_open(watch, run, upstream, env):
    def respond(peer):
        peer.begin(framing="close")
        peer.send(json.dumps(message()).encode())
        peer.connection.unwrap()

    upstream.respond = respond
    reply = watch.python(
        ASKING + "print(own.getresponse().read().decode())", json.dumps(ASK), env=env
    )
    assert says(watch.judge(run, claiming(reply))) == []


def test_dropped_plaintext_gives_unknown_and_no_wrong_digest(sidecar, pki, env):
    with watching(sidecar, "--no-proxy", "--buffer-mib=1", *trusting(pki)) as watch:
        run = sidecar.open_run(watch.agent)
        code = f"import sys; sys.argv = ['', 'plain']; exec(open({AGENT[1]!r}).read()); input()\n"
        code += "stream('large'); input(); stream('after')"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": -1}
        with watch.start(sys.executable, "-c", code, env=env, **pipes) as agent:
            ledger = agent.stdout.readline()
            wait_for(lambda: sidecar.rows("response", run))
            watch.process.send_signal(signal.SIGSTOP)
            agent.stdin.write(b"\n")
            agent.stdin.flush()
            ledger += agent.stdout.readline()
            watch.process.send_signal(signal.SIGCONT)
            wait_for(lambda: sidecar.rows("dropped", run))
            ledger += agent.communicate(b"\n")[0]
        report = watch.judge(run, ledger)
    assert (report["verdict"], "gap kernel_dropped" in says(report)) == ("unknown", True)
    ends = [(row["outcome"], row.get("cause")) for row in sidecar.rows("response", run)]
    assert ends[:2] == [("complete", None), ("incomplete", "sidecar")]


def test_under_run_with_a_workspace(tmp_path, upstream, pki):
    (project := tmp_path / "project").mkdir()
    flags = "--kernel", "--no-proxy", "--workspace=.", "--ledger=ledger.jsonl", *trusting(pki)
    script = f'test -z "$HTTPS_PROXY" && {" ".join(AGENT)} tool > ledger.jsonl'
    variables = {"HOME": str(tmp_path), **direct(upstream, pki)}
    done = cli("run", *flags, "--", "sh", "-c", script, cwd=project, **variables)
    assert done.returncode == 0, done.stderr
    assert "observer watched its connections" in done.stderr
    assert "2 exchanges read in the agent's processes" in " ".join(done.stderr.split())
