"""Amazon Bedrock."""

from seamwitness.wire.apis.base import Api
from seamwitness.wire.apis.bedrock import agents, batches, converse, invoke

APIS: tuple[Api, ...] = (
    converse.CONVERSE,
    converse.COUNT,
    invoke.INVOKE,
    invoke.INVOKE_STREAM,
    agents.AGENT,
    agents.INLINE_AGENT,
    agents.GENERATE,
    *agents.SERVICES,
    *batches.APIS,
)
