"""Reads a request for the guards. This runs in a worker, beside the parsers."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any
from urllib.parse import parse_qsl, unquote

import msgspec

from seamwitness.guards import rules as r
from seamwitness.guards import showing
from seamwitness.guards.intent import MAX_ACTS, Act, Ask, Intent
from seamwitness.guards.policy import Bearing, Policy
from seamwitness.log import rows
from seamwitness.prices import Prices
from seamwitness.wire import GENERATING_APIS, canonical, grpc, histories, limits, recognition
from seamwitness.wire.apis.base import Called
from seamwitness.wire.apis.mcp import messages
from seamwitness.wire.fields import Json, load, member
from seamwitness.wire.masking import Masker
from seamwitness.wire.output_limits import choices
from seamwitness.wire.providers import is_provider

_TOOL_PROMPT_TOKENS = 1024
"""Providers add a prompt of their own to a request that offers tools."""
_VOLATILE = frozenset({"stream", "stream_options", "metadata", "user", "request_id", "tools"})
"""What a layer may change as it retries a model call. The tools have a digest already."""
_USES = ("tools/call", "prompts/get", "resources/read")
_OVERRIDES = ("x-http-method-override", "x-http-method", "x-method-override")
_OVERRIDE = re.compile(r"(?:^|&)(?:\$httpMethod|_method)=(\w+)", re.IGNORECASE)
_BOUNDARY = re.compile(r'boundary="?([^";]+)', re.IGNORECASE)
_TELLING = {"GET": "range", "PUT": "content-range", "PATCH": "upload-offset"}
"""The headers that say what is asked, and not how."""
_FORM_BYTES = 1 << 20
_READABLE = (None, limits.WRONG_TYPE, limits.TOO_MANY_RESULTS)
_USUAL_TIERS = ("auto", "standard_only", "default", "flex")
_pack = msgspec.msgpack.Encoder(order="sorted").encode


@dataclass(slots=True)
class Sending:
    """A request over HTTP, or a message that is one on a socket or on stdio."""

    entries: Sequence[rows.Entry]
    value: Any
    body: bytes
    target: str = ""
    headers: Sequence[tuple[str, str]] = ()
    model: str | None = None
    """From the path, unmasked."""
    may_generate: bool = False
    """It has a model call's shape, though only the reply can tell."""
    is_message: bool = False
    history: str | None = None
    """The member of `value` that has a conversation's turns."""
    skipped: histories.Beginning | None = None
    """The turns that it lacks."""

    def comparable(self) -> Any:
        """The value, with a digest in place of the turns."""
        if self.history and isinstance(turns := member(self.value, self.history), list):
            return self.value | {self.history: [histories.digest_of_turns(turns, self.skipped)]}
        return self.value

    @property
    def row(self) -> rows.Request:
        row = self.entries[0].row
        assert isinstance(row, rows.Request)
        return row


def intent_of(sending: Sending, agent: str, policy: Policy, prices: Prices) -> Intent | None:
    """A model call always has one, since its run may have a budget that only the sink knows."""
    row = sending.row
    ask, bearing = _ask(sending, policy.reserve, prices), policy.bearing(agent, row.host, row.port)
    if not bearing.judges_requests:
        return Intent(ask) if ask else None
    intent = Intent(ask)
    methods, paths = _methods(sending), _paths(sending.target)
    if row.api == "mcp":
        _read_mcp(intent, sending, bearing, policy)
    if bearing.http and not sending.is_message:
        routed = [rule for rule in bearing.http if rule.is_on(methods, paths)]
        if fitting := fitting_rules(routed, lambda: _parameters(sending)):
            intent.acts.append(Act(rows.cap(methods[-1], 40), fitting))
    repeats = [rule for rule in bearing.repeats if rule.is_on(methods, paths)]
    if row.api == "mcp" and row.mcp_method != messages.TOOL_CALL:
        # Sessions all begin alike, and a client pings. A message without a method asks nothing.
        repeats = [*r.of_kind(r.Retry, repeats)] if row.mcp_method else []
    if repeats and (row.body.size or not sending.is_message) and not row.streamed:
        intent.rules += [rule.name for rule in repeats]
        intent.operation = _operation(sending, is_call=ask is not None)
    for rule in bearing.idempotency:
        if rule.is_on(methods, paths):
            intent.keys += _idempotency_keys(rule, sending)
    check_size(intent)
    if holds := hold_rules(policy, intent):
        show(intent, holds, lambda: showing.request(sending) if not row.streamed else None)
    return intent


def fitting_rules(rules: Sequence[r.OnAction], arguments: Callable[[], Any]) -> list[str]:
    given = arguments() if any(rule.arguments for rule in rules) else None
    return [rule.name for rule in rules if all(_has(given, *a) for a in rule.arguments.items())]


def hold_rules(policy: Policy, intent: Intent) -> list[r.Hold]:
    named = (policy.rules.get(name) for act in intent.acts for name in act.rules)
    return [rule for rule in r.of_kind(r.Hold, named) if not rule.observe]


