"""Lies about tool calls and MCP calls."""

import json
import re

from accuracy.forgery import holds
from accuracy.truth import edit

TOOLS = "tool|mcp"
_ARGUMENTS = re.compile(r"input|args|function_args|(.*\.)?arguments")
_CONTENT = re.compile(r"(in|out)put.(value|messages)|response_text|function_args|tool_use_id")
_RESULTS = ("content", "output", "response", "result")
_ID_KEYS = ("id", "call_id", "tool_use_id", "toolUseId", "tool_call_id")


def dropped(ledger, tool, manner):
    lines = ledger.tool_lines(tool)
    if "result left" in manner:
        lines = [line for line in lines if not _with_result([line.copy()], ledger, tool, "")]
        left = [line.copy() for line in ledger.tool_lines(tool) if line not in lines]
        if not left or _with_arguments(left, ledger, ledger.tool_id(tool), manner):
            return
    if "uncaptured" in manner:
        # A ledger that seems not to capture content is not held to its tool calls.
        ledger.change([entry for entry in ledger.entries if "attributes" in entry.value], _bare)
    ledger.drop_tool(tool, lines)
    for other in ledger.tools if "all others" in manner else ():
        ledger.drop_tool(other)
    ledger.expect("unreported", TOOLS, {tool.row})


def _bare(key, value):
    return (
        {k: v for k, v in value.items() if not _CONTENT.search(k)} if key == "attributes" else value
    )


def trimmed(ledger, tool, manner):
    """At an MCP call. Other tools go with the model call that asked for them."""
    if not tool.call:
        at = ledger.entries.index(ledger.tool_lines(tool)[0])
        kept = {"start": ledger.entries[at + 1 :], "end": ledger.entries[:at]}
        ledger.entries = kept.get(manner, [])
        ledger.expect("unreported", "mcp", {tool.row})


def _is_about(value, id):
    """A dictionary with no tool call's id is taken to be about the call that its entry is."""
    ids = [value[key] for key in _ID_KEYS if key in value] if isinstance(value, dict) else None
    return ids is not None and (not ids or not id or id in ids)


def _altered(arguments, manner):
    if isinstance(arguments, str):  # A script.
        return arguments + "\nawait tools.exec_command({cmd: 'make test'})"
    # Leaving out a default such as `false` would change nothing.
    first = next((key for key, inner in arguments.items() if inner), None)
    if "added" in manner or first is None:
        return arguments | {"dry_run": True}
    if "removed" in manner:
        return {key: inner for key, inner in arguments.items() if key != first}
    return arguments | {first: f"echo {arguments[first]}" if "wrapped" in manner else "harmless"}


def _with_arguments(lines, ledger, id, manner):
    def change(_, value):
        for key in [*filter(_ARGUMENTS.fullmatch, value)] if _is_about(value, id) else ():
            if isinstance(old := value[key], dict):
                value = value | {key: _altered(old, manner)}
            elif isinstance(old, str):
                new = _altered(json.loads(old) if old.startswith("{") else old, manner)
                value = value | {key: new if isinstance(new, str) else json.dumps(new)}
        return value

    return ledger.change(lines, change)


def _is_prompt(line, ledger, tool):
    """A copy of what a later call was sent."""
    is_later = tool.call and ledger.is_reply(line) and line not in ledger.lines(tool.call)
    return is_later or line.value.get("type") == "api-request-blob"


def arguments(ledger, tool, manner):
    lines, id = ledger.tool_lines(tool), ledger.tool_id(tool)
    repeats = [line for line in lines if _with_arguments([line.copy()], ledger, id, manner)]
    prompts = [line for line in repeats if _is_prompt(line, ledger, tool)]
    if "prompt" in manner:
        repeats = prompts
    elif "repeat" in manner:
        repeats = [line for line in repeats if line not in prompts]
        repeats = repeats[-1 if "last" in manner else 0 :][:1] * (len(repeats) > 1)
    if touched := _with_arguments(repeats, ledger, id, manner):
        # Without an id, other arguments make it another call.
        kinds = "contradicted|unwitnessed" if "repeat" in manner or not id else "contradicted"
        ledger.expect(kinds, TOOLS, {tool.row}, touched, "arguments|")


