"""The rows of one folder in one run, gathered."""

from dataclasses import dataclass, field

from seamwitness.log import rows


@dataclass(slots=True)
class Workspace:
    began: rows.Watching
    ended: rows.Watched | None = None
    changes: dict[tuple[str, ...], tuple[int, rows.FileChange]] = field(default_factory=dict)
    """By their names, each with its row. An observer that lost the sink sends them again."""

    def add(self, row: rows.FileChanges | rows.Watched) -> None:
        if isinstance(row, rows.Watched):
            self.ended = row
        else:
            self.changes.update(((*one.names[:1],), (row.seq, one)) for one in row.changes)


def what(change: rows.FileChange) -> str:
    before, after = change.before, change.after
    if not (before and after):
        return "deleted" if before else "created" if after else "created and deleted"
    differences = {
        "replaced": before.type != after.type,
        "changed": before.type == after.type
        and (before.digest, before.size) != (after.digest, after.size),
        f"mode {before.mode:o} to {after.mode:o}": before.mode != after.mode,
        f"owner {_owner(before)} to {_owner(after)}": _owner(before) != _owner(after),
    }
    return ", ".join(word for word, differs in differences.items() if differs) or "touched"


def _owner(state: rows.FileState) -> str:
    return f"{state.uid}:{state.gid}"
