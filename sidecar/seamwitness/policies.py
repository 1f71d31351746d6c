"""Policies on disk: the operator's file, and the sink's copy of each one that it took."""

from pathlib import Path

from seamwitness.errors import SeamwitnessError
from seamwitness.guards import policy
from seamwitness.guards.policy import Policy
from seamwitness.guards.rules import Key, of_kind
from seamwitness.layout import DataFolder
from seamwitness.log import rows


def bytes_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(policy.MAX_BYTES + 1)


def load(path: Path) -> Policy:
    return policy.read(bytes_of(path), path)


def in_force(folder: DataFolder, row: rows.Policy | None) -> Policy:
    if not (row and row.sha256):
        return Policy()
    found = load(path := folder.policy(row.sha256))
    if found.sha256 != row.sha256:
        raise SeamwitnessError(f"{path} is not the policy that row {row.seq} names")
    return found


def key_file(policy_file: Path, given: str) -> Path:
    return policy_file.parent / Path(given).expanduser()


def key_files(path: Path | None) -> list[Path]:
    rules = of_kind(Key, load(path).rules.values()) if path else []
    return [key_file(path, rule.file) for rule in rules if path]


def placeholders(path: Path | None, agent: str) -> dict[str, str]:
    """The variables that give this agent placeholders in place of keys."""
    rules = of_kind(Key, load(path).rules.values()) if path else []
    return {
        r.variable: r.stand_in for r in rules if r.variable and r.covers(agent) and not r.observe
    }
