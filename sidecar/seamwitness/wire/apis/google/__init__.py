"""Gemini and Vertex AI."""

from seamwitness.wire.apis.base import Api

APIS: tuple[Api, ...] = ()
