"""Which CA signs, and the overlap in which the one before it still counts.

Workers and commands share a record in the CA's folder, under a lock. During an overlap, one CA
signs the leaves and the other vouches for its root, so an agent needs only one of the two.
"""

import fcntl
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from seamwitness import authority, layout
from seamwitness.authority import Chain, Identity, as_pem, from_pem
from seamwitness.errors import SeamwitnessError
from seamwitness.settings import Settings

_MARGIN = timedelta(hours=1)
"""For agents whose clocks are ahead at the overlap's end."""
logger = logging.getLogger(__name__)


class Overlap(msgspec.Struct, frozen=True):
    until: datetime
    previous: str
    """Its chain. Certificates and keys are PEM."""
    bridge: str = ""
    """Shown after the signer's issuers: its root as the other CA signed it, and their issuers."""
    previous_key: str = ""
    """Only if the previous CA has to go on signing."""


class Record(msgspec.Struct, frozen=True):
    current: str
    source: str | None
    """The file of --ca-cert. That key is not copied."""
    overlap: Overlap | None = None

    def running_overlap(self) -> Overlap | None:
        return self.overlap if self.overlap and datetime.now(UTC) < self.overlap.until else None

    def published(self) -> str:
        """The current CA comes first, for programs that read only one certificate."""
        previous = self.overlap.previous if self.overlap else ""
        return as_pem(dict.fromkeys(from_pem(self.current + previous)))


@dataclass(frozen=True)
class Signing:
    record: Record
    current: Identity
    signer: Identity
    bridge: Chain

    def leaf(self, host: str) -> Identity:
        leaf = authority.issue(self.signer, host)
        return Identity(leaf.key, (*leaf.chain, *self.bridge))

    def may_sign_for(self, host: str) -> bool:
        by_signer = self.signer is self.current or authority.may_sign_for(self.signer, host)
        return by_signer and authority.may_sign_for(self.current, host)


def in_words(record: Record) -> str:
    current, overlap = from_pem(record.current), record.overlap
    start = f"the CA is {current[0].subject.rfc4514_string()!a}"
    if not overlap:
        return f"{start}, and agents must trust it"
    until = f"until {overlap.until:%F %R} UTC"
    if overlap.bridge or _share_a_root(current, from_pem(overlap.previous)):
        return f"{start}; {until}, agents may trust it or the old one"
    if overlap.previous_key:
        return f"{start}; neither may vouch for the other, so {until} agents need the old one too"
    return f"{start}; the old key is gone, so agents that trust only the old CA cannot connect"


def record_file(folder: layout.DataFolder) -> Path:
    return folder.ca.with_name("rotation.json")


def read_record(folder: layout.DataFolder) -> Record | None:
    path = record_file(folder)
    try:
        record = msgspec.json.decode(path.read_bytes(), type=Record)
        record.published()
    except FileNotFoundError:
        return None
    except (ValueError, msgspec.DecodeError):
        raise SeamwitnessError(f"{path} is damaged; delete it, which ends any overlap") from None
    return record


def take_up(settings: Settings, held: Signing | None = None) -> Signing:
    """What a worker signs with now. Makes the CA on first use, and publishes ca.pem.

    A CA other than the recorded one starts an overlap. `held` is what the worker had so far,
    which may be the only place where the key before it still is.
    """
    folder, source = settings.folder, str(settings.ca_cert) if settings.ca_cert else None
    with _locked(folder):
        stored = read_record(folder)
        if held and stored and stored.source != source:
            return held  # A proxy with other settings is taking over, and must not be undone.
        ca = _configured(settings)
        overlap = stored.running_overlap() if stored else None
        if stored and stored.current != ca.public_pem():
            if overlap:
                logger.warning("the CA changed again, which ends the overlap that was running")
            previous = from_pem(stored.current)
            known = (held and held.current, _in_folder(folder))
            old = next((one for one in known if one and one.chain == previous), None)
            overlap = _overlap(previous, old, ca, settings.ca_overlap_days)
        record = Record(ca.public_pem(), source, overlap)
        if record != stored:
            _save(folder, record)
        layout.publish(settings.certs / "ca.pem", record.published())
    signer = ca
    if overlap and overlap.previous_key:
        pem, name = overlap.previous_key.encode(), str(record_file(folder))
        signer = Identity.parse(pem, pem, name, name)
    return Signing(record, ca, signer, from_pem(overlap.bridge if overlap else ""))


