"""Finds a model in the table that genai-prices bundles. Its updater is never started."""

import re
from datetime import datetime

from genai_prices.data import providers
from genai_prices.types import ModelInfo, ModelPrice, Provider

from seamwitness.prices.entries import STANDARD, UnknownPriceError
from seamwitness.wire.providers import is_provider

PROVIDERS = {provider.id: provider for provider in providers}

# Providers' hosts that the table's patterns miss, and that have the same prices.
_OTHER_HOSTS = {
    r"api\.together\.ai": "together",
    r".*\.api\.cognitive\.microsoft\.com": "azure",
    r"bedrock-runtime.*": "aws",
}
_BY_SUBSCRIPTION = ("cloudcode-pa.googleapis.com",)
_NAMED_BY_PATH = ("aws", "google")
"""Whose names for a model may be a resource's path, or an ARN."""
_CONTEXT_KEYS = ("service_tier", "processing", "speed")
# The table omits a modality's price where it is the plain one, but also where it lacks it, as for
# gpt-4o-audio-preview. By a pattern for the model's id, these are of the first kind.
_AT_PLAIN_PRICE = {
    "input_audio_tokens": "^gemini-",
    "cache_audio_read_tokens": "^gemini-",
    "output_audio_tokens": "-tts",
    "output_image_tokens": "^gpt-image-",
}


class Listing:
    """A model's prices at one provider and tier, which may change with the date and hour."""

    def __init__(self, provider_id: str | None, name: str, host: str, tier: str) -> None:
        provider = PROVIDERS[provider_id] if provider_id else _provider_at(host)
        self._model = _model(provider, name)
        self.plain = frozenset(
            unit for unit, pattern in _AT_PLAIN_PRICE.items() if re.search(pattern, self._model.id)
        )
        self._context = None if tier == STANDARD else dict.fromkeys(_CONTEXT_KEYS, tier)
        # A provider that resells another's model has tiers of its own.
        own = any(model is self._model for model in provider.models)
        variants = self._model.price_variants if own and self._context else None
        given = (self._context or {}).items()
        self._variants = [v for v in variants or () if v.when.items() <= given]

    def at(self, now: datetime) -> ModelPrice:
        # The library would answer with the standard prices.
        active = (not v.constraint or v.constraint.active(now) for v in self._variants)
        if self._context and not any(active):
            raise UnknownPriceError("the table has no price for the service tier")
        return self._model.get_prices(now, self._context)


def _provider_at(host: str) -> Provider:
    # The table's patterns also fit hosts that anyone can own, like api.openai.com.example.
    if is_provider(host) and host not in _BY_SUBSCRIPTION:
        for pattern, provider_id in _OTHER_HOSTS.items():
            if re.fullmatch(pattern, host):
                return PROVIDERS[provider_id]
        for provider in providers:
            if re.match(provider.api_pattern, f"https://{host}/"):
                return provider
    raise UnknownPriceError("the table has no prices for the host")


def _model(provider: Provider, name: str) -> ModelInfo:
    if provider.id in _NAMED_BY_PATH:
        name = name.rpartition("/")[2]
    if provider.id == "aws" and name.startswith("claude-"):
        raise UnknownPriceError("the name does not say whether the endpoint is global or regional")
    model = provider.find_model(name, all_providers=providers) if name else None
    if model is None:
        raise UnknownPriceError("the table does not list the model")
    return model
