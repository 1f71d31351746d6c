"""The counters by which an excerpt of the log can show that it leaves nothing out.

`agent_seq` numbers an agent's rows. General rows concern every agent and name none, and
`general_seq` says how many of them came before. A tally shows where each agent's rows end.
"""

from base64 import b64encode
from dataclasses import dataclass, field
from typing import Protocol, get_args

import msgspec

from seamwitness.log import merkle, rows

_GENERAL_KINDS = frozenset(
    kind.__struct_config__.tag for kind in get_args(rows.AnyRow.__value__) if kind.general
)


class Counted(Protocol):
    """What the check needs of a row, which may be of a kind that this version does not know."""

    seq: int
    kind: str
    agent: str | None
    agent_seq: int | None
    general_seq: int | None


def is_general(row: Counted) -> bool:
    return row.agent is None and row.general_seq is not None and row.kind != "tally"


@dataclass(slots=True)
class Chains:
    """The sink's side: how far each counter has come."""

    general: int = 0
    ends: dict[str, tuple[int, int]] = field(default_factory=dict)
    """By agent, the count of its rows and the number of the last."""
    tallied: bool = True
    """No agent has had a row since the last tally."""

    def stamp(self, row: rows.Row) -> None:
        row.agent_seq = self.ends.get(row.agent, (0, 0))[0] if row.agent else None
        counts = row.agent or row.general or isinstance(row, rows.Tally)
        row.general_seq = self.general if counts else None

    def apply(self, row: rows.Row) -> None:
        if row.agent and row.agent_seq is not None:
            self.ends[row.agent], self.tallied = (row.agent_seq + 1, row.seq), False
        elif isinstance(row, rows.Tally):
            self.tallied = True
        elif row.general_seq is not None:
            self.general = row.general_seq + 1

    def last_rows(self) -> list[int]:
        return sorted(seq for _, seq in self.ends.values())


class Recount:
    """The verifier's side. A bundle takes the counters on trust; a whole log shows a false one."""

    def __init__(self) -> None:
        self._general = 0
        self._ends: dict[str, tuple[int, int, bytes]] = {}

    def problem(self, row: Counted, leaf: bytes, body: bytes) -> str | None:
        """Takes each row in turn. A wrong counter is named once, and then counted on from."""
        if (agent := row.agent) is not None:
            end = self._ends.get(agent)
            due = end[1] if end else 0
            own = row.agent_seq
            self._ends[agent] = (row.seq, (due if own is None else own) + 1, leaf)
            if own != due:
                return _miscounted(row, "agent_seq", own, due)
        elif row.general_seq is None and row.kind not in _GENERAL_KINDS and row.kind != "tally":
            return None
        due, own = self._general, row.general_seq
        if own is not None:
            self._general = own + (agent is None and row.kind != "tally")
        if own != due:
            return _miscounted(row, "general_seq", own, due)
        return self._false_tally(row, body) if row.kind == "tally" else None

    def _false_tally(self, row: Counted, body: bytes) -> str | None:
        leaves = [leaf for _, _, leaf in sorted(self._ends.values())]
        try:
            tally = rows.decode(body)
        except ValueError:
            return f"row {row.seq} is no tally that can be read"
        assert isinstance(tally, rows.Tally)
        if (tally.agents, tally.root) != (len(leaves), merkle.root_of(leaves)):
            return f"row {row.seq} is a false tally: a bundle could leave out an agent's last rows"
        return None


class _Closing(msgspec.Struct):
    root: object = None


def false_root(seq: int, body: bytes, root: bytes) -> str | None:
    """Takes a `run_closed` row, and the root of those before it."""
    if msgspec.json.decode(body, type=_Closing).root in (None, b64encode(root).decode()):
        return None
    return f"row {seq} closes its run over other rows than those before it"


def _miscounted(row: Counted, name: str, own: int | None, due: int) -> str:
    return f"row {row.seq} has {name} {own} instead of {due}: a bundle could leave rows out"
