"""`run --kernel`: the command in a cgroup of its own, and the observer in a thread."""

import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from seamwitness import addresses
from seamwitness.errors import SeamwitnessError
from seamwitness.observers.kernel import cgroups, observer
from seamwitness.settings import Settings


class Tracing:
    def __init__(self, stack: ExitStack, settings: Settings, plan: observer.Plan) -> None:
        self.alone, self._stack = plan.alone, stack
        self._observer = stack.enter_context(observer.observing(settings, plan))
        self._door = os.open(plan.cgroup / "cgroup.procs", os.O_WRONLY)
        stack.callback(os.close, self._door)

    def begin(self, run: str, remarks: list[str]) -> Callable[[], None]:
        """Gives what takes a process into the cgroup."""
        self._observer.join(run)
        stop = threading.Event()
        thread = threading.Thread(target=self._follow, args=[stop, remarks], daemon=True)
        thread.start()
        self._stack.callback(thread.join)
        self._stack.callback(stop.set)
        return self._enter

    def _enter(self) -> None:
        os.write(self._door, b"0")

    def _follow(self, stop: threading.Event, remarks: list[str]) -> None:
        try:
            self._observer.run(stop)
        except SeamwitnessError as error:
            remarks.append(f"The kernel's observer stopped: {error}")
        finally:
            self._observer.close()


@contextmanager
def tracing_command(
    settings: Settings, program: str, agent: str, isolated: bool, plan: Callable[..., observer.Plan]
) -> Iterator[Tracing]:
    """The probes are in place before the run opens, so a lack of privilege leaves no run."""
    with cgroups.temporary() as cgroup, ExitStack() as stack:
        whole = plan(
            cgroup=cgroup,
            agent=agent,
            agent_side=not isolated,
            proxies=[urlsplit(addresses.proxy_url(settings)).netloc],
            program=Path(shutil.which(program) or program),
        )
        yield Tracing(stack, settings, whole)
