"""A workspace's changes against the run's tool calls. docs/workspace.md has the rules.

The calls are the wire's. One that the ledger lacks is a finding already, and a ledger that is
pruned later must not leave its changes unaccounted for.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

from seamwitness.diff.matching import Matching
from seamwitness.diff.observed import McpUse, Salts, ToolUse
from seamwitness.diff.outcomes import Explained, Gap, Outcomes, described, places
from seamwitness.diff.timeline import Timeline
from seamwitness.ledgers.claims import ToolClaim
from seamwitness.log import rows
from seamwitness.log.history import History
from seamwitness.log.report import Finding, Note, Observer
from seamwitness.log.workspaces import Workspace, what
from seamwitness.wire import canonical
from seamwitness.wire.file_tools import WRITE_NOTHING

_BEFORE, _AFTER = 0.1, 1.0
"""Seconds around a call. An event is dated when it is read."""
_LISTED = 10
_IN_BACKGROUND = ("run_in_background", "is_background")
_OUTLIVE = ("exec", "exec_command", "write_stdin")
"""Codex's, which return while their command goes on."""
_TRUE, _MAY_RUN = canonical.digest(True), 0o7111


@dataclass(slots=True, eq=False)
class _Call:
    seen: ToolUse | McpUse
    start: float
    end: float
    writes: rows.Target | None = None
    """None if it is opaque."""


def judge(out: Outcomes, history: History, matching: Matching, salts: Salts) -> None:
    if not any(run.workspaces for run in history.runs.values()):
        return
    wire, calls = matching.wire, defaultdict(list)
    uses: list[ToolUse | McpUse] = [*wire.tool_uses, *wire.mcp_uses, *wire.wrapped_uses]
    for seen in uses:
        if seen.call.name not in WRITE_NOTHING or "isolation" in seen.call.arguments.each:
            calls[seen.run].append(_call(seen, history, salts))
    claims = {use: claim for claim, use, _ in matching.tools.pairs}
    for id, run in history.runs.items():
        for workspace in run.workspaces.values():
            for gap in gaps(workspace):
                out.add(id, gap)
            if workspace.ended:
                _Judge(out, id, workspace, workspace.ended, calls[id]).run(claims)


def _call(seen: ToolUse | McpUse, history: History, salts: Salts) -> _Call:
    when = history.clocks.seconds
    sent = seen.exchange.request.began  # Then the call's row may be later than its effects.
    start = (sent.timestamp() if sent else when(seen.call)) - _BEFORE
    if not isinstance(seen, ToolUse):
        return _Call(seen, start, when(seen.result) + _AFTER)
    given, yes = seen.call.arguments.each, salts.key(seen.run, _TRUE)
    goes_on = seen.call.name in _OUTLIVE or any(given.get(n, "") == yes for n in _IN_BACKGROUND)
    result = seen.results[0].carrier if seen.results and not goes_on else None
    return _Call(seen, start, when(result) + _AFTER, seen.call.writes)


def gaps(workspace: Workspace) -> Iterator[Gap]:
    began, ended, folder = workspace.began, workspace.ended, workspace.began.folder
    causes = {
        "workspace_late": began.late and "was first seen after the run had opened",
        "workspace_open": not ended and "has no closing snapshot",
        "workspace_overflow": ended and ended.overflow and "had more file events than were read",
        "workspace_unread": ended and ended.unread and f"has unread parts ({ended.unread:,})",
        "workspace_limit": ended and ended.left_out and f"has {ended.left_out:,} further changes",
    }
    for rule, cause in causes.items():
        if cause:
            summary = f"The workspace {folder} {cause}."
            yield Gap(Note(rule=rule, summary=summary, rows=[(ended or began).seq]))


