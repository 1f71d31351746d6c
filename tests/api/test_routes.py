import csv
import io
import json
import socket
import sqlite3
from contextlib import closing
from hashlib import sha256

import httpx2
import pytest

from harness import API_TOKEN, cli, jsonl, read_until
from replies import ANTHROPIC, ASK, message, tool_use
from seamwitness.layout import DataFolder
from seamwitness.log.content import Content

LINES = [
    {"type": "llm", "response_id": "msg_1", "output_tokens": 40},
    {"type": "tool", "tool_call_id": "toolu_1", "name": "bash", "arguments": '{"command": "ls"}'},
]
COLUMNS = ["type", "response_id", "output_tokens", "tool_call_id", "name", "arguments"]


@pytest.fixture
def worked(sidecar, run, upstream):
    """A closed run, of which LINES is an honest account."""
    upstream.respond = lambda peer: peer.answer(message("msg_1", tool_use(command="ls")))
    with sidecar.client(run) as client:
        client.post(ANTHROPIC, json=ASK)
    sidecar.close_run(run)
    return run


def as_csv(lines):
    writer = csv.DictWriter(text := io.StringIO(), COLUMNS)
    writer.writeheader()
    writer.writerows(lines)
    return text.getvalue().encode()


def as_sqlite(lines):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE TABLE calls ({', '.join(COLUMNS)})")
        values = [[line.get(name) for name in COLUMNS] for line in lines]
        db.executemany("INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?)", values)
        db.commit()
        return db.serialize()


@pytest.mark.parametrize(
    "form",
    [lambda lines: jsonl(*lines), lambda lines: json.dumps(lines).encode(), as_csv, as_sqlite],
)
def test_each_form_of_ledger_gives_the_same_verdicts(sidecar, worked, form):
    assert sidecar.report(worked, form(LINES))["verdict"] == "consistent"
    findings = sidecar.report(worked, form(LINES[:1]))["findings"]
    assert [(finding["kind"], finding["subject"]) for finding in findings] == [
        ("unreported", "tool")
    ]


def test_reports_are_rows_that_can_be_pulled_again(sidecar, worked):
    ledger = jsonl(*LINES)
    honest, lying = sidecar.report(worked, ledger), sidecar.report(worked, b"")
    assert sidecar.api.get(f"/v1/reports/{lying['id']}").json() == lying
    assert lying["supersedes"] == honest["id"]
    assert sidecar.items("/v1/reports", run=worked["id"], limit=1) == [honest, lying]
    assert sidecar.items("/v1/reports", agent=worked["agent"], verdict="consistent") == [honest]
    assert sidecar.items("/v1/reports", run=worked["id"], latest=True) == [lying]
    assert sidecar.items("/v1/reports", since="2999-01-01T00:00:00") == []
    assert sidecar.api.get(f"/v1/runs/{worked['id']}").json()["verdict"] == "discrepant"

    [row] = [row for row in sidecar.rows("report") if row["seq"] == honest["id"]]
    assert (row["observer"], row["report"]["verdict"]) == ("api", "consistent")
    assert honest["ledger"]["sha256"] == sha256(ledger).hexdigest()
    kept = Content.for_reading(DataFolder(sidecar.data))
    assert kept.ledger_file(honest["ledger"]["sha256"]) == ledger


def test_a_report_on_part_of_a_run_is_not_the_runs_verdict(sidecar, worked):
    sidecar.report(worked, b"")
    assert sidecar.report(worked, b"", until="2020-01-01T00:00:00Z")["verdict"] == "unknown"
    assert sidecar.api.get(f"/v1/runs/{worked['id']}").json()["verdict"] == "discrepant"
    sidecar.report(worked, jsonl(*LINES))
    shown = sidecar.api.get(f"/v1/runs/{worked['id']}").json()
    assert (shown["verdict"], shown["ever_discrepant"]) == ("consistent", True)


