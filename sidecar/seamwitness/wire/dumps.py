"""Reads what an SDK dumps into a ledger, with the very code that reads the wire."""

from seamwitness.log import rows
from seamwitness.wire import recognition, usage
from seamwitness.wire.fields import Fields, Json
from seamwitness.wire.masking import Masker


def read_dumped_response(value: Json) -> tuple[rows.Call, list[rows.ToolCall]] | None:
    """None unless this is a whole, well-formed response of an API that we know."""
    api = recognition.by_reply(value, streamed=False)
    if api is None:
        return None
    reader = api.reader(api.name, Masker())
    reader.body(value)
    reader.close()
    call = reader.call()
    if reader.fault:
        return None
    latest = {e.row.index: e.row for e in reader.entries if isinstance(e.row, rows.ToolCall)}
    return call, [latest[index] for index in sorted(latest)]


def read_usage(value: Json) -> rows.Call:
    """A count that is not a sane number reads as None. `api` is a guess from the names."""
    call = rows.Call(api=usage.api_of(value))
    usage.count_tokens(call, value, Fields())
    return call
