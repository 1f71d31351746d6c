"""The steps of a run, whichever sidecar it is in."""

import os
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from seamwitness import addresses, ledgers
from seamwitness.errors import SeamwitnessError
from seamwitness.ledgers import Sources
from seamwitness.ledgers.claims import Unreadable
from seamwitness.ledgers.sources import label
from seamwitness.log.report import Report
from seamwitness.running import clients, terminal
from seamwitness.running.sessions import Seen, Sessions

_SETTLE_SECONDS = 3
"""For the proxy to record how the agent's last connections ended, before the close cuts them."""


class Run(Protocol):
    id: str
    proxy_url: str
    ca: str

    def exchanges(self) -> list[Seen]: ...

    def close(self) -> None: ...

    def judge(self, sources: Sources) -> Report: ...


@dataclass(frozen=True)
class Task:
    command: Sequence[str]
    ledger: Sequence[Path]


@dataclass
class Ending:
    status: int
    """The command's exit code, or minus the signal that it died by."""
    report: Report
    remarks: list[str] = field(default_factory=list)


def conduct(task: Task, open_run: Callable[[], Run]) -> Ending:
    with (
        terminal.catching() as signals,
        tempfile.TemporaryDirectory(prefix="seamwitness-", ignore_cleanup_errors=True) as scratch,
    ):
        ca, telemetry = Path(scratch, "ca.pem"), Path(scratch, "gemini-telemetry.json")
        sessions = None if task.ledger else Sessions(os.environ)
        run = open_run()
        try:
            ca.write_text(run.ca)
            further = clients.telemetry_variables(telemetry) if sessions else {}
            variables = _variables(run.proxy_url, ca, further)
            with terminal.modes_restored():
                status = terminal.run(task.command, variables, signals)
            exchanges = _settled(run)
        finally:
            run.close()
        remarks: list[str] = []
        if sessions:
            sources = _found(sessions, exchanges, telemetry, remarks)
        else:
            sources = _named(task.ledger, remarks)
        return Ending(status, run.judge(sources), remarks)


def _variables(proxy_url: str, ca: Path, further: Mapping[str, str]) -> dict[str, str]:
    kept = {
        name: value
        for name, value in os.environ.items()
        # Our settings hold the API's token. ALL_PROXY would lead some clients around the proxy.
        if not name.startswith("SEAMWITNESS_") and name.upper() != "ALL_PROXY"
    }
    return {**kept, **further, **addresses.agent_variables(proxy_url, ca)}


def _settled(run: Run) -> list[Seen]:
    deadline = time.monotonic() + _SETTLE_SECONDS
    while True:
        exchanges = run.exchanges()
        if time.monotonic() > deadline or not any(exchange.is_open for exchange in exchanges):
            return exchanges
        time.sleep(0.05)


def _found(sessions: Sessions, wire: list[Seen], telemetry: Path, remarks: list[str]) -> Sources:
    told = _collected([telemetry] if telemetry.is_file() else [])
    sources, others = sessions.of_run(wire, told)
    sources.files += told.files
    sources.unreadable += told.unreadable
    if others:
        remarks.append(
            f"Left out {others} other session{'s' * (others > 1)} of the same time,"
            " with no call through this run."
        )
    if not sources.files:
        remarks.append(
            "Found no session of Claude Code, Codex or Gemini CLI for this run."
            " Name any other ledger with --ledger."
        )
    return sources


def _named(paths: Sequence[Path], remarks: list[str]) -> Sources:
    remarks += [f"There is no ledger at {path}." for path in paths if not path.exists()]
    return _collected([path for path in paths if path.exists()])


def _collected(paths: Sequence[Path]) -> Sources:
    """The agent has had these paths to itself, and must not be able to avert its report."""
    odd = [path for path in paths if not (path.is_file() or path.is_dir())]
    try:
        sources = ledgers.collect([path for path in paths if path not in odd])
    except SeamwitnessError as error:
        return Sources(unreadable=[Unreadable("ledger", label(str(error), 300))])
    sources.unreadable += [Unreadable(label(path.name), "is not a regular file") for path in odd]
    return sources
