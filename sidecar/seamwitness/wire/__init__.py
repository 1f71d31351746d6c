"""Bytes in, facts out. One file per API, and no I/O. docs/wire.md says what is understood."""

from seamwitness.wire import apis
from seamwitness.wire.dumps import read_dumped_response, read_usage
from seamwitness.wire.limits import MAX_REQUEST_BYTES
from seamwitness.wire.reply import ReplyReader, Summary
from seamwitness.wire.request import RequestFacts, read_request
from seamwitness.wire.sockets import SOCKET_APIS

GENERATING_APIS = apis.GENERATING_APIS | SOCKET_APIS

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
