"""Hands the log over to a new key, and retires old ones."""

from datetime import timedelta
from itertools import pairwise

from seamwitness.log import rows
from seamwitness.sink import messages as m
from seamwitness.sink.writer import Writer

MAX_OVERLAP_DAYS = 365
MAX_OVERLAPS = 4
"""Each is a line on every checkpoint, and witnesses need accept no more than 16."""


def rotate(writer: Writer, overlap_days: float) -> m.Done | m.Denied:
    keyring = writer.keys.keyring
    if not 0 <= overlap_days <= MAX_OVERLAP_DAYS:
        return m.Denied(f"an overlap lasts 0 to {MAX_OVERLAP_DAYS} days")
    if overlap_days and sum(bool(key.overlap_until) for key in keyring.keys) >= MAX_OVERLAPS:
        return m.Denied(
            f"{MAX_OVERLAPS} old keys still sign checkpoints; run `seamwitness key retire` first"
        )
    writer.checkpoint()
    previous = keyring.current.vkey
    row = rows.KeyRotated(
        previous=previous,
        key=writer.keys.make_next().verifier.vkey,
        root=writer.root(),
        overlap_until=writer.clock.now() + timedelta(days=overlap_days),
    )
    number = writer.add(row, "api")
    _retire(writer, [] if overlap_days else [previous], "api")
    return m.Done(number)


def retire(writer: Writer) -> m.Done | m.Denied:
    """Ends every overlap now."""
    old = [key.verifier.vkey for key in writer.keys.keyring.keys if key.overlap_until]
    if not old:
        return m.Denied("no old key still signs; `seamwitness key rotate` replaces the current one")
    return m.Done(_retire(writer, old, "api")[0])


def retire_expired(writer: Writer) -> None:
    """A step of the log's time neither shortens an overlap nor lengthens it."""
    now, old = writer.clock.now(), []
    for key, successor in pairwise(writer.keys.keyring.keys):
        steps = sum(row.step for row in writer.state.clocks.between(successor.start - 1))
        if key.overlap_until and key.overlap_until + timedelta(seconds=steps) <= now:
            old.append(key.verifier.vkey)
    if old:
        _retire(writer, old, "sink")


def _retire(writer: Writer, vkeys: list[str], observer: str) -> list[int]:
    numbers = [writer.add(rows.KeyRetired(key=vkey), observer) for vkey in vkeys]
    writer.checkpoint()
    writer.keys.settle()
    return numbers
