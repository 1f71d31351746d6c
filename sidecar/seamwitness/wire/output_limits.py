"""The most tokens that a request allows its model to make, as each API spells that."""

from typing import Any

from seamwitness.wire.fields import Json

_LIMITS = frozenset(
    {
        *("max_tokens", "max_completion_tokens", "max_output_tokens", "max_tokens_to_sample"),
        *("max_new_tokens", "max_gen_len", "num_predict"),
        *("maxTokens", "maxOutputTokens", "maxTokenCount"),
    }
)
_CHOICES = frozenset({"n", "best_of", "candidateCount", "candidate_count", "num_generations"})
_HOLDERS = frozenset(
    {
        *("generationConfig", "generation_config", "inferenceConfig", "textGenerationConfig"),
        *("options", "parameters", "response", "completion_args"),
    }
)
_MOST = 10**9


def output_limit(request: Json) -> int | None:
    """The largest that it gives, since a server heeds only one of several."""
    limits = _counts(request, _LIMITS)
    return min(max(limits) * choices(request), _MOST) if limits and min(limits) > 0 else None


def choices(request: Json) -> int:
    return min(max([1, *_counts(request, _CHOICES)]), _MOST)


def _counts(request: Json, names: frozenset[str]) -> list[int]:
    holders = [request, *(request[name] for name in _HOLDERS.intersection(request))]
    given = (h[name] for h in holders if isinstance(h, dict) for name in names.intersection(h))
    return [_count(value) for value in given if value is not None]


def _count(value: Any) -> int:
    """Servers also take `"5"` and `5.0`. Zero stands for whatever sets no limit."""
    try:
        return int(float(value))
    except (TypeError, ValueError, OverflowError):
        return 0
