"""Compiles the probes. One object fits every kernel of a kind of processor."""

import platform
import shutil
import subprocess
import tempfile
from hashlib import sha256
from pathlib import Path

from seamwitness.errors import SeamwitnessError

SOURCES = Path(__file__).with_name("bpf")
_NEEDS = "`apt install clang libbpf-dev`"


def built() -> Path:
    """Its name has the sources' digest, so an upgrade never loads an older one."""
    digest = sha256(b"".join(path.read_bytes() for path in sorted(SOURCES.glob("*.[ch]"))))
    path = SOURCES / f"probes-{platform.machine()}-{digest.hexdigest()[:16]}.o"
    if not path.exists():
        try:
            with tempfile.TemporaryDirectory(dir=SOURCES) as scratch:
                compile_to(draft := Path(scratch, path.name), platform.machine())
                draft.replace(path)
        except OSError as error:
            raise SeamwitnessError(
                f"cannot write the probes into {SOURCES} ({error.strerror});"
                " run `seamwitness kernel build` as that folder's owner"
            ) from None
    return path


def compile_to(output: Path, machine: str) -> None:
    if not (clang := shutil.which("clang")):
        raise SeamwitnessError(f"the probes must be compiled once, which needs {_NEEDS}")
    # Debian keeps asm/types.h apart for each kind of processor.
    headers = f"/usr/include/{platform.machine()}-linux-gnu"
    flags = ["-target", "bpf", "-O2", "-g", "-Wall", f"-DFOR_{machine}", "-idirafter", headers]
    done = subprocess.run(
        [clang, *flags, "-c", "probes.c", "-o", output], cwd=SOURCES, capture_output=True, text=True
    )
    if done.returncode:
        cause = next((line for line in done.stderr.splitlines() if "error" in line), done.stderr)
        raise SeamwitnessError(f"the probes do not compile ({cause.strip()}); they need {_NEEDS}")
