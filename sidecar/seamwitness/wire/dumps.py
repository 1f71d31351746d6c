"""Reads what an SDK dumps into a ledger, with the very code that reads the wire."""

from seamwitness.log import rows
from seamwitness.wire import recognition, usage
from seamwitness.wire.apis import ollama
from seamwitness.wire.apis.base import Reader
from seamwitness.wire.apis.bedrock import converse
from seamwitness.wire.apis.cohere.billing import read_meta
from seamwitness.wire.apis.google import tokens
from seamwitness.wire.apis.model import ModelReader
from seamwitness.wire.fields import Fields, Json
from seamwitness.wire.masking import Masker
from seamwitness.wire.sockets.realtime_events import RealtimeReader


def read_dumped_response(value: Json) -> tuple[rows.Call, list[rows.ToolCall]] | None:
    """None unless this is a whole, well-formed response of an API that we know."""
    reader: Reader
    if value.get("object") == "realtime.response":
        reader = RealtimeReader("openai.realtime", Masker())
        reader.event(b"", {"type": "response.done", "response": value})
    elif api := recognition.by_reply(value, streamed=False):
        reader = api.reader(api.name, Masker())
        reader.body(value)
    else:
        return None
    reader.close()
    call = reader.call()
    if reader.fault:
        return None
    # boto3 adds what the headers said.
    request_id = Fields().mapping(value.get("ResponseMetadata")).get("RequestId")
    call.request_id = reader.name(Fields().string(request_id))
    latest = {e.row.index: e.row for e in reader.entries if isinstance(e.row, rows.ToolCall)}
    return call, [latest[index] for index in sorted(latest)]


def read_usage(value: Json) -> rows.Call:
    """A count that is not a sane number reads as None. `api` is a guess from the names."""
    reader = ModelReader(usage.api_of(value), Masker())
    if tokens.is_usage(value):
        reader.api = "gemini.generate_content"
        tokens.read_tokens(reader, value)
    elif "inputTokens" in value or "outputTokens" in value:
        reader.api = converse.CONVERSE.name
        converse.read_tokens(reader, value)
    elif value.get("billed_units") or isinstance(value.get("tokens"), dict):
        reader.api = "cohere.chat"
        read_meta(reader, value)
    elif "prompt_eval_count" in value or "eval_count" in value:
        reader = ollama.GenerationReader("ollama.chat", Masker())
        reader.body({"done": True} | value)
    else:
        reader.read_usage(value)
    return reader.call()
