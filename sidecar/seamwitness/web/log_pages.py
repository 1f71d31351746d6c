"""An exchange, and the log's health."""

from collections import Counter

import msgspec
from starlette.responses import Response

from seamwitness.log import rows
from seamwitness.review import exchange as reading
from seamwitness.review import steps
from seamwitness.web.visit import Visit


def exchange(visit: Visit) -> Response:
    with visit.backend.desk() as desk:
        found = reading.read(desk, visit.id)
        if isinstance(found, rows.Refusal):
            return visit.page("refusal", row=found, signed=[_signed(found)])
        seen, content = found.seen, desk.content
        calls = [step for step in steps.of(found.rows) if step.kind in ("tool", "mcp")]
        # As over the API, where only this role is given a reply's text.
        replies = (seen.reply, seen.response) if visit.holder.may("admin") else ()
        return visit.page(
            "exchange",
            seen=seen,
            url=content.text(seen.id),
            calls=[(step, step.detail(content)) for step in calls],
            excerpt=next(filter(None, (content.text(row.seq) for row in replies if row)), None),
            signed=list(map(_signed, found.rows)),
            is_whole=found.is_whole,
        )


def _signed(row: rows.AnyRow) -> tuple[int, str, str]:
    kind = str(row.__struct_config__.tag)
    return row.seq, kind, msgspec.json.format(rows.encode(row)).decode()


def health(visit: Visit) -> Response:
    with visit.backend.desk() as desk:
        with desk.state() as state:
            known = state.signoffs
            states = Counter(run.state for run in known.runs.values())
            rate = known.disagreement()
            receipts, enforced = len(known.receipts), state.egress_enforced
        checkpoint = (desk.store.newest_checkpoint() or b"").decode(errors="replace")
    return visit.page(
        "health",
        health=visit.backend.health(),
        log=desk.log,
        size=desk.size,
        states=states,
        receipts=receipts,
        enforced=enforced,
        rate=rate,
        checkpoint=checkpoint,
    )
