"""A log made by the real parsers and the real sink, without sockets, for quick tests."""

import json
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from harness import jsonl
from replies import ASK, mcp_call, mcp_result
from seamwitness import ledgers, wire
from seamwitness.audit import report_rows
from seamwitness.audit.view import LogView
from seamwitness.diff import Comparison
from seamwitness.log import rows
from seamwitness.settings import Settings
from seamwitness.sink import messages as m
from seamwitness.sink.lifecycle import Lifecycle
from seamwitness.sink.sessions import ApiSession, ProxySession
from seamwitness.sink.writer import Writer


class World:
    """The agent `default` is at work, in `run`."""

    def __init__(self, folder):
        self.settings = Settings(data=folder / "data", certs=folder / "certs")
        self.folder = self.settings.folder
        self.writer = Writer(self.folder)
        self.lifecycle = Lifecycle(self.writer, self.settings)
        self.operator = ApiSession(self.writer, self.lifecycle)
        self.start_worker()
        self.open_run()

    def start_worker(self):
        self.proxy = ProxySession(self.writer, self.lifecycle, self.settings)
        self.proxy.handle(m.Hello("test", "", None))

    def open_run(self):
        self.run = self.operator.handle(m.OpenRun("default", "token")).run
        return self.run

    def close_run(self):
        self.operator.handle(m.CloseRun(self.run))

    def next_run(self):
        self.close_run()
        return self.open_run()

    def stop(self):
        self.proxy.end(clean=True)
        self.lifecycle.stop()

    def call(
        self,
        reply,
        ask=ASK,
        *,
        method="POST",
        host="api.anthropic.com",
        path="/v1/messages",
        status=200,
        headers=(),
        cut=None,
        named=False,
    ):
        """`reply` is JSON, bytes or a list of events. `cut` is a cause, or "open"."""
        body = b"" if ask is None else as_bytes(ask)
        facts = wire.read_request(method, "https", host, 443, path, [], body)
        exchange = self.proxy.handle(m.Open(None, facts.entries)).row
        reader = wire.ReplyReader(facts, status, list(dict(headers).items()))
        reader.feed(b"".join(reply) if isinstance(reply, list) else as_bytes(reply))
        if cut == "open":
            self.proxy.handle(m.Append(exchange, reader.entries))
            return exchange
        complete, summary = reader.end(clean=not cut), reader.summary()
        response = rows.Response(
            status=status,
            outcome="complete" if complete else "incomplete",
            cause=None if complete else cut or "upstream",
            body=summary.body,
            call=summary.call,
            unparsed=summary.unparsed,
            peer=rows.Peer(address="192.0.2.1:443", server_name=host, named=named),
        )
        self.proxy.handle(m.Append(exchange, [*reader.entries, rows.Entry(response)]))
        return exchange

    def mcp(self, name, text="done", extra=(), status=200, **arguments):
        reply = mcp_result(text, **dict(extra)) if status == 200 else b""
        ask = mcp_call(name, **arguments)
        return self.call(reply, ask, host="tools.example", path="/mcp", status=status)

    def report(self, *lines, run=None, close=True, record=False, later=0, scope=None, **terms):
        """`later` is in seconds."""
        if close:
            self.close_run()
        self.lifecycle.flush()
        ledger = ledgers.read(ledgers.Sources([ledgers.Source("l", jsonl(*lines))]))
        now = datetime.now(UTC) + timedelta(seconds=later)
        with LogView(self.folder).current() as view:
            scope = scope or view.scope(None, run or self.run)
            history, salts = view.history("default"), view.salts("default")
        terms = replace(self.settings.terms(), **terms)
        comparison = Comparison(history, salts, ledger, terms, now, scope)
        report = comparison.report(scope)
        if record:
            entries = map(rows.Entry, report_rows.split(report, comparison.learned(scope)))
            sent = m.frame(1, m.AddReport("default", list(entries)))
            report.id = self.operator.handle(m.DECODERS["api"](sent[4:])[1]).row
        return report


def as_bytes(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def says(report):
    """Findings as "kind subject [field]", then gaps as "gap rule"."""
    findings = [" ".join(filter(None, (f.kind, f.subject, f.field))) for f in report.findings]
    return findings + [f"gap {note.rule}" for note in report.unknown]


def rules(report):
    return [note.rule for note in report.explained]
