"""Gemini and Vertex AI."""

from seamwitness.wire.apis.base import Api
from seamwitness.wire.apis.google import batches, content, interactions, others, partners

APIS: tuple[Api, ...] = (
    content.CONTENT,
    interactions.INTERACTIONS,
    interactions.CANCEL,
    interactions.DECISIONS,
    others.EMBEDDINGS,
    others.PREDICT_EMBEDDINGS,
    others.PREDICT,
    others.LONG_RUNNING,
    others.TEXT,
    others.COUNT,
    others.CACHE,
    partners.COUNT,
    partners.RAW_PREDICT,
    *batches.APIS,
)
