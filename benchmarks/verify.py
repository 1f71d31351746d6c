"""How many rows a second `seamwitness verify` covers, and in how much memory, at two sizes.

python benchmarks/verify.py [SMALL LARGE]
"""

import json
import subprocess
import sys
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

from histories import Work

from seamwitness.layout import DataFolder
from seamwitness.log import proofs, rows
from seamwitness.log.chains import Chains
from seamwitness.log.merkle import Tree, leaf_hash
from seamwitness.log.notes import Checkpoint, Signer, row_note
from seamwitness.log.store import Store

TRAFFIC = {"busy": 1000, "light": 3}
"""Rows to a checkpoint. One call in a quiet second is two to four rows."""


def samples() -> list[rows.AnyRow]:
    """The rows of real calls with tools, as the parsers and the sink make them."""
    with TemporaryDirectory() as scratch:
        Work("tools", tools=True).record(Path(scratch), 500)
        stored = Store.for_reading(DataFolder(Path(scratch) / "data").log).rows()
        found = [rows.decode(body) for _, body, _ in stored]
    return [row for row in found if isinstance(row, rows.Request | rows.Detail)]


def write(folder: Path, some: list[rows.AnyRow], size: int) -> float:
    """One log for each kind of traffic, with the same signed rows. Gives a row's mean size."""
    signer, tree, total = Signer.generate(some[0].log), Tree(), 0
    (folder / "log.vkey").write_text(signer.verifier.vkey)
    stores = {every: Store.for_writing(folder / f"{name}.db") for name, every in TRAFFIC.items()}
    for store in stores.values():
        store.db.execute("PRAGMA synchronous = OFF")
    chains, batch, subtrees, notes = Chains(), [], [], []
    for seq, row in zip(range(size), cycle(some)):
        row.seq = seq
        chains.stamp(row)
        chains.apply(row)
        body = rows.encode(row)
        batch.append((seq, body, signer.signature(body + b"\n")))
        note = row_note(*batch[-1][1:])
        subtrees += proofs.worth_keeping(tree, leaf_hash(note))
        tree.append(leaf_hash(note))
        total += len(note)
        if tree.size == size or any(tree.size % every == 0 for every in stores):
            notes.append((tree.size, Checkpoint(tree.size, tree.root()).sign(signer)))
        if len(batch) == 10_000 or tree.size == size:
            for every, store in stores.items():
                store.append(batch, subtrees)
                for at, note in notes:
                    if at % every == 0 or at == size:
                        store.add_checkpoint(at, note)
            batch, subtrees, notes = [], [], []
    for store in stores.values():
        store.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        store.db.close()
    return total / size


def measure(log: Path, size: int, *flags: str) -> tuple[float, float]:
    """The whole command's CPU seconds and peak MiB."""
    key = log.with_name("log.vkey")
    command = [sys.executable, "-m", "seamwitness", "verify", log, "--key", key, "--json", *flags]
    # A child's peak starts at its parent's, so a small process stands between.
    meter = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "u = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(u.ru_utime + u.ru_stime, u.ru_maxrss / 1024, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", meter, *command], capture_output=True, check=True)
    result = json.loads(done.stdout)
    assert (result["status"], result["rows"]) == ("valid", size), result
    seconds, memory = map(float, done.stderr.split()[-2:])
    return seconds, memory


def main(small: int = 100_000, large: int = 1_000_000) -> None:
    print("| Rows | Traffic | Signatures | CPU seconds | Rows a second | Peak MiB |")
    print("|---|---|---|---|---|---|")
    some = samples()
    for size in (small, large):
        with TemporaryDirectory() as name:
            mean = write(folder := Path(name), some, size)
            cases = [(traffic, ()) for traffic in TRAFFIC]
            cases += [("light", ("--every-signature",))] * (size == small)
            for traffic, flags in cases:
                seconds, memory = measure(folder / f"{traffic}.db", size, *flags)
                print(
                    f"| {size:,} | {traffic} | {'all' if flags else 'by the tree'}"
                    f" | {seconds:.2f} | {size / seconds:,.0f} | {memory:.0f} |",
                    flush=True,
                )
    print(f"A row's note has {mean:.0f} bytes on average. The times include the command's start.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
