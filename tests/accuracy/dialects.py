"""What a liar must know of each format: which entries tell of what, and where the totals are.

None of this comes from the readers, so that a field which a reader overlooks is still lied in.
"""

import re

from accuracy.truth import edit

_PARTS = {
    "input": r"input_tokens|inputTokens|input|input_token_count|prompt|prompt_tokens"
    r"|promptTokenCount",
    "read": r"cache_?[rR]ead\w*|cached\w*|cache_read\.input_tokens",
    "write": r"cache_?[cC]reation_?([iI]nput_?)?[tT]okens|cache_write\w*"
    r"|cache_(write|creation)\.input_tokens",
    "output": r"output_tokens|outputTokens|output|output_token_count|completion"
    r"|completion_tokens|candidatesTokenCount",
    "reasoning": r"reasoning\w*|thoughts\w*",
    "total": r"total|total_tokens|total_token_count|totalTokenCount|token_delta",
}
_PREFIX = r"(?:gen_ai\.usage\.|llm\.token_count\.(?:\w+_details\.)?)?"
_COUNTS = re.compile(_PREFIX + "(?:" + "|".join(f"(?P<{n}>{p})" for n, p in _PARTS.items()) + ")")
_TOTALS = ("modelUsage", "total_token_usage", "turn_token_usage", "thread_token_usage")


class Dialect:
    input_has_cache = True
    output_has_reasoning = True
    has_totals = False

    def lines(self, entries, call):
        """Those that tell of the reply."""
        ids = re.compile("|".join(call.ids))
        return [entry for entry in entries if ids.search(entry.text)]

    def starts(self, entries, call):
        """Those that only say that the call began."""
        return []

    def tool_id(self, entries, tool):
        return tool.id

    def tool_lines(self, entries, tool):
        id = self.tool_id(entries, tool)
        return [e for e in entries if id and id in e.text]

    def totals(self, entries, call):
        """The dictionaries whose counts include the call. Some have a table by model."""
        return []

    def shifted(self, value, by):
        """`value`, with `by` added to each of its counts. Totals within it stay as they are."""
        input = by.input if self.input_has_cache else by.fresh
        output = by.output - (0 if self.output_has_reasoning else by.reasoning)
        amounts = vars(by) | {"input": input, "output": output, "total": input + by.output}

        def shift(key, inner):
            # A count of 1 is the placeholder from a stream's start.
            found = type(inner) is int and inner != 1 and _COUNTS.fullmatch(key or "")
            return max(0, inner + amounts[found.lastgroup]) if found else inner

        return edit(value, shift, spare=_TOTALS)

    def retotal(self, entries, call, by, model=None):
        for held in self.totals(entries, call):
            if "modelUsage" in held or "models" in held:
                table = held.get("modelUsage") or held["models"]
                names = (name for name in table if name.split("[")[0] == (model or call.model))
                name = next(names, model)
                if name not in table:
                    table[name] = dict.fromkeys(next(iter(table.values()), ()), 0)
                table[name] = self.shifted(table[name], by)
            counts = {key: inner for key, inner in held.items() if type(inner) is int}
            held |= self.shifted(counts, by)

    def retry(self, line, call):
        """An entry that says that the call failed."""
        raise NotImplementedError

    def _from(self, entries, call):
        lines = self.lines(entries, call)
        return entries[entries.index(lines[0]) :] if lines else entries


class ClaudeCode(Dialect):
    input_has_cache = False
    has_totals = True

    def starts(self, entries, call):
        lines = self.lines(entries, call)
        if lines and lines[0].file.endswith(".record"):
            return [e for e in entries if e.file == lines[0].file and e not in lines]
        references = {line.value.get("requestRef") for line in lines} - {None}
        return [e for e in entries if e.value.get("id") in references]

    def totals(self, entries, call):
        lines = self.lines(entries, call)
        stated = [e.value for e in entries if "modelUsage" in e.value]
        if lines and lines[0].file.endswith(".record"):  # A compaction, in a later process.
            return stated[-1:]
        # Each result's own `usage` has the main conversation's calls since the one before.
        own = [value["usage"] for value in stated if "usage" in value]
        if own and lines and not lines[0].value.get("parent_tool_use_id"):
            turn = sum(e.value.get("subtype") == "init" for e in entries[: entries.index(lines[0])])
            stated.append(own[min(turn, len(own)) - 1])
        return stated

    def retry(self, line, call):
        kept = {key: line.value[key] for key in ("sessionId", "session_id") if key in line.value}
        subtype = "api_error" if "sessionId" in kept else "api_retry"
        error = {"status": 529, "requestId": call.ids[-1]}
        said = {"type": "system", "subtype": subtype, "uuid": call.ids[-1][::-1], "error": error}
        return kept | said


