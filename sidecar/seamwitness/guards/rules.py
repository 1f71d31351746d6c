"""The kinds of rule that a policy has. docs/policy.md says what each key means."""

import fnmatch
import re
import unicodedata
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    model_validator,
)

from seamwitness.log import rows

MAX_REPEATS = 100
MAX_HOLD_SECONDS = 3000
"""A held connection is silent, and the proxy closes one of those after an hour."""
_SPAN = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,3})?) ?(ms|s|m|h|d)")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_METHOD = (
    r"(?i)[a-z]*[*?][a-z*?]*|GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|TRACE|QUERY|PURGE|WS|STDIO"
    r"|PROPFIND|PROPPATCH|MKCOL|COPY|MOVE|LOCK|UNLOCK|MERGE|REPORT|LINK|UNLINK|LIST|SEARCH"
)
_HOST = re.compile(r"(?:[a-z0-9_.*?-]+|\[[0-9a-f:.*]+\])(?::[0-9]{1,5})?")


class Patterns:
    """Any of them, in any case. `*` and `?` are the only signs that stand for something else."""

    def __init__(self, given: object) -> None:
        texts = given if isinstance(given, list) else [given]
        if not (texts and all(isinstance(text, str) and text.strip() for text in texts)):
            raise ValueError("give a pattern in quotes, or a list of them")
        self.texts = [unicodedata.normalize("NFC", str(text)) for text in texts]
        either = "|".join(fnmatch.translate(text.replace("[", "[[]")) for text in self.texts)
        self._match = re.compile(either, re.IGNORECASE).match

    def fit(self, text: str) -> bool:
        return self._match(text) is not None


def _names(given: object) -> Patterns:
    """A name that can fit nothing would leave a guard off in silence."""
    texts = [unicodedata.normalize("NFKC", text).strip() for text in Patterns(given).texts]
    for text in texts:
        if not text.isprintable() or any(sign in text for sign in ",;|"):
            raise ValueError(f'{text!r} can fit nothing; write several as ["a", "b"]')
    return Patterns(texts)


def _hosts(given: object) -> Patterns:
    texts = [text.lower().removesuffix(".") for text in _names(given).texts]
    for text in texts:
        if not _HOST.fullmatch(text):
            raise ValueError(f"{text!r} is no host; leave out the scheme and the path")
    return Patterns(texts)


def _shaped(shape: str, advice: str) -> PlainValidator:
    def check(given: object) -> Patterns:
        found = _names(given)
        for text in found.texts:
            if not re.fullmatch(shape, text):
                raise ValueError(f"{text!r} can fit nothing; {advice}")
        return found

    return PlainValidator(check)


def _seconds(given: object) -> float:
    span = _SPAN.fullmatch(given.strip().lower()) if isinstance(given, str) else None
    if not span or not 0 < (seconds := float(span[1]) * _SECONDS[span[2]]) <= 3650 * 86400:
        raise ValueError('give a span in quotes, such as "30s", "5m", "12h" or "7d"')
    return seconds


def _dollars(given: object) -> Decimal:
    amount = Decimal(given) if isinstance(given, (int, Decimal)) else None
    if (
        amount is None
        or isinstance(given, bool)
        or not (amount.is_finite() and 0 <= amount < 10**9)
    ):
        raise ValueError("write a plain number like 2.5, from 0 to under a billion, without quotes")
    return amount


def _listed(given: object) -> object:
    return [given] if isinstance(given, str) else given


Names = Annotated[Patterns, PlainValidator(_names)]
Agents = Annotated[Patterns, _shaped(r"[\w.*?-]+", "an agent's name has no spaces or signs")]
Hosts = Annotated[Patterns, PlainValidator(_hosts)]
Methods = Annotated[Patterns, _shaped(_METHOD, "give a method such as DELETE")]
Paths = Annotated[Patterns, _shaped(r"[/*](?!.*\?.*=).*", "a path starts with /, and has no query")]
_PLAIN_NAME, _NO_REGEX = (
    r"[^][^$\\(){}+]+",
    "give a tool's name with * and ?, and the rest in arguments",
)
Tools = Annotated[Patterns, _shaped(_PLAIN_NAME, _NO_REGEX)]
McpTools = Annotated[
    Patterns, _shaped(f"(?!mcp__){_PLAIN_NAME}", f"{_NO_REGEX}; mcp__ is a client's prefix")
]
Texts = Annotated[Patterns, PlainValidator(Patterns)]
Words = Annotated[list[str], BeforeValidator(_listed)]
Span = Annotated[float, PlainValidator(_seconds)]
Count = Annotated[int, Field(ge=0, le=10**15)]
Weight = Annotated[int, Field(ge=0, le=10**12)]
Trimmed = Annotated[str, AfterValidator(str.strip), Field(min_length=1)]
type Per = Literal["run", "agent", "group", "principal"]


def nano(usd: Decimal | str) -> int:
    """Rounded up."""
    return int((Decimal(usd) * 10**9).to_integral_value("ROUND_CEILING"))


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Reserve(Table):
    bytes_per_token: Annotated[float, Field(ge=1, le=100, strict=False)] = 1
    output_tokens: Annotated[int, Field(ge=1, le=10**9)] = 8192
    unpriced: Literal["refuse", "allow"] = "refuse"


