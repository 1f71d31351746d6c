"""Runs and frames for a terminal."""

from collections.abc import Iterable, Iterator

import click

from seamwitness.cli.display import heading, line
from seamwitness.review import wording
from seamwitness.review.differences import Difference
from seamwitness.review.person_view import PersonView
from seamwitness.runs.frames import Addressed, Frame
from seamwitness.text import printable


def show_view(view: PersonView) -> None:
    verb = "are" if len(view.hook.people) > 1 else "is"
    click.secho(printable(f"{view.hook.names} {verb} on the hook."), bold=True)
    line(view.hook.sentence)
    line(f"{view.run} of agent {view.agent}, {view.state}. {view.conclusion}")
    _section("What was asked", _asked(view.promise, view.acceptance))
    _section("What the agent did", [*view.did, view.spent])
    _section("Where its account differs", (t for one in view.differences for t in _sides(one)))
    unknown = (f"{'Assumed: ' * one.assumed}{one.text}  [{one.id}]" for one in view.unknown)
    _section("What is not known", [*unknown, *view.limits])
    _section("Addressed", map(_addressed, view.addressed))
    if view.left_out:
        line(f"… and {view.left_out:,} more; --all shows them")
    if view.frame:
        line(f"Frame {view.frame}", dim=True)


def show_frame(frame: Frame) -> None:
    """All of what its digest covers that a person can read, and nothing else."""
    owner = f"owner {frame.owner}" if frame.owner else "no owner"
    click.secho(printable(f"{frame.run} of agent {frame.agent}, {owner}"), bold=True)
    line(wording.verdict(frame))
    _section("What was asked", _asked(frame.promise, frame.acceptance))
    _section("What the agent did", [*wording.did(frame.diff), wording.spent(frame.diff.spent)])
    _section("Unresolved", (f"{i.kind}: {i.summary}  [{i.id}]" for i in frame.unresolved))
    _section("Addressed", map(_addressed, frame.addressed))
    _section("Limits", wording.limits(frame))
    click.echo()


def _section(title: str, texts: Iterable[str]) -> None:
    for number, text in enumerate(texts):
        if not number:
            heading(title)
        line(text, 2)


def _asked(promise: str | None, acceptance: list[str]) -> Iterator[str]:
    yield from (promise or "No promise was recorded.").split("\n")
    yield from (f"Done when: {' '.join(text.split())}" for text in acceptance)


def _sides(one: Difference) -> Iterator[str]:
    yield f"{one.title}{', in an earlier account' * one.dropped}.  [{one.id}]"
    for name, side in (("said", one.said), ("seen", one.seen)):
        yield f"  {name}: {side.text} {side.quote or ''}".rstrip()


def _addressed(done: Addressed) -> str:
    return f"{done.item.summary} Row {done.row}, {done.by}: {done.why}"
