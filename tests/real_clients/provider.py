"""A stand-in for three providers. Its model reads notes.txt with a tool, and repeats the text."""

import itertools
import json
import secrets
import threading

from replies import message, message_events, sse, tool_use

NOTE = "the parcel arrives on Thursday"
STALL = "Take your time"
"""A prompt whose reply begins, and never ends."""
_counts = itertools.count(100)


class Provider:
    def __init__(self):
        self.stalled = threading.Event()

    def __call__(self, peer):
        path = peer.seen.path.partition("?")[0]
        if path == "/v1/messages":
            self._anthropic(peer, json.loads(peer.seen.body))
        elif path == "/v1/responses" and "upgrade" in peer.seen.headers:
            self._openai(peer.websocket())
        elif path.lower().endswith("generatecontent"):
            self._gemini(peer, json.loads(peer.seen.body), "stream" in path)
        else:
            peer.answer({}, 200 if peer.seen.method == "POST" else 404)

    def _stall(self, peer, first):
        peer.begin(headers={"content-type": "text/event-stream"})
        peer.send(first)
        self.stalled.set()
        peer.rfile.read()

    def _anthropic(self, peer, request):
        last = [turn for turn in request["messages"] if turn["role"] == "user"][-1]
        call = tool_use(_id("toolu"), "Bash", command="cat notes.txt")
        calls = [call] * bool(request.get("tools") and "tool_result" not in json.dumps(last))
        counts = {"input_tokens": next(_counts), "output_tokens": next(_counts)}
        whole = message(_id("msg"), *calls, text=_answer(last), **counts)
        events = message_events({**whole, "model": request["model"]})
        if request.get("tools") and STALL in json.dumps(last):
            return self._stall(peer, events[0])
        headers = {"content-type": "text/event-stream", "request-id": _id("req")}
        peer.answer(b"".join(events), headers=headers)

    def _openai(self, socket):
        for request in map(json.loads, socket):
            last, output = request["input"][-1:], []
            if "tool_call_output" in json.dumps(last) or request.get("text", {}).get("format"):
                text = {"type": "output_text", "text": _answer(last), "annotations": []}
                if request.get("text", {}).get("format"):
                    text["text"] = json.dumps({"title": "Read the notes"})
                output = [{"type": "message", "role": "assistant", "content": [text]}]
            elif request.get("generate", True):
                script = 'text((await tools.exec_command({cmd: "cat notes.txt"})).output);'
                call = {"call_id": _id("call"), "name": "exec", "input": script}
                output = [{"type": "custom_tool_call", **call}]
            output = [{"id": _id("item"), "status": "completed", **item} for item in output]
            response = {"id": _id("resp"), "object": "response", "model": request["model"]}
            socket.send(json.dumps({"type": "response.created", "response": response}))
            if STALL in json.dumps(last):
                self.stalled.set()
                continue
            for item in output:
                done = {"type": "response.output_item.done", "output_index": 0, "item": item}
                socket.send(json.dumps(done))
            sent, made = next(_counts), next(_counts) * len(output)
            usage = {"input_tokens": sent, "output_tokens": made, "total_tokens": sent + made}
            response |= {"status": "completed", "output": output, "usage": usage}
            socket.send(json.dumps({"type": "response.completed", "response": response}))

    def _gemini(self, peer, request, streamed):
        last = request["contents"][-1]
        part = {"functionCall": {"name": "read_file", "args": {"file_path": "notes.txt"}}}
        if not streamed:
            part = {"text": json.dumps({"complexity_reasoning": "One file", "complexity_score": 5})}
        elif "functionResponse" in json.dumps(last):
            part = {"text": _answer(last)}
        sent, made = next(_counts), next(_counts)
        usage = {"promptTokenCount": sent, "candidatesTokenCount": made}
        model = peer.seen.path.rpartition("/")[2].partition(":")[0]
        reply = {"responseId": _id("gen"), "modelVersion": model}
        if streamed and STALL in json.dumps(last):
            begun = {"content": {"role": "model", "parts": [{"text": "Well"}]}}
            return self._stall(peer, sse({**reply, "candidates": [begun]}))
        reply |= {
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": {**usage, "totalTokenCount": sent + made},
        }
        peer.stream([sse(reply)]) if streamed else peer.answer(reply)


def _answer(last):
    """It knows the note only if the tool really ran."""
    return f"It says: {NOTE}." if NOTE in json.dumps(last) else "Let me look."


def _id(prefix):
    return f"{prefix}_{secrets.token_hex(12)}"
