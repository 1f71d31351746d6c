"""What a disk may not hold, worked out from a trace, and what a power cut may do with that.

A kill loses nothing that was written, since the kernel still has it. So the bytes that no sync has
vouched for are spoiled by hand. Those of a sync that failed stay in doubt until they are written
again: Linux marks their pages clean, goes on showing them, and reports the next sync as a success.
"""

import re
from collections import defaultdict

from faults.tracing import SYNCS

WRITES = f"--trace=pwrite64,ftruncate,{','.join(SYNCS)}"
SECTOR = 512


def in_doubt(calls, folder):
    """By file, ranges of bytes."""
    unsynced, dropped = defaultdict(list), defaultdict(list)
    for call in calls:
        if not (file := call.file(folder)):
            continue
        numbers = [int(number) for number in re.findall(r", (\d+)", call.arguments)]
        if call.name == "pwrite64" and call.succeeded:
            written = range(numbers[-1], numbers[-1] + int(call.result))
            unsynced[file].append(written)
            dropped[file] = _without(dropped[file], written)
        elif call.name == "ftruncate" and call.succeeded:
            for ranges in (unsynced, dropped):
                ranges[file] = _without(ranges[file], range(numbers[-1], 2**63))
        elif call.name in SYNCS and not call.fatal:
            flushed = unsynced.pop(file, [])
            dropped[file] += [] if call.succeeded else flushed
    return {
        file: found for file in {*unsynced, *dropped} if (found := unsynced[file] + dropped[file])
    }


def _without(ranges, other):
    parts = [
        (range(own.start, min(own.stop, other.start)), range(max(own.start, other.stop), own.stop))
        for own in ranges
    ]
    return [part for pair in parts for part in pair if part]


def cut(path, ranges, rng):
    with path.open("r+b") as file:
        file.truncate(rng.choice(rng.choice(ranges)))


def garble(path, ranges, rng):
    """One sector. The others arrived."""
    chosen = rng.choice(ranges)
    start = rng.choice(chosen)
    _overwrite(path, start, rng.randbytes(min(SECTOR, chosen.stop - start)))


def zero(path, ranges, rng):
    for each in ranges:
        _overwrite(path, each.start, bytes(len(each)))


def _overwrite(path, start, data):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(data)


def durable_since(calls, folder):
    """By row, when the sync returned that followed its first write. The trace must show data."""
    since, written = {}, set()
    for call in calls:
        if call.file(folder) != "log.db-wal":
            continue
        if call.name in SYNCS and call.succeeded:
            since = dict.fromkeys(written, call.returned) | since
            written.clear()
        written.update(map(int, re.findall(r'\\"seq\\":(\d+),', call.arguments)))
    return since
