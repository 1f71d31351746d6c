"""What agents have lately tried, and with what answers: for retries, loops and idempotency keys."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import takewhile

from seamwitness.guards.rules import MAX_REPEATS
from seamwitness.log import rows

_OPERATIONS = 1000
"""An agent's latest, which are all that are remembered."""
_LONGEST_CYCLE = 4
_ISSUED = 256
_SWEEP = 1024
"""New keys between two sweeps of the old."""


@dataclass(slots=True)
class Operation:
    attempts: int = 0
    """Since the last success: those that failed, and the retries that are under way."""
    first: float = 0.0
    last: float = 0.0
    """When one last began, ended or was refused."""
    answer: str | None = None
    repeats: list[tuple[float, float]] = field(default_factory=list)
    """When each began, and how long after the one before. Without a retry rule's failures."""


@dataclass(slots=True)
class Operations:
    by_agent: dict[str, dict[str, Operation]] = field(default_factory=dict)

    def find(self, agent: str, digest: str) -> Operation | None:
        return self.by_agent.get(agent, {}).get(digest)

    def begin(self, agent: str, passage: rows.Passage, now: float) -> None:
        operation = self._touched(agent, passage.operation or "")
        operation.attempts = passage.attempt if passage.attempt > 1 else 0
        pause = max(now - operation.last, 0.0) if operation.repeats else 0.0
        operation.repeats = [*operation.repeats[-MAX_REPEATS:], (now, pause)]
        operation.last = now

    def end(
        self, agent: str, passage: rows.Passage, began: float, answer: str | None, now: float
    ) -> None:
        """`answer` is None after a failure, and empty if it is not known."""
        operation = self._touched(agent, passage.operation or "")
        operation.last = now
        if answer is None:
            if passage.may_fail:
                operation.repeats = [one for one in operation.repeats if one[0] != began]
            if passage.attempt == 1:
                operation.first = operation.first if operation.attempts else began
                operation.attempts += 1
            return
        if passage.may_poll and (not answer or operation.answer not in (None, answer)):
            operation.repeats = operation.repeats[-1:] if answer else []
        operation.attempts, operation.answer = 0, answer

    def refused(self, agent: str, digest: str, now: float) -> None:
        if (operation := self.find(agent, digest)) and operation.attempts:
            operation.last = now

    def _touched(self, agent: str, digest: str) -> Operation:
        own = self.by_agent.setdefault(agent, {})
        operation = own[digest] = own.pop(digest) if digest in own else Operation()
        if len(own) > _OPERATIONS:
            del own[next(iter(own))]
        return operation


@dataclass(slots=True)
class ToolHistory:
    """A run's last tool calls, each with its result, and how long the agent took over it."""

    issued: dict[str, tuple[str, float]] = field(default_factory=dict)
    done: list[tuple[str, float]] = field(default_factory=list)
    refused: str | None = None
    """The operation that last brought one result too many."""

    def issue(self, call: rows.ToolCall, now: float) -> None:
        for name in filter(None, (call.id, call.item_id) if call.id else (call.name,)):
            self.issued[name] = f"{call.name} {call.arguments.digest}", now
        while len(self.issued) > _ISSUED:
            del self.issued[next(iter(self.issued))]

    def answered(self, results: Iterable[rows.ToolResult], now: float) -> list[tuple[str, float]]:
        found = ((self.issued.get(one.id or one.name or ""), one) for one in results)
        return [
            (f"{call[0]} {one.bare or one.digest}", now - call[1]) for call, one in found if call
        ]

    def add(self, results: Iterable[rows.ToolResult], now: float) -> None:
        self.done += self.answered(results, now)
        del self.done[: -_LONGEST_CYCLE * (MAX_REPEATS + 1)]

    def rounds(self, new: list[tuple[str, float]], wait: float) -> int:
        """How often the same few calls have come in a row, with the same results and no waiting."""
        done, most = [*self.done, *new], 0
        for length in range(1, _LONGEST_CYCLE + 1):
            cycle, count = [call for call, _ in done[-length:]], 0
            for end in range(len(done), length - 1, -length):
                round = done[end - length : end]
                if [call for call, _ in round] != cycle or any(t >= wait for _, t in round):
                    break
                count += 1
            most = max(most, count)
        return most


@dataclass(slots=True)
class _Used:
    parameters: str
    time: float
    unsent: int | None
    """The exchange that brought it, for as long as that is the only one."""


@dataclass(slots=True)
class Keys:
    by_rule: dict[str, dict[str, _Used]] = field(default_factory=dict)
    """Oldest first."""

    def conflicts(self, key: rows.IdempotencyKey, now: float) -> bool:
        used = self.by_rule.get(key.rule, {}).get(f"{key.scope} {key.key}")
        return bool(used and used.parameters != key.parameters and now < used.time + key.window)

    def use(self, key: rows.IdempotencyKey, exchange: int, now: float) -> None:
        own, name = self.by_rule.setdefault(key.rule, {}), f"{key.scope} {key.key}"
        if name in own and now < own[name].time + key.window:
            own[name].unsent = None
            return
        own.pop(name, None)
        own[name] = _Used(key.parameters, now, exchange)
        if len(own) % _SWEEP == 0:
            for old in [*takewhile(lambda old: own[old].time + key.window <= now, own)]:
                del own[old]

    def never_sent(self, key: rows.IdempotencyKey, exchange: int) -> None:
        own, name = self.by_rule.get(key.rule, {}), f"{key.scope} {key.key}"
        if name in own and own[name].unsent == exchange:
            del own[name]