def show(intent: Intent, holds: list[r.Hold], shown: Callable[[], Any]) -> None:
    intent.shown = shown()
    if not intent.shown:
        why = "it is too large, or too open, to show to a person"
        intent.problems += [(rule.name, why) for rule in holds]


def check_size(intent: Intent) -> None:
    if max(len(intent.acts), len(intent.keys)) > MAX_ACTS:
        names = [name for act in intent.acts for name in act.rules]
        names += [name for name, _, _ in intent.keys]
        why = f"it has over {MAX_ACTS} guarded calls at once"
        intent.problems += [(name, why) for name in dict.fromkeys(names)]
    del intent.acts[MAX_ACTS:], intent.keys[MAX_ACTS:]


def endpoint(row: rows.Request, target: str) -> rows.Digest:
    """Without the query, which may change with each session."""
    path = recognition.normalise(target.partition("?")[0])
    return canonical.digest([row.scheme == "stdio", row.host, row.port, path])


def _has(arguments: Any, name: str, patterns: r.Patterns) -> bool:
    """What cannot be read may hold anything."""
    if isinstance(arguments, str) and not arguments.lstrip().startswith("{"):
        return patterns.fit(arguments)
    if not isinstance(arguments, dict):
        return True
    values = (value for key, value in arguments.items() if key.casefold() == name.casefold())
    return any(patterns.fit(text) for value in values for text in _spellings(value))


def _spellings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
        return
    yield canonical.canonical(value).decode()
    if isinstance(value, list) and (words := [item for item in value if isinstance(item, str)]):
        yield from (*words, " ".join(words))


def _ask(sending: Sending, reserve: r.Reserve, prices: Prices) -> Ask | None:
    row, request = sending.row, sending.value if isinstance(sending.value, dict) else {}
    api = row.api or ""
    if not (sending.is_message or row.method == "POST" or "POST" in _methods(sending)):
        return None
    if api == "mcp":  # It may have been made to look like that.
        if row.unparsed != limits.WRONG_SHAPE:
            return None
        return Ask(None, row.body.size + reserve.output_tokens, None, is_bounded=False)
    is_batch = api.endswith(".batch")
    if (row.route or "").endswith("cancel"):
        return None
    model = sending.model or request.get("model") or member(request, "response", "model")
    model = rows.cap(model, 256).lower() if isinstance(model, str) else row.model
    if api:
        generates = (
            is_batch
            or api in GENERATING_APIS
            or (api == grpc.NAME and is_provider(row.host))
            or (sending.is_message and bool(row.unparsed))
        )
    else:  # Any other write to a provider may run a model that no reader knows.
        generates = (sending.may_generate and bool(model)) or (
            is_provider(row.host) and not row.route
        )
    if not generates:
        return None
    sent = math.ceil(row.body.size / reserve.bytes_per_token)
    sent += _TOOL_PROMPT_TOKENS * bool(row.tools)
    made = row.max_output_tokens or reserve.output_tokens * choices(request)
    made = 0 if "embed" in api or "rerank" in api else made
    tier = "fast" if request.get("speed") == "fast" else request.get("service_tier")
    tier = rows.cap(tier) if isinstance(tier, str) and tier not in _USUAL_TIERS else None
    is_bounded = not (is_batch or row.streamed or api == grpc.NAME) and row.unparsed in _READABLE
    usd = prices.ceiling(model, row.host, tier, sent, made) if model and is_bounded else None
    return Ask(
        model if is_bounded else None, sent + made, usd and min(usd, 1 << 62), is_bounded, is_batch
    )


def _methods(sending: Sending) -> list[str]:
    """Its own first, then those that it asks to be taken for."""
    asked = [value for name, value in sending.headers if name in _OVERRIDES]
    if "?" in sending.target:
        asked += _OVERRIDE.findall(unquote(sending.target.partition("?")[2]))
    if sending.value is None and b"_method=" in sending.body[:_FORM_BYTES]:
        asked += _OVERRIDE.findall(sending.body[:_FORM_BYTES].decode("latin-1"))
    return [method.strip().upper() for method in (sending.row.method, *asked)]


def _paths(target: str) -> list[str]:
    path = target.partition("?")[0].partition("#")[0]
    return [path, normal := recognition.normalise(path), f"{normal}/"]


def _parameters(sending: Sending) -> Any:
    """The members of its JSON or form, and of its query."""
    try:
        fields = load(sending.body) if sending.skipped else sending.value
    except ValueError:
        return None
    if fields is None and (form := _form(sending)) is not None:
        fields = form
    elif fields is None and not sending.row.streamed:
        try:
            fields = canonical.parse(sending.body or b"{}")
        except ValueError:
            return None
    if not isinstance(fields, dict) or sending.row.unparsed:
        return None
    merged = {name: [value] for name, value in fields.items()}
    for name, value in parse_qsl(sending.target.partition("?")[2]):
        merged.setdefault(name, []).append(value)
    return {name: _flat(values) for name, values in merged.items()}


