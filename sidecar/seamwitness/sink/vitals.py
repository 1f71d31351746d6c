"""The sink's account of itself, from memory, so that it costs the same however long the log is."""

import time

from seamwitness import __version__, expiry
from seamwitness.sink import messages as m
from seamwitness.sink import quota
from seamwitness.sink.counts import COMMIT_BOUNDS
from seamwitness.sink.lifecycle import Lifecycle
from seamwitness.sink.writer import Writer

MOST_AGENTS = 50


def of(
    writer: Writer, lifecycle: Lifecycle, misfit: str | None, bad_policy: str | None = None
) -> m.Vitals:
    counts, disk, quotas = writer.counts, lifecycle.disk, lifecycle.quota.fullest(MOST_AGENTS)
    warnings = [("misfit", misfit), ("disk", disk.warning)]
    warnings += [("lease", lifecycle.guarding.lease_warning)]
    warnings += [("policy", bad_policy and f"the policy is kept as it was: {bad_policy}")]
    warnings += [("quota", quota.warning(*use)) for use in quotas]
    certificates = writer.state.certificates.certificates if writer.state.certificates else []
    warnings += [("certificate", text) for text in expiry.warnings(certificates)]
    return m.Vitals(
        version=__version__,
        started=counts.started,
        workers=lifecycle.workers,
        misfit=misfit,
        warnings=[(about, text) for about, text in warnings if text],
        log_rows=writer.size,
        new_rows=counts.rows,
        stored=counts.bytes,
        exchanges=dict(counts.exchanges),
        refusals=dict(counts.refusals),
        reports=dict(counts.reports),
        decisions=dict(counts.decisions),
        waiting=writer.state.guards.waiting(),
        open_runs=len(writer.state.runs),
        open_exchanges=len(writer.state.exchanges),
        commits=list(zip((*COMMIT_BOUNDS, float("inf")), counts.commits, strict=True)),
        commit_seconds=counts.commit_seconds,
        checkpoint_rows=writer.checkpointed,
        checkpoint_age=time.monotonic() - counts.checkpointed,
        quotas=quotas,
        disk_free=disk.free,
        disk_size=disk.size,
        disk_seconds=disk.seconds_left,
        clock_lead=writer.clock.lead().total_seconds(),
        clock_jumps=len(writer.state.clocks.jumps),
        certificates=certificates,
    )
