"""What the pages need of whatever serves them."""

from typing import NamedTuple, Protocol

from seamwitness.evidence.witnessing.carrier import Witnessing
from seamwitness.log.rows import Role
from seamwitness.review.desk import Desk
from seamwitness.runs.access import ROLES
from seamwitness.sink import messages as m


class Holder(NamedTuple):
    """Of an API token."""

    name: str
    role: Role
    team: str | None = None
    """At a hub, the only one that it may see."""

    def may(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


class Health(NamedTuple):
    problem: str | None
    warnings: list[str]
    vitals: m.Vitals | None
    witnessing: Witnessing


class Backend(Protocol):
    async def holder(self, token: bytes) -> Holder:
        """Raises HTTPException."""

    def desk(self) -> Desk: ...

    def write(self, row: m.SignoffRow) -> int: ...

    def order(self, row: m.OrderRow) -> int: ...

    def flush(self) -> None:
        """Has a checkpoint cover every row, if it can."""

    def health(self) -> Health: ...