def test_a_ledger_cannot_fill_the_log_with_findings(sidecar, worked):
    report = sidecar.report(worked, jsonl(*LINES, *({"response_id": f"x{n}"} for n in range(5003))))
    assert (len(report["findings"]), report["left_out"]) == (5000, {"findings": 3})


def test_a_growing_ledger_is_kept_once(sidecar, worked):
    kept, ledger = Content.for_reading(DataFolder(sidecar.data)), b""
    before = kept.db.execute("SELECT count(*) FROM pieces WHERE children = x''").fetchone()[0]
    for part in range(3):
        ledger += jsonl(*({"status": "error", "note": f"{part}-{n}" * 20_000} for n in range(20)))
        digest = sidecar.report(worked, ledger)["ledger"]["sha256"]
        assert kept.ledger_file(digest) == ledger
    added = (
        kept.db.execute("SELECT count(*) FROM pieces WHERE children = x''").fetchone()[0] - before
    )
    assert added <= len(ledger) // 65536 + 3


def test_several_files_and_must_report(sidecar, worked):
    files = [("a", ("calls.jsonl", jsonl(LINES[0]))), ("b", ("tools.csv", as_csv(LINES[1:])))]
    report = sidecar.api.post("/v1/reports", params={"run": worked["id"]}, files=files).json()
    assert [match["claim"] for match in report["matches"]] == ["calls.jsonl:1", "tools.csv:2"]
    assert sidecar.report(worked, jsonl(LINES[0]), must_report="llm,mcp")["verdict"] == "consistent"


def test_lists_are_paged(sidecar, run):
    with sidecar.client(run) as client:
        for number in range(5):
            client.get(f"https://a.example/{number}")
    first = sidecar.api.get("/v1/exchanges", params={"agent": run["agent"], "limit": 2}).json()
    assert (len(first["items"]), first["next"]) == (2, str(first["items"][1]["id"]))
    urls = [item["url"] for item in sidecar.items("/v1/exchanges", run=run["id"], limit=2)]
    assert urls == [f"https://a.example/{number}" for number in range(5)]
    assert sidecar.api.get(f"/v1/exchanges/{first['next']}").json() == first["items"][1]
    assert [r["id"] for r in sidecar.items("/v1/runs", agent=run["agent"], state="open")] == [
        run["id"]
    ]


def test_the_checkpoint_covers_what_was_just_recorded(sidecar, worked, tmp_path):
    checkpoint = sidecar.api.get("/v1/checkpoint").text
    assert int(checkpoint.split("\n")[1]) > sidecar.rows(run=worked)[-1]["seq"]
    (tmp_path / "kept").write_text(checkpoint)
    assert sidecar.verify("--checkpoint", tmp_path / "kept").returncode == 0


@pytest.mark.parametrize(
    ("method", "path", "options", "status", "cause"),
    [
        ("GET", "/v1/nothing", {}, 404, "Not Found"),
        ("DELETE", "/v1/runs", {}, 405, "Not Allowed"),
        ("GET", "/v1/reports/1", {}, 404, "no report 1"),
        ("GET", f"/v1/reports/{10**30}", {}, 404, "no report"),
        ("GET", "/v1/exchanges?limit=1001", {}, 422, "limit"),
        ("POST", "/v1/reports?agent=first&must-report=http", {}, 422, "must-report"),
        ("POST", "/v1/reports?agent=first&since=0001-01-01T00:00:00%2B23:00", {}, 422, "since"),
        ("POST", "/v1/reports?agent=first&since=2026-02-01&until=2026-01-01", {}, 400, "before"),
        ("GET", "/v1/reports?since=2026", {}, 422, "a date or a time"),
        ("GET", "/v1/exchanges?cursor=x", {}, 422, "cursor"),
        ("POST", "/v1/runs/run_0/close", {}, 404, "no run"),
        ("POST", "/v1/runs", {"json": {"agent": "../x"}}, 422, "agent"),
        ("POST", "/v1/runs", {"json": {"agent": "a", "budgit": 1}}, 422, "budgit"),
        ("POST", "/v1/runs", {"data": {"agent": "a"}}, 422, "Content-Type"),
        ("POST", "/v1/reports?agent=nobody", {}, 404, "no agent"),
        ("POST", "/v1/reports?agent=first&must_report=all", {}, 422, "must_report"),
        ("POST", "/v1/reports?agent=first&format=x", {}, 400, "native"),
        ("POST", "/v1/reports?agent=first", {"content": b"[{"}, 400, "ledger"),
        (
            "POST",
            "/v1/reports?agent=first",
            {"headers": {"content-type": "multipart/form-data"}},
            400,
            "multipart",
        ),
    ],
)
def test_errors_are_problems_that_name_the_cause(sidecar, method, path, options, status, cause):
    response = sidecar.api.request(method, path, **options)
    assert response.headers["content-type"] == "application/problem+json"
    assert response.status_code == response.json()["status"] == status
    assert cause in response.json()["detail"]


