"""Folds a run's rows into what it did and spent, in bounded room.

`verify` folds signed runs again, in any later version. So this rests on the rows' fields alone and
on no table of APIs, and what it gives for the same rows must never change.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Context, Decimal

import msgspec
from msgspec.structs import replace

from seamwitness.log import rows
from seamwitness.log.fetches import is_fetch

_BYTES_PER_KIND = 5500
"""Of its own, so that a flood of hosts cannot crowd out the tools. All kinds fit into one row."""
_REMEMBERED = 512
"""The last responses, which are counted once however often they are fetched."""
_POINTS = 32
_MOST = (1 << 63) - 1
_EXACT = Context(prec=80)
_AMOUNT = re.compile(r"[0-9]{1,30}(\.[0-9]{1,40})?")
_READS = ("GET", "HEAD", "OPTIONS")
_NO_MODEL = ("mcp", ".count_tokens", ".batch", ".batch_file")
_ORDER = (
    "mcp",
    "tool",
    "provider_tool",
    "agent_mcp",
    "write",
    "refused",
    "read",
    "model",
    "mcp_other",
)


@dataclass(slots=True)
class _Sum:
    calls: int = 0
    input: int = 0
    output: int = 0
    usd: Decimal = Decimal(0)
    unpriced: int = 0

    def add(self, other: "_Sum", sign: int = 1) -> None:
        self.calls += sign * other.calls
        self.input += sign * other.input
        self.output += sign * other.output
        self.usd = _EXACT.fma(sign, other.usd, self.usd)
        self.unpriced += sign * other.unpriced

    @classmethod
    def of(cls, call: rows.Call | None) -> "_Sum":
        if not call:
            return cls(1, unpriced=1)
        own = cls(1, call.input_tokens or 0, call.output_tokens or 0)
        for extra in call.extra_usage:
            own.input += extra.input_tokens or 0
            own.output += extra.output_tokens or 0
        if call.cost and _AMOUNT.fullmatch(call.cost.usd):
            own.usd = Decimal(call.cost.usd)
        else:
            own.unpriced = 1
        return own


@dataclass(slots=True)
class _Response:
    """What was counted of one."""

    spent: _Sum
    tools: set[str]


@dataclass(slots=True)
class _Underway:
    request: rows.Request
    reply: rows.Reply | None = None
    tools: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By position, each with what identifies it across fetches, and its name."""
    results: _Sum | None = None
    """A batch's."""
    carries_calls: bool = False


