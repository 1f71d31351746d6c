"""uvicorn, as the API and `mcp host` run it."""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Any

import uvicorn


class Server(uvicorn.Server):
    """Serves HTTP alone, keeps no access log, and believes no forwarding header."""

    def __init__(self, app: Callable[..., Any], **options: Any) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            **options,
        )
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Generator[None]:
        """The process has its own handler. uvicorn's would wait for streams that never end."""
        yield
