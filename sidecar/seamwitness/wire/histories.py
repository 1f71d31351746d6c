"""Reads only what is new in a conversation, which each request sends again from its start.

Bytes that begin an earlier request of the same run have been read, and their results are in the
log. So a request with that beginning is read without those turns. It is still hashed whole.
"""

from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from itertools import batched
from typing import TYPE_CHECKING, Any
from zlib import crc32

import msgspec

from seamwitness.log import rows
from seamwitness.wire import canonical
from seamwitness.wire.apis.base import Api
from seamwitness.wire.fields import Fields, Json
from seamwitness.wire.request import RequestFacts

if TYPE_CHECKING:
    from _hashlib import HASH

LONG_BYTES = 16 * 1024
"""A shorter request is quicker read whole."""
_RECENT = 4
"""Turns that stay out of a beginning, since clients move their cache markers among them."""
_MOST_KEPT = 256
_ENDING_BYTES = 256
_BETWEEN = b", \t\r\n"
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_pack = msgspec.msgpack.Encoder(order="sorted").encode


@dataclass(frozen=True, slots=True, eq=False)
class Beginning:
    """A request's bytes up to the start of a turn. It holds none of them."""

    api: Api
    size: int = 0
    digest: bytes = b""
    ending: int = 0
    """A checksum, which spares the hashing for most of those that do not fit."""
    kept: Sequence[int] = ()
    """Starts and ends of what is read each time: all before the first turn, then single turns."""
    turns: "HASH" = field(default_factory=sha256)
    """Of all its turns, however they are spelled."""
    run: str | None = None
    """The one whose log has its results."""

    @property
    def kept_turns(self) -> int:
        return max(len(self.kept) // 2 - 1, 0)


@dataclass(slots=True)
class Reading:
    facts: RequestFacts
    skipped: Beginning | None = None
    following: Beginning | None = None
    """For the next request, once this one's rows are in the log."""


def read(
    whole: Callable[[bytes], RequestFacts], body: bytes, known: Sequence[Beginning]
) -> Reading:
    """`whole` reads a body of this request, which must have no content encoding."""
    view = memoryview(body)
    start, hashed = _longest(view, known)
    if start:
        shorter = b"".join([*(view[a:b] for a, b in batched(start.kept, 2)), view[start.size :]])
        facts = whole(shorter)
        # Whatever is odd about a request is judged on all of it.
        if _api_of(facts) is start.api and len(_turns(facts)) >= start.kept_turns + _RECENT:
            rest = hashed.copy()
            rest.update(view[start.size :])
            facts.row.body = rows.Body(sha256=rest.hexdigest(), size=len(body))
            return Reading(facts, start, _extended(start, hashed, view, shorter, _turns(facts)))
    facts = whole(body)
    if api := _api_of(facts):
        return Reading(facts, None, _extended(Beginning(api), sha256(), view, body, _turns(facts)))
    return Reading(facts)


def digest_of_turns(turns: list[Any], skipped: Beginning | None) -> rows.Digest:
    """The same with and without a beginning that was skipped."""
    if skipped:
        return _with(skipped.turns, turns[skipped.kept_turns :]).hexdigest()
    return _with(sha256(), turns).hexdigest()


def _longest(body: memoryview, known: Sequence[Beginning]) -> "tuple[Beginning | None, HASH]":
    """With the hash so far. However many nearly fit, no byte is hashed twice."""
    best: tuple[Beginning | None, HASH] = None, sha256()
    running, at = sha256(), 0
    likely = (one for one in known if one.ending == _ending(body, one.size))
    for one in sorted(likely, key=lambda one: one.size):
        running.update(body[at : one.size])
        at = one.size
        if running.digest() == one.digest:
            best = one, running.copy()
    return best


def _ending(body: memoryview, size: int) -> int:
    return crc32(body[max(size - _ENDING_BYTES, 0) : size])


def _api_of(facts: RequestFacts) -> Api | None:
    """If its path says which, and every server would read it alike."""
    match, row = facts.match, facts.row
    is_plain = row.api and row.route and facts.has_one_reading and not (row.unparsed or facts.asked)
    return match.api if match and is_plain and _turns(facts) else None


def _turns(facts: RequestFacts) -> list[Any]:
    name = facts.match.api.history if facts.match else None
    turns = facts.value.get(name) if name and isinstance(facts.value, dict) else None
    return turns if isinstance(turns, list) else []


def _extended(
    start: Beginning, hashed: "HASH", body: memoryview, shorter: bytes, turns: list[Any]
) -> Beginning | None:
    """`turns` are those of `shorter`, which is `body` without what `start` lets us skip."""
    assert start.api.history
    first, last = start.kept_turns, len(turns) - _RECENT
    if last <= first or not (places := _places(shorter, start.api.history)):
        return None
    shift = len(body) - len(shorter)
    kept = array("I", start.kept or (0, places[0]))
    for n in range(first, last):
        if n == 0 or _lasts(start.api, turns[n]):
            kept.extend((places[n] + shift, places[n + 1] + shift))
    if len(kept) > 2 * _MOST_KEPT:
        return None
    size = places[last] + shift
    hashed.update(body[start.size : size])
    return replace(
        start,
        size=size,
        digest=hashed.digest(),
        ending=_ending(body, size),
        kept=kept,
        turns=_with(start.turns, turns[first:last]),
    )


def _places(body: bytes, name: str) -> list[int]:
    """Where each turn starts. Nothing if that is in any doubt."""
    try:
        turns = bytes(_members(body)[name])
        sizes = map(len, _items(turns))
    except (ValueError, KeyError, RecursionError):
        return []
    at = body.find(turns)
    # A decoy elsewhere could make other bytes pass for turns that were read.
    return [] if body.find(turns, at + 1) >= 0 else list(_starts(body, at + 1, sizes))


def _starts(body: bytes, at: int, sizes: Iterator[int]) -> Iterator[int]:
    for size in sizes:
        while body[at] in _BETWEEN:
            at += 1
        yield at
        at += size


def _lasts(api: Api, turn: Json) -> bool:
    """Whether later requests' rows depend on it. A result without an id is known by its place."""
    assert api.history
    alone = {api.history: [turn]}
    is_nameless = any(not result.id for result in api.results(alone, Fields()))
    return bool(is_nameless or api.tools(alone) or api.bears_on_later_turns(turn))


def _with(earlier: "HASH", turns: list[Any]) -> "HASH":
    running = earlier.copy()
    for turn in turns:
        try:
            running.update(_pack(turn))
        except (UnicodeEncodeError, OverflowError):  # A lone surrogate, or a huge integer.
            running.update(_pack(canonical.canonical(turn)))
    return running
