"""The run's ledger: the paths that the operator named, or else the clients' own sessions."""

import os
from collections.abc import Sequence
from pathlib import Path

from seamwitness import ledgers
from seamwitness.errors import SeamwitnessError
from seamwitness.ledgers import Sources
from seamwitness.ledgers.claims import Unreadable
from seamwitness.ledgers.sources import label
from seamwitness.running import clients
from seamwitness.running.earlier import Taken
from seamwitness.running.sessions import Seen, Sessions


class Named:
    def __init__(self, paths: Sequence[Path]) -> None:
        self.variables: dict[str, str] = {}
        self._paths = [path.resolve() for path in paths]
        self._before = _collected(self._present()).files

    def take(self, wire: list[Seen], received: Sources, remarks: list[str]) -> Taken:
        present = self._present()
        remarks += [f"There is no ledger at {path}." for path in self._paths if path not in present]
        now = _collected(present)
        # One that the run left as it was can only be meant as the run's own.
        before = [] if now.files == self._before else self._before
        return Taken(ledgers.joined(now, received), before)

    def _present(self) -> list[Path]:
        return [path for path in self._paths if os.path.lexists(path)]


class Found:
    """Made before the agent starts."""

    def __init__(self, scratch: Path) -> None:
        self._telemetry = scratch.resolve() / "gemini-telemetry.json"
        self._sessions = Sessions(os.environ)
        self.variables = clients.telemetry_variables(self._telemetry)

    def take(self, wire: list[Seen], received: Sources, remarks: list[str]) -> Taken:
        told = ledgers.joined(_collected([self._telemetry] * self._telemetry.exists()), received)
        sessions, others = self._sessions.of_run(wire, told)
        if others:
            remarks.append(
                f"Left out {others} other session{'s' * (others > 1)} of the same time,"
                " with no call through this run."
            )
        if not (sessions.now.files or told.files):
            remarks.append(
                "Found no session of Claude Code, Codex or Gemini CLI for this run, and no OTLP."
                " Name any other ledger with --ledger."
            )
        return sessions + Taken(told)


def _collected(paths: Sequence[Path]) -> Sources:
    """The agent could change these paths, and must not avert its report or read through us."""
    plain = [p for p in paths if p.resolve() == p and (p.is_file() or p.is_dir())]
    try:
        sources = ledgers.collect(plain)
    except SeamwitnessError as error:
        return Sources(unreadable=[Unreadable("ledger", label(str(error), 300))])
    reason = "is a symlink, FIFO, socket or device, which is not opened"
    sources.unreadable += [Unreadable(label(p.name), reason) for p in paths if p not in plain]
    return sources
