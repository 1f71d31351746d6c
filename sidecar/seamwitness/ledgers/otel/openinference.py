"""Spans in the OpenInference conventions."""

from typing import Any

from seamwitness import wire
from seamwitness.ledgers.claims import LlmClaim, ToolClaim
from seamwitness.ledgers.objects import Json
from seamwitness.ledgers.otel import genai
from seamwitness.ledgers.otel.content import Asked, Content, Cuts, numbered
from seamwitness.ledgers.otel.genai import Told
from seamwitness.ledgers.otel.signals import Signal, mapping, mappings, word
from seamwitness.wire.fields import member

KIND = "openinference.span.kind"
_COUNTS = {
    "input_tokens": "prompt",
    "output_tokens": "completion",
    "cache_read_tokens": "prompt_details.cache_read",
    "cache_write_tokens": "prompt_details.cache_write",
    "reasoning_tokens": "completion_details.reasoning",
    "total_tokens": "total",
}
_MODELS = ("llm.response.model_name", "llm.model_name", "embedding.model_name")


def model_call(span: Signal) -> Told | None:
    kind = span.word(KIND)
    if kind not in ("LLM", "EMBEDDING") or "count_tokens" in span.name:
        return None
    counts: dict[str, Any] = {
        count: span.count(f"llm.token_count.{name}") for count, name in _COUNTS.items()
    }
    output, cuts = mapping(span.nested("output.value")), Cuts(span)
    own_id = span.attributes.get("gen_ai.response.id") or output.get("id") or _langchains_id(output)
    claim = LlmClaim(
        places=[span.place],
        response_id=genai.response_id(own_id),
        model=span.word(*_MODELS),
        **counts,
    )
    is_fetch = span.name == "Response" and span.nested("llm.invocation_parameters") == {}
    if is_fetch and not claim.response_id:
        return None  # Nothing says which earlier response it repeats.
    told = Told(span, claim, _content(span, cuts), cuts, kind == "EMBEDDING")
    told.asked_for = word(mapping(span.nested("llm.invocation_parameters")).get("model"))
    return genai.settled(told, span.attributes.get("llm.finish_reason"))


def dumped_reply(told: Told) -> Told | None:
    """`output.value` has the provider's reply once more, and could tell another story."""
    output = mapping(told.signal.nested("output.value"))
    if output.get("object") == "chat.completion.chunk":  # A stream's, put together.
        output["object"] = "chat.completion"
    whole = output and told.claim.status == "ok" and told.claim.response_id
    if not (whole and (dumped := wire.read_dumped_response(output))):
        return None
    call, tools = dumped
    copied = ("response_id", "model", "stop_reason", "text", "input_tokens", "output_tokens")
    claim = LlmClaim(places=[told.signal.place], **{name: getattr(call, name) for name in copied})
    asked = [Asked(tool.id, tool.name, tool.arguments) for tool in tools]
    return Told(told.signal, claim, Content(asked=asked, has_reply=True), told.cuts)


def _langchains_id(output: Json) -> Any:
    for candidates in output["generations"] if isinstance(output.get("generations"), list) else ():
        for generation in mappings(candidates):
            message = mapping(member(generation, "message", "kwargs"))
            return member(message, "response_metadata", "id") or message.get("id")
    return None


def _content(span: Signal, cuts: Cuts) -> Content:
    replies = [] if span.dropped else numbered(span.attributes, "llm.output_messages")
    # The role is set first, so it is the first to be dropped.
    content = Content(has_reply=bool(replies) and all("message.role" in one for one in replies))
    for reply in replies:
        blocks = numbered(reply, "message.contents")
        texts = [b for b in blocks if b.get("message_content.type") in ("text", "output_text")]
        content.texts += [block.get("message_content.text") for block in texts]
        # Older versions keep only the last of Anthropic's text blocks there.
        if "message.content" in reply and not texts and span.word("llm.provider") != "anthropic":
            content.texts.append(reply["message.content"])
        for call in numbered(reply, "message.tool_calls"):
            call_id, name = call.get("tool_call.id"), call.get("tool_call.function.name")
            arguments = cuts.arguments(call.get("tool_call.function.arguments"))
            content.asked.append(Asked(word(call_id), word(name), arguments))
    for message in numbered(span.attributes, "llm.input_messages"):
        if call_id := word(message.get("message.tool_call_id")):
            content.results[call_id] = message.get("message.content")
    return content


def tool_run(span: Signal) -> ToolClaim | None:
    """Frameworks spell input and output as they like. Only LangChain's is what a model is sent."""
    if span.word(KIND) != "TOOL":
        return None
    output = mapping(span.nested("output.value"))
    message = mapping(output.get("data")) or output
    message = message if message.get("type") == "tool" else {}
    cuts = Cuts(span)
    claim = ToolClaim(
        places=[span.place],
        time=span.time,
        status="error" if span.failed or message.get("status") == "error" else "ok",
        tool_call_id=span.word("tool.id", "tool_call.id") or word(message.get("tool_call_id")),
        name=span.word("tool.name") or word(span.name),
        result=cuts.result(message.get("content")),
    )
    return cuts.marked(claim)
