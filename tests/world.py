"""A log made by the real parsers and the real sink, without sockets, for quick tests."""

import json
from datetime import timedelta

from msgspec.structs import replace

from harness import jsonl
from replies import ASK, mcp_call, mcp_result
from seamwitness import ledgers, times, wire
from seamwitness.api import exchanges
from seamwitness.audit import report_rows
from seamwitness.audit.view import LogView
from seamwitness.diff import Comparison
from seamwitness.ledgers.received import store
from seamwitness.log import rows
from seamwitness.log.content.keys import Key
from seamwitness.settings import Settings
from seamwitness.sink import messages as m
from seamwitness.sink.lifecycle import Lifecycle
from seamwitness.sink.sessions import ApiSession, ProxySession
from seamwitness.sink.writer import Writer
from seamwitness.wire import canonical
from seamwitness.wire.apis.mcp.conversation import McpConversation
from seamwitness.wire.masking import Masker
from seamwitness.wire.sockets import open_socket


class World:
    """The agent `default` is at work, in `run`."""

    def __init__(self, folder, spot_percent=0):
        self.settings = Settings(
            data=folder / "data", certs=folder / "certs", spot_percent=spot_percent
        )
        self.folder = self.settings.folder
        self.writer = Writer(self.folder)
        self.lifecycle = Lifecycle(self.writer, self.settings)
        self.operator = ApiSession(self.writer, self.lifecycle)
        self._readers = {}
        self.lifecycle.on_cut = lambda cut: [self.proxy.exchanges.pop(id, None) for id in cut]
        self.start_worker()
        self.open_run()

    def start_worker(self):
        self.proxy = ProxySession(self.writer, self.lifecycle, self.settings)
        self.proxy.handle(m.Hello("test", "", None))

    def open_run(self, **charter):
        asked = m.OpenRun("default", "token", charter=rows.Charter(**charter))
        self.run = self.operator.handle(asked).run
        return self.run

    def close_run(self):
        self.operator.handle(m.CloseRun(self.run))

    def next_run(self, **charter):
        self.close_run()
        return self.open_run(**charter)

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
        sending=(),
    ):
        """`reply` is JSON, bytes or a list of events. `cut` is a cause, or "open".

        `headers` are the reply's, and `sending` has the request's.
        """
        body = b"" if ask is None else as_bytes(ask)
        facts = wire.read_request(
            method, "https", host, 443, path, list(dict(sending).items()), body
        )
        exchange = self.proxy.handle(m.Open(None, facts.entries)).row
        reader = wire.ReplyReader(facts, status, list(dict(headers).items()))
        self._readers[exchange] = reader
        self.feed(exchange, reply)
        if cut == "open":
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
        self.add(exchange, *reader.entries, response)
        return exchange

    def feed(self, exchange, reply):
        """More of a reply that is still open."""
        reader = self._readers[exchange]
        reader.feed(b"".join(reply) if isinstance(reply, list) else as_bytes(reply))
        self.add(exchange, *reader.entries)
        reader.entries.clear()

    def begin(self, *made, by_agent=False):
        """Opens an exchange with rows made by hand, or with entries."""
        return self.proxy.handle(m.Open(None, list(map(_entry, made)), by_agent)).row

    def add(self, exchange, *made):
        if made:
            assert self.proxy.handle(m.Append(exchange, list(map(_entry, made)))) == m.Done()

    def socket(self, host="api.openai.com", path="/v1/responses"):
        facts = wire.read_request("GET", "https", host, 443, path, [], b"")
        return Channel(self, open_socket(facts, path), self.begin(*facts.entries), host)

    def wrapper(self, server="files", session="one"):
        """What `mcp wrap` records of a stdio server."""
        template = request(
            "POST", server, scheme="stdio", port=0, session=canonical.digest(session)
        )
        return Channel(self, McpConversation(template, f"stdio://{server}", Masker()))

    def inbox(self):
        """Where the proxy would put what the agent hands over now."""
        told = self.proxy.handle(m.Receive(None))
        return store.Inbox(self.folder.received / told.agent, Key(told.key), told.runs)

    def view(self):
        self.lifecycle.flush()
        return LogView(self.folder).current()

    def mcp(self, name, text="done", extra=(), status=200, **arguments):
        reply = mcp_result(text, **dict(extra)) if status == 200 else b""
        ask = mcp_call(name, **arguments)
        return self.call(reply, ask, host="tools.example", path="/mcp", status=status)

    def report(
        self, *lines, files=(), run=None, close=True, record=False, later=0, scope=None, **terms
    ):
        """The ledger is `lines`, or `files`: bytes by name. `later` is in seconds."""
        if close:
            self.close_run()
        files = dict(files) or {"l": jsonl(*lines)}
        ledger = ledgers.read(ledgers.Sources([ledgers.Source(*file) for file in files.items()]))
        now = times.now() + timedelta(seconds=later)
        with self.view() as view:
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


class Channel:
    """Both sides of a socket, or of a stdio server."""

    def __init__(self, world, conversation, socket=None, host=None):
        self.exchange = socket
        self._world, self._conversation, self._calls = world, conversation, {None: socket}
        self._peer = rows.Peer(address="192.0.2.1:443", server_name=host) if host else None

    def client(self, *messages, kind="text"):
        self._say("client", kind, messages)

    def server(self, *messages, kind="text"):
        self._say("server", kind, messages)

    def close(self, cause="client"):
        self._conversation.end(cause)
        self._commit()
        if self.exchange:
            row = rows.Response(status=101, outcome="complete", peer=self._peer)
            self._world.add(self.exchange, row)

    def _say(self, sender, kind, messages):
        for message in messages:
            self._conversation.message(sender, kind, as_bytes(message))
            self._commit()

    def _commit(self):
        for call, entries in self._conversation.steps:
            for entry in entries:
                if isinstance(entry.row, rows.Answer):
                    entry.row.peer = self._peer
            if isinstance(entries[0].row, rows.Request):
                entries[0].row.socket = self.exchange
                self._calls[call] = self._world.begin(*entries, by_agent=not self.exchange)
            else:
                self._world.add(self._calls[call], *entries)
        self._conversation.steps.clear()


def request(method, host, **fields):
    """A request row made by hand."""
    usual = {"scheme": "https", "port": 443, "target": "0", "body": rows.Body(sha256="0", size=50)}
    return rows.Request(method=method, host=host, **usual | fields)


def _entry(made):
    return made if isinstance(made, rows.Entry) else rows.Entry(made)


def as_bytes(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def says(report):
    """Findings as "kind subject [field]", then gaps as "gap rule"."""
    findings = [" ".join(filter(None, (f.kind, f.subject, f.field))) for f in report.findings]
    return findings + [f"gap {note.rule}" for note in report.unknown]


def rules(report):
    return [note.rule for note in report.explained]


def shown(world):
    """Its MCP calls, as the API has them."""
    with world.view() as view:
        history = view.history("default")
        seen = [exchanges.exchange(e, view.content, history.mcp) for e in view.traffic]
    return [call for one in seen if one.call for call in one.call.mcp_calls]
