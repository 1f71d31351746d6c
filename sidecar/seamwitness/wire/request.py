"""Reads a whole request into its rows."""

import copy
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched
from typing import Any

from seamwitness.errors import TooLargeError
from seamwitness.hosts import short_authority
from seamwitness.log import rows
from seamwitness.wire import canonical, credentials, limits, recognition, tool_results
from seamwitness.wire.apis import mcp
from seamwitness.wire.apis.base import Result
from seamwitness.wire.encoding import Decoder
from seamwitness.wire.fields import Fields, Json, starts_as_json, trace
from seamwitness.wire.forms import read_form
from seamwitness.wire.masking import Masker
from seamwitness.wire.output_limits import output_limit
from seamwitness.wire.providers import housekeeping_route
from seamwitness.wire.readings import readings
from seamwitness.wire.recognition import Match

_DEPLOYMENT = re.compile(r"/deployments/([^/]+)/", re.IGNORECASE)


@dataclass(slots=True)
class RequestFacts:
    row: rows.Request
    entries: list[rows.Entry]
    """`row` first, then its details."""
    masker: Masker
    match: Match | None = None
    asked: mcp.Asked | None = None
    model: str | None = None
    """Also where `row` has none, because only the reply can show that this is a model call."""
    noted: Json = field(default_factory=dict)
    value: Any = None
    """The parsed body, for the guards. Whoever keeps the facts for long should drop it."""
    has_one_reading: bool = False


def read_request(
    method: str,
    scheme: str,
    host: str,
    port: int,
    target: str,
    headers: Sequence[tuple[str, str]],
    body: bytes,
) -> RequestFacts:
    """Header names are in lower case; `body` is de-chunked but still content-encoded.

    Raises TooLargeError if the body is or decodes to more than MAX_REQUEST_BYTES, and nothing else.
    """
    digest, content = _decode(headers, body)
    found = credentials.find(headers, target.partition("?")[2])
    masker = Masker(credentials.secrets(found))
    named = dict(headers)
    row = rows.Request(
        method=rows.cap(method),
        scheme=rows.cap(scheme),
        host=rows.cap(host, 255),
        port=port,
        target=canonical.digest(target),
        body=digest,
        credentials=credentials.fingerprints(found, masker),
        trace=trace(named.get("traceparent")),
    )
    facts = RequestFacts(row, [rows.Entry(row, masker.url(_origin(row), target))], masker)
    try:
        return _read_each_way(facts, target, headers, content)
    except Exception:  # A fault of ours must cost the facts, and never the row.
        row.unparsed = limits.PARSER_FAILED
    return facts


def _decode(headers: Sequence[tuple[str, str]], body: bytes) -> tuple[rows.Body, bytes]:
    decoder = Decoder(headers, lambda _: limits.MAX_REQUEST_BYTES)
    pieces = list(decoder.feed(body))
    if decoder.overflowed or len(body) > limits.MAX_REQUEST_BYTES:
        raise TooLargeError(
            f"The request body is over {limits.MAX_REQUEST_BYTES >> 20} MiB, counted after "
            "decoding. Send it in parts."
        )
    decoder.close()
    # A server that ignores a false Content-Encoding reads the bytes as they are.
    return decoder.body(), b"".join(pieces) or body


def _origin(row: rows.Request) -> str:
    return f"{row.scheme}://{short_authority(row.scheme, row.host, row.port)}"


def _read_each_way(
    blank: RequestFacts, target: str, headers: Sequence[tuple[str, str]], body: bytes
) -> RequestFacts:
    method = blank.row.method.upper()
    methods = [method, *sorted(recognition.other_methods(headers, target.partition("?")[2]))]
    values = readings(body) if "POST" in methods else [None]
    named = dict(headers)
    # Servers differ on which of several they obey, so a charset in any of them counts.
    named["content-type"] = ", ".join(value for name, value in headers if name == "content-type")
    if len(values) == 1:
        blank.has_one_reading = True
        _read_body(blank, methods, target, named, values[0], body)
        return blank
    each = [blank, *(_copy(blank) for _ in values[1:])]
    for facts, value in zip(each, values, strict=True):
        _read_body(facts, methods, target, named, value, body)
    if all(facts.entries == blank.entries for facts in each[1:]):
        return next((facts for facts in each if facts.match), blank)
    # Which reading the server takes cannot be known, so keep the one that shows the most.
    fullest = max(each, key=lambda facts: (bool(facts.row.api), len(facts.entries)))
    if fullest.row.api:
        fullest.row.unparsed = limits.AMBIGUOUS
    return fullest


def _copy(blank: RequestFacts) -> RequestFacts:
    row = copy.copy(blank.row)
    return replace(blank, row=row, entries=[rows.Entry(row, blank.entries[0].content)])