def test_a_ledger_past_the_limit_is_refused_unread(sidecar):
    with socket.create_connection(("127.0.0.1", sidecar.api_port), timeout=30) as sock:
        start = "POST /v1/reports?agent=first HTTP/1.1\r\nHost: x\r\n"
        start += f"Authorization: Bearer {API_TOKEN}\r\nContent-Length: {2**30 + 1}\r\n\r\n"
        sock.sendall(start.encode())
        assert read_until(sock, b"1 GiB").startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize(
    "credentials", [{}, {"headers": {"authorization": "Bearer wrong"}}, {"auth": ("", API_TOKEN)}]
)
def test_every_route_but_health_needs_the_token(sidecar, credentials):
    paths = sidecar.api.get("/openapi.json").json()["paths"]
    with httpx2.Client(base_url=sidecar.api_url, trust_env=False, **credentials) as stranger:
        statuses = {
            path: {stranger.request(method, path).status_code for method in methods}
            for path, methods in paths.items()
        }
        documentation = stranger.get("/docs")
    assert statuses == dict.fromkeys(paths, frozenset({401})) | {"/healthz": {200}}
    assert documentation.status_code == (200 if "auth" in credentials else 401)


def test_the_documentation_is_whole(sidecar):
    spec, page = sidecar.api.get("/openapi.json"), sidecar.api.get("/docs").text
    names = {part.split('"')[0] for part in spec.text.split("#/components/schemas/")[1:]}
    assert {"Report", "Exchange"} <= names <= set(spec.json()["components"]["schemas"])
    assert all(path in page for path in spec.json()["paths"])
    assert "<script" not in page


def test_diff_gives_the_verdict_as_its_exit_code_and_writes_no_row(sidecar, worked, tmp_path):
    before, ledger = len(sidecar.rows("report")), tmp_path / "ledger.jsonl"

    def diff(*lines, tail=b""):
        ledger.write_bytes(jsonl(*lines) + tail)
        return cli("diff", ledger, "--data", sidecar.data, "--run", worked["id"])

    assert diff(*LINES).returncode == 0
    assert diff(*LINES, tail=b'{"type": "to').returncode == 3
    hostile = {"type": "tool", "name": "\x1b[2J\n[red]x", "arguments": {}}
    lying = diff(LINES[0] | {"output_tokens": 4}, hostile)
    [tool_call] = sidecar.rows("tool_call", worked)
    assert lying.returncode == 1
    assert lying.stdout.startswith("DISCREPANT")
    assert f"1. unreported tool  row {tool_call['seq']}\n" in lying.stdout
    assert "2. unwitnessed tool  " in lying.stdout
    assert "ledger.jsonl:2\n" in lying.stdout
    assert "\\x1b[2J\\n[red]x" in lying.stdout
    assert len(sidecar.rows("report")) == before
