"""What the guards are told of the messages on a WebSocket, or of a stdio server's."""

from collections.abc import Sequence

from seamwitness.guards import answers, reading
from seamwitness.guards.gate import HIDING_FAULTS, Gate
from seamwitness.guards.intent import Intent
from seamwitness.log import rows
from seamwitness.wire import limits
from seamwitness.wire.conversation import Conversation, Kind, Sender, Step
from seamwitness.wire.output_limits import output_limit
from seamwitness.wire.readings import readings
from seamwitness_addons.warden import Warden


class ChannelGuard:
    def __init__(
        self, warden: Warden, agent: str, conversation: Conversation, row: rows.Request, target: str
    ) -> None:
        self._warden, self._agent, self._conversation = warden, agent, conversation
        self._row, self._target = row, target
        self._policy, self._gate = warden.policy, Gate(warden.policy, agent, row, target)
        self._api: str | None = "mcp" if row.scheme == "stdio" else None
        self._speaks_mcp = self._api == "mcp"
        self._requests: dict[int | None, bytes] = {}
        self._heard: list[tuple[Sender, bytes]] = []
        """The MCP messages since the last commit."""
        self._withheld = 0

    @property
    def withholds(self) -> bool:
        return self._gate.must_wait(self._conversation.unfinished_calls())

    @property
    def is_due(self) -> bool:
        return self._gate.is_due

    def hear(self, sender: Sender, kind: Kind, data: bytes, steps: Sequence[Step]) -> None:
        """With the steps that the message began."""
        if self._policy is not self._warden.policy and not self._gate.is_due:
            self._policy = self._warden.policy
            self._gate = Gate(self._policy, self._agent, self._row, self._target)
        for call, entries in steps:
            if isinstance(row := entries[0].row, rows.Request):
                self._api, self._speaks_mcp = row.api, self._speaks_mcp or row.api == "mcp"
                self._requests[call] = data if sender == "client" else b""
        if kind not in ("text", "binary"):
            return
        if self._speaks_mcp and self._conversation.steps:
            self._heard.append((sender, data))
        if sender == "server" and self._speaks_mcp and self._gate.watches_server:
            self._gate.hear_message(data)
        if sender == "server" and self._gate.withholds_tools:
            self._withheld = self._withheld + len(data) if self.withholds else 0
            faults = [limits.TOO_LARGE] * (self._withheld > limits.MAX_VALUE_BYTES)
            for fault in sorted(HIDING_FAULTS.intersection(faults + self._conversation.faults())):
                self._gate.cannot_read(fault, of_server=False)

    def of_request(self, step: Step) -> Intent | None:
        row, data = step.entries[0].row, self._requests.get(step.call, b"")
        assert isinstance(row, rows.Request)
        bearing = self._policy.bearing(self._agent, row.host, row.port)
        if row.api == "mcp" and not (data and bearing.judges_requests):
            return None
        if isinstance(value := readings(data)[0], dict) and row.api != "mcp":
            row.max_output_tokens = output_limit(value)
        sending = reading.Sending(step.entries, value, data, self._target, is_message=True)
        return self._warden.intent(self._agent, sending)

    def of_reply(self, entries: Sequence[rows.Entry]) -> Intent | None:
        return self._gate.intent(entries)

    def instead(self, text: str) -> bytes:
        if self._api != "mcp":
            return answers.as_message(self._api, self._row.host, text)
        errors = (
            answers.rpc_errors(readings(data)[0], text, from_client=sender == "client")
            for sender, data in self._heard
        )
        return next(filter(None, errors), b"")

    def committed(self, instead: bytes | None) -> None:
        """A refused request on stdio is answered by `instead`, which frees its id."""
        if instead and self._heard and self._heard[-1][0] == "client":
            self._conversation.message("server", "text", instead)
            self._conversation.steps.clear()
        self._requests.clear()
        self._heard.clear()
