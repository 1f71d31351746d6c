"""Amazon Bedrock."""

from seamwitness.wire.apis.base import Api

APIS: tuple[Api, ...] = ()
