"""Keeps the operator's files from the agent."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from seamwitness import layout, policies
from seamwitness.audit import outputs
from seamwitness.errors import SeamwitnessError
from seamwitness.log.report import Report
from seamwitness.running import defaults
from seamwitness.running.sandbox import Sandbox
from seamwitness.settings import CONFIG_FILE, SECRETS, Settings


def sandbox_for(settings: Settings, config: Path | None) -> Sandbox:
    # Hidden even when another is in use: it holds the keys and rows of other runs. And it is made,
    # or the agent could make it, with keys that it knows.
    with suppress(OSError):
        layout.make_private_folder(defaults.data_folder())
    hidden, fixed = [settings.data, defaults.data_folder()], [settings.certs / "log.vkey"]
    for name, value in settings:
        if isinstance(value, Path) and value.is_file():
            # A certificate's file may hold its key.
            is_secret = name in SECRETS or name.endswith(("_key", "_cert", "_key_file"))
            (hidden if is_secret else fixed).append(value)
    hidden += filter(Path.is_file, policies.key_files(settings.policy))
    for file in filter(Path.is_file, {config or CONFIG_FILE, CONFIG_FILE}):
        text = file.read_text(errors="replace").replace("-", "_")  # Comments too.
        (hidden if any(name in text for name in SECRETS) else fixed).append(file)
    return Sandbox(hidden, [*fixed, settings.certs / "ca.pem"])


@contextmanager
def against_new_settings(remarks: list[str]) -> Iterator[None]:
    """A missing file cannot be mounted read-only, and the next command would obey a new one."""
    file = CONFIG_FILE.absolute()
    before = os.path.realpath(file) if file.exists() else None
    try:
        yield
    finally:
        if os.path.lexists(file) and os.path.realpath(file) != before:
            remarks.append(f"A settings file appeared during the run; it is now {_aside(file)}.")


def saver(file: Path) -> Callable[[Report], None]:
    """Through a symlink of the agent's, we would write where it cannot: over the log, say.

    A FIFO or a folder in the file's place would keep us from saving it at all.
    """
    outputs.form_of(file)

    def leads_to() -> tuple[Path, bool]:
        return file.resolve(), file.is_file() or not file.exists()

    folder, place = file.parent.resolve(), leads_to()

    def save(report: Report) -> None:
        if file.parent.resolve() != folder:
            raise SeamwitnessError(f"the report is not saved: {file.parent} now leads elsewhere")
        if leads_to() != place and os.path.lexists(file):
            _aside(file)
        outputs.save(report, file)

    return save


def _aside(file: Path) -> str:
    return file.rename(f"{file}.untrusted-{secrets.token_hex(4)}").name
