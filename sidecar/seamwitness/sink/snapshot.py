"""The state and the tree at one checkpoint, so that a large log starts without a replay.

The file is a signed note, an empty line, and the JSON whose digest the note has. The note's first
line has a space, which no origin has, and is not JSON: it is neither a checkpoint nor a row.
"""

import logging
from dataclasses import replace
from functools import cache
from hashlib import sha256

import msgspec

from seamwitness import __version__, layout
from seamwitness.errors import describe
from seamwitness.log.keyring import Keyring
from seamwitness.log.merkle import Tree
from seamwitness.log.notes import Checkpoint, NoteError, Signer
from seamwitness.log.store import Store
from seamwitness.runs.state import OpenRun, State

LARGE = 100_000
"""A smaller log has no snapshot, and is verified whole at each start."""
EVERY = 50_000
"""Rows between snapshots, which is about what a start after a crash has to replay."""
logger = logging.getLogger(__name__)


class UnusableError(Exception):
    """Says why, to follow "the snapshot"."""


class _Contents(msgspec.Struct):
    size: int
    peaks: list[bytes]
    state: State


class Keeper:
    """Writes one at the first checkpoint, after a rotation, every so often, and at the last."""

    def __init__(self, folder: layout.DataFolder, tree: Tree, state: State) -> None:
        self._folder, self._tree, self._state = folder, tree, state
        self._size = 0
        self._signer: Signer | None = None

    def at_checkpoint(self, signer: Signer, *, last: bool = False) -> None:
        size = self._tree.size
        is_due = signer is not self._signer or size >= self._size + (1 if last else EVERY)
        if is_due and size >= LARGE:
            self._size, self._signer = size, signer
            _write(self._folder, signer, self._tree, self._state)


def _write(folder: layout.DataFolder, signer: Signer, tree: Tree, state: State) -> None:
    """It is a short cut, so a failure stops nothing."""
    contents = msgspec.json.encode(_Contents(tree.size, tree.peaks, _unlinked(state)))
    text = _text(signer.verifier.name, contents)
    try:
        layout.replace(folder.snapshot, b"\n".join([text, signer.signature(text), contents]))
    except OSError as error:
        logger.warning("cannot write a snapshot (%s); the next start is slower", describe(error))


def read(folder: layout.DataFolder, store: Store, keyring: Keyring) -> tuple[Tree, State]:
    try:
        note, _, contents = folder.snapshot.read_bytes().rpartition(b"\n")
        # Whoever has a key that was rotated away must have no say in the state.
        text = keyring.current.open(note)
    except OSError as error:
        raise UnusableError(f"cannot be read ({error.strerror})") from None
    except NoteError:
        raise UnusableError("is not signed by the log's current key") from None
    if text != _text(keyring.name, contents):
        raise UnusableError("is damaged, or of another version")
    try:
        found = msgspec.json.decode(contents, type=_Contents)
        tree, signed = Tree(found.size, found.peaks), store.checkpoint(found.size)
        if not signed or keyring.open_checkpoint(signed[1]) != Checkpoint(tree.size, tree.root()):
            raise UnusableError("is of a checkpoint that the log does not have")
    except (NoteError, msgspec.DecodeError) as error:
        raise UnusableError(f"does not fit the log ({error})") from None
    return tree, _linked(found.state)


def _text(origin: str, contents: bytes) -> bytes:
    return f"seamwitness snapshot\n{origin}\n{_form()}\n{sha256(contents).hexdigest()}\n".encode()


@cache
def _form() -> str:
    """With the version, since the same fields may come of another fold."""
    schema = msgspec.json.schema(_Contents, schema_hook=lambda _: {"type": "any"})
    return f"{__version__} {sha256(msgspec.json.encode(schema)).hexdigest()}"


def _unlinked(state: State) -> State:
    """JSON would repeat a run, with all its results, wherever it is referred to."""

    def stub(run: OpenRun) -> OpenRun:
        return OpenRun(run.id, run.agent, run.by_operator, run.active)

    return replace(
        state,
        exchanges={n: replace(e, run=stub(e.run)) for n, e in state.exchanges.items()},
        agents={
            name: replace(agent, open_runs={id: stub(run) for id, run in agent.open_runs.items()})
            for name, agent in state.agents.items()
        },
    )


def _linked(state: State) -> State:
    for exchange in state.exchanges.values():
        exchange.run = state.runs[exchange.run.id]
    for agent in state.agents.values():
        agent.open_runs = {id: state.runs[id] for id in agent.open_runs}
    return state
