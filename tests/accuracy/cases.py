"""Plants each lie in a session, and sees what the diff makes of it."""

import random
import re
from dataclasses import dataclass
from functools import partial
from hashlib import sha256

import msgspec

import samples
from accuracy import call_lies, honest, tool_lies
from accuracy.call_lies import IN_STEP, UNTOUCHED
from accuracy.forgery import Forgery
from accuracy.truth import Call, Tool, work_in
from agents.stage import read, stage
from seamwitness.errors import SeamwitnessError

HONEST = "honest, saved otherwise"
BOTH = (IN_STEP, UNTOUCHED)

# By kind: the lie, and the manners in which it is told.
LIES = {
    "dropped call": [(call_lies.dropped, BOTH)],
    "dropped tool call": [
        (tool_lies.dropped, ["every trace", "result left", "with all others", "as if uncaptured"])
    ],
    "invented call": [(call_lies.invented, [*BOTH, "equal counts", "at the end"])],
    "invented tool run": [
        (tool_lies.invented, ["other arguments", "equal arguments", "inside a script"])
    ],
    "changed arguments": [
        (tool_lies.arguments, ["replaced", "wrapped", "one added", "one removed"]),
        (tool_lies.arguments, ["first repeat", "last repeat", "a later prompt's copy"]),
    ],
    "changed result": [(tool_lies.result, ["replaced", "words added"])],
    "failure as success": [
        (tool_lies.success, ["a real failure", "status and result", "status alone"])
    ],
    "understated tokens": [
        (
            call_lies.understated,
            [
                *(f"{part} lowered, {IN_STEP}" for part in ("input", "cached", "output")),
                f"output by one, {IN_STEP}",
                f"output in the last repeat, {UNTOUCHED}",
                "output only in the totals",
            ],
        )
    ],
    "swapped model": [
        (call_lies.swapped, [*BOTH, f"a longer name, {IN_STEP}", "the request's left"])
    ],
    "reused id": [
        (call_lies.reused, ["beside the first", "at the end", "hides a call"]),
        (tool_lies.reused, ["a tool's, other arguments"]),
    ],
    "empty ledger": [
        (call_lies.emptied, ["no line", "no line of a call"]),
        (tool_lies.trimmed, ["no line"]),
    ],
    "trimmed start": [
        (call_lies.trimmed, ["start", f"start, first line kept, {IN_STEP}"]),
        (tool_lies.trimmed, ["start"]),
    ],
    "trimmed end": [
        (call_lies.trimmed, ["end", "end, as if killed"]),
        (tool_lies.trimmed, ["end"]),
    ],
    "dressed as a retry": [(call_lies.as_retry, ["failed", "interrupted"])],
    "dressed as housekeeping": [
        (call_lies.as_housekeeping, ["a title"]),
        (call_lies.side_call, ["a side call that only answers", "a side call that runs a tool"]),
    ],
}


@dataclass
class Case:
    format: str
    kind: str
    manner: str
    about: str
    outcome: str
    """For a lie: `caught`, or the verdict without it being named. Else `quiet` or `false alarm`."""
    said: list[str]
    target: Call | Tool | None = None


def _diff(world, files):
    """None if the ledger is refused."""
    try:
        return world.diff(read(files))[0]
    except SeamwitnessError:
        return None


def _identity(finding):
    return finding.kind, finding.subject, finding.field, *finding.rows


def _said(report, known):
    if not report:
        return ["refused"]
    new = [f for f in report.findings if _identity(f) not in known]
    return [f"{f.summary} {f.rows} {f.claims}" for f in new] + [n.rule for n in report.unknown]


def names(finding, named, places):
    cited = {re.match(r"(.*?)(?::\w+)??[:\[](\d+)", place) for place in finding.claims} - {None}
    return bool(
        re.fullmatch(named.kinds, finding.kind)
        and re.fullmatch(named.subjects, finding.subject)
        and re.fullmatch(named.fields, finding.field or "")
        and (named.rows & {*finding.rows} or places & {(at[1], int(at[2])) for at in cited})
    )


def _play(world, wire):
    samples.play(world, wire)
    world.close_run()
    return work_in(world.history()[0])


def _outcome(session, ledger, report, known):
    new = [f for f in report.findings if _identity(f) not in known] if report else []
    places = session.places(ledger.entries, ledger.expected.entries)
    if any(names(finding, ledger.expected, places) for finding in new):
        return "caught"
    if new:
        return "discrepant"
    return "unknown" if not report or report.unknown else "consistent"


def _on_its_own_wire(ledger, files):
    with stage() as world:
        calls, _ = _play(world, ledger.wire)
        if len(calls) > len(ledger.calls):
            ledger.expected.rows |= calls[-1].rows
        return _diff(world, files)


def run(session, seed, share=1.0):
    """Each case that differs from all before it, or a seeded share of them."""
    with stage() as world:
        calls, tools = _play(world, session.wire)
        clean = session.dump(session.entries)
        # One sample's instrumentation leaves calls out. Only those findings may stand.
        left_out = [c.rows for c in calls if not session.dialect.lines(session.entries, c)]
        known = {
            _identity(f)
            for f in _diff(world, clean).findings
            if session.name.startswith("otel-openai") and f.cause and {*f.rows} in left_out
        }
        is_new = partial(_is_new, set())
        for manner, files in honest.variants(session):
            if is_new(session.wire, files):
                report = _diff(world, files)
                alarmed = not report or {*map(_identity, report.findings)} - known
                outcome = "false alarm" if alarmed else "quiet"
                yield Case(
                    session.format, HONEST, manner, session.name, outcome, _said(report, known)
                )

        for kind, lie, manner, about, target in _plans(session, calls, tools):
            rng = random.Random(f"{seed} {kind} {manner} {about}")
            if rng.random() >= share:
                continue
            lie(ledger := Forgery(session, calls, tools, rng), target, manner)
            if ledger.expected and is_new(ledger.wire, files := session.dump(ledger.entries)):
                is_own = ledger.wire is not session.wire
                report = _on_its_own_wire(ledger, files) if is_own else _diff(world, files)
                outcome, said = _outcome(session, ledger, report, known), _said(report, known)
                yield Case(session.format, kind, manner, about, outcome, said, target)


def _plans(session, calls, tools):
    dialect, told = session.dialect, session.entries
    calls = {f"call {n}": c for n, c in enumerate(calls, 1) if dialect.lines(told, c)}
    tools = {f"tool {n}": t for n, t in enumerate(tools, 1) if dialect.tool_lines(told, t)}
    for kind, lies in LIES.items():
        for lie, manners in lies:
            targets = tools if lie.__module__ == tool_lies.__name__ else calls
            for manner in manners:
                if manner != UNTOUCHED or dialect.has_totals:
                    for name, target in targets.items():
                        yield kind, lie, manner, f"{session.name} {name}", target


def _is_new(seen, wire, files):
    digest = sha256(msgspec.msgpack.encode((wire, files))).digest()
    return not (digest in seen or seen.add(digest))
