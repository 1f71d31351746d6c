"""Keeps a sidecar in touch with its hub, from two threads of the API. No traffic waits for them."""

import logging
import random
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial

from seamwitness.errors import SeamwitnessError, SinkDownError, describe
from seamwitness.faults import where
from seamwitness.fleet import protocol
from seamwitness.fleet.link import HubError, Link
from seamwitness.fleet.pusher import Pusher
from seamwitness.guards.leases import WAIT_SECONDS, Grant
from seamwitness.log.notes import Verifier
from seamwitness.log.store import Store
from seamwitness.settings import Settings
from seamwitness.sink import client
from seamwitness.sink import messages as m

HEARTBEAT_SECONDS = 10
LAST_SECONDS = 5
"""How long a hub can hold up a shutdown."""
_LONGEST_PAUSE = 10
_LEASE_SECONDS, _RETRY_SECONDS, _UNSHARED_SECONDS = 0.05, 0.2, 0.5
logger = logging.getLogger(__name__)


class Member:
    def __init__(self, settings: Settings, open_store: Callable[[], Store] | None = None) -> None:
        self.problem: str | None = None
        self._heartbeat = 0.0
        self._settings, self._link = settings, Link(settings)
        self._open = open_store or partial(Store.for_reading, settings.folder.log)
        self._is_accepted = threading.Event()
        """The hub has found this log to be the one that it knows."""
        self._shares, self._is_drained = False, threading.Event()

    def start(self, stopping: threading.Event) -> None:
        threading.Thread(target=self._keep_pushing, args=[stopping], daemon=True).start()
        threading.Thread(target=self._keep_leasing, daemon=True).start()

    def outlast_exchanges(self) -> None:
        """At a stop, a reply that is still to come may need a lease."""
        deadline = time.monotonic() + self._settings.drain_seconds
        with suppress(SinkDownError):
            while self._shares and client.vitals(self._settings.folder).open_exchanges:
                if time.monotonic() > deadline:
                    break
                time.sleep(0.1)
        self._is_drained.set()

    def finish(self, patience: float = 0) -> None:
        """Sends what is left, after waiting so long for a sink that is stopping too."""
        deadline = time.monotonic() + patience
        with suppress(SinkDownError):
            client.ask(self._settings.folder, m.Flush(), timeout=1)
            while time.monotonic() < deadline:
                time.sleep(0.1)
                client.ask(self._settings.folder, m.Status(), timeout=1)
        deadline, self.problem = time.monotonic() + LAST_SECONDS, None
        with self._noting_problems():
            pusher = Pusher(self._link, self._key.vkey, self._open)
            while pusher.behind() and (left := deadline - time.monotonic()) > 0:
                pusher.push(left)
            if behind := pusher.behind():
                raise HubError(f"lacks {behind:,} rows, which are sent at the next start")

    @cached_property
    def _key(self) -> Verifier:
        return Verifier.load(self._settings.folder.public_key)

    def _keep_pushing(self, stopping: threading.Event) -> None:
        pusher, pause = None, 0.0
        while not stopping.wait(pause):
            pause = min(2 * pause + 0.2, _LONGEST_PAUSE) * random.uniform(0.8, 1)
            with self._noting_problems():
                self._open().db.close()  # Until the sink has opened the log, there is no key.
                pusher = pusher or Pusher(self._link, self._key.vkey, self._open)
                is_due = self.problem or time.monotonic() > self._heartbeat or pusher.behind()
                pause = 0 if is_due and self._push(pusher) else self._settings.hub_seconds

    def _push(self, pusher: Pusher) -> bool:
        """Whether another should follow at once."""
        start, receipt = pusher.held, pusher.push()
        if not receipt.is_accepted:
            return receipt.size != start
        if self.problem or not self._is_accepted.is_set():
            logger.info("the hub has %s rows of this log", f"{receipt.size:,}")
        self.problem = None
        self._heartbeat = time.monotonic() + min(HEARTBEAT_SECONDS, 10 * self._settings.hub_seconds)
        self._is_accepted.set()
        self._keep(receipt.cosigned)
        return pusher.was_full

    def _keep(self, cosigned: protocol.Cosigned | None) -> None:
        """Not beside other witnesses, whose rarer checkpoints an export has to wait for."""
        if cosigned and not (self._settings.witness or self._settings.witness_policy):
            with suppress(SinkDownError):
                message = m.AddCosignature(cosigned.size, cosigned.key, cosigned.line)
                client.ask(self._settings.folder, message, timeout=5)

    def _keep_leasing(self) -> None:
        line, pause = None, 0.0
        while not self._is_drained.wait(pause):
            pause = _UNSHARED_SECONDS
            try:
                line = line or client.Line(self._settings.folder, "api", 5)
                wanted = line.ask(m.AskLeases(is_cut_off=self.problem is not None))
                assert isinstance(wanted, m.Leasing)
                self._shares = wanted.shares
                pause = _LEASE_SECONDS if wanted.shares else pause
                if wanted.draws:
                    line.ask(answer := self._draw(wanted))
                    pause = _RETRY_SECONDS if answer.failure else pause
            except Exception as error:
                if not isinstance(error, SeamwitnessError | OSError):
                    logger.error("drawing a lease failed with %s", where(error))
                if line:
                    line.close()
                line = None

    def _draw(self, wanted: m.Leasing) -> m.Leased:
        if not self._is_accepted.wait(1):
            return m.Leased(
                [], (self.problem or "has yet to accept this log").removeprefix("the hub ")
            )
        asking = protocol.Asking(self._key.vkey, wanted.row, wanted.draws)
        try:
            return m.Leased(self._link.ask(protocol.LEASE, asking, list[Grant], WAIT_SECONDS))
        except HubError as error:
            return m.Leased([], str(error))

    @contextmanager
    def _noting_problems(self) -> Iterator[None]:
        try:
            yield
        except SinkDownError:
            return  # The supervisor and /healthz tell of that.
        except HubError as error:
            problem = f"the hub {error}"
        except (SeamwitnessError, OSError) as error:
            problem = f"the hub is waiting: {describe(error)}"
        except (ValueError, sqlite3.Error) as error:
            problem = f"the hub is waiting: the log cannot be read ({error})"
        except Exception as error:
            problem = f"the hub is waiting: {where(error)}"
        else:
            return
        if problem != self.problem:
            logger.warning("%s; rows wait in the log", problem)
        self.problem = problem
