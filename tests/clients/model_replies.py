"""One turn of a model, whole and as events, in each API's words and as the SDKs expect it."""

import json
from dataclasses import dataclass

import replies
from replies import sse

ARGUMENTS = {"command": "ls ~/café", "timeout": 1.5}
MODEL = "model-1-20260101"


@dataclass
class Turn:
    id: str
    calls_tool: bool
    output_tokens: int

    @property
    def text(self):
        return f"Turn {self.id} says hello."

    @property
    def tool_id(self):
        return f"call_{self.id}"


def halves():
    text = json.dumps(ARGUMENTS)
    return text[:9], text[9:]


def messages(turn):
    tools = [replies.tool_use(turn.tool_id, **ARGUMENTS)] if turn.calls_tool else []
    whole = replies.message(turn.id, *tools, text=turn.text, output_tokens=turn.output_tokens)
    whole["usage"]["cache_read_input_tokens"] = 8
    return whole, replies.message_events(whole)


def chat(turn):
    usage = {
        "prompt_tokens": 20,
        "prompt_tokens_details": {"cached_tokens": 8},
        "completion_tokens": turn.output_tokens,
        "total_tokens": 20 + turn.output_tokens,
    }
    common = {"id": turn.id, "created": 1, "model": MODEL}
    message = {"role": "assistant", "content": turn.text}
    deltas, reason = [dict(message)], "stop"
    if turn.calls_tool:
        call = {"id": turn.tool_id, "type": "function"}
        function = {"name": "bash", "arguments": json.dumps(ARGUMENTS)}
        message["tool_calls"], reason = [call | {"function": function}], "tool_calls"
        parts = [call | {"function": function | {"arguments": ""}}]
        parts += [{"function": {"arguments": half}} for half in halves()]
        deltas += [{"tool_calls": [{"index": 0, **part}]} for part in parts]

    def chunk(*choices, **extra):
        return sse({**common, "object": "chat.completion.chunk", "choices": choices, **extra})

    events = [chunk({"index": 0, "delta": delta, "finish_reason": None}) for delta in deltas]
    events += [chunk({"index": 0, "delta": {}, "finish_reason": reason}), chunk(usage=usage)]
    choice = {"index": 0, "message": message, "finish_reason": reason}
    whole = {**common, "object": "chat.completion", "choices": [choice], "usage": usage}
    return whole, [*events, b"data: [DONE]\n\n"]


def responses(turn):
    part = {"type": "output_text", "text": turn.text, "annotations": []}
    said = {"type": "message", "id": f"msg_{turn.id}", "role": "assistant", "content": [part]}
    output, at = [said], {"output_index": 0, "item_id": said["id"], "content_index": 0}
    steps = [
        ("output_item.added", {"output_index": 0, "item": said | {"content": []}}),
        ("content_part.added", at | {"part": part | {"text": ""}}),
        ("output_text.delta", at | {"delta": turn.text, "logprobs": []}),
        ("output_item.done", {"output_index": 0, "item": said}),
    ]
    if turn.calls_tool:
        call = {"type": "function_call", "id": f"fc_{turn.id}", "call_id": turn.tool_id}
        call |= {"name": "bash", "arguments": json.dumps(ARGUMENTS)}
        output.append(call)
        at = {"output_index": 1, "item_id": call["id"]}
        steps += [
            ("output_item.added", {"output_index": 1, "item": call | {"arguments": ""}}),
            *(("function_call_arguments.delta", at | {"delta": half}) for half in halves()),
            ("output_item.done", {"output_index": 1, "item": call}),
        ]
    usage = {
        "input_tokens": 20,
        "input_tokens_details": {"cached_tokens": 8},
        "output_tokens": turn.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 3},
        "total_tokens": 20 + turn.output_tokens,
    }
    start = {"id": turn.id, "object": "response", "created_at": 1, "model": MODEL}
    whole = start | {"status": "completed", "output": output, "usage": usage}
    steps = [
        ("created", {"response": start | {"status": "in_progress", "output": []}}),
        *steps,
        ("completed", {"response": whole}),
    ]
    return whole, [
        sse({"type": f"response.{kind}", "sequence_number": number, **fields})
        for number, (kind, fields) in enumerate(steps)
    ]


BY_PATH = {"/v1/messages": messages, "/v1/chat/completions": chat, "/v1/responses": responses}
