"""A second snapshot of 100,000 files with 10 changed, beside `find` with a stat of each."""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import quantiles

from rig import machine

from seamwitness.observers.workspace import observer, snapshot

FOLDERS, FILES, CHANGED, ROUNDS = 2000, 50, 10, 15


def main() -> None:
    with tempfile.TemporaryDirectory(dir=machine.ON_DISK) as root:
        folders = [Path(root, str(n // 40), str(n)) for n in range(FOLDERS)]
        for folder in folders:
            folder.mkdir(parents=True)
            for n in range(FILES):
                (folder / f"file-{n}.txt").write_bytes(os.urandom(200))
        time.sleep(3)  # A file that is younger is hashed every time.
        with observer.opened(Path(root), []) as opened:
            began = time.perf_counter()
            first = snapshot.take(opened.descriptor)
            whole, ratios, finds = time.perf_counter() - began, [], []
            for _ in range(ROUNDS):
                for folder in folders[:CHANGED]:
                    (folder / "file-0.txt").write_bytes(os.urandom(200))
                began = time.perf_counter()
                find = ["find", root, "-printf", r"%s %T@ %m\n"]
                subprocess.run(find, stdout=subprocess.DEVNULL, check=True)
                middle = time.perf_counter()
                touched = {f"0/{n}/file-0.txt" for n in range(CHANGED)}
                changed = snapshot.take(opened.descriptor, first, touched).differing(first)
                ratios.append((time.perf_counter() - middle) / (middle - began))
                finds.append(middle - began)
                if changed != touched:
                    raise SystemExit("it did not find exactly the files that changed")
    low, middle, high = quantiles(ratios)
    print(f"{len(first):,} entries, {ROUNDS} rounds; times that of find")
    print(f"Second snapshot: {middle:.2f} ({low:.2f} to {high:.2f})")
    print(f"First snapshot: {whole / quantiles(finds)[1]:.1f}")


if __name__ == "__main__":
    main()
