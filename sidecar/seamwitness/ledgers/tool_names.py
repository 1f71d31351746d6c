"""How an MCP server's name for a tool relates to the one that a client offers to a model."""

import re

_MAX_PREFIX_WORDS = 8


def plain(name: str) -> str:
    """Clients replace the punctuation that a model's API does not take."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def without_prefixes(model_name: str) -> list[str]:
    """For `mcp__files__read`: `mcp_files_read`, `files_read` and `read`. Never half a word."""
    words = plain(model_name).split("_")
    return ["_".join(words[start:]) for start in range(min(len(words), _MAX_PREFIX_WORDS))]


def is_offered_as(name: str, model_name: str) -> bool:
    return plain(name) in without_prefixes(model_name)
