"""One writer to a data folder. The lock lies with the key, so it holds wherever that is mounted."""

import fcntl
import os
import time
from typing import IO

from seamwitness import layout
from seamwitness.errors import SeamwitnessError


def take(folder: layout.DataFolder) -> IO[str]:
    """Held until the file is closed."""
    layout.make_private_folder(folder.sink_lock.parent)
    # For reading, so that a folder on a read-only mount can be held too.
    file = os.fdopen(os.open(folder.sink_lock, os.O_RDONLY | os.O_CREAT, 0o600))
    for _ in range(20):  # A sink that was just killed takes a moment to let go.
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.05)
        else:
            return file
    file.close()
    raise SeamwitnessError(f"another sink is using {folder.root}; stop it or give another --data")
