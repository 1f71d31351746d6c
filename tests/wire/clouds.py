"""Small replies of Google's and AWS's APIs. Each says what those in kit.py say."""

import base64
import json

from wire import kit
from wire.kit import ARGUMENTS, ask, encode, frames

GEMINI = "https://generativelanguage.googleapis.com/v1beta"
VERTEX = "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com"
AGENTS = "https://bedrock-agent-runtime.us-east-1.amazonaws.com"
CONTENTS = {"contents": [{"role": "user", "parts": [{"text": "hi"}]}]}
_TEXT = json.dumps(ARGUMENTS)


def gemini(verb="generateContent", body=CONTENTS):
    return ask(f"{GEMINI}/models/m:{verb}", body)


def interactions():
    return ask(f"{GEMINI}/interactions", {"model": "m", "input": "hi"})


def bedrock(verb="converse", body=None):
    return ask(f"{BEDROCK}/model/m/{verb}", body or {"messages": []})


def parts(*parts, finish=None, index=0, **members):
    candidate = {"index": index, "content": {"role": "model", "parts": list(parts)}}
    return {"candidates": [candidate | ({"finishReason": finish} if finish else {})], **members}


def piece(path, more=False, **value):
    part = {"jsonPath": path, **value, "willContinue": more}
    return parts({"functionCall": {"partialArgs": [part], "willContinue": True}})


_METADATA = {
    "responseId": "r1",
    "modelVersion": "m-1",
    "usageMetadata": {"promptTokenCount": 7, "candidatesTokenCount": 3, "thoughtsTokenCount": 2},
}
_FUNCTION = {"id": "call_1", "name": "bash"}
_THOUGHT = {"text": "Hm", "thought": True}
CONTENT = parts(
    _THOUGHT,
    {"text": "Hé there"},
    {"functionCall": _FUNCTION | {"args": ARGUMENTS}},
    finish="STOP",
    **_METADATA,
)
CONTENT_EVENTS = [
    parts(_THOUGHT, {"text": "Hé"}),
    parts({"text": " there"}, {"functionCall": _FUNCTION | {"willContinue": True}}),
    piece("$.command", more=True, stringValue=ARGUMENTS["command"][:4]),
    piece("$.command", stringValue=ARGUMENTS["command"][4:]),
    parts({"functionCall": {}}),
    parts(finish="STOP", **_METADATA),
]

_CALL_STEP = {"type": "function_call", **_FUNCTION, "arguments": ARGUMENTS}
_STATE = {
    "id": "i1",
    "model": "m-1",
    "status": "requires_action",
    "usage": {"total_input_tokens": 7, "total_output_tokens": 3, "total_thought_tokens": 2},
}
_SAID = {"type": "text", "text": "Hé there"}
INTERACTION = _STATE | {"steps": [{"type": "model_output", "content": [_SAID]}, _CALL_STEP]}
FIRST_INTERACTION = _STATE | {"outputs": [_SAID, _CALL_STEP]}


def step(kind, index, **members):
    return {"event_type": kind, "index": index, **members}


INTERACTION_EVENTS = [
    {"event_type": "interaction.created", "interaction": {"id": "i1", "status": "in_progress"}},
    step("step.start", 0, step={"type": "model_output"}),
    step("step.delta", 0, delta=_SAID),
    step("step.start", 1, step=_CALL_STEP | {"arguments": {}}),
    step("step.delta", 1, delta={"type": "arguments_delta", "arguments": _TEXT}),
    step("step.stop", 1),
    {"event_type": "interaction.completed", "interaction": INTERACTION},
]
FIRST_INTERACTION_EVENTS = [
    {"event_type": "interaction.start", "interaction": {"id": "i1", "status": "in_progress"}},
    step("content.delta", 0, delta=_SAID),
    step("content.start", 1, content={"type": "function_call"}),
    step("content.delta", 1, delta=_CALL_STEP),
    step("content.stop", 1),
    {"event_type": "interaction.complete", "interaction": _STATE},
]

_USE = {"toolUseId": "call_1", "name": "bash"}
_USAGE = {"inputTokens": 3, "cacheReadInputTokens": 4, "outputTokens": 5, "totalTokens": 12}
_BLOCKS = [{"text": "Hé there"}, {"toolUse": _USE | {"input": ARGUMENTS}}]
CONVERSE = {
    "output": {"message": {"role": "assistant", "content": _BLOCKS}},
    "stopReason": "tool_use",
    "usage": _USAGE,
}
CONVERSE_EVENTS = [
    {"messageStart": {"role": "assistant"}},
    {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": "Hé there"}}},
    {"contentBlockStart": {"contentBlockIndex": 1, "start": {"toolUse": _USE}}},
    {"contentBlockDelta": {"contentBlockIndex": 1, "delta": {"toolUse": {"input": _TEXT}}}},
    {"contentBlockStop": {"contentBlockIndex": 1}},
    {"messageStop": {"stopReason": "tool_use"}},
    {"metadata": {"usage": _USAGE}},
]
METRICS = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 7, "outputTokenCount": 5}}


def chunks(*values):
    """The stream of InvokeModelWithResponseStream."""
    return frames(*({"chunk": {"bytes": base64.b64encode(encode(v)).decode()}} for v in values))


def _code_assist(reply):
    return {"response": reply, "traceId": "t1"}


def _invoke():
    return bedrock("invoke-with-response-stream")


def _raw_predict():
    return ask(f"{VERTEX}/publishers/x/models/m:streamRawPredict", {"messages": []})


# The request, the plain reply, its events, the one that completes the call, and their framing.
CASES = {
    "gemini": (gemini, CONTENT, CONTENT_EVENTS, 4, kit.sse),
    "gemini array": (gemini, CONTENT, CONTENT_EVENTS, 4, kit.array),
    "code assist": (
        lambda: ask("https://x.test/v1internal:generateContent", {"request": CONTENTS}),
        _code_assist(CONTENT),
        list(map(_code_assist, CONTENT_EVENTS)),
        4,
        kit.sse,
    ),
    "interactions": (interactions, INTERACTION, INTERACTION_EVENTS, 5, kit.sse),
    "first interactions": (interactions, FIRST_INTERACTION, FIRST_INTERACTION_EVENTS, 3, kit.sse),
    "claude on vertex": (_raw_predict, kit.MESSAGE, kit.MESSAGE_EVENTS, 6, kit.sse),
    "mistral on vertex": (_raw_predict, kit.COMPLETION, kit.CHAT_EVENTS, 3, kit.sse),
    "converse": (bedrock, CONVERSE, CONVERSE_EVENTS, 4, frames),
    "nova": (_invoke, CONVERSE, CONVERSE_EVENTS, 4, chunks),
    "claude on bedrock": (_invoke, kit.MESSAGE, kit.MESSAGE_EVENTS, 6, chunks),
    "openai on bedrock": (_invoke, kit.COMPLETION, kit.CHAT_EVENTS, 3, chunks),
}
