"""Each MCP server's pinned surface, and the changes to it that wait for an operator."""

from dataclasses import dataclass, field
from hashlib import sha256

import msgspec

from seamwitness.log import rows

MAX_TOOLS = 2000
FIRST_SIGHT_SECONDS = 60
"""For the pages of a first list, which a server could otherwise leave open for ever."""
INSTRUCTIONS = "instructions"


def content_owner(server: str) -> str:
    """Definitions outlive the run that first saw them."""
    return f"pin:{server}"


def part_name(tool: str | None) -> str:
    return INSTRUCTIONS if tool is None else f"tool {tool}"


@dataclass(slots=True)
class Part:
    row: int
    tool: str | None
    digest: str | None
    read_only: bool


@dataclass(slots=True)
class Pinned:
    server: rows.Server
    seen: float
    parts: dict[str, Part] = field(default_factory=dict)
    changes: dict[str, Part] = field(default_factory=dict)
    first_listed: float | None = None
    is_listed: bool = False
    """Its tools are past their first sight."""
    by: str | None = None
    """The operator who pinned it. Only then do its hints count."""
    vouched: list[str] = field(default_factory=list)
    """The tools that said that they only read, when that was done."""

    def takes_on_sight(self, name: str, now: float) -> bool:
        if name in self.parts or self.changes or len(self.parts) > MAX_TOOLS:
            return False
        if name == INSTRUCTIONS:
            return self.by is None
        since = now if self.first_listed is None else self.first_listed
        return not self.is_listed and now < since + FIRST_SIGHT_SECONDS

    def shown(self) -> dict[str, Part]:
        """The surface with its changes."""
        return {name: part for name, part in (self.parts | self.changes).items() if part.digest}


def digest(parts: dict[str, Part]) -> str:
    listed = sorted((name, part.digest) for name, part in parts.items())
    return sha256(msgspec.json.encode(listed)).hexdigest()


@dataclass(slots=True)
class Pins:
    servers: dict[str, Pinned] = field(default_factory=dict)

    def at_host(self, server: rows.Server) -> list[Pinned]:
        place = server.host, server.agent
        return [
            one for one in self.servers.values() if (one.server.host, one.server.agent) == place
        ]

    def may_be_new(self, server: rows.Server, now: float) -> bool:
        """Not at a host that was pinned earlier, or a redirect would be a way around its pin."""
        if own := self.servers.get(server.id):
            return bool(own.parts)
        return all(now < other.seen + FIRST_SIGHT_SECONDS for other in self.at_host(server))

    def define(self, row: rows.Definition, now: float) -> None:
        pinned = self.servers.setdefault(row.server.id, Pinned(row.server, now))
        name, part = part_name(row.tool), Part(row.seq, row.tool, row.digest, row.read_only)
        if not row.pinned:
            pinned.changes[name] = part
            return
        pinned.parts[name] = part
        if row.tool is not None and pinned.first_listed is None:
            pinned.first_listed = now

    def rule(self, row: rows.Pin) -> None:
        if not (pinned := self.servers.get(row.server)):
            return
        if row.action == "forget":
            del self.servers[row.server]
        elif row.action == "listed":
            pinned.is_listed = True
        elif row.action == "keep":
            pinned.changes = {}
        else:
            pinned.parts, pinned.changes, pinned.by = pinned.shown(), {}, row.by
            pinned.is_listed = True
            pinned.vouched = [p.tool for p in pinned.parts.values() if p.tool and p.read_only]
