"""What OpenLLMetry writes beside the GenAI conventions, or wrote before it took them up."""

from seamwitness.ledgers.otel.content import Asked, Content, Cuts, numbered
from seamwitness.ledgers.otel.signals import Signal, mappings, parsed, word


def counts_start(span: Signal) -> bool:
    """It adds up the counts of an Anthropic stream, and does not mark every stream as one."""
    return span.name in ("anthropic.chat", "anthropic.completion")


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
