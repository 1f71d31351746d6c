"""One sidecar as its operator watches it: metrics, readiness and logs, through several troubles."""

import json
import re
import socketserver
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import ConnectionClosed

from harness import API_TOKEN, Sidecar, cli, jsonl, read_rest, wait_for
from replies import ANTHROPIC, ASK, mcp_call, message
from seamwitness import __version__, authority, intake
from seamwitness.evidence.witnessing.protocol import Submission
from seamwitness.layout import DataFolder
from seamwitness.log.cosignatures import Cosigner
from seamwitness.sink import greeting
from seamwitness.sink import messages as m
from witnessing.kit import StandIn

ROOT = Path(__file__).parents[2]
GOOD, AHEAD = Cosigner.generate("good.example"), Cosigner.generate("ahead.example")
LATER = greeting.Greeting("sink", "99.0", "0123456789ab")


def labels_of(sample):
    return (sample.labels[name] for name in sorted(sample.labels, reverse=True))


class JsonSidecar(Sidecar):
    @property
    def lines(self):
        return [json.loads(line) for line in super().output.split("\n")[:-1]]

    @property
    def output(self):
        return "\n".join(f"{line['role']}: {line['message']}" for line in self.lines)

    def metrics(self):
        text = self.api.get("/metrics").raise_for_status().text
        return {
            (sample.name.removeprefix("seamwitness_"), *labels_of(sample)): sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
        }


@pytest.fixture(scope="module")
def own(tmp_path_factory, to_stand_ins):
    folder = tmp_path_factory.mktemp("o")
    (folder / "ledgers").mkdir()
    flags = ["--log-format=json", "--agent-quota=greedy=60", "--disk-warn-percent=100"]
    flags += ["--ledgers", folder / "ledgers", "--report-seconds=0.1"]
    with StandIn() as good, StandIn() as ahead:
        good.answer = lambda body: (200, [GOOD.cosign(Submission.parse(body).checkpoint, 1000)])
        ahead.answer = lambda _: (409, [b"1000000\n"])
        flags += [
            f"--witness={GOOD.key.vkey}@{good.url}",
            f"--witness={AHEAD.key.vkey}@{ahead.url}",
        ]
        with JsonSidecar(folder, *flags, *to_stand_ins) as sidecar:
            yield sidecar
    assert sidecar.verify().returncode == 0
    assert "unexpected" not in sidecar.output


def test_metrics_and_logs_follow_the_traffic(own, upstream):
    run, before = own.open_run(), own.metrics()
    upstream.respond = lambda peer: peer.answer(message())
    with own.client(run) as client:
        client.post(ANTHROPIC, json=ASK, headers={"x-api-key": "sk-ant-kept-secret"})
    with own.connect() as sock:
        sock.sendall(b'CONNECT a"\\\x1b[2J.example:443 HTTP/1.1\r\n\r\n')
        read_rest(sock)
    own.report(run, jsonl({"response_id": "made up"}))
    after = own.metrics()
    grown = {key: value - before.get(key, 0) for key, value in after.items()}
    assert grown["exchanges_total", "complete"] == 1
    assert grown["reports_total", "discrepant"] == 1
    assert sum(count for key, count in grown.items() if key[0] == "refusals_total") == 1
    assert grown["rows_total",] == grown["log_rows",] >= 5
    assert after["log_rows",] <= len(own.rows())
    assert 3 <= after["commit_seconds_count",] == after["commit_seconds_bucket", "+Inf"]
    assert after["quota_used_rows", "coder"] >= 5
    assert (after["workers",], after["sink_up",], after["misfit",]) == (1, 1, 0)
    assert after["open_runs",] >= 1
    [ca] = authority.load_certificates(own.ca)
    end = after["certificate_expiry_timestamp_seconds", "ca", ca.subject.rfc4514_string()]
    assert end == ca.not_valid_after_utc.timestamp()
    assert 0 < after["disk_free_bytes",] < after["disk_size_bytes",]

    wait_for(lambda: any(line.get("event") == "refusal" for line in own.lines))
    written = (own.folder / "output.txt").read_text()
    assert written.replace("\n", "").isprintable()
    assert all(line["message"].isprintable() for line in own.lines)
    token = httpx2.URL(run["proxy_url"]).password
    assert [secret for secret in (token, API_TOKEN, "kept-secret") if secret in written] == []


