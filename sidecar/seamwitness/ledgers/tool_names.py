"""How an MCP server's name for a tool relates to the one that a client offers to a model."""

import re
from functools import lru_cache

_MAX_WORDS = 12
_BETWEEN_WORDS = re.compile(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])")


@lru_cache(1024)
def plain(name: str) -> str:
    """Clients replace the punctuation that a model's API does not take."""
    return _BETWEEN_WORDS.sub("_", name).lower().strip("_")


@lru_cache(1024)
def parts(model_name: str) -> tuple[str, ...]:
    """Each run of whole words, the longest first: clients add a server's name, or a hash."""
    words = plain(model_name).split("_", _MAX_WORDS)
    return tuple(
        "_".join(words[start : start + count])
        for count in range(len(words), 0, -1)
        for start in range(len(words) - count + 1)
    )


def is_offered_as(name: str, model_name: str) -> bool:
    return plain(name) in parts(model_name)
