"""What a run did and spent, as its closing row states it.

People sign these as part of a frame, so a change to them needs a new version of the frame.
"""

from typing import Literal

from msgspec import Struct, field

type DeedKind = Literal[
    "model", "tool", "provider_tool", "mcp", "agent_mcp", "mcp_other", "write", "read", "refused"
]


class Deed(Struct):
    kind: DeedKind
    name: str | None
    """The model's, the tool's or the host's. None stands for those that found no room."""
    server: str | None
    """For a model or an MCP call: any request can be made to look like one."""
    count: int


class Spent(Struct):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: str = "0"
    """Of the calls whose price is known."""
    unpriced_calls: int = 0


class Point(Struct, array_like=True):
    """What was spent from the run's opening until so many milliseconds later."""

    milliseconds: int
    tokens: int
    usd: str


class Deeds(Struct):
    exchanges: int = 0
    incomplete: int = 0
    unparsed: int = 0
    done: list[Deed] = []
    spent: Spent = field(default_factory=Spent)
    curve: list[Point] = []
