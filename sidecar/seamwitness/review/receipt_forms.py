"""A receipt as a line for a pull request, and as files for `ssh-keygen -Y verify`."""

import re
from collections import Counter
from collections.abc import Sequence

from seamwitness.audit.outputs.markdown import code
from seamwitness.audit.phrases import count
from seamwitness.errors import SeamwitnessError
from seamwitness.review.receipts import Receipt
from seamwitness.review.wording import joined, label, moment
from seamwitness.runs.frames import Frame
from seamwitness.runs.signatures.ssh import NAMESPACE

DID = {"attest": "Attested", "repudiate": "Repudiated"}


def still_open(frames: Sequence[Frame]) -> str:
    kinds = Counter(item.kind for frame in frames for item in frame.unresolved)
    return joined([count(number, kind) for kind, number in kinds.items()]) or "nothing"


def markdown(receipt: Receipt, frames: Sequence[Frame]) -> str:
    """The verdict is in it, so that a signature cannot pass for a clean run."""
    verdicts = Counter(label(frame) or "no report" for frame in frames)
    if len(frames) == 1:
        what = (
            f"{code(frames[0].run)} ({next(iter(verdicts))}), frame {code(frames[0].digest or '')}"
        )
    else:
        what = f"{len(frames):,} runs ({', '.join(f'{n:,} {v}' for v, n in verdicts.items())})"
    note = f" Note: {code(receipt.note)}" if receipt.note else ""
    return (
        f"**{DID[receipt.stance]}** by {code(receipt.person)} on {moment(receipt.time)}:"
        f" agent {code(receipt.agent)}, {what}; {still_open(frames)} unresolved. {receipt.outcome}"
        f" “{receipt.means}” Receipt {receipt.id} of log {code(receipt.log)}.{note}\n"
    )


def principal(receipt: Receipt) -> str:
    """In `allowed_signers`, spaces, commas and stars have meanings."""
    return re.sub(r"[^\w.@+]+", "_", receipt.person)


def ssh_files(receipt: Receipt, frames: Sequence[Frame]) -> dict[str, bytes]:
    if not receipt.ssh:
        raise SeamwitnessError(f"receipt {receipt.id} was signed with a passkey, not an SSH key")
    signer = f'{principal(receipt)} namespaces="{NAMESPACE}" {receipt.key}\n'
    return {
        "statement.txt": receipt.statement.encode(),
        "statement.txt.sig": receipt.ssh.encode(),
        "allowed_signers": signer.encode(),
        **{f"{frame.run}.json": frame.canonical() for frame in frames},
    }
