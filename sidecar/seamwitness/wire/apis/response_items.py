"""The items of OpenAI Responses: which are tool calls, who runs them, and with what."""

from typing import Any

from seamwitness.wire.apis.billing import mcp_tool
from seamwitness.wire.fields import Fields, Json

# The items that a client may have to run, and the member that holds their arguments.
CALLS = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "local_shell_call": "action",
    "shell_call": "action",
    "apply_patch_call": "operation",
    "computer_call": "action",
    "tool_search_call": "arguments",
    "video_metadata_call": None,
    "video_read_call": None,
}
OUTPUTS = {f"{kind}_output": "output" for kind in CALLS} | {"tool_search_output": "tools"}
_ENVELOPE = ("type", "id", "call_id", "status", "execution", "pending_safety_checks")
_OTHER_HOSTED = ("program", "mcp_list_tools")


def is_client_call(item: Json) -> bool:
    return isinstance(item.get("type"), str) and item["type"] in CALLS and not is_hosted(item)


def is_hosted(item: Json) -> bool:
    environment = item.get("environment")
    in_container = isinstance(environment, dict) and environment.get("type") not in (None, "local")
    # xAI gives its own searches of X as custom calls.
    searches_x = item.get("type") == "custom_tool_call" and str(item.get("call_id")).startswith(
        "xs_call"
    )
    return in_container or searches_x or item.get("execution") == "server"


def provider_tool(item: Json, fields: Fields) -> str | None:
    """The name under which an item counts among `provider_tools`, if it does."""
    kind = fields.string(item.get("type"))
    if kind in ("mcp_call", "mcp_approval_request"):
        tool = mcp_tool(fields.string(item.get("server_label")), fields.string(item.get("name")))
        return tool if kind == "mcp_call" else f"approval:{tool}"
    if kind.endswith("_call") and not is_client_call(item):
        return fields.string(item.get("name")) or kind.removesuffix("_call")
    return kind if kind in _OTHER_HOSTED or kind.startswith("openrouter:") else None


def arguments(item: Json) -> Any:
    member = CALLS[item["type"]]
    if member in ("arguments", "input"):
        return item.get(member)
    if member and item.get(member) is not None:
        return _without_nulls(item[member])
    return _without_nulls({name: item[name] for name in item if name not in _ENVELOPE})


def _without_nulls(value: Any) -> Any:
    """An SDK dumps the absent members of a built-in tool's action as null."""
    if isinstance(value, dict):
        return {name: _without_nulls(item) for name, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