def _by_path(methods: list[str], host: str, path: str, value: Any, body: bytes) -> Match | None:
    matches = [
        m for method in methods if (m := recognition.by_path(method, host, path, value, body))
    ]
    return max(matches, key=lambda match: match.sure, default=None)


def _read_body(
    facts: RequestFacts,
    methods: list[str],
    target: str,
    headers: dict[str, str],
    value: Any,
    body: bytes,
) -> None:
    """`methods` has the request's own first. `value` is one reading of the body, or None."""
    row, raw_path = facts.row, target.partition("?")[0].partition("#")[0]
    facts.value = value
    spelled = recognition.normalise(raw_path)
    path = spelled.lower()
    match = _by_path(methods, row.host, spelled, value, body)
    method = methods[0]
    posts = match.method == "POST" if match and match.sure else method == "POST"
    unreadable = posts and value is None
    reason = limits.BAD_ENCODING if row.body.encoded else limits.NOT_JSON

    calls_tool = mcp.has_tool_call(value)
    if not (calls_tool or (match and match.sure)):
        row.route = housekeeping_route(row.host, raw_path)
        if methods == ["DELETE"]:
            row.route = row.route or recognition.deleted_route(row.host, spelled)
        if row.route:
            facts.match = match if match and match.candidates else None
            return
    shape = None
    if "POST" in methods and not (match and match.sure):
        shape = recognition.by_shape(value, body)
        match = shape or match
    # The agent sets the MCP headers, so they never outrank a model's path or shape.
    if calls_tool or not (match and match.sure):
        hidden = unreadable and mcp.is_unreadable_request(path, headers, body)
        if hidden or mcp.is_request(method, path, headers, value):
            # Made to look like a model request too, it may be either.
            twofold = limits.WRONG_SHAPE if shape or (match and match.sure) else None
            _read_mcp(facts, target, headers, value, reason if unreadable else twofold)
            return
    if not match and mcp.listens(method, headers):
        facts.asked = mcp.read_listener(row, target, facts.masker)
    if match:
        facts.match = match
        if match.api.form and unreadable and not (row.body.encoded or starts_as_json(body)):
            value, unreadable = read_form(body), False
        fault = _read_model_request(facts, match, value if isinstance(value, dict) else {}, spelled)
        if match.sure:
            fault = limits.FOREIGN_CHARSET if posts and mcp.foreign_charset(headers) else fault
            shapeless = posts and not isinstance(value, dict)
            row.unparsed = reason if unreadable else limits.WRONG_SHAPE if shapeless else fault


def _read_mcp(
    facts: RequestFacts, target: str, headers: dict[str, str], value: Any, fault: str | None
) -> None:
    facts.asked = mcp.read_request(facts.row, target, headers, value, facts.masker)
    facts.entries += facts.asked.entries
    facts.row.unparsed = fault or facts.asked.fault


def _read_model_request(facts: RequestFacts, match: Match, request: Json, path: str) -> str | None:
    fields, masker = Fields(), facts.masker
    deployment = _DEPLOYMENT.search(path)
    # A server that takes the model from the path pays no heed to one in the body.
    model = match.parts.get("model") or fields.string(match.api.model(request))
    model = model or (deployment[1] if deployment else "")
    facts.noted = match.api.note(request)
    facts.model = masker.field(model) or None
    if match.sure:
        facts.row.api, facts.row.route, facts.row.model = match.api.name, match.route, facts.model
    if tools := match.api.tools(request):
        facts.row.tools = canonical.fingerprint(tools)
        facts.row.tool_count = len(tools) if isinstance(tools, list) else None
    facts.row.max_output_tokens = output_limit(request)
    facts.row.aside = match.api.is_aside(request)
    results = match.api.results(request, fields)
    facts.entries += result_entries(results, masker, fields, is_batch=".batch" in match.api.name)
    return fields.fault


def result_entries(
    sent: Iterable[Result], masker: Masker, fields: Fields, is_batch: bool = False
) -> list[rows.Entry]:
    """The rows for the tool results that a request or a message sends back.

    A batch's requests may share a history, so there an equal result is not a further one.
    """
    if not (sent := list(sent)):
        return []
    if len(sent) > limits.MAX_TOOL_RESULTS:
        fields.fault = limits.TOO_MANY_RESULTS
    results, seen = [], Counter[tuple[object, ...]]()
    for id, value, error, name in sent[-limits.MAX_TOOL_RESULTS :]:
        digest, bare = tool_results.digests(id, value)
        result = rows.ToolResult(
            id=masker.field(id) or None,
            digest=digest,
            bare=bare,
            error=error,
            name=masker.field(name) if name else None,
        )
        if not id:  # The sink keeps only what is new, and only its place makes a repeat so.
            result.nth = seen[key := (name, result.digest, error)]
            seen[key] += 1
        if not (is_batch and result.nth):
            results.append(result)
    batches = batched(results, rows.RESULTS_PER_ROW)
    return [rows.Entry(rows.ToolResults(results=list(batch))) for batch in batches]
