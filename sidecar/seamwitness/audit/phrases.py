"""What every form of a report says alike. Each form escapes these texts in its own way."""

from collections.abc import Iterator

from seamwitness.log.report import (
    Acknowledged,
    Finding,
    HostTraffic,
    Note,
    Observer,
    Report,
    UsageTotals,
)
from seamwitness.log.rulings import who


def scope(report: Report) -> str:
    asked = report.scope
    parts = [f"agent {asked.agent}", asked.run or "all runs"]
    parts += [
        f"{word} {t:%F %T %Z}" for word, t in (("from", asked.since), ("to", asked.until)) if t
    ]
    parts += [f"report {report.id}"] if report.id is not None else []
    return ", ".join(parts)


def tally(report: Report) -> str:
    parts = [count(len(report.findings), "finding"), count(len(report.unknown), "gap")]
    parts += [f"{len(report.acknowledged):,} acknowledged"] if report.acknowledged else []
    return ", ".join([*parts, f"{count(report.matched, 'claim')} matched"])


def isolation(report: Report) -> str:
    if report.isolated:
        return "The agent was isolated: the operator declares that the proxy was its only way out."
    if any(one.kind == "kernel" for one in report.observers):
        return "The agent was not isolated, but the kernel's observer watched its connections."
    return "The agent was not isolated: it could have gone around the proxy unseen."


def title(finding: Finding) -> str:
    return f"{finding.kind} {finding.subject}"


def account(finding: Finding) -> Iterator[str]:
    yield finding.summary
    if finding.cause and finding.cause not in finding.summary:
        yield f"Likely cause: {finding.cause}"
    if finding.past_cap:
        yield f"The rule {finding.past_cap} is past its cap in this run."


def acknowledgement(item: Acknowledged) -> str:
    return f"Acknowledged by {who(item.by, item.token)} in row {item.ruling}: {item.why}"


def where(item: Finding | Note) -> str:
    numbers = ", ".join(map(str, item.rows))
    rows = [f"row{'s' if len(item.rows) > 1 else ''} {numbers}"] if item.rows else []
    return "; ".join([*rows, *item.claims])


def placed(note: Note) -> str:
    return note.summary + (f" ({place})" if (place := where(note)) else "")


def footer(report: Report) -> Iterator[str]:
    ledger, files = report.ledger, report.ledger_files
    if files:
        name = files[0].name if len(files) == 1 else f"{len(files)} files"
        how = "detected" if ledger.format_detected else "as set"
        yield (
            f"Ledger: {name}, {count(ledger.claims, 'claim')}, format {ledger.format} ({how}),"
            f" sha256 {ledger.sha256[:16]}; must report {', '.join(report.terms.must_report)}."
        )
    else:
        yield "No ledger came, which counts as an empty one."
    if report.matched_by:
        yield f"Matched by {', '.join(f'{by} ({n})' for by, n in report.matched_by.items())}."
    if report.observers:
        yield f"Observers: {'; '.join(map(observer, report.observers))}."
    for name, more in report.left_out.items():
        yield f"Not recorded: {more:,} more of {name}; `seamwitness diff --all` shows them."
    if report.not_compared:
        yield f"Not compared: {'; '.join(report.not_compared)}."
    if report.earlier_discrepant is not None:
        yield f"An earlier report on this scope, {report.earlier_discrepant}, was discrepant."
    yield f"Limits: {' '.join(report.limits)}"


def observer(one: Observer) -> str:
    facts = [count(number, what.removesuffix("s")) for what, number in one.counts.items()]
    exchanges, remark = count(one.exchanges, "exchange"), ""
    match one.kind:
        case "workspace":
            facts += [f"{one.dropped:,} not read"] * bool(one.dropped)
            facts += [f"exit code {one.exit_code}"] * (one.exit_code is not None)
            remark = ", within the agent's reach" * one.agent_side
        case "kernel":
            facts += [f"{exchanges} read in the agent's processes"] * bool(one.exchanges)
            facts.append(f"{one.dropped:,} dropped")
            remark = ", within the agent's reach" * one.agent_side
        case "provider":
            lacking = {"pending": one.pending, "never pulled": one.dropped}
            facts = [exchanges, *(f"{n:,} {what}" for what, n in lacking.items() if n)]
            until = one.settled_until
            settled = f"settled until {until:%F %R} UTC" if until else "with nothing settled yet"
            remark = f", the provider's totals only, {settled}"
        case "proxy" | "agent":
            facts = [exchanges]
            remark = ", which ran on the agent's side and witnesses nothing" * one.agent_side
    return f"{one.name} ({', '.join(facts)}){remark}"


def spent(usage: UsageTotals) -> str:
    calls = count(usage.calls, "model call")
    if usage.failed_attempts:
        calls += f" and {count(usage.failed_attempts, 'failed attempt')}"
    cost = "cost unknown" if usage.cost_usd is None else f"${usage.cost_usd}"
    if usage.cost_usd is not None and usage.unpriced_calls:
        cost += f", plus {count(usage.unpriced_calls, 'call')} of unknown cost"
    tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    if usage.calls and not (usage.input_tokens or usage.output_tokens):
        tokens = "no tokens stated"
    return f"{calls}; {tokens}; {cost}"


def host(traffic: HostTraffic) -> str:
    parts = [count(traffic.writes, "write"), count(traffic.reads, "read")]
    parts += [f"{traffic.refused} refused"] if traffic.refused else []
    sizes = f"{traffic.bytes_sent:,} bytes out, {traffic.bytes_received:,} in"
    return f"{traffic.host}: {', '.join(parts)}; {sizes}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
