"""Cohere."""

from seamwitness.wire.apis.base import Api
from seamwitness.wire.apis.cohere import chat, others

APIS: tuple[Api, ...] = (chat.V2, chat.V1, *others.APIS)
