"""The calls that instrumentations are known to leave out."""

from seamwitness.ledgers.claims import Hint
from seamwitness.ledgers.otel.genai import Told

LOST = (
    "OpenTelemetry loses what is not sampled, what overflows the exporter's queue and what is not"
    " flushed at exit, and has nothing of a client that is not instrumented."
)
_NO_RESPONSES = (
    "opentelemetry-instrumentation-openai-v2 is known to write no span for a Responses call."
)
_NO_ABANDONED = "OpenLLMetry is known to write no span for a stream that is given up."
_NO_STREAMED = "Older versions of OpenLLMetry write no span for a streamed Responses call."
_OFFICIAL = ("opentelemetry.instrumentation.openai_v2", "opentelemetry.util.genai", "chat ")
_OPENLLMETRY = ("anthropic.chat", "openai.chat", "openai.response")


def of(calls: list[Told]) -> list[Hint]:
    hints = []
    if any((told.signal.scope or told.signal.name).startswith(_OFFICIAL) for told in calls):
        hints.append(Hint(cause=_NO_RESPONSES, api="openai.responses"))
    if any(told.signal.name in _OPENLLMETRY for told in calls):
        hints.append(Hint(cause=_NO_ABANDONED, cut=True))
    if any("gen_ai.completion.0.role" in told.signal.attributes for told in calls):
        hints.append(Hint(cause=_NO_STREAMED, api="openai.responses"))
    return hints
