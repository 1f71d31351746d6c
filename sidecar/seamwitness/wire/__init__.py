"""Bytes in, facts out. One file per API, and no I/O. docs/wire.md says what is understood."""

from seamwitness.wire.apis import GENERATING_APIS
from seamwitness.wire.dumps import read_dumped_response, read_usage
from seamwitness.wire.limits import MAX_REQUEST_BYTES
from seamwitness.wire.reply import ReplyReader, Summary
from seamwitness.wire.request import RequestFacts, read_request

__all__ = [
    "GENERATING_APIS",
    "MAX_REQUEST_BYTES",
    "ReplyReader",
    "RequestFacts",
    "Summary",
    "read_dumped_response",
    "read_request",
    "read_usage",
]