def rotate(settings: Settings, new: Identity) -> Record:
    """Replace the CA in the data folder."""
    folder = settings.folder
    with _locked(folder):
        stored, old = read_record(folder), _in_folder(folder)
        if stored and stored.source:
            raise SeamwitnessError(
                f"the proxy's CA is --ca-cert {stored.source}; replace that file and its key"
                " while the proxy runs, and it starts the overlap"
            )
        if old and old.chain == new.chain:
            raise SeamwitnessError("that CA is the one in use")
        if stored and (running := stored.running_overlap()) and settings.ca_overlap_days:
            raise SeamwitnessError(
                f"an overlap runs until {running.until:%F %T} UTC; wait, or end it with"
                " `seamwitness ca retire` once every agent has the new ca.pem"
            )
        overlap = _overlap(old.chain, old, new, settings.ca_overlap_days) if old else None
        # In this order, a crash between the two leaves the old CA at work.
        _save(folder, record := Record(new.public_pem(), None, overlap))
        layout.replace(folder.ca, new.pem().encode())
        layout.publish(settings.certs / "ca.pem", record.published())
    return record


def retire(settings: Settings) -> Overlap | None:
    """End the overlap, and give it if there was one."""
    with _locked(settings.folder):
        if not (stored := read_record(settings.folder)):
            return None
        _save(settings.folder, record := Record(stored.current, stored.source))
        layout.publish(settings.certs / "ca.pem", record.published())
    return stored.running_overlap()


def _configured(settings: Settings) -> Identity:
    if settings.ca_cert:
        return authority.load_ca(settings.ca_cert, settings.ca_key)
    layout.secret(settings.folder.ca, lambda: authority.new_ca().pem())
    try:
        return authority.load_ca(settings.folder.ca)
    except authority.ExpiredError as error:
        raise SeamwitnessError(f"{error}; `seamwitness ca rotate` replaces it") from None


def _in_folder(folder: layout.DataFolder) -> Identity | None:
    """One that is expired or damaged can be replaced too, with no overlap."""
    with suppress(FileNotFoundError, SeamwitnessError):
        return authority.load_ca(folder.ca)
    return None


def _overlap(previous: Chain, old: Identity | None, new: Identity, days: float) -> Overlap | None:
    now = datetime.now(UTC)
    until = min(now + timedelta(days=days), authority.ends(previous))
    if until <= now:
        return None
    if old is None or _share_a_root(previous, new.chain):
        return Overlap(until, as_pem(previous))
    # Preferred, since the old key is then no longer needed.
    if bridge := _bridge(new, old, until):
        return Overlap(until, as_pem(previous), bridge)
    return Overlap(until, as_pem(previous), _bridge(old, new, until), old.pem())


def _bridge(signer: Identity, voucher: Identity, until: datetime) -> str:
    """Empty if clients would not take it, as when the voucher's path length forbids it.

    It is the root that is signed, since OpenSSL tries only one of two issuers that it is shown.
    """
    crossed = authority.cross_sign(signer.chain[-1], voucher, until + _MARGIN)
    bridge = (crossed, *voucher.chain[:-1])
    shown = (*signer.chain[:-1], *bridge)
    roots = (signer.chain[-1], voucher.chain[-1])
    return "" if any(authority.chain_problem(signer, shown, r) for r in roots) else as_pem(bridge)


def _share_a_root(one: Chain, other: Chain) -> bool:
    first, second = one[-1], other[-1]
    return first.subject == second.subject and first.public_key() == second.public_key()


def _save(folder: layout.DataFolder, record: Record) -> None:
    layout.replace(record_file(folder), msgspec.json.encode(record))


@contextmanager
def _locked(folder: layout.DataFolder) -> Iterator[None]:
    layout.make_private_folder(folder.ca.parent)
    with folder.ca.with_name("lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
