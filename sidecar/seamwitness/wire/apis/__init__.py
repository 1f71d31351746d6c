"""The table of model APIs. A new one is a file in this folder and a line here."""

from seamwitness.wire.apis import (
    anthropic,
    assistants,
    batches,
    bedrock,
    chat,
    cohere,
    completions,
    counting,
    embeddings,
    google,
    hosted,
    judging,
    media,
    mistral,
    ollama,
    responses,
)
from seamwitness.wire.apis.base import Api

APIS: tuple[Api, ...] = (
    # The first that fits wins, so the narrower route or shape comes first.
    *judging.APIS,
    *bedrock.APIS,
    *google.APIS,
    anthropic.MESSAGES,
    anthropic.COMPLETE,
    chat.CHAT,
    completions.COMPLETIONS,
    embeddings.EMBEDDINGS,
    responses.RESPONSES,
    responses.CANCEL,
    responses.COMPACT,
    counting.ANTHROPIC_COUNT,
    counting.OPENAI_COUNT,
    *assistants.APIS,
    *media.APIS,
    *mistral.APIS,
    *cohere.APIS,
    *ollama.APIS,
    *batches.APIS,
    *hosted.APIS,
)

GENERATING_APIS = frozenset(api.name for api in APIS if api.generates)
"""The APIs whose calls run a model, and are billed."""