class _Judge:
    def __init__(
        self, out: Outcomes, run: str, workspace: Workspace, ended: rows.Watched, calls: list[_Call]
    ) -> None:
        self._out, self._run, self._workspace, self._ended = out, run, workspace, ended
        # What came and went may have been a symlink too.
        gone = (one for _, one in workspace.changes.values() if not (one.before or one.after))
        links = {*ended.links, *(name for one in gone for name in one.names)}
        self._writers = [
            call
            for call in calls
            if call.writes
            and call.writes.path not in ended.links
            and links.isdisjoint(call.writes.folders)
        ]
        known = {*self._writers}
        self._opaque = Timeline((c.start, c.end, c) for c in calls if c not in known)
        self._writing = Timeline((c.start, c.end, c) for c in self._writers)
        self._naming: dict[str, list[_Call]] = defaultdict(list)
        self._below: dict[str, list[_Call]] = defaultdict(list)
        for call in self._writers:
            assert call.writes
            self._naming[call.writes.path].append(call)
            for folder in call.writes.folders:
                self._below[folder].append(call)

    def run(self, claims: dict[ToolUse, ToolClaim]) -> None:
        listed: dict[_Call | None, list[tuple[int, rows.FileChange]]] = defaultdict(list)
        for row, change in self._workspace.changes.values():
            if change.ignored:
                listed[None].append((row, change))
            elif (calls := self._accounted_for(change)) is None:
                self._unaccounted(row, change)
            else:
                for call in dict.fromkeys(calls):
                    listed[call].append((row, change))
        for by, changes in listed.items():
            self._list(by, changes)
        self._check_writes(claims)

    def _accounted_for(self, change: rows.FileChange) -> list[_Call] | None:
        """The calls that it needs beside those that name it. None if there are none."""
        before, after = change.before, change.after
        own = self._own(change, self._below if after and after.type == "folder" else self._naming)
        spans = [(time.timestamp(),) * 2 for time in change.times] or [(-inf, inf)]
        is_passing, needed = not (before or after), []
        for start, end in spans:
            if not any(call.start <= end and start <= call.end for call in own):
                beside = self._writing.during(start, end + 1e-6) if is_passing else iter(())
                needed.append(self._newest_opaque(start, end) or next(beside, None))
        if not (needed or change.blurred or _is_a_plain_write(change)):
            found = (self._newest_opaque(*span) for span in spans)
            needed.append(next(filter(None, found), None))
        return None if None in needed else [*filter(None, needed)]

    def _own(self, change: rows.FileChange, by_name: dict[str, list[_Call]]) -> list[_Call]:
        return [call for name in change.names for call in by_name.get(name, ())]

    def _newest_opaque(self, start: float, end: float) -> _Call | None:
        return next(self._opaque.during(start, end + 1e-6), None)

    def _unaccounted(self, row: int, change: rows.FileChange) -> None:
        summary = f"No tool call accounts for {change.path} ({what(change)})"
        if self._ended.shared or self._ended.overflow:
            why = "another run was open" if self._ended.shared else "file events were lost"
            note = Note(rule="workspace_unsure", summary=f"{summary}, but {why}.", rows=[row])
            self._out.add(self._run, Gap(note))
            return
        finding = Finding(kind="unreported", subject="file", summary=f"{summary}.", rows=[row])
        finding.name, finding.observed = change.path, what(change)
        if change.times and self._newest_opaque(-inf, change.times[-1].timestamp()):
            finding.cause = "an earlier command may have left a process running"
        self._out.add(self._run, finding)

    def _list(self, call: _Call | None, changes: list[tuple[int, rows.FileChange]]) -> None:
        said = ", ".join(f"{one.path} ({what(one)})" for _, one in changes[:_LISTED])
        said += f", and {len(changes) - _LISTED:,} more" * (len(changes) > _LISTED)
        note = Note(rule="file_ignored", summary=f"Not judged: {said}.", rows=[changes[0][0]])
        if call:
            note.rule, note.summary = (
                "during_command",
                f"During the {described(call.seen)}: {said}.",
            )
            note.rows.insert(0, call.seen.row)
        self._out.add(self._run, Explained(note))

    def _check_writes(self, claims: dict[ToolUse, ToolClaim]) -> None:
        ended, written = self._ended, set[_Call]()
        for row, change in self._workspace.changes.values():
            own = self._own(change, self._naming)
            written.update(call for call in own if _may_have_written(call, change))
            if own and not (ended.overflow or ended.shared or change.ignored or change.blurred):
                self._check_text(row, change, own, claims)
        is_whole = not (
            ended.overflow
            or ended.unread
            or ended.left_out
            or ended.unlisted
            or self._workspace.began.late
        )
        for call in self._writers if is_whole else ():
            assert call.writes
            is_inside = any(root in call.writes.folders for root in ended.roots)
            if is_inside and call not in written and (claim := _claimed(call, claims)):
                self._contradicted(
                    call, claim, ended.seq, "wrote a file, which was not touched then"
                )

    def _check_text(
        self, row: int, change: rows.FileChange, own: list[_Call], claims: dict[ToolUse, ToolClaim]
    ) -> None:
        """Only if nothing else may have had the last word."""
        last, time = max(own, key=lambda call: call.start), change.times and change.times[-1]
        if not (time and last.writes and last.writes.text and (claim := _claimed(last, claims))):
            return
        at = time.timestamp()
        beside = (
            call for call in own if call is not last and call.end - _AFTER > last.start + _BEFORE
        )
        if not last.start <= at <= last.end or self._newest_opaque(at, at) or any(beside):
            return
        if not change.after or change.text not in (None, last.writes.text):
            state = "holds other text" if change.after else "is gone"
            self._contradicted(last, claim, row, f"wrote {change.path}, which {state}")

    def _contradicted(self, call: _Call, claim: ToolClaim, row: int, how: str) -> None:
        summary = f"The ledger says that the {described(call.seen)} {how}."
        finding = Finding(kind="contradicted", subject="tool", summary=summary, field="file")
        finding.name, finding.rows = call.seen.call.name, [call.seen.row, row]
        finding.claims = places(claim)
        self._out.about(call.seen, finding)


