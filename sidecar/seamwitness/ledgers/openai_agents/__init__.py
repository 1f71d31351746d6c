"""Traces of the OpenAI Agents SDK: exported spans, or the bodies in which they are uploaded."""

from collections.abc import Iterator
from math import inf
from typing import Any

from seamwitness.ledgers import objects
from seamwitness.ledgers.claims import Account
from seamwitness.ledgers.native import times
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.objects import Json
from seamwitness.ledgers.openai_agents.spans import Spans
from seamwitness.ledgers.sources import Source


def pick(files: list[Source]) -> list[Source]:
    return [
        file
        for file in files
        if any(_is_ours(item) for line in objects.head(file) for _, item in _items("", line))
    ]


def read(files: list[Source], notes: Notes) -> list[Account]:
    spans = Spans(notes)
    lines = (found for file in files for found in objects.each(file, notes, "openai-agents"))
    items = [found for line in lines for found in _items(*line) if _is_ours(found[1])]
    # Which reply a tool's span belongs to rests on their order, which files need not keep.
    for place, item in sorted(items, key=lambda found: _end(found[1])):
        spans.add(place, item)
    account = Account(
        kind="openai-agents", must_report=("llm", "tool", "mcp"), tools_when_done=True
    )
    account.claims, account.sessions = spans.claims(), spans.sums.sessions
    return [account]


def _items(place: str, line: Json) -> Iterator[tuple[str, Any]]:
    if isinstance(line.get("data"), list) and not _is_ours(line):
        yield from ((f"{place}[{index}]", item) for index, item in enumerate(line["data"]))
    else:
        yield place, line


def _end(item: Json) -> float:
    time = times.read(item.get("ended_at"))
    return time.timestamp() if time else -inf


def _is_ours(item: Any) -> bool:
    return isinstance(item, dict) and item.get("object") in ("trace", "trace.span")
