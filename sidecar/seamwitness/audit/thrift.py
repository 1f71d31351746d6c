"""Which of the diff job's reports wait while their agent is past its quota.

A ledger that keeps changing costs a report a minute for each run. But using up the quota must not
buy an agent silence, so whatever happens only once or twice to a run is still reported.
"""

from seamwitness.log.history import History
from seamwitness.log.report import Report

_WORSE = ("consistent", "unknown", "discrepant").index


def can_wait(report: Report, history: History) -> bool:
    run = history.runs.get(report.scope.run or "")
    if run and run.closed and not run.is_judged:
        return False
    earlier = (head.report for head in reversed(history.reports) if head.seq == report.supersedes)
    last = next(earlier, None)
    return last is not None and _WORSE(report.verdict) <= _WORSE(last.verdict)
