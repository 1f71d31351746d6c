import os
import shutil
import sys
from pathlib import Path

import pytest

needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
NOBODY = 65534


def as_ordinary_user(home):
    """A prefix for a command. It can see Python and this clone, even if they lie in root's home."""
    if os.geteuid():
        return []
    for path in (home, *home.rglob("*")):
        os.chown(path, NOBODY, NOBODY)
    needed = {Path(sys.base_prefix), Path(sys.prefix), Path(__file__).parents[2]}
    closed = {p for path in needed for p in (path, *path.parents) if not p.stat().st_mode & 1}
    prefix = ["bwrap", "--dev-bind", "/", "/", "--cap-add", "ALL"]
    for folder in sorted(closed):
        prefix += ["--tmpfs", folder]
    for path in sorted(path for path in needed if closed.intersection(path.parents)):
        prefix += ["--dir", path, "--bind", path, path]
    return [*prefix, "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
