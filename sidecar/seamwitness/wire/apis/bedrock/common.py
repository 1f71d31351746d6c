"""What Bedrock's APIs share: their hosts, their errors and their counts."""

import base64
import re
from typing import Any

from seamwitness.log import rows
from seamwitness.wire import limits
from seamwitness.wire.apis.billing import BillingReader
from seamwitness.wire.apis.model import ModelReader
from seamwitness.wire.fields import Fields, Json

HOSTS = re.compile(
    r"(?:.+\.)?bedrock(?:-agent)?-runtime(?:-fips)?\..+\.(?:amazonaws\.com|api\.aws)"
)


class BedrockReader(ModelReader):
    def call(self) -> rows.Call:
        call = super().call()
        # An error's body has only a message. The name is here, before a colon and a URL.
        if kind := self.context.headers.get("x-amzn-errortype"):
            call.error = self._error_code({"code": kind.partition(":")[0]})
        return call


def read_counts(reader: BillingReader, sent: Any, made: Any, read: Any, written: Any) -> None:
    """Bedrock's input count leaves out the cache."""
    sent, read, written = reader.count(sent), reader.count(read), reader.count(written)
    reader.set_totals(
        None if sent is None else sent + (read or 0) + (written or 0),
        made,
        cache_read_tokens=read,
        cache_write_tokens=written,
        stated_input_tokens=sent,
    )


def chunk_bytes(chunk: Json, fields: Fields) -> bytes:
    try:
        return base64.b64decode(fields.string(chunk.get("bytes")))
    except ValueError:
        fields.fail(limits.WRONG_TYPE)
        return b""
