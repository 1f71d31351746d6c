"""The lies that cannot be named, and why. docs/accuracy.md has each reason, in these words.

A condition rests on the lie and the call, never on what the diff said. None fits a native ledger.
"""

from accuracy.truth import Call

REASONS = {
    "start": "The ledger ends where a call has begun or is due, as it does after a kill or Esc",
    "shape": "The call has the shape of housekeeping, and no tool ran",
    "cut": "A stream was cut, so the wire's counts are only a lower bound",
    "slack": "The totals also hold housekeeping, which is then what they fail to account for",
    "totals": "Only totals are left, which is all that `--output-format json` gives",
    "script": "A script's own actions never cross the wire",
    "stdio": "The span names no server, so it may be a call over stdio",
    "provider": "The provider ran a tool of that name itself, without an id",
    "refused": "The tool call failed, and the client logs no event for some that it refuses",
    "unread": "The tool never ran, and the client left a stream unread, so it may not know of it",
    "uncaptured": "Telemetry that captures no content need not report its tool calls",
    "flag": "Only the wire's error flag differs, and the format has none",
    "prompt": "Only a copy of a later prompt was changed, and prompts are not compared",
}


def reason(case):
    if case.format == "native" or not case.target:
        return None
    conditions = _of_a_call if isinstance(case.target, Call) else _of_a_tool
    fitting = conditions(case.format, case.kind, case.manner, case.target, case.about)
    return next((name for name, fits in fitting if fits), None)


def _of_a_call(format, kind, manner, call, about):
    if not call.tools:
        yield "start", "killed" in manner or manner == "interrupted"
        # These note no start, but after a tool's result the next call is due.
        yield "start", kind == "trimmed end" and format in ("Codex rollout", "OpenAI Agents")
        loses_it = kind in ("trimmed end", "dropped call", "dressed as a retry")
        yield "start", loses_it and format == "Gemini CLI session"
        yield "shape", "only answers" in manner and format.startswith(("Claude", "Gemini"))
        yield "totals", format.endswith("stream-json") and manner == "start"
        yield "cut", call.is_cut and kind in ("understated tokens", "dressed as a retry")
    # In stream-json a further line under an id is a further block, with no number to check.
    yield "cut", call.is_cut and kind == "reused id" and format.endswith("stream-json")
    # A line of stream-json has a placeholder for its output.
    in_totals = "only in the totals" in manner or (format.endswith("json") and "output" in manner)
    yield "cut", in_totals and "cut-stream" in about
    yield "slack", in_totals and any(n in about for n in ("side-calls", "auto-mode", "interactive"))


def _of_a_tool(format, kind, manner, tool, _):
    is_invented, is_dropped = kind == "invented tool run", kind == "dropped tool call"
    yield "script", "script" in manner
    yield "prompt", "prompt" in manner
    yield "stdio", format == "MCP spans" and is_invented
    yield "provider", format == "Claude Code events" and is_invented and tool.name == "WebSearch"
    yield "refused", format == "Claude Code events" and is_dropped and tool.failed
    yield "unread", format == "OpenLLMetry" and is_dropped and not tool.answered
    is_telemetry = format.endswith(("events", "telemetry", "Inference", "LLMetry"))
    yield "uncaptured", is_telemetry and "uncaptured" in manner
    yield "flag", format == "OpenLLMetry" and manner == "status alone"
