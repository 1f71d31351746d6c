"""Who may sign receipts: the grants in force, and which changes the sink accepts."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache

from seamwitness.errors import ConflictError, ForbiddenError, NotFoundError, SeamwitnessError
from seamwitness.log import rows
from seamwitness.runs.access import has_expired
from seamwitness.runs.signatures import Passkey, PersonalKey, SshKey, parse_key
from seamwitness.text import typed

MAX_GRANTS = 2000


def name_of(text: str, what: str = "a person's name") -> str:
    return " ".join(typed(text, what, 100).split())


def is_same(one: str, other: str) -> bool:
    return one.casefold() == other.casefold()


@lru_cache(MAX_GRANTS)
def key_of(line: str) -> PersonalKey:
    try:
        return parse_key(line)
    except ValueError as error:
        raise SeamwitnessError(str(error)) from None


@dataclass(slots=True)
class People:
    grants: dict[int, rows.Grant] = field(default_factory=dict)
    """Those not revoked, by row."""

    def apply(self, row: rows.Grant | rows.GrantRevoked) -> None:
        if isinstance(row, rows.Grant):
            self.grants[row.seq] = row
        else:
            self.grants.pop(row.grant, None)

    def in_force(self, agent: str | None, now: datetime) -> list[rows.Grant]:
        grants = (grant for grant in self.grants.values() if grant.agent in (None, agent))
        return [grant for grant in grants if not has_expired(grant, now)]

    def authority(self, receipt: rows.Receipt, now: datetime) -> rows.Grant:
        """The grant of the key that the receipt's signature names. It may yet be a forgery."""
        named = SshKey.named_in(receipt.ssh) if receipt.ssh else None
        grants = self.in_force(receipt.agent, now)
        for grant in sorted(grants, key=lambda grant: grant.seq != receipt.grant):
            key = key_of(grant.key)
            if isinstance(key, Passkey) and receipt.passkey:
                if key.credential == receipt.passkey.credential:
                    return grant
            elif key == named:
                return grant
        which = f"the key {named.fingerprint}" if named else "this passkey"
        raise ForbiddenError(
            f"{which} has no authority to sign for agent {receipt.agent}: no grant names it, or"
            " that was revoked or has expired; `seamwitness person add` gives one"
        )

    def admit(self, grant: rows.Grant, now: datetime) -> None:
        """Tidies it, or raises."""
        key = key_of(grant.key)
        grant.person, grant.key = name_of(grant.person), key.line
        if grant.expires and (grant.expires.tzinfo is None or has_expired(grant, now)):
            raise SeamwitnessError("a grant's expiry must lie in the future")
        for other in self.grants.values():
            theirs = key_of(other.key)
            # Or one person could be two reviewers, or take another's receipts for a forgery.
            if _overlap(key, theirs) and not is_same(other.person, grant.person):
                raise ConflictError(f"row {other.seq} grants this key to {other.person}")
            if theirs == key and other.agent == grant.agent and not has_expired(other, now):
                raise ConflictError(f"row {other.seq} grants this already; revoke it first")
        if len(self.grants) >= MAX_GRANTS:
            raise ConflictError(f"at most {MAX_GRANTS:,} grants may exist; revoke some")

    def find(self, grant: int) -> rows.Grant:
        if grant not in self.grants:
            raise NotFoundError(f"row {grant} is no grant; `seamwitness person list` shows them")
        return self.grants[grant]


def _overlap(one: PersonalKey, other: PersonalKey) -> bool:
    if isinstance(one, Passkey) and isinstance(other, Passkey):
        return one.credential == other.credential or one.spki == other.spki
    return one == other
