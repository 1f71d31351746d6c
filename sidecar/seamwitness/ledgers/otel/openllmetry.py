"""What OpenLLMetry writes beside the GenAI conventions, or wrote before it took them up."""

from seamwitness.ledgers.claims import ToolClaim
from seamwitness.ledgers.otel.content import Asked, Content, Cuts, numbered
from seamwitness.ledgers.otel.signals import Signal, mappings, parsed, word
from seamwitness.wire.fields import member


def wraps_anthropic(span: Signal) -> bool:
    return span.name in ("anthropic.chat", "anthropic.completion")


def is_flattened(span: Signal) -> bool:
    keys = " ".join(span.attributes)
    return "gen_ai.prompt." in keys or "gen_ai.completion." in keys


def distrust(content: Content) -> None:
    """In the older forms, the blocks of Anthropic's reply overwrite one another, and thinking
    passes for text. Only the ids and names that are left are true.
    """
    content.texts, content.has_reply = [], False
    for asked in content.asked:
        asked.arguments = None


def tool_run(span: Signal) -> ToolClaim | None:
    """Only LangChain's. Any function can be decorated as a tool, under any name."""
    given, cuts = span.nested("traceloop.entity.input"), Cuts(span)
    message = member(span.nested("traceloop.entity.output"), "output", "kwargs")
    if not (call_id := word(member(given, "kwargs", "tool_call_id"))):
        return None
    claim = ToolClaim(
        places=[span.place],
        time=span.time,
        status="error" if span.failed or member(message, "status") == "error" else "ok",
        tool_call_id=call_id,
        name=span.word("traceloop.entity.name"),
        result=cuts.result(member(message, "content")),
    )
    return cuts.marked(claim)


def from_attributes(span: Signal, cuts: Cuts) -> Content:
    """Messages as `gen_ai.prompt.N.…` and `gen_ai.completion.N.…`."""
    content = Content()
    for reply in numbered(span.attributes, "gen_ai.completion"):
        content.reasons.append(reply.get("finish_reason"))
        if span.dropped or reply.get("role") == "thinking":
            continue
        content.has_reply |= "content" in reply or "role" in reply
        if "content" in reply:
            content.texts.append(reply["content"])
        for call in numbered(reply, "tool_calls"):
            arguments = cuts.arguments(call.get("arguments"))
            content.asked.append(Asked(word(call.get("id")), word(call.get("name")), arguments))
    for message in numbered(span.attributes, "gen_ai.prompt"):
        if call_id := word(message.get("tool_call_id")):
            content.results[call_id] = message.get("content")
        for block in mappings(parsed(message.get("content"))):
            if block.get("type") == "tool_result" and (call_id := word(block.get("tool_use_id"))):
                content.results[call_id] = block.get("content")
    return content
