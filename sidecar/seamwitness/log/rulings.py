"""The operator's rules and acknowledgements that are in force."""

from dataclasses import dataclass, field

from seamwitness.log import rows


def who(by: str, token: str | None) -> str:
    return f"{by} (token {token})" if token else by


@dataclass(slots=True)
class Rulings:
    """Of all agents. Mappings are in the log's order."""

    rules: dict[int, rows.Rule] = field(default_factory=dict)
    """By row."""
    acknowledgements: dict[str, rows.Acknowledgement] = field(default_factory=dict)
    """By the finding's id."""
    last: int | None = None
    """The newest row that changed them."""
    _findings: dict[int, str] = field(default_factory=dict)

    def apply(self, row: rows.Ruling) -> None:
        self.last = row.seq
        match row:
            case rows.Rule():
                self.rules[row.seq] = row
            case rows.Acknowledgement():
                self.acknowledgements[row.finding] = row
                self._findings[row.seq] = row.finding
            case rows.Withdrawal(ruling=seq) if seq in self.rules:
                del self.rules[seq]
            case rows.Withdrawal(ruling=seq):
                del self.acknowledgements[self._findings.pop(seq)]

    def in_force(self, seq: int) -> rows.Ruling | None:
        return self.rules.get(seq) or self.acknowledgements.get(self._findings.get(seq, ""))

    def named(self, name: str) -> rows.Rule | None:
        return next((rule for rule in self.rules.values() if rule.name == name), None)
