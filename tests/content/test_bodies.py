"""The store of whole bodies, without sockets."""

import asyncio
import random
from hashlib import sha256

import pytest

from content import kit
from replies import message, message_events, tool_use
from seamwitness.audit.inspection import Inspector
from seamwitness.log.content import pieces
from seamwitness.log.content.keys import DamagedError
from seamwitness.sink import messages as m
from seamwitness_addons import bodies
from seamwitness_addons.bodies import Body


def made(sent, grain=pieces.FINE):
    """The bytes of chunks and of lists that each body adds."""
    known = set()
    for data in sent:
        tree = pieces.Tree(grain, lambda digest: digest in known or known.add(digest))
        new = tree.feed(data) + tree.root()[1]
        yield sum(len(p.packed) for p in new), sum(len(p.children) for p in new)


@pytest.mark.parametrize(
    "habit", ["appends", "edits the start", "moves cache markers", "drops the oldest"]
)
def test_a_turn_costs_no_more_for_the_history_before_it(habit):
    costs = list(made(kit.histories(160, habit)))
    for kind, most in (0, 1.4), (1, 2.2):  # The history is 4.7 times as long.
        early, late = (sum(cost[kind] for cost in some) for some in (costs[10:50], costs[-40:]))
        assert late < most * early


@pytest.mark.parametrize("grain", [pieces.FINE, pieces.COARSE, pieces.FIXED])
def test_how_bytes_arrive_does_not_change_the_tree(grain):
    rng = random.Random(1)
    data, roots = rng.randbytes(200_000) + bytes(150_000) + b"ab" * 40_000, set()
    for size in (len(data), 65_536, 4_999):
        tree = pieces.Tree(grain, lambda _: False)
        for block in pieces.blocks(data, size):
            tree.feed(block)
            tree.root()
        roots.add(tree.root()[0])
    assert len(roots) == 1


def test_bodies_come_back_and_are_shared_between_workers_and_runs(world):
    rng, worker = random.Random(2), kit.Worker(world)
    sizes = (1, 1024, 1025, 65_536, 65_537, 400_000)
    for data in [*map(rng.randbytes, sizes), bytes(3_000_000)]:
        assert kit.body(world, *worker.keep(data)) == data
    long = rng.randbytes(500_000)
    first, before = worker.keep(long), kit.used(world)
    world.next_run()
    assert kit.body(world, world.run, first[1]) is None
    second = kit.Worker(world).keep(b"edited" + long)
    assert kit.used(world) - before < 40_000

    world.operator.handle(m.Erase(first[0], unjudged=True))
    kit.settle(world)
    assert (kit.body(world, *first), kit.body(world, *second)) == (None, b"edited" + long)
    assert kit.used(world) < before - 400_000


def test_an_endless_stream_is_not_held_and_is_cut_at_the_limit(world, monkeypatch):
    monkeypatch.setattr(bodies, "_REMEMBERED", 5)
    rng, worker = random.Random(3), kit.Worker(world, limit=1_000_000)
    body, sent = Body(worker.bodies, world.run, pieces.COARSE), bytearray()

    async def stream():
        for _ in range(1500):
            body.take(event := rng.randbytes(1000))
            sent.extend(event)
            await body.drain()
            assert sum(map(len, body._waiting)) + len(body._tree._rest) < 2 * bodies.BLOCK_BYTES
        await body.keep(sha256(sent).hexdigest())

    asyncio.run(stream())
    assert len(worker.bodies._sent) + len(worker.bodies._sent_earlier) <= 10
    assert world.writer.content.body(world.run, sha256(sent).hexdigest()).whole.cut
    assert kit.body(world, world.run, sha256(sent).hexdigest()) == sent[:1_000_000]


def test_a_body_that_was_turned_away_does_not_spoil_the_next(world):
    worker, data = kit.Worker(world), random.Random(4).randbytes(300_000)
    world.lifecycle.eraser.is_full = True
    assert kit.body(world, *worker.keep(data)) is None
    world.lifecycle.eraser.is_full = False
    assert kit.body(world, *worker.keep(data)) == data


def test_a_workers_false_tree_is_refused_or_ends_when_it_is_read(world):
    def keep(new, root, size=10):
        whole = pieces.Whole(root.hex(), root, size)
        return world.proxy.handle(m.KeepBodies(world.run, new, [whole]))

    assert isinstance(keep([], bytes(20)), m.Denied)
    root, new = pieces.Tree(pieces.FINE, lambda _: False).root()
    for _ in range(30):  # 2 ** 180 empty chunks.
        children = [root] * 64
        root = pieces.digest_of(pieces.BRANCH, b"".join(children))
        new.append(pieces.Piece(root, children=children))
    lie = pieces.Piece(b"x" * 20, new[0].packed)
    for digest in root, lie.digest:
        assert keep([*new, lie], digest) == m.Done()
        with pytest.raises(DamagedError):
            kit.body(world, world.run, digest.hex())


@pytest.mark.parametrize("cause", ["sidecar", "run_closed", "quota"])
def test_a_response_that_was_cut_without_a_digest_is_not_called_valid(world, cause):
    exchange = world.call(message_events(message("msg_1", tool_use()))[:7], b"asked", cut="open")
    kit.Worker(world).keep(b"asked")
    world.lifecycle.cut([exchange], cause)
    with world.view() as view:
        inspector = Inspector(view, view.exchange(exchange))
    found = inspector.inspect()
    assert [body.status for body in found.bodies] == ["matches", "never_kept"]
    assert found.verdict == "unknown"
