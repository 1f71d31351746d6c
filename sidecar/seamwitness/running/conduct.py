"""The steps of a run, whichever sidecar it is in."""

import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from seamwitness import addresses, intake
from seamwitness.ledgers import Sources
from seamwitness.log.report import Report
from seamwitness.running import clients, gathering, terminal
from seamwitness.running.earlier import Taken
from seamwitness.running.sandbox import Sandbox
from seamwitness.running.sessions import Seen

if TYPE_CHECKING:
    from seamwitness.running.kernel import Tracing
    from seamwitness.running.workspace import Observing

_SETTLE_SECONDS = 3
"""For the proxy to record how the agent's last connections ended, before the close cuts them."""


class Run(Protocol):
    """Open from the moment it is made."""

    id: str
    proxy_url: str
    ca: str
    takes_otlp: bool

    def exchanges(self) -> list[Seen]: ...

    def close(self) -> None: ...

    def received(self) -> Sources:
        """What the agent sent to the intake during the run."""

    def judge(self, taken: Taken) -> Report: ...


type Opener = Callable[[], Run]


def conduct(
    command: Sequence[str],
    ledger: Sequence[Path],
    sandbox: Sandbox | None,
    open_run: Opener,
    remarks: list[str],
    placeholders: Mapping[str, str],
    beside: Callable[[str], AbstractContextManager[object]],
    observing: "Observing | None",
    tracing: "Tracing | None",
) -> tuple[int, Report]:
    """With the command's exit code, or minus the signal that it died by."""
    command = clients.in_one_process(command)
    with (
        terminal.catching() as signals,
        tempfile.TemporaryDirectory(prefix="seamwitness-", ignore_cleanup_errors=True) as scratch,
    ):
        gatherer = gathering.Named(ledger) if ledger else gathering.Found(Path(scratch))
        with _closing(run := open_run()):
            # A copy, since the sidecar's may lie in the data folder.
            (ca := Path(scratch, "ca.pem")).write_text(run.ca)
            url = sandbox.url_inside(run.proxy_url) if sandbox else run.proxy_url
            variables = _inherited() | gatherer.variables
            if not (tracing and tracing.alone):
                variables |= addresses.agent_variables(url, ca) | dict(placeholders)
                if run.takes_otlp and not ledger and _may_export(command[0]):
                    variables = intake.otlp_variables(url) | variables
            enter = tracing.begin(run.id, remarks) if tracing else None
            if observing:
                observing.begin(run.id)
            with terminal.modes_restored(), beside(run.id):
                if sandbox:
                    status = sandbox.run(command, variables, signals, run.proxy_url, enter)
                else:
                    status = terminal.run(command, variables, signals, enter)
            if observing:
                observing.end(run.id, status, remarks)
            wire = _settled(run)
        if tracing:  # The close has waited for its last exchanges.
            wire = run.exchanges()
        return status, run.judge(gatherer.take(wire, run.received(), remarks))


@contextmanager
def _closing(run: Run) -> Iterator[None]:
    """A copy of this process does it if we are killed, or the agent's token would stay valid."""
    theirs, ours = os.pipe()
    if not (copy := os.fork()):
        try:
            os.close(ours)
            os.setsid()
            os.read(theirs, 1)
            run.close()
        finally:
            os._exit(0)
    os.close(theirs)
    try:
        yield
    finally:
        os.kill(copy, signal.SIGKILL)
        os.waitpid(copy, 0)
        os.close(ours)
        run.close()


def _inherited() -> dict[str, str]:
    """Our settings hold the API's token. ALL_PROXY would lead some clients around the proxy."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("SEAMWITNESS_") and name.upper() != "ALL_PROXY"
    }


def _may_export(program: str) -> bool:
    """A coding agent would pass the endpoint to its project's tests, and get their spans too."""
    is_known = any(client.program == Path(program).name for client in clients.CLIENTS)
    return not is_known and "OTEL_EXPORTER_OTLP_ENDPOINT" not in os.environ


def _settled(run: Run) -> list[Seen]:
    deadline = time.monotonic() + _SETTLE_SECONDS
    while True:
        exchanges = run.exchanges()
        if time.monotonic() > deadline or all(e.outcome != "open" for e in exchanges):
            return exchanges
        time.sleep(0.05)
