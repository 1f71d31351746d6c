"""What a witness keeps of a signed checkpoint that does not extend the one that it holds.

Anyone who has seen a checkpoint can send it with a wrong proof. So a refusal is called a fork
only if the log's own signatures show it.
"""

import logging
import time
from pathlib import Path

from seamwitness import layout
from seamwitness.evidence.witnessing.protocol import Submission, origin_hash
from seamwitness.log import merkle
from seamwitness.log.cosignatures import SignedCheckpoint

MAX_KEPT = 100
"""Of each kind, for each log. A forked log goes on sending, and the first say it all."""
REPEAT_SECONDS = 60
logger = logging.getLogger(__name__)


def is_fork(held: SignedCheckpoint, refused: Submission) -> bool:
    """Whether the new tree has another root than the held one at the held size."""
    new, proof = refused.checkpoint, refused.proof
    if new.size == held.size:
        return new.root != held.root
    if not 0 < held.size < new.size:
        return False
    ends = merkle.prove_consistency(lambda _, end: end.to_bytes(8), new.size, held.size)
    # The hashes within the old size make up the old root. At a power of two there are none.
    within = [h for h, end in zip(proof, ends, strict=False) if int.from_bytes(end) <= held.size]
    if not within:
        return False
    theirs = within[0]
    for left in within[1:]:
        theirs = merkle.node_hash(left, theirs)
    try:
        merkle.check_consistency(proof, new.size, new.root, held.size, theirs)
    except merkle.ProofError:
        return False
    return theirs != held.root


class Evidence:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._quiet_until: dict[Path, float] = {}
        for kind, count in self.counts().items():
            if count:
                logger.error("ALARM: %s holds evidence of %d refusals", folder / kind, count)

    def counts(self) -> dict[str, int]:
        found = {kind: (self._folder / kind).glob("*/*/request") for kind in ("forks", "unproven")}
        return {kind: len(list(files)) for kind, files in found.items()}

    def keep(self, held: SignedCheckpoint, refused: Submission) -> None:
        new, proven = refused.checkpoint, is_fork(held, refused)
        of_log = self._folder / ("forks" if proven else "unproven") / origin_hash(new.origin)[:16]
        case = of_log / f"{new.size}-{new.root.hex()[:16]}"
        is_new = not (case / "request").exists() and len(list(of_log.glob("*"))) < MAX_KEPT
        # Said before it is written, which may fail.
        if is_new or time.monotonic() >= self._quiet_until.get(of_log, 0):
            self._quiet_until[of_log] = time.monotonic() + REPEAT_SECONDS
            logger.error(
                "ALARM: FORK of %s: it signed %d rows that do not extend the %d cosigned here."
                " The evidence is in %s"
                if proven
                else "ALARM: %s signed %d rows that were not shown to extend the %d cosigned here."
                " Either it forked, or the sender gave a wrong proof. The request is in %s",
                *(new.origin, new.size, held.size, case if is_new else of_log),
            )
        if is_new:
            files = {
                "held.checkpoint": held.note,
                "refused.checkpoint": new.note,
                "request": refused.body,
            }
            for name, data in files.items():
                layout.publish(case / name, data.decode())
