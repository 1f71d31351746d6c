"""What a worker tells the sink of a request or a reply, so that the sink need not read either.

Digests are plain here. The sink keys those that go into rows.
"""

from msgspec import Struct, field

from seamwitness.log.rows import Digest

MAX_ACTS = 64
MAX_SHOWN_BYTES = 1 << 20


class Ask(Struct, array_like=True):
    """The most that a model call can take."""

    model: str | None
    tokens: int
    nano_usd: int | None
    is_bounded: bool = True
    """Not so a batch, or a request that cannot be read."""
    is_batch: bool = False


class Act(Struct, array_like=True):
    """A tool call or a request, with the effect and hold rules that it fits."""

    name: str
    """Masked."""
    rules: list[str]
    rpc_id: str | None = None
    tool: str | None = None
    """Its name as a pin has it."""


class Shown(Struct, array_like=True):
    """What a person is shown of a held action, and the digest of all of its bytes."""

    text: str
    digest: Digest


class Item(Struct, array_like=True):
    tool: str | None
    digest: Digest
    text: str
    read_only: bool = False


class Page(Struct, array_like=True):
    """A page of a server's tools, or its instructions."""

    items: list[Item]
    lists_tools: bool
    rpc_id: str | None
    cursor: Digest | None
    """That of the next page."""


class Intent(Struct, array_like=True):
    ask: Ask | None = None
    acts: list[Act] = []
    rules: list[str] = []
    """The other rules that bear on it."""
    operation: Digest | None = None
    keys: list[tuple[str, Digest, Digest]] = []
    """Each idempotency key's rule, its digest, and that of its parameters."""
    endpoint: Digest | None = None
    """Of an MCP server that a pin covers."""
    uses_server: bool = False
    """It calls a tool, or fetches a prompt or a resource."""
    listings: dict[str, Digest | None] = field(default_factory=dict)
    """The cursor of each `tools/list`, by its id."""
    pages: list[Page] = []
    problems: list[tuple[str, str]] = []
    """Rules that cannot be met, each with the reason."""
    shown: Shown | None = None
    dropped: bool = False
    """The reply broke off while it was held back."""
