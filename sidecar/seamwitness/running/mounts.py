"""The sandbox's files: the user's own, without our secrets, and with our code read-only."""

import os
import site
import sys
from collections.abc import Iterable
from pathlib import Path

from seamwitness.errors import SeamwitnessError


def arguments(hidden: Iterable[Path], fixed: Iterable[Path]) -> list[str]:
    """Bubblewrap's. A later mount covers an earlier one."""
    hidden, fixed = _real(hidden), _real([*fixed, *_own_code(), Path("/sys")])
    for path in hidden:
        if _holds_the_agents_own(path):
            raise SeamwitnessError(
                f"--isolate hides {path}, which holds the working or home folder;"
                " give --data a folder of its own"
            )
    fixed = [path for path in fixed if not _is_below(path, [*fixed, *hidden])]
    hidden = [path for path in hidden if not _is_below(path, hidden)]
    found: list[str | Path] = ["--bind", "/", "/"]
    # A mount point cannot be renamed. Any other folder could be, and a forged one put in its place.
    for folder in sorted({parent for path in (*hidden, *fixed) for parent in path.parents[:-1]}):
        if os.access(folder.parent, os.W_OK):
            found += ["--bind", folder, folder]
    for path in fixed:
        found += ["--ro-bind", path, path]
    for path in hidden:
        empty = ["--tmpfs", path, "--remount-ro"] if path.is_dir() else ["--ro-bind", os.devnull]
        found += [*empty, path]
    found += ["--dev", "/dev", "--proc", "/proc"]
    if os.geteuid() == 0:  # Its id alone lets root name a program for the kernel to run outside.
        found += ["--ro-bind", "/proc/sys", "/proc/sys"]
    return [*map(str, found)]


def forget_working_folder() -> None:
    """Under `python -m`, a late import would find a module that the agent left there."""
    sys.path[:] = [entry for entry in sys.path if not _holds_the_agents_own(Path(entry).resolve())]


def _own_code() -> list[Path]:
    """What the sidecar's next process, and the next `seamwitness`, will load."""
    if site.ENABLE_USER_SITE:
        # Otherwise the agent could create it.
        Path(site.getusersitepackages()).mkdir(parents=True, exist_ok=True)
    package, program = Path(__file__).parents[1], Path(sys.argv[0])
    paths = [*map(Path, (*sys.path, sys.prefix, sys.base_prefix, sys.executable))]
    paths += [package, package.parent / "seamwitness_addons", program, program.parent]
    paths += [Path(site.getusersitepackages())]
    return [path for path in _real(paths) if not _holds_the_agents_own(path)]


def _holds_the_agents_own(path: Path) -> bool:
    return any(own.resolve().is_relative_to(path) for own in (Path.cwd(), Path.home()))


def _real(paths: Iterable[Path]) -> list[Path]:
    return sorted({path.resolve() for path in paths if os.access(path, os.F_OK)})


def _is_below(path: Path, others: list[Path]) -> bool:
    return any(parent in others for parent in path.parents)