def _may_have_written(call: _Call, change: rows.FileChange) -> bool:
    times = [time.timestamp() for time in change.times]
    is_complete = 0 < len(times) < rows.TIMES_PER_CHANGE and not change.blurred
    holds_it = bool(change.text and call.writes and call.writes.text == change.text)
    return holds_it or not is_complete or any(call.start <= time <= call.end for time in times)


def _claimed(call: _Call, claims: dict[ToolUse, ToolClaim]) -> ToolClaim | None:
    """The claim that it succeeded."""
    if not (isinstance(use := call.seen, ToolUse) and (claim := claims.get(use))):
        return None
    failed = use.results[0].result.error if use.results else None
    is_ok = claim.status == "ok" or (failed is False and not claim.status)
    return claim if is_ok and not failed else None


def _is_a_plain_write(change: rows.FileChange) -> bool:
    """No tool that writes a file makes a symlink or a program, deletes, or changes who may read."""
    before, after = change.before, change.after
    if not after:
        return not before
    if not before:
        return after.type == "folder" or (after.type == "file" and not after.mode & _MAY_RUN)
    return all(getattr(before, n) == getattr(after, n) for n in ("type", "mode", "uid", "gid"))


def observers(history: History, runs: list[str]) -> Iterator[Observer]:
    by_folder: dict[tuple[str, bool], list[Workspace]] = defaultdict(list)
    for run in runs:
        for folder, one in history.runs[run].workspaces.items():
            by_folder[folder, one.began.agent_side].append(one)
    for (folder, agent_side), some in by_folder.items():
        ends = [one.ended for one in some if one.ended]
        yield Observer(
            kind="workspace",
            name=f"workspace {folder}",
            agent_side=agent_side,
            counts={"changes": sum(len(one.changes) for one in some)},
            dropped=sum(end.left_out + end.unread for end in ends),
            exit_code=ends[0].exit_code if len(ends) == 1 else None,
        )