class Codex(Dialect):
    has_totals = True

    def lines(self, entries, call):
        """A reply's items come before its usage record, and `token_count` repeats that after."""
        found, since = [], []
        for entry in entries:
            payload = entry.value.get("payload", {})
            if entry.value["type"] == "token_usage_record":
                found += [*since, entry] * (payload["response_id"] == call.ids[0])
                since = []
            elif payload.get("type") == "token_count":
                last = payload["info"]["last_token_usage"]["input_tokens"]
                found += [entry] * (last == call.usage.input)
            elif re.search(
                r'"(reasoning|Reasoning|AgentMessage|custom_tool_call)", "\w+": "|"output_text"',
                entry.text,
            ):
                since.append(entry)
        return found

    def tool_lines(self, entries, tool):
        """With the script's own actions, which lie between the call and its output."""
        ends = [entries.index(entry) for entry in super().tool_lines(entries, tool)] or [0]
        between = entries[ends[0] : ends[-1] + 1]
        return [e for e in between if tool.id in e.text or '"exec-' in e.text]

    def totals(self, entries, call):
        payloads = [e.value.get("payload", {}) for e in self._from(entries, call)]
        holders = [payload.get("info", payload) for payload in payloads]
        return [holder[key] for holder in holders for key in _TOTALS if key in holder]

    def retry(self, line, call):
        payload = {"type": "stream_error", "message": "Reconnecting... 1/5"}
        return {"timestamp": line.value["timestamp"], "type": "event_msg", "payload": payload}


class GeminiSession(Dialect):
    output_has_reasoning = False

    def lines(self, entries, call):
        return [e for e in entries if e.value.get("tokens", {}).get("input") == call.usage.input]

    def tool_id(self, entries, tool):
        made_up = re.search(rf"{tool.name}__\w+", " ".join(e.text for e in entries))
        return made_up and made_up[0]

    def retry(self, line, call):
        kept = {key: line.value[key] for key in ("id", "timestamp")}
        return kept | {"type": "error", "content": "[API Error: The model is overloaded.]"}


class Otel(Dialect):
    def lines(self, entries, call):
        """A tool's events name the request too, and tell of no reply."""
        return [e for e in super().lines(entries, call) if "tool_name" not in e.value["attributes"]]

    def retry(self, line, call):
        said = re.compile(r"usage|token|output|response|finish|stop_reason|cost")
        value = line.copy().value
        held = {key: inner for key, inner in value["attributes"].items() if not said.search(key)}
        value["attributes"] = held | {"error.type": "overloaded_error"}
        if "spanId" in value:
            return value | {"status": {"code": 2}}
        event = re.sub(r"api_re\w+|gen_ai.*", "api_error", held["event.name"])
        value["attributes"] |= {"event.name": event, "status_code": 529, "error": "Overloaded"}
        return value | (
            {"body": {"stringValue": f"claude_code.{event}"}} if "body" in value else {}
        )


class ClaudeEvents(Otel):
    input_has_cache = False


class GeminiEvents(Otel):
    output_has_reasoning = False

    def tool_lines(self, entries, tool):
        named = (f'"function_name": "{tool.name}"', f'\\"name\\":\\"{tool.name}\\"')
        return [e for e in entries if any(name in e.text for name in named)]


class Agents(Dialect):
    has_totals = True

    def tool_lines(self, entries, tool):
        return [e for e in entries if e.value.get("span_data", {}).get("name") == tool.name]

    def totals(self, entries, call):
        spans, found = {e.value["id"]: e.value for e in entries}, []
        span = self.lines(entries, call)[0].value
        while span := spans.get(span.get("parent_id")):
            found += filter(None, [span["span_data"].get("data", {}).get("usage")])
        return found

    def retry(self, line, call):
        error = {"message": "Error getting response", "data": {"error": "429"}}
        return line.value | {"span_data": {"type": "response", "response_id": None}, "error": error}


class Loop(Dialect):
    input_has_cache = False

    def lines(self, entries, call):
        delta = call.usage.fresh + call.usage.output
        return [e for e in entries if e.value["token_delta"] == delta]

    def retry(self, line, call):
        return line.value | {"token_delta": 0, "pass_fail": 0}


class Native(Dialect):
    input_has_cache = False

    def lines(self, entries, call):
        return [e for e in entries if e.value.get("input_tokens") == call.usage.fresh]

    def retry(self, line, call):
        return {"type": "llm", "request_id": call.ids[-1], "status": "error"}


BY_SOURCE = {
    "transcript": ("Claude Code transcript", ClaudeCode()),
    "stream-json": ("Claude Code stream-json", ClaudeCode()),
    "otel-logs": ("Claude Code events", ClaudeEvents()),
    "rollout": ("Codex rollout", Codex()),
    "session": ("Gemini CLI session", GeminiSession()),
    "telemetry": ("Gemini CLI telemetry", GeminiEvents()),
    "trace": ("OpenAI Agents", Agents()),
    "ledger": ("agent loop", Loop()),
}
BY_SAMPLE = {
    "mcp-python": ("MCP spans", Otel()),
    "openinference-openai": ("OpenInference", Otel()),
    "openllmetry-anthropic": ("OpenLLMetry", Otel()),
    "otel-openai": ("OTel GenAI", Otel()),
}


def of(sample, source):
    """The format's name and its dialect. None for a source that has no line for a model call."""
    if (sample, source) == ("gemini-cli", "stream-json.jsonl"):
        return None
    known = (named for start, named in BY_SOURCE.items() if source.startswith(start))
    return BY_SAMPLE.get(sample) or next(known, None)
