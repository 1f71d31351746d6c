"""Which reports were the first to have a finding, and which of those were announced."""

from dataclasses import dataclass, field
from datetime import datetime

from seamwitness.log import rows


@dataclass(slots=True)
class News:
    time: datetime
    findings: set[str] = field(default_factory=set)


@dataclass(slots=True)
class Announcements:
    since: datetime | None = None
    """When a webhook was first switched on."""
    undelivered: dict[int, News] = field(default_factory=dict)
    """By report. Until a webhook is switched on, that is all of them."""
    agents: dict[str, str | None] = field(default_factory=dict)
    """Whose each finding is that a report ever had, by its id."""
    _report: int = -1

    def apply(self, row: rows.AnyRow) -> None:
        match row:
            case rows.ReportHead():
                self._report = row.seq
            case rows.ReportPart(field="findings"):
                ids = {str(item.get("id")) for item in row.items if isinstance(item, dict)}
                if new := {id for id in ids if id not in self.agents}:
                    self.agents |= dict.fromkeys(new, row.agent)
                    self.undelivered.setdefault(self._report, News(row.time)).findings |= new
            case rows.WebhookStart(since=since):
                self.since = since
                self.undelivered = {n: v for n, v in self.undelivered.items() if v.time >= since}
            case rows.Delivery():
                del self.undelivered[row.report]
