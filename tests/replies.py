"""Small replies in the providers' formats."""

import json

ANTHROPIC = "https://api.anthropic.com/v1/messages"
OPENAI = "https://api.openai.com/v1/chat/completions"
ASK = {"model": "model-1", "max_tokens": 64, "messages": [{"role": "user", "content": "Hello"}]}


def sse(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()


def tool_use(id="toolu_1", name="bash", **arguments):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}


def message(id="msg_1", *tools, text="Hi", input_tokens=12, output_tokens=40):
    return {
        "id": id,
        "type": "message",
        "role": "assistant",
        "model": "model-1-20260101",
        "content": [{"type": "text", "text": text}, *tools],
        "stop_reason": "tool_use" if tools else "end_turn",
        "usage": {"input_tokens": input_tokens, "output_tokens": output_tokens},
    }


def message_events(whole):
    usage = {**whole["usage"], "output_tokens": 1}
    start = {**whole, "content": [], "stop_reason": None, "usage": usage}
    events = [{"type": "message_start", "message": start}]
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty = {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | empty},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    delta = {"stop_reason": whole["stop_reason"]}
    events += [
        {"type": "message_delta", "delta": delta, "usage": whole["usage"]},
        {"type": "message_stop"},
    ]
    return [sse(event) for event in events]


def chat_events(id="chatcmpl-1"):
    def chunk(delta, finish_reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return sse({"id": id, "object": "chat.completion.chunk", "model": "m", "choices": [choice]})

    return [chunk({"role": "assistant", "content": "Hi"}), chunk({}, "stop"), b"data: [DONE]\n\n"]


def with_result(id, content, **extra):
    result = {"type": "tool_result", "tool_use_id": id, "content": content, **extra}
    return {**ASK, "messages": [*ASK["messages"], {"role": "user", "content": [result]}]}


def mcp_call(name, id=1, **arguments):
    params = {"name": name, "arguments": arguments}
    return {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}


def mcp_result(text, id=1, **extra):
    result = {"content": [{"type": "text", "text": text}], **extra}
    return {"jsonrpc": "2.0", "id": id, "result": result}
