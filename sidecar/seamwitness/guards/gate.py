"""Says which part of a reply must wait for the guards, and what to ask them. For a worker."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from seamwitness.guards import reading, showing, surfaces
from seamwitness.guards.intent import Act, Intent, Page
from seamwitness.guards.pins import MAX_TOOLS
from seamwitness.guards.policy import Policy
from seamwitness.log import rows
from seamwitness.wire import limits
from seamwitness.wire.apis.base import Called
from seamwitness.wire.framings.base import Event, Mark
from seamwitness.wire.readings import readings

HIDING_FAULTS = frozenset(
    {
        *(limits.TOO_LARGE, limits.TOO_MANY, limits.DAMAGED),
        *(limits.NOT_JSON, limits.PARSER_FAILED, limits.BAD_ENCODING),
    }
)
"""Those behind which a client may find what the readers did not."""
_A_MESSAGE = re.compile(rb'\W{0,4096}?\{\s*"')
"""And not what a server prints for people, which clients pass over."""


class Gate:
    def __init__(self, policy: Policy, agent: str, request: rows.Request, target: str) -> None:
        self._policy = policy
        self._bearing = bearing = policy.bearing(agent, request.host, request.port)
        self._endpoint = reading.endpoint(request, target) if bearing.pin else None
        self._pages: list[Page] = []
        self._faults: list[tuple[str, str]] = []
        self._has_failed, self._is_stdio = False, request.scheme == "stdio"
        self._is_mcp = request.method != "GET" or request.api == "mcp"
        """Any other GET is only known to be once its stream names an endpoint."""
        self._biting = [rule for rule in bearing.tools if policy.bites(rule)]
        self.watches_tools = bool(bearing.tools)
        self.withholds_tools = bool(self._biting)
        self.watches_server = bearing.pin is not None
        self.withholds_server = bool(bearing.pin and not bearing.pin.observe)

    @property
    def is_due(self) -> bool:
        """There is something to decide at once."""
        return bool(self._pages or self._faults)

    def must_wait(self, unfinished: Iterable[str]) -> bool:
        """For tool calls that have begun. One without a name yet may be any."""
        fits = (rule.tool.fit for rule in self._biting if rule.tool)
        names = list(unfinished)
        return bool(names) and any(not name or fit(name.strip()) for fit in fits for name in names)

    def guarded(self, entries: Iterable[rows.Entry]) -> list[tuple[Called, list[str]]]:
        """The tool calls among them that rules fit."""
        found = []
        for entry in entries:
            if isinstance(entry, Called) and isinstance(entry.row, rows.ToolCall):
                name = entry.name.strip()
                named = [rule for rule in self._bearing.tools if rule.tool and rule.tool.fit(name)]
                if fitting := reading.fitting_rules(named, lambda: entry.arguments):  # noqa: B023
                    found.append((entry, fitting))
        return found

    def hear_event(self, event: Event) -> None:
        """One of an MCP server's."""
        self._is_mcp |= event.name == b"endpoint"
        if event.value is not Mark.TOO_LARGE:
            self.hear(bytes(event.data))
        elif self._is_mcp:
            self.cannot_read(limits.TOO_LARGE, of_server=True)

    def hear_message(self, data: bytes) -> None:
        """On a socket or on stdio, where MCP is spoken."""
        self._is_mcp = True
        self.hear(data)

    def hear(self, data: bytes) -> None:
        values = readings(data)
        # On stdio, clients differ in what ends a message.
        is_split = self._is_stdio and (values[0] is None or b"\r" in data.strip()) and b"{" in data
        if is_split or (values[0] is None and self._is_mcp and _A_MESSAGE.match(data)):
            self.cannot_read(limits.NOT_JSON, of_server=True)
        elif len(values) > 1 and any(any(surfaces.pages(value)) for value in values):
            self.cannot_read(limits.AMBIGUOUS, of_server=True)
        else:
            self._take(values[0])

    def cannot_read(self, fault: str, of_server: bool) -> None:
        rules = [*filter(None, [self._bearing.pin])] if of_server else self._biting
        if rules and not self._has_failed:
            self._has_failed = not self._policy.bites(rules[0])  # Once is enough, if all goes on.
            self._faults = [(rule.name, f"the reply cannot be judged: {fault}") for rule in rules]

    def intent(self, entries: Sequence[rows.Entry]) -> Intent | None:
        """Of these rows, and of all that was heard since the last."""
        guarded = self.guarded(entries) if self.watches_tools else []
        if not (guarded or self.is_due):
            return None
        intent = Intent(pages=self._pages, problems=self._faults)
        if self._pages and self._bearing.pin:
            intent.rules, intent.endpoint = [self._bearing.pin.name], self._endpoint
        self._pages, self._faults = [], []
        for entry, rules in guarded:
            if isinstance(entry.row, rows.ToolCall):
                entry.row.guarded = any(rule.name in rules for rule in self._biting)
        # A later row of a call replaces the earlier.
        last = {_place(entry.row): (entry, rules) for entry, rules in guarded}.values()
        intent.acts = [Act(getattr(entry.row, "name", ""), rules) for entry, rules in last]
        reading.check_size(intent)
        if holds := reading.hold_rules(self._policy, intent):
            reading.show(intent, holds, lambda: showing.tool_calls([entry for entry, _ in last]))
        return intent

    def _take(self, value: Any) -> None:
        for page in surfaces.pages(value):
            texts = (len(item.text) for item in page.items)
            if len(page.items) > MAX_TOOLS or max(texts, default=0) > surfaces.MAX_TEXT:
                self.cannot_read("it has too many tools, or too long a definition", of_server=True)
            else:
                self._pages.append(page)


def _place(row: rows.AnyRow) -> object:
    return (row.item, row.index) if isinstance(row, rows.ToolCall) else None
