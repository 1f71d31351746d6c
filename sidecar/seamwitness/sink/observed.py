"""Takes the rows of the observers beside the proxy."""

from collections.abc import Sequence

from seamwitness.log import rows
from seamwitness.sink import messages as m
from seamwitness.sink.writer import Writer


def take(writer: Writer, agent: str, seen: Sequence[m.ObservedRow]) -> m.Done | m.Denied:
    for row in seen:
        if isinstance(row, rows.OfWorkspace):
            run = writer.state.retained.runs.get(row.of)
            if not run or run.agent != agent:
                return m.Denied(f"the agent {agent} has no run {row.of}, or it was erased")
    for row in seen:
        if isinstance(row, rows.OfWorkspace):
            writer.key_after_close(row, row.of)
        row.key_fingerprints(writer.fingerprint)
        writer.add(row, "api", agent=agent)
    return m.Done()
