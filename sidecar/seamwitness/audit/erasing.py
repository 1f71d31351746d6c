"""Erasing at the operator's word, for the command and the routes."""

import time
from collections.abc import Callable

from msgspec import Struct

from seamwitness.errors import NotFoundError, SeamwitnessError
from seamwitness.runs.retained import Retained
from seamwitness.sink import messages as m

type Ask = Callable[[m.FromApi], m.Done]

_PATIENCE_SECONDS = 20


class Erased(Struct, kw_only=True):
    agent: str
    runs: list[str]
    rows: list[int]
    """The signed rows that say so."""
    finished: bool
    """False while the WAL or received/ may still hold some of it. The sink goes on by itself."""
    runs_kept: int
    """The agent's other runs. Their bodies keep whatever they repeat of these."""
    received_kept: bool
    """Some of what was handed over stays until another run is judged, or could not be deleted."""


def erase_run(ask: Ask, retained: Retained, asked: m.Erase) -> Erased:
    if not (run := retained.find(asked.run)):
        raise NotFoundError(f"there is no run {asked.run!r}; `seamwitness runs list` shows them")
    return _erase(ask, run.agent, [asked], lambda _: None)


def erase_agent(
    ask: Ask,
    retained: Retained,
    asked: m.EraseSalt,
    unjudged: bool,
    progress: Callable[[int], None] = lambda _: None,
) -> Erased:
    """All of its runs, and then its own salt."""
    if not (agent := retained.agents.get(asked.agent)):
        raise NotFoundError(f"agent {asked.agent!r} has no runs and no reports")
    runs = [*agent.runs.values()]
    for id in runs:  # So that it is all or nothing.
        if problem := retained.runs[id].obstacle(id, unjudged):
            raise SeamwitnessError(problem)
    # Retention leaves the ledgers that a run shares with others, and lets them be kept again.
    purged = set(agent.purged)
    runs += [
        id
        for id, run in retained.erased.items()
        if run.agent == asked.agent and run.number not in purged
    ]
    each: list[m.Erase | m.EraseSalt] = [m.Erase(id, asked.why, unjudged) for id in runs]
    return _erase(ask, asked.agent, [*each, asked], progress)


def _erase(
    ask: Ask, agent: str, each: list[m.Erase | m.EraseSalt], progress: Callable[[int], None]
) -> Erased:
    answers = []
    for done, message in enumerate(each):
        answers.append(ask(message))
        progress(done)
    last, deadline = answers[-1], time.monotonic() + _PATIENCE_SECONDS
    while isinstance(last, m.Erased) and not last.finished and time.monotonic() < deadline:
        time.sleep(0.1)
        last = ask(each[-1])
    assert isinstance(last, m.Erased)
    return Erased(
        agent=agent,
        runs=[message.run for message in each if isinstance(message, m.Erase)],
        rows=[answer.row for answer in answers if answer.row >= 0],
        finished=last.finished,
        runs_kept=last.runs_kept,
        received_kept=last.received_kept,
    )
