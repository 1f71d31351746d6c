"""What the kernel saw of a cgroup during a run."""

from typing import Literal

from seamwitness.log.rows.base import Digest, Keyer, Part, Row

type Unread = Literal["library", "late", "http2", "not_http", "plain", "lost", "too_large"]
type DropCause = Literal["buffer", "limit", "quota", "sink"]


class OfCgroup(Row, kw_only=True):
    cgroup: str = ""
    """The sink sets it."""


class Tracing(OfCgroup, tag="tracing", kw_only=True):
    alone: bool = False
    """The agent need not use the proxy, and its TLS is read in its processes."""
    direct: list[str] = []
    """What the operator lets it reach unseen."""
    agent_side: bool = False
    """The agent could stop or steer the observer."""
    late: bool = False
    """The run was open before the observer began, or came back."""


class Connection(OfCgroup, tag="connection", kw_only=True):
    """One whose content no observer has. Those that are alike have one row in a run."""

    protocol: Literal["tcp", "udp", "other"]
    address: str
    port: int
    """The agent's own, if it is `inbound`."""
    inbound: bool = False
    from_proxy: bool = False
    """It came from the proxy's machine, and so may be the proxy's own."""
    name: str | None = None
    """As the agent's TLS hello, or its CONNECT, gave it."""
    program: str | None = None
    unread: Unread | None = None
    """Why not, where the observer is `alone`."""
    shared: bool = False
    """It was put to another of the agent's runs, which was open too."""


class Counts(Part, kw_only=True):
    starts: int = 0
    """Of programs."""
    exits: int = 0
    deletions: int = 0
    connections: int = 0
    attempts: int = 0
    """Connections that were tried, and not made."""
    lookups: int = 0
    left: int = 0
    """Processes that were moved out of the cgroup."""


class Trace(OfCgroup, tag="trace", kw_only=True):
    """Its events are its erasable content."""

    counts: Counts
    digest: Digest

    def key_digests(self, key: Keyer) -> None:
        self.digest = key(self.digest)


class Dropped(OfCgroup, tag="dropped", kw_only=True):
    events: int
    cause: DropCause


class Traced(OfCgroup, tag="traced", kw_only=True):
    """The observer was still there when the run closed."""

    behind: bool = False
    """It had not handed in all that it saw."""
    silent: bool = False
    """It saw nothing go to the proxy."""
