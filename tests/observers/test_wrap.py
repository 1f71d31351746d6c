"""`mcp wrap`, between real processes."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from harness import COMMAND, clean_environment, cli, free_port, jsonl, wait_for
from observers.hosted import SDK_SERVER, is_gone
from seamwitness.errors import TooLargeError
from seamwitness.observers.stdio.lines import Lines
from seamwitness.observers.stdio.naming import default_name

WRAP = [COMMAND, "mcp", "wrap"]


@contextmanager
def wrapped(script, variables, *flags):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*WRAP, *flags, "--", "sh", "-c", script]
    with subprocess.Popen(command, env=variables, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def say(process, line):
    process.stdin.write(line)
    process.stdin.flush()


class _Intake(BaseHTTPRequestHandler):
    """Stands in for the proxy, where a test needs the bytes or a fault."""

    protocol_version = "HTTP/1.1"

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        query = dict(parse_qsl(urlsplit(self.path).query))
        status = self.server.decide(query.get("sender"), body)
        if status == 204:
            self.server.seen.append((self.command, query, body, self.client_address))
        if status:
            self.send_response(status)
            self.send_header("content-length", "0")
            self.end_headers()
        self.close_connection = not status

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def intake():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Intake) as server:
        server.seen, server.decide = [], lambda sender, body: 204
        url = f"http://coder:s3cret@127.0.0.1:{server.server_port}"
        server.variables = clean_environment(HTTPS_PROXY=url, SSL_CERT_FILE="/certs/ca.pem")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.filterwarnings("ignore")
def test_the_official_client_and_server_leave_the_agents_own_rows(sidecar, run):
    from mcp import Client, StdioServerParameters

    # Like a client that has the variables, and gives its server none of them.
    stripping = 'env -i PATH="$PATH" "$@"; exit $?'
    arguments = ["-c", stripping, "client", *WRAP, "--name=files", *SDK_SERVER]
    server = StdioServerParameters(command="sh", args=arguments, env=sidecar.environment(run))
    calls = [("read", {"path": "café"})]
    calls += [("variable", {"name": name}) for name in ("https_proxy", "NODE_EXTRA_CA_CERTS")]

    async def work():
        async with Client(server) as client:
            return [(await client.call_tool(*call)).content[0].text for call in calls]

    results = asyncio.run(work())
    assert results == ["The text of café", run["proxy_url"], str(sidecar.ca)]
    rows = sidecar.rows("mcp_call", run)
    assert [(r["name"], r["observer"]) for r in rows] == [(name, "agent") for name, _ in calls]
    assert [r["outcome"] for r in sidecar.rows("mcp_result", run)] == ["ok"] * 3
    assert {(r["scheme"], r["host"]) for r in sidecar.rows("request", run)} == {("stdio", "files")}

    def ledger(results):
        claims = zip(calls, results, strict=True)
        return jsonl(
            *(
                {"type": "mcp", "server": "files", "name": n, "arguments": a, "result": r}
                for (n, a), r in claims
            )
        )

    assert sidecar.report(run, ledger(results))["verdict"] == "unknown"
    findings = sidecar.report(run, ledger(["Made up", *results[1:]]))["findings"]
    assert [(f["kind"], f["field"]) for f in findings] == [("contradicted", "result")]


def test_bytes_pass_unchanged_even_when_both_pipes_are_full(sidecar, run):
    big = json.dumps({"method": "note", "params": {"text": "x" * 300_000}}).encode()
    sent = b'{"id": 1}\r\n\n\r\nnot JSON \xff\x00\n' + (big + b"\n") * 4 + b"no newline"
    with wrapped("printf 'warm \\377' >&2; cat; exit 42", sidecar.environment(run)) as process:
        assert process.communicate(sent, 60) == (sent, b"warm \xff")
    assert process.returncode == 42


def test_a_wrong_token_keeps_the_server_from_starting(sidecar, tmp_path):
    url = f"http://coder:s3cret@127.0.0.1:{sidecar.proxy_port}"
    result = cli("mcp", "wrap", "--proxy-url", url, "touch", tmp_path / "started")
    assert result.returncode == 2 and not (tmp_path / "started").exists()
    assert "wrong or revoked" in result.stderr and "s3cret" not in result.stderr


def test_each_line_is_recorded_first_on_one_connection_and_through_faults(intake, tmp_path):
    got, early, faults = tmp_path / "got", [], [503, None]

    def decide(sender, body):
        if sender == "client" and got.exists() and body in got.read_bytes():
            early.append(body)
        return faults.pop() if body == b"two" and faults else 204

    intake.decide = decide
    with wrapped(f"tee {got}", intake.variables) as process:
        for line in (b"one\r\n", b"two\n"):
            say(process, line)
            assert process.stdout.readline() == line
            assert intake.seen[-1][1]["sender"] == "server"
        assert process.communicate() == (b"", b"")
    assert not early and not faults
    methods, queries, bodies, connections = zip(*intake.seen, strict=True)
    assert methods == ("GET", *["POST"] * 4, "DELETE")
    assert bodies[1:5] == (b"one\r", b"one\r", b"two", b"two")
    assert len({query["session"] for query in queries[1:]}) == 1
    assert len(set(connections[:3])) == len(set(connections[3:])) == 1


@pytest.mark.parametrize(("failing", "status"), [("client", 503), ("server", 413)])
def test_what_cannot_be_recorded_is_not_passed(intake, tmp_path, failing, status):
    intake.decide = lambda sender, body: status if (sender, body) == (failing, b"drop") else 204
    script = f"sleep 600 & echo $!; exec tee {tmp_path / 'got'}"
    with wrapped(script, intake.variables, "--retry-seconds=0.1") as process:
        helper = int(process.stdout.readline())
        say(process, b"drop\nlater\n")
        assert process.wait(30) == 2
        assert process.stdout.read() == b""
        error = process.stderr.read().decode()
    assert f"answered {status}" in error and "s3cret" not in error
    assert failing == "server" or (tmp_path / "got").read_bytes() == b""
    wait_for(lambda: is_gone(helper))


@pytest.fixture
def signals_are_heeded():
    """Under `&` or nohup they are ignored, and the wrapper leaves an ignored signal alone."""
    ignored = [n for n in (signal.SIGINT, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_IGN]
    for number in ignored:
        signal.signal(number, signal.SIG_DFL)
    yield
    for number in ignored:
        signal.signal(number, signal.SIG_IGN)


@pytest.mark.usefixtures("signals_are_heeded")
@pytest.mark.parametrize(
    ("script", "sent", "status"),
    [
        ("trap 'echo bye; exit 9' HUP; sleep 600 & echo $$; wait", signal.SIGHUP, 9),
        ("echo $$; exec sleep 600", signal.SIGINT, -signal.SIGINT),
        ("echo $$; kill -KILL $$", None, -signal.SIGKILL),
        ("trap '' TERM; sleep 600 & trap - TERM; echo $!; wait", signal.SIGTERM, -signal.SIGTERM),
        ("trap '' TERM; sleep 600 & echo $!; wait", signal.SIGKILL, -signal.SIGKILL),
    ],
)
def test_signals(intake, script, sent, status):
    with wrapped(script, intake.variables) as process:
        pid = int(process.stdout.readline())
        if sent:
            process.send_signal(sent)
        assert process.wait(30) == status
        assert process.stdout.read() == (b"bye\n" if status == 9 else b"")
    wait_for(lambda: is_gone(pid))


def test_it_ends_with_the_server_though_a_daemon_holds_the_pipe(intake):
    with wrapped("sleep 600 2>&- & printf $!", intake.variables) as process:
        assert process.wait(30) == 0
        os.kill(int(process.stdout.read()), signal.SIGKILL)


def test_a_server_learns_that_the_client_has_stopped_reading(intake):
    with wrapped("while echo more; do sleep 0.01; done", intake.variables) as process:
        process.stdout.close()
        assert process.wait(30) == -signal.SIGPIPE


def test_a_closed_input_is_an_empty_one(intake):
    command = ["sh", "-c", 'exec "$@" <&-', "sh", *WRAP, "sh", "-c", "cat; echo over"]
    assert subprocess.check_output(command, env=intake.variables, timeout=30) == b"over\n"


def test_without_a_proxy_it_says_what_to_do():
    # The ancestors of the test may have a proxy of their own, which is not to be dialled.
    code = "import os, sys; os.getppid = int; from seamwitness.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "mcp", "wrap", "true"]
    result = subprocess.run(command, env=clean_environment(), capture_output=True, text=True)
    assert result.returncode == 2 and "seamwitness env" in result.stderr


def test_a_session_needs_no_heavy_module(sidecar, run):
    variables = sidecar.environment(run) | {"PYTHONPROFILEIMPORTTIME": "1"}
    with wrapped("cat", variables) as process:
        answer, errors = process.communicate(b"{}\n", 60)
    assert (process.returncode, answer) == (0, b"{}\n")
    imported = {line.rpartition("|")[2].strip() for line in errors.decode().splitlines()}
    assert "click" in imported
    assert not imported & {"rich", "cryptography", "starlette", "httpx2", "mcp", "pydantic"}
    assert not imported & {"msgspec", "asyncio", "ssl", "hashlib", "http.client"}


def test_without_a_sidecar_it_says_so():
    result = cli("mcp", "wrap", "--retry-seconds=0", f"--proxy-url=127.0.0.1:{free_port()}", "true")
    assert result.returncode == 2 and "Connection refused" in result.stderr


def test_a_line_is_bounded():
    lines, chunk = Lines(), b"x" * (1 << 20)
    for _ in range(128):
        assert list(lines.feed(chunk)) == []
    with pytest.raises(TooLargeError, match="128 MiB"):
        list(lines.feed(b"x\n"))


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("npx -y @modelcontextprotocol/server-filesystem@1.2 /work", "server-filesystem"),
        ("npx @playwright/mcp@latest", "playwright"),
        ("uvx --from git+https://s3cret@host/repo mcp-server-git==1", "mcp-server-git"),
        ("uv --directory /src run weather.py", "weather"),
        ("/usr/bin/python3.13 -m my_server --key s3cret", "my_server"),
        ("node /opt/weather/dist/index.js", "weather"),
        ("node node_modules/@scope/weather/dist/index.js", "weather"),
        ("docker run -i --rm -e KEY=s3cret ghcr.io/github/github-mcp:1", "github-mcp"),
        ("/opt/bin/serveur-é s3cret", "serveur"),
        ("npx --token s3cret server", "npx"),
        ("npx https://s3cret@host/server.tgz", "npx"),
        ("node -e s3cret other", "node"),
        ("env KEY=s3cret server", "env"),
        ("./é", "server"),
        ("x" * 99, "x" * 64),
    ],
)
def test_the_default_name(command, name):
    assert default_name(command.split()) == name
