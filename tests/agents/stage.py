"""A `World` in which exchanges advance step by step, and which is judged again and again."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from msgspec.structs import replace

import samples
from agents.timeline import cut_by
from seamwitness import ledgers
from seamwitness.audit import report_rows
from seamwitness.audit.view import LogView
from seamwitness.diff import Comparison
from seamwitness.log import rows
from seamwitness.log.report import Scope
from seamwitness.sink import messages as m
from world import Channel, World


def read(files):
    return ledgers.read(ledgers.Sources([ledgers.Source(*file) for file in files.items()]))


@contextmanager
def stage():
    with TemporaryDirectory() as folder:
        made = Stage(Path(folder))
        try:
            yield made
        finally:
            made.stop()


class Stage(World):
    def __init__(self, folder):
        super().__init__(folder)
        self.open = {}
        """By the id of a record that has not ended: the record, and its exchange or socket."""
        self._view, self._terms = None, self.settings.terms()

    def take(self, step):
        record = step.record
        if step.does == "ask":
            self.open[id(record)] = record, self._ask(record)
        elif step.does == "end":
            self.end(record, cut_by(record))
        elif isinstance(channel := self.open[id(record)][1], Channel):
            (channel.client if step.does == "client" else channel.server)(step.data)
        else:
            self.feed(channel, step.data)

    def _ask(self, r):
        if r.get("websocket"):
            return self.socket(urlsplit(r["url"]).hostname, urlsplit(r["url"]).path)
        asked = (r["method"], r["url"], r["request_headers"], samples.body(r, "request"))
        return samples.replay(self, *asked, r["status"], r["response_headers"], b"", cut="open")

    def end(self, record, cut):
        _, exchange = self.open.pop(id(record))
        if isinstance(exchange, Channel):
            exchange.close()
            return
        reader = self._readers.pop(exchange)
        complete, summary = reader.end(clean=not cut), reader.summary()
        response = rows.Response(
            status=record["status"],
            outcome="complete" if complete else "incomplete",
            cause=None if complete else cut or "upstream",
            body=summary.body,
            call=summary.call,
            unparsed=summary.unparsed,
            peer=rows.Peer(address="192.0.2.1:443", server_name=urlsplit(record["url"]).hostname),
        )
        self.add(exchange, *reader.entries, response)

    def hang_up(self):
        for record, _ in list(self.open.values()):
            self.end(record, "client")

    def pause(self):
        """Closes the idle sockets, as the end of a run does."""
        self._paused = [record for record, _ in self.open.values()]
        self.hang_up()

    def resume(self):
        for record in self._paused:
            self.open[id(record)] = record, self._ask(record)

    def history(self):
        """With its salts. One view is kept, so that each row is verified once."""
        self.lifecycle.flush()
        self._view = self._view or LogView(self.folder)
        with self._view.current() as view:
            return view.history("default"), view.salts("default")

    def diff(self, ledger, later=0):
        """As `seamwitness diff --run` does, for each run."""
        history, salts = self.history()
        now = datetime.now(UTC) + timedelta(seconds=later)
        scopes = [Scope(agent="default", run=run) for run in history.runs]
        return [Comparison(history, salts, ledger, self._terms, now, s).report(s) for s in scopes]

    def erase(self, whole_agent):
        assert isinstance(self.operator.handle(m.Erase(self.run)), m.Erased)
        if whole_agent:
            self.operator.handle(m.EraseSalt("default"))

    def _watched(self, files, later):
        history, salts = self.history()
        ledger, heads = read(files), (head.report for head in history.reports)
        if first := next((report for report in heads if report.ledger.claims), None):
            ledgers.pin(ledger, first)
        now = datetime.now(UTC) + timedelta(seconds=later)
        return history, Comparison(history, salts, ledger, replace(self._terms, watched=True), now)

    def outside_runs(self, files, later=0):
        """The report with no run, if the diff job would make one after an erasure."""
        _, comparison = self._watched(files, later)
        return [comparison.report(Scope(agent="default"))] * comparison.finds_outside_runs()

    def job(self, files, later=0):
        """As the diff job does: one comparison for all runs, whose reports are recorded."""
        history, comparison = self._watched(files, later)
        runs = [id for id, run in history.runs.items() if not run.erased]
        reports = [comparison.report(Scope(agent="default", run=run)) for run in runs]
        for report in reports:
            parts = report_rows.split(report, comparison.learned(report.scope))
            sent = m.frame(1, m.AddReport("default", list(map(rows.Entry, parts))))
            self.operator.handle(m.DECODERS["api"](sent[4:])[1])
        return reports
