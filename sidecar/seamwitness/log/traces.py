"""The rows of one cgroup in one run, gathered."""

from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import asdict

from seamwitness.log import rows


@dataclass(slots=True)
class Cgroup:
    began: rows.Tracing
    """The last, if the observer came back."""
    ended: rows.Traced | None = None
    connections: dict[tuple[object, ...], rows.Connection] = field(default_factory=dict)
    """The first of each sort: a sink that was restarted writes them again."""
    drops: list[rows.Dropped] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    traces: list[rows.Trace] = field(default_factory=list)

    def add(self, row: rows.OfCgroup) -> None:
        match row:
            case rows.Tracing():
                self.began = row
            case rows.Connection():
                sort = row.protocol, row.address, row.port, row.inbound, row.name, row.program
                self.connections.setdefault((*sort, row.unread, row.shared), row)
            case rows.Dropped():
                self.drops.append(row)
            case rows.Trace():
                self.counts.update(asdict(row.counts))
                self.traces.append(row)
            case rows.Traced():
                self.ended = row

    @property
    def dropped(self) -> int:
        return sum(row.events for row in self.drops)