class Rule(Table):
    guard: ClassVar[rows.Guard]

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")]
    agents: Agents | None = None
    observe: bool = False
    advice: Annotated[str, Field(max_length=300, pattern=r"^[^\x00-\x1f]*$")] | None = None

    def covers(self, agent: str) -> bool:
        return not self.agents or self.agents.fit(agent)


class OnHost(Rule):
    host: Hosts | None = None

    def is_at(self, host: str, port: int) -> bool:
        named = f"[{host}]" if ":" in host else host
        return not self.host or self.host.fit(named) or self.host.fit(f"{named}:{port}")


class OnRoute(OnHost):
    method: Methods | None = None
    path: Paths | None = None

    def is_on(self, methods: list[str], paths: list[str]) -> bool:
        """Each as a server may read it."""
        is_method = not self.method or any(map(self.method.fit, methods))
        return is_method and (not self.path or any(map(self.path.fit, paths)))


class Budget(Rule):
    per: str
    window: Span | None = None
    shared: bool = False

    @model_validator(mode="after")
    def _can_be_shared(self) -> Self:
        if self.shared and (self.observe or self.per in ("run", "action")):
            raise ValueError("a shared budget is enforced, and per agent, group or principal")
        return self


class Spend(OnHost, Budget):
    guard = "spend"

    per: Per
    model: Names | None = None
    calls: Count | None = None
    tokens: Count | None = None
    usd: Annotated[Decimal, PlainValidator(_dollars)] | None = None

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if (self.calls, self.tokens, self.usd) == (None, None, None):
            raise ValueError("it limits nothing; give calls, tokens or usd")
        return self

    @cached_property
    def limits(self) -> tuple[int | None, ...]:
        return self.calls, self.tokens, None if self.usd is None else nano(self.usd), None


class OnAction(OnRoute):
    mcp: McpTools | None = None
    tool: Tools | None = None
    arguments: dict[str, Texts] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.mcp, self.tool, self.method)) != 1:
            raise ValueError("give exactly one of mcp, tool and method")
        if self.path and not self.method:
            raise ValueError("path goes only with method")
        if self.tool and self.host:
            raise ValueError("a tool that a model calls has no host")
        return self


class Effect(OnAction):
    guard = "irreversibility"

    weight: Weight = 1
    read_only_weight: Weight | None = None

    @model_validator(mode="after")
    def _has_hints(self) -> Self:
        if self.read_only_weight is not None and not self.mcp:
            raise ValueError("read_only_weight goes only with mcp")
        return self


class Hold(OnAction):
    guard = "hold"

    timeout: Span = 300
    valid_for: Span = 300

    @model_validator(mode="after")
    def _ends_in_time(self) -> Self:
        if self.timeout > MAX_HOLD_SECONDS:
            raise ValueError(f"timeout is limited to {MAX_HOLD_SECONDS // 60}m")
        return self


class Irreversibility(Budget):
    guard = "irreversibility"

    limit: Count
    per: Literal["action", "run", "agent", "group", "principal"] = "principal"
    effects: Annotated[Words, Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if self.per == "action" and self.window:
            raise ValueError("a limit per action has no window")
        return self

    @cached_property
    def limits(self) -> tuple[int | None, ...]:
        return None, None, None, self.limit


class Retry(OnRoute):
    guard = "retry"

    attempts: Annotated[int, Field(ge=1, le=10**6)]
    deadline: Span | None = None
    rest: Span = 300


class Loop(OnRoute):
    guard = "loop"

    repeats: Annotated[int, Field(ge=1, le=MAX_REPEATS)]
    window: Span = 300
    poll_interval: Span = 0.2
    tool_wait: Span = 5


class Idempotency(OnRoute):
    guard = "idempotency"

    per: Per = "agent"
    window: Span = 86400
    headers: Words = Field(default_factory=lambda: ["idempotency-key", "x-idempotency-key"])
    fields: Words = Field(default_factory=lambda: ["idempotency_key", "idempotencyKey"])


class Pin(OnHost):
    guard = "pin"

    per: Literal["group", "agent"] = "group"
    first_sight: bool = True


class Key(OnHost):
    guard = "key"

    host: Hosts
    file: Trimmed
    placeholder: Annotated[str, Field(pattern=r"^[A-Za-z0-9._~-]{8,200}$")] | None = None
    header: Trimmed | None = None
    path: Paths | None = None
    variable: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")] | None = None

    @model_validator(mode="after")
    def _names_its_hosts(self) -> Self:
        if any(sign in text for text in self.host.texts for sign in "*?"):
            raise ValueError("a key goes only to hosts that are named in full")
        return self

    @property
    def stand_in(self) -> str:
        return self.placeholder or f"seamwitness-{self.name}"

    def is_at(self, host: str, port: int) -> bool:
        named = f"[{host}]" if ":" in host else host
        return self.host.fit(f"{named}:{port}") or (port == 443 and self.host.fit(named))


KINDS: dict[str, type[Rule]] = {
    kind.__name__.lower(): kind
    for kind in (Spend, Effect, Irreversibility, Retry, Loop, Idempotency, Pin, Hold, Key)
}
"""By the name of their tables."""


def of_kind[R](kind: type[R], rules: Any) -> list[R]:
    return [rule for rule in rules if isinstance(rule, kind)]
