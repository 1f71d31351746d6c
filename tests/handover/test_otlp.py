"""OTLP through the intake."""

import gzip
import json

import httpx2
import pytest
import requests
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.trace import Link, SpanKind

from seamwitness import intake, ledgers

INTAKE = f"http://{intake.HOST}"
JSON, PROTOBUF = ({"content-type": f"application/{kind}"} for kind in ("json", "x-protobuf"))


def received(sidecar, run):
    sources = ledgers.collect_received(sidecar.content(), run["agent"])
    assert sources.unreadable == []
    return {file.name: [*map(json.loads, file.data.splitlines())] for file in sources.files}


def export(service="bot", **span):
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": service}}]}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [span]}]}]}


def spans(lines):
    return [s for line in lines for s in line["resourceSpans"][0]["scopeSpans"][0]["spans"]]


@pytest.mark.parametrize("way", ["http", "https", "base URL"])
def test_the_python_exporters_deliver(sidecar, run, way):
    session = requests.Session()
    session.trust_env = False
    endpoint = intake.otlp_variables(run["proxy_url"])["OTEL_EXPORTER_OTLP_ENDPOINT"]
    if way != "base URL":
        endpoint, session.proxies = f"{way}://{intake.HOST}", {way: run["proxy_url"]}
    options = {"session": session, "certificate_file": str(sidecar.ca)}
    options["compression"] = Compression.Gzip if way == "http" else Compression.NoCompression
    resource = Resource({"service.name": "bot"})
    traces, logs = (
        p(resource=resource, shutdown_on_exit=False) for p in (TracerProvider, LoggerProvider)
    )
    traces.add_span_processor(
        SimpleSpanProcessor(OTLPSpanExporter(f"{endpoint}/v1/traces", **options))
    )
    logs.add_log_record_processor(
        SimpleLogRecordProcessor(OTLPLogExporter(f"{endpoint}/v1/logs", **options))
    )
    tracer = traces.get_tracer("test")
    with tracer.start_as_current_span("outer") as outer:
        ids = outer.get_span_context()
        logs.get_logger("test").emit(body="héllo")
        tracer.start_span("inner", None, SpanKind.CLIENT, {"n": 2**40}, [Link(ids)]).end()
    session.close()

    files = received(sidecar, run)
    trace, span = f"{ids.trace_id:032x}", f"{ids.span_id:016x}"
    inner, last = spans(files["otlp/bot.traces.jsonl"])
    assert (inner["traceId"], inner["parentSpanId"], last["spanId"]) == (trace, span, span)
    assert (inner["kind"], inner["links"][0]["spanId"]) == (3, span)
    assert inner["attributes"] == [{"key": "n", "value": {"intValue": str(2**40)}}]
    [line] = files["otlp/bot.logs.jsonl"]
    [record] = line["resourceLogs"][0]["scopeLogs"][0]["logRecords"]
    assert (record["body"], record["spanId"]) == ({"stringValue": "héllo"}, span)
    assert [row["kind"] for row in sidecar.rows(run=run)] == ["run_opened"]


def test_json_is_kept_as_it_came_and_a_retry_only_once(sidecar, run):
    bodies = [export("../a b", spanId="AAbbCCddEEf=", name="cut \ud83d\n"), export("../a b", new=1)]
    with sidecar.client(run) as client:
        for body in [*bodies, bodies[0]]:
            answer = client.post(
                f"{INTAKE}/v1/traces",
                content=gzip.compress(json.dumps(body, indent=1).encode()),
                headers={
                    "content-type": "application/json; charset=utf-8",
                    "content-encoding": "gzip",
                },
            )
            assert (answer.status_code, answer.json()) == (200, {})
    [(name, lines)] = received(sidecar, run).items()
    assert name == "otlp/___a_b.traces.jsonl"
    assert spans(lines) == [{"spanId": "AAbbCCddEEf=", "name": "cut \ud83d\n"}, {"new": 1}]


def test_metrics_and_empty_exports_are_accepted_and_leave_nothing(sidecar, run):
    with sidecar.client(run) as client:
        for path, body, headers in [
            ("metrics", b'{"resourceMetrics": [{}]}', JSON),
            ("traces", b"", PROTOBUF),
            ("logs", b'{"resourceLogs": [{"scopeLogs": null}]}', JSON),
        ]:
            answer = client.post(f"{INTAKE}/v1/{path}", content=body, headers=headers)
            assert (answer.status_code, answer.content) == (200, b"{}" * (headers is JSON))
            assert answer.headers["content-type"] == headers["content-type"]
    assert not (sidecar.data / "received" / run["agent"]).exists()


GZIP = {**JSON, "content-encoding": "gzip"}
BAD = {
    "cut protobuf": (b"\x0a\x05ab", PROTOBUF, 400, "not an OTLP export"),
    "not JSON": (b"{", JSON, 400, "not an OTLP export"),
    "a list": (b"[]", JSON, 400, "not an OTLP export"),
    "wrong type": (b'{"resourceSpans": [{"scopeSpans": [1]}]}', JSON, 400, "not an OTLP export"),
    "another signal": (b'{"resourceLogs": []}', JSON, 400, "not an OTLP export of traces"),
    "deep": (b'{"a":' * 300 + b"1" + b"}" * 300, JSON, 400, "not an OTLP export"),
    "no type": (b"{}", {}, 400, "Content-Type"),
    "cut gzip": (gzip.compress(b"{}")[:-4], GZIP, 400, "Content-Encoding"),
    "bomb": (gzip.compress(bytes(1 << 20)) * 65, GZIP, 413, "64 MiB"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_export_gets_a_status_in_its_own_type(sidecar, run, case):
    body, headers, status, words = BAD[case]
    with sidecar.client(run) as client:
        answer = client.post(f"{INTAKE}/v1/traces", content=body, headers=headers)
    said = (
        Status.FromString(answer.content).message
        if headers is PROTOBUF
        else answer.json()["message"]
    )
    assert answer.status_code == status and words in said
    assert (received(sidecar, run), len(sidecar.rows("refusal", run))) == ({}, 1)


def test_a_folder_that_cannot_be_written_gives_what_exporters_retry(sidecar, run):
    (sidecar.data / "received").mkdir(exist_ok=True)
    (blocked := sidecar.data / "received" / run["agent"]).touch()
    with sidecar.client(run) as client:
        assert client.post(f"{INTAKE}/v1/traces", json=export()).status_code == 503
        blocked.unlink()
        assert client.post(f"{INTAKE}/v1/traces", json=export()).status_code == 200
    assert len(received(sidecar, run)["otlp/bot.traces.jsonl"]) == 1


def test_nobody_writes_as_another_or_reads(sidecar, run):
    other = {"proxy_url": run["proxy_url"].replace(run["agent"], "first")}
    for who in (None, other):
        with sidecar.client(who) as client:
            assert client.post(f"{INTAKE}/v1/traces", json=export()).status_code == 407
    endpoint = intake.otlp_variables(other["proxy_url"])["OTEL_EXPORTER_OTLP_ENDPOINT"]
    assert httpx2.post(f"{endpoint}/v1/traces", json=export(), trust_env=False).status_code == 401
    with sidecar.client(run) as client:
        assert {client.get(INTAKE + p).status_code for p in ("/v1/traces", "/v1/ledger")} == {400}
    assert received(sidecar, {"agent": "first"}) == received(sidecar, {"agent": "default"}) == {}
