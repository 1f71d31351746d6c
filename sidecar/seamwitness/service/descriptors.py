"""The usual soft limit of open files is too low for a proxy or a hub."""

import resource
from contextlib import suppress


def raise_limit() -> None:
    with suppress(ValueError, OSError):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 2**16) if most > 0 else 10240, most))
