"""Sends the log to the hub. It remembers nothing: the hub says where to go on."""

from collections.abc import Callable
from contextlib import closing

from seamwitness.fleet import protocol
from seamwitness.fleet.link import Link
from seamwitness.fleet.protocol import Push, Receipt
from seamwitness.log.notes import Checkpoint, row_note
from seamwitness.log.proofs import Proofs
from seamwitness.log.store import Store

_BYTES = 2 << 20
TIMEOUT_SECONDS = 15


class Pusher:
    def __init__(self, link: Link, key: str, open_store: Callable[[], Store]) -> None:
        self.held: int | None = None
        """The rows that the hub last said it has."""
        self.was_full = False
        self._link, self._key, self._open = link, key, open_store

    def behind(self) -> int:
        """By how many rows. Only those that a checkpoint covers can be sent."""
        with closing((store := self._open()).db):
            return (store.checkpoint(None) or (0,))[0] - (self.held or 0)

    def push(self, seconds: float = TIMEOUT_SECONDS) -> Receipt:
        with closing((store := self._open()).db):
            message = push_from(store, self._key, self.held)
        receipt = self._link.ask(protocol.PUSH, message, Receipt, seconds)
        self.held, self.was_full = receipt.size, bool(message.proof)
        return receipt


def push_from(store: Store, key: str, start: int | None) -> Push:
    head = store.newest_checkpoint() or b""
    size = Checkpoint.parse(head).size
    keys = [row_note(body, signature) for seq, body, signature in store.key_rows() if seq < size]
    push, room = Push(key=key, head=head, start=start, key_rows=keys), _BYTES
    if start is None or start > size:
        return push
    for _, body, signature in store.rows(start, min(size - start, protocol.MAX_ROWS)):
        push.rows.append((body, signature))
        if (room := room - len(body)) <= 0:
            break
    end = start + len(push.rows)
    push.checkpoints = store.checkpoints_between(start, end)
    push.proof = Proofs(store).consistency(end, size) if 0 < end < size else []
    return push
