"""Cohere counts the tokens that the model saw, and apart from them the fewer that it bills."""

import re
from typing import Any

from seamwitness.wire.apis.model import ModelReader

HOSTS = re.compile(r"api\.cohere\.(?:ai|com)")

_UNITS = {"search_units": "rerank_searches", "pages": "input_document_pages"}


def read_meta(reader: ModelReader, value: Any) -> None:
    """The `usage` of a v2 chat, or the `meta` of any other reply."""
    meta = reader.mapping(value)
    billed, seen = reader.mapping(meta.get("billed_units")), reader.mapping(meta.get("tokens"))
    sent, made = billed.get("input_tokens"), billed.get("output_tokens")
    for name, unit in _UNITS.items():
        reader.set_unit(unit, billed.get(name))
    if images := reader.count(billed.get("image_tokens")):
        reader.set_unit("input_image_tokens", images)
        sent = (reader.count(sent) or 0) + images
    reader.set_totals(sent, made, stated_input_tokens=billed.get("input_tokens"))
    if seen and billed:
        reader.set_unit("input_tokens", sent or 0)
        reader.set_unit("output_tokens", made or 0)
        reader.set_unit("cache_read_tokens", 0)  # They count the preamble, which is not billed.
    if seen:
        # A ledger may give either count, so the billed one stands as the provider's own.
        reader.set_totals(
            seen.get("input_tokens"),
            seen.get("output_tokens"),
            cache_read_tokens=meta.get("cached_tokens"),
            reasoning_tokens=seen.get("reasoning_tokens"),
            stated_output_tokens=made,
        )


def stop(reader: ModelReader, reason: Any) -> None:
    """The reply's end. Its finish reason is all that tells of an error."""
    reader.stop_reason = reader.string(reason) or reader.stop_reason
    if reader.stop_reason.startswith(("ERROR", "TIMEOUT")):
        reader.abort({"code": reader.stop_reason})
    else:
        reader.finish()
