"""Simulated sidecars: one real log's rows, signed anew under each one's own name and key."""

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from histories import Work, World, with_ids

from seamwitness.fleet.protocol import Push
from seamwitness.log.merkle import Tree, leaf_hash
from seamwitness.log.notes import Checkpoint, Signer, row_note
from seamwitness.log.store import Store

RUN_CALLS, LIARS = 100, 10
"""One run in so many has a false account."""
_RUN = re.compile(rb'"run_[0-9a-f]{4}')


def template(size: int) -> list[bytes]:
    """Runs of model and tool calls, each with its report."""
    work = Work("tools", tools=True)
    with TemporaryDirectory() as scratch:
        world, run = World(Path(scratch)), 0
        while world.writer.size < size:
            work.play(world, calls := range(run * RUN_CALLS, (run + 1) * RUN_CALLS))
            told = calls[1:] if run % LIARS == 0 else calls
            world.report(*(line for n in told for line in with_ids(n, work.reply(n))), record=True)
            world.open_run()
            run += 1
        world.stop()
        with closing((store := Store.for_reading(world.folder.log)).db):
            return [body for _, body, _ in store.rows(0, size)]


def pushes(bodies: list[bytes], number: int, sizes: list[int]) -> Iterator[bytes]:
    """Each as it goes on the wire."""
    signer, tree = Signer.generate(name := f"fleet/{number:04}"), Tree()
    origin = msgspec.json.encode(msgspec.json.decode(bodies[0])["log"])
    own = (
        _RUN.sub(b'"run_%04x' % number, body)
        .replace(origin, b'"%s"' % name.encode())
        .replace(b'"agent":"default"', b'"agent":"agent-%d"' % number)
        for body in bodies
    )
    for size in sizes:
        start, rows = tree.size, [(b, signer.signature(b + b"\n")) for b in islice(own, size)]
        for row in rows:
            tree.append(leaf_hash(row_note(*row)))
        head = Checkpoint(tree.size, tree.root()).sign(signer)
        push = Push(key=signer.verifier.vkey, head=head, start=start, rows=rows)
        push.checkpoints = [head] * bool(rows)
        yield msgspec.msgpack.encode(push)
