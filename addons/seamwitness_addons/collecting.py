"""Python collects by the count of objects, but a few of mitmproxy's cycles can hold gigabytes."""

import asyncio
import gc
import sys
import time

_THAW_SECONDS = 300
"""What is frozen may become garbage too: the connections of that moment."""


def _freeze() -> None:
    """Keeps the collector from walking the modules, and the table of prices, again and again."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()


async def keep_collecting() -> None:
    """The pause grows with the work, so that many connections cost no larger a share."""
    gc.freeze()
    gc.set_threshold(20_000)
    modules, frozen, spent = len(sys.modules), time.monotonic(), 0.0
    while True:
        await asyncio.sleep(0.5 + 50 * spent)
        if len(sys.modules) > modules + 5 or time.monotonic() > frozen + _THAW_SECONDS:
            _freeze()
            modules, frozen = len(sys.modules), time.monotonic()
        began = time.thread_time()
        gc.collect()
        spent = time.thread_time() - began
