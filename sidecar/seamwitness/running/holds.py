"""Tells whoever started a run that its agent waits for a person."""

import shlex
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from seamwitness.api_client import ApiClient
from seamwitness.audit.view import LogView
from seamwitness.errors import SeamwitnessError
from seamwitness.settings import Settings
from seamwitness.text import printable

_LOOK_SECONDS = 1


@contextmanager
def announced(
    settings: Settings, api_url: str | None, view: LogView | None, run: str
) -> Iterator[None]:
    def waiting() -> dict[int, str]:
        if not view:
            found = ApiClient(settings, api_url or "", "operate").items("holds")
            return {one["id"]: one["what"] for one in found if one["run"] == run}
        with view.current():
            return {id: h.what for id, h in view.state.guards.holds.open.items() if h.run == run}

    def where(id: int) -> str:
        command = f"seamwitness hold approve {id} --data {shlex.quote(str(settings.data))}"
        return command if view else f"{api_url}/review/holds/{id}"

    def watch() -> None:
        told: set[int] = set()
        while not done.wait(_LOOK_SECONDS):
            with suppress(SeamwitnessError, OSError):
                for id, what in waiting().items():
                    if id not in told:
                        told.add(id)
                        line = printable(f"seamwitness: {what} is held: {where(id)}")
                        print(line, end="\r\n", file=sys.stderr)  # The terminal may be raw.

    done = threading.Event()
    if not view or view.state.guards.policy:
        threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()