def test_a_warning_leaves_the_sidecar_ready_unless_one_is_strict(own):
    ready = own.api.get("/readyz")
    assert (ready.status_code, ready.json()["status"]) == (200, "warning")
    assert "disk" in {warning["about"] for warning in ready.json()["warnings"]}
    assert own.api.get("/readyz?strict=true").status_code == 503
    assert own.metrics()["disk_warning",] == 1
    for route in ("/readyz", "/metrics"):
        assert own.api.get(route, headers={"authorization": "none"}).status_code == 401
    health = cli("health", "--data", own.data, "--role=api", "--api-port", own.api_port)
    assert (health.returncode, health.stdout, "MiB left" in health.stderr) == (0, "ready\n", True)
    assert cli("health", "--data", own.data, "--strict").returncode == 1
    wait_for(lambda: any(line.get("event") == "disk" for line in own.lines))


def test_each_witness_has_its_lag_and_its_alarm(own):
    good, ahead = ((one.key.name, one.key.key_id.hex()) for one in (GOOD, AHEAD))
    wait_for(lambda: own.metrics()["witness_up", *good] and own.metrics()["witness_alarm", *ahead])
    found = own.metrics()
    assert (found["witness_alarm", *good], found["witness_up", *ahead]) == (0, 0)
    assert found["witness_timestamp_seconds", *good] == 1000
    assert found["witness_lag_rows", *good] < found["witness_lag_rows", *ahead]
    assert found["unwitnessed_rows",] == found["witness_lag_rows", *ahead]
    assert "ahead.example says that it holds 1000000 rows" in own.api.get("/readyz").text


def test_a_diff_job_that_cannot_work_is_a_warning(own):
    wait_for(lambda: own.metrics()["diff_job_up",])
    moved = (own.folder / "ledgers").rename(own.folder / "moved")
    try:
        wait_for(lambda: not own.metrics()["diff_job_up",])
        assert "the diff job is waiting" in own.api.get("/readyz").text
    finally:
        moved.rename(own.folder / "ledgers")


def test_the_docs_and_the_alerts_name_the_real_metrics(own):
    text = own.api.get("/metrics").text
    real = set(re.findall(r"^# TYPE seamwitness_(\w+)", text, re.M))
    table = (ROOT / "docs/operations.md").read_text().partition("## Metrics")[2]
    firsts = re.findall(r"^\| (`.*?) \|", table.partition("\n## ")[0], re.M)
    assert set(re.findall(r"`(\w+)`", " ".join(firsts))) == real
    rules = (ROOT / "examples/alerts.yml").read_text()
    assert set(re.findall(r"seamwitness_(\w+?)(?:_bucket)?\b", rules)) <= real
    for name, label in re.findall(r'(seamwitness_\w+)\{(\w+="\w+")\}', rules):
        assert f"{name}{{{label}}}" in text


def test_an_endless_socket_is_cut_and_its_agent_alone_is_refused(own, upstream):
    def echo(peer):
        with suppress(ConnectionClosed), peer.websocket() as socket:
            for text in socket:
                passed.append(text)
                socket.send(text)

    run, passed = own.open_run("greedy"), []
    upstream.respond = echo
    with pytest.raises(ConnectionClosed), own.websocket(run) as socket:
        for number in range(100):
            socket.send(str(number))
            passed.append(socket.recv())
    [end] = wait_for(lambda: own.rows("response", run))
    assert (end["outcome"], end["cause"]) == ("incomplete", "quota")
    assert 50 < len(passed) <= sum(len(row["messages"]) for row in own.rows("messages", run)) < 70

    upstream.clear()
    with own.client(run) as client:
        refused = [client.post(ANTHROPIC, json=ASK) for _ in range(3)]
        stdio = f"http://{intake.HOST}{intake.STDIO_PATH}?server=s&session=1&sender=client"
        refused.append(client.post(stdio, json=mcp_call("read")))
    assert {response.status_code for response in refused} == {429}
    assert all(int(response.headers["retry-after"]) > 23 * 3600 for response in refused)
    assert "--agent-quota" in refused[0].json()["error"]["message"]
    assert upstream.seen == []
    with own.client(own.open_run("modest")) as client:
        assert client.get("https://a.example/").status_code == 200
    assert own.metrics()["quota_limit_rows", "greedy"] == 60
    assert "greedy has used" in own.api.get("/readyz").text

    # Its first lie is still reported. More of them wait until its run closes.
    ledger = own.folder / "ledgers" / "greedy" / "ledger.jsonl"
    ledger.parent.mkdir()
    ledger.write_bytes(jsonl({"response_id": "a"}))
    wait_for(lambda: own.items("/v1/reports", run=run["id"], verdict="discrepant"))
    ledger.write_bytes(jsonl({"response_id": "a"}, {"response_id": "b"}))
    wait_for(lambda: "reports wait" in own.output)
    own.close_run(run)
    found = own.items("/v1/reports", run=run["id"], verdict="discrepant")
    assert [len(report["findings"]) for report in found] == [1, 2]
    assert "its ledgers are not kept" in own.output
    assert [row.get("count", 1) for row in own.rows("refusal", run)] == [1, 4]

    wait_for(lambda: "and is refused" in own.output)  # Said as the use is saved.
    [sink] = own.children("sink")
    sink.kill()
    wait_for(lambda: "the sink is back" in own.output and own.healthy())
    with own.client(own.open_run("greedy")) as client:
        assert client.get("https://a.example/").status_code == 429


