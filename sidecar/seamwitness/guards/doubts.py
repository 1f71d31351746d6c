"""The effects whose request left, and of which nobody has said that they happened, or did not."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from seamwitness.log import rows

SERVER = "the server"
_FROM_A_GATEWAY = (502, 504)
_ACKNOWLEDGED = 1000
"""The newest that only a server acknowledged. Some APIs answer every request so."""
_SESSIONS = 8


@dataclass(slots=True)
class Doubt:
    id: int
    """Its exchange."""
    agent: str
    run: str | None
    time: datetime
    host: str
    effects: list[rows.Effect]
    state: Literal["underway", "awaited", "in_doubt", "acknowledged"] = "underway"
    """`awaited`: an MCP server will answer on another stream."""
    why: str = ""
    acknowledged_by: str | None = None
    session: str | None = None
    calls: list[str] = field(default_factory=list)
    """The ids of the MCP calls that have no answer."""
    tasks: list[str] = field(default_factory=list)

    @property
    def is_listed(self) -> bool:
        return self.state in ("in_doubt", "acknowledged")


@dataclass(slots=True)
class Doubts:
    open: dict[int, Doubt] = field(default_factory=dict)
    _answerable: dict[str, int] = field(default_factory=dict)
    """By a session and a call's id, or by a task."""
    _streams: dict[int, list[str]] = field(default_factory=dict)
    """The open exchanges that may carry others' answers, with their sessions."""
    _awaited: dict[int, None] = field(default_factory=dict)
    _acknowledged: dict[int, None] = field(default_factory=dict)

    def begin(self, request: rows.Request, effects: list[rows.Effect]) -> None:
        doubt = Doubt(
            request.seq, request.agent or "", request.run, request.time, request.host, effects
        )
        doubt.session = request.session and session_name(request, request.session)
        doubt.calls = [effect.rpc_id for effect in effects if effect.rpc_id]
        self._answerable |= {f"{doubt.session} {call}": doubt.id for call in doubt.calls}
        self.open[doubt.id] = doubt

    def carry(self, row: rows.CarriedEffect) -> None:
        doubt = Doubt(row.seq, row.agent or "", None, row.at, row.host, row.effects, "in_doubt")
        doubt.why = f"it was effect {row.was} of the log before the restore"
        if row.acknowledged_by:
            doubt.state, doubt.acknowledged_by = "acknowledged", row.acknowledged_by
        self.open[doubt.id] = doubt

    def listen(self, row: rows.Row, exchange: int, session: str) -> None:
        known = self._streams.get(exchange, [])
        self._streams[exchange] = [*known[-_SESSIONS:], session_name(row, session)]

    def sessions(self, exchange: int) -> list[str]:
        return self._streams.get(exchange, [])

    def answer(self, result: rows.McpResult) -> None:
        if result.outcome == "cancelled":  # Only a wish: the tool may have run.
            return
        if result.rpc_id is None:
            task = session_name(result, result.task or "")
            if doubt := self.open.get(self._answerable.pop(task, -1)):
                doubt.tasks = [other for other in doubt.tasks if other != task]
                self._review(doubt)
            return
        sessions = self.sessions(result.exchange)
        ids = [result.exchange, *(self._answerable.get(f"{s} {result.rpc_id}") for s in sessions)]
        doubts = (self.open[id] for id in ids if id in self.open)
        if doubt := next((one for one in doubts if result.rpc_id in one.calls), None):
            doubt.calls.remove(result.rpc_id)
            self._unindex(doubt, [f"{doubt.session} {result.rpc_id}"])
            if result.outcome == "task" and result.task:
                doubt.tasks.append(task := session_name(result, result.task))
                self._answerable[task] = doubt.id
            self._review(doubt)

    def end(self, end: rows.Response, status: int | None) -> None:
        sessions = self._streams.pop(end.exchange, ())
        for id in (
            [id for id in self._awaited if self.open[id].session in sessions] if sessions else ()
        ):
            self._doubt(self.open[id], "the stream that was to bring its answer ended")
        if not (doubt := self.open.get(end.exchange)):
            return
        is_mcp = any(effect.rpc_id for effect in doubt.effects)
        if not end.sent or (status and 300 <= status < 500):
            self._drop(doubt)
        elif doubt.calls and status == 202:
            doubt.state, self._awaited[doubt.id] = "awaited", None
        elif doubt.calls or (not is_mcp and (not status or status in _FROM_A_GATEWAY)):
            how = f"status {status}" if status and not end.cause else f"cut by: {end.cause}"
            self._doubt(doubt, f"its answer never came ({how})")
        elif doubt.tasks or (status == 202 and not is_mcp):
            self._server_took(doubt)
        else:
            self._drop(doubt)

    def close_run(self, run: str | None) -> None:
        for id in [id for id in self._awaited if self.open[id].run == run]:
            self._doubt(self.open[id], "its run closed before its answer came")

    def settle(self, row: rows.Settlement) -> None:
        if not (doubt := self.open.get(row.effect)):
            return
        if row.outcome == "acknowledged":
            doubt.state, doubt.acknowledged_by = "acknowledged", row.by
            self._acknowledged.pop(doubt.id, None)
        else:
            self._drop(doubt)

    def _review(self, doubt: Doubt) -> None:
        """After an answer, which may have come late."""
        if doubt.state == "underway" or doubt.calls:
            return
        self._server_took(doubt) if doubt.tasks else self._drop(doubt)

    def _doubt(self, doubt: Doubt, why: str) -> None:
        doubt.state, doubt.why = "in_doubt", why
        self._awaited.pop(doubt.id, None)

    def _server_took(self, doubt: Doubt) -> None:
        doubt.state, doubt.acknowledged_by = "acknowledged", SERVER
        doubt.why = "the server took it on, and has not said what came of it"
        self._awaited.pop(doubt.id, None)
        self._acknowledged[doubt.id] = None
        if len(self._acknowledged) > _ACKNOWLEDGED:
            self._drop(self.open[next(iter(self._acknowledged))])

    def _drop(self, doubt: Doubt) -> None:
        del self.open[doubt.id]
        self._awaited.pop(doubt.id, None)
        self._acknowledged.pop(doubt.id, None)
        self._unindex(doubt, [*doubt.tasks, *(f"{doubt.session} {call}" for call in doubt.calls)])

    def _unindex(self, doubt: Doubt, names: list[str]) -> None:
        for name in names:
            if self._answerable.get(name) == doubt.id:
                del self._answerable[name]


def session_name(row: rows.Row, digest: str) -> str:
    """Neither another agent nor the agent's own side can answer for a call."""
    return f"{row.agent} {row.observer} {digest}"
