"""One writer to a data folder. The lock lies with the key, so it holds wherever that is mounted."""

import fcntl
import time
from typing import IO

from seamwitness import layout
from seamwitness.errors import SeamwitnessError


def take(folder: layout.DataFolder) -> IO[str]:
    """Held until the file is closed."""
    layout.make_private_folder(folder.sink_lock.parent)
    file = folder.sink_lock.open("a")
    for _ in range(20):  # A sink that was just killed takes a moment to let go.
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.05)
        else:
            return file
    file.close()
    raise SeamwitnessError(f"another sink is using {folder.root}; stop it or give another --data")
