"""A frame in plain sentences. They follow from the frame alone, so a signer can trust them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal

from seamwitness.audit.phrases import count
from seamwitness.log import rows
from seamwitness.log.report import Verdict
from seamwitness.runs.frames import Frame, FrameObserver, Item

_DID: dict[rows.DeedKind, str] = {
    "mcp": "It called {}.",
    "tool": "A model told it to run {}.",
    "provider_tool": "The model's provider ran {} for it.",
    "agent_mcp": "By its own record, which nothing else confirms, it called {}.",
    "write": "It sent data to {}.",
    "refused": "It was stopped from reaching {}.",
    "read": "It fetched from {}.",
    "model": "It asked the model {}.",
    "mcp_other": "Apart from calling tools, it spoke to the tool server {}.",
}
_VERDICTS = {
    "consistent": "Nothing that was seen contradicts the agent's account.",
    "discrepant": "The agent's account differs from what was seen.",
    "unknown": "Whether the agent's account is true is not known.",
}
_GAPS = {
    "downtime": "For a while nothing was recording.",
    "anonymous": "A call during the run could not be tied to any agent.",
    "unparsed": "Some of the traffic could not be read.",
    "unrecognised": "Some of the traffic could not be read.",
    "unknown_host": "A reply came from a server that the agent may control.",
    "in_flight": "A call had not ended yet.",
    "cut": "A call was broken off.",
    "no_salt": "The run's content was erased.",
}


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%-d %B %Y, %H:%M} UTC"


def money(usd: str) -> str:
    amount = Decimal(usd)
    if 0 < amount < Decimal("0.0001"):
        return "less than $0.0001"
    return f"${amount:,.4f}" if 0 < amount < 1 else f"${amount:,.2f}"


def joined(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))


def did(deeds: rows.Deeds, underway: int = 0) -> list[str]:
    """What can do harm comes first."""
    by_kind = defaultdict(list)
    for deed in deeds.done:
        by_kind[deed.kind].append(deed)
    said = [_DID[kind].format(_listed(same)) for kind, same in by_kind.items()]
    if deeds.incomplete:
        said.append(f"{count(deeds.incomplete, 'request')} broke off, and may have taken effect.")
    if deeds.unparsed:
        said.append(f"{count(deeds.unparsed, 'request')} or its answer could not be read.")
    if underway:
        said.append(
            f"Still under way, and only in the timeline so far: {count(underway, 'request')}."
        )
    if said:
        return said
    return ["It was seen to call no tool and no model." if deeds.exchanges else "Nothing was seen."]


def _listed(deeds: list[rows.Deed]) -> str:
    """All of them: the rarest may be the one that matters."""
    named = [deed for deed in deeds if deed.name]
    parts = [
        f"“{deed.name}”{f' on {deed.server}' if deed.server else ''} {_times(deed.count)}"
        for deed in named
    ]
    rest = sum(deed.count for deed in deeds) - sum(deed.count for deed in named)
    return joined([*parts, f"others {_times(rest)}"] if rest else parts)


def _times(number: int) -> str:
    return {1: "once", 2: "twice"}.get(number, f"{number:,} times")


def spent(sums: rows.Spent) -> str:
    if not sums.calls:
        return "It spent nothing on models."
    used = f"{count(sums.calls, 'model call')}, with {sums.input_tokens:,} tokens in"
    used += f" and {sums.output_tokens:,} out"
    if sums.unpriced_calls >= sums.calls:
        return f"It made {used}. Their price is not known."
    unknown = f" The price of {sums.unpriced_calls:,} of them is not known, and not counted."
    return f"It spent {money(sums.usd)} on {used}.{unknown * bool(sums.unpriced_calls)}"


def label(frame: Frame) -> Verdict | None:
    """The report's verdict, unless that says more than is so of the whole run."""
    if not (report := frame.evidence.report):
        return None
    return "unknown" if report.verdict == "consistent" and _is_early(frame) else report.verdict


def _is_early(frame: Frame) -> bool:
    items = (*frame.unresolved, *(done.item for done in frame.addressed))
    return not frame.closed or any(item.rule == "early_report" for item in items)


def verdict(frame: Frame) -> str:
    if not (report := frame.evidence.report):
        return "The agent's account has not been compared with what was seen."
    if report.verdict != "discrepant" and any(item.dropped for item in frame.unresolved):
        return "An earlier account of the agent's differed from what was seen. It has changed it."
    if report.verdict == "consistent" and _is_early(frame):
        return "The agent's account agreed at first. What it has done since was not compared."
    return _VERDICTS[report.verdict]


def gap(item: Item) -> str:
    return f"{_GAPS.get(item.rule or '', '')} {item.summary}".strip()


def observer(one: FrameObserver) -> str:
    """The name comes last, so that it cannot pose as the rest and can be cut short."""
    exchanges, dropped = count(one.exchanges, "exchange"), f"{one.dropped:,}"
    facts = ["within the agent's reach"] * one.agent_side
    match one.kind:
        case "proxy":
            return f"The proxy recorded {exchanges}."
        case "agent":
            return f"The agent's own side recorded {exchanges}, which nothing else confirms."
        case "provider":
            what = "The provider's totals"
            facts += [f"{exchanges} covered", f"{one.pending:,} pending", f"{dropped} never pulled"]
        case "workspace":
            what = "A folder's observer"
            facts.append(f"{dropped} of its entries missed")
        case _:
            what = "The kernel's observer"
            facts += [f"{exchanges} read inside the agent's own processes"] * bool(one.exchanges)
            facts.append(f"{count(one.dropped, 'event')} dropped")
    return f"{what} ({', '.join(facts)}): “{one.name.removeprefix(f'{one.kind} ')}”."


def limits(frame: Frame) -> Iterator[str]:
    """What no row can address."""
    if frame.acceptance:
        yield "Whether the criteria were met is for you to judge: nothing here checks them."
    if (report := frame.evidence.report) and not report.isolated:
        yield "The agent was not isolated, so it could have acted unseen."
    if any(deed.kind == "tool" for deed in frame.diff.done):
        is_watched = any(one.kind in ("workspace", "kernel") for one in frame.observers)
        what = "Beyond what the observers saw, what" if is_watched else "What"
        yield f"{what} a tool did on the agent's own machine is known only from the agent's word."
