"""Turns what an operator names into the row of a ruling."""

from seamwitness.audit.view import LogView
from seamwitness.errors import NotFoundError, SeamwitnessError
from seamwitness.log import rows
from seamwitness.runs.ruling_checks import FINDING_ID


def acknowledgement(
    view: LogView, finding: str, agent: str | None, by: str, why: str
) -> rows.Acknowledgement:
    """`agent` stands in for the record where there is none: `diff` writes no row."""
    finding = _id(finding)
    owner = view.state.announcements.agents.get(finding)
    if not (owner or agent):
        raise NotFoundError(
            f"no recorded report has the finding {finding}; if `diff` showed it, name the agent too"
        )
    if owner and agent and owner != agent:
        raise SeamwitnessError(f"the finding {finding} is agent {owner}'s, not {agent!r}'s")
    return rows.Acknowledgement(
        agent=view.scope(owner or agent, None).agent, finding=finding, by=by, why=why
    )


def removal(view: LogView, name: str, by: str, why: str) -> rows.Withdrawal:
    if not (rule := view.state.rulings.named(name)):
        raise NotFoundError(f"there is no rule {name!r}; `seamwitness rule list` shows them")
    return rows.Withdrawal(agent=rule.agent, ruling=rule.seq, by=by, why=why)


def retraction(view: LogView, finding: str, by: str, why: str) -> rows.Withdrawal:
    if not (row := view.state.rulings.acknowledgements.get(_id(finding))):
        raise NotFoundError(f"the finding {_id(finding)} is not acknowledged")
    return rows.Withdrawal(agent=row.agent, ruling=row.seq, by=by, why=why)


def _id(typed: str) -> str:
    if not FINDING_ID.fullmatch(finding := typed.strip().lower()):
        raise SeamwitnessError("a finding's id is 16 hex digits, as a report shows it")
    return finding
