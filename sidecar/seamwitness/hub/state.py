"""What the hub's routes and pages are given."""

import threading
from typing import Annotated

from fastapi import Depends, Request

from seamwitness.errors import SeamwitnessError
from seamwitness.hub.access import Gate
from seamwitness.hub.copies import Copies
from seamwitness.hub.database import Database
from seamwitness.settings import Settings

_SHORTEST_TOKEN = 8


class Hub:
    def __init__(self, settings: Settings) -> None:
        if not settings.database:
            raise SeamwitnessError("give --database postgresql://USER@HOST/NAME")
        if len(token := settings.api_token or "") < _SHORTEST_TOKEN:
            raise SeamwitnessError(
                "a hub needs an admin token, the same for each copy: put one from"
                " `openssl rand -hex 24` in --api-token-file, or in SEAMWITNESS_API_TOKEN"
            )
        self.settings, self.stopping = settings, threading.Event()
        self.database = Database(settings.database)
        self.horizon: int | None = None
        """The last that a list found."""
        self.gate = Gate(self.database, token)
        self.copies = Copies(settings, self.database, self.stopping)

    def close(self) -> None:
        self.database.close()
        self.copies.close()


async def _hub(request: Request) -> Hub:
    hub: Hub = request.app.state.hub
    return hub


TheHub = Annotated[Hub, Depends(_hub)]
