"""Python collects by the count of objects, but a few of mitmproxy's cycles can hold gigabytes."""

import asyncio
import gc
import sys
import time

_MANY_MODULES = 5


async def keep_collecting() -> None:
    """The pause grows with the work, so that many connections cost no larger a share."""
    gc.collect()
    gc.freeze()  # Keeps the collector from walking the modules again and again.
    gc.set_threshold(20_000)
    modules, spent = len(sys.modules), 0.0
    while True:
        await asyncio.sleep(0.5 + 200 * spent)
        began = time.thread_time()
        gc.collect()
        spent = time.thread_time() - began
        # The table of prices comes with the first call. That moment's connections stay with it.
        if len(sys.modules) > modules + _MANY_MODULES:
            gc.freeze()
            modules = len(sys.modules)
