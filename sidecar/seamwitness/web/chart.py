"""What a run has spent over time, as a line in a box of 100 by 100."""

from decimal import Decimal
from typing import NamedTuple

from seamwitness.log import rows
from seamwitness.review.wording import money


class Chart(NamedTuple):
    unit: str
    line: str
    """An SVG path."""
    top: str
    middle: str
    end: str
    points: list[tuple[str, str, str]]
    """For the table: when, tokens and money."""


def of(deeds: rows.Deeds) -> Chart | None:
    """In tokens unless every call has a price, or the line would be flat where it should rise."""
    in_money = not deeds.spent.unpriced_calls and Decimal(deeds.spent.usd) > 0
    values = [Decimal(point.usd if in_money else point.tokens) for point in deeds.curve]
    if not (top := max(values, default=0)):
        return None
    span = max(1, *(point.milliseconds for point in deeds.curve)) * 1.05
    steps = (
        f"H{100 * max(point.milliseconds, 0) / span:.2f}V{100 - 100 * value / top:.2f}"
        for point, value in zip(deeds.curve, values, strict=True)
    )
    labels = [money(str(value)) if in_money else f"{value:,.0f}" for value in (top, top / 2)]
    points = [
        (_duration(point.milliseconds), f"{point.tokens:,}", money(point.usd))
        for point in deeds.curve
    ]
    unit = "US dollars" if in_money else "Tokens"
    return Chart(unit, f"M0,100{''.join(steps)}H100", labels[0], labels[1], _duration(span), points)


def _duration(milliseconds: float) -> str:
    seconds = milliseconds / 1000
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.1f} s"
