"""What each terminal client writes when a person presses Esc in mid-stream.

No sample has this, so the lines are generated, in the shape that these clients are known to give.
"""

import json

from agents.entries import Entry

_REFUSED = "The user doesn't want to proceed with this tool use. The tool use was rejected."


def endings(source, written, coming, streams):
    """Each way in which the ledger may go on. `streams` has the events of each cut reply."""
    if source == "transcript":
        prompt = next(e for e in written if e.value.get("type") == "user")
        note = _said(prompt, prompt.file, {"type": "text", "text": "[Request interrupted by user]"})
        for keeps in ("only replies with tools", "blocks", "blocks and half a text"):
            replies = (_blocks(delivered, keeps) for delivered in streams if _began(delivered))
            yield [*(e for reply in replies for e in _claude_code(prompt, coming, *reply)), note]
    elif source.startswith("rollout"):
        payload = {"type": "turn_aborted", "reason": "interrupted"}
        aborted = _beside(coming[0], "timestamp", type="event_msg", payload=payload)
        yield [*_codex(coming, streams), aborted]
    elif source.startswith("session"):
        stamp = {"id": "0", "timestamp": "2026-12-25T10:55:43Z"}
        yield [Entry(source, stamp | {"type": "info", "content": "Request cancelled."})]


def _codex(coming, streams):
    """Each tool call that was complete, with the output that an interruption gives it."""
    whole = (e for events in streams for e in events if b'"status": "completed"' in e)
    done = b"".join(whole).decode()
    for entry in coming:
        said = entry.value["payload"]
        if said.get("type") == "custom_tool_call" and said["call_id"] in done:
            output = {"call_id": said["call_id"], "output": "aborted by user"}
            yield entry
            output["type"] = "custom_tool_call_output"
            yield _beside(entry, "timestamp", "type", payload=output)


def _began(delivered):
    return delivered and delivered[0].startswith(b"event: ")


def _beside(entry, *kept, **fields):
    return Entry(entry.file, {key: entry.value[key] for key in kept} | fields)


def _blocks(delivered, keeps):
    """The reply's start, and what the client has of its content."""
    events = [json.loads(event.partition(b"data: ")[2]) for event in delivered]
    blocks, said = [], None
    for event in events:
        if event["type"] == "content_block_start":
            block, said = event["content_block"], ""
        elif event["type"] == "content_block_delta":
            said += event["delta"].get("text") or event["delta"].get("partial_json") or ""
        elif event["type"] == "content_block_stop":
            is_tool = block["type"] == "tool_use"
            blocks.append(block | ({"input": json.loads(said)} if is_tool else {"text": said}))
            said = None
    if said and block["type"] == "text" and "half" in keeps:
        blocks.append(block | {"text": said})
    if "only" in keeps and not any(block["type"] == "tool_use" for block in blocks):
        blocks = []
    return events[0]["message"], blocks


def _claude_code(prompt, coming, start, blocks):
    own = [e for e in coming if e.value.get("message", {}).get("id") == start["id"]]
    lines = []
    for block, whole in zip(blocks, own, strict=False):
        lines.append(whole.copy())
        lines[-1].value["message"] = start | {"content": [block]}
    for block in blocks if own else ():
        if block["type"] == "tool_use":
            result = {"type": "tool_result", "tool_use_id": block["id"], "is_error": True}
            lines.append(_said(prompt, lines[0].file, result | {"content": _REFUSED}))
    return lines


def _said(prompt, file, block):
    message = {"role": "user", "content": [block]}
    made = _beside(prompt, "type", "sessionId", "cwd", "timestamp", message=message)
    made.file, made.value["uuid"] = file, f"esc-{block.get('tool_use_id')}"
    return made