class LaterSink(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError):
            self.request.sendall(greeting.frame(LATER))
            self.server.heard.append(read_rest(self.request))


def test_releases_that_do_not_fit_refuse_each_other_and_say_so(own, upstream):
    def names_both(text):
        return all(part in text for part in (f"version {__version__}", "99.0", "one release"))

    folder, run = DataFolder(own.data), own.open_run()
    with m.unix_socket(folder.socket("proxy")) as sock:
        sock.settimeout(30)
        hello = m.frame(1, m.Hello("99.0", "", None))
        sock.sendall(greeting.frame(greeting.Greeting("proxy", "99.0", "other")) + hello)
        assert read_rest(sock) == greeting.frame(greeting.own("sink"))
    assert names_both(own.api.get("/readyz").text) and own.metrics()["misfit",] == 1
    assert "99.0" not in {row["version"] for row in own.rows("start")}

    supervisor, [sink], heard = psutil.Process(own.process.pid), own.children("sink"), []
    with ExitStack() as stack:
        supervisor.suspend()
        stack.callback(supervisor.resume)
        sink.kill()
        for observer in ("proxy", "api"):
            later = socketserver.ThreadingUnixStreamServer("", LaterSink, bind_and_activate=False)
            later.socket.close()
            folder.socket(observer).unlink()
            later.socket, later.heard = m.unix_socket(folder.socket(observer), listen=True), heard
            later.server_activate()
            threading.Thread(target=later.serve_forever, args=[0.02], daemon=True).start()
            stack.enter_context(later)
            stack.callback(later.shutdown)
        wait_for(lambda: "proxy: answering 503" in own.output)
        with own.client(run) as client:
            plain = client.get("http://a.example/")
            with pytest.raises(httpx2.ProxyError) as tunnel:
                client.post(ANTHROPIC, json=ASK)
        ready = own.api.get("/readyz")
        health = cli("health", "--data", own.data, "--role=proxy")
        command = cli("agent", "add", "new", "--data", own.data)
        assert (plain.status_code, ready.status_code, health.returncode) == (503, 503, 1)
        for text in (plain.text, str(tunnel.value), ready.text, health.stdout, command.stderr):
            assert names_both(text), text
        assert __version__ not in own.api.get("/healthz").text and not own.healthy()
        assert [own.metrics()[name,] for name in ("sink_up", "misfit")] == [0, 1]
    greetings = {greeting.frame(greeting.own(role)) for role in ("proxy", "api", "command")}
    assert set(heard) - {b""} == greetings
    assert upstream.seen == []
    said = {line["role"] for line in own.lines if names_both(line["message"])}
    assert said >= {"sink", "proxy"}

    wait_for(own.healthy)
    [late] = wait_for(lambda: [row for row in own.rows("refusal") if row["reason"] == "misfit"])
    assert late["count"] == 2


def test_a_failed_start_is_json_too(own, tmp_path):
    flags = ["--data", tmp_path / "data", "--role=proxy", "--proxy-port", own.proxy_port]
    result = cli("serve", *flags, SEAMWITNESS_LOG_FORMAT="json")
    line = json.loads(result.stderr)
    assert (result.returncode, line["level"], line["role"]) == (2, "critical", "serve")
    assert "cannot listen" in line["message"]