@dataclass(slots=True)
class Doings:
    began: datetime
    exchanges: int = 0
    incomplete: int = 0
    unparsed: int = 0
    _done: dict[str, rows.Deed] = field(default_factory=dict)
    _room_taken: dict[str, int] = field(default_factory=dict)
    _spent: _Sum = field(default_factory=_Sum)
    _batched: int = 0
    """Requests that were submitted, less the results that came."""
    _underway: dict[int, _Underway] = field(default_factory=dict)
    _responses: dict[str, _Response] = field(default_factory=dict)
    _curve: list[rows.Point] = field(default_factory=list)
    _stride: int = 1
    _steps: int = 0
    _last_step: datetime | None = None

    def apply(self, row: rows.AnyRow) -> None:
        match row:
            case rows.Request():
                self.exchanges += 1
                self._underway[row.seq] = _Underway(row)
                if row.socket in self._underway:
                    self._underway[row.socket].carries_calls = True
            case rows.Response():
                self._end(self._underway.pop(row.exchange), row)
            case rows.ToolCall(partial=False):
                place = f"{row.item} {row.index}"
                self._underway[row.exchange].tools[place] = row.item_id or row.id or place, row.name
            case rows.Reply():
                self._underway[row.exchange].reply = row
            case rows.McpCall(continues=False):
                self._underway[row.exchange].carries_calls = True
                server = self._underway[row.exchange].request.host
                self._count("agent_mcp" if row.observer == "agent" else "mcp", row.name, 1, server)
            case rows.BatchResult():
                underway = self._underway[row.exchange]
                underway.results = underway.results or _Sum()
                if (row.status or 0) < 300 and not (row.call and row.call.error):
                    underway.results.add(_Sum.of(row.call))
            case rows.Refusal():
                self._count("refused", row.host, row.count)

    def deeds(self) -> rows.Deeds:
        """Of the exchanges that have ended, apart from MCP calls, which count at once."""
        total, waiting = self._spent, max(self._batched, 0)
        counts = (total.calls + waiting, total.input, total.output)
        calls, tokens_in, tokens_out = map(_bounded, counts)
        unpriced = _bounded(total.unpriced + waiting)
        curve = list(self._curve)
        if self._last_step and self._steps % self._stride:
            curve.append(self._point(self._last_step))
        done = sorted(self._done.values(), key=lambda d: (_ORDER.index(d.kind), d.name is None))
        return rows.Deeds(
            exchanges=self.exchanges,
            incomplete=self.incomplete,
            unparsed=self.unparsed,
            done=[replace(deed, count=_bounded(deed.count)) for deed in done],
            spent=rows.Spent(calls, tokens_in, tokens_out, _spelled(total.usd), unpriced),
            curve=curve,
        )

    def _end(self, underway: _Underway, end: rows.Response) -> None:
        request = underway.request
        # The sink's own closing row knows nothing of the answer.
        answer = end if end.status or not underway.reply else underway.reply
        self.incomplete += end.outcome == "incomplete" and end.sent and not underway.reply
        self.unparsed += bool(request.unparsed or answer.unparsed)
        call, accepted = answer.call, end.sent and (answer.status or 0) < 300
        api = call.api if call else request.api
        if end.outcome == "refused":
            self._count("refused", request.host)
        elif request.observer == "agent" or underway.carries_calls:
            return
        elif api == "mcp":
            self._count("mcp_other", request.host)
        elif underway.results:
            batch = call.batch.ids[0] if call and call.batch and call.batch.ids else None
            self._batched -= self._answered(underway, batch, underway.results, end.time)
        elif underway.tools or _ran_a_model(api, answer, accepted):
            id = call.response_id if call else None
            if self._answered(underway, id, _Sum.of(call), end.time):
                self._count("model", (call and call.model) or request.model or api, 1, request.host)
                for name, count in call.provider_tools.items() if call else ():
                    self._count("provider_tool", name, count)
        elif end.sent:
            is_write = request.method not in _READS or answer.status == 101
            self._count("write" if is_write else "read", request.host)
            if call and call.batch and call.batch.step == "submit" and accepted:
                self._batched += call.batch.size or 1

    def _answered(self, underway: _Underway, id: str | None, spent: _Sum, time: datetime) -> int:
        """How many of its calls are new."""
        key = f"{underway.request.host} {id}"
        known = self._responses.get(key) if is_fetch(underway.request) else None
        counted = known or _Response(_Sum(), set())
        new = Counter(name for tool, name in underway.tools.values() if tool not in counted.tools)
        for name, count in new.items():
            self._count("tool", name, count)
        counted.tools.update(tool for tool, _ in underway.tools.values())
        before = counted.spent
        if not known or (spent.output, spent.input) > (before.output, before.input):
            self._spent.add(before, -1)
            self._spent.add(spent)
            counted.spent = spent
            self._step(time)
        if id:
            self._responses[key] = counted
            if len(self._responses) > _REMEMBERED:
                del self._responses[next(iter(self._responses))]
        return counted.spent.calls - before.calls

    def _count(
        self, kind: rows.DeedKind, name: str | None, count: int = 1, server: str | None = None
    ) -> None:
        key = f"{kind} {server!r} {name!r}"
        if key not in self._done:
            deed = rows.Deed(kind, name, server, 0)
            taken = self._room_taken.get(kind, 0) + len(msgspec.json.encode(deed)) + 20
            if taken > _BYTES_PER_KIND and (name or server) is not None:
                return self._count(kind, None, count)
            self._done[key], self._room_taken[kind] = deed, taken
        self._done[key].count += count

    def _step(self, time: datetime) -> None:
        self._steps, self._last_step = self._steps + 1, time
        if self._steps % self._stride == 0:
            self._curve.append(self._point(time))
            if len(self._curve) == _POINTS:
                self._curve, self._stride = self._curve[1::2], self._stride * 2

    def _point(self, time: datetime) -> rows.Point:
        total, since = self._spent, (time - self.began) // timedelta(milliseconds=1)
        return rows.Point(since, _bounded(total.input + total.output), _spelled(total.usd))


def _ran_a_model(api: str | None, answer: rows.Answer, accepted: bool) -> bool:
    """A reply that was cut may be billed without saying for what."""
    call = answer.call or rows.Call(api="")
    if call.input_tokens or call.output_tokens or call.extra_usage or call.units or call.cost:
        return True
    if not (api and accepted) or api.endswith(_NO_MODEL) or answer.status == 101:
        return False
    return bool(call.text or call.provider_tools) or not (call.error or call.batch)


def _bounded(count: int) -> int:
    """A server chooses the counts."""
    return min(max(count, 0), _MOST)


def _spelled(usd: Decimal) -> str:
    return f"{usd.normalize(_EXACT):f}"
