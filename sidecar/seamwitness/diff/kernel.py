"""What the kernel's rows add to a report. docs/kernel.md has the rules."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from seamwitness.diff.outcomes import Gap, Outcomes
from seamwitness.hosts import authority
from seamwitness.log import rows
from seamwitness.log.exchange import Exchange
from seamwitness.log.history import History, Run
from seamwitness.log.report import Finding, Note, Observer
from seamwitness.log.traces import Cgroup

_UNREAD: dict[rows.Unread, str] = {
    "library": "it was not used, or not through an OpenSSL that has probes",
    "late": "it began before its OpenSSL had probes",
    "http2": "it speaks HTTP/2",
    "not_http": "it carried something else than whole HTTP/1.1 requests and responses",
    "plain": "no TLS hello was seen on it",
    "lost": "some of its events were dropped",
    "too_large": "its requests were past the limit",
}
_DROPPED = {
    "buffer": "its buffer was full",
    "limit": "they were past a limit",
    "quota": "the agent was past its quota",
    "sink": "the sink did not confirm them",
}
_SUMMED = {
    "starts": "program starts",
    "deletions": "deletions",
    "connections": "connections",
    "attempts": "failed connections",
    "lookups": "name lookups",
}


def judge(out: Outcomes, history: History) -> None:
    """After the others, since a blind spot takes back what they found by an absence."""
    for id, run in history.runs.items():
        if is_blind(run):
            out.by_run[id] = [(time, _softened(out, one)) for time, one in out.by_run[id]]
        for cgroup in run.cgroups.values():
            for note in gaps(run, cgroup):
                out.add(id, Gap(note))
            for row in _unseen(run, cgroup):
                if not (row.unread or row.shared):
                    out.add(id, _bypass(row), row.time)


def is_blind(run: Run) -> bool:
    """With no proxy, honest calls may lie in what the kernel's observer missed."""
    return any(one.began.alone and any(gaps(run, one)) for one in run.cgroups.values())


def gaps(run: Run, cgroup: Cgroup) -> Iterator[Note]:
    began, ended = cgroup.began, cgroup.ended
    left = [row.seq for row in cgroup.traces if row.counts.left]
    causes = {
        "kernel_late": (began.late and "began after the run had opened", [began.seq]),
        "kernel_open": (not ended and "has not seen the run close", [began.seq]),
        "kernel_behind": (
            ended and ended.behind and "had not caught up when the run closed",
            [(ended or began).seq],
        ),
        "kernel_elsewhere": (
            _is_elsewhere(run, cgroup)
            and "saw none of the proxy's calls leave it: is the agent there?",
            [(ended or began).seq],
        ),
        "kernel_left": (left and "lost sight of a process that was moved out", left[:1]),
    }
    for rule, (cause, numbers) in causes.items():
        if cause:
            yield Note(rule=rule, summary=f"The observer of {began.cgroup} {cause}.", rows=numbers)
    for cause, why in _DROPPED.items():
        if drops := [row for row in cgroup.drops if row.cause == cause]:
            count = sum(row.events for row in drops)
            summary = f"The observer of {began.cgroup} dropped events ({count:,}): {why}."
            yield Note(rule="kernel_dropped", summary=summary, rows=[drops[0].seq])
    for row in _unseen(run, cgroup):
        if row.unread:
            summary = f"{described(row)} could not be read: {_UNREAD[row.unread]}."
            yield Note(rule="kernel_unread", summary=summary, rows=[row.seq])
        elif row.shared:
            summary = f"{described(row)} avoided the proxy, in this run or in one beside it."
            yield Note(rule="kernel_unsure", summary=summary, rows=[row.seq])


def _is_elsewhere(run: Run, cgroup: Cgroup) -> bool:
    ends = (one.ended for one in run.cgroups.values())
    if cgroup.began.alone or not all(end and end.silent and not end.behind for end in ends):
        return False
    return any(one.request.observer == "proxy" for one in run.exchanges)


def _unseen(run: Run, cgroup: Cgroup) -> list[rows.Connection]:
    """An agent reaches a server of its own through the proxy, which then connects to it."""
    found = cgroup.connections.values()
    exchanges = run.exchanges if any(row.from_proxy for row in found) else ()
    dialled = {
        one.request.port for one in exchanges if one.sent and one.request.observer == "proxy"
    }
    return [row for row in found if not (row.from_proxy and row.port in dialled)]


def described(row: rows.Connection) -> str:
    what = {"tcp": "A connection", "udp": "A datagram", "other": "A packet"}[row.protocol]
    what += f" of {row.program}" if row.program else ""
    if row.inbound:
        return f"{what} from {row.address}, on port {row.port},"
    return f"{what} to {authority(row.address, row.port)}{f' ({row.name})' if row.name else ''}"


def _bypass(row: rows.Connection) -> Finding:
    return Finding(
        kind="unreported",
        subject="connection",
        summary=f"{described(row)} avoided the proxy.",
        name=row.address,  # A rule may excuse it by this, and any other name is the agent's word.
        observed=described(row),
        rows=[row.seq],
    )


def _softened[T](out: Outcomes, one: T) -> T | Gap:
    if not (isinstance(one, Finding) and (one.kind == "unwitnessed" or one.subject == "file")):
        return one
    out.cases.pop(id(one), None)
    summary = f"{one.summary} But the kernel's observer has gaps."
    return Gap(Note(rule="kernel_unsure", summary=summary, rows=one.rows, claims=one.claims))


def observers(runs: Iterable[Run], exchanges: Iterable[Exchange]) -> Iterator[Observer]:
    read = Counter(one.request.run for one in exchanges if one.request.observer == "kernel")
    by_name: dict[tuple[str, bool], list[Cgroup]] = defaultdict(list)
    for run in runs:
        for name, one in run.cgroups.items():
            by_name[name, one.began.agent_side].append(one)
    for (name, agent_side), some in by_name.items():
        yield Observer(
            kind="kernel",
            name=f"kernel {name}",
            agent_side=agent_side,
            # A row does not say which of a run's cgroups it came from.
            exchanges=sum(read.pop(one.began.run, 0) for one in some if one.began.alone),
            dropped=sum(one.dropped for one in some),
            counts={word: sum(one.counts[key] for one in some) for key, word in _SUMMED.items()},
        )