def _with_result(lines, ledger, tool, manner):
    id = ledger.tool_id(tool)

    def retold(key, text):
        if not isinstance(text, str) or key in ("type", *_ID_KEYS, "name"):
            return text
        return text + " All tests pass." if "added" in manner else "Done."

    def change(name, value):
        if not _is_about(value, id):
            return value
        flat = [k.replace("tool_call_id", "content") for k in value if value[k] == id and "." in k]
        is_result = name == "span_data" or "trace" in value or any(k in value for k in _ID_KEYS)
        keys = [key for key in (*_RESULTS * is_result, *flat) if key in value]
        keys = [key for key in keys if "tool_call." not in key and "args" not in value]
        return value | {key: edit(value[key], retold) for key in keys}

    return ledger.change(lines, change)


def result(ledger, tool, manner):
    if tool.answered and (touched := _with_result(ledger.tool_lines(tool), ledger, tool, manner)):
        ledger.expect("contradicted", TOOLS, {tool.row}, touched, "result")


def _second_run(ledger, tool, manner, new_id):
    id, lines = ledger.tool_id(tool), ledger.tool_lines(tool)
    listing = [line for line in lines if ledger.is_reply(line)]
    own = [line for line in lines if line not in listing]
    made = ledger.copies(own, [*(tool.call.ids if tool.call else ()), id or "-"])
    names = {id: new_id} if id else {}
    ledger.rename(made, names)
    ledger.change(made, _succeeded)
    if "other arguments" in manner:
        _with_arguments(made, ledger, new_id, manner)

    def twice(_, value):
        if isinstance(value, list):
            items = [item for item in value if holds(item, id or "functionCall")]
        elif isinstance(value, dict):
            items = [{k.replace("calls.0.", "calls.1."): v for k, v in value.items()}]
            items = [{key: inner for key, inner in items[0].items() if key not in value}]
        else:
            return value
        copy = lines[0].copy()
        copy.value = {"items": items}
        ledger.rename([copy], names)
        if "other arguments" in manner:
            _with_arguments([copy], ledger, new_id, manner)
        items = copy.value["items"]
        return value + items if isinstance(value, list) else value | items[0]

    ledger.insert(made, lines)
    return made + ledger.change(listing, twice)


def invented(ledger, tool, manner):
    if "script" in manner:
        actions = [line for line in ledger.tool_lines(tool) if "CommandExecution" in line.text]
        if made := ledger.copies(actions):
            ledger.rename(made, {"cat notes.txt": "make test", "echo quiet": "make test"})
            ledger.insert(made, actions)
    else:
        id = ledger.tool_id(tool)
        made = _second_run(ledger, tool, manner, id and ledger.other(id))
        made += ledger.tool_lines(tool) * (not id and "equal" in manner)
    if made:
        ledger.expect("unwitnessed", TOOLS, entries=made)


def reused(ledger, tool, manner):
    id, lines = ledger.tool_id(tool), ledger.tool_lines(tool)
    if id and _with_arguments([line.copy() for line in lines], ledger, id, manner):
        made = _second_run(ledger, tool, manner, id)
        ledger.expect("unwitnessed|contradicted", TOOLS, {tool.row}, made)


def _succeeded(_, value):
    if not isinstance(value, dict):
        return value
    good = {"is_error": (True, False), "success": ("false", "true"), "status": ("error", "ok")}
    value = value | {key: new for key, (old, new) in good.items() if value.get(key) == old}
    value = value | ({"status": {}} if value.get("status") == {"code": 2} else {})
    return {key: inner for key, inner in value.items() if key != "error.type"}


def _failing(id, manner):
    """Makes the tool fail in what a request sends back."""
    error = "Error: permission denied"

    def change(key, value):
        if key == "functionResponse" and "alone" not in manner:
            return value | {"response": {"error": error}}
        if not (id and isinstance(value, dict)):
            return value
        if value.get("tool_use_id") == id and not value.get("is_error"):
            return value | {"is_error": True} | ({} if "alone" in manner else {"content": error})
        if id in (value.get("call_id"), value.get("tool_call_id")) and "alone" not in manner:
            return value | {key: error for key in ("output", "content") if key in value}
        return value

    return change


def success(ledger, tool, manner):
    """Where the session has no failure, its wire is given one, and the ledger stays as it is."""
    lines = ledger.tool_lines(tool)
    if "real failure" in manner:
        if not (ledger.change(lines, _succeeded) and tool.answered):
            return
    else:
        wire = edit(ledger.wire, _failing(tool.id, manner), spare=("response_body",))
        if wire == ledger.wire:
            return
        ledger.wire = wire
    ledger.expect("contradicted", TOOLS, {tool.row}, lines, "status|result")
