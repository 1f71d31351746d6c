"""Runs and frames for a terminal."""

from collections.abc import Iterable, Iterator

import click

from seamwitness.cli.display import heading, line
from seamwitness.review import wording
from seamwitness.review.differences import Side, in_words
from seamwitness.review.person_view import PersonView
from seamwitness.runs.frames import Addressed, Frame, Item
from seamwitness.text import printable


def show_standing(view: PersonView) -> None:
    click.secho(printable(f"{view.hook.names} {view.hook.verb} on the hook."), bold=True)
    line(view.hook.sentence)
    for said in view.said:
        line(f"{said.text}{f' “{said.note}”' if said.note else ''}  [row {said.row}]")


def show_run(frame: Frame, view: PersonView, most: int | None = None) -> None:
    """From the frame, which is what is signed. The view adds how it stands, and the arguments."""
    show_standing(view)
    parent = f", part of {frame.parent}" if frame.parent else ""
    line(f"{frame.run} of agent {frame.agent}{parent}. {wording.verdict(frame)}")
    _section("What was asked", _asked(frame))
    did = wording.did(frame.diff) if frame.closed else view.did
    _section("What the agent did", [*did, wording.spent(frame.diff.spent)])
    findings, gaps, assumed = (frame.open(kind)[:most] for kind in ("finding", "gap", "assumption"))
    quotes = {one.id: (one.said.quote, one.seen.quote) for one in view.differences}
    sides = (_sides(item, *quotes.get(item.id, (None, None))) for item in findings)
    _section("Where its account differs", (text for some in sides for text in some))
    unknown = [f"{wording.gap(item)}  [{item.id}]" for item in gaps]
    unknown += [f"Assumed: {item.summary}  [{item.id}]" for item in assumed]
    _section("What is not known", [*unknown, *wording.limits(frame)])
    _section("Who observed it", map(wording.observer, frame.observers))
    _section("Addressed", (text for done in frame.addressed[:most] for text in _addressed(done)))
    if most and view.left_out:
        line(f"… and {view.left_out:,} more; --all shows them")
    click.echo()


def _section(title: str, texts: Iterable[str]) -> None:
    for number, text in enumerate(texts):
        if not number:
            heading(title)
        line(text, 2)


def _asked(frame: Frame) -> Iterator[str]:
    yield from (frame.promise or "No promise was recorded.").split("\n")
    yield from (f"Done when: {' '.join(text.split())}" for text in frame.acceptance)


def _sides(item: Item, said_quote: str | None, seen_quote: str | None) -> Iterator[str]:
    def side(name: str, own: Side, quote: str | None) -> str:
        return f"  {name}: {own.text} {quote or ''}".rstrip()

    title, said, seen = in_words(item)
    yield f"{title}{', in an earlier account' * item.dropped}.  [{item.id}]"
    yield from (side("said", said, said_quote), side("seen", seen, seen_quote))


def _addressed(done: Addressed) -> Iterator[str]:
    yield done.item.summary
    yield f"  {done.by}, in row {done.row}: {done.why}"