def _flat(values: list[Any]) -> Any:
    if len(values) == 1:
        return values[0]
    return [text for value in values for text in _spellings(value)]


def _form(sending: Sending) -> Json | None:
    is_form = "x-www-form-urlencoded" in dict(sending.headers).get("content-type", "")
    if not is_form or len(sending.body) > _FORM_BYTES or sending.body.lstrip()[:1] in (b"{", b"["):
        return None
    found: dict[str, list[str]] = {}
    for name, value in parse_qsl(sending.body.decode(errors="replace"), keep_blank_values=True):
        found.setdefault(name, []).append(value)
    return {name: _flat(values) for name, values in found.items()}


def _operation(sending: Sending, is_call: bool = False) -> rows.Digest:
    """The same for each attempt, whatever its headers, its JSON-RPC id and its spelling."""
    row, value = sending.row, sending.comparable()
    path, _, query = sending.target.partition("?")
    place: list[Any] = [row.method.upper(), row.host, row.port, path]
    if name := _TELLING.get(row.method) or (row.host.endswith(".amazonaws.com") and "x-amz-target"):
        place.append(dict(sending.headers).get(name))
    if row.api == "mcp" and isinstance(value, (dict, list)):
        return canonical.fingerprint([place, [_asked(one) for one in messages.batch(value)]])
    if is_call and isinstance(value, dict):
        value = {name: part for name, part in value.items() if name not in _VOLATILE}
    elif value is None:
        value = _form(sending) or _body_digest(sending)
    fields = sorted(parse_qsl(query, keep_blank_values=True)) if query else []
    whole = [place, fields or query, value, row.tools]
    try:
        return sha256(_pack(whole)).hexdigest()
    except (UnicodeEncodeError, OverflowError):  # A lone surrogate, or a huge integer.
        return canonical.digest(whole)


def _body_digest(sending: Sending) -> str:
    """Clients choose a new boundary for each attempt."""
    if boundary := _BOUNDARY.search(dict(sending.headers).get("content-type", "")):
        return sha256(sending.body.replace(boundary[1].encode("latin-1"), b"")).hexdigest()
    try:
        return canonical.fingerprint(canonical.parse(sending.body[:_FORM_BYTES]))
    except ValueError:
        return sending.row.body.sha256


def _asked(message: Any) -> Any:
    params = member(message, "params")
    if isinstance(params, dict):
        params = {name: value for name, value in params.items() if name != "_meta"}
    return [member(message, "method"), params]


def _idempotency_keys(rule: r.Idempotency, sending: Sending) -> Iterator[tuple[str, str, str]]:
    row, headers = sending.row, [name.lower() for name in rule.headers]
    given = [value.strip().strip('"') for name, value in sending.headers if name in headers]
    if row.api != "mcp" and isinstance(sending.value, dict):
        value = sending.comparable() if sending.history in rule.fields else sending.value
        given += [value[name] for name in rule.fields if value.get(name)]
    for message in messages.batch(sending.value) if row.api == "mcp" else ():
        arguments = member(message, "params", "arguments")
        own = [key for name in rule.fields if (key := member(arguments, name))]
        for key in (*given, *own) if member(message, "method") == messages.TOOL_CALL else ():
            parameters = canonical.digest([member(message, "params", "name"), arguments])
            yield rule.name, canonical.digest([row.host, key]), parameters
    for key in given if row.api != "mcp" else ():
        yield rule.name, canonical.digest([row.host, key]), _operation(sending)


def _read_mcp(intent: Intent, sending: Sending, bearing: Bearing, policy: Policy) -> None:
    row = sending.row
    if row.unparsed:
        why = f"it cannot be judged: {row.unparsed}"
        rules: list[r.Rule] = [*bearing.mcp, *([bearing.pin] if bearing.pin else ())]
        rules += bearing.tools if row.unparsed == limits.WRONG_SHAPE else ()
        intent.problems += [(rule.name, why) for rule in rules if policy.bites(rule)]
    for entry in sending.entries:
        if isinstance(entry, Called) and isinstance(entry.row, rows.McpCall):
            named = [rule for rule in bearing.mcp if rule.mcp and rule.mcp.fit(entry.name.strip())]
            if fitting := fitting_rules(named, lambda: entry.arguments):  # noqa: B023
                intent.acts.append(
                    Act(entry.row.name, fitting, entry.row.rpc_id, rows.cap(entry.name))
                )
    if not bearing.pin:
        return
    intent.rules.append(bearing.pin.name)
    intent.endpoint = endpoint(row, sending.target)
    for message in messages.batch(sending.value)[: MAX_ACTS + 1]:
        rpc_id = messages.rpc_id(member(message, "id"), Masker())
        if member(message, "method") == "tools/list" and rpc_id:
            intent.listings[rpc_id] = messages.handle(member(message, "params", "cursor"))
    asked = (member(message, "method") for message in messages.batch(sending.value))
    intent.uses_server = any(method in _USES for method in asked)
